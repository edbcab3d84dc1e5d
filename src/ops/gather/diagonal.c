/* Diagonals: a gather from a dense tensor, and a filter on the entries of a sparse one. */
#include "exec/sparse/entries.h"
#include "ops/index/indexing.h"
#include "ops/ops.h"

static tdb_status keep_diagonal(void *context, const tdb_columns *entries)
{
    const tdb_entry_stream *s = context;
    const tdb_placement *place = s->base.node->extra;
    const int64_t *rows = entries->at[__builtin_ctz(place->axes)],
                  *columns = entries->at[31 - __builtin_clz(place->axes)];
    tdb_columns out = {s->base.rank, entries->size, entries->count, .values = entries->values};
    uint8_t *keep = tdb_scratch(entries->count);
    if (!keep)
        return TDB_ENOMEM;
    for (size_t i = 0; i < entries->count; i++)
        keep[i] = rows[i] == columns[i];
    for (int axis = 0; axis < entries->rank; axis++)
        out.at[tdb_has_axis(place->axes, axis) ? place->at : tdb_placed_axis(place, axis)] =
            entries->at[axis];
    TDB_TRY(tdb_columns_filter(&out, keep));
    return tdb_sorter_add(s->sorter, &out);
}

static tdb_status filter_entries(tdb_stream *stream)
{
    return tdb_entry_stream_sort_from_input(stream, keep_diagonal);
}

static tdb_status plan_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"diagonal", .prepare = filter_entries,
                                           .release = tdb_entry_stream_release,
                                           .footprint = tdb_sorting_footprint};
    const tdb_placement *place = node->extra;
    tdb_region inner, along;
    tdb_entry_stream *x;
    tdb_placement_split(place, node->operands[0], region, &inner, &along);
    for (int axis = 0; axis < inner.rank; axis++)
        if (tdb_has_axis(place->axes, axis))
            tdb_region_copy_axis(&inner, axis, &along, 0);
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &inner, &x));
    *stream = tdb_entry_stream_create(plan, &class, sizeof **stream, node, region->count, 1,
                                      (tdb_stream *[]){&x->base});
    return *stream ? TDB_OK : TDB_ENOMEM;
}

tdb_expr *tdb_diagonal(tdb_expr *x, int64_t offset, int first, int second)
{
    static const tdb_operator of_entries = {"diagonal", .plan_sparse = plan_entries};
    TDB_PASS(x);
    tdb_axes axes;
    TDB_BUILD(x->txn, tdb_axes_resolve(x->rank, 2, (int[]){first, second}, &axes));
    first = (first + x->rank) % x->rank;
    second = (second + x->rank) % x->rank;
    int64_t row = tdb_min(-tdb_min(tdb_max(offset, -INT64_MAX), 0), x->shape[first]);
    int64_t column = tdb_min(tdb_max(offset, 0), x->shape[second]);
    int64_t length = tdb_min(x->shape[first] - row, x->shape[second] - column);
    tdb_indexing indexing = {tdb_narrow(tdb_narrow(x, first, row, length), second, column, length),
                             {.at = x->rank - 2}};
    TDB_PASS(indexing.x);
    tdb_expr *positions = tdb_positions(x->txn, 1, 0, length);
    for (int axis = 0; axis < x->rank; axis++)
        if (tdb_has_axis(axes, axis))
            TDB_BUILD(x->txn, tdb_indexing_add(&indexing, axis, positions, true));
    TDB_BUILD(x->txn, tdb_indexing_finish(&indexing));
    return x->fill ? tdb_selection_node(&indexing, &of_entries, 0) : tdb_gather_node(&indexing);
}
