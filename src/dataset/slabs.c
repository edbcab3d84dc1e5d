/* Cutting what a library decodes chunk by chunk into blocks. Where its chunks and the tensor's
 * differ much in shape, the executor first copies the whole source aside. In slabs along the first
 * axis, each copy is small, and fits in memory. Chunks that the file never wrote are passed over.
 */
#include "dataset/dataset.h"
#include "dense/dense.h"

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

typedef struct cutting {
    tdb_dataset *dataset;
    tdb_var *member;
    tdb_expr *x;
    int64_t chunk_depth; /* of the tensor, along the first axis of `x`; 0 if it is sparse */
    bool reads_ahead;    /* so that a source is read in order, and once */
} cutting;

static int64_t slab_depth(const cutting *c, const tdb_box *box)
{
    const tdb_expr *x = c->x;
    if (!needs_slabs(x) || !c->chunk_depth)
        return box->count[0];
    const int64_t theirs = tdb_min(source_under(x)->source.calls.chunks[0], box->count[0]);
    const int64_t ours = tdb_min(c->chunk_depth, box->count[0]);
    const int64_t unit =
        has_large_chunks(x)
            ? theirs
            : tdb_min(tdb_times(ours / tdb_gcd(ours, theirs), theirs),
                      tdb_ceil_div(tdb_times(MISALIGNED_CHUNKS, theirs), ours) * ours);
    const int64_t slice =
        tdb_times(tdb_cells(x->rank - 1, box->count + 1), (int64_t)tdb_dtype_size(x->dtype));
    return tdb_max(tdb_job_share(&x->txn->job, TDB_SHARE_SPILLS) / slice / unit, 1) * unit;
}

static tdb_status take_slab(const cutting *c, const tdb_box *slab)
{
    tdb_expr *part = c->x;
    for (int axis = 0; axis < slab->rank; axis++)
        part = tdb_narrow(part, axis, slab->start[axis], slab->count[axis]);
    return tdb_block_take(c->dataset, c->member, slab->start,
                          c->reads_ahead ? tdb_compute(part) : part);
}

static tdb_status take_box(const cutting *c, const tdb_box *box)
{
    tdb_txn *txn = c->x->txn;
    const int64_t depth = slab_depth(c, box), count = tdb_ceil_div(box->count[0], depth);
    const size_t mark = tdb_mark(txn);
    tdb_box slab = *box;
    tdb_status status = TDB_OK;
    for (int64_t i = 0; !status && i < count; i++, slab.start[0] += depth) {
        slab.count[0] = tdb_min(depth, box->count[0] - i * depth);
        tdb_job_round(&txn->job, i, count);
        status = take_slab(c, &slab);
        tdb_rewind(txn, mark);
    }
    tdb_job_round(&txn->job, 0, 1);
    return status;
}

/* Parts that follow each other along the last axis are taken together. */
static tdb_status take_written(const cutting *c, const tdb_written *written)
{
    const int rank = c->x->rank, last = rank - 1;
    const int64_t *corner = written->corners, *const end = corner + written->count * (size_t)rank;
    while (corner < end) {
        tdb_box run = {rank};
        memcpy(run.start, corner, (size_t)rank * sizeof *corner);
        memcpy(run.count, written->size, (size_t)rank * sizeof *corner);
        while ((corner += rank) < end && tdb_shape_equal(last, corner, run.start) &&
               corner[last] == run.start[last] + run.count[last])
            run.count[last] += written->size[last];
        for (int axis = 0; axis < rank; axis++)
            run.count[axis] = tdb_min(run.count[axis], c->x->shape[axis] - run.start[axis]);
        TDB_TRY(take_box(c, &run));
    }
    return TDB_OK;
}

static bool was_written(const tdb_written *written, int rank, const int64_t *part)
{
    int64_t corner[TDB_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        corner[axis] = part[axis] * written->size[axis];
    for (size_t low = 0, high = written->count; low < high;) {
        const size_t middle = (low + high) / 2;
        const int order =
            tdb_coordinates_compare(rank, written->corners + middle * (size_t)rank, corner);
        if (!order)
            return true;
        *(order < 0 ? &low : &high) = middle + (order < 0);
    }
    return false;
}

static tdb_status take_unwritten(const cutting *c, const tdb_region *chunk)
{
    const tdb_written *written = &c->member->written;
    tdb_grid parts;
    tdb_grid_init(&parts, chunk, written->size);
    for (int64_t index = 0; index < parts.pieces; index++) {
        tdb_box piece;
        int64_t part[TDB_MAX_RANK];
        tdb_grid_piece(&parts, index, &piece, part);
        for (int axis = 0; axis < piece.rank; axis++)
            piece.start[axis] += chunk->start[axis];
        TDB_TRY(was_written(written, piece.rank, part) ? TDB_OK : take_box(c, &piece));
    }
    return TDB_OK;
}

/* Where a draft has inherited chunks, the parts that the file never wrote are not blank yet. */
static tdb_status cover_inherited(const cutting *c, const tdb_tensor *draft)
{
    tdb_head head = {0};
    for (tdb_seek seek = TDB_SEEK_FROM;; seek = TDB_SEEK_AFTER) {
        tdb_region chunk;
        TDB_TRY(tdb_records_enter(draft->txn->records));
        TDB_TRY(tdb_records_leave(draft->txn->records,
                                  tdb_head_seek(&draft->now.stored, head.at, seek, &head)));
        if (!head.found)
            return TDB_OK;
        tdb_chunk_region(&draft->now.stored, head.at, &chunk);
        TDB_TRY(take_unwritten(c, &chunk));
    }
}

tdb_rewriting tdb_slabs_rewriting(const tdb_var *m)
{
    bool routed = false;
    for (int axis = 0; axis < m->rank; axis++) {
        const tdb_dimension *d = m->axes[axis].dimension;
        const tdb_route route = d ? d->routes[TDB_INCOMING] : TDB_STRAIGHT;
        routed |= m->axes[axis].source != axis || route.positions || route.step != 1;
    }
    if (m->has_gaps || (routed && m->written.blank))
        return TDB_REWRITES_SOME;
    return routed || m->awaited || m->written.blank || source_under(m->parts[TDB_INCOMING].value)
               ? TDB_REWRITES_ALL_IN_PARTS
               : TDB_REWRITES_ALL;
}

tdb_status tdb_blank_value(const tdb_var *m, tdb_scalar *value)
{
    tdb_expr *x = m->parts[TDB_INCOMING].value;
    for (int axis = 0, rank = x->rank; axis < rank; axis++)
        x = tdb_narrow(x, axis, m->written.blank[axis], 1);
    return tdb_read(tdb_part_convert(m, TDB_INCOMING, x), value, tdb_dtype_size(m->dtype));
}

tdb_status tdb_slabs_take(tdb_dataset *dataset, tdb_var *m)
{
    cutting c = {dataset, m, m->parts[TDB_INCOMING].value};
    tdb_tensor *tensor;
    tdb_box whole;
    tdb_box_whole(&whole, c.x->rank, c.x->shape);
    if (!c.x->rank)
        return take_slab(&c, &whole);
    TDB_TRY(tdb_tensor_find(dataset->txn, TDB_WRITE, m->target ? m->target : m->name, &tensor));
    const tdb_schema *schema = &tensor->now.stored.schema;
    c.reads_ahead = has_large_chunks(c.x);
    for (int axis = 0; axis < m->rank; axis++) {
        const tdb_dimension *d = m->axes[axis].dimension;
        c.chunk_depth = m->axes[axis].source == 0 ? schema->chunks[axis] : c.chunk_depth;
        c.reads_ahead |= d && d->overlap.positions && source_under(c.x) && !c.x->fill;
    }
    /* New cells hold the tensor's fill value already. */
    if (m->written.blank && m->dtype != TDB_STR && m->target &&
        (m->grows || !tdb_var_has(m, TDB_STORED))) {
        tdb_scalar blank;
        TDB_TRY(tdb_blank_value(m, &blank));
        if (!memcmp(blank.bytes, schema->fill.bytes, tdb_dtype_size(m->dtype))) {
            TDB_TRY(tensor->loan ? cover_inherited(&c, tensor) : TDB_OK);
            return take_written(&c, &m->written);
        }
    }
    return take_box(&c, &whole);
}
