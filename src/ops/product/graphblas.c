/* Only calls that copy their arrays are used: they exist in every version, and work whichever
 * allocator another user in the process has given the library. */
#include "ops/product/graphblas.h"

#include <GraphBLAS.h>

#include "base/dtype.h"
#include "base/dynamic.h"
#include "base/error.h"

typedef struct typed_calls {
    GrB_Type *type_of;
    GrB_Semiring *plus_times;
    GrB_Info (*import)(GrB_Matrix *, GrB_Type, GrB_Index, GrB_Index, const GrB_Index *,
                       const GrB_Index *, const void *, GrB_Index, GrB_Index, GrB_Index, int);
    GrB_Info (*extract)(GrB_Index *, GrB_Index *, void *, GrB_Index *, GrB_Matrix);
} typed_calls;

static struct {
    GrB_Info (*init)(int);
    GrB_Info (*set_option)(int, int32_t);
    GrB_Info (*create)(GrB_Matrix *, GrB_Type, GrB_Index, GrB_Index);
    GrB_Info (*wait)(GrB_Matrix, int);
    GrB_Info (*count)(GrB_Index *, GrB_Matrix);
    GrB_Info (*destroy)(GrB_Matrix *);
    GrB_Info (*multiply)(GrB_Matrix, GrB_Matrix, GrB_BinaryOp, GrB_Semiring, GrB_Matrix, GrB_Matrix,
                         GrB_Descriptor);
    typed_calls integers, floats, complexes;
} grb;

static tdb_status check(GrB_Info info)
{
    if (info == GrB_OUT_OF_MEMORY)
        return TDB_FAIL(TDB_ENOMEM, "out of memory in a sparse product");
    return info == GrB_SUCCESS ? TDB_OK
                               : TDB_FAIL(TDB_EIO, "GraphBLAS failed with code %d", (int)info);
}

/* Our own pool runs the panels. OpenMP's threads would also hang a child after fork(). */
static tdb_status start(void)
{
    GrB_Info info = grb.init(GrB_NONBLOCKING);
    if (info == GrB_INVALID_VALUE) /* someone else started it, and its settings are theirs */
        return TDB_OK;
    TDB_TRY(check(info));
#if GxB_IMPLEMENTATION_MAJOR >= 8
    TDB_TRY(check(grb.set_option(GxB_JIT_C_CONTROL, GxB_JIT_RUN))); /* never call a compiler */
#endif
    return check(grb.set_option(GxB_GLOBAL_NTHREADS, 1));
}

#define TYPED(calls, prefix, type, semiring)                                  \
    {prefix "_" type, &grb.calls.type_of}, {semiring, &grb.calls.plus_times}, \
        {prefix "_Matrix_import_" type, &grb.calls.import},                   \
    {                                                                         \
        prefix "_Matrix_extractTuples_" type, &grb.calls.extract              \
    }

static const tdb_symbol symbols[] = {
    {"GrB_init", &grb.init},
    {"GxB_Global_Option_set_INT32", &grb.set_option},
    {"GrB_Matrix_new", &grb.create},
    {"GrB_Matrix_wait", &grb.wait},
    {"GrB_Matrix_nvals", &grb.count},
    {"GrB_Matrix_free", &grb.destroy},
    {"GrB_mxm", &grb.multiply},
    TYPED(integers, "GrB", "UINT64", "GrB_PLUS_TIMES_SEMIRING_UINT64"),
    TYPED(floats, "GrB", "FP64", "GrB_PLUS_TIMES_SEMIRING_FP64"),
    TYPED(complexes, "GxB", "FC64", "GxB_PLUS_TIMES_FC64"),
    {NULL},
};

static tdb_library library = {TDB_GRAPHBLAS_SONAME, "SuiteSparse:GraphBLAS", symbols, start};

static const typed_calls *calls_for(tdb_dtype dtype)
{
    return dtype == TDB_COMPLEX128 ? &grb.complexes
           : dtype == TDB_FLOAT64  ? &grb.floats
                                   : &grb.integers;
}

tdb_status tdb_graphblas_import(const tdb_csr *csr, tdb_graphblas_matrix **matrix)
{
    *matrix = NULL;
    TDB_TRY(tdb_library_load(&library));
    const typed_calls *calls = calls_for(csr->dtype);
    const GrB_Index count = csr->starts[csr->rows];
    TDB_TRY(check(calls->import(matrix, *calls->type_of, csr->rows, csr->columns, csr->starts,
                                csr->indices, csr->values, csr->rows + 1, count, count,
                                GrB_CSR_FORMAT)));
    return check(grb.wait(*matrix, GrB_MATERIALIZE));
}

void tdb_graphblas_free(tdb_graphblas_matrix *matrix)
{
    if (matrix)
        grb.destroy(&matrix);
}

static tdb_status multiply(const tdb_csr *left, GrB_Matrix right, size_t columns, GrB_Matrix *own,
                           GrB_Matrix *result, tdb_columns *product)
{
    const typed_calls *calls = calls_for(left->dtype);
    GrB_Index count;
    TDB_TRY(tdb_graphblas_import(left, own));
    TDB_TRY(check(grb.create(result, *calls->type_of, left->rows, columns)));
    TDB_TRY(check(grb.multiply(*result, NULL, NULL, *calls->plus_times, *own, right, NULL)));
    TDB_TRY(check(grb.count(&count, *result)));
    TDB_TRY(tdb_columns_create(product, 2, tdb_dtype_size(left->dtype), count));
    product->count = count;
    return check(calls->extract((GrB_Index *)product->at[0], (GrB_Index *)product->at[1],
                                product->values, &count, *result));
}

tdb_status tdb_graphblas_multiply(const tdb_csr *left, tdb_graphblas_matrix *right, size_t columns,
                                  tdb_columns *product)
{
    GrB_Matrix own = NULL, result = NULL;
    tdb_status status = multiply(left, right, columns, &own, &result, product);
    tdb_graphblas_free(own);
    tdb_graphblas_free(result);
    return status;
}
