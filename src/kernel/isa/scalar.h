/* Arithmetic on single elements where NumPy and C differ, for use in kernel/ops.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <tgmath.h>

/* Whatever -ffp-contract says, GCC 12 fuses products that are added and subtracted side by side. */
#if __GNUC__ >= 12
#define UNFUSED(a, b) __builtin_assoc_barrier((a) * (b))
#else
#define UNFUSED(a, b) ((a) * (b))
#endif

#ifndef CMPLX /* glibc offers it only to GCC */
#define CMPLX(real, imaginary) __builtin_complex((double)(real), (double)(imaginary))
#endif

/* A double holds these quotients exactly enough, and unlike an integer division it vectorises. */
static inline int32_t floor_div_int32(int32_t a, int32_t b)
{
    int32_t quotient = (int32_t)floor((double)a / (b == 0 || b == -1 ? 1 : b));
    return b == 0 ? 0 : b == -1 ? (int32_t)(0 - (uint32_t)a) : quotient;
}

static inline int64_t floor_div_int64(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return b ? (int64_t)(0 - (uint64_t)a) : 0;
    return a / b - ((a % b != 0) & ((a ^ b) < 0));
}

static inline uint64_t floor_div_unsigned(uint64_t a, uint64_t b)
{
    return b ? a / b : 0;
}

static inline uint64_t int_power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

#define DEFINE_SCALAR_MATH(R)                                                                     \
    static inline R floor_mod_##R(R a, R b)                                                       \
    {                                                                                             \
        R rest = fmod(a, b);                                                                      \
        return rest == 0 ? copysign((R)0, b) : b != 0 && (rest < 0) != (b < 0) ? rest + b : rest; \
    }                                                                                             \
    static inline R floor_div_##R(R a, R b)                                                       \
    {                                                                                             \
        R rest = fmod(a, b), whole = (a - rest) / b;                                              \
        whole -= (R)(rest != 0 && (rest < 0) != (b < 0));                                         \
        R rounded = floor(whole) + (R)(whole - floor(whole) > (R)0.5);                            \
        return b == 0 ? a / b : whole == 0 ? copysign((R)0, a / b) : rounded;                     \
    }                                                                                             \
    static inline R complex product_##R(R complex a, R complex b)                                 \
    {                                                                                             \
        R re = UNFUSED(creal(a), creal(b)) - UNFUSED(cimag(a), cimag(b));                         \
        R im = UNFUSED(creal(a), cimag(b)) + UNFUSED(cimag(a), creal(b));                         \
        return __builtin_complex(re, im);                                                         \
    }                                                                                             \
    /* Smith's method: dividing through by the larger part keeps the squares in range. */         \
    static inline R complex quotient_##R(R complex a, R complex b)                                \
    {                                                                                             \
        bool flat = fabs(creal(b)) >= fabs(cimag(b));                                             \
        R large = flat ? creal(b) : cimag(b), small = flat ? cimag(b) : creal(b);                 \
        R slope = small / large, scale = 1 / (large + small * slope);                             \
        R re = flat ? creal(a) + UNFUSED(cimag(a), slope) : UNFUSED(creal(a), slope) + cimag(a);  \
        R im = flat ? cimag(a) - UNFUSED(creal(a), slope) : UNFUSED(cimag(a), slope) - creal(a);  \
        bool by_zero = flat && large == 0;                                                        \
        R re_out = by_zero ? creal(a) / (R)0 : re * scale;                                        \
        R im_out = by_zero ? cimag(a) / (R)0 : im * scale;                                        \
        return __builtin_complex(re_out, im_out);                                                 \
    }                                                                                             \
    static inline R magnitude_##R(R complex a)                                                    \
    {                                                                                             \
        R x = fabs(creal(a)), y = fabs(cimag(a)), large = x > y ? x : y, small = x > y ? y : x;   \
        R slope = small / (large == 0 ? 1 : large);                                               \
        return x == (R)INFINITY || y == (R)INFINITY ? (R)INFINITY                                 \
                                                    : large * sqrt(1 + slope * slope);            \
    }                                                                                             \
    static inline R complex direction_##R(R complex a)                                            \
    {                                                                                             \
        R length = magnitude_##R(a), re = creal(a) / length, im = cimag(a) / length;              \
        if (isinf(creal(a)) != 0 && isinf(cimag(a)) == 0)                                         \
            return __builtin_complex((R)copysign((R)1, creal(a)), (R)0);                          \
        if (isinf(cimag(a)) != 0 && isinf(creal(a)) == 0)                                         \
            return __builtin_complex((R)0, (R)copysign((R)1, cimag(a)));                          \
        return length == 0 ? 0 : __builtin_complex(re, im);                                       \
    }                                                                                             \
    /* Small whole exponents multiply out, so that (1+1j)**2 is exactly 2j. */                    \
    static inline R complex complex_power_##R(R complex a, R complex b)                           \
    {                                                                                             \
        if (b == 0)                                                                               \
            return 1;                                                                             \
        if (a == 0)                                                                               \
            return creal(b) > 0 ? 0 : __builtin_complex((R)NAN, (R)NAN);                          \
        if (cimag(b) != 0 || !(fabs(creal(b)) < 100) || creal(b) != floor(creal(b)))              \
            return pow(a, b);                                                                     \
        int exponent = (int)fabs(creal(b));                                                       \
        R complex result = a;                                                                     \
        for (int bit = 30 - __builtin_clz((unsigned)exponent); bit >= 0; bit--) {                 \
            result = product_##R(result, result);                                                 \
            result = exponent >> bit & 1 ? product_##R(result, a) : result;                       \
        }                                                                                         \
        return creal(b) < 0 ? quotient_##R(1, result) : result;                                   \
    }

DEFINE_SCALAR_MATH(float)
DEFINE_SCALAR_MATH(double)

static inline double complex complex_expm1(double complex a)
{
    double half = sin(cimag(a) / 2);
    return CMPLX(expm1(creal(a)) * cos(cimag(a)) - 2 * half * half, exp(creal(a)) * sin(cimag(a)));
}

static inline double complex complex_log1p(double complex a)
{
    double x = creal(a), y = cimag(a);
    return fabs(x) < 0.5 && fabs(y) < 0.5 ? CMPLX(log1p(x * (2 + x) + y * y) / 2, atan2(y, 1 + x))
                                          : log(a + 1);
}

static inline double complex scaled(double complex a, double factor)
{
    return CMPLX(creal(a) * factor, cimag(a) * factor);
}

/* NumPy orders complex numbers by real part, then imaginary; one with a NaN has no place. */
static inline bool before(double complex a, double complex b)
{
    bool lower = creal(a) < creal(b), level = creal(a) == creal(b), below = cimag(a) < cimag(b);
    bool comparable = !isunordered(cimag(a), cimag(b));
    return (lower & comparable) | (level & below); /* without branches */
}

/* clang-format off */
#define BY_PRECISION(f, a) _Generic((a), float: f##_float, float complex: f##_float, default: f##_double)
#define floor_div(a, b) _Generic((a), float: floor_div_float, double: floor_div_double, \
    int64_t: floor_div_int64, uint64_t: floor_div_unsigned, uint32_t: floor_div_unsigned, \
    default: floor_div_int32)(a, b)
/* clang-format on */
#define floor_mod(a, b) BY_PRECISION(floor_mod, a)(a, b)
#define product(a, b) BY_PRECISION(product, a)(a, b)
#define quotient(a, b) BY_PRECISION(quotient, a)(a, b)
#define magnitude(a) BY_PRECISION(magnitude, a)(a)
#define direction(a) BY_PRECISION(direction, a)(a)
#define complex_power(a, b) BY_PRECISION(complex_power, a)(a, b)
