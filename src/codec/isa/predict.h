/* Template: integers to residuals and back. All arithmetic wraps. */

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
    size_t i = predictor == TDB_PREDICT_LEFT || HEAD(lag) > count ? count : HEAD(lag);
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
        residual[i] = (U)(x[i] - x[i - lag]);
        for (i++; i < count; i++)
            residual[i] = (U)(x[i] - x[i - lag] - x[i - 1] + x[i - lag - 1]);
    } else {
        for (; i < count; i++)
            residual[i] = (U)(x[i] - x[i - lag]);
    }
    return x[0];
}

/* Turn the residuals of the lanes from `i` on into integers, given those before them in `x`.
 * `carry` starts as the base, or as zero for a plane. */
TDB_INLINE void NAME(restore)(tdb_predictor predictor, size_t lag, size_t i, const U *x, U *mean,
                              NAME(vector) * carry, NAME(vector) * r)
{
    typedef NAME(vector) V;
    typedef NAME(signed_vector) Signed;
    if (predictor == TDB_PREDICT_LEFT || predictor == TDB_PREDICT_PLANE)
        NAME(running_sum)(r, carry);
    if (predictor == TDB_PREDICT_ABOVE || predictor == TDB_PREDICT_PLANE)
        *r += AT(x + i - lag);
    if (predictor == TDB_PREDICT_FLOOR)
        *r = (*r + *r) ^ (V)((Signed)*r < 0);
    if (predictor == TDB_PREDICT_FLOOR || predictor == TDB_PREDICT_BASE)
        *r += *carry;
    if (predictor == TDB_PREDICT_SMOOTH) {
        const V above = AT(mean + i - lag);
        AT(mean + i) = above + (V)((Signed)*r >> SMOOTHING);
        *r += above;
    }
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
    size_t i = lag;
    for (NAME(vector) carry = (NAME(vector)){0} + x[0]; i + STEP <= count; i += STEP)
        if (lag == 1)
            NAME(running_sum)(&AT(x + i), &carry);
        else if (lag >= STEP)
            AT(x + i) += AT(x + i - lag);
        else
            break;
    for (; i < count; i++)
        x[i] = (U)(x[i] + x[i - lag]);
}
