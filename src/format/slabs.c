#include "format/slabs.h"

#include "exec/exec.h"

enum { MISALIGNED_CHUNKS = 4 }; /* in a slab this deep, few are decoded twice */

/* The source under element-wise nodes, or NULL. */
static const tdb_expr *source_under(const tdb_expr *x)
{
    const tdb_expr *found = x->kind == TDB_NODE_SOURCE ? x : NULL;
    for (int i = 0; !found && tdb_is_elementwise(x) && i < x->count; i++)
        found = x->operands[i]->rank ? source_under(x->operands[i]) : NULL;
    return found;
}

static bool needs_slabs(const tdb_expr *x)
{
    return !x->fill && x->rank && source_under(x) &&
           tdb_expr_bytes(x) > tdb_job_share(&x->txn->job, TDB_SHARE_SPILLS);
}

/* Whether a tile that follows the source's chunks would break the budget. */
static bool has_large_chunks(const tdb_expr *x)
{
    const tdb_expr *source = source_under(x);
    return source && tdb_times(tdb_cells(x->rank, source->source.calls.chunks),
                               (int64_t)tdb_dtype_size(x->dtype)) >
                         tdb_job_share(&x->txn->job, TDB_SHARE_BLOCK);
}

/* Where an array goes. */
typedef struct destination {
    const char *name;
    int64_t corner[TDB_MAX_RANK];
    tdb_schema schema;
} destination;

static int64_t slab_depth(const tdb_expr *x, const tdb_box *box, const tdb_schema *target)
{
    if (!needs_slabs(x) || target->sparse)
        return box->count[0];
    const int64_t theirs = tdb_min(source_under(x)->source.calls.chunks[0], box->count[0]);
    const int64_t ours = tdb_min(target->chunks[0], box->count[0]);
    const int64_t unit =
        has_large_chunks(x)
            ? theirs
            : tdb_min(tdb_times(ours / tdb_gcd(ours, theirs), theirs),
                      tdb_ceil_div(tdb_times(MISALIGNED_CHUNKS, theirs), ours) * ours);
    const int64_t slice =
        tdb_times(tdb_cells(x->rank - 1, box->count + 1), (int64_t)tdb_dtype_size(x->dtype));
    return tdb_max(tdb_job_share(&x->txn->job, TDB_SHARE_SPILLS) / slice / unit, 1) * unit;
}

static tdb_status write_slab(const destination *to, tdb_expr *x, const tdb_box *slab)
{
    tdb_expr *target = tdb_ref(x->txn, to->name), *part = x;
    for (int axis = 0; axis < x->rank; axis++) {
        part = tdb_narrow(part, axis, slab->start[axis], slab->count[axis]);
        target = tdb_narrow(target, axis, to->corner[axis] + slab->start[axis], slab->count[axis]);
    }
    return tdb_assign(target, 0, NULL, has_large_chunks(x) ? tdb_compute(part) : part);
}

static tdb_status write_box(const destination *to, tdb_expr *x, const tdb_box *box)
{
    tdb_txn *txn = x->txn;
    const int64_t depth = slab_depth(x, box, &to->schema),
                  count = tdb_ceil_div(box->count[0], depth);
    const size_t mark = tdb_mark(txn);
    tdb_box slab = *box;
    tdb_status status = TDB_OK;
    for (int64_t i = 0; !status && i < count; i++, slab.start[0] += depth) {
        slab.count[0] = tdb_min(depth, box->count[0] - i * depth);
        tdb_job_round(&txn->job, i, count);
        status = write_slab(to, x, &slab);
        tdb_rewind(txn, mark);
    }
    tdb_job_round(&txn->job, 0, 1);
    return status;
}

/* Parts that follow each other along the last axis are written together. */
static tdb_status write_parts(const destination *to, tdb_expr *x, const tdb_written *written)
{
    const int last = x->rank - 1;
    const int64_t *corner = written->corners, *const end =
                                                  corner + written->count * (size_t)x->rank;
    while (corner < end) {
        tdb_box run = {x->rank};
        memcpy(run.start, corner, (size_t)x->rank * sizeof *corner);
        memcpy(run.count, written->size, (size_t)x->rank * sizeof *corner);
        while ((corner += x->rank) < end && tdb_shape_equal(last, corner, run.start) &&
               corner[last] == run.start[last] + run.count[last])
            run.count[last] += written->size[last];
        for (int axis = 0; axis < x->rank; axis++)
            run.count[axis] = tdb_min(run.count[axis], x->shape[axis] - run.start[axis]);
        TDB_TRY(write_box(to, x, &run));
    }
    return TDB_OK;
}

static tdb_status read_blank(tdb_expr *x, const tdb_written *written, tdb_dtype dtype,
                             tdb_scalar *value)
{
    for (int axis = 0, rank = x->rank; axis < rank; axis++)
        x = tdb_narrow(x, axis, written->blank[axis], 1);
    return tdb_read(tdb_convert(x, dtype), value, tdb_dtype_size(dtype));
}

/* Into cells that hold the tensor's fill value. */
static tdb_status write_fresh(destination *to, tdb_expr *x, const tdb_written *written)
{
    tdb_scalar blank;
    tdb_box whole;
    const tdb_expr *target = tdb_ref(x->txn, to->name);
    TDB_TRY(tdb_expr_status(target));
    to->schema = target->tensor->now.stored.schema;
    if (written->blank) {
        TDB_TRY(read_blank(x, written, to->schema.dtype, &blank));
        if (!memcmp(blank.bytes, to->schema.fill.bytes, tdb_dtype_size(to->schema.dtype)))
            return write_parts(to, x, written);
    }
    tdb_box_whole(&whole, x->rank, x->shape);
    return write_box(to, x, &whole);
}

tdb_status tdb_create_for(const char *name, tdb_expr *x, const tdb_written *written,
                          const int64_t *chunks, int empty_axis)
{
    tdb_schema schema = {x->dtype, x->rank, .sparse = x->fill != NULL};
    if (written->blank && !schema.sparse)
        TDB_TRY(read_blank(x, written, x->dtype, &schema.fill));
    for (int axis = 0; axis < x->rank; axis++) {
        schema.shape[axis] = axis == empty_axis ? 0 : x->shape[axis];
        schema.chunks[axis] = chunks ? chunks[axis] : 0;
    }
    return tdb_create(x->txn, name, &schema);
}

tdb_status tdb_store_in_slabs(const char *name, tdb_expr *x, const tdb_written *written,
                              const int64_t *chunks)
{
    if (!written->blank && !needs_slabs(x))
        return tdb_store(name, x, chunks);
    TDB_TRY(tdb_create_for(name, x, written, chunks, -1));
    return write_fresh(&(destination){name}, x, written);
}

tdb_status tdb_append_in_slabs(const char *name, tdb_expr *x, const tdb_written *written, int axis)
{
    const tdb_expr *target = tdb_ref(x->txn, name);
    destination to = {name};
    int64_t shape[TDB_MAX_RANK];
    if ((!written->blank && (!needs_slabs(x) || target->fill)) || target->rank != x->rank)
        return tdb_append(name, x, axis);
    memcpy(shape, x->shape, (size_t)x->rank * sizeof *shape);
    to.corner[axis] = shape[axis] = target->shape[axis];
    if (!tdb_shape_equal(x->rank, shape, target->shape))
        return tdb_append(name, x, axis); /* which says what is wrong */
    shape[axis] = tdb_plus(shape[axis], x->shape[axis]);
    TDB_TRY(tdb_resize(x->txn, name, x->rank, shape));
    return write_fresh(&to, x, written);
}
