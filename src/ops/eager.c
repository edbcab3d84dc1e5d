#include "ops/eager.h"

void tdb_eager_declare(tdb_eager_stream *eager)
{
    tdb_stream *stream = &eager->base;
    tdb_window_packed(&eager->window, NULL, stream->rank, stream->shape, stream->size);
    stream->memory = &eager->window;
    stream->weight = stream->fanout = 1;
    stream->cell_bytes = stream->own_bytes = 0;
}

tdb_status tdb_eager_allocate(tdb_eager_stream *eager, int64_t bytes)
{
    TDB_TRY(tdb_spill_create(eager->base.plan->job, bytes, &eager->spill));
    eager->window.data = eager->spill.data;
    return TDB_OK;
}

tdb_status tdb_eager_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_window from;
    tdb_window_shift(stream->memory, box->rank, box->start, &from);
    tdb_copy(box->rank, box->count, stream->size, out, &from);
    return TDB_OK;
}

void tdb_eager_release(tdb_stream *stream)
{
    tdb_spill_free(&((tdb_eager_stream *)stream)->spill);
}
