/* The coordinates of the cells that are not zero. */
#include "ops/ops.h"
#include "ops/walk.h"

typedef struct listing {
    const tdb_expr *mask;
    int64_t *table; /* a row for each axis */
    int64_t count, done;
    int64_t next[TDB_MAX_RANK]; /* the first cell that has not been looked at */
} listing;

static void list_entries(listing *l, const tdb_entries *entries)
{
    size_t count = (size_t)tdb_min((int64_t)entries->count, l->count - l->done);
    for (int axis = 0; axis < l->mask->rank; axis++)
        memcpy(l->table + axis * l->count + l->done, entries->coordinates[axis],
               count * sizeof *l->table);
    l->done += (int64_t)count;
}

static void list_cell(listing *l)
{
    for (int axis = 0; axis < l->mask->rank; axis++)
        l->table[axis * l->count + l->done] = l->next[axis];
    l->done++;
}

static void list_gaps(listing *l, const tdb_entries *entries)
{
    for (size_t i = 0; i < entries->count && l->done < l->count;) {
        bool stored = true;
        for (int axis = 0; axis < l->mask->rank; axis++)
            stored &= entries->coordinates[axis][i] == l->next[axis];
        if (stored)
            i++;
        else
            list_cell(l);
        tdb_next_cell(l->mask->rank, l->mask->shape, l->next);
    }
}

static tdb_status list_all(listing *l, tdb_expr *mask)
{
    bool fill;
    tdb_cursor *cursor;
    const tdb_entries *entries;
    tdb_status status;
    TDB_TRY(tdb_read(mask->fill, &fill, sizeof fill));
    TDB_TRY(tdb_cursor_entries(mask, &cursor));
    while (!(status = tdb_cursor_next_entries(cursor, &entries)) && entries)
        (fill ? list_gaps : list_entries)(l, entries);
    tdb_cursor_close(cursor);
    for (; !status && l->done < l->count; tdb_next_cell(mask->rank, mask->shape, l->next))
        list_cell(l);
    return status;
}

/* Counting first refuses at once a mask that is true nearly everywhere. A small one may have taken
 * a pass over a large operand, so it is computed just once. */
static tdb_expr *table_of_sparse(tdb_expr *mask)
{
    tdb_txn *txn = mask->txn;
    if (tdb_expr_cells(mask) <= tdb_job_share(&txn->job, TDB_SHARE_BLOCK) / 8)
        mask = tdb_compute(mask);
    TDB_PASS(mask);
    listing l = {mask};
    tdb_spill table;
    TDB_BUILD(txn, tdb_read(tdb_reduce("count_nonzero", mask, NULL), &l.count, sizeof l.count));
    TDB_BUILD(txn,
              tdb_spill_create(&txn->job, tdb_times(l.count, mask->rank * (int64_t)sizeof *l.table),
                               &table));
    l.table = (int64_t *)table.data;
    tdb_status status = list_all(&l, mask);
    if (!status)
        return tdb_spilled_node(txn, TDB_INT64, 2, (int64_t[]){mask->rank, l.count}, &table);
    tdb_spill_free(&table);
    return tdb_expr_error(txn, status);
}

tdb_status tdb_nonzero(tdb_expr *x, tdb_expr **coordinates)
{
    TDB_TRY(tdb_expr_status(x));
    if (x->rank == 0)
        return TDB_FAIL(TDB_ESHAPE, "a single number has no coordinates");
    tdb_expr *mask = x->dtype == TDB_BOOL ? x : TDB_DO(not_equal, x, tdb_int(x->txn, 0));
    TDB_TRY(tdb_expr_status(mask));
    tdb_expr *rest = mask->fill ? table_of_sparse(mask) : tdb_compress(NULL, mask);
    for (int axis = x->rank; axis--;) {
        if (mask->fill) {
            coordinates[axis] = tdb_select_basic(rest, 1, &(tdb_index){TDB_INDEX_AT, axis});
        } else if (axis) {
            tdb_expr *length = tdb_int(x->txn, x->shape[axis]),
                     *next = TDB_DO(floor_divide, rest, length);
            coordinates[axis] = TDB_DO(subtract, rest, TDB_DO(multiply, next, length));
            rest = next;
        } else {
            coordinates[axis] = rest;
        }
        TDB_TRY(tdb_expr_status(coordinates[axis]));
    }
    return TDB_OK;
}

tdb_expr *tdb_argwhere(tdb_expr *x)
{
    TDB_PASS(x);
    if (x->rank == 0)
        return tdb_narrow(tdb_argwhere(tdb_expand_dims(x, 1, (int[]){0})), 1, 0, 0);
    tdb_expr *coordinates[TDB_MAX_RANK];
    TDB_BUILD(x->txn, tdb_nonzero(x, coordinates));
    return tdb_stack(x->rank, coordinates, 1);
}
