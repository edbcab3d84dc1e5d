#include "ops/product/gustavson.h"

#include <complex.h>

#define DEFINE(name, T)                                                            \
    static size_t name(tdb_accumulator *to, const tdb_csr *right, size_t count,    \
                       const uint32_t *rows, const T *factors)                     \
    {                                                                              \
        const T *values = right->values;                                           \
        T *restrict sums = to->sums;                                               \
        uint32_t *restrict columns = to->columns, *restrict places = to->places;   \
        const uint32_t first = to->count;                                          \
        uint32_t end = first;                                                      \
        size_t taken = 0;                                                          \
        for (; taken < count; taken++) {                                           \
            const uint32_t from = right->starts[rows[taken]],                      \
                           past = right->starts[rows[taken] + 1];                  \
            if (past - from > to->capacity - end)                                  \
                break;                                                             \
            const T factor = factors[taken];                                       \
            for (uint32_t i = from; i < past; i++) {                               \
                const uint32_t column = right->columns[i], place = places[column]; \
                if (place - first < end - first && columns[place] == column) {     \
                    sums[place] += factor * values[i];                             \
                } else {                                                           \
                    places[column] = end;                                          \
                    columns[end] = column;                                         \
                    sums[end++] = factor * values[i];                              \
                }                                                                  \
            }                                                                      \
        }                                                                          \
        to->count = end;                                                           \
        return taken;                                                              \
    }

DEFINE(accumulate_integers, uint64_t)
DEFINE(accumulate_floats, double)
DEFINE(accumulate_complexes, double complex)

size_t tdb_accumulate_row(tdb_accumulator *to, const tdb_csr *right, size_t count,
                          const uint32_t *rows, const void *factors)
{
    switch (right->dtype) {
    case TDB_FLOAT64: return accumulate_floats(to, right, count, rows, factors);
    case TDB_COMPLEX128: return accumulate_complexes(to, right, count, rows, factors);
    default: return accumulate_integers(to, right, count, rows, factors);
    }
}
