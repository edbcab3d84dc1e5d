/* The two 16-bit floats, to and from float32. Rounding is to nearest, ties to even. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __F16C__
#include <immintrin.h>
#elif defined __ARM_NEON
#include <arm_neon.h>
#endif

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float bits_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float from_float16(uint16_t half)
{
    uint32_t magnitude = (uint32_t)(half & 0x7fff) << 13;
    uint32_t quiet = magnitude > 0x7c00 << 13 ? 0x400000 : 0; /* as the processors do it */
    uint32_t bits = magnitude >= 0x7c00 << 13 ? magnitude | 0x7f800000 | quiet
                                              : float_bits(bits_float(magnitude) * 0x1p112F);
    return bits_float(bits | (uint32_t)(half & 0x8000) << 16);
}

static inline uint16_t to_float16(float value)
{
    uint32_t bits = float_bits(value) & 0x7fffffff, half;
    if (bits > 0x7f800000)
        half = 0x7e00 | (bits >> 13 & 0x3ff);
    else if (bits >= float_bits(0x1p16F))
        half = 0x7c00;
    else if (bits < float_bits(0x1p-14F)) /* adding a half leaves the subnormal in the last bits */
        half = float_bits(bits_float(bits) + 0.5F) - float_bits(0.5F);
    else
        half = (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    return (uint16_t)(half | (float_bits(value) >> 16 & 0x8000));
}

static inline void widen_FLOAT16(size_t count, float *restrict out, const uint16_t *x)
{
    size_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(x + i))));
#elif defined __ARM_NEON
    for (; i + 4 <= count; i += 4)
        vst1q_f32(out + i, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(x + i))));
#endif
    for (; i < count; i++)
        out[i] = from_float16(x[i]);
}

static inline void narrow_FLOAT16(size_t count, uint16_t *restrict out, const float *x)
{
    size_t i = 0;
#ifdef __F16C__
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(out + i), _mm256_cvtps_ph(_mm256_loadu_ps(x + i), 0));
#elif defined __ARM_NEON
    for (; i + 4 <= count; i += 4)
        vst1_u16(out + i, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(x + i))));
#endif
    for (; i < count; i++)
        out[i] = to_float16(x[i]);
}

static inline void widen_BFLOAT16(size_t count, float *restrict out, const uint16_t *x)
{
    for (size_t i = 0; i < count; i++)
        out[i] = bits_float((uint32_t)x[i] << 16);
}

static inline void narrow_BFLOAT16(size_t count, uint16_t *restrict out, const float *x)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = float_bits(x[i]);
        out[i] =
            (uint16_t)(x[i] != x[i] ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
}

/* A float that rounds to 16 bits as `value` itself would: an inexact one is cut and made odd. */
static inline float round_to_odd(double value)
{
    float nearest = (float)value;
    uint32_t cut = float_bits(nearest) - (fabs((double)nearest) > fabs(value));
    return (double)nearest == value || value != value ? nearest : bits_float(cut | 1);
}
