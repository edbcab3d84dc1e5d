/* Numbers in no order, such as the ids of stations, which summaries cannot narrow down. */
#include "ops/labels/labels.h"

enum {
    FEW_CHUNKS = 4,     /* as labels in order need: more is a scan */
    SCANS_PER_SORT = 16 /* about what it costs */
};

/* It lasts as long as the transaction. */
typedef struct tdb_label_order {
    int scans;
    tdb_expr *sorted, *positions;
} label_order;

/* NULL unless `labels` are all of a stored vector that cannot change, in several chunks. */
static tdb_status order_of(const tdb_expr *labels, label_order **order)
{
    while (labels->kind == TDB_NODE_CAST && labels->dtype == labels->operands[0]->dtype)
        labels = labels->operands[0];
    tdb_tensor *tensor = labels->kind == TDB_NODE_STORED ? labels->tensor : NULL;
    *order = NULL;
    if (!tensor || labels->txn->writer || labels->words || tensor->now.stored.blocks < 2)
        return TDB_OK;
    if (!tensor->label_order)
        tensor->label_order = tdb_arena_zero(&labels->txn->arena, sizeof **order);
    return (*order = tensor->label_order) ? TDB_OK : TDB_ENOMEM;
}

static tdb_status count_scan(label_order *order, tdb_expr *labels, tdb_expr *wanted)
{
    tdb_expr *needed = labels, *first = tdb_narrow(tdb_flatten(wanted), 0, 0, 1);
    int64_t offset;
    TDB_TRY(tdb_labels_narrow(&needed, first, first, &offset));
    if (needed->shape[0] <= FEW_CHUNKS * labels->origin->tensor->now.stored.schema.chunks[0] ||
        ++order->scans < SCANS_PER_SORT)
        return TDB_OK;
    tdb_expr *positions = tdb_compute(tdb_argsort(labels, 0, false));
    tdb_expr *sorted = tdb_compute(tdb_sort(labels, 0, false));
    TDB_TRY(tdb_expr_status(positions));
    TDB_TRY(tdb_expr_status(sorted));
    order->positions = tdb_retain(positions);
    order->sorted = tdb_retain(sorted);
    return TDB_OK;
}

static tdb_status search_sorted(const label_order *order, tdb_expr *wanted, tdb_matches *matches)
{
    tdb_txn *txn = wanted->txn;
    tdb_expr *first = tdb_searchsorted(order->sorted, wanted, false), *none = tdb_int(txn, -1);
    tdb_expr *counts = TDB_DO(subtract, tdb_searchsorted(order->sorted, wanted, true), first);
    tdb_expr *positions = tdb_take(order->positions, tdb_where(counts, first, none), 0);
    *matches = (tdb_matches){tdb_compute(tdb_where(counts, positions, none)), counts};
    tdb_expr *repeated =
        tdb_where(TDB_DO(greater, counts, tdb_int(txn, 1)), matches->positions, none);
    return tdb_read(tdb_reduce("max", repeated, NULL), &matches->repeated,
                    sizeof matches->repeated);
}

tdb_status tdb_labels_find(tdb_expr *labels, tdb_expr *wanted, tdb_matches *matches)
{
    label_order *order;
    TDB_TRY(tdb_expr_status(wanted));
    TDB_TRY(order_of(labels, &order));
    /* A search of the sorted labels compares in one dtype, which must be exact. */
    const bool suits =
        order && tdb_expr_cells(wanted) &&
        tdb_dtype_kind(wanted->dtype) == tdb_dtype_kind(labels->dtype) &&
        tdb_dtype_kind(tdb_promote(wanted->dtype, labels->dtype)) == tdb_dtype_kind(labels->dtype);
    if (suits && !order->sorted)
        TDB_TRY(count_scan(order, labels, wanted));
    return suits && order->sorted
               ? search_sorted(order, tdb_cast(wanted, tdb_promote(wanted->dtype, labels->dtype)),
                               matches)
               : tdb_label_matches(labels, wanted, matches);
}
