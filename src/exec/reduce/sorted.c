/* Reductions of sparse operands that stay sparse. With the reduced axes last, each result's entries
 * are neighbours, so results come out in order with no memory beyond a range. */
#include "exec/reduce/folding.h"
#include "exec/sparse/entries.h"

enum { THINNING = 4 };

typedef struct segment_stream {
    tdb_entry_stream entries; /* inputs: the operand's entries, then its fill */
    tdb_folding folding;
} segment_stream;

/* Results on their way. The last of a range may go on in the next, so its state is carried over. */
typedef struct progress {
    const segment_stream *stream;
    tdb_pile results;
    bool carrying;
    int64_t cell[TDB_MAX_RANK], taken, gap;
    tdb_states state;
} progress;

static tdb_status emit(progress *p, const tdb_states *states, const int64_t *taken,
                       const int64_t *gaps, tdb_columns *cells)
{
    const segment_stream *s = p->stream;
    const tdb_stream *operand = s->entries.base.inputs[0];
    TDB_TRY(tdb_fold_fills(&s->folding, states, (int64_t)cells->count, taken, gaps, operand->shape,
                           s->entries.base.inputs[1]->memory->data));
    TDB_TRY(tdb_states_finish(&s->folding, states, (int64_t)cells->count, &cells->values));
    return tdb_pile_add(&p->results, cells);
}

/* Number the results from the carried one, which is 0; set their cells; return how many. */
static size_t find_slots(const progress *p, const tdb_columns *in, int64_t *restrict slots,
                         tdb_columns *cells)
{
    const tdb_axes reduced = p->stream->folding.spec.axes;
    const size_t count = in->count;
    memset(slots, 0, count * sizeof *slots);
    for (int axis = 0; axis < in->rank; axis++) {
        const int64_t *at = in->at[axis];
        if (tdb_has_axis(reduced, axis))
            continue;
        slots[0] |= p->carrying && at[0] != p->cell[axis];
        for (size_t i = 1; i < count; i++)
            slots[i] |= at[i] != at[i - 1];
    }
    for (size_t i = 1; i < count; i++)
        slots[i] += slots[i - 1];
    const size_t results = (size_t)slots[count - 1] + 1;
    for (int axis = 0; axis < in->rank; axis++) {
        memset(cells->at[axis], 0, results * sizeof(int64_t));
        cells->at[axis][0] = p->cell[axis];
        for (size_t i = 0; !tdb_has_axis(reduced, axis) && i < count; i++)
            cells->at[axis][slots[i]] = in->at[axis][i];
    }
    return results;
}

/* The index of each entry among its result's cells, and each result's first index without one. */
static void find_indices(const progress *p, const tdb_columns *in, const int64_t *slots,
                         int64_t *indices, int64_t *gaps)
{
    const tdb_stream *operand = p->stream->entries.base.inputs[0];
    int64_t strides[TDB_MAX_RANK] = {0}, stride = 1;
    for (int axis = in->rank; axis--;)
        if (tdb_has_axis(p->stream->folding.spec.axes, axis)) {
            strides[axis] = stride;
            stride *= operand->shape[axis];
        }
    tdb_columns_offsets(in, 0, strides, indices);
    for (size_t i = 0; i < in->count; i++)
        gaps[slots[i]] += indices[i] == gaps[slots[i]];
}

static tdb_status fold_range(void *context, const tdb_columns *in)
{
    progress *p = context;
    const tdb_folding *folding = &p->stream->folding;
    const size_t room = (in->count + 1) * sizeof(int64_t);
    int64_t *slots = tdb_scratch(room), *indices = tdb_scratch(room), *taken = tdb_scratch(room),
            *gaps = tdb_scratch(room);
    tdb_columns cells;
    tdb_states states;
    TDB_TRY(slots && indices && taken && gaps
                ? tdb_columns_create(&cells, in->rank, p->stream->entries.base.size, in->count + 1)
                : TDB_ENOMEM);
    const size_t results = find_slots(p, in, slots, &cells);
    TDB_TRY(tdb_states_start(folding, (int64_t)results, &states));
    memset(taken, 0, results * sizeof *taken);
    memset(gaps, 0, results * sizeof *gaps);
    taken[0] = p->taken;
    gaps[0] = p->gap;
    if (p->carrying)
        folding->kernels->merge(&states, 1, &p->state);
    if (tdb_fold_has_index(folding->spec.fold))
        find_indices(p, in, slots, indices, gaps);
    folding->kernels->scatter(&states, in->count, slots, in->values, indices);
    for (size_t i = 0; i < in->count; i++)
        taken[slots[i]]++;

    cells.count = results - 1;
    tdb_states last = tdb_states_from(folding, &states, (int64_t)cells.count);
    folding->kernels->start(&p->state, 1);
    folding->kernels->merge(&p->state, 1, &last);
    tdb_columns_get(&cells, cells.count, p->cell);
    p->taken = taken[cells.count];
    p->gap = gaps[cells.count];
    p->carrying = true;
    return emit(p, &states, taken, gaps, &cells);
}

static tdb_status fold_all(progress *p, const int64_t *low, const int64_t *high)
{
    const tdb_stream *stream = &p->stream->entries.base;
    TDB_TRY(tdb_states_start(&p->stream->folding, 1, &p->state));
    TDB_TRY(tdb_sorted_each(tdb_entry_input(stream, 0)->sorted, low, high, fold_range, p));
    tdb_columns last = {stream->rank, stream->size, 1};
    for (int axis = 0; axis < stream->rank; axis++)
        last.at[axis] = &p->cell[axis];
    /* A single result is worked out even without entries, as it has no fill to fall back on. */
    return p->carrying || !stream->node->fill ? emit(p, &p->state, &p->taken, &p->gap, &last)
                                              : TDB_OK;
}

static tdb_status read_segments(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                                tdb_columns *out)
{
    progress p = {sorted->context};
    return tdb_pile_finish(&p.results, fold_all(&p, low, high), sorted, out);
}

static tdb_status cut_between_results(tdb_stream *stream)
{
    segment_stream *s = (segment_stream *)stream;
    const tdb_sorted *source = tdb_entry_input(stream, 0)->sorted;
    s->entries.own.typical = source->typical * THINNING;
    for (int64_t range = THINNING; range < tdb_sorted_ranges(source); range += THINNING) {
        int64_t cell[TDB_MAX_RANK];
        for (int axis = 0; axis < stream->rank; axis++)
            cell[axis] = tdb_has_axis(s->folding.spec.axes, axis)
                             ? 0
                             : tdb_sorted_bound(source, range)[axis];
        TDB_TRY(tdb_sorted_cut(&s->entries.own, cell));
    }
    return TDB_OK;
}

static bool reduces_last_axes(tdb_axes axes, const tdb_region *inner)
{
    bool reducing = false;
    for (int axis = 0; axis < inner->rank; axis++) {
        if (inner->count[axis] > 1 && reducing && !tdb_has_axis(axes, axis))
            return false;
        reducing |= inner->count[axis] > 1 && tdb_has_axis(axes, axis);
    }
    return true;
}

/* The same reduction of the region `inner` of the operand, turned so that its reduced axes are
 * last. */
static tdb_expr *with_axes_last(tdb_expr *node, const tdb_region *inner)
{
    tdb_fold_spec spec = node->reduce;
    tdb_axis_map map[TDB_MAX_RANK];
    int64_t shape[TDB_MAX_RANK];
    int kept = node->rank - __builtin_popcount(spec.axes), next[2] = {0, kept};
    for (int axis = 0; axis < node->rank; axis++) {
        map[axis] = (tdb_axis_map){next[tdb_has_axis(spec.axes, axis)]++, inner->start[axis],
                                   inner->step[axis]};
        shape[map[axis].axis] = inner->count[axis];
    }
    spec.axes = tdb_all_axes(node->rank) & ~tdb_all_axes(kept);
    return tdb_fold_node(tdb_view_node(node->operands[0], node->rank, shape, map), spec);
}

tdb_status tdb_plan_reduce_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                   tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"reduce entries", .prepare = cut_between_results,
                                           .release = tdb_entry_stream_release};
    tdb_expr *x = node->operands[0];
    tdb_region inner;
    tdb_stream *inputs[2];
    tdb_reduce_operand_region(node, region, &inner);
    TDB_TRY(tdb_plan_entries(plan, x, &inner, stream));
    if (!reduces_last_axes(node->reduce.axes, &inner)) {
        if (tdb_scatter_suits(node, region, *stream)) {
            TDB_TRY(tdb_plan_stream(plan, node, region, inputs));
            return tdb_sparsify(inputs[0], node->fill, stream);
        }
        TDB_TRY(tdb_plan_entries(plan, with_axes_last(node, &inner), NULL, stream));
        return tdb_reshape_entries(node, region->count, stream);
    }
    inputs[0] = &(*stream)->base;
    TDB_TRY(tdb_plan_value(plan, x->fill, &inputs[1]));
    segment_stream *s =
        tdb_entry_stream_create(plan, &class, sizeof *s, node, region->count, 2, inputs);
    if (!s)
        return TDB_ENOMEM;
    tdb_folding_init(&s->folding, node);
    s->entries.own.read = read_segments;
    *stream = &s->entries;
    return TDB_OK;
}
