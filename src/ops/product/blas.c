#include "ops/product/blas.h"

#include <cblas.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "base/dynamic.h"
#include "base/error.h"
#include "base/host.h"
#include "base/memory.h"

/* OpenBLAS has a fixed number of buffers, and ends the process when they run out. */
enum { MOST_BUFFERS = 32 };

/* A buffer is 128 MiB of address space. One is mapped only if so much is free: the first with a
 * margin for what other threads map meanwhile, and the others if they leave plenty. */
enum { ROOM_FOR_FIRST = 320 << 20, ROOM_FOR_MORE = 1 << 30 };

/* Below this many multiplications, a call costs more than its arithmetic. */
enum { LEAST_WORK = 512 };

static struct {
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
    __typeof__(cblas_cgemm) *cgemm, *zgemm;
    __typeof__(cblas_sgemv) *sgemv;
    __typeof__(cblas_dgemv) *dgemv;
    __typeof__(cblas_cgemv) *cgemv, *zgemv;
    __typeof__(cblas_dsyrk) *dsyrk;
    /* Fortran's, so the lengths of their texts come last. */
    void (*dstevr)(const char *job, const char *range, const int *side, double *diagonal,
                   double *beside, const double *low, const double *high, const int *first,
                   const int *last, const double *tolerance, int *found, double *values,
                   double *vectors, const int *distance, int *support, double *work,
                   const int *work_size, int *integers, const int *integers_size, int *info, size_t,
                   size_t);
    void (*dormqr)(const char *from, const char *form, const int *side, const int *count,
                   const int *reflections, double *reflectors, const int *leading,
                   const double *taus, double *vectors, const int *distance, double *work,
                   const int *work_size, int *info, size_t, size_t);
    void (*set_threads)(int);
    void *(*take_buffer)(int);
    void (*return_buffer)(void *);
} blas;

static struct {
    pthread_mutex_t mutex;
    atomic_int count; /* changed under the mutex */
    void *at[MOST_BUFFERS];
    sem_t idle;
} buffers = {PTHREAD_MUTEX_INITIALIZER};

static tdb_status start(void);

static const tdb_symbol symbols[] = {{"cblas_sgemm", &blas.sgemm},
                                     {"cblas_dgemm", &blas.dgemm},
                                     {"cblas_cgemm", &blas.cgemm},
                                     {"cblas_zgemm", &blas.zgemm},
                                     {"cblas_sgemv", &blas.sgemv},
                                     {"cblas_dgemv", &blas.dgemv},
                                     {"cblas_cgemv", &blas.cgemv},
                                     {"cblas_zgemv", &blas.zgemv},
                                     {"cblas_dsyrk", &blas.dsyrk},
                                     {"dstevr_", &blas.dstevr},
                                     {"dormqr_", &blas.dormqr},
                                     {"openblas_set_num_threads", &blas.set_threads},
                                     {"blas_memory_alloc", &blas.take_buffer},
                                     {"blas_memory_free", &blas.return_buffer},
                                     {NULL}};

static tdb_library library = {TDB_BLAS_SONAME, "OpenBLAS", symbols, start, .isolated = true};

static tdb_status start(void)
{
    if (library.isolated)
        blas.set_threads(1);
    return TDB_OK;
}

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

static void begin_call(void)
{
    while (sem_wait(&buffers.idle))
        ;
}

static void end_call(void)
{
    sem_post(&buffers.idle);
}

static void pause_calls(void)
{
    pthread_mutex_lock(&buffers.mutex);
    for (int i = 0; i < buffers.count; i++)
        begin_call();
}

static void resume_calls(void)
{
    for (int i = 0; i < buffers.count; i++)
        end_call();
    pthread_mutex_unlock(&buffers.mutex);
}

/* A child must not inherit a buffer, a lock or half a library from a call that it never ends. */
__attribute__((constructor)) static void watch_forks(void)
{
    sem_init(&buffers.idle, 0, 0);
    pthread_atfork(pause_calls, resume_calls, resume_calls);
}

static bool has_room_for(int buffer)
{
    return tdb_can_map(buffer ? ROOM_FOR_MORE : ROOM_FOR_FIRST);
}

/* OpenBLAS maps a buffer when all that it has are taken, and keeps it. */
static tdb_status add_buffers(int wanted)
{
    TDB_TRY(load_on_one_core());
    int count = 0;
    while (count < buffers.count || (count < wanted && has_room_for(count)))
        buffers.at[count++] = blas.take_buffer(0);
    buffers.count = count;
    while (count)
        blas.return_buffer(buffers.at[--count]);
    return TDB_OK;
}

tdb_status tdb_blas_prepare(int threads, bool *usable)
{
    const int wanted = (int)tdb_min(threads, MOST_BUFFERS), count = buffers.count;
    tdb_status status = TDB_OK;
    if (count < wanted && has_room_for(count)) {
        pause_calls();
        status = add_buffers(wanted);
        resume_calls();
    }
    *usable = buffers.count > 0;
    return status;
}

void tdb_blas_trim(void)
{
    enum { KEPT_BUFFERS = 4, USED_PART = 16 << 20 };
    if (buffers.count <= KEPT_BUFFERS || !library.isolated)
        return;
    pause_calls();
    for (int i = KEPT_BUFFERS; i < buffers.count; i++)
        madvise(buffers.at[i], USED_PART, MADV_DONTNEED);
    resume_calls();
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
    begin_call();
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
    end_call();
}

void tdb_syrk(const tdb_product *p, double *c, const double *a)
{
    const matrix m = describe(a, p->rows, p->depth, p->a_row, p->a_column);
    begin_call();
    blas.dsyrk(CblasRowMajor, CblasUpper, m.form, (int)p->rows, (int)p->depth, 1, a, m.leading, 1,
               c, (int)p->c_row);
    end_call();
}

static tdb_status no_eigenvectors(int info)
{
    return TDB_FAIL(TDB_EINVAL, "LAPACK did not find the eigenvectors (it gave %d)", info);
}

tdb_status tdb_tridiagonal_pairs(const tdb_tridiagonal *t, int64_t first, int64_t count,
                                 double *values, double *vectors, int64_t distance)
{
    enum { WORK_PER_ROW = 20, INTEGERS_PER_ROW = 10, SUPPORT_PER_ROW = 2 };
    const int n = (int)t->side, low = (int)first + 1, high = (int)(first + count),
              apart = (int)distance, work_size = WORK_PER_ROW * n,
              integers_size = INTEGERS_PER_ROW * n;
    double *work = tdb_alloc((size_t)(work_size + 2 * n) * sizeof *work +
                             (size_t)(integers_size + SUPPORT_PER_ROW * n) * sizeof(int));
    if (!work)
        return TDB_ENOMEM;
    double *diagonal = work + work_size, *beside = diagonal + n; /* which LAPACK may scale */
    memcpy(diagonal, t->diagonal, (size_t)n * sizeof *diagonal);
    memcpy(beside, t->beside, (size_t)(n - 1) * sizeof *beside);
    int *integers = (int *)(beside + n), found, info;
    const double unused = 0;
    begin_call();
    blas.dstevr("V", "I", &n, diagonal, beside, &unused, &unused, &low, &high, &unused, &found,
                values, vectors, &apart, integers + integers_size, work, &work_size, integers,
                &integers_size, &info, 1, 1);
    end_call();
    tdb_free(work);
    return info || found != count ? no_eigenvectors(info) : TDB_OK;
}

tdb_status tdb_reflect_back(const tdb_tridiagonal *t, int64_t count, double *vectors,
                            int64_t distance)
{
    enum { WORK_PER_VECTOR = 32, WORK_FOR_BLOCKS = 65 * 64 };
    const int n = (int)t->whole, k = (int)count, apart = (int)distance,
              work_size = WORK_PER_VECTOR * k + WORK_FOR_BLOCKS;
    double *work = tdb_alloc((size_t)work_size * sizeof *work);
    if (!work)
        return TDB_ENOMEM;
    for (int64_t i = 0; i < count; i++)
        memset(vectors + i * distance + t->side, 0, (size_t)(n - t->side) * sizeof *vectors);
    int info;
    begin_call();
    blas.dormqr("L", "N", &(int){n - 1}, &k, &(int){(int)t->side - 1}, t->reflectors + 1, &n,
                t->taus, vectors + 1, &apart, work, &work_size, &info, 1, 1);
    end_call();
    tdb_free(work);
    return info ? no_eigenvectors(info) : TDB_OK;
}
