/* The node of an operation on lanes, and the choice of how to gather them. */
#include "ops/order/lane_streams.h"
#include "ops/order/order.h"
#include "ops/order/regions.h"

int64_t tdb_lengths_on(int rank, const int64_t *shape, tdb_axes axes, int64_t *lengths)
{
    for (int axis = 0; axis < rank; axis++)
        lengths[axis] = tdb_has_axis(axes, axis) ? shape[axis] : 1;
    return tdb_cells(rank, lengths);
}

void tdb_pack_axes(tdb_window *window, int rank, const int64_t *count, tdb_axes axes, int64_t size)
{
    for (int axis = rank; axis--;)
        if (tdb_has_axis(axes, axis)) {
            window->stride[axis] = size;
            size = tdb_times(size, count[axis]);
        }
}

void tdb_lanes_declare(tdb_eager_stream *eager, const tdb_lanes *lanes)
{
    const tdb_stream *stream = &eager->base;
    const int64_t size = (int64_t)stream->size;
    tdb_eager_declare(eager);
    tdb_pack_axes(&eager->window, stream->rank, stream->shape, lanes->spec.axes, size);
    tdb_pack_axes(&eager->window, stream->rank, stream->shape, ~lanes->spec.axes,
                  stream->shape[lanes->axis] * size);
    tdb_eager_favour_lines(eager);
}

void tdb_find_codes(tdb_lanes *lanes, const tdb_stream *stream)
{
    if (stream->count > 1 + tdb_stream_is_sparse(stream->inputs[0]))
        lanes->codes = (const int64_t *)stream->inputs[stream->count - 1]->memory->data;
}

void tdb_count_groups(const tdb_lanes *lanes, int64_t *starts)
{
    memset(starts, 0, (size_t)(lanes->spec.groups + 1) * sizeof *starts);
    for (int64_t i = 0; i < lanes->length; i++)
        starts[lanes->codes[i] + 1]++;
    starts[0] = 0;
    for (int64_t group = 0; group < lanes->spec.groups; group++)
        starts[group + 1] += starts[group];
}

tdb_key_counts tdb_key_counts_of(const tdb_lanes *lanes, int64_t count, const int64_t *keys,
                                 int64_t fill)
{
    tdb_key_counts tally = {count};
    for (int64_t i = 0; i < count; i++) {
        const bool is_new = i == 0 || keys[i] != keys[i - 1], is_below = keys[i] < fill;
        tally.distinct += is_new;
        tally.below += is_below;
        tally.distinct_below += is_new & is_below;
    }
    while (tally.missing < count && tdb_is_missing_key(lanes, keys[count - 1 - tally.missing]))
        tally.missing++;
    return tally;
}

/* A key and a position of 32 bits each sort as one key. */
static void sort_narrow_pairs(const int32_t *keys, int64_t length, int64_t *sorted,
                              int64_t *positions)
{
    for (int64_t i = 0; i < length; i++)
        sorted[i] = (int64_t)((uint64_t)keys[i] << 32 | (uint64_t)i);
    tdb_key_kernels_for(sizeof *sorted)->sort(sorted, length);
    for (int64_t i = 0; i < length; i++) {
        positions[i] = (uint32_t)sorted[i];
        sorted[i] >>= 32;
    }
}

/* Returns the half of `spare` that has the keys, and then their positions. */
static int64_t *sort_wide_pairs(const int64_t *keys, int64_t length, int64_t *spare)
{
    for (int64_t i = 0; i < length; i++) {
        spare[2 * i] = keys[i] ^ INT64_MIN;
        spare[2 * i + 1] = i;
    }
    const int64_t *pairs =
        (int64_t *)tdb_radix_sort((tdb_radix_form){1, 2 * sizeof *spare}, (size_t)length,
                                  (char *)spare, (char *)(spare + 2 * length));
    int64_t *sorted = pairs == spare ? spare + 2 * length : spare;
    for (int64_t i = 0; i < length; i++) {
        sorted[i] = pairs[2 * i] ^ INT64_MIN;
        sorted[length + i] = pairs[2 * i + 1];
    }
    return sorted;
}

int64_t tdb_whole_lane_spare(const tdb_lanes *lanes)
{
    const tdb_lane_class *class = lanes->spec.class;
    if (!class->take_whole)
        return tdb_times(lanes->length, 4 * (int64_t)lanes->size);
    return class->selects ? 2 * lanes->spec.results * (int64_t)sizeof(int64_t) : 0;
}

void tdb_take_whole_lane(const tdb_lanes *lanes, char *keys, int64_t length, char *spare,
                         tdb_lane_results *results)
{
    int64_t *sorted = (int64_t *)spare;
    if (lanes->spec.class->take_whole) {
        lanes->spec.class->take_whole(lanes, keys, length, sorted, results);
        return;
    }
    if (lanes->size == sizeof(int32_t))
        sort_narrow_pairs((const int32_t *)keys, length, sorted, sorted + length);
    else
        sorted = sort_wide_pairs((const int64_t *)keys, length, sorted);
    const tdb_lane_part part = {length, sorted, sorted + length,
                                .lane = tdb_key_counts_of(lanes, length, sorted, INT64_MAX),
                                .fill = INT64_MAX};
    lanes->spec.class->take_part(lanes, &part, results);
}

static tdb_lanes lanes_of(const tdb_expr *node)
{
    const tdb_lane_spec *spec = node->extra;
    const tdb_expr *keys = node->operands[0];
    const size_t size = tdb_dtype_size(keys->dtype);
    int64_t lengths[TDB_MAX_RANK];
    return (tdb_lanes){*spec,
                       spec + 1,
                       tdb_key_kernels_for(size),
                       size,
                       __builtin_ctz(spec->axes),
                       tdb_lengths_on(keys->rank, keys->shape, spec->axes, lengths)};
}

static tdb_status plan_inputs(tdb_plan *plan, const tdb_expr *node, const tdb_region *region,
                              tdb_lane_inputs *inputs)
{
    tdb_expr *keys = node->operands[0];
    tdb_region inner;
    *inputs = (tdb_lane_inputs){lanes_of(node), 1};
    tdb_region_widen(region, keys, inputs->lanes.spec.axes, &inner);
    if (keys->fill) {
        tdb_entry_stream *entries;
        TDB_TRY(tdb_plan_entries(plan, keys, &inner, &entries));
        inputs->streams[0] = &entries->base;
        TDB_TRY(tdb_plan_value(plan, keys->fill, &inputs->streams[inputs->count++]));
    } else {
        TDB_TRY(tdb_plan_stream(plan, keys, &inner, &inputs->streams[0]));
    }
    if (node->count == 1)
        return TDB_OK;
    return tdb_plan_packed(plan, node->operands[1], NULL, &inputs->streams[inputs->count++]);
}

/* Work in place can be done in a temporary file. Selecting passes over it about twice however long
 * it is; sorting does so more often, and must be able to count on the page cache. */
static bool lane_fits(const tdb_plan *plan, const tdb_lanes *lanes)
{
    enum { CACHED_BUDGETS = 8 };
    const tdb_lane_class *class = lanes->spec.class;
    const int64_t bytes = tdb_times(lanes->length, (int64_t)lanes->size);
    if (class->take_whole && !lanes->spec.groups)
        return class->selects || bytes / CACHED_BUDGETS <= (int64_t)plan->job->memory;
    return lanes->length <= UINT32_MAX &&
           tdb_whole_lane_spare(lanes) + bytes <= tdb_job_share(plan->job, TDB_SHARE_WORKERS);
}

static tdb_status plan_dense(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                             tdb_stream **stream)
{
    tdb_lane_inputs inputs;
    TDB_TRY(plan_inputs(plan, node, region, &inputs));
    const tdb_lanes *lanes = &inputs.lanes;
    const bool in_panels = !node->operands[0]->fill && lane_fits(plan, lanes);
    const bool keeps_results =
        !in_panels || tdb_panels_are_eager(&inputs) || lanes->spec.class->selects;
    if (keeps_results && !tdb_region_spans(region, node, lanes->spec.axes))
        return tdb_plan_part_of_lanes(plan, node, region, lanes->spec.axes, stream);
    return in_panels ? tdb_plan_panels(&inputs, node, region, stream)
                     : tdb_plan_runs(&inputs, node, region->count, stream);
}

static tdb_status plan_sparse(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                              tdb_entry_stream **stream)
{
    const tdb_axes axes = lanes_of(node).spec.axes;
    if (!tdb_region_spans(region, node, axes))
        return tdb_plan_part_of_sparse_lanes(plan, node, region, axes, stream);
    tdb_lane_inputs inputs;
    tdb_stream *base;
    TDB_TRY(plan_inputs(plan, node, region, &inputs));
    TDB_TRY(tdb_plan_runs(&inputs, node, region->count, &base));
    *stream = (tdb_entry_stream *)base;
    return TDB_OK;
}

static const tdb_operator runner = {"lanes", plan_dense, plan_sparse};

tdb_expr *tdb_lanes_node(const tdb_lane_request *request)
{
    const tdb_lane_spec *spec = &request->spec;
    tdb_expr *keys = request->keys;
    TDB_PASS(keys);
    const int64_t groups = tdb_max(spec->groups, 1);
    int64_t shape[TDB_MAX_RANK];
    if (tdb_lengths_on(keys->rank, keys->shape, spec->axes, shape) > TDB_MAX_LENGTH ||
        tdb_times(tdb_lengths_on(keys->rank, keys->shape, ~spec->axes, shape), groups) >
            TDB_MAX_LENGTH)
        return TDB_REFUSE(keys->txn, TDB_ELIMIT,
                          "shape %s has over 2^62 cells along or across the axes to put in order",
                          tdb_shape_format(keys->rank, keys->shape).text);
    shape[__builtin_ctz(spec->axes)] = tdb_times(spec->results, groups);
    const tdb_expr model = {TDB_NODE_OPERATOR, keys->txn, request->dtype, keys->rank, shape,
                            .fill = request->fill, .count = request->codes ? 2 : 1,
                            .operands = (tdb_expr *[]){keys, request->codes}, .operator= & runner };
    tdb_expr *node = tdb_node(&model, sizeof *spec + request->parameter_size);
    TDB_PASS(node);
    uint8_t *rest = tdb_put(node->extra, spec, sizeof *spec);
    if (request->parameters)
        tdb_put(rest, request->parameters, request->parameter_size);
    tdb_inherit_labels(node, keys, spec->axes);
    return node;
}

tdb_axes tdb_axis_of_selection(const tdb_expr *x)
{
    if (x->kind != TDB_NODE_OPERATOR || x->operator!= & runner || x->count != 1 || x->fill)
        return 0;
    const tdb_lane_spec spec = lanes_of(x).spec;
    return spec.class->selects && __builtin_popcount(spec.axes) == 1 ? spec.axes : 0;
}

static tdb_lane_request request_like(const tdb_expr *selection, tdb_expr *keys, tdb_expr *codes)
{
    const tdb_lanes lanes = lanes_of(selection);
    return (tdb_lane_request){lanes.spec,
                              keys,
                              codes,
                              selection->dtype,
                              .parameters = lanes.parameters,
                              .parameter_size = selection->extra_size - sizeof lanes.spec};
}

tdb_expr *tdb_select_by_group(const tdb_expr *selection, tdb_expr *keys, tdb_expr *codes,
                              int64_t groups)
{
    tdb_lane_request request = request_like(selection, keys, codes);
    request.spec.groups = groups;
    return tdb_lanes_node(&request);
}

tdb_expr *tdb_select_along(const tdb_expr *selection, tdb_expr *keys, int axis)
{
    tdb_lane_request request = request_like(selection, keys, NULL);
    request.spec.axes = (tdb_axes)1 << axis;
    return tdb_lanes_node(&request);
}

tdb_status tdb_option_find(const char *option, const char *const *names, const char *given,
                           int *index)
{
    for (*index = 0; names[*index]; ++*index)
        if (!given || !strcmp(given, names[*index]))
            return TDB_OK;
    tdb_fail(TDB_EINVAL, "there is no %s '%.40s'; there are %s", option, given, names[0]);
    for (int i = 1; names[i]; i++)
        tdb_error_suffix(TDB_EINVAL, "%s%s", names[i + 1] ? ", " : " and ", names[i]);
    return TDB_EINVAL;
}
