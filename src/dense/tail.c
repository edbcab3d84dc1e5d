/* The tail: its chunks' shape, and folding it into the body. A slice that goes through the tail is
 * encoded twice, however deep the body's chunks are. */
#include "base/error.h"
#include "base/memory.h"
#include "dense/dense.h"

/* A record of CHEAP_BYTES costs a commit little beside its sync, so it may be written again and
 * again. Chunks WIDE times as large make a slice few records. */
enum { CHEAP_BYTES = 16 << 10, WIDE = 16 };

/* The codec decodes about this many cells for any that are read. */
enum { SEGMENT_CELLS = 4096 };

/* A tile is widened for the tail if that has this share of the slices that are read. */
enum { NOTABLE_SHARE = 16 };

static int64_t cheap_bytes(const tdb_job *job)
{
    return tdb_min(CHEAP_BYTES, (int64_t)(job->memory >> 10));
}

static int64_t slice_cells(const tdb_schema *schema, int axis, const int64_t *box)
{
    int64_t cells = 1;
    for (int other = 0; other < schema->rank; other++)
        if (other != axis)
            cells = tdb_times(cells, tdb_min(box[other], schema->shape[other]));
    return cells;
}

static int64_t slice_bytes(const tdb_schema *schema, int axis, const int64_t *box)
{
    return tdb_times(slice_cells(schema, axis, box), (int64_t)tdb_dtype_size(schema->dtype));
}

/* Early axes are widened first, so that the part of each of the body's chunks is one run. */
static void choose_chunks(const tdb_schema *schema, int64_t cheap, tdb_tail *tail)
{
    int64_t *chunks = tail->chunks;
    memcpy(chunks, schema->chunks, sizeof tail->chunks);
    for (int axis = 0; axis < schema->rank; axis++)
        while (axis != tail->axis && chunks[axis] < schema->shape[axis] &&
               chunks[axis] <= TDB_MAX_LENGTH / 2 &&
               slice_bytes(schema, tail->axis, chunks) <= WIDE * cheap / 2)
            chunks[axis] *= 2;
    const int64_t slice = slice_bytes(schema, tail->axis, chunks);
    for (chunks[tail->axis] = 1; 2 * chunks[tail->axis] * slice <= cheap;)
        chunks[tail->axis] *= 2;
}

/* How far an index along `axis` lies into its row of the body's chunks. */
static int64_t into_row(const tdb_stored *tensor, int axis, int64_t index)
{
    return (tensor->origin[axis] + index) % tensor->schema.chunks[axis];
}

bool tdb_is_thin(const tdb_stored *tensor, int axis, int64_t slices)
{
    return slices <= tensor->schema.chunks[axis] / 4;
}

void tdb_tail_open(tdb_stored *tensor, int axis, int64_t start, const tdb_job *job)
{
    const tdb_schema *schema = &tensor->schema;
    const int64_t added = schema->shape[axis] - start, before = into_row(tensor, axis, start);
    const int64_t rewritten =
        tdb_times(tdb_min(before, start) + added, slice_bytes(schema, axis, schema->shape));
    if (!tdb_is_thin(tensor, axis, added) || before + added >= schema->chunks[axis] ||
        rewritten <= cheap_bytes(job))
        return;
    tensor->tail = (tdb_tail){true, axis, start};
    choose_chunks(schema, cheap_bytes(job), &tensor->tail);
}

void tdb_tail_close_if_empty(tdb_stored *tensor)
{
    if (tensor->tail.start >= tensor->schema.shape[tensor->tail.axis])
        tensor->tail = (tdb_tail){0};
}

bool tdb_tail_is_valid(const tdb_stored *tensor)
{
    const tdb_schema *schema = &tensor->schema;
    const tdb_tail *tail = &tensor->tail;
    tdb_schema thin = *schema;
    memcpy(thin.chunks, tail->chunks, sizeof thin.chunks);
    bool valid = !schema->sparse && tail->axis < schema->rank && tail->start >= 0 &&
                 tail->start < schema->shape[tail->axis] && !tdb_dense_check(&thin) &&
                 (schema->shape[tail->axis] - tail->start) / 2 < schema->chunks[tail->axis];
    for (int axis = 0; valid && axis < schema->rank; axis++)
        valid = axis == tail->axis || tail->chunks[axis] % schema->chunks[axis] == 0;
    return valid;
}

static const int64_t first_of_tail[TDB_MAX_RANK] = {TDB_TAIL_MARK};

tdb_status tdb_tail_has_chunks(const tdb_stored *tensor, bool *any)
{
    tdb_head head;
    TDB_TRY(tdb_head_seek(tensor, first_of_tail, TDB_SEEK_FROM, &head));
    *any = head.found;
    return TDB_OK;
}

int64_t tdb_tail_whole_rows(const tdb_stored *tensor)
{
    const int axis = tensor->tail.axis;
    const int64_t length = tensor->schema.shape[axis];
    return tdb_max(length - into_row(tensor, axis, length) - tensor->tail.start, 0);
}

/* Whole chunks of the body, and enough of them that their part of a slice in the tail is a run of
 * about a segment. */
static void widen_for_tail(const tdb_stored *tensor, int64_t most_cells, int64_t *size)
{
    const tdb_schema *schema = &tensor->schema;
    const tdb_tail *tail = &tensor->tail;
    const int64_t depth = tdb_min(size[tail->axis], tdb_max(schema->shape[tail->axis], 1));
    int64_t run = 1;
    for (int axis = schema->rank; axis-- && run < SEGMENT_CELLS;) {
        if (axis == tail->axis)
            continue;
        const int64_t whole = tdb_min(tail->chunks[axis], schema->shape[axis]);
        while (size[axis] < whole && size[axis] < SEGMENT_CELLS / run &&
               tail->chunks[axis] / size[axis] % 2 == 0 &&
               slice_cells(schema, tail->axis, size) <= most_cells / depth / 2)
            size[axis] *= 2;
        if (size[axis] < whole)
            return;
        run *= whole;
    }
}

void tdb_dense_tile(const tdb_stored *tensor, const tdb_region *region, int64_t most_cells,
                    int64_t *size)
{
    const tdb_tail *tail = &tensor->tail;
    tdb_region ascending = *region;
    memcpy(size, tensor->schema.chunks, sizeof tensor->schema.chunks);
    if (!tail->open)
        return;
    tdb_region_ascend(&ascending, NULL);
    const int64_t slices = region->count[tail->axis],
                  in_body = tdb_region_clip(&ascending, tail->axis, 0, tail->start, NULL);
    if (!in_body && slices <= tail->chunks[tail->axis])
        memcpy(size, tail->chunks, sizeof tail->chunks);
    else if (slices - in_body > slices / NOTABLE_SHARE)
        widen_for_tail(tensor, most_cells, size);
}

/* A column is the chunks of the tail that differ only in their place along its axis. */
typedef struct folding {
    const tdb_stored *old;
    tdb_stored *next;
    tdb_region slices;
    tdb_zone columns; /* of the first of those */
    tdb_numbers stored_columns;
    int64_t tile[TDB_MAX_RANK];
} folding;

static tdb_status fold_chunk(const folding *f, const int64_t *cell, const tdb_region *tile,
                             const tdb_window *values)
{
    tdb_chunk_edit edit;
    TDB_TRY(tdb_chunk_edit_begin(&edit, f->next, cell));
    TDB_TRY(values ? tdb_chunk_edit_paste(&edit, tile, values)
                   : tdb_dense_read(f->old, &edit.region, &edit.values));
    edit.loaded = true;
    edit.source = f->old;
    return tdb_chunk_edit_end(&edit);
}

static tdb_status fold_tile(const folding *f, const tdb_region *tile)
{
    const size_t size = tdb_dtype_size(f->old->schema.dtype);
    tdb_zone chunks;
    tdb_window values;
    tdb_zone_init(&chunks, f->next, tile, false);
    const bool several = chunks.grid.pieces > 1;
    if (several) {
        void *room = tdb_scratch((size_t)tdb_cells(tile->rank, tile->count) * size);
        tdb_window_packed(&values, room, tile->rank, tile->count, size);
        TDB_TRY(room ? tdb_dense_read(f->old, tile, &values) : TDB_ENOMEM);
    }
    for (int64_t index = 0; index < chunks.grid.pieces; index++) {
        tdb_box piece;
        int64_t cell[TDB_MAX_RANK];
        tdb_zone_piece(&chunks, index, &piece, cell);
        const tdb_arena_mark mark = tdb_scratch_mark();
        const tdb_status status = fold_chunk(f, cell, tile, several ? &values : NULL);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    return TDB_OK;
}

static tdb_status fold_column(void *context, int64_t index)
{
    const folding *f = context;
    const int axis = f->old->tail.axis;
    tdb_box box;
    tdb_region column, tile;
    tdb_zone tiles;
    tdb_grid_piece(&f->columns.grid, (int64_t)f->stored_columns.items[index], &box, NULL);
    box.count[axis] = f->slices.count[axis];
    tdb_region_part(&f->slices, &box, &column);
    tdb_zone_init(&tiles, f->next, &column, false);
    tdb_grid_init(&tiles.grid, &tiles.cells, f->tile);
    for (int64_t i = 0; i < tiles.grid.pieces; i++) {
        tdb_zone_piece(&tiles, i, &box, NULL);
        tdb_region_part(&column, &box, &tile);
        const tdb_arena_mark mark = tdb_scratch_mark();
        const tdb_status status = fold_tile(f, &tile);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    return TDB_OK;
}

/* Only these are folded, since a vast tensor may have few. */
static tdb_status list_stored_columns(folding *f)
{
    tdb_numbers *columns = &f->stored_columns;
    tdb_head head;
    TDB_TRY(tdb_head_seek(f->old, first_of_tail, TDB_SEEK_FROM, &head));
    while (head.found) {
        int64_t column = 0;
        TDB_TRY(tdb_chunk_check_place(f->old, &head));
        for (int axis = 0; axis < f->slices.rank; axis++)
            if (axis != f->old->tail.axis)
                column = column * f->columns.grid.along[axis] + head.at[axis] -
                         tdb_zone_place(&f->columns, axis, 0);
        if (!TDB_LIST_PUSH(columns, (uint64_t)column))
            return TDB_ENOMEM;
        TDB_TRY(tdb_head_seek(f->old, head.at, TDB_SEEK_AFTER, &head));
    }
    tdb_numbers_sort(columns);
    size_t distinct = 0;
    for (size_t i = 0; i < columns->count; i++)
        if (!distinct || columns->items[i] != columns->items[distinct - 1])
            columns->items[distinct++] = columns->items[i];
    columns->count = distinct;
    return TDB_OK;
}

static tdb_status fold_columns(folding *f, tdb_job *job)
{
    const tdb_schema *schema = &f->old->schema;
    const int axis = f->old->tail.axis;
    const int64_t size = (int64_t)tdb_dtype_size(schema->dtype), start = f->old->tail.start;
    tdb_region_whole(&f->slices, schema->rank, schema->shape);
    f->slices.start[axis] = start;
    f->slices.count[axis] = 1;
    tdb_zone_init(&f->columns, f->old, &f->slices, true);
    TDB_TRY(list_stored_columns(f));

    /* The row that the body ends in is written again with them. */
    f->slices.start[axis] = tdb_max(start - into_row(f->old, axis, start), 0);
    f->slices.count[axis] = f->next->tail.start - f->slices.start[axis];
    memcpy(f->tile, schema->chunks, sizeof f->tile);
    widen_for_tail(f->old, tdb_job_share(job, TDB_SHARE_WORKERS) / job->threads / size, f->tile);
    const int64_t tile_bytes = tdb_times(slice_bytes(schema, axis, f->tile),
                                         tdb_min(f->tile[axis], f->slices.count[axis]));
    return tdb_job_run(job,
                       &(tdb_tasks){fold_column, f, (int64_t)f->stored_columns.count, "writing", 0,
                                    tile_bytes + tdb_chunk_edit_memory(f->next)});
}

tdb_status tdb_tail_fold(tdb_stored *tensor, int64_t slices, tdb_job *job)
{
    const tdb_stored old = *tensor;
    folding f = {&old, tensor};
    tensor->tail.start += slices;
    tdb_status status = fold_columns(&f, job);
    tdb_free(f.stored_columns.items);
    if (!status)
        status = tdb_chunks_erase_dead(tensor, first_of_tail, job);
    tdb_tail_close_if_empty(tensor);
    return status;
}
