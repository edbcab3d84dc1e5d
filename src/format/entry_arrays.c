#include "format/entry_arrays.h"

#include <inttypes.h>

#include "format/csr.h"
#include "format/entries.h"

enum { TASK_ENTRIES = 1 << 16 };

static tdb_status check_integers(tdb_expr *x, int rank, const char *what)
{
    TDB_TRY(tdb_expr_status(x));
    if (x->rank != rank || (tdb_dtype_kind(x->dtype) != TDB_KIND_INT && tdb_expr_cells(x)))
        return TDB_FAIL(TDB_EFORMAT,
                        "its %s should be a %d-d array of integers, not %s of shape %s", what, rank,
                        tdb_dtype_name(x->dtype), tdb_shape_format(x->rank, x->shape).text);
    return TDB_OK;
}

tdb_status tdb_entry_arrays_shape(tdb_entry_arrays *arrays, tdb_expr *lengths)
{
    TDB_TRY(check_integers(lengths, 1, "shape"));
    if (lengths->shape[0] < 1 || lengths->shape[0] > TDB_MAX_RANK)
        return TDB_FAIL(TDB_EFORMAT, "its shape has %" PRId64 " axes", lengths->shape[0]);
    arrays->rank = (int)lengths->shape[0];
    TDB_TRY(tdb_read(tdb_convert(lengths, TDB_INT64), arrays->shape,
                     (size_t)arrays->rank * sizeof(int64_t)));
    return tdb_shape_check(arrays->rank, arrays->shape);
}

tdb_expr *tdb_entry_arrays_row(tdb_expr *coordinates, int axis)
{
    return tdb_select(coordinates, 1, &(tdb_index){TDB_INDEX_AT, axis});
}

tdb_status tdb_entry_arrays_unstack(tdb_entry_arrays *arrays, tdb_expr *coordinates)
{
    TDB_TRY(check_integers(coordinates, 2, "coordinates"));
    if (coordinates->shape[0] != arrays->rank)
        return TDB_FAIL(TDB_EFORMAT, "it has %d axes, and coordinates for %" PRId64, arrays->rank,
                        coordinates->shape[0]);
    for (int axis = 0; axis < arrays->rank; axis++)
        arrays->indices[axis] = tdb_entry_arrays_row(coordinates, axis);
    return TDB_OK;
}

/* The arrays are read a window of entries at a time, which all threads then pass to the loader. */
typedef struct loading {
    const tdb_entry_arrays *arrays;
    tdb_dtype dtype;
    tdb_collector collector;
    int64_t total;                  /* of entries */
    int64_t first, count, capacity; /* of the window */
    int64_t *indices[TDB_MAX_RANK];
    char *values;
} loading;

static tdb_status add_major(const loading *l, int64_t first, int64_t count, int64_t *indices)
{
    const tdb_entry_arrays *c = l->arrays;
    int64_t *runs = c->indices[c->major] ? tdb_scratch((size_t)count * sizeof *runs) : indices;
    if (!runs)
        return TDB_ENOMEM;
    tdb_csr_rows(c->pointers, first, count, runs);
    for (int64_t i = 0; c->indices[c->major] && i < count; i++)
        indices[i] += runs[i] * c->block_height;
    return TDB_OK;
}

static tdb_status load_part(void *context, int64_t task)
{
    const loading *l = context;
    const tdb_entry_arrays *c = l->arrays;
    const int64_t first = task * TASK_ENTRIES, count = tdb_min(TASK_ENTRIES, l->count - first);
    const int64_t *indices[TDB_MAX_RANK];
    for (int axis = 0; axis < c->rank; axis++)
        indices[axis] = l->indices[axis] + first;
    if (c->pointers)
        TDB_TRY(add_major(l, l->first + first, count, l->indices[c->major] + first));
    return tdb_loader_add(l->collector.loader,
                          &(tdb_entries){(size_t)count, indices,
                                         l->values + (size_t)first * tdb_dtype_size(l->dtype)});
}

static tdb_status read_window(const loading *l, tdb_expr *column, tdb_dtype dtype, void *out)
{
    TDB_RETURN_REWOUND(column->txn,
                       tdb_read(tdb_convert(tdb_narrow(column, 0, l->first, l->count), dtype), out,
                                (size_t)l->count * tdb_dtype_size(dtype)));
}

static tdb_status load_window(loading *l, tdb_job *job)
{
    const tdb_entry_arrays *c = l->arrays;
    const int64_t entry = c->rank * (int64_t)sizeof(int64_t) + (int64_t)tdb_dtype_size(l->dtype);
    for (int axis = 0; axis < c->rank; axis++)
        if (c->indices[axis])
            TDB_TRY(read_window(l, c->indices[axis], TDB_INT64, l->indices[axis]));
    TDB_TRY(read_window(l, c->values, l->dtype, l->values));
    return tdb_job_run(job, &(tdb_tasks){load_part, l, tdb_ceil_div(l->count, TASK_ENTRIES),
                                         "reading", l->capacity * entry});
}

static tdb_status load_windows(loading *l, tdb_job *job)
{
    const tdb_entry_arrays *c = l->arrays;
    const int64_t entry = c->rank * (int64_t)sizeof(int64_t) + (int64_t)sizeof(tdb_scalar);
    const int64_t tasks =
        tdb_min(tdb_job_share(job, TDB_SHARE_BLOCK) / entry / TASK_ENTRIES, 4 * job->threads);
    l->capacity = tdb_min(tdb_max(tasks, 1) * TASK_ENTRIES, (l->total | 1) + 1);
    int64_t *buffer = tdb_alloc((size_t)(l->capacity * entry));
    if (!buffer)
        return TDB_ENOMEM;
    for (int axis = 0; axis < c->rank; axis++)
        l->indices[axis] = buffer + axis * l->capacity;
    l->values = (char *)(buffer + c->rank * l->capacity);
    tdb_status status = TDB_OK;
    for (; !status && l->first < l->total; l->first += l->capacity) {
        l->count = tdb_min(l->capacity, l->total - l->first);
        tdb_job_round(job, l->first / l->capacity, tdb_ceil_div(l->total, l->capacity));
        status = load_window(l, job);
    }
    tdb_job_round(job, 0, 1);
    tdb_free(buffer);
    return status;
}

static tdb_status check_arrays(const tdb_entry_arrays *c)
{
    if (c->values->rank != 1)
        return TDB_FAIL(TDB_EFORMAT, "its values are not a 1-d array");
    for (int axis = 0; axis < c->rank; axis++) {
        if (c->pointers && axis == c->major && !c->indices[axis])
            continue;
        if (!c->indices[axis])
            return TDB_FAIL(TDB_EFORMAT, "it has no indices for axis %d", axis);
        TDB_TRY(check_integers(c->indices[axis], 1, "indices"));
        if (c->indices[axis]->shape[0] != c->values->shape[0])
            return TDB_FAIL(TDB_EFORMAT, "it has %" PRId64 " values and %" PRId64 " indices",
                            c->values->shape[0], c->indices[axis]->shape[0]);
    }
    return TDB_OK;
}

/* Bring the pointers into memory. *total is the number of values, and becomes that of entries. */
static tdb_status read_pointers(tdb_entry_arrays *c, int64_t *total)
{
    TDB_TRY(check_integers(c->pointers, 1, "index pointers"));
    const int64_t runs = c->shape[c->major] / tdb_max(c->block_height, 1);
    if (c->pointers->shape[0] != runs + 1)
        return TDB_FAIL(TDB_EFORMAT,
                        "it has %" PRId64 " index pointers, and its shape needs %" PRId64,
                        c->pointers->shape[0], runs + 1);
    TDB_TRY(tdb_expr_status(c->pointers = tdb_compute(tdb_convert(c->pointers, TDB_INT64))));
    const int64_t *pointers = (const int64_t *)c->pointers->array.data;
    bool sound = pointers[0] == 0 && pointers[runs] <= *total;
    for (int64_t i = 0; i < runs; i++)
        sound &= pointers[i] <= pointers[i + 1];
    if (!sound)
        return TDB_FAIL(TDB_EFORMAT,
                        "its index pointers do not rise from 0 to its %" PRId64 " entries", *total);
    *total = pointers[runs];
    return TDB_OK;
}

static tdb_dtype summing_dtype(tdb_dtype own, tdb_dtype asked)
{
    if (!asked || asked == own)
        return own;
    return tdb_widest_dtype(tdb_dtype_kind(asked) > tdb_dtype_kind(own) ? asked : own);
}

tdb_expr *tdb_entry_arrays_load(tdb_entry_arrays *arrays, tdb_dtype asked)
{
    tdb_expr *values = arrays->values;
    TDB_PASS(values);
    tdb_txn *txn = values->txn;
    TDB_BUILD(txn, check_arrays(arrays));
    loading l = {arrays, summing_dtype(values->dtype, asked), .total = values->shape[0]};
    if (arrays->pointers)
        TDB_BUILD(txn, read_pointers(arrays, &l.total));
    if (arrays->pointers && arrays->major == 0 && !arrays->block_height) {
        tdb_expr *x =
            tdb_csr_matrix(arrays->shape, l.dtype, arrays->pointers, &arrays->indices[1], values);
        if (x)
            return x;
    }
    TDB_BUILD(txn, tdb_collector_begin(&l.collector, txn, l.dtype, arrays->rank, arrays->shape));
    tdb_status status = load_windows(&l, &txn->job);
    return tdb_collector_end(&l.collector, 0, status == TDB_EINDEX ? TDB_EFORMAT : status);
}

typedef struct gathering {
    int64_t shape[2], done; /* axes and entries */
    size_t size;
    tdb_spill coordinates, values;
} gathering;

static tdb_status gather(void *context, const tdb_entries *entries)
{
    gathering *g = context;
    if ((int64_t)entries->count > g->shape[1] - g->done)
        return TDB_FAIL(TDB_ESTALE, "the entries changed while they were being exported");
    for (int axis = 0; axis < g->shape[0]; axis++)
        memcpy((int64_t *)g->coordinates.data + axis * g->shape[1] + g->done,
               entries->coordinates[axis], entries->count * sizeof(int64_t));
    memcpy(g->values.data + (size_t)g->done * g->size, entries->values, entries->count * g->size);
    g->done += (int64_t)entries->count;
    return TDB_OK;
}

static tdb_status gather_all(tdb_expr *x, gathering *g)
{
    tdb_job *job = &x->txn->job;
    TDB_TRY(tdb_entries_count(x, &g->shape[1]));
    TDB_TRY(
        tdb_spill_create(job, tdb_cells(2, g->shape) * (int64_t)sizeof(int64_t), &g->coordinates));
    TDB_TRY(tdb_spill_create(job, g->shape[1] * (int64_t)g->size, &g->values));
    return tdb_entries_visit(x, gather, g);
}

tdb_status tdb_entry_arrays_of(tdb_expr *x, tdb_expr **coordinates, tdb_expr **values)
{
    TDB_TRY(tdb_expr_status(x));
    gathering g = {{x->rank}, .size = tdb_dtype_size(x->dtype)};
    tdb_status status = gather_all(x, &g);
    if (status) {
        tdb_spill_free(&g.coordinates);
        tdb_spill_free(&g.values);
        return status;
    }
    *coordinates = tdb_spilled_node(x->txn, TDB_INT64, 2, g.shape, &g.coordinates);
    *values = tdb_spilled_node(x->txn, x->dtype, 1, g.shape + 1, &g.values);
    TDB_TRY(tdb_expr_status(*coordinates));
    return tdb_expr_status(*values);
}
