#include "ops/algebra/loops.h"

/* A lone NaN, of the cell or the shift, passes through the arithmetic. */
#define DEFINE_SHIFT(name, To, From)                                           \
    static void name(const tdb_shifting *shifting, void *to, const void *from) \
    {                                                                          \
        enum { STRIP = 256 };                                                  \
        const tdb_shifting s = *shifting;                                      \
        for (size_t first = 0; first < s.columns; first += STRIP) {            \
            const size_t count = tdb_min_size(s.columns - first, STRIP);       \
            To shift[STRIP], weight[STRIP];                                    \
            for (size_t j = 0; j < count; j++) {                               \
                shift[j] = (To)s.shift[first + j];                             \
                weight[j] = (To)s.weight[first + j];                           \
            }                                                                  \
            for (size_t i = 0; i < s.rows; i++) {                              \
                To *restrict out = (To *)to + i * s.to_row + first;            \
                const From *in = (const From *)from + i * s.from_row + first;  \
                for (size_t j = 0; j < count; j++) {                           \
                    const To x = in[j], read = (x - shift[j]) * weight[j];     \
                    out[j] = ((x != x) & (shift[j] != shift[j])) ? 0 : read;   \
                }                                                              \
            }                                                                  \
        }                                                                      \
    }

DEFINE_SHIFT(shift_floats, float, float)
DEFINE_SHIFT(shift_and_widen, double, float)
DEFINE_SHIFT(shift_doubles, double, double)

/* The columns of a row differ, so a batch of sums is loaded before any is stored. */
static double add_pairs(size_t count, const tdb_row_tail *tails, const uint16_t *columns,
                        const double *values, double *sums)
{
    enum { BATCH = 4, AHEAD = 2, LINE = 64 };
    double total = 0;
    for (size_t t = 0; t < count; t++) {
        if (t + AHEAD < count) {
            const size_t next = tails[t + AHEAD].first;
            __builtin_prefetch(columns + next);
            __builtin_prefetch(values + next);
            __builtin_prefetch((const char *)(values + next) + LINE);
        }
        size_t i = tails[t].first;
        const size_t end = tails[t].end;
        const double factor = values[i];
        total += factor;
        for (; i + BATCH <= end; i += BATCH) {
            size_t at[BATCH];
            double updated[BATCH];
            for (size_t k = 0; k < BATCH; k++)
                at[k] = columns[i + k];
            for (size_t k = 0; k < BATCH; k++)
                updated[k] = sums[at[k]] + factor * values[i + k];
            for (size_t k = 0; k < BATCH; k++)
                sums[at[k]] = updated[k];
        }
        for (; i < end; i++)
            sums[columns[i]] += factor * values[i];
    }
    return total;
}

const tdb_algebra_loops TDB_ISA_NAME(tdb_algebra_kernels) = {shift_floats, shift_and_widen,
                                                             shift_doubles, add_pairs};
