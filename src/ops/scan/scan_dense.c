/* Scans of dense operands. The axis is cut into segments, a tile long. If there are several, a
 * first pass finds the total before each; any tile can then be computed on its own, with the same
 * bits on any thread. */
#include "exec/plan/foresee.h"
#include "ops/scan/along.h"
#include "ops/scan/scan.h"

enum { LEAST_SEGMENT = 64 };

typedef struct scan_stream {
    tdb_along along;
    const tdb_scanner *scanner;
    int64_t segments;
    tdb_tiling tasks;
    tdb_window table; /* has segments on the axis: for each but the last, the total to its end */
    tdb_spill spill;
} scan_stream;

static int64_t segment_of(const tdb_along *s, const tdb_box *box)
{
    return (box->start[s->axis] + s->phase[s->axis]) / s->tile[s->axis];
}

static void locate(const scan_stream *s, const tdb_box *box, int64_t segment, tdb_window *row)
{
    const int axis = s->along.axis;
    tdb_window_shift(&s->table, box->rank, box->start, row);
    row->data += (segment - box->start[axis]) * row->stride[axis];
}

/* Scan a box that starts a segment: on its own, or going on from the segments before it. */
static tdb_status scan_box(const scan_stream *s, const tdb_box *box, bool goes_on, char *values,
                           tdb_window *totals)
{
    const int axis = s->along.axis, rank = box->rank;
    const size_t size = s->along.base.size;
    const int64_t outer = tdb_cells(axis, box->count),
                  inner = tdb_cells(rank - axis - 1, box->count + axis + 1),
                  segment = segment_of(&s->along, box);
    tdb_window cells, before = {(char *)&s->scanner->nothing};
    tdb_box face = *box;
    face.count[axis] = 1;
    tdb_window_packed(totals, tdb_scratch((size_t)(outer * inner) * size), rank, face.count, size);
    if (!totals->data)
        return TDB_ENOMEM;
    if (goes_on && segment)
        locate(s, box, segment - 1, &before);
    tdb_copy(rank, face.count, size, totals, &before);
    tdb_window_packed(&cells, values, rank, box->count, size);
    TDB_TRY(tdb_stream_read(s->along.base.inputs[0], box, &cells));
    s->scanner->kernel(outer, box->count[axis], inner, totals->data, values);
    return TDB_OK;
}

static tdb_status compute(const tdb_along *stream, const tdb_box *box, char *out)
{
    tdb_window totals;
    return scan_box((const scan_stream *)stream, box, true, out, &totals);
}

static tdb_status note_total(const scan_stream *s, tdb_box *box)
{
    const size_t size = s->along.base.size;
    char *values = tdb_scratch((size_t)tdb_cells(box->rank, box->count) * size);
    tdb_window totals, row;
    TDB_TRY(values ? scan_box(s, box, s->scanner->in_order, values, &totals) : TDB_ENOMEM);
    locate(s, box, segment_of(&s->along, box), &row);
    box->count[s->along.axis] = 1;
    tdb_copy(box->rank, box->count, size, &row, &totals);
    return tdb_job_poll();
}

static tdb_status total_task(void *context, int64_t task)
{
    const scan_stream *s = context;
    tdb_box box;
    tdb_tiling tiles;
    tdb_tiling_tile(&s->tasks, task, &box, NULL, NULL);
    tdb_tiling_init(&tiles, &box, s->along.tile, s->along.phase);
    for (int64_t index = 0; index < tiles.grid.pieces; index++) {
        tdb_tiling_tile(&tiles, index, &box, NULL, NULL);
        TDB_TRY_IN_SCRATCH(note_total(s, &box));
    }
    return TDB_OK;
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const scan_stream *s = (const scan_stream *)stream;
    return (tdb_footprint){tdb_stream_bytes(stream) / stream->shape[s->along.axis] *
                           (s->segments - 1)};
}

/* From the totals of single segments to those of all up to each. */
static tdb_status scan_table(const scan_stream *s, int64_t lanes)
{
    const tdb_stream *stream = &s->along.base;
    const int64_t strip = tdb_min(lanes, stream->plan->tile_cells), size = (int64_t)stream->size;
    char *totals = tdb_scratch((size_t)(strip * size));
    if (!totals)
        return TDB_ENOMEM;
    for (int64_t lane = 0; lane < lanes; lane += strip) {
        const int64_t count = tdb_min(strip, lanes - lane);
        char *first = s->spill.data + lane * size;
        memcpy(totals, first, (size_t)(count * size));
        for (int64_t segment = 1; segment < s->segments - 1; segment++)
            s->scanner->kernel(1, 1, count, totals, first + segment * lanes * size);
    }
    return TDB_OK;
}

static tdb_status foresee_task(void *context, int64_t task, tdb_foresight sight)
{
    const scan_stream *s = context;
    tdb_box box;
    tdb_tiling_tile(&s->tasks, task, &box, NULL, NULL);
    return tdb_stream_foresee(((const tdb_stream *)s)->inputs[0], &box, sight);
}

/* A task takes one tile, or if the scan must go in order, all those along the axis. */
static tdb_status find_totals(tdb_stream *stream)
{
    scan_stream *s = (scan_stream *)stream;
    const tdb_stream *input = stream->inputs[0];
    const int axis = s->along.axis;
    if (s->segments == 1)
        return TDB_OK;
    int64_t size[TDB_MAX_RANK];
    tdb_box box;
    tdb_box_whole(&box, input->rank, input->shape);
    box.count[axis] = 1;
    const int64_t lanes = tdb_cells(box.rank, box.count);
    TDB_TRY(tdb_spill_create(stream->plan->job, footprint(stream).kept, &s->spill));
    tdb_window_packed(&s->table, s->spill.data, box.rank, box.count, stream->size);
    s->table.stride[axis] = lanes * (int64_t)stream->size;

    memcpy(size, s->along.tile, sizeof size);
    box.count[axis] = (s->segments - 1) * size[axis] - s->along.phase[axis];
    size[axis] *= s->scanner->in_order ? s->segments : 1;
    tdb_tiling_init(&s->tasks, &box, size, s->along.phase);
    TDB_TRY(tdb_plan_run(stream->plan,
                         &(tdb_tasks){total_task, s, s->tasks.grid.pieces, "computing",
                                      tdb_stream_work(input, tdb_cells(box.rank, box.count)),
                                      stream->own_bytes},
                         foresee_task));
    return s->scanner->in_order ? TDB_OK : scan_table(s, lanes);
}

static void release(tdb_stream *stream)
{
    tdb_spill_free(&((scan_stream *)stream)->spill);
}

/* A tile takes in the whole axis if that is at all comfortable, which saves the first pass. */
static void choose_tile(scan_stream *s)
{
    tdb_stream deep = *s->along.base.inputs[0];
    const int axis = s->along.axis;
    int64_t *size = deep.chunking.size, length = deep.shape[axis] + deep.chunking.phase[axis];
    int64_t unit = size[axis],
            face = tdb_tile_cells(deep.rank, deep.shape, size) / tdb_min(unit, deep.shape[axis]);
    int64_t longest = tdb_min(deep.plan->most_cells, 8 * deep.plan->tile_cells) / face;
    size[axis] *= tdb_ceil_div(
        length <= longest ? length : tdb_max(tdb_min(longest, LEAST_SEGMENT), 1), unit);
    tdb_stream_tile(&deep, s->along.tile);
    s->segments = tdb_ceil_div(length, s->along.tile[axis]);
}

tdb_status tdb_plan_scan(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                         tdb_stream **stream)
{
    static const tdb_stream_class class = {"scan", tdb_along_read, find_totals, .release = release,
                                           .footprint = footprint};
    const tdb_scan_spec *spec = node->extra;
    const int axis = spec->axis;
    tdb_region inner = *region;
    tdb_stream *input;
    tdb_region_span(region, axis, &inner.start[axis], &inner.count[axis]);
    inner.start[axis] = 0;
    inner.step[axis] = 1;
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], &inner, &input));
    scan_stream *s = tdb_along_create(&class, sizeof *s, node, region, axis, 0, input);
    if (!s)
        return TDB_ENOMEM;
    s->along.compute = compute;
    s->along.from_tile_start = true;
    s->scanner = tdb_scanner_of(spec->kind, node->dtype);
    choose_tile(s);
    tdb_along_declare(&s->along);
    s->along.base.rereads = s->segments > 1;
    *stream = &s->along.base;
    return TDB_OK;
}
