/* Attributes to and from the JSON that a store keeps them as. */
#include "base/dtype.h"
#include "base/error.h"
#include "base/json.h"
#include "dataset/attributes.h"
#include "print/print.h"

/* The length of the UTF-8 character at `at`, or 0 if there is none. */
static size_t character_length(const char *at)
{
    unsigned char lead = (unsigned char)*at;
    size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0x80)
        return 1;
    json_t *valid = json_stringn(at, strnlen(at, length));
    json_decref(valid);
    return valid ? length : 0;
}

static void quote(tdb_text *out, const char *string)
{
    tdb_text valid = {0};
    for (size_t length; *string; string += length ? length : 1)
        if ((length = character_length(string)))
            tdb_text_add(&valid, string, length);
        else
            tdb_text_collect(&valid, "\xef\xbf\xbd");
    if (tdb_text_string(&valid))
        tdb_text_quote(out, tdb_text_string(&valid));
    out->failed |= valid.failed;
    tdb_text_free(&valid);
}

void tdb_attribute_json(const tdb_attribute *a, tdb_text *out)
{
    tdb_text_collect(out, a->list ? "[" : "");
    for (size_t i = 0; i < a->count; i++) {
        tdb_text_collect(out, i ? ", " : "");
        if (!a->dtype) {
            quote(out, a->strings[i]);
            continue;
        }
        tdb_dtype wide = a->dtype == TDB_BOOL ? TDB_BOOL : tdb_widest_dtype(a->dtype);
        tdb_scalar value = tdb_attribute_element(a, i, wide);
        tdb_element_write(out, wide, &value, TDB_STYLE_JSON);
    }
    tdb_text_collect(out, a->list ? "]" : "");
}

bool tdb_attributes_agree(const tdb_attribute *a, const tdb_attribute *b)
{
    if (!a || !b)
        return a == b;
    tdb_text first = {0}, second = {0};
    tdb_attribute_json(a, &first);
    tdb_attribute_json(b, &second);
    bool same = !first.failed && !second.failed &&
                !strcmp(tdb_text_string(&first), tdb_text_string(&second));
    tdb_text_free(&first);
    tdb_text_free(&second);
    return same;
}

tdb_status tdb_attribute_store(tdb_txn *txn, const char *owner, const tdb_attribute *a)
{
    tdb_text text = {0};
    if (!a->json)
        tdb_attribute_json(a, &text);
    const char *json = a->json ? a->json : tdb_text_string(&text);
    const tdb_dtype dtype = tdb_working_dtype(a->dtype);
    const bool typed = !a->untyped && tdb_attribute_can_be(dtype);
    tdb_status status =
        json ? tdb_attr_set_as(txn, owner, a->name, json, typed ? dtype : TDB_AUTO) : TDB_ENOMEM;
    tdb_text_free(&text);
    return status;
}

/* A single value counts as a list of one. */
static const json_t *item_of(const json_t *value, size_t index)
{
    return json_is_array(value) ? json_array_get(value, index) : index ? NULL : value;
}

/* Whether the items are all numbers or all strings, and the dtype that holds them. */
static bool find_dtype(const tdb_json *json, size_t count, tdb_dtype *dtype)
{
    size_t strings = 0, bools = 0, numbers = 0;
    bool signed_fits = true, unsigned_fits = true;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = item_of(json->root, i);
        const tdb_numeral n = tdb_json_number(json, item);
        uint64_t unused;
        strings +=
            json_is_string(item) && strlen(json_string_value(item)) == json_string_length(item);
        bools += json_is_boolean(item);
        numbers += json_is_number(item);
        signed_fits &= n.whole && tdb_numeral_store(&n, TDB_INT64, true, &unused);
        unsigned_fits &= n.whole && tdb_numeral_store(&n, TDB_UINT64, true, &unused);
    }
    *dtype = !count          ? TDB_FLOAT64
             : strings       ? TDB_AUTO
             : !numbers      ? TDB_BOOL
             : signed_fits   ? TDB_INT64
             : unsigned_fits ? TDB_UINT64
                             : TDB_FLOAT64;
    return strings == count || bools + numbers == count;
}

static tdb_status add_json(tdb_attributes *list, const char *name, const char *text, tdb_json *json)
{
    tdb_dtype dtype;
    TDB_TRY(tdb_json_read(text, json));
    const size_t count = json_is_array(json->root) ? json_array_size(json->root) : 1;
    if (!find_dtype(json, count, &dtype)) {
        TDB_TRY(tdb_attributes_add_text(list, name, text, strlen(text)));
        list->last->json = list->last->strings[0];
        return TDB_OK;
    }
    tdb_attribute *a = tdb_attributes_add(list, name, dtype, count);
    if (!a)
        return TDB_ENOMEM;
    a->list = json_is_array(json->root);
    a->untyped = true;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = item_of(json->root, i);
        const tdb_numeral n = tdb_json_number(json, item);
        if (dtype == TDB_BOOL)
            ((bool *)a->values)[i] = json_is_true(item);
        else if (dtype)
            tdb_numeral_store(&n, dtype, false, (uint64_t *)a->values + i);
        else if (!(a->strings[i] = tdb_arena_text(list->arena, json_string_value(item),
                                                  json_string_length(item))))
            return TDB_ENOMEM;
    }
    return TDB_OK;
}

tdb_status tdb_attributes_add_json(tdb_attributes *list, const char *name, const char *text,
                                   tdb_dtype dtype)
{
    tdb_json json = {0};
    const tdb_status status = add_json(list, name, text, &json);
    tdb_json_free(&json);
    if (status || !dtype || !list->last->dtype)
        return status;
    list->last->untyped = false;
    return tdb_attribute_narrow(list, list->last, dtype, true);
}

static tdb_status load_attribute(tdb_txn *txn, tdb_view view, const char *owner, const char *name,
                                 tdb_attributes *list)
{
    tdb_text text = {0};
    tdb_dtype dtype;
    tdb_status status = tdb_attribute_read_in(txn, view, owner, name, &text, &dtype);
    if (!status)
        status = tdb_attributes_add_json(list, name, tdb_text_string(&text), dtype);
    tdb_text_free(&text);
    return status;
}

typedef struct loading {
    tdb_txn *txn;
    tdb_view view;
    const char *owner;
    tdb_attributes *list;
    tdb_error error;
} loading;

static bool load_one(void *context, const char *name)
{
    loading *l = context;
    tdb_status status = load_attribute(l->txn, l->view, l->owner, name, l->list);
    if (status)
        tdb_error_save(&l->error, status);
    return !status;
}

tdb_status tdb_attributes_load_in(tdb_txn *txn, tdb_view view, const char *owner,
                                  tdb_attributes *list)
{
    loading l = {txn, view, owner, list};
    tdb_status status = tdb_attribute_list_in(txn, view, owner, load_one, &l);
    return l.error.status ? tdb_error_raise(&l.error) : status;
}

tdb_status tdb_attributes_load(tdb_txn *txn, const char *owner, tdb_attributes *list)
{
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    return tdb_attributes_load_in(txn, txn->view, owner, list);
}
