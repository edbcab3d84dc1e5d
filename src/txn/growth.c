/* When a dense tensor's new slices go to a tail, and when that is folded; see dense/dense.h. */
#include "dense/dense.h"
#include "txn/txn.h"

/* This changes no value, so it leaves the clock alone. Patches stay as they are. */
static tdb_status fold(tdb_tensor *tensor, int64_t slices)
{
    tdb_txn *txn = tensor->txn;
    tdb_descriptor next = tensor->now;
    tdb_status status = tdb_tail_fold(&next.stored, slices, &txn->job);
    if (!status)
        status = tdb_descriptor_put(&next, txn->records);
    TDB_TRY(tdb_statement_end(txn, status));
    tensor->now = next;
    return TDB_OK;
}

tdb_status tdb_tensor_fold(tdb_tensor *tensor)
{
    const tdb_stored *stored = &tensor->now.stored;
    const tdb_tail *tail = &stored->tail;
    return tail->open ? fold(tensor, stored->schema.shape[tail->axis] - tail->start) : TDB_OK;
}

static tdb_axes growing_axes(const tdb_schema *old, const tdb_schema *next, bool *shrinks)
{
    tdb_axes growing = 0;
    *shrinks = false;
    for (int axis = 0; axis < old->rank; axis++) {
        growing |= (tdb_axes)(next->shape[axis] > old->shape[axis]) << axis;
        *shrinks |= next->shape[axis] < old->shape[axis];
    }
    return growing;
}

/* Slices that come in bulk are best written once, to the body. But a tail that has chunks is given
 * the rest of its row, since folding it early would write that row twice. */
static tdb_status tail_suits(const tdb_stored *old, const tdb_stored *next, tdb_axes growing,
                             bool *suits)
{
    const int axis = old->tail.axis;
    const int64_t length = next->schema.shape[axis], slices = length - old->tail.start;
    *suits = growing == (tdb_axes)1 << axis &&
             tdb_shape_equal(old->schema.rank, old->schema.chunks, next->schema.chunks) &&
             tdb_is_thin(old, axis, length - old->schema.shape[axis]) &&
             tdb_is_thin(old, axis, slices - old->schema.chunks[axis]);
    return *suits && !tdb_is_thin(old, axis, slices) ? tdb_tail_has_chunks(old, suits) : TDB_OK;
}

tdb_status tdb_tensor_reshape(tdb_tensor *tensor, const int64_t *shape, tdb_descriptor *next)
{
    const tdb_stored *old = &tensor->now.stored;
    bool shrinks, suits;
    *next = tensor->now;
    TDB_TRY(tdb_descriptor_reshape(next, shape));
    const tdb_axes growing = growing_axes(&old->schema, &next->stored.schema, &shrinks);
    if (old->schema.sparse || !growing)
        return TDB_OK;
    if (!old->tail.open) {
        const int axis = __builtin_ctz(growing);
        if (growing == (tdb_axes)1 << axis && !shrinks && !tensor->patches.count)
            tdb_tail_open(&next->stored, axis, old->schema.shape[axis], &tensor->txn->job);
        return TDB_OK;
    }
    TDB_TRY(tail_suits(old, &next->stored, growing, &suits));
    if (suits)
        return TDB_OK;
    TDB_TRY(tdb_tensor_fold(tensor));
    *next = tensor->now;
    return tdb_descriptor_reshape(next, shape);
}

tdb_status tdb_tails_fold(tdb_txn *txn)
{
    for (size_t at = 0; at < txn->tensors.capacity; at++) {
        tdb_tensor *tensor = txn->tensors.slots[at].item;
        if (!tensor || !tensor->written_at || !tensor->now.stored.tail.open)
            continue;
        const int64_t slices = tdb_tail_whole_rows(&tensor->now.stored);
        TDB_TRY(slices ? fold(tensor, slices) : TDB_OK);
    }
    return TDB_OK;
}
