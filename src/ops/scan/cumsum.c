/* Running sums. The axis is cut into segments. If there are several, a first pass finds the sum
 * before each; any tile can then be computed on its own, with the same bits on any thread. */
#include "exec/plan/stream.h"
#include "ops/ops.h"
#include "ops/walk.h"

enum { LEAST_SEGMENT = 64 };

typedef struct cumsum_stream {
    tdb_stream base;
    int axis;
    tdb_region region; /* on the axis; elsewhere it is all of the input */
    int64_t tile[TDB_MAX_RANK];
    int64_t segments;
    tdb_tiling tiles;
    tdb_window before; /* has segments on the axis */
    tdb_spill spill;
} cumsum_stream;

/* x[outer][length][inner] is summed along its length, on top of totals[outer][inner]. */
#define DEFINE_SCAN(name, T)                                                           \
    static void name(int64_t outer, int64_t length, int64_t inner, T *restrict totals, \
                     T *restrict x)                                                    \
    {                                                                                  \
        for (int64_t i = 0; i < outer; i++, totals += inner) {                         \
            if (inner == 1) {                                                          \
                T total = *totals;                                                     \
                for (int64_t j = 0; j < length; j++, x++)                              \
                    *x = total += *x;                                                  \
                *totals = total;                                                       \
                continue;                                                              \
            }                                                                          \
            for (int64_t j = 0; j < length; j++, x += inner)                           \
                for (int64_t k = 0; k < inner; k++)                                    \
                    x[k] = totals[k] += x[k];                                          \
        }                                                                              \
    }

DEFINE_SCAN(scan_integers, uint64_t)
DEFINE_SCAN(scan_floats, double)

static void scan(const cumsum_stream *s, const int64_t *count, void *totals, void *values)
{
    const int axis = s->axis;
    int64_t outer = tdb_cells(axis, count),
            inner = tdb_cells(s->base.rank - axis - 1, count + axis + 1);
    if (tdb_is_inexact(s->base.dtype))
        scan_floats(outer, count[axis], inner * (int64_t)(s->base.size / sizeof(double)), totals,
                    values);
    else
        scan_integers(outer, count[axis], inner, totals, values);
}

/* The sum of nothing, to which adding -0.0 gives -0.0. */
static const void *nothing(const cumsum_stream *s)
{
    static const tdb_scalar zero, negative_zero = {.c128 = {-0.0, -0.0}};
    return tdb_is_inexact(s->base.dtype) ? &negative_zero : &zero;
}

/* Scan a box that starts a segment, after the sums in `before` unless that is NULL. */
static tdb_status scan_box(const cumsum_stream *s, const tdb_box *box, const tdb_window *before,
                           tdb_window *totals, tdb_window *values)
{
    const size_t size = s->base.size, cells = (size_t)tdb_cells(box->rank, box->count);
    tdb_box face = *box;
    face.count[s->axis] = 1;
    tdb_window_packed(values, tdb_scratch(cells * size), box->rank, box->count, size);
    tdb_window_packed(totals, tdb_scratch(cells / (size_t)box->count[s->axis] * size), box->rank,
                      face.count, size);
    if (!values->data || !totals->data)
        return TDB_ENOMEM;
    tdb_copy(face.rank, face.count, size, totals,
             before ? before : &(tdb_window){.data = (char *)nothing(s)});
    TDB_TRY(tdb_stream_read(s->base.inputs[0], box, values));
    scan(s, box->count, totals->data, values->data);
    return TDB_OK;
}

static void locate_before(const cumsum_stream *s, const tdb_box *box, int64_t segment,
                          tdb_window *before)
{
    tdb_window_shift(&s->before, box->rank, box->start, before);
    before->data += (segment - box->start[s->axis]) * before->stride[s->axis];
}

static int64_t segment_of(const cumsum_stream *s, int64_t position)
{
    return (position + s->base.inputs[0]->chunking.phase[s->axis]) / s->tile[s->axis];
}

static tdb_status sum_segment(void *context, int64_t index)
{
    const cumsum_stream *s = context;
    tdb_box box;
    tdb_window totals, values, kept;
    tdb_tiling_tile(&s->tiles, index, &box, NULL, NULL);
    TDB_TRY(scan_box(s, &box, NULL, &totals, &values));
    locate_before(s, &box, segment_of(s, box.start[s->axis]), &kept);
    box.count[s->axis] = 1;
    tdb_copy(box.rank, box.count, s->base.size, &kept, &totals);
    return TDB_OK;
}

/* The table holds, for each segment but the last, the sum up to its end. Segments vary slowest. */
static tdb_footprint footprint(const tdb_stream *stream)
{
    const cumsum_stream *s = (const cumsum_stream *)stream;
    return (tdb_footprint){tdb_stream_bytes(stream) / stream->shape[s->axis] * (s->segments - 1)};
}

static tdb_status sum_segments(tdb_stream *stream)
{
    cumsum_stream *s = (cumsum_stream *)stream;
    const tdb_stream *input = stream->inputs[0];
    const int axis = s->axis;
    if (s->segments == 1)
        return TDB_OK;
    tdb_box box;
    tdb_box_whole(&box, input->rank, input->shape);
    box.count[axis] = 1;
    int64_t lanes = tdb_cells(box.rank, box.count), face = lanes * (int64_t)stream->size;
    TDB_TRY(tdb_spill_create(stream->plan->job, footprint(stream).kept, &s->spill));
    tdb_window_packed(&s->before, s->spill.data, box.rank, box.count, stream->size);
    s->before.stride[axis] = face;
    box.count[axis] = (s->segments - 1) * s->tile[axis] - input->chunking.phase[axis];
    tdb_tiling_init(&s->tiles, &box, s->tile, input->chunking.phase);
    TDB_TRY(tdb_job_run(
        stream->plan->job,
        &(tdb_tasks){sum_segment, s, s->tiles.grid.pieces, "computing",
                     tdb_stream_work(input, tdb_cells(box.rank, box.count)),
                     tdb_stream_memory(stream, tdb_tile_cells(box.rank, box.count, s->tile))}));
    for (int64_t done = 0, next = face; next < (int64_t)s->spill.size; done = next, next += face)
        tdb_move_runs(&(tdb_runs){1, (size_t)lanes, s->spill.data, s->spill.data, &next, &done},
                      stream->dtype, true);
    return TDB_OK;
}

/* `part` ascends, and lies within one segment. */
static tdb_status read_segment(const cumsum_stream *s, const tdb_region *part,
                               const tdb_window *out)
{
    const int axis = s->axis;
    const int64_t segment = segment_of(s, part->start[axis]);
    tdb_box box;
    tdb_window before, totals, values;
    tdb_box_whole(&box, part->rank, part->count);
    memcpy(box.start, part->start, sizeof box.start);
    box.start[axis] = tdb_max(segment * s->tile[axis] - s->base.inputs[0]->chunking.phase[axis], 0);
    int64_t skipped = part->start[axis] - box.start[axis];
    box.count[axis] = skipped + (part->count[axis] - 1) * part->step[axis] + 1;
    if (segment)
        locate_before(s, &box, segment - 1, &before);
    TDB_TRY(scan_box(s, &box, segment ? &before : NULL, &totals, &values));
    values.data += skipped * values.stride[axis];
    values.stride[axis] *= part->step[axis];
    tdb_copy(part->rank, part->count, s->base.size, out, &values);
    return TDB_OK;
}

/* The box is cut along the input's tiles, since a thin one must still read whole segments. */
static tdb_status read_cumsum(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const cumsum_stream *s = (const cumsum_stream *)stream;
    tdb_region wanted, shifted, part;
    tdb_window window = *out, target;
    tdb_grid grid;
    tdb_region_part(&s->region, box, &wanted);
    tdb_region_ascend(&wanted, &window);
    shifted = wanted;
    for (int axis = 0; axis < box->rank; axis++)
        shifted.start[axis] += stream->inputs[0]->chunking.phase[axis];
    tdb_grid_init(&grid, &shifted, s->tile);
    for (int64_t index = 0; index < grid.pieces; index++) {
        tdb_box piece;
        tdb_grid_piece(&grid, index, &piece, NULL);
        tdb_region_part(&wanted, &piece, &part);
        tdb_window_shift(&window, piece.rank, piece.start, &target);
        tdb_arena_mark mark = tdb_scratch_mark();
        tdb_status status = read_segment(s, &part, &target);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    return TDB_OK;
}

static void release_sums(tdb_stream *stream)
{
    tdb_spill_free(&((cumsum_stream *)stream)->spill);
}

/* A tile takes in the whole axis if that is at all comfortable, which saves the first pass. */
static void choose_tile(cumsum_stream *s)
{
    tdb_stream deep = *s->base.inputs[0];
    const int axis = s->axis;
    int64_t *size = deep.chunking.size, length = deep.shape[axis] + deep.chunking.phase[axis];
    int64_t unit = size[axis],
            face = tdb_tile_cells(deep.rank, deep.shape, size) / tdb_min(unit, deep.shape[axis]);
    int64_t longest = tdb_min(deep.plan->most_cells, 8 * deep.plan->tile_cells) / face;
    size[axis] *= tdb_ceil_div(
        length <= longest ? length : tdb_max(tdb_min(longest, LEAST_SEGMENT), 1), unit);
    tdb_stream_tile(&deep, s->tile);
    s->segments = tdb_ceil_div(length, s->tile[axis]);
    s->base.chunking.strict = true;
    for (int a = 0; a < deep.rank; a++)
        tdb_chunking_set(&s->base.chunking, a, s->tile[a], deep.chunking.phase[a],
                         s->region.start[a], s->region.step[a], s->region.count[a]);
}

static tdb_status plan_cumsum(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                              tdb_stream **stream)
{
    static const tdb_stream_class class = {"cumsum", read_cumsum, sum_segments,
                                           .release = release_sums, .footprint = footprint};
    const int axis = *(const int *)node->extra;
    tdb_region inner = *region;
    tdb_stream *input;
    inner.count[axis] =
        region->start[axis] + tdb_max((region->count[axis] - 1) * region->step[axis], 0) + 1;
    inner.start[axis] = 0;
    inner.step[axis] = 1;
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], &inner, &input));
    cumsum_stream *s = tdb_stream_create(plan, &class, sizeof *s, node, region->count, 1, &input);
    if (!s)
        return TDB_ENOMEM;
    s->axis = axis;
    tdb_region_whole(&s->region, region->rank, region->count);
    tdb_region_copy_axis(&s->region, axis, region, axis);
    choose_tile(s);
    s->base.looks_ahead = s->segments > 1;
    s->base.cell_bytes = 0;
    s->base.own_bytes =
        tdb_stream_memory(input, tdb_tile_cells(input->rank, input->shape, s->tile));
    *stream = &s->base;
    return TDB_OK;
}

tdb_expr *tdb_cumsum(tdb_expr *x, int axis, tdb_dtype dtype)
{
    static const tdb_operator cumsum = {"cumsum", plan_cumsum};
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    dtype = dtype ? dtype : tdb_is_inexact(x->dtype) ? x->dtype : tdb_widest_dtype(x->dtype);
    tdb_expr *wide = tdb_cast(tdb_cast(x, dtype), tdb_widest_dtype(dtype));
    tdb_expr model = {
        .dtype = wide->dtype, .rank = x->rank, .shape = x->shape, .count = 1, .operands = &wide};
    tdb_expr *node = tdb_operator_node(&cumsum, model, &axis, sizeof axis);
    tdb_inherit_labels(node, x, 0);
    return tdb_cast(node, dtype);
}
