/* Attributes: one catalog record each, keyed by the owner's name to outlast replacement. It
 * holds JSON, and perhaps after a NUL the dtype of its numbers. */
#include "base/json.h"
#include "kernel/kernel.h"
#include "txn/txn.h"

enum { LONGEST_KEY = 200, LONGEST_VALUE = 32 << 20 };

static void owner_key(const char *owner, tdb_key *key)
{
    tdb_key_start(key, TDB_CATALOG_ID, TDB_KEY_ATTRIBUTE);
    tdb_key_add_name(key, owner);
}

static tdb_status check_owner(tdb_txn *txn, tdb_view view, const char *owner, tdb_key *key)
{
    tdb_tensor *tensor;
    if (!owner || *owner)
        TDB_TRY(owner && owner[strlen(owner) - 1] == '/'
                    ? tdb_name_check(owner, TDB_MAX_NAME, "a group's name")
                    : tdb_tensor_find_in(txn, view, owner, &tensor));
    owner_key(owner, key);
    return TDB_OK;
}

static tdb_status attribute_key(tdb_txn *txn, tdb_view view, const char *owner, const char *name,
                                tdb_key *key)
{
    TDB_TRY(check_owner(txn, view, owner, key));
    TDB_TRY(tdb_name_check(name, LONGEST_KEY, "an attribute's name"));
    tdb_key_add_name(key, name);
    return TDB_OK;
}

static bool holds_number(tdb_numeral n, tdb_dtype dtype)
{
    if (tdb_is_inexact(dtype))
        return dtype == TDB_FLOAT64 || isinf((float)n.real) == isinf(n.real);
    const tdb_dtype wide = tdb_widest_dtype(dtype);
    tdb_scalar value;
    if (!tdb_numeral_store(&n, wide, true, &value))
        return false;
    const tdb_scalar narrow = tdb_scalar_cast(dtype, wide, &value);
    return tdb_scalar_cast(wide, dtype, &narrow).u64 == value.u64;
}

static bool holds_numbers(const tdb_json *json, tdb_dtype dtype)
{
    const bool list = json_is_array(json->root);
    for (size_t i = 0; i < (list ? json_array_size(json->root) : 1); i++) {
        const json_t *item = list ? json_array_get(json->root, i) : json->root;
        if (!json_is_number(item) || !holds_number(tdb_json_number(json, item), dtype))
            return false;
    }
    return true;
}

static tdb_status check_json(const char *name, const char *json, tdb_dtype dtype)
{
    if (strlen(json) > LONGEST_VALUE)
        return TDB_FAIL(TDB_ELIMIT, "attribute '%s' is over 32 MiB; store it as a tensor", name);
    tdb_json parsed;
    tdb_status status = tdb_json_read(json, &parsed);
    if (!status && dtype && !holds_numbers(&parsed, dtype))
        status = TDB_FAIL(TDB_ERANGE, "attribute '%s' is not numbers that fit %s", name,
                          tdb_dtype_name(dtype));
    tdb_json_free(&parsed);
    return status == TDB_EINVAL ? tdb_error_prefix(status, "attribute '%s' is not JSON: ", name)
                                : status;
}

tdb_status tdb_attribute_check(const char *key, const char *json, tdb_dtype dtype)
{
    TDB_TRY(tdb_name_check(key, LONGEST_KEY, "an attribute's name"));
    if (dtype && !tdb_attribute_can_be(dtype))
        return TDB_FAIL(TDB_ETYPE, "an attribute's dtype is an integer, float32 or float64");
    return check_json(key, json, dtype);
}

static tdb_status find(tdb_view view, const char *owner, const char *name, const tdb_key *key,
                       tdb_record *record)
{
    TDB_TRY(tdb_view_get(view, tdb_key_bytes(key), record));
    if (record->found)
        return TDB_OK;
    tdb_suggestion near = {name};
    TDB_TRY(tdb_suggest_nearby(view, key, key->size - strlen(name) - 1, &near));
    tdb_fail(TDB_ENOTFOUND, "'%s' has no attribute '%s'", *owner ? owner : "the store", name);
    tdb_suggestion_add(&near, TDB_ENOTFOUND);
    return TDB_ENOTFOUND;
}

static tdb_status put(tdb_txn *txn, const tdb_key *key, const char *json, tdb_dtype dtype)
{
    tdb_text value = {0};
    tdb_text_collect(&value, json ? json : "");
    if (json && dtype)
        tdb_text_add(&value, (char[]){'\0', (char)dtype}, 2);
    const tdb_bytes bytes = {json ? (const uint8_t *)tdb_text_string(&value) : NULL,
                             value.chars.count};
    const tdb_status status =
        value.failed ? TDB_ENOMEM : tdb_records_put(txn->records, tdb_key_bytes(key), bytes, NULL);
    tdb_text_free(&value);
    return status;
}

tdb_status tdb_attr_set_as(tdb_txn *txn, const char *owner, const char *key, const char *json,
                           tdb_dtype dtype)
{
    tdb_key full;
    tdb_record record;
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    TDB_TRY(attribute_key(txn, txn->view, owner, key, &full));
    TDB_TRY(json ? tdb_attribute_check(key, json, dtype)
                 : find(txn->view, owner, key, &full, &record));
    tdb_tensor *tensor;
    TDB_TRY(tdb_tensor_in_group(txn, txn->view, "", 0, owner, &tensor));
    if (tensor)
        TDB_TRY(tdb_tensor_will_be_described(tensor));
    return tdb_statement_end(txn, put(txn, &full, json, dtype));
}

tdb_status tdb_attr_set(tdb_txn *txn, const char *owner, const char *key, const char *json)
{
    return tdb_attr_set_as(txn, owner, key, json, TDB_AUTO);
}

static tdb_status split_record(tdb_bytes *value, tdb_dtype *dtype)
{
    const bool typed = value->size > 2 && !value->data[value->size - 2];
    *dtype = typed ? value->data[value->size - 1] : TDB_AUTO;
    value->size -= typed ? 2 : 0;
    return typed && !tdb_attribute_can_be(*dtype)
               ? TDB_FAIL(TDB_EFORMAT, "an attribute has the unknown dtype %d", (int)*dtype)
               : TDB_OK;
}

tdb_status tdb_attribute_read_in(tdb_txn *txn, tdb_view view, const char *owner, const char *key,
                                 tdb_text *json, tdb_dtype *dtype)
{
    tdb_key full;
    tdb_record record;
    TDB_TRY(attribute_key(txn, view, owner, key, &full));
    TDB_TRY(tdb_records_enter(txn->records));
    tdb_status status = find(view, owner, key, &full, &record);
    if (!status)
        status = split_record(&record.value, dtype);
    if (!status && json)
        tdb_text_add(json, (const char *)record.value.data, record.value.size);
    return tdb_records_leave(txn->records, !status && json && json->failed ? TDB_ENOMEM : status);
}

tdb_status tdb_attribute_get_in(tdb_txn *txn, tdb_view view, const char *owner, const char *key,
                                tdb_text_fn *receive, void *context)
{
    tdb_text text = {0};
    tdb_dtype unused;
    tdb_status status = tdb_attribute_read_in(txn, view, owner, key, &text, &unused);
    if (!status)
        status = tdb_text_flush(&text, receive, context);
    tdb_text_free(&text);
    return status;
}

tdb_status tdb_attr_dtype(tdb_txn *txn, const char *owner, const char *key, tdb_dtype *dtype)
{
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    return tdb_attribute_read_in(txn, txn->view, owner, key, NULL, dtype);
}

tdb_status tdb_attr_get(tdb_txn *txn, const char *owner, const char *key, tdb_text_fn *receive,
                        void *context)
{
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    return tdb_attribute_get_in(txn, txn->view, owner, key, receive, context);
}

/* Move `key` on to the owner's next attribute, whose name then starts `prefix` bytes in. */
static tdb_status next(tdb_view view, tdb_key *key, size_t prefix, tdb_record *record)
{
    tdb_seek seek = key->size == prefix ? TDB_SEEK_FROM : TDB_SEEK_AFTER;
    TDB_TRY(tdb_view_seek(view, tdb_key_bytes(key), prefix, seek, record));
    if (record->found) {
        tdb_key_set(key, record->key);
        key->data[tdb_min((int64_t)key->size - 1, (int64_t)prefix + LONGEST_KEY)] = '\0';
    }
    return TDB_OK;
}

tdb_status tdb_attribute_list_in(tdb_txn *txn, tdb_view view, const char *owner, tdb_text_fn *visit,
                                 void *context)
{
    tdb_key key;
    TDB_TRY(check_owner(txn, view, owner, &key));
    for (size_t prefix = key.size;;) {
        tdb_record record;
        TDB_TRY(tdb_records_enter(txn->records));
        TDB_TRY(tdb_records_leave(txn->records, next(view, &key, prefix, &record)));
        if (!record.found)
            return TDB_OK;
        TDB_TRY(tdb_emit(visit, context, (const char *)key.data + prefix));
    }
}

tdb_status tdb_attr_list(tdb_txn *txn, const char *owner, tdb_text_fn *visit, void *context)
{
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    return tdb_attribute_list_in(txn, txn->view, owner, visit, context);
}

/* An owner's name ends in a NUL, so the same with a 1 comes after all of its attributes. */
tdb_status tdb_group_list(tdb_txn *txn, tdb_text_fn *visit, void *context)
{
    tdb_key key;
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    tdb_key_start(&key, TDB_CATALOG_ID, TDB_KEY_ATTRIBUTE);
    for (const char *owner = (const char *)key.data + TDB_KEY_KIND_SIZE;;) {
        tdb_record record;
        TDB_TRY(tdb_records_enter(txn->records));
        tdb_status status = tdb_view_seek(txn->view, tdb_key_bytes(&key), TDB_KEY_KIND_SIZE,
                                          TDB_SEEK_FROM, &record);
        if (!status && record.found)
            tdb_key_set(&key, record.key);
        TDB_TRY(tdb_records_leave(txn->records, status));
        if (!record.found)
            return TDB_OK;
        const size_t length = strnlen(owner, key.size - TDB_KEY_KIND_SIZE);
        if (TDB_KEY_KIND_SIZE + length == key.size)
            return TDB_DAMAGED("an attribute has no name");
        if (length && owner[length - 1] == '/')
            TDB_TRY(tdb_emit(visit, context, owner));
        key.size = TDB_KEY_KIND_SIZE + length + 1;
        key.data[key.size - 1] = 1;
    }
}

/* `to` may be NULL. */
static tdb_status transfer(tdb_txn *txn, tdb_view view, const char *from, const char *to,
                           bool erases)
{
    tdb_key key, moved;
    owner_key(from, &key);
    for (size_t prefix = key.size;;) {
        tdb_record record;
        TDB_TRY(next(view, &key, prefix, &record));
        if (!record.found)
            return TDB_OK;
        if (erases)
            TDB_TRY(tdb_records_erase(txn->records, tdb_key_bytes(&key)));
        if (!to)
            continue;
        owner_key(to, &moved);
        tdb_key_add_name(&moved, (const char *)key.data + prefix);
        TDB_TRY(tdb_records_put(txn->records, tdb_key_bytes(&moved), record.value, NULL));
    }
}

tdb_status tdb_attributes_move(tdb_txn *txn, const char *from, const char *to)
{
    return transfer(txn, txn->view, from, to, true);
}

tdb_status tdb_attributes_copy(const tdb_tensor *from, const char *to)
{
    const tdb_stored *stored = &from->now.stored;
    return tdb_statement_end(from->txn, transfer(from->txn, stored->view, stored->name, to, false));
}

static tdb_status compare(const tdb_stored *a, const tdb_stored *b, bool *equal)
{
    tdb_key first, second;
    tdb_record one, other;
    owner_key(a->name, &first);
    owner_key(b->name, &second);
    const size_t prefixes[] = {first.size, second.size};
    do {
        TDB_TRY(next(a->view, &first, prefixes[0], &one));
        TDB_TRY(next(b->view, &second, prefixes[1], &other));
        *equal = one.found == other.found &&
                 (!one.found || (!strcmp((const char *)first.data + prefixes[0],
                                         (const char *)second.data + prefixes[1]) &&
                                 !tdb_bytes_compare(one.value, other.value)));
    } while (*equal && one.found);
    return TDB_OK;
}

tdb_status tdb_attributes_compare(const tdb_tensor *a, const tdb_tensor *b, bool *equal)
{
    TDB_TRY(tdb_records_enter(a->txn->records));
    return tdb_records_leave(a->txn->records, compare(&a->now.stored, &b->now.stored, equal));
}

static bool is_string(tdb_bytes json)
{
    uint64_t first;
    do
        first = tdb_take_le(&json, 1);
    while (first && first <= ' ');
    return first == '"';
}

tdb_status tdb_attribute_text(const tdb_tensor *tensor, const char *key, char *text, size_t size)
{
    tdb_records *records = tensor->txn->records;
    tdb_key full;
    tdb_record record;
    json_t *value = NULL;
    owner_key(tensor->now.stored.name, &full);
    tdb_key_add_name(&full, key);
    TDB_TRY(tdb_records_enter(records));
    tdb_status status = tdb_view_get(tensor->now.stored.view, tdb_key_bytes(&full), &record);
    if (!status && record.found && is_string(record.value) &&
        !(value = json_loadb((const char *)record.value.data, record.value.size,
                             JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL)))
        status = tdb_fail(TDB_ENOMEM, "out of memory");
    const bool fits = value && json_string_length(value) < size;
    snprintf(text, size, "%s", fits ? json_string_value(value) : "");
    json_decref(value);
    return tdb_records_leave(records, status);
}
