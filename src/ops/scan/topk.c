/* The positions of the k largest values along an axis. Each lane has its own top. Where there
 * are few lanes, the axis is cut into parts whose tops are merged. */
#include "exec/dense/materialize.h"
#include "exec/sparse/entries.h"
#include "ops/ops.h"
#include "ops/scan/top.h"
#include "ops/walk.h"
#include "sort/keys.h"

enum { ENOUGH_TASKS = 64 };

typedef struct topk_spec {
    int axis;
    int64_t k;
} topk_spec;

typedef struct topk_stream {
    tdb_eager_stream eager; /* a window onto the indices in the first part's tops */
    int axis;
    tdb_top_form form;
    int64_t first, step; /* the places in the order that are wanted */
    int64_t tile[TDB_MAX_RANK];
    tdb_tiling lanes;
    tdb_window top; /* of the first part; no stride on the axis */
    int64_t parts, part_bytes;
} topk_stream;

static tdb_status offer_tile(const topk_stream *s, const tdb_box *tile, const tdb_window *top)
{
    const int axis = s->axis;
    int64_t face[TDB_MAX_RANK], at[TDB_MAX_RANK] = {0};
    tdb_window keys;
    TDB_TRY(tdb_job_poll());
    TDB_TRY(tdb_stream_fetch(s->eager.base.inputs[0], tile, &keys.data));
    tdb_window_packed(&keys, keys.data, tile->rank, tile->count, sizeof(uint64_t));
    memcpy(face, tile->count, sizeof face);
    face[axis] = 1;
    const int64_t step = keys.stride[axis] / (int64_t)sizeof(uint64_t), length = tile->count[axis];
    do {
        const uint64_t *lane = (const uint64_t *)tdb_window_at(&keys, tile->rank, at);
        tdb_candidate *own = (tdb_candidate *)tdb_window_at(top, tile->rank, at);
        for (int64_t i = 0; i < length; i++)
            if (lane[i * step] >= own->key)
                tdb_top_offer(s->form, own, (tdb_candidate){tile->start[axis] + i, lane[i * step]});
    } while (tdb_next_cell(tile->rank, face, at));
    return TDB_OK;
}

static tdb_status search_part(void *context, int64_t task)
{
    const topk_stream *s = context;
    const tdb_stream *input = s->eager.base.inputs[0];
    const int64_t part = task / s->lanes.grid.pieces;
    int64_t at[TDB_MAX_RANK] = {0};
    tdb_box box, tile;
    tdb_window top;
    tdb_tiling along;
    tdb_tiling_tile(&s->lanes, task % s->lanes.grid.pieces, &box, &s->top, &top);
    top.data += part * s->part_bytes;
    do
        tdb_top_clear(s->form, (tdb_candidate *)tdb_window_at(&top, box.rank, at));
    while (tdb_next_cell(box.rank, box.count, at));
    box.count[s->axis] = input->shape[s->axis];
    tdb_tiling_init(&along, &box, s->tile, input->chunking.phase);
    for (int64_t i = along.grid.pieces * part / s->parts;
         i < along.grid.pieces * (part + 1) / s->parts; i++) {
        tdb_tiling_tile(&along, i, &tile, NULL, NULL);
        tdb_arena_mark mark = tdb_scratch_mark();
        tdb_status status = offer_tile(s, &tile, &top);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    return TDB_OK;
}

static tdb_status merge_parts(void *context, int64_t task)
{
    const topk_stream *s = context;
    int64_t at[TDB_MAX_RANK] = {0};
    tdb_box box;
    tdb_window top;
    tdb_tiling_tile(&s->lanes, task, &box, &s->top, &top);
    do {
        char *lane = tdb_window_at(&top, box.rank, at);
        for (int64_t part = 1; part < s->parts; part++) {
            tdb_candidate *others = (tdb_candidate *)(lane + part * s->part_bytes);
            tdb_top_rank(s->form, others);
            for (int64_t i = 0; i < s->form.k; i++)
                tdb_top_offer(s->form, (tdb_candidate *)lane, others[i]);
        }
        tdb_top_rank(s->form, (tdb_candidate *)lane);
    } while (tdb_next_cell(box.rank, box.count, at));
    return TDB_OK;
}

/* Lay out the tops, and make the stream's window show the wanted indices in them. */
static void lay_out(topk_stream *s, int64_t slots)
{
    tdb_box face;
    tdb_box_whole(&face, s->eager.base.rank, s->eager.base.shape);
    face.count[s->axis] = 1;
    const int64_t lane_bytes = tdb_times(slots, sizeof(tdb_candidate));
    s->part_bytes = tdb_times(tdb_cells(face.rank, face.count), lane_bytes);
    if (s->part_bytes == INT64_MAX)
        return; /* there will be no room for them */
    tdb_window_packed(&s->top, NULL, face.rank, face.count, (size_t)lane_bytes);
    s->top.stride[s->axis] = 0;
    s->eager.window = s->top;
    s->eager.window.stride[s->axis] = s->step * (int64_t)sizeof(tdb_candidate);
}

static tdb_status make_tops(topk_stream *s)
{
    TDB_TRY(tdb_eager_allocate(&s->eager));
    s->top.data = s->eager.spill.data;
    s->eager.window.data += s->first * (int64_t)sizeof(tdb_candidate);
    return TDB_OK;
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const topk_stream *s = (const topk_stream *)stream;
    return (tdb_footprint){tdb_times(s->parts, s->part_bytes)};
}

static void choose_parts(topk_stream *s)
{
    const tdb_stream *input = s->eager.base.inputs[0];
    const tdb_job *job = input->plan->job;
    const int axis = s->axis;
    tdb_box face;
    tdb_box_whole(&face, input->rank, input->shape);
    face.count[axis] = 1;
    tdb_stream_tile(input, s->tile);
    tdb_tiling_init(&s->lanes, &face, s->tile, input->chunking.phase);
    int64_t useful = input->shape[axis] / tdb_max(s->tile[axis], tdb_times(s->form.k, 256));
    int64_t affordable = tdb_job_share(job, TDB_SHARE_BLOCK) / s->part_bytes;
    s->parts =
        tdb_max(tdb_min(ENOUGH_TASKS / s->lanes.grid.pieces, tdb_min(useful, affordable)), 1);
}

static tdb_status search(tdb_stream *stream)
{
    topk_stream *s = (topk_stream *)stream;
    const tdb_stream *input = stream->inputs[0];
    tdb_job *job = stream->plan->job;
    TDB_TRY(make_tops(s));
    TDB_TRY(tdb_job_run(
        job, &(tdb_tasks){
                 search_part, s, s->parts * s->lanes.grid.pieces, "computing",
                 tdb_stream_work(input, tdb_cells(input->rank, input->shape)),
                 tdb_stream_memory(input, tdb_tile_cells(input->rank, input->shape, s->tile))}));
    return tdb_job_run(
        job, &(tdb_tasks){merge_parts, s, s->lanes.grid.pieces, "sorting", s->part_bytes});
}

/* The cells between a lane's entries are candidates too, until one fails to get in. `next` is the
 * first position that has not been offered. */
static void offer_gap(const topk_stream *s, tdb_candidate *own, int64_t next, int64_t end)
{
    tdb_candidate unstored = {next};
    memcpy(&unstored.key, s->eager.base.inputs[1]->memory->data, sizeof unstored.key);
    while (unstored.index < end && tdb_top_offer(s->form, own, unstored))
        unstored.index++;
}

static tdb_status offer_entries(void *context, const tdb_columns *entries)
{
    const topk_stream *s = context;
    const int64_t next = s->form.slots, *positions = entries->at[s->axis];
    int64_t *offsets = tdb_scratch(entries->count * sizeof *offsets);
    if (!offsets)
        return TDB_ENOMEM;
    tdb_columns_offsets(entries, 0, s->top.stride, offsets);
    for (size_t i = 0; i < entries->count; i++) {
        tdb_candidate *own = (tdb_candidate *)(s->top.data + offsets[i]);
        tdb_top_offer(s->form, own,
                      (tdb_candidate){positions[i], ((const uint64_t *)entries->values)[i]});
        offer_gap(s, own, own[next].index, positions[i]);
        own[next].index = positions[i] + 1;
    }
    return TDB_OK;
}

/* Each lane has one more slot, whose index is its `next` for offer_gap(). */
static tdb_status search_entries(tdb_stream *stream)
{
    topk_stream *s = (topk_stream *)stream;
    const tdb_entry_stream *input = tdb_entry_input(stream, 0);
    const int64_t next = s->form.slots;
    TDB_TRY(make_tops(s));
    tdb_candidate *first = (tdb_candidate *)s->top.data,
                  *end = (tdb_candidate *)(s->top.data + s->part_bytes);
    for (tdb_candidate *own = first; own < end; own += next + 1) {
        tdb_top_clear(s->form, own);
        own[next].index = 0;
    }
    TDB_TRY(tdb_sorted_each(input->sorted, NULL, NULL, offer_entries, s));
    for (tdb_candidate *own = first; own < end; own += next + 1) {
        offer_gap(s, own, own[next].index, input->base.shape[s->axis]);
        tdb_top_rank(s->form, own);
    }
    return TDB_OK;
}

static tdb_status plan_topk(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                            tdb_stream **stream)
{
    static const tdb_stream_class classes[] = {
        {"top k", tdb_eager_read, search, .release = tdb_eager_release, .footprint = footprint},
        {"top k of entries", tdb_eager_read, search_entries, .release = tdb_eager_release,
         .footprint = footprint}};
    const topk_spec *spec = node->extra;
    tdb_region inner = *region;
    tdb_expr *x = node->operands[0];
    tdb_stream *inputs[2];
    inner.start[spec->axis] = 0;
    inner.count[spec->axis] = x->shape[spec->axis];
    inner.step[spec->axis] = 1;
    const bool sparse = x->fill;
    if (sparse) {
        tdb_entry_stream *entries;
        TDB_TRY(tdb_plan_entries(plan, x, &inner, &entries));
        TDB_TRY(tdb_plan_value(plan, x->fill, &inputs[1]));
        inputs[0] = &entries->base;
    } else {
        TDB_TRY(tdb_plan_stream(plan, x, &inner, &inputs[0]));
    }
    topk_stream *s = tdb_stream_create(plan, &classes[sparse], sizeof *s, node, region->count,
                                       1 + sparse, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->axis = spec->axis;
    s->form = tdb_top_form_for(spec->k, x->shape[spec->axis]);
    s->first = region->start[spec->axis];
    s->step = region->step[spec->axis];
    tdb_eager_declare(&s->eager);
    lay_out(s, s->form.slots + sparse);
    s->parts = 1;
    if (!sparse)
        choose_parts(s);
    *stream = &s->eager.base;
    return TDB_OK;
}

static void make_keys(void *dtype, size_t count, void *out, const void *x, const void *y)
{
    (void)y;
    tdb_sort_keys_of((tdb_dtype)(uintptr_t)dtype, count, out, x);
}

static tdb_expr *keys_of(tdb_expr *x)
{
    const tdb_dtype dtype = tdb_working_dtype(x->dtype);
    return tdb_map_pure(&(tdb_mapper){dtype, TDB_UINT64, make_keys, (void *)(uintptr_t)dtype}, x,
                        NULL);
}

tdb_expr *tdb_argtopk(tdb_expr *x, int64_t k, int axis)
{
    static const tdb_operator topk = {"top k", plan_topk};
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    if (tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX)
        return TDB_REFUSE(x->txn, TDB_ETYPE,
                          "complex numbers have no largest; rank their abs or real");
    if (k < 0 || k > x->shape[axis])
        return TDB_REFUSE(x->txn, TDB_EINVAL, "cannot take the largest %lld of %lld values",
                          (long long)k, (long long)x->shape[axis]);
    int64_t shape[TDB_MAX_RANK];
    memcpy(shape, x->shape, (size_t)x->rank * sizeof *shape);
    shape[axis] = k;
    tdb_expr *keys = keys_of(x);
    tdb_expr model = {
        .dtype = TDB_INT64, .rank = x->rank, .shape = shape, .count = 1, .operands = &keys};
    tdb_expr *node = tdb_operator_node(&topk, model, &(topk_spec){axis, k}, sizeof(topk_spec));
    tdb_inherit_labels(node, x, (tdb_axes)1 << axis);
    return node;
}

tdb_expr *tdb_topk(tdb_expr *x, int64_t k, int axis)
{
    return tdb_take_along_axis(x, tdb_argtopk(x, k, axis), axis);
}
