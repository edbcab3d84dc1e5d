/* Template: one packed segment. A dominant value is lifted out, the other lanes become integers,
 * the integers residuals, and each group of residuals takes the width of its largest. */

#include "codec/isa/vector.h"

#if BITS == 8
enum { MIXED_GROUP_COST = TDB_GROUP + 16 }; /* its word, and what slower decoding must win back */

static inline bool looks_above(tdb_predictor predictor)
{
    return predictor == TDB_PREDICT_ABOVE || predictor == TDB_PREDICT_SMOOTH ||
           predictor == TDB_PREDICT_PLANE;
}

/* With lanes lifted out, the one `lag` earlier is no longer the one above. */
static inline tdb_predictor predictor_under(coverage mask, tdb_predictor predictor)
{
    return mask != MASK_NONE && looks_above(predictor) ? TDB_PREDICT_LEFT : predictor;
}

/* Returns the packed groups that follow the widths, or NULL if they are cut short. */
static const uint8_t *take_groups(size_t groups, tdb_bytes *in, uint8_t *widths, unsigned *widest)
{
    if (!unpack_widths(groups, in, widths))
        return NULL;
    uint16_t total = 0;
    uint8_t most = 0;
    for (size_t g = 0; g < groups; g++) {
        most = widths[g] > most ? widths[g] : most;
        total = (uint16_t)(total + widths[g]);
    }
    *widest = most;
    return tdb_take_bytes(in, 2UL * total);
}
#endif

#include "codec/isa/form.h"
#include "codec/isa/mask.h"
#include "codec/isa/predict.h"

typedef struct {
    _Alignas(VECTOR_BYTES) U residuals[TDB_SEGMENT], kept[TDB_SEGMENT], integers[TDB_SEGMENT];
    uint16_t words[GROUPS];
    uint8_t widths[GROUPS];
    size_t count; /* of lanes that are kept */
    coverage mask;
    tdb_form form;
    int scale;
    U base;
} NAME(draft);

#if (BITS == 16 || BITS == 32) && defined __AVX2__
/* The bits in use in each of four groups, but only the highest is sure to be right. */
TDB_INLINE __m128i NAME(bits_of_four)(const U *residuals)
{
    typedef U half __attribute__((vector_size(32), aligned(1), may_alias));
    __m256i v[4];
    for (size_t g = 0; g < 4; g++) {
        const half *group = (const half *)(residuals + g * TDB_GROUP);
        const half a = group[0], b = group[BITS / 32];
        v[g] = (__m256i)((a ^ (a + a)) | (b ^ (b + b)));
    }
    const __m256i first = _mm256_unpacklo_epi32(v[0], v[1]) | _mm256_unpackhi_epi32(v[0], v[1]),
                  last = _mm256_unpacklo_epi32(v[2], v[3]) | _mm256_unpackhi_epi32(v[2], v[3]);
    const __m256i parts = _mm256_unpacklo_epi64(first, last) | _mm256_unpackhi_epi64(first, last);
    const __m128i all = _mm256_castsi256_si128(parts) | _mm256_extracti128_si256(parts, 1);
    return BITS == 32 ? all : _mm_srli_epi32(all | _mm_slli_epi32(all, 16), 16);
}

/* Returns how many groups it did. */
static size_t NAME(measure_in_fours)(size_t groups, const U *residuals, uint8_t *restrict widths)
{
    size_t g = 0;
    for (; g + 4 <= groups; g += 4)
        put_four_widths(NAME(bits_of_four)(residuals + g * TDB_GROUP), widths + g);
    return g;
}
#endif

static void NAME(measure)(size_t groups, const U *residuals, uint8_t *restrict widths)
{
    size_t g = 0;
#if (BITS == 16 || BITS == 32) && defined __AVX2__
    g = NAME(measure_in_fours)(groups, residuals, widths);
#endif
    for (residuals += g * TDB_GROUP; g < groups; g++, residuals += TDB_GROUP) {
        U all = 0;
#pragma GCC unroll 1
        for (size_t i = 0; i < TDB_GROUP; i++)
            all |= NAME(zigzag)(residuals[i]);
        unsigned bits = all ? 64 - (unsigned)__builtin_clzll(all) : 0;
        widths[g] = (uint8_t)(bits > 32 ? 32 + usable_width(bits - 32) : usable_width(bits));
    }
}

static void NAME(prepare)(const tdb_recipe *recipe, size_t all, const U *x, NAME(draft) * draft)
{
    const size_t count = draft->count =
        recipe->masked ? NAME(lift)(all, x, (U)recipe->dominant, draft->words, draft->kept) : all;
    draft->mask = count == all ? MASK_NONE : count ? MASK_SOME : MASK_ALL;
    if (draft->mask == MASK_ALL)
        return;
    draft->form = recipe->form;
    draft->scale = recipe->divisor;
    x = NAME(to_form)(count, draft->mask ? draft->kept : x, draft->integers, &draft->form,
                      &draft->scale);
    U *unused = x == draft->integers ? draft->kept : draft->integers;
    draft->base = NAME(predict)(predictor_under(draft->mask, recipe->predictor), recipe->lag, count,
                                x, draft->residuals, unused);
    for (size_t i = count; i % TDB_GROUP; i++)
        draft->residuals[i] = 0;
    NAME(measure)(groups_in(count), draft->residuals, draft->widths);
}

static size_t NAME(cost)(const tdb_recipe *recipe, size_t count, size_t skipped, const void *lanes)
{
    NAME(draft) draft;
    NAME(prepare)(recipe, count, lanes, &draft);
    size_t bits = 0, first = 0;
    for (size_t g = 0; draft.mask == MASK_SOME && g < groups_in(count); g++)
        if (g < groups_in(skipped))
            first += TDB_GROUP - (size_t)__builtin_popcount(draft.words[g]);
        else
            bits += 2 + (draft.words[g] && draft.words[g] != FULL_WORD ? MIXED_GROUP_COST : 0);
    for (size_t g = groups_in(draft.mask ? first : skipped); g < groups_in(draft.count); g++)
        bits += TDB_GROUP * (size_t)draft.widths[g];
    return bits;
}

/* A group wider than 32 bits is its low halves, whole, and then its high halves, packed. */
TDB_INLINE uint8_t *NAME(pack_lanes)(const U *residuals, unsigned width, uint8_t *out)
{
    uint32_t halves[TDB_GROUP];
    for (size_t i = 0; i < TDB_GROUP; i++)
        halves[i] = (uint32_t)residuals[i];
#if BITS == 64
    if (width > 32) {
        out = pack_group(halves, 32, out);
        for (size_t i = 0; i < TDB_GROUP; i++)
            halves[i] = (uint32_t)(residuals[i] >> 32);
        width -= 32;
    }
#endif
    return pack_group(halves, width, out);
}

TDB_INLINE void NAME(unpack_lanes)(const uint8_t *in, size_t width, bool narrow, void *out)
{
#if BITS == 64
    if (!narrow && width > 32) {
        unpack_group_over(in, in + 4UL * TDB_GROUP, width - 32, out);
        return;
    }
#endif
    unpack_group(in, width, narrow, sizeof(U), out);
}

TDB_INLINE void NAME(unpack_stride)(const uint8_t *in, size_t first, size_t second, bool narrow,
                                    void *out)
{
#if BITS == 8 && defined __AVX2__ /* a vector must be stored whole to be loaded again at once */
    __m128i halves[2];
    unpack_group(in, first, true, 1, &halves[0]);
    unpack_group(in + 2UL * first, second, true, 1, &halves[1]);
    (void)narrow;
    _mm256_storeu_si256(out, _mm256_set_m128i(halves[1], halves[0]));
#else
    NAME(unpack_lanes)(in, first, narrow, out);
    NAME(unpack_lanes)(in + 2UL * first, second, narrow, (U *)out + TDB_GROUP);
#endif
}

static uint8_t *NAME(pack)(const tdb_recipe *recipe, size_t count, const void *lanes, uint8_t *out)
{
    NAME(draft) draft;
    NAME(prepare)(recipe, count, lanes, &draft);
    *out++ = (uint8_t)draft.mask;
    if (draft.mask == MASK_ALL)
        return out;
    if (draft.mask == MASK_SOME)
        out = pack_words(groups_in(count), draft.words, out);
    *out++ = (uint8_t)draft.form;
    out = tdb_put_le(out, (uint16_t)draft.scale, 2);
    out = tdb_put_le(out, draft.base, sizeof(U));
    out = pack_widths(groups_in(draft.count), draft.widths, out);
    for (size_t g = 0; g < groups_in(draft.count); g++)
        out = NAME(pack_lanes)(draft.residuals + g * TDB_GROUP, draft.widths[g], out);
    return out;
}

typedef struct {
    const uint8_t *packed, *widths; /* what is left of them */
    bool narrow;
    size_t lag;
    U *x, *mean;
} NAME(unpacking);

/* Unpack the stride at `x` and restore it into `out`, in one pass. Returns what follows it. */
TDB_INLINE const uint8_t *NAME(restore_stride)(tdb_predictor predictor, bool narrow,
                                               const uint8_t *in, const uint8_t *widths, size_t lag,
                                               const U *x, U *mean, NAME(vector) * carry, U *out)
{
    const size_t first = widths[0], second = widths[1];
    NAME(vector) r[TDB_STRIDE / STEP];
    __builtin_prefetch(in + TDB_READ_AHEAD);
    NAME(unpack_stride)(in, first, second, narrow, r);
#pragma GCC unroll 16
    for (size_t k = 0; k < TDB_STRIDE / STEP; k++) {
        NAME(restore)(predictor, lag, k * STEP, x, mean, carry, &r[k]);
        AT(out + k * STEP) = r[k];
    }
    return in + 2 * (first + second);
}

TDB_INLINE void NAME(unpack_strides)(tdb_predictor predictor, NAME(unpacking) * u, size_t first,
                                     size_t end, U base)
{
    NAME(vector) carry = (NAME(vector)){0} + base;
    const uint8_t *in = u->packed, *widths = u->widths;
    const size_t lag = u->lag, rest = end % TDB_STRIDE;
    U *x = u->x + first, *const stop = u->x + end - rest, *mean = u->mean + first, last[TDB_STRIDE];
    if (BITS <= 16 || u->narrow)
        for (; x < stop; x += TDB_STRIDE, mean += TDB_STRIDE, widths += 2)
            in = NAME(restore_stride)(predictor, true, in, widths, lag, x, mean, &carry, x);
    else
        for (; x < stop; x += TDB_STRIDE, mean += TDB_STRIDE, widths += 2)
            in = NAME(restore_stride)(predictor, false, in, widths, lag, x, mean, &carry, x);
    if (rest) {
        NAME(restore_stride)(predictor, false, in, widths, lag, x, mean, &carry, last);
        memcpy(x, last, rest * sizeof(U));
    }
    u->packed = in;
    u->widths = widths;
}

/* Each predictor gets a loop of its own. */
static void NAME(unpack_range)(tdb_predictor predictor, NAME(unpacking) * u, size_t first,
                               size_t end, U base)
{
#define CASE(known) \
    case known: NAME(unpack_strides)(known, u, first, end, base); break
    switch (predictor) {
        CASE(TDB_PREDICT_ABOVE);
        CASE(TDB_PREDICT_BASE);
        CASE(TDB_PREDICT_SMOOTH);
        CASE(TDB_PREDICT_LEFT);
        CASE(TDB_PREDICT_PLANE);
        CASE(TDB_PREDICT_FLOOR);
    default: break;
    }
#undef CASE
}

static bool NAME(unpack_kept)(tdb_predictor predictor, size_t lag, size_t count, size_t needed,
                              tdb_bytes in, U *x)
{
    const tdb_form form = (tdb_form)tdb_take_le(&in, 1);
    const int scale = (int16_t)tdb_take_le(&in, 2);
    const U base = (U)tdb_take_le(&in, sizeof(U));
    uint8_t widths[GROUPS + 1];
    _Alignas(VECTOR_BYTES) U mean[TDB_SEGMENT];
    unsigned widest = 0;
    const uint8_t *packed = take_groups(groups_in(count), &in, widths, &widest);
    if (!packed || widest > BITS)
        return false;
    NAME(unpacking) u = {packed, widths, widest <= 16, lag, x, mean};
    widths[groups_in(count)] = 0;
    count = needed < count ? needed : count;
    if (!looks_above(predictor)) {
        NAME(unpack_range)(predictor, &u, 0, count, base);
    } else {
        const size_t head = HEAD(lag) < count ? HEAD(lag) : count;
        NAME(unpack_range)(TDB_PREDICT_LEFT, &u, 0, head, base);
        if (predictor == TDB_PREDICT_SMOOTH)
            memcpy(mean, x, head * sizeof(U));
        if (head < count)
            NAME(unpack_range)(predictor, &u, head, count, 0);
    }
    return NAME(from_form)(count, x, form, scale);
}

static bool NAME(unpack)(const tdb_recipe *recipe, size_t count, size_t needed, tdb_bytes in,
                         void *lanes)
{
    coverage mask = (coverage)tdb_take_le(&in, 1);
    if (mask == MASK_NONE)
        return NAME(unpack_kept)(recipe->predictor, recipe->lag, count, needed, in, lanes);
    if (mask == MASK_ALL) {
        for (size_t i = 0; i < needed; i++)
            ((U *)lanes)[i] = (U)recipe->dominant;
        return true;
    }
    _Alignas(VECTOR_BYTES) U kept[TDB_SEGMENT + TDB_GROUP];
    uint16_t words[GROUPS];
    size_t left = unpack_words(count, &in, words);
    if (!left || !NAME(unpack_kept)(predictor_under(mask, recipe->predictor), recipe->lag, left,
                                    needed, in, kept))
        return false;
    NAME(spread)(needed, words, kept, (U)recipe->dominant, lanes);
    return true;
}
