#include "ops/held.h"

void tdb_held_declare(tdb_held_stream *held)
{
    tdb_stream *stream = &held->base;
    tdb_window_packed(&held->window, NULL, stream->rank, stream->shape, stream->size);
    stream->memory = &held->window;
    stream->weight = stream->fanout = 1;
    stream->cell_bytes = stream->own_bytes = 0;
}

tdb_status tdb_held_allocate(tdb_held_stream *held, int64_t bytes)
{
    TDB_TRY(tdb_spill_create(held->base.plan->job, bytes, &held->spill));
    held->window.data = held->spill.data;
    return TDB_OK;
}

tdb_status tdb_held_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    tdb_window from;
    tdb_window_shift(stream->memory, box->rank, box->start, &from);
    tdb_copy(box->rank, box->count, stream->size, out, &from);
    return TDB_OK;
}

void tdb_held_release(tdb_stream *stream)
{
    tdb_spill_free(&((tdb_held_stream *)stream)->spill);
}
