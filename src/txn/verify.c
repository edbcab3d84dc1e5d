/* Checking the catalog of each snapshot and of the present. Going from old to new, what has not
 * been written since the last of them needs no second look. */
#include "txn/verify.h"

#include <inttypes.h>
#include <stdlib.h>

#include "txn/filters.h"
#include "txn/words.h"

typedef struct verification {
    tdb_txn *txn;
    tdb_faults *faults; /* which says in what snapshot each one lies, and passes it on to: */
    tdb_faults *all;
    const char *snapshot; /* NULL for the present */
    tdb_view view;
    uint64_t checked; /* the version before this one */
    tdb_numbers ids;
    bool all_ids_known;
} verification;

static bool report_in_view(void *context, const char *fault)
{
    const verification *v = context;
    return !tdb_fault(
        v->all, v->snapshot ? TDB_FAIL(TDB_ECORRUPT, "in snapshot '%s': %s", v->snapshot, fault)
                            : TDB_FAIL(TDB_ECORRUPT, "%s", fault));
}

static tdb_status check_tensor(verification *v, tdb_bytes key, const char *name)
{
    tdb_record record;
    tdb_arena dims = {0};
    tdb_descriptor descriptor = {.stored = {v->view, name}};
    tdb_status status = tdb_view_get(v->view, key, &record);
    if (!status)
        status = tdb_descriptor_decode(record.value, &dims, &descriptor);
    tdb_arena_free(&dims);
    if (status) {
        v->all_ids_known = false;
        return tdb_error_prefix(status, "cannot read the description of '%s': ", name);
    }
    uint64_t id = descriptor.stored.id;
    if (id == TDB_CATALOG_ID || id > tdb_records_last_id(v->txn->records))
        return TDB_DAMAGED("'%s' has a number that was never given out", name);
    if (!TDB_LIST_PUSH(&v->ids, id))
        return TDB_ENOMEM;
    /* Whatever changes a block also writes the description. */
    if (record.version <= v->checked)
        return TDB_OK;
    if (descriptor.stored.schema.dtype == TDB_STR)
        TDB_TRY(tdb_fault(v->faults, tdb_words_verify(&descriptor, &v->txn->job)));
    TDB_TRY(tdb_fault(v->faults, tdb_filters_verify(&descriptor.stored, &v->txn->job)));
    return tdb_blocks_verify(&descriptor, v->checked, &v->txn->job, v->faults);
}

static tdb_status check_attribute(verification *v, const tdb_record *listed, const char *owner)
{
    const char *name = owner + strlen(owner) + 1;
    tdb_record record;
    tdb_key key;
    tdb_status status =
        listed->version > v->checked ? tdb_view_get(v->view, listed->key, &record) : TDB_OK;
    if (status)
        return tdb_error_prefix(status, "cannot read the attribute '%s' of '%s': ", name,
                                *owner ? owner : "the store");
    if (!*owner || owner[strlen(owner) - 1] == '/')
        return TDB_OK;
    tdb_bytes wanted = tdb_descriptor_key(owner, &key);
    TDB_TRY(tdb_view_seek_key(v->view, wanted, wanted.size, TDB_SEEK_FROM, &record));
    return record.found
               ? TDB_OK
               : TDB_DAMAGED("'%s' is missing, though its attribute '%s' is there", owner, name);
}

/* How many names the key holds after its kind, or -1 if it holds something else. */
static int count_names(tdb_bytes key)
{
    int count = 0;
    for (size_t at = TDB_KEY_KIND_SIZE; at < key.size; count++) {
        size_t length = strnlen((const char *)key.data + at, key.size - at);
        if (length > TDB_MAX_NAME || (at += length + 1) > key.size)
            return -1;
    }
    return count;
}

static tdb_status check_entry(verification *v, const tdb_record *listed)
{
    const uint64_t dropped = tdb_dropped_id(listed->key);
    if (dropped)
        return TDB_LIST_PUSH(&v->ids, dropped) ? TDB_OK : TDB_ENOMEM;
    const int names = count_names(listed->key);
    const char *name = (const char *)listed->key.data + TDB_KEY_KIND_SIZE;
    if (names == 1 && listed->key.data[TDB_KEY_ID_SIZE] == TDB_KEY_TENSOR)
        return check_tensor(v, listed->key, name);
    if (names == 2 && listed->key.data[TDB_KEY_ID_SIZE] == TDB_KEY_ATTRIBUTE)
        return check_attribute(v, listed, name);
    return TDB_DAMAGED("a key of the catalog is malformed");
}

static tdb_status check_catalog(verification *v)
{
    static const uint8_t catalog[TDB_KEY_ID_SIZE];
    tdb_record record = {.key = {catalog, sizeof catalog}};
    for (tdb_seek seek = TDB_SEEK_FROM;; seek = TDB_SEEK_AFTER) {
        tdb_status status = tdb_view_seek_key(v->view, record.key, sizeof catalog, seek, &record);
        if (status)
            return tdb_error_prefix(status, "cannot read the list of tensors: ");
        if (!record.found)
            return TDB_OK;
        TDB_TRY(tdb_fault(v->faults, check_entry(v, &record)));
        TDB_TRY(tdb_job_report(&v->txn->job, "checking", 0, 0));
    }
}

/* Each set of blocks belongs to one tensor. */
static tdb_status check_owners(verification *v)
{
    tdb_numbers_sort(&v->ids);
    for (size_t i = 1; i < v->ids.count; i++)
        if (v->ids.items[i] == v->ids.items[i - 1])
            return TDB_DAMAGED("two tensors have the number %" PRIu64, v->ids.items[i]);
    for (uint64_t id = TDB_CATALOG_ID; ++id;) {
        uint8_t from[TDB_KEY_ID_SIZE];
        tdb_record record;
        tdb_put_be64(from, id);
        TDB_TRY(
            tdb_view_seek_key(v->view, (tdb_bytes){from, sizeof from}, 0, TDB_SEEK_FROM, &record));
        if (!record.found)
            break;
        if (record.key.size < TDB_KEY_KIND_SIZE)
            return TDB_DAMAGED("a key is malformed");
        id = tdb_load_be64(record.key.data);
        if (tdb_numbers_from(&v->ids, id) != id)
            TDB_TRY(tdb_fault(v->faults,
                              TDB_DAMAGED("tensor number %" PRIu64 " has blocks but no name", id)));
    }
    return TDB_OK;
}

static tdb_status check_view(verification *v, uint64_t version, const char *name)
{
    v->view.version = version;
    v->snapshot = name;
    v->ids.count = 0;
    v->all_ids_known = true;
    tdb_status status = check_catalog(v);
    if (!status && v->all_ids_known)
        status = check_owners(v);
    v->checked = version;
    return tdb_fault(v->faults, status);
}

typedef struct snapshot {
    uint64_t version;
    char name[TDB_MAX_NAME + 1];
} snapshot;

typedef TDB_LIST(snapshot) snapshots;

static bool collect(void *context, const tdb_snapshot *listed)
{
    snapshots *list = context;
    snapshot copy = {listed->version};
    memcpy(copy.name, listed->name, strlen(listed->name) + 1);
    return TDB_LIST_PUSH(list, copy);
}

static int by_version(const void *a, const void *b)
{
    uint64_t x = ((const snapshot *)a)->version, y = ((const snapshot *)b)->version;
    return (x > y) - (x < y);
}

static tdb_status check_views(verification *v, snapshots *list)
{
    tdb_status status = tdb_snapshots_list(v->txn->records, collect, list);
    if (status == TDB_ECANCELED)
        return TDB_FAIL(TDB_ENOMEM, "out of memory for the list of snapshots");
    if (status)
        TDB_TRY(tdb_fault(v->all, tdb_error_prefix(status, "cannot read the list of snapshots: ")));
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, by_version);
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].version > v->checked)
            TDB_TRY(check_view(v, list->items[i].version, list->items[i].name));
    return check_view(v, tdb_records_published(v->txn->records), NULL);
}

tdb_status tdb_txn_verify(tdb_txn *txn, tdb_faults *faults)
{
    TDB_TRY(tdb_records_audit(txn->records, faults));
    snapshots list = {0};
    verification v = {txn, &(tdb_faults){report_in_view, &v}, faults, .view = txn->view};
    tdb_status status = check_views(&v, &list);
    tdb_free(list.items);
    tdb_free(v.ids.items);
    return status;
}
