#include "ops/algebra/loops.h"

#include <string.h>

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

/* Each cell is read once, for its row and for its column. */
TDB_INLINE void add_symmetric_rows(int rows, const double *restrict a, int64_t distance,
                                   int64_t width, const double *restrict x, double *restrict sums)
{
    enum { MOST_ROWS = 4, LANES = 4 };
    typedef double lanes __attribute__((vector_size(LANES * sizeof(double))));
    lanes totals[MOST_ROWS] = {{0}}, cells, factors, column;
    const int64_t ragged = rows + (width - rows) % LANES;
    for (int64_t j = ragged; j < width; j += LANES) {
        memcpy(&factors, x + j, sizeof factors);
        memcpy(&column, sums + j, sizeof column);
        for (int i = 0; i < rows; i++) {
            memcpy(&cells, a + i * distance + j, sizeof cells);
            totals[i] += cells * factors;
            column += cells * x[i];
        }
        memcpy(sums + j, &column, sizeof column);
    }
    for (int i = 0; i < rows; i++) {
        const double *row = a + i * distance;
        double total = row[i] * x[i] + totals[i][0] + totals[i][1] + totals[i][2] + totals[i][3];
        for (int64_t j = i + 1; j < ragged; j++) {
            total += row[j] * x[j];
            sums[j] += row[j] * x[i];
        }
        sums[i] += total;
    }
}

static void add_symmetric(const double *a, int64_t distance, int64_t side, int64_t first,
                          int64_t end, const double *x, double *sums)
{
    int64_t i = first;
    for (; i + 4 <= end; i += 4)
        add_symmetric_rows(4, a + i * distance + i, distance, side - i, x + i, sums + i);
    for (; i < end; i++)
        add_symmetric_rows(1, a + i * distance + i, distance, side - i, x + i, sums + i);
}

const tdb_algebra_loops TDB_ISA_NAME(tdb_algebra_kernels) = {
    shift_floats, shift_and_widen, shift_doubles, add_pairs, add_symmetric};
