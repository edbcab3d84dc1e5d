/* What each instruction set's build provides, and the element types that it is written over. */
#pragma once

#include <complex.h>

#include "kernel/kernel.h"

typedef tdb_map_kernel *const tdb_op_table[TDB_OP_COUNT][TDB_DTYPE_COUNT];
typedef tdb_map_kernel *const tdb_cast_table[TDB_DTYPE_COUNT][TDB_DTYPE_COUNT];
typedef const tdb_fold_kernels tdb_fold_table[TDB_FOLD_COUNT][TDB_DTYPE_COUNT];

/* The innermost two axes of a copy. Strides are in bytes. */
typedef struct tdb_plane {
    int64_t rows, columns;
    int64_t to_row, to_column, from_row, from_column;
} tdb_plane;

/* Indexed by log2 of the element size. */
typedef const struct tdb_move_kernels {
    void (*plane)(const tdb_plane *plane, char *to, const char *from);
    void (*gather)(size_t count, char *out, const char *base, const int64_t *offsets);
    void (*scatter)(size_t count, char *base, const int64_t *offsets, const char *values);
    tdb_where_kernel *where;
} tdb_move_table[5];

typedef uint64_t tdb_checksum_kernel(const void *data, size_t size, uint64_t seed);
typedef void (*const tdb_product_table[TDB_DTYPE_COUNT])(const tdb_product *product, void *c,
                                                         const void *a, const void *b);
typedef void tdb_runs_kernel(const tdb_runs *runs, size_t size);
typedef const struct tdb_runs_kernels {
    tdb_runs_kernel *copy, *add[TDB_DTYPE_COUNT];
} tdb_runs_table;

TDB_ISA_DECLARE(tdb_product_table, tdb_products);
TDB_ISA_DECLARE(tdb_runs_table, tdb_run_kernels);
TDB_ISA_DECLARE_WIDE(tdb_op_table, tdb_ops);
TDB_ISA_DECLARE_WIDE(tdb_cast_table, tdb_casts);
TDB_ISA_DECLARE_WIDE(tdb_fold_table, tdb_folds);
TDB_ISA_DECLARE_WIDE(tdb_move_table, tdb_moves);

static inline const struct tdb_move_kernels *tdb_moves_for(size_t size)
{
    return &(*TDB_ISA_PICK(tdb_moves))[__builtin_ctzll(size)];
}

TDB_ISA_DECLARE_WIDE(tdb_checksum_kernel, tdb_xxh3);

/* X(dtype, element type, a type in which its arithmetic wraps, its real part's type, ...) */
#define TDB_BOOLS(X, ...) X(BOOL, uint8_t, uint32_t, uint8_t, __VA_ARGS__)
#define TDB_INTS(X, ...)                                 \
    X(INT8, int8_t, uint32_t, int8_t, __VA_ARGS__)       \
    X(INT16, int16_t, uint32_t, int16_t, __VA_ARGS__)    \
    X(INT32, int32_t, uint32_t, int32_t, __VA_ARGS__)    \
    X(INT64, int64_t, uint64_t, int64_t, __VA_ARGS__)    \
    X(UINT8, uint8_t, uint32_t, uint8_t, __VA_ARGS__)    \
    X(UINT16, uint16_t, uint32_t, uint16_t, __VA_ARGS__) \
    X(UINT32, uint32_t, uint32_t, uint32_t, __VA_ARGS__) \
    X(UINT64, uint64_t, uint64_t, uint64_t, __VA_ARGS__)
#define TDB_FLOATS(X, ...)                       \
    X(FLOAT32, float, float, float, __VA_ARGS__) \
    X(FLOAT64, double, double, double, __VA_ARGS__)
#define TDB_COMPLEXES(X, ...)                                      \
    X(COMPLEX64, float complex, float complex, float, __VA_ARGS__) \
    X(COMPLEX128, double complex, double complex, double, __VA_ARGS__)

/* Of an integer type. */
#define SIGNED(T) ((T)-1 < 1)
#define HIGHEST(T) (T)(UINT64_MAX >> (64 - 8 * sizeof(T) + SIGNED(T)))
#define LOWEST(T) (T)(SIGNED(T) ? ~HIGHEST(T) : 0)
