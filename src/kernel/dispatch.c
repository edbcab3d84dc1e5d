/* Picks the instruction set, and finds kernels in its tables. */
#include <stdlib.h>
#include <string.h>

#include "kernel/isa/tables.h"

tdb_isa_level tdb_isa_in_use;

#ifdef __x86_64__
static const char *const names[] = {"portable", "avx2", "avx512"};

#define HAS(feature) __builtin_cpu_supports(feature)

static tdb_isa_level best_supported(void)
{
    __builtin_cpu_init();
    /* Every processor with these three also has F16C, which older compilers cannot ask about. */
    if (!HAS("avx2") || !HAS("fma") || !HAS("bmi2"))
        return TDB_PORTABLE;
    /* Asking for VBMI also leaves out the first processors, which slow down for wide vectors. */
    return HAS("avx512vl") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vbmi") ? TDB_AVX512
                                                                                      : TDB_AVX2;
}

__attribute__((constructor)) static void choose_isa(void)
{
    const char *limit = getenv("TENSORDB_ISA");
    const tdb_isa_level best = best_supported();
    while (tdb_isa_in_use < best && !(limit && !strcmp(limit, names[tdb_isa_in_use])))
        tdb_isa_in_use++;
}
#elif defined __ARM_NEON
static const char *const names[] = {"neon"};
#else
static const char *const names[] = {"portable"};
#endif

const char *tdb_isa(void)
{
    return names[tdb_isa_in_use];
}

tdb_map_kernel *tdb_op_kernel(tdb_op op, tdb_dtype dtype)
{
    return (*TDB_ISA_PICK(tdb_ops))[op][tdb_cell_dtype(dtype)];
}

tdb_map_kernel *tdb_cast_kernel(tdb_dtype to, tdb_dtype from)
{
    return (*TDB_ISA_PICK(tdb_casts))[tdb_cell_dtype(to)][tdb_cell_dtype(from)];
}

tdb_where_kernel *tdb_where_kernel_for(tdb_dtype dtype)
{
    return tdb_moves_for(tdb_dtype_size(dtype))->where;
}

const tdb_fold_kernels *tdb_fold_kernels_for(tdb_fold fold, tdb_dtype dtype)
{
    return &(*TDB_ISA_PICK(tdb_folds))[fold][tdb_cell_dtype(dtype)];
}

void tdb_gather(size_t count, size_t size, void *out, const void *base, const int64_t *offsets)
{
    tdb_moves_for(size)->gather(count, out, base, offsets);
}

void tdb_scatter(size_t count, size_t size, void *base, const int64_t *offsets, const void *values)
{
    tdb_moves_for(size)->scatter(count, base, offsets, values);
}

void tdb_move_runs(const tdb_runs *runs, tdb_dtype dtype, bool adds)
{
    tdb_runs_table *kernels = TDB_ISA_PICK(tdb_run_kernels);
    (adds ? kernels->add[dtype] : kernels->copy)(runs, tdb_dtype_size(dtype));
}

void tdb_multiply_matrices(const tdb_product *product, tdb_dtype dtype, void *c, const void *a,
                           const void *b)
{
    (*TDB_ISA_PICK(tdb_products))[dtype](product, c, a, b);
}

uint64_t tdb_checksum(const void *data, size_t size, uint64_t seed)
{
    return TDB_ISA_PICK(tdb_xxh3)(data, size, seed);
}

tdb_scalar tdb_scalar_cast(tdb_dtype to, tdb_dtype from, const void *value)
{
    tdb_scalar aligned = {{0}}, result = {{0}};
    memcpy(&aligned, value, tdb_dtype_size(from));
    if (to == from)
        return aligned;
    tdb_cast_kernel(to, from)(1, &result, &aligned, NULL);
    return result;
}
