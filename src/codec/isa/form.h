/* Template: lanes to the integers that are predicted, and back. */

#if BITS == 32
/* Floats as multiples of 2^scale, if all are such multiples below 2^30. */
static bool NAME(to_fixed)(size_t count, const U *lanes, U *restrict out, int *scale)
{
    U largest = 0, wrong = 0;
    for (size_t i = 0; i < count; i++)
        largest = (lanes[i] << 1) > largest ? lanes[i] << 1 : largest;
    *scale = (int)(largest >> 24) - 127 - 29;
    if (*scale < -126 || *scale > 90)
        return false;
    const float up = ldexpf(1, -*scale), down = ldexpf(1, *scale);
    for (size_t i = 0; i < count; i++) {
        union {
            U bits;
            float value;
        } lane = {lanes[i]}, back;
        out[i] = (U)(S)(lane.value * up);
        back.value = (float)(S)out[i] * down;
        /* GCC 12 makes the round trip a truncation, which would let -0.0 through. */
        wrong |= (back.bits ^ lane.bits) | (lane.bits == UINT32_C(1) << 31);
    }
    return !wrong;
}

static void NAME(from_fixed)(size_t count, U *lanes, int scale)
{
    const float down = ldexpf(1, scale);
    for (size_t i = 0; i < count; i++) {
        float value = (float)(S)lanes[i] * down;
        memcpy(&lanes[i], &value, sizeof value);
    }
}
#elif BITS == 64
/* Adding 1.5 * 2^(52 + scale) leaves the multiple of 2^scale in the low bits, and unlike a
 * conversion to int64 it vectorises. */
typedef union {
    U bits;
    double value;
} double_bits;

static bool NAME(to_fixed)(size_t count, const U *lanes, U *restrict out, int *scale)
{
    uint32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t exponent = (uint32_t)(lanes[i] >> 52) & 0x7ff;
        largest = exponent > largest ? exponent : largest;
    }
    *scale = (int)largest - 1023 - 49;
    if (*scale < -1000 || *scale > 900)
        return false;
    const double_bits offset = {.value = ldexp(1.5, 52 + *scale)};
    U wrong = 0;
    for (size_t i = 0; i < count; i++) {
        double_bits lane = {lanes[i]}, sum = {.value = lane.value + offset.value};
        double_bits back = {.value = sum.value - offset.value};
        out[i] = sum.bits - offset.bits;
        wrong |= back.bits ^ lane.bits;
    }
    return !wrong;
}

static void NAME(from_fixed)(size_t count, U *lanes, int scale)
{
    const double_bits offset = {.value = ldexp(1.5, 52 + scale)};
    for (size_t i = 0; i < count; i++) {
        double_bits sum = {lanes[i] + offset.bits}, back = {.value = sum.value - offset.value};
        lanes[i] = back.bits;
    }
}
#endif

#if BITS >= 32
/* Adding this to a float below a third of it leaves the nearest whole number in the low bits. */
#if BITS == 32
typedef float NAME(real);
static const float NAME(rounder) = 0x1.8p23F;
#else
typedef double NAME(real);
static const double NAME(rounder) = 0x1.8p52;
#endif

typedef union {
    U bits;
    NAME(real) value;
} NAME(both);

static inline U NAME(quotient)(U numerator, NAME(real) divisor)
{
    const NAME(both) rounder = {.value = NAME(rounder)}, sum = {numerator + rounder.bits};
    return ((NAME(both)){.value = (sum.value - rounder.value) / divisor}).bits;
}

/* A negative lane is the complement of its magnitude's numerator, so -0.0 has one too. */
static inline U NAME(mirrored)(U numerator, NAME(real) divisor)
{
    const U negative = -(numerator >> (BITS - 1));
    return NAME(quotient)(numerator ^ negative, divisor) | negative << (BITS - 1);
}

static bool NAME(to_mirrored)(size_t count, const U *lanes, U *restrict out, NAME(real) divisor)
{
    const NAME(both) rounder = {.value = NAME(rounder)};
    U wrong = 0;
    for (size_t i = 0; i < count; i++) {
        const NAME(both) size = {lanes[i] << 1 >> 1};
        const NAME(both) sum = {.value = size.value * divisor + rounder.value};
        const U numerator = sum.bits - rounder.bits;
        out[i] = numerator ^ -(lanes[i] >> (BITS - 1));
        /* Leaving the rounder's exponent would make the lane depend on how NaNs are carried. */
        wrong |= (NAME(quotient)(numerator, divisor) ^ size.bits) |
                 (sum.bits ^ rounder.bits) >> (BITS == 32 ? 23 : 52);
    }
    return !wrong;
}
#endif

static int NAME(shared_zeros)(size_t count, const U *lanes)
{
    U all = 0;
    for (size_t i = 0; i < tdb_min_size(count, TDB_GROUP); i++)
        all |= lanes[i];
    if (all & 1) /* as it mostly is, and then the rest need not be read */
        return 0;
    for (size_t i = 0; i < count; i++)
        all |= lanes[i];
    all &= (U)-1 >> 1;
    return all ? __builtin_ctzll(all) : 0;
}

/* Returns the integers, which are in `room` unless they are the lanes themselves. *scale starts
 * as the recipe's divisor. */
static const U *NAME(to_form)(size_t count, const U *lanes, U *restrict room, tdb_form *form,
                              int *scale)
{
#if BITS >= 32
    if (*form == TDB_FORM_MIRRORED &&
        NAME(to_mirrored)(count, lanes, room, (NAME(real))tdb_divisor(*scale)))
        return room;
    if (*form == TDB_FORM_FIXED && NAME(to_fixed)(count, lanes, room, scale)) {
        int zeros = NAME(shared_zeros)(count, room);
        for (size_t i = 0; i < count; i++)
            room[i] = (U)((S)room[i] >> zeros);
        *scale += zeros;
        return room;
    }
    if (*form == TDB_FORM_FIXED && NAME(to_mirrored)(count, lanes, room, 1)) {
        *form = TDB_FORM_MIRRORED; /* whole numbers, with -0.0 among them */
        *scale = 0;
        return room;
    }
#endif
    const int zeros = *scale = NAME(shared_zeros)(count, lanes);
    if (*form != TDB_FORM_BITS) {
        *form = TDB_FORM_ROTATED;
        for (size_t i = 0; i < count; i++)
            room[i] = (U)((U)(lanes[i] << 1) >> zeros | lanes[i] >> (BITS - 1));
        return room;
    }
    for (size_t i = 0; zeros && i < count; i++)
        room[i] = (U)((S)lanes[i] >> zeros);
    return zeros ? room : lanes;
}

static bool NAME(from_form)(size_t count, U *lanes, tdb_form form, int scale)
{
#if BITS >= 32
    if (form == TDB_FORM_QUOTIENT || form == TDB_FORM_MIRRORED) {
        const NAME(real) divisor = (NAME(real))tdb_divisor(scale);
        for (size_t i = 0; i < count; i++)
            lanes[i] = form == TDB_FORM_MIRRORED ? NAME(mirrored)(lanes[i], divisor)
                                                 : NAME(quotient)(lanes[i], divisor);
        return true;
    }
    if (form == TDB_FORM_FIXED) {
        NAME(from_fixed)(count, lanes, scale);
        return true;
    }
#endif
    if (form > TDB_FORM_ROTATED || scale < 0 || scale >= BITS)
        return false;
    if (form == TDB_FORM_ROTATED)
        for (size_t i = 0; i < count; i++)
            lanes[i] = (U)((U)(lanes[i] >> 1) << scale | lanes[i] << (BITS - 1));
    else
        for (size_t i = 0; scale && i < count; i++)
            lanes[i] = (U)(lanes[i] << scale);
    return true;
}
