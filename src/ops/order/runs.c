/* Lanes that are sparse or too long for memory, through the external sort. Results that are sparse,
 * or would be scattered over a temporary file, are put in order by a second one. */
#include "ops/order/parts.h"
#include "ops/walk.h"

enum { BATCH = 2048 };

typedef struct run_stream {
    union {
        tdb_stream base;
        tdb_eager_stream eager;
        tdb_entry_stream entries;
    };
    tdb_lanes lanes;
    int64_t lane_count, records; /* the second is an estimate for entries */
    tdb_window numbering; /* strides that give a cell's lane, or on its axes its position there */

    /* While it is prepared: */
    tdb_tiling tiles;
    tdb_sorted_lanes sorted;
    tdb_spill group_starts;
    tdb_sorter *results;
} run_stream;

static tdb_record_type record_type(const run_stream *s)
{
    return (tdb_record_type){
        3,
        {[TDB_LANE_NUMBER] = {TDB_SORT_INDEX, s->lane_count * tdb_max(s->lanes.spec.groups, 1)},
         [TDB_LANE_KEY] = {TDB_SORT_ASCENDING, .dtype = s->base.inputs[0]->dtype},
         [TDB_LANE_POSITION] = {TDB_SORT_INDEX, s->lanes.length}}};
}

static tdb_sort_cost sort_cost(const run_stream *s, int64_t records)
{
    const tdb_job *job = s->base.plan->job;
    const tdb_record_type type = record_type(s);
    return tdb_record_sorter_cost(job, &type, tdb_page_entries(job), records);
}

static bool has_sparse_keys(const run_stream *s)
{
    return tdb_stream_is_sparse(s->base.inputs[0]);
}

/* Add the cells that are in a group and differ from the fill. */
static tdb_status add_cells(const run_stream *s, int64_t count, int64_t *lanes, char *keys,
                            int64_t *positions)
{
    const int64_t groups = s->lanes.spec.groups, *codes = groups ? s->lanes.codes : NULL,
                  fill = s->sorted.fill;
    const size_t size = s->lanes.size;
    const bool drops_fill = has_sparse_keys(s) && s->lanes.kernels->count(keys, count, fill);
    tdb_record_columns kept = {(size_t)count, {lanes, keys, positions}};
    if (!codes && !drops_fill)
        return tdb_record_sorter_add(s->sorted.sorter, &kept);
    if (!(kept.keys[TDB_LANE_KEY] = tdb_scratch((size_t)count * size)))
        return TDB_ENOMEM;
    int64_t done = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t key = tdb_key_at(keys, size, i), code = codes ? codes[positions[i]] : 0;
        lanes[done] = codes ? lanes[i] * groups + code : lanes[i];
        positions[done] = positions[i];
        tdb_key_put(kept.keys[TDB_LANE_KEY], size, done, key);
        done += code >= 0 && !(drops_fill && key == fill);
    }
    kept.count = (size_t)done;
    return tdb_record_sorter_add(s->sorted.sorter, &kept);
}

/* The strides of the numbering on `axes`, and 0 elsewhere. */
static void strides_on(const run_stream *s, tdb_axes axes, int64_t *strides)
{
    for (int axis = 0; axis < s->base.rank; axis++)
        strides[axis] = tdb_has_axis(axes, axis) ? s->numbering.stride[axis] : 0;
}

static tdb_status add_entries(void *context, const tdb_columns *entries)
{
    const run_stream *s = context;
    int64_t strides[TDB_MAX_RANK], *lanes = tdb_scratch(2 * entries->count * sizeof *lanes);
    if (!lanes)
        return TDB_ENOMEM;
    strides_on(s, ~s->lanes.spec.axes, strides);
    tdb_columns_offsets(entries, 0, strides, lanes);
    strides_on(s, s->lanes.spec.axes, strides);
    tdb_columns_offsets(entries, 0, strides, lanes + entries->count);
    return add_cells(s, (int64_t)entries->count, lanes, entries->values, lanes + entries->count);
}

static void number_cells(const run_stream *s, const tdb_box *tile, tdb_axes axes, int64_t *numbers)
{
    const int last = tile->rank - 1;
    int64_t strides[TDB_MAX_RANK], at[TDB_MAX_RANK] = {0};
    strides_on(s, axes, strides);
    do {
        int64_t number = 0;
        for (int axis = 0; axis <= last; axis++)
            number += (tile->start[axis] + at[axis]) * strides[axis];
        for (int64_t i = 0; i < tile->count[last]; i++)
            *numbers++ = number + i * strides[last];
    } while (tdb_next_cell(last, tile->count, at));
}

static tdb_status add_tile(void *context, int64_t index)
{
    const run_stream *s = context;
    tdb_box tile;
    char *keys;
    tdb_tiling_tile(&s->tiles, index, &tile, NULL, NULL);
    const int64_t cells = tdb_cells(tile.rank, tile.count);
    int64_t *lanes = tdb_scratch(2 * (size_t)cells * sizeof *lanes);
    TDB_TRY(lanes ? tdb_stream_fetch(s->base.inputs[0], &tile, &keys) : TDB_ENOMEM);
    number_cells(s, &tile, ~s->lanes.spec.axes, lanes);
    number_cells(s, &tile, s->lanes.spec.axes, lanes + cells);
    return add_cells(s, cells, lanes, keys, lanes + cells);
}

static tdb_status sort_keys(run_stream *s)
{
    const tdb_stream *input = s->base.inputs[0];
    tdb_job *job = input->plan->job;
    const tdb_record_type type = record_type(s);
    TDB_TRY(tdb_record_sorter_create(job, &type, tdb_page_entries(job), &s->sorted.sorter));
    if (has_sparse_keys(s)) {
        TDB_TRY(tdb_sorted_each_at_once(tdb_entry_input(&s->base, 0)->sorted, job, "sorting",
                                        add_entries, s));
    } else {
        tdb_stream_tiling(input, NULL, &s->tiles);
        const int64_t cells = tdb_tile_cells(input->rank, input->shape, s->tiles.size),
                      memory = tdb_stream_memory(input, cells) +
                               cells * (int64_t)tdb_record_column_bytes(&type);
        TDB_TRY(tdb_job_run(job, &(tdb_tasks){add_tile, s, s->tiles.grid.pieces, "sorting",
                                              tdb_stream_work(input, s->records), memory}));
    }
    return tdb_record_sorter_finish(s->sorted.sorter);
}

/* Results on their way to the second sort. For a dense result, only their places are used, and
 * count from its start. */
typedef struct tdb_result_batch {
    const run_stream *stream;
    tdb_status status;
    int64_t lane, origin; /* of the results that are being added */
    int64_t *lanes;
    tdb_columns columns;
    int64_t *places; /* one of its columns */
} result_batch;

static void flush(result_batch *b)
{
    const run_stream *s = b->stream;
    tdb_columns *columns = &b->columns;
    for (int axis = 0; tdb_stream_is_sparse(&s->base) && axis < columns->rank; axis++) {
        const int64_t stride = s->numbering.stride[axis];
        if (!tdb_has_axis(s->lanes.spec.axes, axis))
            for (size_t i = 0; i < columns->count; i++) {
                columns->at[axis][i] = stride == 1 ? b->lanes[i] : b->lanes[i] / stride;
                b->lanes[i] -= columns->at[axis][i] * stride;
            }
        else if (axis != s->lanes.axis)
            memset(columns->at[axis], 0, columns->count * sizeof(int64_t));
    }
    b->status = b->status ? b->status : tdb_sorter_add(s->results, columns);
    columns->count = 0;
}

void tdb_result_batch_add(result_batch *b, int64_t place, int64_t bits)
{
    const size_t at = b->columns.count++;
    b->lanes[at] = b->lane;
    b->places[at] = b->origin + place;
    tdb_key_put(b->columns.values, b->columns.size, (int64_t)at, bits);
    if (b->columns.count == BATCH)
        flush(b);
}

static void take_part(void *context, int64_t lane, tdb_lane_part *part)
{
    result_batch *b = context;
    const run_stream *s = b->stream;
    const tdb_lane_spec *spec = &s->lanes.spec;
    const int64_t *starts = (const int64_t *)s->group_starts.data,
                  group = starts ? lane % spec->groups : 0;
    part->unstored =
        (starts ? starts[group + 1] - starts[group] : s->lanes.length) - part->lane.all;
    b->lane = lane;
    b->origin = tdb_stream_is_sparse(&s->base) ? 0 : lane * spec->results;
    char *data = s->results ? NULL : s->eager.spill.data + (size_t)b->origin * s->base.size;
    spec->class->take_part(&s->lanes, part, &(tdb_lane_results){s->base.size, data, b});
}

static tdb_status take_range(void *context, int64_t range)
{
    const run_stream *s = context;
    const bool sparse = tdb_stream_is_sparse(&s->base);
    result_batch b = {s, .lanes = tdb_scratch(BATCH * sizeof(int64_t))};
    TDB_TRY(b.lanes ? tdb_columns_create(&b.columns, sparse ? s->base.rank : 1, s->base.size, BATCH)
                    : TDB_ENOMEM);
    b.places = b.columns.at[sparse ? s->lanes.axis : 0];
    TDB_TRY(tdb_sorted_lanes_visit(&s->sorted, range, take_part, &b));
    if (b.columns.count)
        flush(&b);
    return b.status;
}

/* A dense result starts as that of lanes without records. */
static void take_empty_lanes(run_stream *s)
{
    const int64_t groups = tdb_max(s->lanes.spec.groups, 1);
    const size_t bytes = (size_t)s->base.shape[s->lanes.axis] * s->base.size;
    for (int64_t group = 0; group < groups; group++)
        take_part(&(result_batch){s}, group, &(tdb_lane_part){.fill = s->sorted.fill});
    for (int64_t lane = 1; lane < s->lane_count; lane++)
        memcpy(s->eager.spill.data + (size_t)lane * bytes, s->eager.spill.data, bytes);
}

static int64_t group_starts_bytes(const run_stream *s)
{
    return s->lanes.spec.groups ? (s->lanes.spec.groups + 1) * (int64_t)sizeof(int64_t) : 0;
}

static tdb_status take_lanes(run_stream *s)
{
    tdb_job *job = s->base.plan->job;
    const tdb_stream *fill = has_sparse_keys(s) ? s->base.inputs[1] : NULL;
    tdb_find_codes(&s->lanes, &s->base);
    s->sorted.lanes = &s->lanes;
    s->sorted.fill = fill ? tdb_key_at(fill->memory->data, fill->size, 0) : INT64_MAX;
    if (s->lanes.spec.groups) {
        TDB_TRY(tdb_spill_create(job, group_starts_bytes(s), &s->group_starts));
        tdb_count_groups(&s->lanes, (int64_t *)s->group_starts.data);
    }
    if (!tdb_stream_is_sparse(&s->base) && (fill || s->lanes.spec.groups))
        take_empty_lanes(s);
    TDB_TRY(sort_keys(s));
    const int64_t records = tdb_record_sorter_count(s->sorted.sorter);
    s->sorted.task_memory = 5 * sort_cost(s, records).reading / 4; /* with its keys widened */
    TDB_TRY(tdb_sorted_lanes_survey(&s->sorted, job));
    return tdb_job_run(job, &(tdb_tasks){take_range, s, tdb_record_sorter_ranges(s->sorted.sorter),
                                         "sorting", records * (int64_t)s->lanes.size,
                                         s->sorted.task_memory});
}

static tdb_status take_lanes_and_free(run_stream *s)
{
    const tdb_status status = take_lanes(s);
    tdb_record_sorter_free(s->sorted.sorter);
    tdb_free(s->sorted.ends);
    tdb_spill_free(&s->group_starts);
    return status;
}

static tdb_status compute_entries(tdb_stream *stream)
{
    run_stream *s = (run_stream *)stream;
    TDB_TRY(tdb_entry_stream_sort(&s->entries, TDB_DUPLICATES_NONE));
    s->results = s->entries.sorter;
    TDB_TRY(take_lanes_and_free(s));
    return tdb_entry_stream_sorted(&s->entries);
}

/* Every cell has a result, so those of a range follow each other. */
static tdb_status place_results(void *context, const tdb_columns *results)
{
    const run_stream *s = context;
    memcpy(s->eager.spill.data + (size_t)results->at[0][0] * results->size, results->values,
           results->count * results->size);
    return TDB_OK;
}

static bool sorts_results(const run_stream *s)
{
    const tdb_job *job = s->base.plan->job;
    return s->lanes.spec.class->scatters &&
           tdb_stream_bytes(&s->base) > tdb_job_share(job, TDB_SHARE_SPILLS);
}

static tdb_status compute_cells(tdb_stream *stream)
{
    run_stream *s = (run_stream *)stream;
    tdb_job *job = stream->plan->job;
    TDB_TRY(tdb_eager_allocate(&s->eager));
    if (!sorts_results(s))
        return take_lanes_and_free(s);
    TDB_TRY(
        tdb_sorter_create(job, stream->dtype, 1, &s->records, TDB_DUPLICATES_NONE, &s->results));
    tdb_status status = take_lanes_and_free(s);
    if (!status && !(status = tdb_sorter_finish(s->results)))
        status = tdb_sorted_each_at_once(tdb_sorter_result(s->results), job, "sorting",
                                         place_results, s);
    tdb_sorter_free(s->results);
    return status;
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const run_stream *s = (const run_stream *)stream;
    const tdb_sort_cost keys = sort_cost(s, s->records);
    tdb_footprint all =
        tdb_stream_is_sparse(stream) ? tdb_sorting_footprint(stream) : tdb_eager_footprint(stream);
    if (!tdb_stream_is_sparse(stream) && sorts_results(s)) {
        const tdb_sort_cost results =
            tdb_sorter_cost(stream->plan->job, stream->dtype, 1, &s->records, s->records);
        all.transient = results.runs;
        all.buffers = results.adding;
    }
    all.transient = tdb_plus(all.transient, tdb_plus(keys.runs, group_starts_bytes(s)));
    all.buffers = tdb_max(all.buffers, keys.adding);
    return all;
}

tdb_status tdb_plan_runs(const tdb_lane_inputs *inputs, const tdb_expr *node, const int64_t *shape,
                         tdb_stream **stream)
{
    static const tdb_stream_class dense = {"sort lanes", tdb_eager_read, compute_cells,
                                           .release = tdb_eager_release, .footprint = footprint},
                                  sparse = {"sort lanes of entries", .prepare = compute_entries,
                                            .release = tdb_entry_stream_release,
                                            .footprint = footprint};
    const tdb_stream *input = inputs->streams[0];
    const tdb_lanes *lanes = &inputs->lanes;
    run_stream *s = (node->fill ? tdb_entry_stream_create : tdb_stream_create)(
        input->plan, node->fill ? &sparse : &dense, sizeof *s, node, shape, inputs->count,
        inputs->streams);
    if (!s)
        return TDB_ENOMEM;
    int64_t face[TDB_MAX_RANK];
    s->lanes = *lanes;
    s->lane_count = tdb_lengths_on(input->rank, input->shape, ~lanes->spec.axes, face);
    s->records = has_sparse_keys(s) ? tdb_entry_input(&s->base, 0)->estimate
                                    : tdb_cells(input->rank, input->shape);
    tdb_pack_axes(&s->numbering, input->rank, input->shape, lanes->spec.axes, 1);
    tdb_pack_axes(&s->numbering, input->rank, input->shape, ~lanes->spec.axes, 1);
    if (node->fill) {
        const int64_t lanes_hit = tdb_min(s->lane_count, s->records);
        s->entries.estimate = lanes->spec.class->selects ? tdb_times(lanes_hit, lanes->spec.results)
                                                         : tdb_plus(s->records, lanes_hit);
        s->base.fanout = 1;
    } else {
        tdb_lanes_declare(&s->eager, lanes);
    }
    *stream = &s->base;
    return TDB_OK;
}
