#include "format/csr.h"

#define DEFINE(bits)                                                                               \
    static size_t widen_##bits(size_t count, const void *in, int64_t width, int64_t *restrict out) \
    {                                                                                              \
        const int##bits##_t *columns = in;                                                         \
        int##bits##_t least = columns[0], most = least;                                            \
        uint##bits##_t falls = 0;                                                                  \
        out[0] = least;                                                                            \
        for (size_t i = 1; i < count; i++) {                                                       \
            out[i] = columns[i];                                                                   \
            falls += columns[i] <= columns[i - 1];                                                 \
            least = columns[i] < least ? columns[i] : least;                                       \
            most = columns[i] > most ? columns[i] : most;                                          \
        }                                                                                          \
        return least < 0 || most >= width ? SIZE_MAX : falls;                                      \
    }

DEFINE(32)
DEFINE(64)

tdb_column_table TDB_ISA_NAME(tdb_csr_columns) = {widen_32, widen_64};
