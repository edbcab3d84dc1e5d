/* The map of histograms: a cell's value is its output, to which it adds 1. */
#include "exec/reduce/driver.h"
#include "exec/reduce/groups.h"

typedef struct tally_map {
    tdb_cell_map base;
    const tdb_stream *fill;
} tally_map;

/* Equal codes often follow each other, and each would wait for the count of the last. */
static void count_codes(const tdb_partial *partial, size_t count, const int32_t *codes)
{
    enum { FEW = 256, WAYS = 4 };
    int64_t *counts = partial->states.value;
    const uint32_t groups = (uint32_t)partial->outputs;
    size_t i = 0;
    if (groups < FEW && count >= (size_t)WAYS * FEW) {
        uint32_t ways[WAYS][FEW] = {{0}};
        for (; i + WAYS <= count; i += WAYS)
            for (size_t way = 0; way < WAYS; way++)
                ways[way][(uint32_t)codes[i + way] < groups ? (uint32_t)codes[i + way] : groups]++;
        for (size_t way = 0; way < WAYS; way++)
            for (size_t group = 0; group < groups; group++)
                counts[group] += ways[way][group];
    }
    for (; i < count; i++)
        if ((uint32_t)codes[i] < groups)
            counts[codes[i]]++;
}

static tdb_status add_tile(const tdb_reducer *r, const tdb_partial *partial, const tdb_box *tile)
{
    char *codes;
    TDB_TRY(tdb_stream_fetch(r->operand, tile, &codes));
    count_codes(partial, (size_t)tdb_cells(tile->rank, tile->count), (const int32_t *)codes);
    return TDB_OK;
}

/* Each entry is taken from the group of the fill value, which the builder gives all cells. */
static void add_entries(const tdb_reducer *r, const tdb_partial *partial,
                        const tdb_columns *entries)
{
    const int32_t fill = *(const int32_t *)((const tally_map *)r->map)->fill->memory->data;
    count_codes(partial, entries->count, (const int32_t *)entries->values);
    if (fill >= 0 && fill < partial->outputs)
        ((int64_t *)partial->states.value)[fill] -= (int64_t)entries->count;
}

static tdb_status plan_tally(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                             tdb_stream **stream)
{
    tdb_expr *codes = node->operands[0];
    tdb_stream *inputs[2] = {NULL};
    tdb_entry_stream *entries;
    if (tdb_cells(region->rank, region->count) < tdb_expr_cells(node) || region->step[0] != 1) {
        tdb_region whole;
        tdb_region_whole(&whole, node->rank, node->shape);
        TDB_TRY(plan_tally(plan, node, &whole, stream));
        return tdb_materialize_part(region, stream);
    }
    if (codes->fill) {
        TDB_TRY(tdb_plan_entries(plan, codes, NULL, &entries));
        TDB_TRY(tdb_plan_value(plan, codes->fill, &inputs[1]));
        inputs[0] = &entries->base;
    } else {
        TDB_TRY(tdb_plan_stream(plan, codes, NULL, &inputs[0]));
    }
    tally_map *map =
        tdb_arena_copy(&plan->arena, &(tally_map){{add_tile, add_entries}, inputs[1]}, sizeof *map);
    if (!map)
        return TDB_ENOMEM;
    return tdb_reduce_stream(&(tdb_reduction_plan){node,
                                                   {&tdb_fold_sum, tdb_all_axes(node->rank)},
                                                   &map->base,
                                                   node->shape,
                                                   1 + !!codes->fill,
                                                   inputs},
                             stream);
}

tdb_expr *tdb_tally(tdb_expr *codes, int64_t groups)
{
    static const tdb_operator runner = {"tally", plan_tally};
    TDB_PASS(codes);
    tdb_txn *txn = codes->txn;
    const int64_t cells = tdb_expr_cells(codes);
    assert(codes->dtype == TDB_INT32 && groups <= INT32_MAX);
    if (!cells)
        return tdb_full(tdb_int(txn, 0), 1, &groups, TDB_INT64);
    if (cells == INT64_MAX)
        return TDB_REFUSE(txn, TDB_ERANGE, "shape %s has more cells than int64 can count",
                          tdb_shape_format(codes->rank, codes->shape).text);
    codes = codes->rank ? codes : tdb_flatten(codes);
    int64_t shape[TDB_MAX_RANK] = {groups};
    for (int axis = 1; axis < codes->rank; axis++)
        shape[axis] = 1;
    tdb_expr *counts = tdb_operator_node(&runner,
                                         (tdb_expr){.dtype = TDB_INT64,
                                                    .rank = codes->rank,
                                                    .shape = shape,
                                                    .count = 1,
                                                    .operands = &codes},
                                         NULL, 0);
    counts = tdb_drop_axes(counts, tdb_all_axes(codes->rank) - 1);
    if (!codes->fill)
        return counts;
    tdb_expr *is_fill = TDB_DO(equal, tdb_positions(txn, 1, 0, groups), codes->fill);
    return TDB_DO(add, counts, tdb_where(is_fill, tdb_int(txn, cells), tdb_int(txn, 0)));
}
