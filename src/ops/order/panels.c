/* The streams of panels. A small panel is one read's work, in scratch. Large ones are done in turn
 * when the stream is prepared, each on all threads. */
#include "exec/plan/foresee.h"
#include "ops/order/panel.h"
#include "ops/walk.h"

static int64_t results_per_lane(const tdb_lanes *lanes)
{
    return lanes->spec.results * tdb_max(lanes->spec.groups, 1);
}

/* The panels of the lanes of a box. */
static void find_panels(const tdb_panel_stream *s, const tdb_box *box, tdb_tiling *panels)
{
    tdb_box face = *box;
    for (int axis = 0; axis < box->rank; axis++)
        if (tdb_has_axis(s->lanes.spec.axes, axis)) {
            face.start[axis] = 0;
            face.count[axis] = 1;
        }
    tdb_tiling_init(panels, &face, s->layout.tile, s->eager.base.inputs[0]->chunking.phase);
}

/* `count` is that of the results in `out`. */
static tdb_status read_panel(tdb_panel *p, int64_t first, int64_t count, const tdb_window *out)
{
    const tdb_panel_stream *s = p->stream;
    const tdb_lanes *lanes = &s->lanes;
    const int64_t strips = tdb_panel_cut(p), size = (int64_t)s->eager.base.size,
                  lane_bytes = results_per_lane(lanes) * size;
    p->keys = tdb_scratch((size_t)tdb_panel_bytes(lanes, &s->layout, p->lanes));
    tdb_window_packed(&p->results, tdb_scratch((size_t)(p->lanes * lane_bytes)), p->face.rank,
                      p->face.count, (size_t)lane_bytes);
    if (!p->keys || !p->results.data)
        return TDB_ENOMEM;
    for (int64_t tile = 0; tile < p->tiles.grid.pieces; tile++)
        TDB_TRY_IN_SCRATCH(tdb_panel_gather(p, tile));
    for (int64_t strip = 0; strip < strips; strip++)
        TDB_TRY_IN_SCRATCH(tdb_panel_take(p, strip));
    p->results.data += (s->first + first * s->step) * size;
    p->results.stride[lanes->axis] = s->step * size;
    p->face.count[lanes->axis] = count;
    tdb_copy(p->face.rank, p->face.count, (size_t)size, out, &p->results);
    return TDB_OK;
}

static tdb_status read_panels(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_panel p;
    tdb_tiling panels;
    p.stream = (const tdb_panel_stream *)stream;
    const int axis = p.stream->lanes.axis;
    find_panels(p.stream, box, &panels);
    for (int64_t index = 0; index < panels.grid.pieces; index++) {
        tdb_window part;
        tdb_tiling_tile(&panels, index, &p.face, out, &part);
        TDB_TRY(tdb_job_poll());
        TDB_TRY_IN_SCRATCH(read_panel(&p, box->start[axis], box->count[axis], &part));
    }
    return TDB_OK;
}

static int64_t groups_bytes(const tdb_lanes *lanes)
{
    const int64_t groups = lanes->spec.groups;
    return groups ? (groups + 1 + lanes->length) * (int64_t)sizeof(int64_t) : 0;
}

/* The positions are kept as offsets in bytes. */
static tdb_status index_groups(tdb_stream *stream)
{
    tdb_panel_stream *s = (tdb_panel_stream *)stream;
    const tdb_lanes *lanes = &s->lanes;
    const int64_t groups = lanes->spec.groups;
    if (!groups)
        return TDB_OK;
    TDB_TRY(tdb_spill_create(stream->plan->job, groups_bytes(lanes), &s->groups));
    tdb_find_codes(&s->lanes, stream);
    const int64_t *codes = lanes->codes;
    int64_t *starts = (int64_t *)s->groups.data, *offsets = starts + groups + 1;
    tdb_count_groups(lanes, starts);
    for (int64_t i = 0; i < lanes->length; i++)
        if (codes[i] >= 0)
            offsets[starts[codes[i]]++] = i * (int64_t)lanes->size;
    memmove(starts + 1, starts, (size_t)groups * sizeof *starts);
    starts[0] = 0;
    return TDB_OK;
}

static tdb_status take_strips(tdb_panel *p, int64_t strips, int64_t work)
{
    const tdb_panel_stream *s = p->stream;
    const tdb_lanes *lanes = &s->lanes;
    const tdb_plan *plan = s->eager.base.plan;
    if (!lanes->spec.class->take_long || s->layout.interleaved || lanes->length <= plan->most_cells)
        return tdb_job_run(plan->job, &(tdb_tasks){tdb_panel_take, p, strips, "sorting", work,
                                                   tdb_strip_memory(s)});
    int64_t at[TDB_MAX_RANK] = {0};
    char *keys = p->keys;
    do {
        TDB_TRY(lanes->spec.class->take_long(lanes, plan->job, keys,
                                             tdb_window_at(&p->results, p->face.rank, at)));
        keys += (size_t)lanes->length * lanes->size;
    } while (tdb_next_cell(p->face.rank, p->face.count, at));
    return TDB_OK;
}

typedef struct panel_round {
    const tdb_panel_stream *stream;
    const tdb_tiling *panels;
} panel_round;

static tdb_status foresee_panel(void *context, int64_t index, tdb_foresight sight)
{
    const panel_round *round = context;
    tdb_panel p = {round->stream};
    tdb_tiling_tile(round->panels, index, &p.face, NULL, NULL);
    tdb_panel_cut(&p);
    tdb_box cells = p.face;
    memcpy(cells.count, p.tiles.region.count, sizeof cells.count);
    return tdb_stream_foresee(round->stream->eager.base.inputs[0], &cells, sight);
}

static tdb_status take_panels(tdb_panel_stream *s, char *keys)
{
    const tdb_stream *stream = &s->eager.base, *input = stream->inputs[0];
    tdb_job *job = stream->plan->job;
    tdb_box whole;
    tdb_tiling panels;
    tdb_panel p = {s, .keys = keys};
    tdb_box_whole(&whole, stream->rank, stream->shape);
    find_panels(s, &whole, &panels);
    tdb_lookout lookout;
    TDB_TRY(tdb_lookout_start(&lookout, stream->plan, foresee_panel, &(panel_round){s, &panels},
                              panels.grid.pieces, tdb_stream_bytes(input)));
    for (int64_t index = 0; index < panels.grid.pieces; index++) {
        TDB_TRY(tdb_lookout_reach(&lookout, index));
        tdb_tiling_tile(&panels, index, &p.face, &s->eager.window, &p.results);
        const int64_t strips = tdb_panel_cut(&p),
                      work = tdb_stream_work(input, p.lanes * s->lanes.length) / 2;
        tdb_job_round(job, 2 * index, 2 * panels.grid.pieces);
        TDB_TRY(tdb_job_run(job, &(tdb_tasks){tdb_panel_gather, &p, p.tiles.grid.pieces, "sorting",
                                              work, tdb_panel_tile_memory(s)}));
        tdb_job_round(job, 2 * index + 1, 2 * panels.grid.pieces);
        TDB_TRY(take_strips(&p, strips, work));
    }
    return TDB_OK;
}

static tdb_status compute_all(tdb_stream *stream)
{
    tdb_panel_stream *s = (tdb_panel_stream *)stream;
    tdb_job *job = stream->plan->job;
    tdb_spill keys;
    TDB_TRY(tdb_eager_allocate(&s->eager));
    TDB_TRY(index_groups(stream));
    TDB_TRY(tdb_spill_create(job, tdb_panel_bytes(&s->lanes, &s->layout, s->layout.lanes), &keys));
    const tdb_status status = take_panels(s, keys.data);
    tdb_job_round(job, 0, 1);
    tdb_spill_free(&keys);
    tdb_spill_free(&s->groups);
    return status;
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const tdb_panel_stream *s = (const tdb_panel_stream *)stream;
    if (!stream->memory)
        return (tdb_footprint){groups_bytes(&s->lanes)};
    return (tdb_footprint){
        tdb_stream_bytes(stream),
        tdb_plus(tdb_panel_bytes(&s->lanes, &s->layout, s->layout.lanes), groups_bytes(&s->lanes))};
}

static void release(tdb_stream *stream)
{
    tdb_spill_free(&((tdb_panel_stream *)stream)->groups);
    tdb_eager_release(stream);
}

bool tdb_panels_are_eager(const tdb_lane_inputs *inputs)
{
    const tdb_lanes *lanes = &inputs->lanes;
    const tdb_stream *input = inputs->streams[0];
    return tdb_times(tdb_panel_layout_for(lanes, input).lanes,
                     tdb_max(lanes->length, results_per_lane(lanes))) > input->plan->most_cells;
}

static void declare_lazy(tdb_panel_stream *s)
{
    tdb_stream *stream = &s->eager.base;
    const tdb_stream *input = stream->inputs[0];
    const tdb_lanes *lanes = &s->lanes;
    for (int axis = 0; axis < stream->rank; axis++) {
        const bool along = tdb_has_axis(lanes->spec.axes, axis);
        stream->chunking.size[axis] = along ? stream->shape[axis] : s->layout.tile[axis];
        stream->chunking.phase[axis] = along ? 0 : input->chunking.phase[axis];
    }
    stream->chunking.strict = true;
    stream->weight =
        tdb_times(input->weight, tdb_ceil_div(lanes->length, stream->shape[lanes->axis]));
    stream->cell_bytes = 0;
    stream->own_bytes = tdb_panel_bytes(lanes, &s->layout, s->layout.lanes) +
                        s->layout.lanes * results_per_lane(lanes) * (int64_t)stream->size +
                        tdb_max(tdb_panel_tile_memory(s), tdb_strip_memory(s));
}

tdb_status tdb_plan_panels(const tdb_lane_inputs *inputs, const tdb_expr *node,
                           const tdb_region *region, tdb_stream **stream)
{
    static const tdb_stream_class classes[] = {
        {"order lanes", read_panels, index_groups, .release = release, .footprint = footprint},
        {"order panels of lanes", tdb_eager_read, compute_all, .release = release,
         .footprint = footprint}};
    const bool eager = tdb_panels_are_eager(inputs);
    tdb_panel_stream *s = tdb_stream_create(inputs->streams[0]->plan, &classes[eager], sizeof *s,
                                            node, region->count, inputs->count, inputs->streams);
    if (!s)
        return TDB_ENOMEM;
    s->lanes = inputs->lanes;
    s->layout = tdb_panel_layout_for(&s->lanes, inputs->streams[0]);
    s->first = region->start[s->lanes.axis];
    s->step = region->step[s->lanes.axis];
    if (eager)
        tdb_lanes_declare(&s->eager, &s->lanes);
    else
        declare_lazy(s);
    *stream = &s->eager.base;
    return TDB_OK;
}
