#include "ops/order/panel.h"

#include "ops/walk.h"

enum { LINE = 64, STRIP_CELLS = 4096, LINES_ACROSS = 4 };

/* The last axis that has several cells, or the first. */
static int innermost_axis(const tdb_stream *input)
{
    int axis = input->rank - 1;
    while (axis && input->shape[axis] == 1)
        axis--;
    return axis;
}

/* Cutting a panel into pieces that fit memory decodes each chunk for each piece. That beats a
 * temporary file unless many panels share the cost of its fresh pages. */
static void fit_memory(const tdb_lanes *lanes, const tdb_stream *input, const int64_t *face,
                       int64_t *tile)
{
    enum { MOST_PIECES = 8, DECODINGS_PER_FILE = 32 };
    const int64_t room = tdb_job_share(input->plan->job, TDB_SHARE_SPILLS) / 16 * 15,
                  most = tdb_max(room / (int64_t)lanes->size / lanes->length, 1);
    const int64_t whole = tdb_tile_cells(input->rank, face, tile);
    if (tdb_ceil_div(whole, most) > MOST_PIECES ||
        tdb_cells(input->rank, face) / most > DECODINGS_PER_FILE)
        return;
    for (int axis = 0; axis < input->rank; axis++)
        while (tdb_tile_cells(input->rank, face, tile) > most && face[axis] > 1 &&
               tile[axis] % 2 == 0)
            tile[axis] /= 2;
}

tdb_panel_layout tdb_panel_layout_for(const tdb_lanes *lanes, const tdb_stream *input)
{
    const tdb_plan *plan = input->plan;
    const tdb_axes axes = lanes->spec.axes;
    const int rank = input->rank, inner = innermost_axis(input);
    const int64_t across = LINE / (int64_t)lanes->size;
    const bool may_interleave =
        !tdb_has_axis(axes, inner) &&
        lanes->length <= tdb_job_share(plan->job, TDB_SHARE_WORKERS) / 4 / LINE;
    int64_t face[TDB_MAX_RANK];
    tdb_panel_layout l;
    tdb_lengths_on(rank, input->shape, ~axes, face);
    memcpy(l.tile, input->chunking.size, sizeof l.tile);
    if (may_interleave && !input->chunking.strict)
        l.tile[inner] *= tdb_ceil_div(LINES_ACROSS * across, l.tile[inner]);
    tdb_tile_grow(rank, face, ~axes, plan->tile_cells / input->weight / lanes->length, l.tile);
    tdb_tile_grow(rank, input->shape, axes, plan->tile_cells / input->weight, l.tile);
    fit_memory(lanes, input, face, l.tile);
    l.lanes = tdb_tile_cells(rank, face, l.tile);
    l.interleaved = may_interleave && l.lanes > across / 2;
    l.width = l.interleaved ? across : tdb_min(tdb_ceil_div(STRIP_CELLS, lanes->length), l.lanes);
    return l;
}

int64_t tdb_panel_bytes(const tdb_lanes *lanes, const tdb_panel_layout *l, int64_t count)
{
    return tdb_times(
        tdb_times(l->interleaved ? tdb_ceil_div(count, l->width) * l->width : count, lanes->length),
        (int64_t)lanes->size);
}

int64_t tdb_strip_memory(const tdb_panel_stream *s)
{
    const tdb_lanes *lanes = &s->lanes;
    return tdb_whole_lane_spare(lanes) + (s->layout.interleaved ? lanes->length * LINE : 0) +
           (lanes->spec.groups ? lanes->length * (int64_t)lanes->size : 0);
}

int64_t tdb_panel_tile_memory(const tdb_panel_stream *s)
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

tdb_status tdb_panel_gather(void *context, int64_t index)
{
    const tdb_panel *p = context;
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

static void take_groups(const tdb_panel_stream *s, const char *lane, char *grouped, char *spare,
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

tdb_status tdb_panel_take(void *context, int64_t index)
{
    const tdb_panel *p = context;
    const tdb_panel_stream *s = p->stream;
    const tdb_lanes *lanes = &s->lanes;
    const int64_t size = (int64_t)lanes->size, lane_bytes = lanes->length * size;
    const int64_t first = index * s->layout.width,
                  count = tdb_min(s->layout.width, p->lanes - first);
    char *keys = p->keys + first * lane_bytes, *spare = tdb_scratch((size_t)tdb_strip_memory(s));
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

int64_t tdb_panel_cut(tdb_panel *p)
{
    const tdb_panel_stream *s = p->stream;
    const tdb_stream *input = s->eager.base.inputs[0];
    tdb_box box = p->face;
    for (int axis = 0; axis < box.rank; axis++)
        if (tdb_has_axis(s->lanes.spec.axes, axis))
            box.count[axis] = input->shape[axis];
    tdb_tiling_init(&p->tiles, &box, s->layout.tile, input->chunking.phase);
    p->lanes = tdb_cells(box.rank, p->face.count);
    return tdb_ceil_div(p->lanes, s->layout.width);
}
