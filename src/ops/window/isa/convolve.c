#include "ops/window/convolve.h"

/* So many bytes of sums stay in registers. Each adds its terms in order, wherever it lies. */
#ifdef __AVX512F__
enum { BLOCK_BYTES = 512 };
#else
enum { BLOCK_BYTES = 256 };
#endif

#define DEFINE(type)                                                                            \
    static inline void block_of_##type(int64_t cells, type *out, const type *x, int64_t stride, \
                                       int64_t length, const type *weights)                     \
    {                                                                                           \
        type sums[BLOCK_BYTES / sizeof(type)] = {0};                                            \
        for (int64_t k = 0; k < length; k++)                                                    \
            for (int64_t i = 0; i < cells; i++)                                                 \
                sums[i] += weights[k] * x[k * stride + i];                                      \
        memcpy(out, sums, (size_t)cells * sizeof *sums);                                        \
    }                                                                                           \
                                                                                                \
    static void convolve_##type(int64_t cells, type *out, const type *x, int64_t stride,        \
                                int64_t length, const type *weights)                            \
    {                                                                                           \
        const int64_t block = BLOCK_BYTES / sizeof(type), rest = cells % block;                 \
        for (int64_t at = 0; at < cells - rest; at += block)                                    \
            block_of_##type(block, out + at, x + at, stride, length, weights);                  \
        block_of_##type(rest, out + cells - rest, x + cells - rest, stride, length, weights);   \
    }

DEFINE(float)
DEFINE(double)

void TDB_ISA_NAME(tdb_convolve_cells)(tdb_dtype dtype, int64_t cells, void *out, const void *x,
                                      int64_t stride, int64_t length, const void *weights)
{
    if (dtype == TDB_FLOAT32)
        convolve_float(cells, out, x, stride, length, weights);
    else
        convolve_double(cells, out, x, stride, length, weights);
}
