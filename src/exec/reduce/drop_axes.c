/* The map of plain reductions, in which all cells along some axes have one output. */
#include "exec/reduce/partial.h"
#include "exec/reduce/products.h"

/* Below these lengths a kernel spends more on starting than on its loop. */
enum { SHORT_ROW = 64, SHORT_COLUMNS = 16 };

/* A tile with neighbouring axes of one sort joined, so that kept and reduced ones alternate. */
typedef struct runs {
    int count;
    int64_t length[TDB_MAX_RANK + 2];
    bool last_reduced;
    int64_t kept, reduced; /* cells */
} runs;

static runs find_runs(const tdb_box *tile, tdb_axes axes)
{
    runs r = {.count = 0, .kept = 1, .reduced = 1};
    for (int axis = 0; axis < tile->rank; axis++) {
        bool reduced = tdb_has_axis(axes, axis);
        if (tile->count[axis] == 1)
            continue;
        if (!r.count || reduced != r.last_reduced)
            r.length[r.count++] = 1;
        r.length[r.count - 1] *= tile->count[axis];
        r.last_reduced = reduced;
        *(reduced ? &r.reduced : &r.kept) *= tile->count[axis];
    }
    return r;
}

/* Going back from the last run, every other one is of its sort. */
static bool is_kept(const runs *r, int run)
{
    const bool like_last = (r->count - 1 - run) % 2 == 0;
    return like_last != r->last_reduced;
}

static int reduced_runs(const runs *r)
{
    return (r->count + r->last_reduced) / 2;
}

/* Copy the tile so that all reduced axes come last, or first. */
static tdb_status regroup(const tdb_box *tile, tdb_axes axes, bool reduced_last, size_t size,
                          runs *r, char **values)
{
    tdb_window from, to = {tdb_scratch((size_t)(r->kept * r->reduced) * size)};
    if (!to.data)
        return TDB_ENOMEM;
    int64_t kept = (int64_t)size * (reduced_last ? r->reduced : 1),
            reduced = (int64_t)size * (reduced_last ? 1 : r->kept);
    for (int axis = tile->rank; axis--;) {
        int64_t *stride = tdb_has_axis(axes, axis) ? &reduced : &kept;
        to.stride[axis] = *stride;
        *stride *= tile->count[axis];
    }
    tdb_window_packed(&from, *values, tile->rank, tile->count, size);
    tdb_copy(tile->rank, tile->count, size, &to, &from);
    *values = to.data;
    r->count = 2;
    r->last_reduced = reduced_last;
    r->length[!reduced_last] = r->kept;
    r->length[reduced_last] = r->reduced;
    return TDB_OK;
}

/* The kernels take a plane of the last two runs. The plane's place along the kept runs before those
 * says which outputs it has. `factors`, unless NULL, multiply the values. */
static void fold_runs(const tdb_reducer *reducer, const tdb_states *states, const runs *r,
                      const char *values, const char *factors)
{
    int64_t inner = r->count > 0 ? r->length[r->count - 1] : 1,
            outer = r->count > 1 ? r->length[r->count - 2] : 1;
    int64_t outputs = r->last_reduced ? outer : inner,
            planes = r->kept * r->reduced / (inner * outer);
    for (int64_t plane = 0; plane < planes; plane++) {
        const size_t at = (size_t)(plane * inner * outer) * reducer->operand->size;
        int64_t first = 0, rest = plane, stride = outputs;
        for (int run = r->count - 3; run >= 0; rest /= r->length[run--])
            if (is_kept(r, run)) {
                first += rest % r->length[run] * stride;
                stride *= r->length[run];
            }
        tdb_states part = tdb_states_from(reducer, states, first);
        if (factors)
            (*TDB_ISA_PICK(tdb_products_kernels))[reducer->folding.dtype](
                &part, (size_t)inner, (size_t)outer, values + at, factors + at);
        else if (r->last_reduced)
            reducer->folding.kernels->rows(&part, (size_t)outer, (size_t)inner, values + at);
        else
            reducer->folding.kernels->columns(&part, (size_t)inner, (size_t)outer, values + at);
    }
}

/* From positions among the tile's reduced cells to those among all of the operand's. */
static void globalize(const tdb_box *tile, const int64_t *shape, tdb_axes axes, int64_t outputs,
                      int64_t *index)
{
    if (__builtin_popcount(axes) == 1) {
        for (int64_t k = 0; k < outputs; k++)
            index[k] += tile->start[__builtin_ctz(axes)];
        return;
    }
    for (int64_t k = 0; k < outputs; k++) {
        int64_t local = index[k], stride = 1;
        index[k] = 0;
        for (int axis = tile->rank; axis--;)
            if (tdb_has_axis(axes, axis)) {
                index[k] += (tile->start[axis] + local % tile->count[axis]) * stride;
                local /= tile->count[axis];
                stride *= shape[axis];
            }
    }
}

/* Whether the tile's products can be added up as they are made. */
static bool sums_products(const tdb_reducer *reducer, const runs *r, const tdb_stream *factors[2])
{
    const tdb_fold kernels = reducer->folding.spec.fold->kernels;
    return (kernels == TDB_FOLD_SUM || kernels == TDB_FOLD_NANSUM) && r->count > 1 &&
           !r->last_reduced && r->length[r->count - 1] >= SHORT_COLUMNS &&
           tdb_find_factors(reducer->operand, factors);
}

static tdb_status add_products(const tdb_reducer *reducer, const tdb_states *states,
                               const tdb_box *tile, const runs *r, const tdb_stream *factors[2])
{
    char *x, *y;
    TDB_TRY(tdb_stream_fetch(factors[0], tile, &x));
    y = x;
    if (factors[1] != factors[0])
        TDB_TRY(tdb_stream_fetch(factors[1], tile, &y));
    fold_runs(reducer, states, r, x, y);
    return TDB_OK;
}

static tdb_status add_tile(const tdb_reducer *reducer, const tdb_partial *partial,
                           const tdb_box *tile)
{
    const tdb_states *states = &partial->states;
    const tdb_folding *folding = &reducer->folding;
    const size_t size = reducer->operand->size;
    const tdb_axes axes = folding->spec.axes;
    const bool indexed = folding->spec.fold->has_index;
    const tdb_stream *factors[2];
    char *values;
    runs r = find_runs(tile, axes);
    if (sums_products(reducer, &r, factors))
        return add_products(reducer, states, tile, &r, factors);
    TDB_TRY(tdb_stream_fetch(reducer->operand, tile, &values));
    if (r.count > 1) {
        int64_t inner = r.length[r.count - 1];
        bool slow = inner < (r.last_reduced ? SHORT_ROW : SHORT_COLUMNS);
        bool scattered = indexed && reduced_runs(&r) > 1; /* a kernel counts along just one */
        bool reduced_last = r.reduced >= SHORT_ROW && r.kept < SHORT_ROW;
        if (scattered || (slow && (r.count > 2 || reduced_last != r.last_reduced)))
            TDB_TRY(regroup(tile, axes, reduced_last, size, &r, &values));
    }
    tdb_states best = *states;
    if (indexed)
        TDB_TRY(tdb_states_create(reducer, r.kept, &best));
    fold_runs(reducer, &best, &r, values, NULL);
    if (indexed) {
        globalize(tile, reducer->operand->shape, axes, r.kept, best.index);
        folding->kernels->merge(states, (size_t)r.kept, &best);
    }
    return TDB_OK;
}

static void find_slots(const tdb_reducer *r, const tdb_partial *partial, const tdb_columns *entries,
                       int64_t *slots)
{
    int64_t strides[TDB_MAX_RANK], stride = 1, origin = 0;
    for (int axis = partial->rank; axis--; stride *= partial->count[axis]) {
        const bool matters = !tdb_has_axis(r->folding.spec.axes, axis) && partial->count[axis] > 1;
        strides[axis] = matters ? stride : 0;
        origin -= partial->start[axis] * strides[axis];
    }
    tdb_columns_offsets(entries, origin, strides, slots);
}

static void add_entries(const tdb_reducer *r, const tdb_partial *partial,
                        const tdb_columns *entries)
{
    /* The outputs of a matrix's columns are their coordinates, which need no copy. */
    const int last = partial->rank - 1;
    const bool by_last = !tdb_has_axis(r->folding.spec.axes, last) && !partial->start[last] &&
                         partial->count[last] == partial->outputs;
    int64_t slots[TDB_STRIP];
    if (!by_last)
        find_slots(r, partial, entries, slots);
    tdb_partial_add_at(r, partial, entries->count, by_last ? entries->at[last] : slots,
                       entries->values, NULL);
}

static void count_cells(const tdb_reducer *r, const tdb_partial *partial, tdb_multitude *cells)
{
    tdb_multitude each = {1, 1};
    for (tdb_axes rest = r->folding.spec.axes; rest; rest &= rest - 1) {
        each.about *= (double)r->operand->shape[__builtin_ctz(rest)];
        each.wrapped *= (uint64_t)r->operand->shape[__builtin_ctz(rest)];
    }
    for (int64_t k = 0; k < partial->outputs; k++)
        cells[k] = each;
}

const tdb_cell_map tdb_drop_axes_map = {add_tile, add_entries, count_cells, find_slots,
                                        .drops_axes = true};
