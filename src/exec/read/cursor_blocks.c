/* Handing out a dense result block by block. Each block is computed on all threads. */
#include "exec/read/cursor.h"

/* How often a chunk may be read over, to keep row-major order, before materializing is better. */
enum { MOST_WASTE = 16, COMFORTABLE_BLOCK = 8 << 20 };

typedef struct block_cursor {
    tdb_cursor base;
    tdb_stream *stream;
    tdb_tiling tiling;
    int64_t next;
    char *buffer;
    tdb_box box;
    tdb_window window;
    tdb_block block;
} block_cursor;

/* Whole rows, as many as fit. Returns how many times that reads each chunk. */
static int64_t row_major_size(const tdb_stream *stream, int64_t cells, int64_t *size)
{
    int64_t waste = 1;
    for (int axis = stream->rank; axis--;) {
        int64_t chunk = stream->chunking.size[axis], length = tdb_max(stream->shape[axis], 1);
        if (cells >= length) {
            size[axis] = length + chunk;
            cells /= length;
            continue;
        }
        size[axis] = cells >= chunk ? cells / chunk * chunk : cells;
        waste = tdb_times(waste, tdb_ceil_div(tdb_min(chunk, length), size[axis]));
        cells = 1;
    }
    return stream->chunking.strict ? waste : 1;
}

static tdb_status choose_blocks(block_cursor *cursor, tdb_order order, int64_t *size)
{
    tdb_stream **stream = &cursor->stream;
    int64_t element = (int64_t)(*stream)->size;
    int64_t most = tdb_max(tdb_job_share(cursor->base.plan.job, TDB_SHARE_BLOCK) / element, 1);
    int64_t comfortable = tdb_min(most, COMFORTABLE_BLOCK / element);
    if (order == TDB_ORDER_ANY) {
        tdb_stream_tile(*stream, size);
        tdb_tile_grow((*stream)->rank, (*stream)->shape, tdb_all_axes((*stream)->rank), comfortable,
                      size);
    } else if (row_major_size(*stream, comfortable, size) > 1 &&
               row_major_size(*stream, most, size) > MOST_WASTE) {
        TDB_TRY(tdb_materialize(stream));
        row_major_size(*stream, comfortable, size);
    }
    return TDB_OK;
}

static tdb_status start(tdb_cursor *cursor, const void *order)
{
    block_cursor *c = (block_cursor *)cursor;
    tdb_expr *x = cursor->root;
    int64_t size[TDB_MAX_RANK];
    TDB_TRY(tdb_plan_stream(&cursor->plan, x, NULL, &c->stream));
    TDB_TRY(choose_blocks(c, *(const tdb_order *)order, size));
    TDB_TRY(tdb_plan_prepare(&cursor->plan));
    tdb_box_whole(&c->box, x->rank, x->shape);
    tdb_tiling_init(&c->tiling, &c->box, size, c->stream->chunking.phase);
    c->buffer = tdb_alloc_large((size_t)tdb_tile_cells(x->rank, x->shape, size) * c->stream->size);
    return c->buffer ? TDB_OK : TDB_ENOMEM;
}

static void release(tdb_cursor *cursor)
{
    tdb_free(((block_cursor *)cursor)->buffer);
}

tdb_status tdb_cursor_blocks(tdb_expr *x, tdb_order order, tdb_cursor **cursor)
{
    return tdb_cursor_open(x, sizeof(block_cursor), release, start, &order, cursor);
}

tdb_status tdb_cursor_next_block(tdb_cursor *cursor, const tdb_block **block)
{
    block_cursor *c = (block_cursor *)cursor;
    *block = NULL;
    TDB_TRY(tdb_cursor_check(cursor, release));
    if (c->next == c->tiling.grid.pieces)
        return TDB_OK;
    const tdb_box *box = &c->box;
    tdb_tiling_tile(&c->tiling, c->next, &c->box, NULL, NULL);
    tdb_window_packed(&c->window, c->buffer, box->rank, box->count, c->stream->size);
    TDB_TRY(tdb_plan_resume(&cursor->plan));
    tdb_job_round(cursor->plan.job, c->next, c->tiling.grid.pieces);
    tdb_status status = tdb_stream_evaluate(c->stream, box, &c->window);
    tdb_job_round(cursor->plan.job, 0, 1);
    TDB_TRY(tdb_plan_pause(&cursor->plan, status));
    c->next++;
    c->block = (tdb_block){box->start,
                           {c->buffer, c->stream->dtype, box->rank, box->count, c->window.stride}};
    *block = &c->block;
    return TDB_OK;
}
