/* The catalogs of two versions, side by side. Whatever changes a block also writes the tensor's
 * description, so one that both see as the same record needs no look. */
#include "base/json.h"
#include "ops/diff/compare.h"

typedef struct diffing {
    tdb_txn *txn;
    tdb_view views[2];
    tdb_difference_fn *visit;
    void *context;
    uint64_t blocks_read;
} diffing;

const char *tdb_change_name(unsigned change)
{
    static const char *const names[] = {"added", "removed",    "values",  "shape",
                                        "dtype", "layout",     "chunks",  "fill",
                                        "dims",  "categories", "trimmed", "tolerance"};
    for (size_t bit = 0; bit < TDB_COUNT_OF(names); bit++)
        if (change == 1U << bit)
            return names[bit];
    return NULL;
}

static tdb_status report(const diffing *d, const tdb_difference *difference)
{
    return !difference->changes || d->visit(d->context, difference)
               ? TDB_OK
               : TDB_FAIL(TDB_ECANCELED, "stopped by the caller");
}

static unsigned change_of_presence(const bool present[2])
{
    return !present[TDB_OLD] ? TDB_CHANGE_ADDED : !present[TDB_NEW] ? TDB_CHANGE_REMOVED : 0;
}

static tdb_status diff_tensor(diffing *d, const char *name, const bool present[2])
{
    tdb_difference difference = {name, .changes = change_of_presence(present)};
    tdb_tensor *tensors[2];
    tdb_diff_side sides[2];
    for (int side = 0; side < 2; side++) {
        if (!present[side])
            continue;
        TDB_TRY(tdb_tensor_find_in(d->txn, d->views[side], name, &tensors[side]));
        const tdb_descriptor *own = &tensors[side]->now;
        sides[side] = (tdb_diff_side){&own->stored.schema, own->dims, own->words.kind};
        *(side == TDB_OLD ? &difference.before : &difference.after) = &sides[side];
    }
    if (present[TDB_OLD] && present[TDB_NEW])
        TDB_TRY(tdb_compare_tensors(tensors[TDB_OLD], tensors[TDB_NEW], &difference));
    d->blocks_read += difference.blocks_read;
    return report(d, &difference);
}

/* Writers space their JSON in different ways. */
static tdb_status compare_json(const char *old, const char *now, bool *equal)
{
    tdb_json a = {0}, b = {0};
    if ((*equal = !strcmp(old, now)))
        return TDB_OK;
    tdb_status status = tdb_json_read(old, &a);
    if (!status && !(status = tdb_json_read(now, &b)))
        *equal = !a.aside.count && !b.aside.count && json_equal(a.root, b.root);
    tdb_json_free(&a);
    tdb_json_free(&b);
    return status;
}

static tdb_status diff_json(diffing *d, tdb_difference *difference, const bool present[2],
                            tdb_text texts[2])
{
    tdb_diff_side sides[2] = {0};
    bool equal = true;
    for (int side = 0; side < 2; side++) {
        if (!present[side])
            continue;
        TDB_TRY(tdb_attribute_read_in(d->txn, d->views[side], difference->name,
                                      difference->attribute, &texts[side],
                                      &sides[side].json_dtype));
        sides[side].json = tdb_text_string(&texts[side]);
        *(side == TDB_OLD ? &difference->before : &difference->after) = &sides[side];
    }
    if (present[TDB_OLD] && present[TDB_NEW]) {
        const tdb_dtype old = sides[TDB_OLD].json_dtype, now = sides[TDB_NEW].json_dtype;
        TDB_TRY(compare_json(sides[TDB_OLD].json, sides[TDB_NEW].json, &equal));
        difference->changes = (equal ? 0 : TDB_CHANGE_VALUES) | (old == now ? 0 : TDB_CHANGE_DTYPE);
    }
    return report(d, difference);
}

/* Those of a tensor that came or went go without saying. */
static tdb_status diff_attribute(diffing *d, const char *owner, const bool present[2])
{
    const size_t length = strlen(owner);
    tdb_difference difference = {owner, owner + length + 1, change_of_presence(present)};
    tdb_text texts[2] = {0};
    bool has_owner = true;
    if (difference.changes && length && owner[length - 1] != '/')
        TDB_TRY(tdb_tensor_exists(d->txn, d->views[present[TDB_OLD] ? TDB_NEW : TDB_OLD], owner,
                                  &has_owner));
    const tdb_status status = has_owner ? diff_json(d, &difference, present, texts) : TDB_OK;
    tdb_text_free(&texts[TDB_OLD]);
    tdb_text_free(&texts[TDB_NEW]);
    return status;
}

/* Move `key` on to the next that either version has. *same says that they have one record there. */
static tdb_status next_key(const diffing *d, tdb_key *key, bool present[2], bool *same)
{
    const tdb_seek seek = key->size == TDB_KEY_KIND_SIZE ? TDB_SEEK_FROM : TDB_SEEK_AFTER;
    tdb_record next[2];
    for (int side = 0; side < 2; side++)
        TDB_TRY(tdb_view_seek_key(d->views[side], tdb_key_bytes(key), TDB_KEY_KIND_SIZE, seek,
                                  &next[side]));
    const int order = next[TDB_OLD].found && next[TDB_NEW].found
                          ? tdb_bytes_compare(next[TDB_OLD].key, next[TDB_NEW].key)
                          : 0;
    present[TDB_OLD] = next[TDB_OLD].found && order <= 0;
    present[TDB_NEW] = next[TDB_NEW].found && order >= 0;
    *same = present[TDB_OLD] && present[TDB_NEW] && next[TDB_OLD].version == next[TDB_NEW].version;
    if (present[TDB_OLD] || present[TDB_NEW])
        tdb_key_set(key, next[present[TDB_NEW]].key);
    return key->size < sizeof key->data - 1 ? TDB_OK
                                            : TDB_DAMAGED("a key of the catalog is malformed");
}

static tdb_status diff_catalog(diffing *d, tdb_key_kind kind)
{
    tdb_records *records = d->txn->records;
    tdb_key key = {0}; /* so that its names end */
    tdb_key_start(&key, TDB_CATALOG_ID, kind);
    for (const char *name = (const char *)key.data + TDB_KEY_KIND_SIZE;;) {
        bool present[2], same;
        TDB_TRY(tdb_records_enter(records));
        TDB_TRY(tdb_records_leave(records, next_key(d, &key, present, &same)));
        if (!present[TDB_OLD] && !present[TDB_NEW])
            return TDB_OK;
        if (!same)
            TDB_TRY((kind == TDB_KEY_TENSOR ? diff_tensor : diff_attribute)(d, name, present));
        TDB_TRY(tdb_job_report(&d->txn->job, "comparing", 0, 0));
    }
}

tdb_status tdb_snapshot_diff(tdb_txn *txn, const char *before, const char *after,
                             tdb_difference_fn *visit, void *context, uint64_t *blocks_read)
{
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    TDB_TRY(tdb_patches_flush_all(txn));
    diffing d = {txn, {txn->view, txn->view}, visit, context};
    TDB_TRY(before ? tdb_snapshots_pin(txn->records, before, &d.views[TDB_OLD].version) : TDB_OK);
    TDB_TRY(after ? tdb_snapshots_pin(txn->records, after, &d.views[TDB_NEW].version) : TDB_OK);
    TDB_TRY(diff_catalog(&d, TDB_KEY_TENSOR));
    TDB_TRY(diff_catalog(&d, TDB_KEY_ATTRIBUTE));
    if (blocks_read)
        *blocks_read = d.blocks_read;
    return TDB_OK;
}
