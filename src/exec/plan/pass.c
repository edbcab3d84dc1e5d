#include "exec/plan/pass.h"

#include "exec/plan/bands.h"
#include "exec/plan/foresee.h"

enum { FEW_TASKS = 4, ENOUGH_TASKS = 256 };

static const tdb_stream *input_of(const tdb_pass *pass)
{
    return pass->sinks[0]->inputs[0];
}

static const tdb_sorted *entries_of(const tdb_pass *pass)
{
    return tdb_stream_is_sparse(input_of(pass)) ? tdb_entry_input(pass->sinks[0], 0)->sorted : NULL;
}

static int64_t first_range(const tdb_pass *pass, int64_t task)
{
    return tdb_sorted_ranges(entries_of(pass)) * task / pass->tasks;
}

static const int64_t *bound_of(const tdb_pass *pass, int64_t task)
{
    return tdb_sorted_bound(entries_of(pass), first_range(pass, task));
}

void tdb_pass_box(const tdb_pass *pass, int64_t task, tdb_box *box)
{
    const tdb_stream *input = input_of(pass);
    if (!tdb_stream_is_sparse(input)) {
        tdb_tiling_tile(&pass->boxes, task, box, NULL, NULL);
        return;
    }
    const int64_t *low = bound_of(pass, task), *high = bound_of(pass, task + 1);
    tdb_box_whole(box, input->rank, input->shape);
    for (int axis = 0; axis < box->rank && (!axis || box->count[axis - 1] == 1); axis++) {
        box->start[axis] = low ? low[axis] : 0;
        box->count[axis] = (high ? high[axis] + 1 : input->shape[axis]) - box->start[axis];
    }
}

int64_t tdb_pass_reach(const tdb_pass *pass, tdb_axes reduced, tdb_axes ordered,
                       const int64_t *shape)
{
    const tdb_stream *input = input_of(pass);
    int64_t outputs = 1;
    if (!tdb_stream_is_sparse(input)) {
        for (int axis = 0; axis < input->rank; axis++) {
            const int64_t pieces = tdb_has_axis(reduced, axis) ? pass->boxes.grid.along[axis] : 1;
            outputs = tdb_times(outputs, pieces && tdb_has_axis(ordered, axis)
                                             ? shape[axis] + pieces - 1
                                             : tdb_times(shape[axis], pieces));
        }
        return outputs;
    }
    outputs = tdb_cells(input->rank, shape);
    /* Neighbouring tasks share one slice of the first axis that is longer than 1. */
    int axis = 0;
    while (axis + 1 < input->rank && input->shape[axis] == 1)
        axis++;
    const int64_t shared = tdb_has_axis(reduced & ~ordered, axis) ? outputs : outputs / shape[axis];
    return tdb_plus(outputs, tdb_times(shared, pass->tasks - 1));
}

/* ---- Cutting: into as many tasks as the sinks' partial results leave room for ---- */

static int64_t work_of(const tdb_pass *pass)
{
    const tdb_stream *input = input_of(pass);
    return entries_of(pass) ? tdb_times(((const tdb_entry_stream *)input)->estimate,
                                        (int64_t)(8 * (size_t)input->rank + input->size))
                            : tdb_stream_work(input, tdb_cells(input->rank, input->shape));
}

static tdb_footprint footprint_of(const tdb_pass *pass)
{
    tdb_footprint sum = {0};
    for (int i = 0; i < pass->count; i++) {
        const tdb_footprint own = tdb_stream_footprint(pass->sinks[i]);
        sum.kept = tdb_plus(sum.kept, own.kept);
        sum.transient = tdb_plus(sum.transient, own.transient);
    }
    return sum;
}

/* Give each task that many tiles along each axis. Returns the bytes of partial results. */
static int64_t try_boxes(tdb_pass *pass, const int64_t *tiles)
{
    const tdb_stream *input = input_of(pass);
    const tdb_sink *sink = pass->sinks[0]->sink;
    int64_t size[TDB_MAX_RANK];
    tdb_box whole;
    tdb_box_whole(&whole, input->rank, input->shape);
    for (int axis = 0; axis < input->rank; axis++)
        size[axis] = tdb_times(sink->tile[axis], tiles[axis]);
    tdb_tiling_init(&pass->boxes, &whole, size, sink->phase);
    pass->tasks = pass->boxes.grid.pieces;
    return footprint_of(pass).transient;
}

/* Neighbours along the last axis lie together in the file, and from a server come as one. */
static int64_t least_tiles(const tdb_stream *input, int axis)
{
    enum { ONE_REQUEST = 16 };
    return input->plan->is_remote && axis == input->rank - 1 ? ONE_REQUEST : 1;
}

/* An axis that no sink reduces is cut at every tile, for nothing. Then tasks are halved along
 * whichever other axis costs least, while clearing and merging stay cheap beside the work. */
static void cut_boxes(tdb_pass *pass)
{
    enum { SINKS_WITH_OWN_ROOM = 4, WORK_PER_BYTE = 4 };
    const tdb_stream *input = input_of(pass);
    const tdb_sink *sink = pass->sinks[0]->sink;
    tdb_axes reduced = 0;
    int64_t tiles[TDB_MAX_RANK];
    for (int i = 0; i < pass->count; i++)
        reduced |= pass->sinks[i]->sink->reduced;
    for (int axis = 0; axis < input->rank; axis++)
        tiles[axis] =
            tdb_has_axis(reduced, axis)
                ? tdb_max(tdb_ceil_div(input->shape[axis] + sink->phase[axis], sink->tile[axis]), 1)
                : least_tiles(input, axis);
    const int64_t each = tdb_min(tdb_job_share(input->plan->job, TDB_SHARE_BLOCK) / 4,
                                 work_of(pass) / WORK_PER_BYTE);
    const int64_t room =
        tdb_plus(try_boxes(pass, tiles), each * tdb_min(pass->count, SINKS_WITH_OWN_ROOM));
    for (int best = 0; best >= 0 && pass->tasks <= ENOUGH_TASKS / 2; try_boxes(pass, tiles)) {
        /* The first few tasks are worth whatever memory there is. */
        const int64_t spare =
            tdb_job_share(input->plan->job, TDB_SHARE_SPILLS) - footprint_of(pass).kept;
        int64_t least = tdb_plus(pass->tasks < FEW_TASKS ? tdb_max(room, spare) : room, 1);
        best = -1;
        for (int axis = 0; axis < input->rank; axis++) {
            const int64_t before = tiles[axis];
            tiles[axis] = tdb_ceil_div(before, 2);
            const int64_t bytes =
                before > least_tiles(input, axis) ? try_boxes(pass, tiles) : least;
            best = bytes < least ? axis : best;
            least = tdb_min(bytes, least);
            tiles[axis] = before;
        }
        if (best >= 0)
            tiles[best] = tdb_ceil_div(tiles[best], 2);
    }
}

static int64_t most_tasks(tdb_pass *pass, int64_t most, int64_t room)
{
    for (pass->tasks = most; pass->tasks > 1 && footprint_of(pass).transient > room;)
        pass->tasks /= 2;
    return pass->tasks;
}

/* Each state is started and merged, which must stay cheap beside the entries. The first few tasks
 * are worth more: even a temporary file, or if they fit memory, states that outnumber the entries.
 */
static void cut_ranges(tdb_pass *pass)
{
    enum { ENTRIES_PER_BYTE = 4, BYTES_PER_ENTRY_OF_FEW = 2 };
    const tdb_entry_stream *input = tdb_entry_input(pass->sinks[0], 0);
    const int64_t entries = tdb_times(input->estimate, pass->count);
    pass->tasks = 2;
    const tdb_footprint of_two = footprint_of(pass);
    const int64_t spare = tdb_job_share(input->base.plan->job, TDB_SHARE_SPILLS) - of_two.kept;
    const int64_t many = most_tasks(pass, ENOUGH_TASKS, tdb_min(entries / ENTRIES_PER_BYTE, spare));
    const int64_t few = most_tasks(pass, FEW_TASKS, tdb_times(entries, BYTES_PER_ENTRY_OF_FEW));
    pass->tasks = tdb_max(tdb_max(many, few), of_two.transient <= spare ? 2 : 1);
}

tdb_status tdb_pass_plan(tdb_pass *pass)
{
    tdb_stream *inputs[TDB_MOST_SINKS];
    if (tdb_stream_is_sparse(input_of(pass))) {
        cut_ranges(pass);
        return TDB_OK;
    }
    cut_boxes(pass);
    for (int i = 0; i < pass->count; i++)
        inputs[i] = pass->sinks[i]->inputs[0];
    return tdb_sharing_find(pass->count, inputs, &pass->sharing);
}

int64_t tdb_pass_task_memory(const tdb_pass *pass)
{
    int64_t own = 0;
    for (int i = 0; i < pass->count; i++)
        own += pass->sinks[i]->sink->scratch;
    if (entries_of(pass))
        return tdb_sorted_memory(entries_of(pass)) + own;
    const tdb_stream *first = input_of(pass);
    const int64_t cells = tdb_tile_cells(first->rank, first->shape, pass->sinks[0]->sink->tile);
    int64_t reading = 0;
    for (int i = 0; i < pass->count; i++)
        reading = tdb_max(reading, tdb_stream_memory(pass->sinks[i]->inputs[0], cells));
    return reading + cells * pass->sharing.cell_bytes + own;
}

/* ---- Running ---- */

typedef struct task {
    const tdb_pass *pass;
    void *states[TDB_MOST_SINKS];
} task;

static tdb_status give_entries(void *context, const tdb_columns *entries)
{
    const task *t = context;
    for (int i = 0; i < t->pass->count; i++) {
        const tdb_stream *stream = t->pass->sinks[i];
        TDB_TRY_IN_SCRATCH(stream->sink->class->take_entries(stream, t->states[i], entries));
    }
    return TDB_OK;
}

static tdb_status give_tile(void *context, const tdb_box *tile)
{
    const task *t = context;
    for (int i = 0; i < t->pass->count; i++) {
        const tdb_stream *stream = t->pass->sinks[i];
        TDB_TRY_IN_SCRATCH(stream->sink->class->take_tile(stream, t->states[i], tile));
    }
    return TDB_OK;
}

static tdb_status give_tiles(task *t, int64_t index)
{
    const tdb_sink *sink = t->pass->sinks[0]->sink;
    tdb_box box;
    tdb_tiling tiles;
    tdb_pass_box(t->pass, index, &box);
    tdb_tiling_init(&tiles, &box, sink->tile, sink->phase);
    for (int64_t tile = 0; tile < tiles.grid.pieces; tile++) {
        tdb_tiling_tile(&tiles, tile, &box, NULL, NULL);
        if (t->pass->sharing.first)
            TDB_TRY_IN_SCRATCH(tdb_with_shared_tiles(&t->pass->sharing, &box, give_tile, t));
        else
            TDB_TRY(give_tile(t, &box));
    }
    return TDB_OK;
}

static tdb_status give_ranges(task *t, int64_t index)
{
    const tdb_pass *pass = t->pass;
    return pass->in_bands ? tdb_each_band(input_of(pass)->plan->job, entries_of(pass),
                                          first_range(pass, index), first_range(pass, index + 1),
                                          give_entries, t)
                          : tdb_sorted_each(entries_of(pass), bound_of(pass, index),
                                            bound_of(pass, index + 1), give_entries, t);
}

static tdb_status run_task(void *context, int64_t index)
{
    const tdb_pass *pass = context;
    task t = {pass};
    for (int i = 0; i < pass->count; i++)
        if (pass->sinks[i]->sink->class->open)
            TDB_TRY(pass->sinks[i]->sink->class->open(pass->sinks[i], index, &t.states[i]));
    TDB_TRY((entries_of(pass) ? give_ranges : give_tiles)(&t, index));
    for (int i = 0; i < pass->count; i++)
        if (pass->sinks[i]->sink->class->close)
            TDB_TRY_IN_SCRATCH(pass->sinks[i]->sink->class->close(pass->sinks[i], t.states[i]));
    return TDB_OK;
}

/* A scan of pages has told of them all by now. */
static tdb_status foresee_task(void *context, int64_t index, tdb_foresight sight)
{
    const tdb_pass *pass = context;
    tdb_box box;
    if (entries_of(pass))
        return TDB_OK;
    tdb_pass_box(pass, index, &box);
    return tdb_sink_foresee(pass->count, pass->sinks, &box, sight);
}

static bool suits_bands(const tdb_pass *pass)
{
    const tdb_stream *input = input_of(pass);
    bool suits = entries_of(pass) && tdb_bands_pay(input->plan->job, entries_of(pass), pass->tasks);
    for (int i = 0; suits && i < pass->count; i++) {
        const tdb_sink *sink = pass->sinks[i]->sink;
        suits = sink->class->takes_bands && !tdb_has_axis(sink->reduced, input->rank - 1);
    }
    return suits;
}

static tdb_status run_tasks(tdb_pass *pass)
{
    if (!(pass->in_bands = suits_bands(pass)))
        return tdb_plan_run(input_of(pass)->plan,
                            &(tdb_tasks){run_task, pass, pass->tasks,
                                         pass->sinks[0]->sink->class->stage, work_of(pass),
                                         tdb_pass_task_memory(pass)},
                            foresee_task);
    for (int64_t index = 0; index < pass->tasks; index++)
        TDB_TRY_IN_SCRATCH(run_task(pass, index));
    return TDB_OK;
}

tdb_status tdb_sink_prepare(tdb_stream *stream)
{
    tdb_pass *pass = stream->sink->pass;
    if (!pass || pass->has_run)
        return TDB_OK;
    pass->has_run = true;
    if (entries_of(pass))
        pass->tasks = tdb_min(pass->tasks, tdb_sorted_ranges(entries_of(pass)));
    for (int i = 0; i < pass->count; i++)
        if (pass->sinks[i]->sink->class->start)
            TDB_TRY(pass->sinks[i]->sink->class->start(pass->sinks[i]));
    TDB_TRY(run_tasks(pass));
    for (int i = 0; i < pass->count; i++)
        if (pass->sinks[i]->sink->class->finish)
            TDB_TRY(pass->sinks[i]->sink->class->finish(pass->sinks[i]));
    return TDB_OK;
}

void *tdb_output_create(const tdb_sink_class *class, size_t bytes, tdb_stream *input)
{
    static const tdb_stream_class of_stream = {"output", .prepare = tdb_sink_prepare};
    tdb_output *output =
        tdb_stream_create(input->plan, &of_stream, bytes, input->node, input->shape, 1, &input);
    if (!output)
        return NULL;
    output->base.drains = true;
    tdb_sink_init(&output->sink, class, &output->base);
    tdb_stream_tile(input, output->sink.tile);
    memcpy(output->sink.phase, input->chunking.phase, sizeof input->chunking.phase);
    return output;
}
