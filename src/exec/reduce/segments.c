/* Reductions of sparse operands that stay sparse. With the reduced axes last, each result's entries
 * are neighbours, so results come out in order with no memory beyond a range. */
#include "exec/reduce/driver.h"

/* The page at a cut is decoded twice, so there are few cuts, and fewer if results are few. */
enum { THINNING = 4, MOST_THINNING = 32 };

typedef struct segment_stream {
    tdb_entry_stream entries;
    tdb_reducer reducer;
    tdb_axes
        reduced; /* those of the result's axes on which the operand's coordinates are ignored */
} segment_stream;

/* Results on their way. The last of a range may go on in the next, so its state is carried over. */
typedef struct progress {
    const segment_stream *stream;
    tdb_entry_buffer results;
    bool carrying;
    int64_t cell[TDB_MAX_RANK];
    tdb_partial carried;
} progress;

/* The partial is a list of results, whose cells these are. */
static tdb_status emit(progress *p, tdb_partial partial, tdb_columns *cells)
{
    partial.outputs = (int64_t)cells->count;
    partial.listed = cells;
    TDB_TRY(tdb_partial_finish(&p->stream->reducer, &partial, &cells->values));
    return tdb_entry_buffer_add(&p->results, cells);
}

/* Number the results from the carried one, which is 0; set their cells; return how many. */
static size_t find_slots(const progress *p, const tdb_columns *in, int64_t *restrict slots,
                         tdb_columns *cells)
{
    const tdb_axes reduced = p->stream->reduced;
    const size_t count = in->count;
    memset(slots, 0, count * sizeof *slots);
    for (int axis = 0; axis < cells->rank; axis++) {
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
    for (int axis = 0; axis < cells->rank; axis++) {
        memset(cells->at[axis], 0, results * sizeof(int64_t));
        cells->at[axis][0] = p->cell[axis];
        for (size_t i = 0; !tdb_has_axis(reduced, axis) && i < count; i++)
            cells->at[axis][slots[i]] = in->at[axis][i];
    }
    return results;
}

/* The index of each entry among its result's cells, which after relabelling is on the last axis. */
static void find_indices(const tdb_reducer *r, const tdb_columns *in, int64_t *indices)
{
    int64_t strides[TDB_MAX_RANK] = {0}, stride = 1;
    const tdb_axes axes = r->map->drops_axes ? r->folding.spec.axes : (tdb_axes)1 << (in->rank - 1);
    for (int axis = in->rank; axis--;)
        if (tdb_has_axis(axes, axis)) {
            strides[axis] = stride;
            stride *= r->operand->shape[axis];
        }
    tdb_columns_offsets(in, 0, strides, indices);
}

/* Where the results are long rows, each is folded whole, and its first entry stands for it. */
typedef struct rows {
    tdb_columns heads;
    size_t *ends;
} rows;

static tdb_status find_rows(const tdb_columns *in, rows *found)
{
    const size_t most = (size_t)(in->at[0][in->count - 1] - in->at[0][0]) + 1;
    TDB_TRY(tdb_columns_create(&found->heads, in->rank, in->size, most));
    if (!(found->ends = tdb_scratch(most * sizeof *found->ends)))
        return TDB_ENOMEM;
    for (size_t first = 0; first < in->count; found->heads.count++) {
        found->heads.at[0][found->heads.count] = in->at[0][first];
        found->ends[found->heads.count] = first = tdb_columns_row_end(in, first);
    }
    return TDB_OK;
}

static void add_rows(const tdb_reducer *r, const tdb_partial *partial, const rows *found,
                     const int64_t *slots, const char *values)
{
    for (size_t row = 0, first = 0; row < found->heads.count; first = found->ends[row++])
        tdb_partial_add_run(r, partial, slots[row], found->ends[row] - first,
                            values + first * found->heads.size);
}

static tdb_status fold_range(void *context, const tdb_columns *entries)
{
    progress *p = context;
    const tdb_reducer *r = &p->stream->reducer;
    const bool by_rows = p->stream->reduced == (tdb_all_axes(entries->rank) & ~1U) &&
                         !r->folding.spec.fold->has_index && tdb_columns_have_long_rows(entries);
    rows found;
    if (by_rows)
        TDB_TRY(find_rows(entries, &found));
    const tdb_columns *in = by_rows ? &found.heads : entries;
    const size_t room = (in->count + 1) * sizeof(int64_t);
    int64_t *slots = tdb_scratch(room), *indices = tdb_scratch(room);
    tdb_columns cells;
    TDB_TRY(slots && indices ? tdb_columns_create(&cells, p->stream->entries.base.rank,
                                                  p->stream->entries.base.size, in->count + 1)
                             : TDB_ENOMEM);
    const int64_t results = (int64_t)find_slots(p, in, slots, &cells);
    tdb_partial partial = {1, .count = &results};
    TDB_TRY(tdb_partial_create(r, &partial));
    if (p->carrying)
        tdb_partial_merge_run(r, &partial, 0, &p->carried, 0, 1);
    if (r->folding.spec.fold->has_index)
        find_indices(r, in, indices);
    if (by_rows)
        add_rows(r, &partial, &found, slots, entries->values);
    else
        tdb_partial_add_at(r, &partial, in->count, slots, in->values, indices);

    cells.count = (size_t)results - 1;
    tdb_partial_start(r, &p->carried, p->carried.states.value);
    tdb_partial_merge_run(r, &p->carried, 0, &partial, results - 1, 1);
    tdb_columns_get(&cells, cells.count, p->cell);
    p->carrying = true;
    return emit(p, partial, &cells);
}

static tdb_status fold_all(progress *p, const int64_t *low, const int64_t *high)
{
    const tdb_stream *stream = &p->stream->entries.base;
    TDB_TRY(tdb_partial_create(&p->stream->reducer, &p->carried));
    int64_t bounds[2][TDB_MAX_RANK] = {{0}}; /* for an operand with more axes */
    const size_t size = (size_t)stream->rank * sizeof *low;
    TDB_TRY(tdb_sorted_each(tdb_entry_input(stream, 0)->sorted,
                            low ? memcpy(bounds[0], low, size) : NULL,
                            high ? memcpy(bounds[1], high, size) : NULL, fold_range, p));
    tdb_columns last = {stream->rank, stream->size, 1};
    for (int axis = 0; axis < stream->rank; axis++)
        last.at[axis] = &p->cell[axis];
    /* A single result is worked out even without entries, as it has no fill to fall back on. */
    return p->carrying || !stream->node->fill ? emit(p, p->carried, &last) : TDB_OK;
}

static tdb_status read_segments(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                                tdb_columns *out)
{
    progress p = {sorted->context};
    return tdb_entry_buffer_finish(&p.results, fold_all(&p, low, high), sorted, out);
}

static tdb_status cut_between_results(tdb_stream *stream)
{
    segment_stream *s = (segment_stream *)stream;
    const tdb_sorted *source = tdb_entry_input(stream, 0)->sorted;
    s->entries.own.typical = source->typical * THINNING;
    const int64_t ranges = tdb_sorted_ranges(source);
    const bool few =
        tdb_cells(stream->rank, stream->shape) / ranges < source->typical / MOST_THINNING;
    const int64_t step =
        few ? tdb_min(tdb_max(ranges / MOST_THINNING, THINNING), MOST_THINNING) : THINNING;
    for (int64_t range = step; range < ranges; range += step) {
        int64_t cell[TDB_MAX_RANK];
        for (int axis = 0; axis < stream->rank; axis++)
            cell[axis] = tdb_has_axis(s->reduced, axis) ? 0 : tdb_sorted_bound(source, range)[axis];
        TDB_TRY(tdb_sorted_cut(&s->entries.own, cell));
    }
    return TDB_OK;
}

tdb_status tdb_segment_stream(const tdb_reduction_plan *reduction, tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"reduce entries", .prepare = cut_between_results,
                                           .release = tdb_entry_stream_release};
    segment_stream *s =
        tdb_entry_stream_create(reduction->inputs[0]->plan, &class, sizeof *s, reduction->node,
                                reduction->shape, reduction->count, reduction->inputs);
    if (!s)
        return TDB_ENOMEM;
    s->reducer = tdb_reducer_of(reduction);
    s->reduced = reduction->map->drops_axes ? reduction->spec.axes : 0;
    s->entries.own.read = read_segments;
    *stream = &s->entries;
    return TDB_OK;
}
