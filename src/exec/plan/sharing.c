/* Computing a tile once for all the streams that read it. Whoever reads several streams at one box
 * sets aside room for those that they have in common, and the first read of each fills it. So a
 * tile that summaries answer for is still never decoded. */
#include "exec/plan/passes.h"

static tdb_status visit(tdb_stream *stream, uint64_t walk, tdb_tile_source_fn *found, void *context)
{
    if (stream->memory)
        return TDB_OK;
    const bool again = stream->visited == walk;
    stream->visited = walk;
    TDB_TRY(found(context, stream, again));
    for (int i = 0; !again && i < stream->tilewise; i++)
        TDB_TRY(visit(stream->inputs[i], walk, found, context));
    return TDB_OK;
}

tdb_status tdb_each_tile_source(int count, tdb_stream *const *streams, tdb_tile_source_fn *found,
                                void *context)
{
    const uint64_t walk = ++streams[0]->plan->walks;
    for (int i = 0; i < count; i++)
        TDB_TRY(visit(streams[i], walk, found, context));
    return TDB_OK;
}

static tdb_status note_shared(void *context, tdb_stream *stream, bool again)
{
    tdb_sharing *sharing = context;
    for (const tdb_shared *known = sharing->first; again && known; known = known->next)
        again = known->stream != stream;
    if (!again)
        return TDB_OK;
    if (!(sharing->first = tdb_arena_copy(
              &stream->plan->arena, &(tdb_shared){stream, sharing->first}, sizeof(tdb_shared))))
        return TDB_ENOMEM;
    stream->shared = true;
    sharing->cell_bytes += (int64_t)stream->size;
    return TDB_OK;
}

tdb_status tdb_sharing_find(int count, tdb_stream *const *streams, tdb_sharing *sharing)
{
    *sharing = (tdb_sharing){0};
    return count > 1 ? tdb_each_tile_source(count, streams, note_shared, sharing) : TDB_OK;
}

/* The calling thread's, innermost first. */
typedef struct slot {
    const tdb_stream *stream;
    const tdb_box *box;
    char *values;
    bool filled;
    struct slot *outer;
} slot;

static _Thread_local slot *slots;

static slot *find_slot(const tdb_stream *stream, const tdb_box *box)
{
    slot *s = slots;
    while (s && !(s->stream == stream && tdb_shape_equal(box->rank, s->box->start, box->start) &&
                  tdb_shape_equal(box->rank, s->box->count, box->count)))
        s = s->outer;
    return s;
}

static tdb_status add_slots(const tdb_sharing *sharing, const tdb_box *box)
{
    const size_t cells = (size_t)tdb_cells(box->rank, box->count);
    for (const tdb_shared *shared = sharing->first; shared; shared = shared->next) {
        if (find_slot(shared->stream, box))
            continue;
        slot *s = tdb_scratch(sizeof *s);
        char *values = tdb_scratch(cells * shared->stream->size);
        if (!s || !values)
            return TDB_ENOMEM;
        *s = (slot){shared->stream, box, values, false, slots};
        slots = s;
    }
    return TDB_OK;
}

tdb_status tdb_with_shared_tiles(const tdb_sharing *sharing, const tdb_box *box,
                                 tdb_status (*use)(void *context, const tdb_box *box),
                                 void *context)
{
    if (!sharing->first)
        return use(context, box);
    slot *const outer = slots;
    tdb_status status = add_slots(sharing, box);
    if (!status)
        status = use(context, box);
    slots = outer;
    return status;
}

tdb_status tdb_shared_tile(const tdb_stream *stream, const tdb_box *box, char **values)
{
    slot *s = find_slot(stream, box);
    *values = s ? s->values : NULL;
    if (!s || s->filled)
        return TDB_OK;
    tdb_window window;
    tdb_window_packed(&window, s->values, box->rank, box->count, stream->size);
    TDB_TRY_IN_SCRATCH(stream->class->read(stream, box, &window));
    s->filled = true;
    return TDB_OK;
}
