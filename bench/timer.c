/* The C column of wide.py and rings.py: times one piece of work through the library, and prints
 * milliseconds.
 *
 *     timer STORE read EXPR
 *     timer STORE set|append|store NAME COUNT
 *     timer STORE frames NAME
 *     timer STORE append-file|update-file FILE PREFIX */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "tensordb.h"

static void must(tdb_status status)
{
    if (status) {
        fprintf(stderr, "timer: %s\n", tdb_errmsg());
        exit(EXIT_FAILURE);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec;
}

/* Into fresh huge pages, as NumPy's arrays have. They last as long as the process. */
static tdb_array evaluate(tdb_expr *x)
{
    must(tdb_expr_status(x));
    tdb_array array = {NULL, tdb_expr_dtype(x), tdb_expr_rank(x), tdb_expr_shape(x)};
    size_t size = tdb_dtype_size(array.dtype);
    for (int axis = 0; axis < array.rank; axis++)
        size *= (size_t)array.shape[axis];
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    must(data == MAP_FAILED ? tdb_fail(TDB_ENOMEM, "no memory for the result") : TDB_OK);
    madvise(data, size, MADV_HUGEPAGE);
    must(tdb_read(x, data, size));
    array.data = data;
    return array;
}

static void set_cells(tdb_txn *txn, const char *name, long count)
{
    tdb_info info;
    must(tdb_describe(txn, name, &info));
    for (long i = 0; i < count; i++) {
        int64_t cell[TDB_MAX_RANK];
        for (int axis = 0; axis < info.schema.rank; axis++)
            cell[axis] = lrand48() % info.schema.shape[axis];
        must(tdb_set(txn, name, cell, TDB_FLOAT64, &(double){5}));
    }
}

/* Append the tensor's values to "rows", or store them under as many new names. */
static void repeat(tdb_txn *txn, const tdb_array *values, long count, bool appends)
{
    for (long i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "c/%ld", i);
        const size_t mark = tdb_mark(txn);
        tdb_expr *x = tdb_wrap(txn, values);
        must(appends ? tdb_append("rows", x, 0) : tdb_store(name, x, NULL));
        tdb_rewind(txn, mark);
    }
}

/* Append each slice of the values to "a" in a commit of its own. Returns the open transaction. */
static tdb_txn *commit_frames(tdb_db *db, tdb_txn *txn, const tdb_array *values)
{
    int64_t shape[TDB_MAX_RANK];
    tdb_array frame = {values->data, values->dtype, values->rank - 1, shape};
    const int64_t count = values->shape[0];
    size_t size = tdb_dtype_size(frame.dtype);
    for (int axis = 0; axis < frame.rank; axis++)
        size *= (size_t)(shape[axis] = values->shape[axis + 1]);
    for (int64_t i = 0; i < count; i++, frame.data = (char *)frame.data + size) {
        must(tdb_append("a", tdb_wrap(txn, &frame), 0));
        must(tdb_commit(txn));
        must(tdb_begin(db, TDB_WRITE, &txn));
    }
    return txn;
}

static void import_file(tdb_txn *txn, const char *path, const char *prefix, bool appends)
{
    const tdb_import_options options = {
        .prefix = prefix,
        .if_exists = appends ? TDB_IF_EXISTS_APPEND : TDB_IF_EXISTS_UPDATE,
        .append_dim = appends ? "time" : NULL,
    };
    must(tdb_import(txn, path, &options));
}

int main(int argc, char **argv)
{
    must(argc < 4 ? tdb_fail(TDB_EINVAL, "name a store, some work and its subject") : TDB_OK);
    const char *work = argv[2], *subject = argv[3];
    const long count = argc > 4 ? strtol(argv[4], NULL, 10) : 1;
    tdb_db *db;
    tdb_txn *txn;
    must(tdb_open(argv[1], NULL, &db));
    must(tdb_begin(db, strcmp(work, "read") ? TDB_WRITE : TDB_READ, &txn));
    double start = now();
    if (!strcmp(work, "read")) {
        evaluate(tdb_query(txn, subject));
    } else if (!strcmp(work, "set")) {
        set_cells(txn, subject, count);
    } else if (strstr(work, "-file")) {
        import_file(txn, subject, argv[4], !strcmp(work, "append-file"));
    } else {
        const tdb_array values = evaluate(tdb_ref(txn, subject));
        start = now();
        if (!strcmp(work, "frames"))
            txn = commit_frames(db, txn, &values);
        else
            repeat(txn, &values, count, !strcmp(work, "append"));
    }
    must(tdb_commit(txn));
    printf("%f\n", now() - start);
    tdb_close(db);
    return EXIT_SUCCESS;
}
