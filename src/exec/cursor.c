/* Handing out a dense result block by block. Each block is computed on all threads. */
#include "exec/stream.h"

/* How often a chunk may be read over, to keep row-major order, before a spool is the better way. */
enum { MOST_WASTE = 16, COMFORTABLE_BLOCK = 8 << 20 };

struct tdb_cursor {
    tdb_plan plan;
    tdb_expr *root;
    uint64_t clock;
    tdb_stream *stream;
    tdb_tiling tiling;
    int64_t next;
    char *buffer;
    tdb_box box;
    tdb_window window;
    tdb_block block;
};

/* Whole rows, as many as fit. Returns how many times that reads each grain. */
static int64_t row_major_size(const tdb_stream *stream, int64_t cells, int64_t *size)
{
    int64_t waste = 1;
    for (int axis = stream->rank; axis--;) {
        int64_t grain = stream->grain.size[axis], length = tdb_max(stream->shape[axis], 1);
        if (cells >= length) {
            size[axis] = length + grain;
            cells /= length;
            continue;
        }
        size[axis] = cells >= grain ? cells / grain * grain : cells;
        waste = tdb_times(waste, tdb_ceil_div(tdb_min(grain, length), size[axis]));
        cells = 1;
    }
    return stream->grain.strict ? waste : 1;
}

static tdb_status choose_blocks(tdb_cursor *cursor, tdb_order order, int64_t *size)
{
    tdb_stream **stream = &cursor->stream;
    int64_t element = (int64_t)(*stream)->size;
    int64_t most = tdb_max(tdb_job_share(cursor->plan.job, TDB_SHARE_BLOCK) / element, 1);
    int64_t comfortable = tdb_min(most, COMFORTABLE_BLOCK / element);
    if (order == TDB_ANY_ORDER) {
        tdb_stream_tile(*stream, size);
        tdb_tile_grow((*stream)->rank, (*stream)->shape, tdb_all_axes((*stream)->rank), comfortable,
                      size);
    } else if (row_major_size(*stream, comfortable, size) > 1 &&
               row_major_size(*stream, most, size) > MOST_WASTE) {
        TDB_TRY(tdb_spool(stream));
        row_major_size(*stream, comfortable, size);
    }
    return TDB_OK;
}

static tdb_status start(tdb_cursor *cursor, tdb_expr *x, tdb_order order)
{
    int64_t size[TDB_MAX_RANK];
    TDB_TRY(tdb_plan_open(&cursor->plan, x));
    cursor->root = x;
    cursor->clock = x->txn->clock;
    TDB_TRY(tdb_plan_stream(&cursor->plan, x, NULL, &cursor->stream));
    TDB_TRY(choose_blocks(cursor, order, size));
    TDB_TRY(tdb_plan_prepare(&cursor->plan));
    tdb_box_whole(&cursor->box, x->rank, x->shape);
    tdb_tiling_init(&cursor->tiling, &cursor->box, size, cursor->stream->grain.phase);
    cursor->buffer =
        tdb_alloc((size_t)tdb_tile_cells(x->rank, x->shape, size) * cursor->stream->size);
    return cursor->buffer ? TDB_OK : TDB_ENOMEM;
}

tdb_status tdb_blocks(tdb_expr *x, tdb_order order, tdb_cursor **cursor)
{
    if (!(*cursor = tdb_alloc_zero(sizeof **cursor)))
        return TDB_ENOMEM;
    tdb_status status = start(*cursor, x, order);
    if (status) {
        tdb_cursor_close(*cursor);
        *cursor = NULL;
    }
    return status;
}

tdb_status tdb_next_block(tdb_cursor *cursor, const tdb_block **block)
{
    const tdb_stream *stream = cursor->stream;
    const tdb_box *box = &cursor->box;
    tdb_txn *txn = cursor->plan.txn;
    *block = NULL;
    TDB_TRY(tdb_txn_status(txn));
    if (txn->clock != cursor->clock)
        TDB_TRY(tdb_expr_check_unwritten(cursor->root, cursor->clock));
    if (cursor->next == cursor->tiling.grid.pieces)
        return TDB_OK;
    tdb_tiling_tile(&cursor->tiling, cursor->next, &cursor->box, NULL, NULL);
    tdb_window_packed(&cursor->window, cursor->buffer, box->rank, box->count, stream->size);
    tdb_job_span(&txn->job, cursor->next, cursor->tiling.grid.pieces);
    tdb_status status = tdb_stream_evaluate(stream, box, &cursor->window);
    tdb_job_span(&txn->job, 0, 1);
    TDB_TRY(status);
    cursor->next++;
    cursor->block = (tdb_block){
        box->start, {cursor->buffer, stream->dtype, box->rank, box->count, cursor->window.stride}};
    *block = &cursor->block;
    return TDB_OK;
}

void tdb_cursor_close(tdb_cursor *cursor)
{
    if (!cursor)
        return;
    tdb_plan_close(&cursor->plan);
    tdb_free(cursor->buffer);
    tdb_free(cursor);
}
