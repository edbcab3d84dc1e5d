/* Dense lanes that fit in memory. A panel is all of the lanes that pass through one chunk, so each
 * chunk is decoded once. Its tiles are gathered, and then its lanes are taken a strip at a time.
 *
 * A small panel is one read's work, in scratch. Large ones are done in turn when the stream is
 * prepared, each on all threads.
 *
 * Where neighbouring cells belong to different lanes, the lanes of a strip are interleaved in rows
 * of one cache line. So a tile is gathered in whole lines, and a strip is turned round in cache. */
#include "ops/order/lane_streams.h"
#include "ops/walk.h"

enum { LINE = 64, STRIP_CELLS = 4096, LINES_ACROSS = 4 };

typedef struct layout {
    int64_t tile[TDB_MAX_RANK];
    int64_t lanes, width; /* in the largest panel, and in a strip */
    bool interleaved;
} layout;

typedef struct panel_stream {
    tdb_eager_stream eager; /* whose window and spill are unused if its panels are small */
    tdb_lanes lanes;
    layout layout;
    int64_t first, step; /* the results of each lane that are wanted */
    tdb_spill groups;    /* the start of each group, the end, and the positions by group */
} panel_stream;

typedef struct panel {
    const panel_stream *stream;
    tdb_box face; /* one cell of each lane */
    int64_t lanes;
    tdb_tiling tiles;
    char *keys;
    tdb_window results;
} panel;

/* The last axis that has several cells, or the first. */
static int innermost_axis(const tdb_stream *input)
{
    int axis = input->rank - 1;
    while (axis && input->shape[axis] == 1)
        axis--;
    return axis;
}

static layout layout_for(const tdb_lanes *lanes, const tdb_stream *input)
{
    const tdb_plan *plan = input->plan;
    const tdb_axes axes = lanes->spec.axes;
    const int rank = input->rank, inner = innermost_axis(input);
    const int64_t across = LINE / (int64_t)lanes->size;
    const bool may_interleave =
        !tdb_has_axis(axes, inner) &&
        lanes->length <= tdb_job_share(plan->job, TDB_SHARE_WORKERS) / 4 / LINE;
    int64_t face[TDB_MAX_RANK];
    layout l;
    tdb_lengths_on(rank, input->shape, ~axes, face);
    memcpy(l.tile, input->chunking.size, sizeof l.tile);
    if (may_interleave && !input->chunking.strict)
        l.tile[inner] *= tdb_ceil_div(LINES_ACROSS * across, l.tile[inner]);
    tdb_tile_grow(rank, face, ~axes, plan->tile_cells / input->weight / lanes->length, l.tile);
    tdb_tile_grow(rank, input->shape, axes, plan->tile_cells / input->weight, l.tile);
    l.lanes = tdb_tile_cells(rank, face, l.tile);
    l.interleaved = may_interleave && l.lanes > across / 2;
    l.width = l.interleaved ? across : tdb_min(tdb_ceil_div(STRIP_CELLS, lanes->length), l.lanes);
    return l;
}

static int64_t panel_bytes(const tdb_lanes *lanes, const layout *l, int64_t count)
{
    return tdb_times(
        tdb_times(l->interleaved ? tdb_ceil_div(count, l->width) * l->width : count, lanes->length),
        (int64_t)lanes->size);
}

static int64_t results_per_lane(const tdb_lanes *lanes)
{
    return lanes->spec.results * tdb_max(lanes->spec.groups, 1);
}

static int64_t strip_memory(const panel_stream *s)
{
    const tdb_lanes *lanes = &s->lanes;
    return tdb_whole_lane_spare(lanes) + (s->layout.interleaved ? lanes->length * LINE : 0) +
           (lanes->spec.groups ? lanes->length * (int64_t)lanes->size : 0);
}

static int64_t tile_memory(const panel_stream *s)
{
    const tdb_stream *input = s->eager.base.inputs[0];
    return tdb_stream_memory(input, tdb_tile_cells(input->rank, input->shape, s->layout.tile));
}

/* A tile's cells follow those of the tiles before it in each lane. That is their order along one
 * axis; along several, only operations that ignore the order are offered. */
static int64_t start_in_lane(const tdb_stream *input, tdb_axes axes, const tdb_box *tile)
{
    int64_t start = 0, earlier = 1;
    for (int axis = 0; axis < tile->rank; axis++)
        if (tdb_has_axis(axes, axis)) {
            start = start * input->shape[axis] + tile->start[axis] * earlier;
            earlier *= tile->count[axis];
        }
    return start;
}

static tdb_status gather_tile(void *context, int64_t index)
{
    const panel *p = context;
    const tdb_lanes *lanes = &p->stream->lanes;
    const tdb_stream *input = p->stream->eager.base.inputs[0];
    const tdb_axes axes = lanes->spec.axes;
    const int64_t size = (int64_t)lanes->size;
    tdb_box tile;
    tdb_window to;
    tdb_tiling_tile(&p->tiles, index, &tile, NULL, NULL);
    const int64_t start = start_in_lane(input, axes, &tile);
    if (!p->stream->layout.interleaved) {
        to.data = p->keys + start * size;
        tdb_pack_axes(&to, tile.rank, tile.count, axes, size);
        tdb_pack_axes(&to, tile.rank, tile.count, ~axes, lanes->length * size);
        return tdb_stream_read(input, &tile, &to);
    }
    const int64_t rows = tdb_cells(tile.rank, tile.count) / p->lanes, row = p->lanes * size;
    if (!(to.data = tdb_scratch((size_t)(rows * row) + LINE)))
        return TDB_ENOMEM;
    tdb_pack_axes(&to, tile.rank, tile.count, axes, row);
    tdb_pack_axes(&to, tile.rank, tile.count, ~axes, size);
    TDB_TRY(tdb_stream_read(input, &tile, &to));
    for (int64_t offset = 0; offset < row; offset += LINE) {
        char *strip = p->keys + offset * lanes->length + start * LINE;
        for (int64_t i = 0; i < rows; i++)
            memcpy(strip + i * LINE, to.data + i * row + offset, LINE);
    }
    return TDB_OK;
}

static void take_groups(const panel_stream *s, const char *lane, char *grouped, char *spare,
                        tdb_lane_results *results)
{
    const tdb_lanes *lanes = &s->lanes;
    const int64_t groups = lanes->spec.groups, *starts = (const int64_t *)s->groups.data;
    tdb_gather((size_t)starts[groups], lanes->size, grouped, lane, starts + groups + 1);
    for (int64_t group = 0; group < groups; group++) {
        tdb_take_whole_lane(lanes, grouped + (size_t)starts[group] * lanes->size,
                            starts[group + 1] - starts[group], spare, results);
        results->data += (size_t)lanes->spec.results * results->size;
    }
}

static tdb_status take_strip(void *context, int64_t index)
{
    const panel *p = context;
    const panel_stream *s = p->stream;
    const tdb_lanes *lanes = &s->lanes;
    const int64_t size = (int64_t)lanes->size, lane_bytes = lanes->length * size;
    const int64_t first = index * s->layout.width,
                  count = tdb_min(s->layout.width, p->lanes - first);
    char *keys = p->keys + first * lane_bytes, *spare = tdb_scratch((size_t)strip_memory(s));
    if (!spare)
        return TDB_ENOMEM;
    char *copy = spare + tdb_whole_lane_spare(lanes);
    if (s->layout.interleaved) {
        tdb_copy(2, (int64_t[]){count, lanes->length}, lanes->size,
                 &(tdb_window){copy, {lane_bytes, size}}, &(tdb_window){keys, {size, LINE}});
        keys = copy;
        copy += lanes->length * LINE;
    }
    int64_t at[TDB_MAX_RANK], rest = first;
    for (int axis = p->face.rank; axis--; rest /= p->face.count[axis])
        at[axis] = rest % p->face.count[axis];
    for (int64_t i = 0; i < count; i++, keys += lane_bytes) {
        tdb_lane_results results = {s->eager.base.size,
                                    tdb_window_at(&p->results, p->face.rank, at)};
        if (lanes->spec.groups)
            take_groups(s, keys, copy, spare, &results);
        else
            tdb_take_whole_lane(lanes, keys, lanes->length, spare, &results);
        tdb_next_cell(p->face.rank, p->face.count, at);
    }
    return TDB_OK;
}

/* The panels of the lanes of a box. */
static void find_panels(const panel_stream *s, const tdb_box *box, tdb_tiling *panels)
{
    tdb_box face = *box;
    for (int axis = 0; axis < box->rank; axis++)
        if (tdb_has_axis(s->lanes.spec.axes, axis)) {
            face.start[axis] = 0;
            face.count[axis] = 1;
        }
    tdb_tiling_init(panels, &face, s->layout.tile, s->eager.base.inputs[0]->chunking.phase);
}

/* Given its face. Returns the number of its strips. */
static int64_t cut_panel(panel *p)
{
    const panel_stream *s = p->stream;
    const tdb_stream *input = s->eager.base.inputs[0];
    tdb_box box = p->face;
    for (int axis = 0; axis < box.rank; axis++)
        if (tdb_has_axis(s->lanes.spec.axes, axis))
            box.count[axis] = input->shape[axis];
    tdb_tiling_init(&p->tiles, &box, s->layout.tile, input->chunking.phase);
    p->lanes = tdb_cells(box.rank, p->face.count);
    return tdb_ceil_div(p->lanes, s->layout.width);
}

/* `count` is that of the results in `out`. */
static tdb_status read_panel(panel *p, int64_t first, int64_t count, const tdb_window *out)
{
    const panel_stream *s = p->stream;
    const tdb_lanes *lanes = &s->lanes;
    const int64_t strips = cut_panel(p), size = (int64_t)s->eager.base.size,
                  lane_bytes = results_per_lane(lanes) * size;
    p->keys = tdb_scratch((size_t)panel_bytes(lanes, &s->layout, p->lanes));
    tdb_window_packed(&p->results, tdb_scratch((size_t)(p->lanes * lane_bytes)), p->face.rank,
                      p->face.count, (size_t)lane_bytes);
    if (!p->keys || !p->results.data)
        return TDB_ENOMEM;
    for (int64_t tile = 0; tile < p->tiles.grid.pieces; tile++)
        TDB_TRY_IN_SCRATCH(gather_tile(p, tile));
    for (int64_t strip = 0; strip < strips; strip++)
        TDB_TRY_IN_SCRATCH(take_strip(p, strip));
    p->results.data += (s->first + first * s->step) * size;
    p->results.stride[lanes->axis] = s->step * size;
    p->face.count[lanes->axis] = count;
    tdb_copy(p->face.rank, p->face.count, (size_t)size, out, &p->results);
    return TDB_OK;
}

static tdb_status read_panels(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    panel p;
    tdb_tiling panels;
    p.stream = (const panel_stream *)stream;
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
    panel_stream *s = (panel_stream *)stream;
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

static tdb_status take_strips(panel *p, int64_t strips, int64_t work)
{
    const panel_stream *s = p->stream;
    const tdb_lanes *lanes = &s->lanes;
    const tdb_plan *plan = s->eager.base.plan;
    if (!lanes->spec.class->take_long || s->layout.interleaved || lanes->length <= plan->most_cells)
        return tdb_job_run(plan->job,
                           &(tdb_tasks){take_strip, p, strips, "sorting", work, strip_memory(s)});
    int64_t at[TDB_MAX_RANK] = {0};
    char *keys = p->keys;
    do {
        TDB_TRY(lanes->spec.class->take_long(lanes, plan->job, keys,
                                             tdb_window_at(&p->results, p->face.rank, at)));
        keys += (size_t)lanes->length * lanes->size;
    } while (tdb_next_cell(p->face.rank, p->face.count, at));
    return TDB_OK;
}

static tdb_status take_panels(panel_stream *s, char *keys)
{
    const tdb_stream *stream = &s->eager.base, *input = stream->inputs[0];
    tdb_job *job = stream->plan->job;
    tdb_box whole;
    tdb_tiling panels;
    panel p = {s, .keys = keys};
    tdb_box_whole(&whole, stream->rank, stream->shape);
    find_panels(s, &whole, &panels);
    for (int64_t index = 0; index < panels.grid.pieces; index++) {
        tdb_tiling_tile(&panels, index, &p.face, &s->eager.window, &p.results);
        const int64_t strips = cut_panel(&p),
                      work = tdb_stream_work(input, p.lanes * s->lanes.length) / 2;
        tdb_job_round(job, 2 * index, 2 * panels.grid.pieces);
        TDB_TRY(tdb_job_run(job, &(tdb_tasks){gather_tile, &p, p.tiles.grid.pieces, "sorting", work,
                                              tile_memory(s)}));
        tdb_job_round(job, 2 * index + 1, 2 * panels.grid.pieces);
        TDB_TRY(take_strips(&p, strips, work));
    }
    return TDB_OK;
}

static tdb_status compute_all(tdb_stream *stream)
{
    panel_stream *s = (panel_stream *)stream;
    tdb_job *job = stream->plan->job;
    tdb_spill keys;
    TDB_TRY(tdb_eager_allocate(&s->eager));
    TDB_TRY(index_groups(stream));
    TDB_TRY(tdb_spill_create(job, panel_bytes(&s->lanes, &s->layout, s->layout.lanes), &keys));
    const tdb_status status = take_panels(s, keys.data);
    tdb_job_round(job, 0, 1);
    tdb_spill_free(&keys);
    tdb_spill_free(&s->groups);
    return status;
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const panel_stream *s = (const panel_stream *)stream;
    if (!stream->memory)
        return (tdb_footprint){groups_bytes(&s->lanes)};
    return (tdb_footprint){
        tdb_stream_bytes(stream),
        tdb_plus(panel_bytes(&s->lanes, &s->layout, s->layout.lanes), groups_bytes(&s->lanes))};
}

static void release(tdb_stream *stream)
{
    tdb_spill_free(&((panel_stream *)stream)->groups);
    tdb_eager_release(stream);
}

bool tdb_panels_are_eager(const tdb_lane_inputs *inputs)
{
    const tdb_lanes *lanes = &inputs->lanes;
    const tdb_stream *input = inputs->streams[0];
    return tdb_times(layout_for(lanes, input).lanes,
                     tdb_max(lanes->length, results_per_lane(lanes))) > input->plan->most_cells;
}

static void declare_lazy(panel_stream *s)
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
    stream->own_bytes = panel_bytes(lanes, &s->layout, s->layout.lanes) +
                        s->layout.lanes * results_per_lane(lanes) * (int64_t)stream->size +
                        tdb_max(tile_memory(s), strip_memory(s));
}

tdb_status tdb_plan_panels(const tdb_lane_inputs *inputs, const tdb_expr *node,
                           const tdb_region *region, tdb_stream **stream)
{
    static const tdb_stream_class classes[] = {
        {"order lanes", read_panels, index_groups, .release = release, .footprint = footprint},
        {"order panels of lanes", tdb_eager_read, compute_all, .release = release,
         .footprint = footprint}};
    const bool eager = tdb_panels_are_eager(inputs);
    panel_stream *s = tdb_stream_create(inputs->streams[0]->plan, &classes[eager], sizeof *s, node,
                                        region->count, inputs->count, inputs->streams);
    if (!s)
        return TDB_ENOMEM;
    s->lanes = inputs->lanes;
    s->layout = layout_for(&s->lanes, inputs->streams[0]);
    s->first = region->start[s->lanes.axis];
    s->step = region->step[s->lanes.axis];
    if (eager)
        tdb_lanes_declare(&s->eager, &s->lanes);
    else
        declare_lazy(s);
    *stream = &s->eager.base;
    return TDB_OK;
}
