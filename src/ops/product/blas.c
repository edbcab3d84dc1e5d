#include "ops/product/blas.h"

#include <cblas.h>
#include <sched.h>
#include <semaphore.h>

#include "base/dynamic.h"
#include "base/error.h"

/* OpenBLAS has a fixed number of buffers, and ends the process when they run out. */
enum { MOST_CALLERS = 32 };

/* Below this many multiplications, a call costs more than its arithmetic. */
enum { LEAST_WORK = 512 };

static struct {
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
    __typeof__(cblas_cgemm) *cgemm, *zgemm;
    __typeof__(cblas_sgemv) *sgemv;
    __typeof__(cblas_dgemv) *dgemv;
    __typeof__(cblas_cgemv) *cgemv, *zgemv;
    int (*get_threads)(void);
    void (*set_threads)(int);
} blas;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int users, threads_before;
static sem_t callers;

static tdb_status start(void)
{
    sem_init(&callers, 0, MOST_CALLERS);
    return TDB_OK;
}

static tdb_library library = {TDB_BLAS_SONAME, "OpenBLAS",
                              (const tdb_symbol[]){{"cblas_sgemm", &blas.sgemm},
                                                   {"cblas_dgemm", &blas.dgemm},
                                                   {"cblas_cgemm", &blas.cgemm},
                                                   {"cblas_zgemm", &blas.zgemm},
                                                   {"cblas_sgemv", &blas.sgemv},
                                                   {"cblas_dgemv", &blas.dgemv},
                                                   {"cblas_cgemv", &blas.cgemv},
                                                   {"cblas_zgemv", &blas.zgemv},
                                                   {"openblas_get_num_threads", &blas.get_threads},
                                                   {"openblas_set_num_threads", &blas.set_threads},
                                                   {NULL}},
                              start};

/* As it loads, OpenBLAS starts a spinning thread for each core that the loading thread may use. */
static tdb_status load_on_one_core(void)
{
    cpu_set_t all, one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    bool pinned =
        !sched_getaffinity(0, sizeof all, &all) && !sched_setaffinity(0, sizeof one, &one);
    tdb_status status = tdb_library_load(&library);
    if (pinned)
        sched_setaffinity(0, sizeof all, &all);
    return status;
}

/* The program may use the same copy of OpenBLAS, so it gets its number of threads back. */
tdb_status tdb_blas_acquire(void)
{
    pthread_mutex_lock(&mutex);
    tdb_status status = library.ready ? TDB_OK : load_on_one_core();
    if (!status && users++ == 0 && (threads_before = blas.get_threads()) > 1)
        blas.set_threads(1);
    pthread_mutex_unlock(&mutex);
    return status;
}

void tdb_blas_release(void)
{
    pthread_mutex_lock(&mutex);
    if (--users == 0 && threads_before > 1)
        blas.set_threads(threads_before);
    pthread_mutex_unlock(&mutex);
}

bool tdb_blas_suits(tdb_dtype dtype, int64_t rows, int64_t columns, int64_t depth)
{
    return tdb_is_inexact(dtype) && tdb_times(tdb_times(rows, columns), depth) >= LEAST_WORK;
}

/* A matrix as BLAS takes it: stored by rows, perhaps as its transpose. */
typedef struct matrix {
    const void *data;
    enum CBLAS_TRANSPOSE form;
    int rows, columns, leading; /* as stored */
} matrix;

static matrix describe(const void *data, int64_t rows, int64_t columns, int64_t row, int64_t column)
{
    if (column == 1 && row >= columns)
        return (matrix){data, CblasNoTrans, (int)rows, (int)columns, (int)row};
    return (matrix){data, CblasTrans, (int)columns, (int)rows, (int)column};
}

static void add_times_vector(tdb_dtype dtype, matrix a, const void *x, int x_step, void *y,
                             int y_step)
{
    static const float narrow_one[] = {1, 0};
    static const double wide_one[] = {1, 0};
    const void *one = dtype == TDB_COMPLEX64 ? (const void *)narrow_one : wide_one;
    if (dtype == TDB_FLOAT32)
        blas.sgemv(CblasRowMajor, a.form, a.rows, a.columns, 1, a.data, a.leading, x, x_step, 1, y,
                   y_step);
    else if (dtype == TDB_FLOAT64)
        blas.dgemv(CblasRowMajor, a.form, a.rows, a.columns, 1, a.data, a.leading, x, x_step, 1, y,
                   y_step);
    else
        (dtype == TDB_COMPLEX64 ? blas.cgemv : blas.zgemv)(CblasRowMajor, a.form, a.rows, a.columns,
                                                           one, a.data, a.leading, x, x_step, one,
                                                           y, y_step);
}

static void times_matrix(const tdb_product *p, tdb_dtype dtype, matrix a, matrix b, void *c)
{
    int m = (int)p->rows, n = (int)p->columns, k = (int)p->depth, leading = (int)p->c_row;
    if (dtype == TDB_FLOAT32)
        blas.sgemm(CblasRowMajor, a.form, b.form, m, n, k, 1, a.data, a.leading, b.data, b.leading,
                   p->adds, c, leading);
    else if (dtype == TDB_FLOAT64)
        blas.dgemm(CblasRowMajor, a.form, b.form, m, n, k, 1, a.data, a.leading, b.data, b.leading,
                   p->adds, c, leading);
    else if (dtype == TDB_COMPLEX64)
        blas.cgemm(CblasRowMajor, a.form, b.form, m, n, k, (float[]){1, 0}, a.data, a.leading,
                   b.data, b.leading, (float[]){p->adds, 0}, c, leading);
    else
        blas.zgemm(CblasRowMajor, a.form, b.form, m, n, k, (double[]){1, 0}, a.data, a.leading,
                   b.data, b.leading, (double[]){p->adds, 0}, c, leading);
}

/* Whether gemv clears a NaN from its output, or multiplies it by 0, varies, so we clear it. */
static void clear(const tdb_product *p, tdb_dtype dtype, void *c)
{
    int64_t size = (int64_t)tdb_dtype_size(dtype);
    if (!p->adds)
        tdb_fill(2, (int64_t[]){p->rows, p->columns}, (size_t)size,
                 &(tdb_window){c, {p->c_row * size, size}}, &(tdb_scalar){{0}});
}

void tdb_gemm(const tdb_product *p, tdb_dtype dtype, void *c, const void *a, const void *b)
{
    if (!tdb_blas_suits(dtype, p->rows, p->columns, p->depth)) {
        tdb_multiply_matrices(p, dtype, c, a, b);
        return;
    }
    while (sem_wait(&callers))
        ;
    matrix left = describe(a, p->rows, p->depth, p->a_row, p->a_column);
    if (p->rows > 1 && p->columns > 1) {
        times_matrix(p, dtype, left, describe(b, p->depth, p->columns, p->b_row, p->b_column), c);
    } else {
        clear(p, dtype, c);
        if (p->columns == 1)
            add_times_vector(dtype, left, b, (int)p->b_row, c, (int)p->c_row);
        else
            add_times_vector(dtype, describe(b, p->columns, p->depth, p->b_column, p->b_row), a,
                             (int)p->a_column, c, 1);
    }
    sem_post(&callers);
}
