/* Reading regions and summaries out of chunks. */
#include "base/error.h"
#include "base/memory.h"
#include "codec/codec.h"
#include "dense/dense.h"
#include "store/read_ahead.h"

enum { LARGEST_KEPT = 256 << 10, FEW_CHUNKS = 4096, SMALL_PART = 16 };

/* The last chunk that a thread read part of, since the next read is often its neighbour. It is
 * known by its digest, so that no write makes it stale; and since digests can be made to collide,
 * by its record too. */
typedef struct kept_chunk {
    _Alignas(16) char values[LARGEST_KEPT];
    uint64_t digest, id, version;
    int64_t at[TDB_MAX_RANK];
    int64_t cells;
    tdb_dtype dtype;
    tdb_span decoded;
} kept_chunk;

static void *create_kept(void)
{
    kept_chunk *kept = tdb_alloc(sizeof *kept);
    if (kept)
        kept->dtype = TDB_AUTO;
    return kept;
}

static tdb_status decode(const tdb_stored *tensor, const tdb_head *head, tdb_span *wanted,
                         void *values)
{
    tdb_bytes payload;
    TDB_TRY(tdb_block_payload(tensor, head, true, &payload));
    return tdb_block_blame(
        tensor, head->at,
        tdb_decode(tensor->schema.dtype, (size_t)head->summary.cells, payload, wanted, values));
}

static tdb_status decode_part(const tdb_stored *tensor, const tdb_head *head, tdb_span wanted,
                              char **values)
{
    size_t size = (size_t)head->summary.cells * tdb_dtype_size(tensor->schema.dtype);
    if (size > LARGEST_KEPT)
        return (*values = tdb_scratch(size)) ? decode(tensor, head, &wanted, *values) : TDB_ENOMEM;
    kept_chunk *kept = tdb_local(TDB_LOCAL_CHUNK, create_kept, tdb_free);
    if (!kept)
        return TDB_ENOMEM;
    *values = kept->values;
    if (kept->dtype == tensor->schema.dtype && kept->digest == head->digest &&
        kept->id == tensor->id && kept->version == head->version &&
        tdb_shape_equal(tensor->schema.rank, kept->at, head->at) &&
        kept->cells == head->summary.cells && kept->decoded.first <= wanted.first &&
        wanted.end <= kept->decoded.end)
        return TDB_OK;
    kept->dtype = TDB_AUTO;
    TDB_TRY(decode(tensor, head, &wanted, kept->values));
    kept->dtype = tensor->schema.dtype;
    kept->digest = head->digest;
    kept->id = tensor->id;
    kept->version = head->version;
    memcpy(kept->at, head->at, (size_t)tensor->schema.rank * sizeof *head->at);
    kept->cells = head->summary.cells;
    kept->decoded = wanted;
    return TDB_OK;
}

/* `part` is ascending. It is left counting from the first cell that the chunk stores. */
static tdb_status read_chunk(const tdb_stored *tensor, const int64_t *cell, tdb_region *part,
                             const tdb_window *out)
{
    const int rank = part->rank;
    const size_t size = tdb_dtype_size(tensor->schema.dtype);
    tdb_head head;
    TDB_TRY(tdb_head_get(tensor, cell, &head));

    int64_t extent[TDB_MAX_RANK], inside[TDB_MAX_RANK];
    for (int axis = 0; head.found && axis < rank; axis++) {
        part->start[axis] -= tdb_chunk_corner(tensor, cell, axis) + head.low[axis];
        extent[axis] = head.high[axis] - head.low[axis] + 1;
        inside[axis] = tdb_region_clip(part, axis, 0, extent[axis], NULL);
    }
    int64_t cells = head.found ? tdb_cells(rank, inside) : 0;
    if (cells < tdb_cells(rank, part->count))
        tdb_fill(rank, part->count, size, out, &tensor->schema.fill);
    if (cells == 0)
        return TDB_OK;
    if (cells == head.summary.cells && tdb_window_is_packed(out, rank, extent, size))
        return decode(tensor, &head, NULL, out->data);

    if (cells <= head.summary.cells / SMALL_PART)
        TDB_TRY(tdb_block_blame(tensor, cell, tdb_block_approach(tensor, cell)));
    size_t first = 0, last = 0;
    for (int axis = 0; axis < rank; axis++) {
        first = first * (size_t)extent[axis] + (size_t)part->start[axis];
        last = last * (size_t)extent[axis] +
               (size_t)(part->start[axis] + (inside[axis] - 1) * part->step[axis]);
    }
    char *values;
    tdb_window chunk;
    TDB_TRY(decode_part(tensor, &head, (tdb_span){first, last + 1}, &values));
    tdb_window_packed(&chunk, values, rank, extent, size);
    tdb_window_select(&chunk, part, &chunk);
    tdb_copy(rank, inside, size, out, &chunk);
    return TDB_OK;
}

tdb_status tdb_dense_read(const tdb_stored *tensor, const tdb_region *region, const tdb_window *out)
{
    tdb_region ascending = *region, part;
    tdb_window window = *out, target;
    tdb_chunk_grid grid;
    tdb_region_ascend(&ascending, &window);
    tdb_chunk_grid_init(&grid, tensor, &ascending);
    for (int64_t index = 0; index < grid.pieces; index++) {
        tdb_box piece;
        int64_t cell[TDB_MAX_RANK];
        tdb_chunk_grid_piece(&grid, index, &piece, cell);
        tdb_region_part(&ascending, &piece, &part);
        tdb_window_shift(&window, piece.rank, piece.start, &target);
        tdb_arena_mark mark = tdb_scratch_mark();
        tdb_status status = read_chunk(tensor, cell, &part, &target);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    return TDB_OK;
}

/* The part of an ascending region that a chunk stores, and how many cells that is. */
static int64_t stored_part(const tdb_stored *tensor, const tdb_head *head, const tdb_region *region,
                           tdb_region *part)
{
    const bool in_tail = tdb_in_tail(tensor, head->at);
    tdb_box inside;
    inside.rank = region->rank;
    for (int axis = 0; axis < region->rank; axis++) {
        const int64_t corner = tdb_chunk_corner(tensor, head->at, axis);
        const int64_t low = tdb_max(corner, tdb_zone_start(tensor, in_tail, axis));
        inside.count[axis] =
            tdb_region_clip(region, axis, low, corner + head->high[axis] + 1, &inside.start[axis]);
    }
    const int64_t cells = tdb_cells(inside.rank, inside.count);
    if (cells)
        tdb_region_part(region, &inside, part);
    return cells;
}

/* The summary of the `cells` cells of chunk `cell` that `part` holds, or of more. */
static tdb_status summarize_chunk(const tdb_stored *tensor, const int64_t *cell, int64_t cells,
                                  tdb_summary *summary, bool *exact)
{
    const tdb_schema *schema = &tensor->schema;
    tdb_head head;
    tdb_region whole, stored;
    TDB_TRY(tdb_head_get(tensor, cell, &head));
    if (!head.found) {
        tdb_summary_of_constant(schema->dtype, cells, &schema->fill, summary);
        return TDB_OK;
    }
    *summary = head.summary;
    tdb_chunk_region(tensor, cell, &whole);
    int64_t beyond =
        tdb_cells(whole.rank, whole.count) - stored_part(tensor, &head, &whole, &stored);
    if (beyond > 0) {
        tdb_summary fill;
        tdb_summary_of_constant(schema->dtype, beyond, &schema->fill, &fill);
        tdb_summary_merge(schema->dtype, summary, &fill);
    }
    *exact &= cells == summary->cells;
    return TDB_OK;
}

static bool mostly_absent(const tdb_stored *tensor, const tdb_chunk_grid *chunks)
{
    return chunks->pieces > FEW_CHUNKS && chunks->pieces / 16 > tensor->blocks;
}

bool tdb_dense_mostly_absent(const tdb_stored *tensor, const tdb_region *region)
{
    tdb_region ascending = *region;
    tdb_chunk_grid grid;
    tdb_region_ascend(&ascending, NULL);
    tdb_chunk_grid_init(&grid, tensor, &ascending);
    return mostly_absent(tensor, &grid);
}

static tdb_status summarize_values(const tdb_stored *tensor, const tdb_region *part,
                                   tdb_summary *summary)
{
    const tdb_dtype dtype = tensor->schema.dtype;
    const size_t cells = (size_t)tdb_cells(part->rank, part->count), size = tdb_dtype_size(dtype);
    const tdb_arena_mark mark = tdb_scratch_mark();
    tdb_window values;
    tdb_window_packed(&values, tdb_scratch(cells * size), part->rank, part->count, size);
    const tdb_status status = values.data ? tdb_dense_read(tensor, part, &values) : TDB_ENOMEM;
    if (!status)
        tdb_summarize(dtype, cells, values.data, summary);
    tdb_scratch_release(mark);
    return status;
}

/* Exactly: decoding the chunks that are cut costs far less than visiting all the absent ones. */
static tdb_status summarize_stored_chunks(const tdb_stored *tensor, const tdb_region *region,
                                          tdb_summary *summary, tdb_knowledge *known)
{
    const tdb_schema *schema = &tensor->schema;
    int64_t absent = tdb_cells(region->rank, region->count);
    tdb_head head = {0};
    tdb_summarize(schema->dtype, 0, &schema->fill, summary);
    *known = TDB_KNOWN_EXACTLY;
    for (tdb_seek seek = TDB_SEEK_FROM; seek == TDB_SEEK_FROM || head.found;
         seek = TDB_SEEK_AFTER) {
        tdb_region part;
        TDB_TRY(tdb_head_seek(tensor, head.at, seek, &head));
        const int64_t cells = head.found ? stored_part(tensor, &head, region, &part) : 0;
        if (cells && cells < head.summary.cells)
            TDB_TRY(summarize_values(tensor, &part, &head.summary));
        if (cells)
            tdb_summary_merge(schema->dtype, summary, &head.summary);
        absent -= cells;
    }
    tdb_summary_of_constant(schema->dtype, absent, &schema->fill, &head.summary);
    tdb_summary_merge(schema->dtype, summary, &head.summary);
    return TDB_OK;
}

tdb_status tdb_dense_summarize(const tdb_stored *tensor, const tdb_region *region,
                               tdb_summary *summary, tdb_knowledge *known)
{
    tdb_region ascending = *region;
    tdb_chunk_grid grid;
    bool exact = true;
    tdb_region_ascend(&ascending, NULL);
    tdb_chunk_grid_init(&grid, tensor, &ascending);
    if (mostly_absent(tensor, &grid))
        return summarize_stored_chunks(tensor, &ascending, summary, known);
    for (int64_t index = 0; index < grid.pieces; index++) {
        tdb_box piece;
        int64_t cell[TDB_MAX_RANK];
        tdb_summary next;
        tdb_chunk_grid_piece(&grid, index, &piece, cell);
        TDB_TRY(summarize_chunk(tensor, cell, tdb_cells(piece.rank, piece.count),
                                index ? &next : summary, &exact));
        if (index)
            tdb_summary_merge(tensor->schema.dtype, summary, &next);
    }
    *known = grid.pieces == 0 ? TDB_KNOWN_NOTHING : exact ? TDB_KNOWN_EXACTLY : TDB_KNOWN_RANGE;
    return TDB_OK;
}
