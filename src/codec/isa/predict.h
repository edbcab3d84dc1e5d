/* Template: integers to residuals and back. All arithmetic wraps. */

typedef U NAME(vector) __attribute__((vector_size(32), aligned(1), may_alias));
typedef S NAME(signed_vector) __attribute__((vector_size(32)));
#define AT(pointer) (*(NAME(vector) *)(pointer))
#define STEP (32 / sizeof(U))
#define SMOOTHING 2 /* the running mean moves by 2^-SMOOTHING of each residual */

/* 0, -1, 1, -2, ... to 0, 1, 2, 3, ... and back. */
static inline U NAME(zigzag)(U residual)
{
    return (U)((U)(residual << 1) ^ (U)((S)residual >> (BITS - 1)));
}

static inline U NAME(unzigzag)(U natural)
{
    return (U)(natural >> 1 ^ (U)(0 - (natural & 1)));
}

/* The least value or the middle of the range, judged from the first so that signs do not matter. */
static U NAME(base)(size_t count, const U *x, bool least)
{
    S low = 0, high = 0;
    for (size_t i = 0; i < count; i++) {
        S offset = (S)(x[i] - x[0]);
        low = offset < low ? offset : low;
        high = offset > high ? offset : high;
    }
    return (U)(x[0] + (least ? (U)low : (U)high - (U)((U)high - (U)low) / 2));
}

/* Returns the base. `mean` is room for `count` lanes. */
static U NAME(predict)(tdb_predictor predictor, size_t lag, size_t count, const U *x,
                       U *restrict residual, U *restrict mean)
{
    if (predictor == TDB_PREDICT_BASE || predictor == TDB_PREDICT_FLOOR) {
        const bool least = predictor == TDB_PREDICT_FLOOR;
        U base = NAME(base)(count, x, least);
        for (size_t i = 0; i < count; i++)
            residual[i] = least ? NAME(unzigzag)((U)(x[i] - base)) : (U)(x[i] - base);
        return base;
    }
    size_t i = predictor == TDB_PREDICT_LEFT || lag > count ? count : lag;
    residual[0] = 0;
    for (size_t k = 1; k < i; k++)
        residual[k] = (U)(x[k] - x[k - 1]);
    if (predictor == TDB_PREDICT_SMOOTH) {
        memcpy(mean, x, i * sizeof(U));
        for (; i + STEP <= count; i += STEP) {
            NAME(vector) above = AT(mean + i - lag), r = AT(x + i) - above;
            AT(residual + i) = r;
            AT(mean + i) = above + (NAME(vector))((NAME(signed_vector))r >> SMOOTHING);
        }
        for (; i < count; i++)
            residual[i] = (U)(x[i] - mean[i - lag]);
    } else if (predictor == TDB_PREDICT_PLANE && i < count) {
        residual[i] = (U)(x[i] - x[0]);
        for (i++; i < count; i++)
            residual[i] = (U)(x[i] - x[i - lag] - x[i - 1] + x[i - lag - 1]);
    } else {
        for (; i < count; i++)
            residual[i] = (U)(x[i] - x[i - lag]);
    }
    return x[0];
}

static void NAME(accumulate)(size_t count, U *x, U total)
{
    size_t i = 0;
#if defined __AVX2__ && BITS < 64
    /* Sums within each half by doubling shifts; a half's last lane then carries into the rest. */
    typedef NAME(vector) V;
    const __m256i last = (__m256i)((V){0} + (U)(0x0f0e0d0cU >> (32 - BITS)));
    V carry = (V){0} + total;
    for (; i + STEP <= count; i += STEP) {
        V v = AT(x + i);
        if (BITS == 8)
            v += (V)_mm256_slli_si256((__m256i)v, 1);
        if (BITS <= 16)
            v += (V)_mm256_slli_si256((__m256i)v, 2);
        v += (V)_mm256_slli_si256((__m256i)v, 4);
        v += (V)_mm256_slli_si256((__m256i)v, 8);
        __m256i ends = _mm256_shuffle_epi8((__m256i)v, last);
        AT(x + i) = v + carry + (V)_mm256_permute2x128_si256(ends, ends, 0x08);
        carry += (V)ends + (V)_mm256_permute2x128_si256(ends, ends, 0x01);
    }
    total = carry[0];
#endif
    for (; i < count; i++)
        x[i] = total = (U)(total + x[i]);
}

static void NAME(add_above)(size_t lag, size_t count, U *x)
{
    size_t i = lag;
    for (; lag >= STEP && i + STEP <= count; i += STEP)
        AT(x + i) += AT(x + i - lag);
    for (; i < count; i++)
        x[i] = (U)(x[i] + x[i - lag]);
}

static void NAME(add_mean_above)(size_t lag, size_t count, U *x)
{
    _Alignas(32) U mean[TDB_SEGMENT];
    size_t i = lag;
    memcpy(mean, x, lag * sizeof(U));
    for (; i + STEP <= count; i += STEP) {
        NAME(vector) above = AT(mean + i - lag), r = AT(x + i);
        AT(x + i) = above + r;
        AT(mean + i) = above + (NAME(vector))((NAME(signed_vector))r >> SMOOTHING);
    }
    for (; i < count; i++)
        x[i] = (U)(x[i] + mean[i - lag]);
}

/* Turn residuals back into integers, in place. */
static void NAME(restore)(tdb_predictor predictor, size_t lag, size_t count, U *x, U base)
{
    if (predictor == TDB_PREDICT_BASE || predictor == TDB_PREDICT_FLOOR) {
        for (size_t i = 0; i < count; i++)
            x[i] = (U)((predictor == TDB_PREDICT_FLOOR ? NAME(zigzag)(x[i]) : x[i]) + base);
        return;
    }
    if (predictor == TDB_PREDICT_LEFT || lag > count)
        lag = count;
    NAME(accumulate)(lag, x, base);
    if (predictor == TDB_PREDICT_PLANE)
        NAME(accumulate)(count - lag, x + lag, 0);
    if (predictor == TDB_PREDICT_SMOOTH)
        NAME(add_mean_above)(lag, count, x);
    else
        NAME(add_above)(lag, count, x);
}

static void NAME(split)(size_t count, size_t lag, const void *lanes, uint8_t *restrict planes)
{
    const U *x = lanes;
    size_t plain = lag && lag < count ? lag : count;
    for (size_t k = 0; k < sizeof(U); k++, planes += count) {
        for (size_t i = 0; i < plain; i++)
            planes[i] = (uint8_t)(x[i] >> 8 * k);
        for (size_t i = plain; i < count; i++)
            planes[i] = (uint8_t)(NAME(zigzag)((U)(x[i] - x[i - lag])) >> 8 * k);
    }
}

static void NAME(join)(size_t count, size_t lag, const uint8_t *restrict planes, void *lanes)
{
    uint8_t *restrict bytes = lanes;
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < sizeof(U); k++)
            bytes[i * sizeof(U) + k] = planes[k * count + i];
    U *x = (U *)bytes;
    if (!lag || lag >= count)
        return;
    for (size_t i = lag; i < count; i++)
        x[i] = NAME(unzigzag)(x[i]);
    if (lag == 1)
        NAME(accumulate)(count, x, 0);
    else
        NAME(add_above)(lag, count, x);
}
