/* Each lane has its own top. Where there are few lanes, the axis is cut into parts whose tops are
 * merged. */
#include "ops/scan/top_search.h"

#include "exec/dense/materialize.h"
#include "exec/sparse/entries.h"
#include "ops/order/kernels.h"
#include "ops/order/regions.h"
#include "ops/scan/top.h"
#include "ops/walk.h"

enum { ENOUGH_TASKS = 64 };

typedef struct topk_stream {
    tdb_eager_stream eager; /* a window onto the first part's tops */
    int axis;
    tdb_top_form form;
    bool has_two_zeros;
    int64_t tile[TDB_MAX_RANK];
    tdb_tiling lanes;
    tdb_window top; /* of the first part; no stride on the axis */
    int64_t parts, part_bytes;
    int64_t fill; /* the key of unstored cells */
} topk_stream;

/* The two zeros of a float have the keys -1 and 0, but must tie. So both compete as 0, and the
 * lowest bit of the index tells which it was. */
static inline tdb_candidate candidate_of(const topk_stream *s, int64_t position, int64_t key)
{
    const bool lifted = s->has_two_zeros & (key == -1);
    return (tdb_candidate){2 * position + lifted, key + lifted};
}

static void finish_top(const topk_stream *s, tdb_candidate *top)
{
    tdb_top_rank(s->form, top);
    for (int64_t i = 0; i < s->form.k; i++)
        top[i] = (tdb_candidate){top[i].index / 2, top[i].key - top[i].index % 2};
}

static inline void offer_lane(const topk_stream *s, tdb_candidate *own, size_t size,
                              const char *keys, int64_t step, int64_t start, int64_t length)
{
    int64_t bar = own->key - (own->key == 0);
    for (int64_t i = 0; i < length; i++) {
        const int64_t key = tdb_key_at(keys, size, i * step);
        if (key >= bar && tdb_top_offer(s->form, own, candidate_of(s, start + i, key)))
            bar = own->key - (own->key == 0);
    }
}

static tdb_status offer_tile(const topk_stream *s, const tdb_box *tile, const tdb_window *top)
{
    const int axis = s->axis;
    int64_t face[TDB_MAX_RANK], at[TDB_MAX_RANK] = {0};
    tdb_window keys;
    TDB_TRY(tdb_job_poll());
    TDB_TRY(tdb_stream_fetch(s->eager.base.inputs[0], tile, &keys.data));
    const size_t size = s->eager.base.inputs[0]->size;
    tdb_window_packed(&keys, keys.data, tile->rank, tile->count, size);
    memcpy(face, tile->count, sizeof face);
    face[axis] = 1;
    do {
        offer_lane(s, (tdb_candidate *)tdb_window_at(top, tile->rank, at), size,
                   tdb_window_at(&keys, tile->rank, at), keys.stride[axis] / (int64_t)size,
                   tile->start[axis], tile->count[axis]);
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
        finish_top(s, (tdb_candidate *)lane);
    } while (tdb_next_cell(box.rank, box.count, at));
    return TDB_OK;
}

/* Lay out the tops, and make the stream's window show their winners. */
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
    s->eager.window.stride[s->axis] = sizeof(int64_t);
}

static tdb_status make_tops(topk_stream *s)
{
    TDB_TRY(tdb_eager_allocate(&s->eager));
    s->top.data = s->eager.spill.data;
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
    while (next < end && tdb_top_offer(s->form, own, candidate_of(s, next, s->fill)))
        next++;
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
        tdb_top_offer(
            s->form, own,
            candidate_of(s, positions[i], tdb_key_at(entries->values, entries->size, (int64_t)i)));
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
    s->fill = tdb_key_at(stream->inputs[1]->memory->data, input->base.size, 0);
    tdb_candidate *first = (tdb_candidate *)s->top.data,
                  *end = (tdb_candidate *)(s->top.data + s->part_bytes);
    for (tdb_candidate *own = first; own < end; own += next + 1) {
        tdb_top_clear(s->form, own);
        own[next].index = 0;
    }
    TDB_TRY(tdb_sorted_each(input->sorted, NULL, NULL, offer_entries, s));
    for (tdb_candidate *own = first; own < end; own += next + 1) {
        offer_gap(s, own, own[next].index, input->base.shape[s->axis]);
        finish_top(s, own);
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
    const tdb_topk_spec *spec = node->extra;
    const tdb_axes axes = (tdb_axes)1 << spec->axis;
    if (!tdb_region_spans(region, node, axes))
        return tdb_plan_part_of_lanes(plan, node, region, axes, stream);
    tdb_region inner;
    tdb_expr *x = node->operands[0];
    tdb_stream *inputs[2];
    tdb_region_widen(region, x, axes, &inner);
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
    s->has_two_zeros = spec->has_two_zeros;
    tdb_eager_declare(&s->eager);
    lay_out(s, s->form.slots + sparse);
    s->parts = 1;
    if (!sparse)
        choose_parts(s);
    *stream = &s->eager.base;
    return TDB_OK;
}

const tdb_operator tdb_top_search = {"top k", plan_topk};
