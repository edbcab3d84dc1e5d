/* Template: one packed segment. Masked lanes are painted over with a neighbour, the lanes become
 * integers, the integers residuals, and each group of residuals takes the width of its largest. */

#define U TDB_PASTE(TDB_JOIN(uint, BITS), t)
#define S TDB_PASTE(TDB_JOIN(int, BITS), t)

#ifndef TDB_JOIN
#define TDB_JOIN_(a, b) a##b
#define TDB_JOIN(a, b) TDB_JOIN_(a, b)

enum { GROUPS = TDB_SEGMENT / TDB_GROUP };
typedef enum coverage { MASK_NONE, MASK_SOME, MASK_ALL } coverage;

static inline size_t groups_in(size_t count)
{
    return (count + TDB_GROUP - 1) / TDB_GROUP;
}

/* The widths are themselves packed, as distances from the least. */
static uint8_t *pack_widths(size_t groups, const uint8_t *widths, uint8_t *out)
{
    uint8_t least = UINT8_MAX, most = 0;
    for (size_t g = 0; g < groups; g++) {
        least = widths[g] < least ? widths[g] : least;
        most = widths[g] > most ? widths[g] : most;
    }
    unsigned bits = most > least ? 32 - (unsigned)__builtin_clz((unsigned)(most - least)) : 0;
    *out++ = least;
    *out++ = (uint8_t)bits;
    for (size_t first = 0; first < groups; first += TDB_GROUP) {
        uint32_t distances[TDB_GROUP];
        for (size_t i = 0; i < TDB_GROUP; i++)
            distances[i] = first + i < groups ? (uint32_t)(widths[first + i] - least) : 0;
        out = pack_group(distances, bits, out);
    }
    return out;
}

/* Returns the packed groups that follow the widths, or NULL if anything is out of range. */
static const uint8_t *unpack_widths(size_t groups, unsigned widest, tdb_bytes *in, uint8_t *widths)
{
    unsigned least = (unsigned)tdb_take_le(in, 1), bits = (unsigned)tdb_take_le(in, 1);
    const uint8_t *packed = tdb_take_bytes(in, groups_in(groups) * 2 * bits);
    if (!packed || bits > 7)
        return NULL;
    for (size_t first = 0; first < groups; first += TDB_GROUP, packed += 2UL * bits)
        unpack_group(packed, bits, 1, widths + first);
    uint16_t total = 0;
    uint8_t most = 0;
    for (size_t g = 0; g < groups; g++) {
        widths[g] = (uint8_t)((widths[g] & ((1U << bits) - 1)) + least);
        most = widths[g] > most ? widths[g] : most;
        total = (uint16_t)(total + widths[g]);
    }
    return most <= widest ? tdb_take_bytes(in, 2UL * total) : NULL;
}
#endif

#include "codec/isa/form.h"
#include "codec/isa/predict.h"

typedef struct {
    _Alignas(32) U residuals[TDB_SEGMENT], painted[TDB_SEGMENT], integers[TDB_SEGMENT];
    uint8_t widths[GROUPS];
    coverage mask;
    tdb_form form;
    int scale;
    U base;
} NAME(draft);

static coverage NAME(paint)(const tdb_recipe *recipe, size_t count, const U *x, U *restrict painted)
{
    const U dominant = (U)recipe->dominant;
    uint16_t hits = 0;
    for (size_t i = 0; i < count; i++)
        hits = (uint16_t)(hits + (x[i] == dominant));
    if (hits == 0 || hits == count)
        return hits ? MASK_ALL : MASK_NONE;

    bool by_rows = recipe->predictor != TDB_PREDICT_LEFT && recipe->lag < count;
    size_t lag = by_rows ? recipe->lag : count, i = 0;
    while (x[i] == dominant)
        i++;
    U latest = x[i];
    for (i = 0; i < lag; i++)
        painted[i] = latest = x[i] == dominant ? latest : x[i];
    for (; i + STEP <= count; i += STEP) {
        NAME(vector) lanes = AT(x + i), hit = (NAME(vector))(lanes == dominant);
        AT(painted + i) = (AT(painted + i - lag) & hit) | (lanes & ~hit);
    }
    for (; i < count; i++)
        painted[i] = x[i] == dominant ? painted[i - lag] : x[i];
    return MASK_SOME;
}

static void NAME(measure)(size_t groups, const U *residuals, uint8_t *restrict widths)
{
    for (size_t g = 0; g < groups; g++, residuals += TDB_GROUP) {
        U all = 0;
#pragma GCC unroll 1
        for (size_t i = 0; i < TDB_GROUP; i++)
            all |= NAME(zigzag)(residuals[i]);
        unsigned bits = all ? 64 - (unsigned)__builtin_clzll(all) : 0;
        widths[g] = (uint8_t)(bits > 32 ? 32 + usable_width(bits - 32) : usable_width(bits));
    }
}

static void NAME(prepare)(const tdb_recipe *recipe, size_t count, const U *x, NAME(draft) * draft)
{
    draft->mask = recipe->masked ? NAME(paint)(recipe, count, x, draft->painted) : MASK_NONE;
    if (draft->mask == MASK_ALL)
        return;
    draft->form = recipe->form;
    x = NAME(to_form)(count, draft->mask ? draft->painted : x, draft->integers, &draft->form,
                      &draft->scale);
    U *unused = x == draft->integers ? draft->painted : draft->integers;
    draft->base = NAME(predict)(recipe->predictor, recipe->lag, count, x, draft->residuals, unused);
    for (size_t i = count; i % TDB_GROUP; i++)
        draft->residuals[i] = 0;
    NAME(measure)(groups_in(count), draft->residuals, draft->widths);
}

static size_t NAME(cost)(const tdb_recipe *recipe, size_t count, size_t skipped, const void *lanes)
{
    NAME(draft) draft;
    NAME(prepare)(recipe, count, lanes, &draft);
    size_t bits = 0;
    for (size_t g = groups_in(skipped); draft.mask != MASK_ALL && g < groups_in(count); g++)
        bits += TDB_GROUP * (size_t)(draft.widths[g] + (draft.mask == MASK_SOME));
    return bits;
}

static uint8_t *NAME(pack_mask)(size_t count, const U *x, U dominant, uint8_t *out)
{
    uint8_t hits[TDB_SEGMENT + TDB_GROUP];
    for (size_t i = 0; i < count; i++)
        hits[i] = x[i] == dominant;
    memset(hits + count, 0, TDB_GROUP);
    /* The product gathers the low bits of eight bytes into the top one. */
    for (size_t i = 0; i < 2 * groups_in(count); i++)
        *out++ = (uint8_t)(tdb_load_le(hits + 8 * i, 8) * UINT64_C(0x0102040810204080) >> 56);
    return out;
}

static void NAME(apply_mask)(size_t count, const uint8_t *bitmap, U dominant, U *restrict x)
{
    static const uint16_t bit[TDB_GROUP] = {0x1,    0x2,    0x4,    0x8,   0x10,  0x20,
                                            0x40,   0x80,   0x100,  0x200, 0x400, 0x800,
                                            0x1000, 0x2000, 0x4000, 0x8000};
    size_t i = 0;
    for (; i + TDB_GROUP <= count; i += TDB_GROUP) {
        const uint16_t hits = (uint16_t)tdb_load_le(bitmap + i / 8, 2);
#pragma GCC unroll 1
        for (size_t k = 0; k < TDB_GROUP; k++) {
            const U hit = hits & bit[k] ? (U)-1 : 0;
            x[i + k] = (U)((x[i + k] & ~hit) | (dominant & hit));
        }
    }
    for (; i < count; i++)
        x[i] = bitmap[i / 8] >> i % 8 & 1 ? dominant : x[i];
}

/* A group wider than 32 bits is its low halves, whole, and then its high halves, packed. */
INLINE uint8_t *NAME(pack_lanes)(const U *residuals, unsigned width, uint8_t *out)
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

INLINE void NAME(unpack_lanes)(const uint8_t *restrict in, unsigned width, U *restrict out)
{
#if BITS == 64
    int32_t halves[TDB_GROUP];
    if (width > 32) {
        uint32_t low[TDB_GROUP];
        memcpy(low, in, sizeof low);
        unpack_group(in + sizeof low, width - 32, 4, halves);
#pragma GCC unroll 1
        for (size_t i = 0; i < TDB_GROUP; i++)
            out[i] = (U)halves[i] << 32 | low[i];
    } else {
        unpack_group(in, width, 4, halves);
#pragma GCC unroll 1
        for (size_t i = 0; i < TDB_GROUP; i++)
            out[i] = (U)halves[i];
    }
#else
    unpack_group(in, width, sizeof(U), out);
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
        out = NAME(pack_mask)(count, lanes, (U)recipe->dominant, out);
    *out++ = (uint8_t)draft.form;
    out = tdb_put_le(out, (uint16_t)draft.scale, 2);
    out = tdb_put_le(out, draft.base, sizeof(U));
    out = pack_widths(groups_in(count), draft.widths, out);
    for (size_t g = 0; g < groups_in(count); g++)
        out = NAME(pack_lanes)(draft.residuals + g * TDB_GROUP, draft.widths[g], out);
    return out;
}

static bool NAME(unpack)(const tdb_recipe *recipe, size_t count, tdb_bytes in, void *lanes)
{
    U *x = lanes;
    coverage mask = (coverage)tdb_take_le(&in, 1);
    if (mask == MASK_ALL) {
        for (size_t i = 0; i < count; i++)
            x[i] = (U)recipe->dominant;
        return true;
    }
    const uint8_t *bitmap = mask ? tdb_take_bytes(&in, 2 * groups_in(count)) : NULL;
    tdb_form form = (tdb_form)tdb_take_le(&in, 1);
    int scale = (int16_t)tdb_take_le(&in, 2);
    U base = (U)tdb_take_le(&in, sizeof(U));
    uint8_t widths[GROUPS];
    const uint8_t *packed = unpack_widths(groups_in(count), BITS, &in, widths);
    if (!packed)
        return false;

    size_t whole = count / TDB_GROUP;
    for (size_t g = 0; g < whole; packed += 2UL * widths[g++])
        NAME(unpack_lanes)(packed, widths[g], x + g * TDB_GROUP);
    if (count % TDB_GROUP) {
        U last[TDB_GROUP];
        NAME(unpack_lanes)(packed, widths[whole], last);
        memcpy(x + whole * TDB_GROUP, last, count % TDB_GROUP * sizeof(U));
    }
    NAME(restore)(recipe->predictor, recipe->lag, count, x, base);
    if (!NAME(from_form)(count, x, form, scale))
        return false;
    if (bitmap)
        NAME(apply_mask)(count, bitmap, (U)recipe->dominant, x);
    return true;
}
