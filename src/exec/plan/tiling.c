/* Choosing tiles that follow the operands' chunks, so that each chunk is decoded about once. */
#include <stdlib.h>

#include "exec/plan/stream.h"

/* A tile this many chunks long cuts only one in as many of another operand's chunks. */
enum { MISALIGNED_CHUNKS = 4 };

/* Materializing costs about as much as decoding each chunk this often. */
enum { MOST_REREADS = 8 };

void tdb_chunking_set(tdb_chunking *chunking, int axis, int64_t size, int64_t phase, int64_t start,
                      int64_t step, int64_t count)
{
    int64_t stride = llabs(step), offset = (start % size + phase) % size;
    offset = step > 0 ? offset : size - 1 - offset;
    if (count <= 1 || stride >= size) {
        size = 1;
    } else if (offset + (count - 1) * stride < size) {
        size = count;
        offset = 0;
    } else if (size % stride == 0) {
        size /= stride;
    } else {
        size = tdb_ceil_div(size, stride) * 2; /* no multiple stays in step, so cut seldom */
    }
    chunking->size[axis] = size;
    chunking->phase[axis] = offset / stride % size;
}

int64_t tdb_tile_cells(int rank, const int64_t *shape, const int64_t *size)
{
    int64_t cells = 1;
    for (int axis = 0; axis < rank; axis++)
        cells = tdb_times(cells, tdb_min(size[axis], shape[axis]));
    return cells;
}

/* Returns whether the merged cuts still run through chunks of one of the two. */
static bool merge_axis(tdb_chunking *chunking, const tdb_chunking *other, int axis, int64_t length)
{
    int64_t size = chunking->size[axis], phase = chunking->phase[axis];
    int64_t small = other->size[axis], small_phase = other->phase[axis];
    if (small > size && chunking->strict && !other->strict) {
        chunking->size[axis] = tdb_ceil_div(small, size) * size;
        return false;
    }
    if (small > size) {
        chunking->size[axis] = small;
        chunking->phase[axis] = small_phase;
        small = size;
        small_phase = phase;
    }
    size = chunking->size[axis];
    phase = chunking->phase[axis];
    bool one_piece = size >= length + phase;
    return chunking->strict && other->strict && !one_piece &&
           2 * small > size / MISALIGNED_CHUNKS &&
           (size % small != 0 || (phase - small_phase) % small != 0);
}

static tdb_chunking merged(const tdb_chunking *chunking, const tdb_chunking *other, int rank,
                           const int64_t *shape, tdb_axes axes, tdb_axes *misaligned)
{
    tdb_chunking result = *chunking;
    for (int axis = 0; axis < rank; axis++)
        if (tdb_has_axis(axes, axis) && merge_axis(&result, other, axis, shape[axis]))
            *misaligned |= (tdb_axes)1 << axis;
    result.strict |= other->strict;
    return result;
}

/* Halve `next` until it holds at most `cells`, cutting only what was added to `chunking`. Early
 * axes go first, since a chunk's segments decode on their own. */
static bool shrink(tdb_chunking *next, const tdb_chunking *chunking, int rank, const int64_t *shape,
                   int64_t cells, int64_t most_pieces)
{
    for (int axis = 0; tdb_tile_cells(rank, shape, next->size) > cells;) {
        if (axis == rank || most_pieces < 2)
            return false;
        if (next->size[axis] % (2 * chunking->size[axis]) != 0) {
            axis++;
            continue;
        }
        next->size[axis] /= 2;
        next->phase[axis] %= next->size[axis];
        most_pieces /= 2;
    }
    return true;
}

tdb_status tdb_chunking_merge(tdb_plan *plan, tdb_chunking *chunking, int rank,
                              const int64_t *shape, tdb_axes axes, int count, tdb_stream **inputs)
{
    tdb_axes misaligned = 0;
    for (int strict = 1; strict >= 0; strict--) /* strict chunkings get first say */
        for (int i = 0; i < count; i++) {
            if (inputs[i]->rank != rank || inputs[i]->chunking.strict != strict)
                continue;
            tdb_axes cut = misaligned;
            tdb_chunking next = merged(chunking, &inputs[i]->chunking, rank, shape, axes, &cut);
            int64_t allowed = tdb_max(
                strict ? plan->most_cells : 8 * plan->tile_cells,
                tdb_max(tdb_tile_cells(rank, shape, chunking->size),
                        strict ? tdb_tile_cells(rank, shape, inputs[i]->chunking.size) : 0));
            const bool rereadable = strict && inputs[i]->weight == 1;
            if (shrink(&next, chunking, rank, shape, allowed, rereadable ? MOST_REREADS : 1)) {
                *chunking = next;
                misaligned = cut;
            } else if (strict) {
                TDB_TRY(tdb_materialize(&inputs[i]));
            }
        }
    /* A cut across the first axis is cheap already, as a chunk's segments decode on their own. */
    for (int axis = rank; axis-- > 1;)
        if (tdb_has_axis(misaligned, axis) &&
            tdb_tile_cells(rank, shape, chunking->size) * MISALIGNED_CHUNKS <=
                tdb_min(plan->most_cells, 8 * plan->tile_cells))
            chunking->size[axis] *= MISALIGNED_CHUNKS;
    return TDB_OK;
}

void tdb_tile_grow(int rank, const int64_t *shape, tdb_axes axes, int64_t cells, int64_t *size)
{
    for (int axis = rank; axis--;) {
        int64_t factor = cells / tdb_max(tdb_tile_cells(rank, shape, size), 1);
        if (factor < 2)
            return;
        /* One more chunk than the axis needs covers it whatever its phase. */
        if (tdb_has_axis(axes, axis) && shape[axis] > 1)
            size[axis] *= tdb_min(factor, tdb_ceil_div(shape[axis], size[axis]) + 1);
    }
}

void tdb_stream_tile(const tdb_stream *stream, int64_t *size)
{
    int64_t cells = stream->plan->tile_cells / stream->weight;
    memcpy(size, stream->chunking.size, (size_t)stream->rank * sizeof *size);
    /* A chunk of fair size is best left alone: it then decodes straight into place. */
    if (!stream->chunking.strict || 4 * tdb_tile_cells(stream->rank, stream->shape, size) <= cells)
        tdb_tile_grow(stream->rank, stream->shape, tdb_all_axes(stream->rank), cells, size);
}

void tdb_tiling_init(tdb_tiling *tiling, const tdb_box *box, const int64_t *size,
                     const int64_t *phase)
{
    tdb_region_whole(&tiling->region, box->rank, box->count);
    for (int axis = 0; axis < box->rank; axis++) {
        tiling->origin[axis] = box->start[axis];
        tiling->region.start[axis] = box->start[axis] + phase[axis];
        tiling->size[axis] = size[axis];
    }
    tdb_grid_init(&tiling->grid, &tiling->region, tiling->size);
}

void tdb_stream_tiling(const tdb_stream *stream, const tdb_box *box, tdb_tiling *tiling)
{
    tdb_box whole;
    int64_t size[TDB_MAX_RANK];
    tdb_box_whole(&whole, stream->rank, stream->shape);
    tdb_stream_tile(stream, size);
    tdb_tiling_init(tiling, box ? box : &whole, size, stream->chunking.phase);
}

void tdb_tiling_tile(const tdb_tiling *tiling, int64_t index, tdb_box *tile,
                     const tdb_window *whole, tdb_window *part)
{
    tdb_grid_piece(&tiling->grid, index, tile, NULL);
    if (part)
        tdb_window_shift(whole, tile->rank, tile->start, part);
    for (int axis = 0; axis < tile->rank; axis++)
        tile->start[axis] += tiling->origin[axis];
}
