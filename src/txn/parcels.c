#include "txn/parcels.h"

#include "txn/scales.h"

tdb_status tdb_parcel_form_of(tdb_txn *txn, const char *name, tdb_parcel_form *form)
{
    tdb_tensor *tensor;
    TDB_TRY(tdb_tensor_find(txn, TDB_READ, name, &tensor));
    tdb_form_of_stored(&tensor->now.stored, form);
    return tdb_check_takes_parcels(&form->schema);
}

tdb_status tdb_tensor_take_parcel(tdb_tensor *tensor, const tdb_parcel *parcel)
{
    tdb_txn *txn = tensor->txn;
    if (!parcel->pieces.size)
        return TDB_OK;
    TDB_TRY(tdb_scales_prune(tensor));
    TDB_TRY(tdb_patches_flush(tensor));
    tdb_descriptor next = tensor->now;
    TDB_TRY(tdb_scales_add_packing(txn, &next.stored, parcel->scale_factor, parcel->add_offset));
    TDB_TRY(tdb_records_enter(txn->records));
    const tdb_status status = tdb_parcel_write(&next.stored, parcel, &txn->job);
    return tdb_tensor_update(tensor, &next, tdb_records_leave(txn->records, status));
}

tdb_status tdb_parcel_put(tdb_txn *txn, const char *name, const int64_t *start, const void *parcel,
                          size_t size)
{
    tdb_tensor *tensor;
    tdb_parcel opened;
    TDB_TRY(tdb_tensor_find(txn, TDB_WRITE, name, &tensor));
    TDB_TRY(tdb_parcel_open((tdb_bytes){parcel, size}, &tensor->now.stored,
                            (int64_t[TDB_MAX_RANK]){0}, start, &opened));
    return tdb_tensor_take_parcel(tensor, &opened);
}
