#include "exec/reduce/partial.h"

#include <math.h>

tdb_reducer tdb_reducer_of(const tdb_reduction_plan *reduction)
{
    const tdb_expr *x = reduction->node->operands[0];
    const tdb_stream *operand = reduction->inputs[0];
    const bool fill_counts = tdb_stream_is_sparse(operand) && reduction->map->count_cells &&
                             tdb_fill_counts(reduction->spec.fold, x);
    return (tdb_reducer){tdb_folding_of(reduction->spec, x->dtype), reduction->map, operand,
                         fill_counts ? reduction->inputs[1] : NULL};
}

/* ---- Layout: the values, then a column of 8 bytes an output for each other field ---- */

static int state_columns(const tdb_reducer *r)
{
    const tdb_fold_row *fold = r->folding.spec.fold;
    return fold->has_count + fold->has_spread + fold->has_index;
}

/* A fold that counts every cell has its entries counted already. */
static int entry_columns(const tdb_reducer *r)
{
    const tdb_fold_row *fold = r->folding.spec.fold;
    return r->fill && (!fold->has_count || fold->skips_nan) ? 1 + fold->has_index : 0;
}

static int64_t values_size(const tdb_reducer *r, int64_t outputs)
{
    return tdb_plus(tdb_times(outputs, (int64_t)r->folding.value_size), 15) / 16 * 16;
}

int64_t tdb_partial_size(const tdb_reducer *r, int64_t outputs)
{
    return tdb_plus(values_size(r, outputs),
                    tdb_times(outputs, 8L * (state_columns(r) + entry_columns(r))));
}

/* The axis that is at `place` in the order of the states. */
static int axis_at(const tdb_cell_map *map, int rank, int place)
{
    return map->lead + place - (map->lead + place < rank ? 0 : rank);
}

void tdb_partial_strides(const tdb_cell_map *map, const tdb_partial *partial, int64_t unit,
                         int64_t *strides)
{
    for (int place = partial->rank; place--;) {
        const int axis = axis_at(map, partial->rank, place);
        strides[axis] = unit;
        unit *= partial->count[axis];
    }
}

static tdb_states start_states(const tdb_reducer *r, int64_t outputs, void *memory)
{
    double *columns = (double *)((char *)memory + values_size(r, outputs));
    const tdb_states states = {memory,
                               {state_columns(r) ? columns : NULL},
                               r->folding.spec.fold->has_spread ? columns + outputs : NULL};
    r->folding.kernels->start(&states, (size_t)outputs);
    return states;
}

tdb_status tdb_states_create(const tdb_reducer *r, int64_t outputs, tdb_states *states)
{
    void *memory = tdb_scratch((size_t)tdb_partial_size(r, outputs));
    if (memory)
        *states = start_states(r, outputs, memory);
    return memory ? TDB_OK : TDB_ENOMEM;
}

void tdb_partial_start(const tdb_reducer *r, tdb_partial *partial, void *memory)
{
    const int64_t outputs = partial->outputs = tdb_cells(partial->rank, partial->count);
    int64_t *columns =
        (int64_t *)((char *)memory + values_size(r, outputs)) + state_columns(r) * outputs;
    partial->states = start_states(r, outputs, memory);
    memset(columns, 0, (size_t)(entry_columns(r) * outputs) * sizeof *columns);
    partial->taken = entry_columns(r) > 0 ? columns : NULL;
    partial->gaps = entry_columns(r) > 1 ? columns + outputs : NULL;
}

tdb_status tdb_partial_create(const tdb_reducer *r, tdb_partial *partial)
{
    void *memory =
        tdb_scratch((size_t)tdb_partial_size(r, tdb_cells(partial->rank, partial->count)));
    if (memory)
        tdb_partial_start(r, partial, memory);
    return memory ? TDB_OK : TDB_ENOMEM;
}

/* Whether all of a row has one output; or else, outputs that lie as its columns do. */
static bool folds_rows_whole(const tdb_reducer *r, const tdb_partial *partial)
{
    return r->map->drops_axes && (r->folding.spec.axes | 1) == tdb_all_axes(partial->rank);
}

static bool keeps_columns(const tdb_reducer *r, const tdb_partial *partial)
{
    return partial->rank == 2 && !tdb_has_axis(r->folding.spec.axes, 1) && !partial->start[1];
}

/* ---- Records ---- */

int64_t tdb_records_size(const tdb_reducer *r, int64_t outputs)
{
    const int64_t most = 2 * tdb_page_entries(r->operand->plan->job);
    return r->folding.kernels->scatter_records
               ? tdb_min(outputs, most) * (int64_t)sizeof(tdb_moments)
               : 0;
}

/* Among few outputs, neighbouring entries would often share one. */
tdb_status tdb_partial_expect(const tdb_reducer *r, tdb_partial *partial, int64_t entries)
{
    enum { LEAST_OUTPUTS = 512, ENTRIES_PER_OUTPUT = 8 };
    const int64_t outputs = partial->outputs, size = tdb_records_size(r, outputs);
    if (outputs < LEAST_OUTPUTS || outputs > size / (int64_t)sizeof(tdb_moments) ||
        outputs > entries / ENTRIES_PER_OUTPUT || folds_rows_whole(r, partial))
        return TDB_OK;
    if (!(partial->records = tdb_scratch((size_t)size)))
        return TDB_ENOMEM;
    memset(partial->records, 0, (size_t)size);
    return TDB_OK;
}

void tdb_partial_settle(tdb_partial *partial)
{
    const tdb_moments *records = partial->records;
    for (int64_t k = 0; records && k < partial->outputs; k++) {
        ((double *)partial->states.value)[k] = records[k].mean;
        partial->states.count[k] = records[k].count;
        partial->states.spread[k] = records[k].spread;
    }
    partial->records = NULL;
}

/* ---- Adding ---- */

void tdb_partial_add_at(const tdb_reducer *r, const tdb_partial *partial, size_t count,
                        const int64_t *slots, const void *values, const int64_t *indices)
{
    assert(indices || !r->folding.spec.fold->has_index);
    int64_t *const taken = partial->taken, *const gaps = partial->gaps;
    if (partial->records)
        r->folding.kernels->scatter_records(partial->records, count, slots, values);
    else
        r->folding.kernels->scatter(&partial->states, count, slots, values, indices);
    for (size_t i = 0; taken && i < count; i++)
        taken[slots[i]]++;
    for (size_t i = 0; gaps && i < count; i++)
        gaps[slots[i]] += indices[i] == gaps[slots[i]];
}

void tdb_partial_add_run(const tdb_reducer *r, const tdb_partial *partial, int64_t slot,
                         size_t count, const void *values)
{
    assert(!partial->records);
    const tdb_states state = tdb_states_from(r, &partial->states, slot);
    r->folding.kernels->rows(&state, 1, count, values);
    if (partial->taken)
        partial->taken[slot] += (int64_t)count;
}

/* `slot` is that of the row's first entry. */
static void add_row(const tdb_reducer *r, const tdb_partial *partial, int64_t slot,
                    const tdb_columns *row)
{
    if (folds_rows_whole(r, partial)) {
        tdb_partial_add_run(r, partial, slot, row->count, row->values);
        return;
    }
    const int64_t origin = slot - row->at[1][0];
    const tdb_partial line = {.states = tdb_states_from(r, &partial->states, origin),
                              .taken = partial->taken ? partial->taken + origin : NULL,
                              .records = partial->records ? partial->records + origin : NULL};
    tdb_partial_add_at(r, &line, row->count, row->at[1], row->values, NULL);
}

/* The map is asked only about the first entry of each. */
static void add_rows(const tdb_reducer *r, const tdb_partial *partial, const tdb_columns *entries)
{
    enum { AT_ONCE = 32 };
    int64_t cells[TDB_MAX_RANK][AT_ONCE], slots[AT_ONCE];
    size_t bounds[AT_ONCE + 1] = {0};
    tdb_columns heads = {entries->rank}, row;
    for (; bounds[0] < entries->count; bounds[0] = bounds[heads.count]) {
        for (heads.count = 0; heads.count < AT_ONCE && bounds[heads.count] < entries->count;
             heads.count++) {
            for (int axis = 0; axis < heads.rank; axis++)
                (heads.at[axis] = cells[axis])[heads.count] =
                    entries->at[axis][bounds[heads.count]];
            bounds[heads.count + 1] = tdb_columns_row_end(entries, bounds[heads.count]);
        }
        r->map->find_slots(r, partial, &heads, slots);
        for (size_t i = 0; i < heads.count; i++) {
            tdb_columns_slice(entries, bounds[i], bounds[i + 1], &row);
            if (slots[i] >= 0)
                add_row(r, partial, slots[i], &row);
        }
    }
}

void tdb_partial_add_entries(const tdb_reducer *r, const tdb_partial *partial,
                             const tdb_columns *entries)
{
    if (partial->outputs == 1 && r->map->drops_axes) {
        tdb_partial_add_run(r, partial, 0, entries->count, entries->values);
        return;
    }
    if (r->map->drops_axes && keeps_columns(r, partial) && partial->count[0] == 1) {
        tdb_partial_add_at(r, partial, entries->count, entries->at[1], entries->values, NULL);
        return;
    }
    if (r->map->find_slots && tdb_columns_have_long_rows(entries) &&
        (folds_rows_whole(r, partial) || keeps_columns(r, partial))) {
        add_rows(r, partial, entries);
        return;
    }
    for (size_t first = 0; first < entries->count; first += TDB_STRIP) {
        tdb_columns strip;
        tdb_columns_slice(entries, first, tdb_min_size(first + TDB_STRIP, entries->count), &strip);
        r->map->add_entries(r, partial, &strip);
    }
}

bool tdb_summary_serves(const tdb_folding *folding, const tdb_summary *summary)
{
    /* A summary does not say which part of a complex number is NaN. */
    const bool unclear = summary->nans && tdb_dtype_kind(folding->dtype) == TDB_KIND_COMPLEX;
    return folding->spec.fold->summary != TDB_SUMMARY_NONE && !unclear;
}

void tdb_partial_add_summary(const tdb_reducer *r, const tdb_partial *partial,
                             const tdb_summary *summary)
{
    const tdb_fold_row *fold = r->folding.spec.fold;
    assert(partial->outputs == 1 && tdb_summary_serves(&r->folding, summary));
    double count = (double)(summary->cells - summary->nans);
    tdb_scalar value = fold->summary == TDB_SUMMARY_SUM   ? summary->sum
                       : fold->summary == TDB_SUMMARY_MIN ? summary->min
                                                          : summary->max;
    if (summary->nans && !fold->skips_nan)
        value = tdb_scalar_cast(r->folding.kernels->value_dtype, TDB_FLOAT64, &(double){NAN});
    r->folding.kernels->merge(&partial->states, 1, &(tdb_states){&value, {&count}});
    if (partial->taken)
        *partial->taken += summary->cells;
}

/* ---- Merging ---- */

void tdb_partial_merge_run(const tdb_reducer *r, const tdb_partial *into, int64_t at,
                           const tdb_partial *other, int64_t from, int64_t count)
{
    const tdb_states own = tdb_states_from(r, &into->states, at),
                     theirs = tdb_states_from(r, &other->states, from);
    r->folding.kernels->merge(&own, (size_t)count, &theirs);
    for (int64_t k = 0; into->gaps && k < count; k++) {
        assert(!into->taken[at + k]); /* a gap is found only by taking entries in order */
        into->gaps[at + k] = other->gaps[from + k];
    }
    for (int64_t k = 0; into->taken && k < count; k++)
        into->taken[at + k] += other->taken[from + k];
}

/* The place in `partial` of run `index` of a box, whose first `outer` axes in the order of the
 * states number its runs. */
static int64_t place_of_run(const tdb_cell_map *map, const tdb_partial *partial, const tdb_box *box,
                            int outer, int64_t index)
{
    int64_t place = 0, stride = 1;
    for (int i = box->rank; i--;) {
        const int axis = axis_at(map, box->rank, i);
        int64_t at = box->start[axis] - partial->start[axis];
        if (i < outer) {
            at += index % box->count[axis];
            index /= box->count[axis];
        }
        place += at * stride;
        stride *= partial->count[axis];
    }
    return place;
}

void tdb_partial_merge(const tdb_reducer *r, const tdb_partial *into, const tdb_partial *other)
{
    tdb_box both;
    both.rank = into->rank;
    for (int axis = 0; axis < both.rank; axis++) {
        both.start[axis] = tdb_max(into->start[axis], other->start[axis]);
        both.count[axis] = tdb_min(into->start[axis] + into->count[axis],
                                   other->start[axis] + other->count[axis]) -
                           both.start[axis];
        if (both.count[axis] <= 0)
            return;
    }
    /* A run goes on past an axis for as long as it spans that axis in both. */
    int outer = both.rank;
    int64_t length = 1;
    for (bool spans = true; spans && outer > 0;) {
        const int axis = axis_at(r->map, both.rank, --outer);
        length *= both.count[axis];
        spans = both.count[axis] == into->count[axis] && both.count[axis] == other->count[axis];
    }
    for (int64_t run = 0, runs = tdb_cells(both.rank, both.count) / length; run < runs; run++)
        tdb_partial_merge_run(r, into, place_of_run(r->map, into, &both, outer, run), other,
                              place_of_run(r->map, other, &both, outer, run), length);
}

/* ---- Finishing ---- */

static tdb_status add_fills(const tdb_reducer *r, const tdb_partial *partial)
{
    const tdb_folding *folding = &r->folding;
    tdb_multitude *cells = tdb_scratch((size_t)partial->outputs * sizeof *cells);
    tdb_states fills;
    TDB_TRY(cells ? tdb_states_create(r, partial->outputs, &fills) : TDB_ENOMEM);
    r->map->count_cells(r, partial, cells);
    for (int64_t k = 0; k < partial->outputs; k++) {
        const double taken = partial->taken ? (double)partial->taken[k] : partial->states.count[k];
        const tdb_multitude left = {cells[k].about - taken, cells[k].wrapped - (uint64_t)taken};
        if (left.about <= 0)
            continue;
        const tdb_states state = tdb_states_from(r, &fills, k);
        folding->kernels->scatter(&fills, 1, &k, r->fill->memory->data,
                                  partial->gaps ? partial->gaps + k : NULL);
        if (folding->spec.fold->repeat)
            TDB_TRY(folding->spec.fold->repeat(folding, &state, left));
    }
    folding->kernels->merge(&partial->states, (size_t)partial->outputs, &fills);
    return TDB_OK;
}

tdb_status tdb_partial_finish(const tdb_reducer *r, const tdb_partial *partial, char **results)
{
    const tdb_fold_row *fold = r->folding.spec.fold;
    *results = fold->has_index ? (char *)partial->states.index : partial->states.value;
    if (r->fill)
        TDB_TRY(add_fills(r, partial));
    return fold->finish ? fold->finish(&r->folding, &partial->states, partial->outputs) : TDB_OK;
}
