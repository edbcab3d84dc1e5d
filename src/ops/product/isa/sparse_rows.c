/* The inner loops of a sparse matrix, or its transpose, times a dense one. Both take the entries a
 * row at a time, and the dense matrix in strips that stay in registers meanwhile. */
#include <complex.h>

#include "ops/product/sparse.h"

/* How many entries ahead memory is fetched. */
enum { AHEAD_IN_MATRIX = 12, AHEAD_IN_VECTOR = 48, LINE = 64 };

/* A sum in the operands' own dtype has at most so many terms. */
enum { LONGEST_RUN = 64 };

/* The entries from `first` to `end` are of one row of the sparse matrix, and a strip starts at
 * column `from` of the dense one. */
typedef struct run {
    tdb_row_sums to;
    size_t first, end, count, from;
    const int64_t *rows, *columns;
    const void *values;
} run;

TDB_INLINE size_t run_end(const int64_t *rows, size_t first, size_t count)
{
    enum { LEAP = 8 };
    size_t end = first + 1;
    while (end + LEAP <= count && rows[end + LEAP - 1] == rows[first])
        end += LEAP;
    while (end < count && rows[end] == rows[first])
        end++;
    return end;
}

TDB_INLINE void prefetch(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size; offset += LINE)
        __builtin_prefetch((const char *)start + offset);
}

/* A loop for each of a few lengths of strip, in elements of type T. */
#define IN_STRIPS(T, r, loop)                                         \
    for ((r).from = 0; (r).from < (r).to.width;) {                    \
        enum { PER_LINE = LINE / sizeof(T) };                         \
        const size_t left = (r).to.width - (r).from;                  \
        (r).from += left >= 2 * PER_LINE   ? loop(&(r), 2 * PER_LINE) \
                    : left >= PER_LINE     ? loop(&(r), PER_LINE)     \
                    : left >= PER_LINE / 2 ? loop(&(r), PER_LINE / 2) \
                                           : loop(&(r), left);        \
    }

/* If GCC unrolled the loop that adds a strip to its sums, it would widen floats one by one. */
#define DEFINE_GATHER(name, T, Sum)                                                                \
    static void name##_of_vector(const tdb_row_sums *to, size_t count, const int64_t *rows,        \
                                 const int64_t *columns, const T *values)                          \
    {                                                                                              \
        const T *vector = (const T *)to->matrix;                                                   \
        int64_t row = rows[0];                                                                     \
        Sum total = 0;                                                                             \
        for (size_t i = 0; i < count; i++) {                                                       \
            if (i + AHEAD_IN_VECTOR < count)                                                       \
                __builtin_prefetch(vector + columns[i + AHEAD_IN_VECTOR]);                         \
            if (rows[i] != row) {                                                                  \
                ((Sum *)to->sums)[row - to->first_row] += total;                                   \
                row = rows[i];                                                                     \
                total = 0;                                                                         \
            }                                                                                      \
            if (values[i] != 0)                                                                    \
                total += (Sum)values[i] * (Sum)vector[columns[i]];                                 \
        }                                                                                          \
        ((Sum *)to->sums)[row - to->first_row] += total;                                           \
    }                                                                                              \
    TDB_INLINE size_t name##_strip(const run *r, size_t strip)                                     \
    {                                                                                              \
        const char *matrix = r->to.matrix + r->from * sizeof(T);                                   \
        T totals[2 * LINE / sizeof(T)];                                                            \
        for (size_t k = 0; k < strip; k++)                                                         \
            totals[k] = 0;                                                                         \
        for (size_t i = r->first; i < r->end; i++) {                                               \
            const T value = ((const T *)r->values)[i];                                             \
            const T *factors = (const T *)(matrix + r->columns[i] * r->to.stride);                 \
            if (i + AHEAD_IN_MATRIX < r->count)                                                    \
                prefetch(matrix + r->columns[i + AHEAD_IN_MATRIX] * r->to.stride,                  \
                         strip * sizeof(T));                                                       \
            for (size_t k = 0; value != 0 && k < strip; k++)                                       \
                totals[k] += value * factors[k];                                                   \
        }                                                                                          \
        Sum *sums =                                                                                \
            (Sum *)r->to.sums + (size_t)(r->rows[r->first] - r->to.first_row) * r->to.width;       \
        _Pragma("GCC unroll 1") for (size_t k = 0; k < strip; k++) sums[r->from + k] += totals[k]; \
        return strip;                                                                              \
    }                                                                                              \
    static void name(const tdb_row_sums *to, size_t count, const int64_t *rows,                    \
                     const int64_t *columns, const void *values)                                   \
    {                                                                                              \
        run r = {*to, .count = count, .rows = rows, .columns = columns, .values = values};         \
        if (to->width == 1 && to->stride == sizeof(T)) {                                           \
            name##_of_vector(&r.to, count, rows, columns, values);                                 \
            return;                                                                                \
        }                                                                                          \
        for (; r.first < count; r.first = r.end) {                                                 \
            r.end = run_end(rows, r.first, tdb_min_size(count, r.first + LONGEST_RUN));            \
            IN_STRIPS(T, r, name##_strip)                                                          \
        }                                                                                          \
    }

#define DEFINE_SCATTER(name, T, Sum)                                                             \
    static void name##_of_vector(const tdb_row_sums *to, size_t count, const int64_t *rows,      \
                                 const int64_t *columns, const T *values)                        \
    {                                                                                            \
        const T *vector = (const T *)to->matrix;                                                 \
        Sum *sums = to->sums;                                                                    \
        for (size_t i = 0; i < count; i++) {                                                     \
            if (i + AHEAD_IN_VECTOR < count)                                                     \
                __builtin_prefetch(sums + columns[i + AHEAD_IN_VECTOR]);                         \
            if (values[i] != 0)                                                                  \
                sums[columns[i]] += (Sum)values[i] * (Sum)vector[rows[i]];                       \
        }                                                                                        \
    }                                                                                            \
    TDB_INLINE size_t name##_strip(const run *r, size_t strip)                                   \
    {                                                                                            \
        const T *dense = (const T *)(r->to.matrix + r->rows[r->first] * r->to.stride) + r->from; \
        Sum *sums = (Sum *)r->to.sums + r->from, factors[2 * LINE / sizeof(Sum)];                \
        for (size_t k = 0; k < strip; k++)                                                       \
            factors[k] = dense[k];                                                               \
        for (size_t i = r->first; i < r->end; i++) {                                             \
            const Sum value = ((const T *)r->values)[i];                                         \
            Sum *restrict to = sums + (size_t)r->columns[i] * r->to.width;                       \
            if (i + AHEAD_IN_MATRIX < r->count)                                                  \
                prefetch(sums + (size_t)r->columns[i + AHEAD_IN_MATRIX] * r->to.width,           \
                         strip * sizeof(Sum));                                                   \
            for (size_t k = 0; value != 0 && k < strip; k++)                                     \
                to[k] += value * factors[k];                                                     \
        }                                                                                        \
        return strip;                                                                            \
    }                                                                                            \
    static void name(const tdb_row_sums *to, size_t count, const int64_t *rows,                  \
                     const int64_t *columns, const void *values)                                 \
    {                                                                                            \
        run r = {*to, .count = count, .rows = rows, .columns = columns, .values = values};       \
        if (to->width == 1) {                                                                    \
            name##_of_vector(&r.to, count, rows, columns, values);                               \
            return;                                                                              \
        }                                                                                        \
        for (; r.first < count; r.first = r.end) {                                               \
            r.end = run_end(rows, r.first, count);                                               \
            IN_STRIPS(Sum, r, name##_strip)                                                      \
        }                                                                                        \
    }

#define DEFINE(name, T, Sum)             \
    DEFINE_GATHER(gather_##name, T, Sum) \
    DEFINE_SCATTER(scatter_##name, T, Sum)

DEFINE(integers, uint64_t, uint64_t)
DEFINE(floats, float, double)
DEFINE(doubles, double, double)
DEFINE(complexes, double complex, double complex)
DEFINE_SCATTER(scatter_into_floats, float, float)

#define BY_DTYPE(way)                                                                              \
    {                                                                                              \
        [TDB_INT64] = way##_integers, [TDB_UINT64] = way##_integers, [TDB_FLOAT32] = way##_floats, \
        [TDB_FLOAT64] = way##_doubles, [TDB_COMPLEX128] = way##_complexes                          \
    }

const tdb_sparse_loops TDB_ISA_NAME(tdb_sparse_kernels) = {BY_DTYPE(gather), BY_DTYPE(scatter),
                                                           scatter_into_floats};
