/* Tensors that no write changes, and handles, which keep a tensor that loses its name.
 *
 * A fixed tensor is a copy of a description, and a view at a frozen version. So fixing reads and
 * copies no block, and a later write costs what it would anyway. A tensor that has patches cannot
 * be frozen yet: its copy reads through it until they are merged, which no write may precede. */
#include <assert.h>

#include "txn/replace.h"

struct tdb_handle {
    tdb_tensor *tensor; /* NULL once it has lost its name */
    tdb_tensor *former; /* fixed when it last was about to */
    tdb_handle *next;
};

static bool awaits_patches(const tdb_tensor *fixed)
{
    return fixed && fixed->users && fixed->now.stored.view.version == TDB_LATEST;
}

tdb_tensor *tdb_tensor_source(tdb_tensor *tensor)
{
    return awaits_patches(tensor) ? tensor->partner : tensor;
}

tdb_status tdb_fixed_freeze(tdb_tensor *tensor)
{
    tdb_tensor *fixed = tensor->partner;
    uint64_t version;
    if (!awaits_patches(fixed))
        return TDB_OK;
    assert(!tensor->patches.count);
    TDB_TRY(tdb_txn_poison(tensor->txn, tdb_records_freeze(tensor->txn->records, &version)));
    fixed->now = tensor->now;
    fixed->now.stored.view.version = version;
    return TDB_OK;
}

tdb_status tdb_tensor_fix(tdb_tensor *tensor, tdb_tensor **fixed)
{
    if (tdb_tensor_is_fixed(tensor) || tensor->partner) {
        *fixed = tdb_tensor_retain(tdb_tensor_is_fixed(tensor) ? tensor : tensor->partner);
        return TDB_OK;
    }
    if (!(*fixed = tdb_alloc(sizeof **fixed)))
        return TDB_ENOMEM;
    **fixed =
        (tdb_tensor){tensor->txn, tensor->now, tensor->txn->clock, .users = 1, .partner = tensor};
    tensor->partner = *fixed;
    const tdb_status status = tensor->patches.count ? TDB_OK : tdb_fixed_freeze(tensor);
    if (status)
        tdb_tensor_release(*fixed);
    return status;
}

tdb_tensor *tdb_tensor_retain(tdb_tensor *tensor)
{
    tensor->users += tensor->users > 0;
    return tensor;
}

void tdb_tensor_release(tdb_tensor *tensor)
{
    if (!tensor || !tensor->users || --tensor->users)
        return;
    if (tensor->now.stored.view.version != TDB_LATEST)
        tdb_records_thaw(tensor->txn->records, tensor->now.stored.view.version);
    if (tensor->partner)
        tensor->partner->partner = NULL;
    tdb_free(tensor);
}

tdb_status tdb_tensor_will_change(tdb_tensor *tensor)
{
    return awaits_patches(tensor->partner) ? tdb_patches_flush(tensor) : TDB_OK;
}

static void part_from_copy(tdb_tensor *tensor)
{
    assert(!awaits_patches(tensor->partner));
    if (tdb_is_lender(tensor))
        tdb_txn_poison(tensor->txn,
                       tdb_fail(TDB_EMISUSE, "'%s' was written while a dataset was replacing it",
                                tensor->now.stored.name));
    if (tensor->partner)
        tensor->partner->partner = NULL;
    tensor->partner = NULL;
}

void tdb_tensor_changed(tdb_tensor *tensor)
{
    part_from_copy(tensor);
    tensor->written_at = ++tensor->txn->clock;
}

tdb_status tdb_tensor_will_be_described(tdb_tensor *tensor)
{
    TDB_TRY(tdb_tensor_will_change(tensor));
    part_from_copy(tensor);
    return TDB_OK;
}

tdb_status tdb_tensor_will_go(tdb_tensor *tensor)
{
    for (tdb_handle *handle = tensor->handles; handle; handle = handle->next) {
        tdb_tensor *fixed;
        TDB_TRY(tdb_tensor_fix(tensor, &fixed));
        tdb_tensor_release(handle->former);
        handle->former = fixed;
    }
    return tdb_tensor_will_change(tensor);
}

void tdb_handles_move(tdb_tensor *from, tdb_tensor *to)
{
    for (tdb_handle *handle = from->handles; handle; handle = handle->next)
        handle->tensor = to;
    if (to)
        to->handles = from->handles;
    from->handles = NULL;
}

tdb_status tdb_handle_open(tdb_txn *txn, const char *name, tdb_handle **handle)
{
    tdb_tensor *tensor;
    *handle = NULL;
    TDB_TRY(tdb_tensor_find(txn, TDB_READ, name, &tensor));
    if (!(*handle = tdb_alloc(sizeof **handle)))
        return TDB_ENOMEM;
    **handle = (tdb_handle){tensor, .next = tensor->handles};
    tensor->handles = *handle;
    return TDB_OK;
}

void tdb_handle_close(tdb_handle *handle)
{
    if (!handle)
        return;
    if (handle->tensor) {
        tdb_handle **link = &handle->tensor->handles;
        while (*link != handle)
            link = &(*link)->next;
        *link = handle->next;
    }
    tdb_tensor_release(handle->former);
    tdb_free(handle);
}

const char *tdb_handle_name(const tdb_handle *handle)
{
    return handle->tensor ? handle->tensor->now.stored.name : NULL;
}

tdb_tensor *tdb_handle_tensor(const tdb_handle *handle)
{
    return handle->tensor ? handle->tensor : handle->former;
}
