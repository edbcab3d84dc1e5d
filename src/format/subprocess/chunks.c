#include "format/subprocess/chunks.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "format/input.h"
#include "format/runs.h"
#include "kernel/kernel.h"

enum { STREAMED_CELLS = 1 << 16 };

static inline void unshuffle_sized(size_t size, size_t cells, uint8_t *restrict out,
                                   const uint8_t *restrict planes)
{
    for (size_t i = 0; i < cells; i++)
        for (size_t byte = 0; byte < size; byte++)
            out[i * size + byte] = planes[byte * cells + i];
}

void tdb_unshuffle(size_t size, size_t cells, uint8_t *out, const uint8_t *planes)
{
    switch (size) { /* a constant size lets the compiler use vectors */
    case 2: unshuffle_sized(2, cells, out, planes); break;
    case 4: unshuffle_sized(4, cells, out, planes); break;
    case 8: unshuffle_sized(8, cells, out, planes); break;
    default: unshuffle_sized(size, cells, out, planes);
    }
}

tdb_status tdb_chunk_read(const tdb_chunk *chunk, const tdb_box *box, const tdb_window *out)
{
    const size_t cells = (size_t)tdb_cells(box->rank, chunk->shape),
                 size = cells * chunk->element_size;
    uint8_t *inflated = tdb_scratch(size), *values = chunk->shuffled ? tdb_scratch(size) : inflated;
    if (!inflated || !values)
        return TDB_ENOMEM;
    if (!tdb_inflate(chunk->packed, true, inflated, size))
        return TDB_EFORMAT;
    if (chunk->shuffled)
        tdb_unshuffle(chunk->element_size, cells, values, inflated);
    tdb_window whole, from;
    tdb_window_packed(&whole, values, box->rank, chunk->shape, chunk->element_size);
    tdb_window_shift(&whole, box->rank, box->start, &from);
    tdb_copy(box->rank, box->count, chunk->element_size, out, &from);
    return TDB_OK;
}

/* Copy the cells that two boxes have in common. */
static void copy_overlap(size_t width, const tdb_box *target, tdb_window to, const tdb_box *source,
                         tdb_window from)
{
    int64_t count[TDB_MAX_RANK];
    for (int axis = 0; axis < target->rank; axis++) {
        const int64_t first = tdb_max(target->start[axis], source->start[axis]);
        count[axis] = tdb_min(target->start[axis] + target->count[axis],
                              source->start[axis] + source->count[axis]) -
                      first;
        if (count[axis] < 1)
            return;
        to.data += (first - target->start[axis]) * to.stride[axis];
        from.data += (first - source->start[axis]) * from.stride[axis];
    }
    tdb_copy(target->rank, count, width, &to, &from);
}

/* The next `width` bytes for each cell of the chunk. */
static tdb_status stream_plane(z_stream *z, const tdb_chunk *chunk, size_t width,
                               const tdb_box *box, const tdb_window *out, void *buffer)
{
    int64_t run[TDB_MAX_RANK];
    tdb_region whole;
    tdb_grid runs;
    tdb_row_major_runs(box->rank, chunk->shape, STREAMED_CELLS, run);
    tdb_region_whole(&whole, box->rank, chunk->shape);
    tdb_grid_init(&runs, &whole, run);
    for (int64_t i = 0; i < runs.pieces; i++) {
        tdb_box part;
        tdb_window from;
        TDB_TRY(tdb_job_poll());
        tdb_grid_piece(&runs, i, &part, NULL);
        z->next_out = buffer;
        z->avail_out = (uInt)((size_t)tdb_cells(part.rank, part.count) * width);
        if (inflate(z, Z_NO_FLUSH) < 0 || z->avail_out)
            return TDB_EFORMAT;
        tdb_window_packed(&from, buffer, part.rank, part.count, width);
        copy_overlap(width, box, *out, &part, from);
    }
    return TDB_OK;
}

tdb_status tdb_chunk_stream(const tdb_chunk *chunk, const tdb_box *box, const tdb_window *out)
{
    const size_t width = chunk->shuffled ? 1 : chunk->element_size;
    void *buffer = tdb_scratch(STREAMED_CELLS * width);
    z_stream z = {chunk->packed.data, (uInt)chunk->packed.size};
    if (!buffer || inflateInit(&z) != Z_OK)
        return TDB_FAIL(TDB_ENOMEM, "out of memory");
    tdb_status status = TDB_OK;
    tdb_window plane = *out;
    for (; !status && plane.data < out->data + chunk->element_size; plane.data += width)
        status = stream_plane(&z, chunk, width, box, &plane, buffer);
    if (!status && inflate(&z, Z_FINISH) != Z_STREAM_END) /* which checks the sum */
        status = TDB_EFORMAT;
    inflateEnd(&z);
    return status;
}
