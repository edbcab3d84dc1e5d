/* Streaming into a dense tensor. A task takes a group of whole chunks, so each is encoded once. */
#include "base/file.h"
#include "base/text.h"
#include "exec/write/write.h"

typedef struct writer {
    tdb_stored *tensor;
    const tdb_region *region;
    tdb_stream *stream;
    int64_t group[2][TDB_MAX_RANK]; /* multiples of the chunks of the body, and of the tail */
    tdb_chunk_grid groups;
} writer;

static tdb_status write_chunk(const writer *s, const tdb_region *part, const tdb_window *values,
                              const int64_t *cell)
{
    tdb_chunk_edit edit;
    TDB_TRY(tdb_chunk_edit_begin(&edit, s->tensor, cell));
    TDB_TRY(tdb_chunk_edit_paste(&edit, part, values));
    return tdb_chunk_edit_end(&edit);
}

static tdb_status write_group(const writer *s, const tdb_box *box)
{
    tdb_box piece;
    tdb_region part, whole_chunk;
    tdb_window values;
    tdb_chunk_grid chunks;
    int64_t cell[TDB_MAX_RANK];
    tdb_region_part(s->region, box, &part);
    TDB_TRY(tdb_stream_fetch(s->stream, box, &values.data));
    tdb_window_packed(&values, values.data, box->rank, box->count, s->stream->size);

    tdb_chunk_grid_init(&chunks, s->tensor, &part);
    for (int64_t i = 0; i < chunks.pieces; i++) {
        tdb_chunk_grid_piece(&chunks, i, &piece, cell);
        tdb_chunk_region(s->tensor, cell, &whole_chunk);
        if (tdb_region_equal(&part, &whole_chunk))
            return tdb_chunk_write(s->tensor, cell, values.data);
        TDB_TRY_IN_SCRATCH(write_chunk(s, &part, &values, cell));
    }
    return TDB_OK;
}

static tdb_status group_zone(tdb_plan *plan, writer *s, tdb_zone *zone)
{
    const tdb_region *region = s->region;
    const int64_t *chunks = zone->chunks;
    int64_t *group = s->group[zone->in_tail];
    tdb_chunking own = {.strict = true};
    for (int axis = 0; axis < region->rank; axis++)
        tdb_chunking_set(&own, axis, chunks[axis], s->tensor->origin[axis], region->start[axis],
                         region->step[axis], region->count[axis]);
    tdb_chunking both = own;
    TDB_TRY(tdb_chunking_merge(plan, &both, region->rank, region->count, tdb_all_axes(region->rank),
                               1, &s->stream));
    if (16 * tdb_tile_cells(region->rank, region->count, both.size) <=
        plan->tile_cells / s->stream->weight)
        tdb_tile_grow(region->rank, region->count, tdb_all_axes(region->rank), plan->tile_cells / 8,
                      both.size);
    for (int axis = 0; axis < region->rank; axis++)
        group[axis] = tdb_min(
            tdb_times(chunks[axis], tdb_ceil_div(both.size[axis], own.size[axis])), TDB_MAX_LENGTH);
    tdb_grid_init(&zone->grid, &zone->cells, group);
    return TDB_OK;
}

static tdb_status choose_groups(tdb_plan *plan, writer *s)
{
    tdb_zone *body = &s->groups.body, *tail = &s->groups.tail;
    tdb_chunk_grid_init(&s->groups, s->tensor, s->region);
    if (body->grid.pieces || !tail->grid.pieces)
        TDB_TRY(group_zone(plan, s, body));
    if (tail->grid.pieces)
        TDB_TRY(group_zone(plan, s, tail));
    s->groups.pieces = body->grid.pieces + tail->grid.pieces;
    return TDB_OK;
}

tdb_status tdb_check_disk(const tdb_plan *plan, const tdb_expr *x, double least_bytes)
{
    enum { WORTH_ASKING = 1 << 20 };
    const double room =
        least_bytes < WORTH_ASKING ? least_bytes : tdb_room_in(plan->job->directory);
    return least_bytes <= room
               ? TDB_OK
               : tdb_error_suffix(tdb_refuse_dense(x->dtype, x->rank, x->shape),
                                  " (the disk has %s free)", tdb_size_format(room).text);
}

static tdb_status write_task(void *context, int64_t index)
{
    tdb_box box;
    tdb_chunk_grid_piece(&((const writer *)context)->groups, index, &box, NULL);
    return write_group(context, &box);
}

static tdb_status write_groups(const tdb_write *write)
{
    writer *s = write->planned;
    const int64_t cells = tdb_max(tdb_tile_cells(s->region->rank, s->region->count, s->group[0]),
                                  tdb_tile_cells(s->region->rank, s->region->count, s->group[1]));
    return tdb_job_run(
        s->stream->plan->job,
        &(tdb_tasks){write_task, s, s->groups.pieces, "writing", tdb_stream_bytes(s->stream),
                     tdb_stream_memory(s->stream, cells) + tdb_chunk_edit_memory(s->tensor)});
}

typedef struct writing_output {
    tdb_output output;
    const writer *writer;
} writing_output;

static tdb_status take_group(const tdb_stream *stream, void *unused, const tdb_box *box)
{
    (void)unused;
    return write_group(((const writing_output *)stream)->writer, box);
}

static tdb_status add_sink(const writer *s)
{
    static const tdb_sink_class class = {"writing", take_group};
    writing_output *o = tdb_output_create(&class, sizeof *o, s->stream);
    if (!o)
        return TDB_ENOMEM;
    o->writer = s;
    memcpy(o->output.sink.tile, s->group[0], sizeof s->group[0]);
    for (int axis = 0; axis < s->region->rank; axis++)
        o->output.sink.phase[axis] = s->tensor->origin[axis] % s->group[0][axis];
    o->output.sink.scratch = tdb_chunk_edit_memory(s->tensor);
    return TDB_OK;
}

tdb_status tdb_plan_dense_write(tdb_plan *plan, tdb_write *write, bool in_pass)
{
    tdb_expr *x = write->values;
    writer *s = write->planned = tdb_arena_zero(&plan->arena, sizeof *s);
    if (!s)
        return TDB_ENOMEM;
    s->tensor = &write->next->stored;
    s->region = write->region;
    TDB_TRY(tdb_plan_stream(plan, x, NULL, &s->stream));
    /* How well it will compress is not known, but a hopeless result need not fill the disk. */
    TDB_TRY(tdb_check_disk(plan, x, (double)tdb_expr_bytes(x) / (plan->densifies ? 10 : 1000)));
    TDB_TRY(choose_groups(plan, s));
    in_pass &= !s->tensor->tail.open; /* since a pass has tiles of one shape */
    write->finish = in_pass ? NULL : write_groups;
    return in_pass ? add_sink(s) : TDB_OK;
}
