/* Snapshots, as a transaction sees them. */
#include <inttypes.h>
#include <stdio.h>

#include "txn/replace.h"

tdb_status tdb_snapshot_create(tdb_txn *txn, const char *name)
{
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    TDB_TRY(tdb_check_no_loans(txn));
    TDB_TRY(tdb_patches_flush_all(txn));
    return tdb_snapshots_add(txn->records, name);
}

tdb_status tdb_snapshot_delete(tdb_txn *txn, const char *name)
{
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    return tdb_snapshots_remove(txn->records, name);
}

tdb_status tdb_snapshot_list(tdb_txn *txn, tdb_snapshot_fn *visit, void *context)
{
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    return tdb_snapshots_list(txn->records, visit, context);
}

typedef struct side {
    tdb_view view;
    size_t prefix;
    tdb_record record; /* the next one, unchecked */
} side;

static tdb_status advance(side *s, tdb_seek seek)
{
    return tdb_view_seek_key(s->view, s->record.key, s->prefix, seek, &s->record);
}

static bool in_catalog(tdb_bytes key)
{
    return key.size >= TDB_KEY_ID_SIZE && tdb_load_be64(key.data) == TDB_CATALOG_ID;
}

/* `present` is the key's record now, or NULL. Damage to it is no obstacle. */
static tdb_status bring_back(const side *then, const tdb_record *present)
{
    tdb_record old;
    if (present && present->version == then->record.version)
        return TDB_OK;
    TDB_TRY(tdb_view_get(then->view, then->record.key, &old));
    /* A description is written even if it is the same, to mark that its blocks may not be. */
    return present && !in_catalog(old.key)
               ? tdb_view_change(tdb_records_view(then->view.records), old.key, old.value)
               : tdb_records_put(then->view.records, old.key, old.value, NULL);
}

tdb_status tdb_restore_records(tdb_txn *txn, uint64_t version, tdb_bytes prefix)
{
    const tdb_record first = {.key = prefix};
    side now = {txn->view, prefix.size, first},
         then = {{txn->records, version}, prefix.size, first};
    TDB_TRY(advance(&now, TDB_SEEK_FROM));
    TDB_TRY(advance(&then, TDB_SEEK_FROM));
    while (now.record.found || then.record.found) {
        int order = !now.record.found    ? 1
                    : !then.record.found ? -1
                                         : tdb_bytes_compare(now.record.key, then.record.key);
        TDB_TRY(tdb_job_report(&txn->job, "restoring", 0, 0));
        TDB_TRY(order < 0 ? tdb_records_erase(txn->records, now.record.key)
                          : bring_back(&then, order == 0 ? &now.record : NULL));
        if (order <= 0)
            TDB_TRY(advance(&now, TDB_SEEK_AFTER));
        if (order >= 0)
            TDB_TRY(advance(&then, TDB_SEEK_AFTER));
    }
    return TDB_OK;
}

static tdb_status reload(tdb_tensor *tensor, uint64_t version)
{
    tdb_txn *txn = tensor->txn;
    tdb_descriptor restored = {.stored = {txn->view, tensor->now.stored.name}};
    tdb_key key;
    tdb_record record;
    TDB_TRY(tdb_view_get(txn->view, tdb_descriptor_key(restored.stored.name, &key), &record));
    if (record.found && record.version <= version)
        return TDB_OK;
    if (record.found)
        TDB_TRY(tdb_descriptor_decode(record.value, &txn->arena, &restored));
    tensor->now = restored;
    tdb_tensor_changed(tensor);
    return TDB_OK;
}

tdb_status tdb_snapshot_restore(tdb_txn *txn, const char *name)
{
    uint64_t version;
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    TDB_TRY(tdb_snapshots_pin(txn->records, name, &version));
    TDB_TRY(tdb_check_no_loans(txn));
    TDB_TRY(tdb_patches_flush_all(txn));
    TDB_TRY(tdb_statement_end(
        txn, tdb_restore_records(txn, version, (tdb_bytes){(const uint8_t *)"", 0})));
    for (size_t at = 0; at < txn->tensors.capacity; at++) {
        tdb_tensor *tensor = txn->tensors.slots[at].item;
        if (tensor && tdb_tensor_is_current(tensor))
            TDB_TRY(tdb_txn_poison(txn, reload(tensor, version)));
    }
    return TDB_OK;
}

tdb_status tdb_snapshot_restore_keeping(tdb_txn *txn, const char *name, char kept[TDB_MAX_NAME + 1])
{
    uint64_t version;
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    /* A name that is not found must leave no snapshot, nor find the one that is made here. */
    TDB_TRY(tdb_snapshots_pin(txn->records, name, &version));
    tdb_status status = TDB_EEXIST;
    for (uint64_t number = 1; status == TDB_EEXIST; number++) {
        snprintf(kept, TDB_MAX_NAME + 1, "before-restore-%" PRIu64, number);
        status = tdb_snapshot_create(txn, kept);
    }
    return status ? status : tdb_snapshot_restore(txn, name);
}
