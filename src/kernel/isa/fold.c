/* The loops of reductions. Floating-point rows are folded in LANES interleaved runs that are then
 * combined pairwise: an order that every instruction set can follow at full speed. */
#include <string.h>

#include "kernel/isa/scalar.h"
#include "kernel/isa/tables.h"

enum { LANES = 32, BAND = 64, AHEAD = 32 };

/* Run `step` for lane j and element i, over `length` elements. */
#define FOR_LANES(length, step)                                        \
    do {                                                               \
        size_t first = 0;                                              \
        for (; first + LANES <= (length); first += LANES)              \
            _Pragma("GCC unroll 4") for (size_t j = 0; j < LANES; j++) \
            {                                                          \
                size_t i = first + j;                                  \
                step;                                                  \
            }                                                          \
        for (size_t j = 0; first + j < (length); j++) {                \
            size_t i = first + j;                                      \
            step;                                                      \
        }                                                              \
    } while (0)

#define HALVE(lanes, combine, half)     \
    for (size_t j = 0; j < (half); j++) \
    (lanes)[j] = combine((lanes)[j], (lanes)[j + (half)])

#define COLLAPSE(lanes, combine)   \
    do {                           \
        HALVE(lanes, combine, 16); \
        HALVE(lanes, combine, 8);  \
        HALVE(lanes, combine, 4);  \
        HALVE(lanes, combine, 2);  \
        HALVE(lanes, combine, 1);  \
    } while (0)

#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))
#define IS_NAN(a) ((a) != (a))
#define LESS(a, b) ((a) < (b))
#define MORE(a, b) ((a) > (b))
#define BEFORE(a, b) before(a, b)
#define AFTER(a, b) before(b, a)

/* The same, or `b` is NaN. This spelling for floats is the one that GCC vectorises. */
#define LESS_OR_ALONE(a, b) (!((a) >= (b)) & ((a) == (a)))
#define MORE_OR_ALONE(a, b) (!((a) <= (b)) & ((a) == (a)))
#define BEFORE_OR_ALONE(a, b) (BEFORE(a, b) | IS_NAN(b))
#define AFTER_OR_ALONE(a, b) (AFTER(a, b) | IS_NAN(b))

/* `band` folds up to 8 columns of x[length][stride] into the states from some place on. Rows of one
 * slot go together, or each would wait for the states that the last has stored. */
#define DEFINE_SLABS(name, T, band)                                                           \
    static void name(const tdb_states *all, size_t count, const int64_t *slots, size_t width, \
                     const void *elements)                                                    \
    {                                                                                         \
        const tdb_states states = *all;                                                       \
        for (size_t first = 0, end; first < count; first = end) {                             \
            const int64_t slot = slots[first];                                                \
            for (end = first + 1; end < count && slots[end] == slot;)                         \
                end++;                                                                        \
            const T *x = (const T *)elements + first * width;                                 \
            size_t k = slot < 0 ? width : 0;                                                  \
            for (; k + 8 <= width; k += 8)                                                    \
                band(&states, (size_t)slot + k, 8, end - first, width, x + k);                \
            if (k + 4 == width)                                                               \
                band(&states, (size_t)slot + k, 4, end - first, width, x + k);                \
            else if (k < width)                                                               \
                band(&states, (size_t)slot + k, width % 8, end - first, width, x + k);        \
        }                                                                                     \
    }

/* ---- Folds whose state is one value: T is the element, S the state ---- */

#define ROW_IN_ORDER(T, S, identity, combine) \
    S total = (identity);                     \
    for (size_t i = 0; i < length; i++)       \
        total = (S)combine(total, (S)x[i]);   \
    return total;

#define ROW_IN_LANES(T, S, identity, combine)                 \
    S lanes[LANES];                                           \
    for (size_t j = 0; j < LANES; j++)                        \
        lanes[j] = (identity);                                \
    FOR_LANES(length, lanes[j] = combine(lanes[j], (S)x[i])); \
    COLLAPSE(lanes, combine);                                 \
    return lanes[0];

/* A bare comparison is one instruction, and passes over NaN. The fold's own rule is needed only if
 * there is nothing else, or if there is a NaN that counts. */
#define LOWER(best, a) ((a) < (best) ? (a) : (best))
#define HIGHER(best, a) ((a) > (best) ? (a) : (best))
#define ROW_OF_FLOATS(T, S, identity, combine, plain, start)      \
    T best[LANES];                                                \
    for (size_t j = 0; j < LANES; j++)                            \
        best[j] = (start);                                        \
    FOR_LANES(length, best[j] = plain(best[j], x[i]));            \
    COLLAPSE(best, plain);                                        \
    BITS(T) nans = 0;                                             \
    for (size_t i = 0; !IS_NAN((T)(identity)) && i < length; i++) \
        nans |= x[i] != x[i] ? -1 : 0;                            \
    if (best[0] != (start) && !nans)                              \
        return best[0];                                           \
    ROW_IN_LANES(T, S, identity, combine)
#define BITS(T) \
    __typeof__(_Generic((T)0, float : (int32_t)0, double : (int64_t)0, default : (uint8_t)0))
#define ROW_OF_LOWEST(...) ROW_OF_FLOATS(__VA_ARGS__, LOWER, INFINITY)
#define ROW_OF_HIGHEST(...) ROW_OF_FLOATS(__VA_ARGS__, HIGHER, -INFINITY)

/* Narrow integers add up in 32 bits for as long as that is safe, at twice the lanes. */
#define ROW_IN_BLOCKS(T, S, identity, combine)                          \
    if (sizeof(T) > 2) {                                                \
        ROW_IN_ORDER(T, S, identity, combine)                           \
    }                                                                   \
    S total = 0;                                                        \
    for (size_t at = 0; at < length; at += INT16_MAX) {                 \
        size_t end = length - at < INT16_MAX ? length : at + INT16_MAX; \
        int32_t block = 0;                                              \
        for (size_t i = at; i < end; i++)                               \
            block += (int32_t)x[i];                                     \
        total += (S)block;                                              \
    }                                                                   \
    return total;

/* For how many slots to fetch a later one's state: none if a few show that all stay in L2. */
static inline size_t worth_fetching(size_t count, const int64_t *slots, size_t size)
{
    enum { NEAR = 512 << 10 };
    if (count <= AHEAD)
        return 0;
    const int64_t reach = slots[0] | slots[count / 3] | slots[count / 2] | slots[count - 1];
    return (size_t)reach * size < NEAR ? 0 : count - AHEAD;
}

#define DEFINE_STATE(name, T, S, identity, combine)                                              \
    static void name##_start(const tdb_states *states, size_t outputs)                           \
    {                                                                                            \
        S *value = states->value;                                                                \
        for (size_t k = 0; k < outputs; k++)                                                     \
            value[k] = (identity);                                                               \
    }                                                                                            \
    static void name##_scatter(const tdb_states *states, size_t count, const int64_t *slots,     \
                               const void *x, const int64_t *indices)                            \
    {                                                                                            \
        (void)indices;                                                                           \
        S *restrict value = states->value;                                                       \
        size_t i = 0;                                                                            \
        for (const size_t end = worth_fetching(count, slots, sizeof(S)); i < end; i++) {         \
            __builtin_prefetch(value + slots[i + AHEAD], 1);                                     \
            value[slots[i]] = (S)combine(value[slots[i]], (S)((const T *)x)[i]);                 \
        }                                                                                        \
        _Pragma("GCC unroll 4") for (; i < count; i++) value[slots[i]] =                         \
            (S)combine(value[slots[i]], (S)((const T *)x)[i]);                                   \
    }                                                                                            \
    static void name##_merge(const tdb_states *states, size_t outputs, const tdb_states *others) \
    {                                                                                            \
        S *restrict value = states->value;                                                       \
        const S *other = others->value;                                                          \
        for (size_t k = 0; k < outputs; k++)                                                     \
            value[k] = (S)combine(value[k], other[k]);                                           \
    }

#define DEFINE_SIMPLE(name, T, S, identity, combine, ROW)                               \
    DEFINE_STATE(name, T, S, identity, combine)                                         \
    static inline S name##_row(size_t length, const T *x)                               \
    {                                                                                   \
        ROW(T, S, identity, combine)                                                    \
    }                                                                                   \
    static void name##_rows(const tdb_states *states, size_t outputs, size_t length,    \
                            const void *x)                                              \
    {                                                                                   \
        S *value = states->value;                                                       \
        for (size_t k = 0; k < outputs; k++) {                                          \
            S row = name##_row(length, (const T *)x + k * length);                      \
            value[k] = (S)combine(value[k], row);                                       \
        }                                                                               \
    }                                                                                   \
    static void name##_columns(const tdb_states *states, size_t outputs, size_t length, \
                               const void *elements)                                    \
    {                                                                                   \
        S *restrict value = states->value;                                              \
        const T *restrict x = elements;                                                 \
        for (; length >= 4; length -= 4, x += 4 * outputs)                              \
            for (size_t k = 0; k < outputs; k++) {                                      \
                S total = value[k];                                                     \
                for (size_t row = 0; row < 4; row++)                                    \
                    total = (S)combine(total, (S)x[row * outputs + k]);                 \
                value[k] = total;                                                       \
            }                                                                           \
        for (; length; length--, x += outputs)                                          \
            for (size_t k = 0; k < outputs; k++)                                        \
                value[k] = (S)combine(value[k], (S)x[k]);                               \
    }                                                                                   \
    TDB_INLINE void name##_band(const tdb_states *states, size_t left, size_t width,    \
                                size_t length, size_t stride, const T *restrict x)      \
    {                                                                                   \
        S *restrict value = (S *)states->value + left;                                  \
        for (; length; length--, x += stride)                                           \
            _Pragma("GCC unroll 1") for (size_t k = 0; k < width; k++) value[k] =       \
                (S)combine(value[k], (S)x[k]);                                          \
    }                                                                                   \
    DEFINE_SLABS(name##_slabs, T, name##_band)

/* ---- An extreme, with and without its index. `wins` says whether a displaces b. ---- */

#define DEFINE_EXTREME(name, T, identity, wins, ROW)                                              \
    static inline bool name##_wins(T a, T b)                                                      \
    {                                                                                             \
        return wins;                                                                              \
    }                                                                                             \
    static inline T name##_pick(T best, T x)                                                      \
    {                                                                                             \
        return name##_wins(x, best) ? x : best;                                                   \
    }                                                                                             \
    DEFINE_SIMPLE(name, T, T, identity, name##_pick, ROW)                                         \
    static inline void name##_offer(const tdb_states *states, size_t k, T x, int64_t index)       \
    {                                                                                             \
        T *best = (T *)states->value + k;                                                         \
        bool ahead = name##_wins(x, *best), behind = name##_wins(*best, x);                       \
        if (ahead == behind ? index < states->index[k] : ahead) {                                 \
            *best = x;                                                                            \
            states->index[k] = index;                                                             \
        }                                                                                         \
    }                                                                                             \
    static void arg##name##_start(const tdb_states *states, size_t outputs)                       \
    {                                                                                             \
        name##_start(states, outputs);                                                            \
        for (size_t k = 0; k < outputs; k++)                                                      \
            states->index[k] = INT64_MAX;                                                         \
    }                                                                                             \
    static void arg##name##_rows(const tdb_states *states, size_t outputs, size_t length,         \
                                 const void *elements)                                            \
    {                                                                                             \
        const T *x = elements;                                                                    \
        for (size_t k = 0; k < outputs; k++, x += length) {                                       \
            T best = name##_row(length, x);                                                       \
            size_t at = 0;                                                                        \
            for (; at + BAND < length; at += BAND) {                                              \
                BITS(T) found = 0;                                                                \
                for (size_t i = at; i < at + BAND; i++)                                           \
                    found |= SAME(x[i], best) ? -1 : 0;                                           \
                if (found)                                                                        \
                    break;                                                                        \
            }                                                                                     \
            uint32_t first = BAND, width = length - at < BAND ? (uint32_t)(length - at) : BAND;   \
            for (uint32_t i = 0; i < width; i++)                                                  \
                first = LOWER(first, SAME(x[at + i], best) ? i : BAND);                           \
            at += first < width ? first : width - 1;                                              \
            ((T *)states->value)[k] = best;                                                       \
            states->index[k] = (int64_t)at;                                                       \
        }                                                                                         \
    }                                                                                             \
    static void arg##name##_columns(const tdb_states *states, size_t outputs, size_t length,      \
                                    const void *elements)                                         \
    {                                                                                             \
        name##_start(states, outputs);                                                            \
        name##_columns(states, outputs, length, elements);                                        \
        for (size_t left = 0; left < outputs; left += BAND) {                                     \
            size_t width = outputs - left < BAND ? outputs - left : BAND;                         \
            const T *best = (const T *)states->value + left;                                      \
            uint32_t first[BAND] = {0};                                                           \
            for (size_t row = length; row--;) {                                                   \
                const T *x = (const T *)elements + row * outputs + left;                          \
                for (size_t k = 0; k < width; k++)                                                \
                    first[k] = SAME(x[k], best[k]) ? (uint32_t)row : first[k];                    \
            }                                                                                     \
            for (size_t k = 0; k < width; k++)                                                    \
                states->index[left + k] = first[k];                                               \
        }                                                                                         \
    }                                                                                             \
    static void arg##name##_scatter(const tdb_states *states, size_t count, const int64_t *slots, \
                                    const void *x, const int64_t *indices)                        \
    {                                                                                             \
        for (size_t i = 0; i < count; i++)                                                        \
            name##_offer(states, (size_t)slots[i], ((const T *)x)[i], indices[i]);                \
    }                                                                                             \
    static void arg##name##_merge(const tdb_states *states, size_t outputs,                       \
                                  const tdb_states *others)                                       \
    {                                                                                             \
        for (size_t k = 0; k < outputs; k++)                                                      \
            name##_offer(states, k, ((const T *)others->value)[k], others->index[k]);             \
    }

#define SAME(a, b) (((a) == (b)) | (IS_NAN(a) & IS_NAN(b)))

/* ---- The sum and count of what is not NaN ---- */

#define DEFINE_NANSUM(name, T, S)                                                                \
    static void name##_start(const tdb_states *states, size_t outputs)                           \
    {                                                                                            \
        for (size_t k = 0; k < outputs; k++) {                                                   \
            ((S *)states->value)[k] = 0;                                                         \
            states->count[k] = 0;                                                                \
        }                                                                                        \
    }                                                                                            \
    static void name##_scatter(const tdb_states *states, size_t count, const int64_t *slots,     \
                               const void *elements, const int64_t *indices)                     \
    {                                                                                            \
        (void)indices;                                                                           \
        const T *x = elements;                                                                   \
        for (size_t i = 0; i < count; i++)                                                       \
            if (!IS_NAN(x[i])) {                                                                 \
                ((S *)states->value)[slots[i]] += x[i];                                          \
                states->count[slots[i]] += 1;                                                    \
            }                                                                                    \
    }                                                                                            \
    static void name##_merge(const tdb_states *states, size_t outputs, const tdb_states *others) \
    {                                                                                            \
        for (size_t k = 0; k < outputs; k++) {                                                   \
            ((S *)states->value)[k] += ((const S *)others->value)[k];                            \
            states->count[k] += others->count[k];                                                \
        }                                                                                        \
    }

#define DEFINE_NANSUM_LOOPS(name, T, S)                                                 \
    static void name##_rows(const tdb_states *states, size_t outputs, size_t length,    \
                            const void *elements)                                       \
    {                                                                                   \
        const T *x = elements;                                                          \
        for (size_t k = 0; k < outputs; k++, x += length) {                             \
            S lanes[LANES] = {0};                                                       \
            uint32_t nans = 0;                                                          \
            FOR_LANES(length, lanes[j] += (S)(IS_NAN(x[i]) ? 0 : x[i]));                \
            COLLAPSE(lanes, ADD);                                                       \
            for (size_t i = 0; i < length; i++)                                         \
                nans += IS_NAN(x[i]);                                                   \
            ((S *)states->value)[k] += lanes[0];                                        \
            states->count[k] += (double)(length - nans);                                \
        }                                                                               \
    }                                                                                   \
    TDB_INLINE void name##_band(const tdb_states *states, size_t left, size_t width,    \
                                size_t length, size_t stride, const T *restrict x)      \
    {                                                                                   \
        S *restrict value = (S *)states->value + left;                                  \
        double *restrict count = states->count + left;                                  \
        for (; length; length--, x += stride)                                           \
            for (size_t k = 0; k < width; k++) {                                        \
                const S wide = x[k];                                                    \
                value[k] += IS_NAN(wide) ? 0 : wide;                                    \
                count[k] += IS_NAN(wide) ? 0.0 : 1.0;                                   \
            }                                                                           \
    }                                                                                   \
    static void name##_columns(const tdb_states *states, size_t outputs, size_t length, \
                               const void *x)                                           \
    {                                                                                   \
        name##_band(states, 0, outputs, length, outputs, x);                            \
    }                                                                                   \
    DEFINE_SLABS(name##_slabs, T, name##_band)

/* ---- Moments, and the loops of real sums ---- */

#define T float
#define DTYPE FLOAT32
#include "kernel/isa/sums.h"
#define T double
#define DTYPE FLOAT64
#include "kernel/isa/sums.h"

#include "kernel/isa/moments.h"

static void moments_start(const tdb_states *states, size_t outputs)
{
    for (size_t k = 0; k < outputs; k++)
        ((double *)states->value)[k] = states->count[k] = states->spread[k] = 0;
}

static void moments_merge(const tdb_states *states, size_t outputs, const tdb_states *others)
{
    double *restrict mean = states->value, *restrict count = states->count,
                     *restrict spread = states->spread;
    const tdb_states other = *others;
    for (size_t k = 0; k < outputs; k++)
        join_moments(mean + k, count + k, spread + k, ((const double *)other.value)[k],
                     other.count[k], other.spread[k]);
}

/* ---- Every fold for every dtype ---- */

#define DEFINE_EXACT(dtype, T, W, Real, highest)                        \
    DEFINE_SIMPLE(sum_##dtype, T, uint64_t, 0, ADD, ROW_IN_BLOCKS)      \
    DEFINE_SIMPLE(prod_##dtype, T, uint64_t, 1, MULTIPLY, ROW_IN_ORDER) \
    DEFINE_EXTREME(min_##dtype, T, highest(T), a < b, ROW_IN_ORDER)     \
    DEFINE_EXTREME(max_##dtype, T, LOWEST(T), a > b, ROW_IN_ORDER)

#define DEFINE_INEXACT(dtype, T, W, Real, S, multiply, PRODUCT, less, more, LOW, HIGH, infinity) \
    DEFINE_SIMPLE(prod_##dtype, T, S, 1, multiply, PRODUCT)                                      \
    DEFINE_NANSUM(nansum_##dtype, T, S)                                                          \
    DEFINE_EXTREME(min_##dtype, T, (T)(infinity), less(a, b) | IS_NAN(a), LOW)                   \
    DEFINE_EXTREME(max_##dtype, T, (T) - (infinity), more(a, b) | IS_NAN(a), HIGH)               \
    DEFINE_EXTREME(nanmin_##dtype, T, NAN, less##_OR_ALONE(a, b), LOW)                           \
    DEFINE_EXTREME(nanmax_##dtype, T, NAN, more##_OR_ALONE(a, b), HIGH)

#define DEFINE_COMPLEX_SUMS(dtype, T, ...)                              \
    DEFINE_SIMPLE(sum_##dtype, T, double complex, 0, ADD, ROW_IN_LANES) \
    DEFINE_NANSUM_LOOPS(nansum_##dtype, T, double complex)

#define DEFINE_REAL_SUMS(dtype, T, ...)              \
    DEFINE_STATE(sum_##dtype, T, double, 0, ADD)     \
    DEFINE_MOMENTS(moments_##dtype, dtype, T, false) \
    DEFINE_MOMENTS(nanmoments_##dtype, dtype, T, true)

#define TRUE_VALUE(T) 1
TDB_BOOLS(DEFINE_EXACT, TRUE_VALUE)
TDB_INTS(DEFINE_EXACT, HIGHEST)
TDB_FLOATS(DEFINE_INEXACT, double, MULTIPLY, ROW_IN_LANES, LESS, MORE, ROW_OF_LOWEST,
           ROW_OF_HIGHEST, INFINITY)
TDB_COMPLEXES(DEFINE_INEXACT, double complex, product_double, ROW_IN_ORDER, BEFORE, AFTER,
              ROW_IN_LANES, ROW_IN_LANES, CMPLX(INFINITY, INFINITY))
TDB_FLOATS(DEFINE_REAL_SUMS, )
TDB_COMPLEXES(DEFINE_COMPLEX_SUMS, )

#define KERNELS(fold, name, dtype, state, slabs)                \
    [TDB_FOLD_##fold][TDB_##dtype] = {state,                    \
                                      name##_##dtype##_start,   \
                                      name##_##dtype##_rows,    \
                                      name##_##dtype##_columns, \
                                      name##_##dtype##_scatter, \
                                      slabs,                    \
                                      name##_##dtype##_merge},
#define SLOT(fold, name, dtype, state) KERNELS(fold, name, dtype, state, name##_##dtype##_slabs)
#define INDEX_SLOT(fold, name, dtype) KERNELS(fold, name, dtype, TDB_##dtype, NULL)
#define COMMON_SLOTS(dtype, wide)      \
    SLOT(SUM, sum, dtype, wide)        \
    SLOT(PROD, prod, dtype, wide)      \
    SLOT(MIN, min, dtype, TDB_##dtype) \
    SLOT(MAX, max, dtype, TDB_##dtype) \
    INDEX_SLOT(ARGMIN, argmin, dtype)  \
    INDEX_SLOT(ARGMAX, argmax, dtype)
#define EXACT_SLOTS(dtype, T, ...) \
    COMMON_SLOTS(dtype, SIGNED(T) || TDB_##dtype == TDB_BOOL ? TDB_INT64 : TDB_UINT64)
#define INEXACT_SLOTS(dtype, T, W, Real, wide) \
    COMMON_SLOTS(dtype, wide)                  \
    SLOT(NANSUM, nansum, dtype, wide)          \
    SLOT(NANMIN, nanmin, dtype, TDB_##dtype)   \
    SLOT(NANMAX, nanmax, dtype, TDB_##dtype)   \
    INDEX_SLOT(NANARGMIN, argnanmin, dtype)    \
    INDEX_SLOT(NANARGMAX, argnanmax, dtype)
#define MOMENT_SLOT(dtype, T, W, Real, fold, name)              \
    [TDB_FOLD_##fold][TDB_##dtype] = {TDB_FLOAT64,              \
                                      moments_start,            \
                                      name##_##dtype##_rows,    \
                                      name##_##dtype##_columns, \
                                      name##_##dtype##_scatter, \
                                      name##_##dtype##_slabs,   \
                                      moments_merge,            \
                                      name##_##dtype##_records},

/* clang-format off */
tdb_fold_table TDB_ISA_NAME(tdb_folds) = {
    TDB_BOOLS(EXACT_SLOTS, )
    TDB_INTS(EXACT_SLOTS, )
    TDB_FLOATS(INEXACT_SLOTS, TDB_FLOAT64)
    TDB_COMPLEXES(INEXACT_SLOTS, TDB_COMPLEX128)
    TDB_FLOATS(MOMENT_SLOT, MOMENTS, moments)
    TDB_FLOATS(MOMENT_SLOT, NANMOMENTS, nanmoments)
};
/* clang-format on */
