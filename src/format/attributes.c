#include "format/attributes.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "format/decimal.h"
#include "format/print.h"
#include "kernel/kernel.h"

tdb_attribute *tdb_attributes_add(tdb_attributes *list, const char *name, tdb_dtype dtype,
                                  size_t count)
{
    size_t size = dtype ? tdb_dtype_size(dtype) : sizeof(char *);
    tdb_attribute *a = tdb_arena_zero(list->arena, sizeof *a);
    if (!a || !(a->name = tdb_arena_text(list->arena, name, strlen(name))) ||
        !(a->values = tdb_arena_zero(list->arena, (count + 1) * size)))
        return NULL;
    a->dtype = dtype;
    a->count = count;
    a->list = count != 1;
    *(list->first ? &list->last->next : &list->first) = a;
    return list->last = a;
}

tdb_status tdb_attributes_add_text(tdb_attributes *list, const char *name, const char *text,
                                   size_t length)
{
    tdb_attribute *a = tdb_attributes_add(list, name, TDB_AUTO, 1);
    return a && (a->strings[0] = tdb_arena_text(list->arena, text, length)) ? TDB_OK : TDB_ENOMEM;
}

tdb_attribute *tdb_attributes_find(const tdb_attributes *list, const char *name)
{
    tdb_attribute *a = list->first;
    while (a && strcmp(a->name, name) != 0)
        a = a->next;
    return a;
}

const char *tdb_attributes_text(const tdb_attributes *list, const char *name)
{
    const tdb_attribute *a = tdb_attributes_find(list, name);
    return a && !a->dtype && a->count == 1 ? a->strings[0] : NULL;
}

tdb_scalar tdb_attribute_element(const tdb_attribute *a, size_t index, tdb_dtype dtype)
{
    return tdb_scalar_cast(dtype, a->dtype == TDB_BOOL ? TDB_UINT8 : a->dtype,
                           (char *)a->values + index * tdb_dtype_size(a->dtype));
}

tdb_attribute *tdb_attributes_remove(tdb_attributes *list, const char *name)
{
    tdb_attribute *a = list->first, *before = NULL;
    for (; a && strcmp(a->name, name) != 0; a = a->next)
        before = a;
    if (a)
        *(before ? &before->next : &list->first) = a->next;
    if (a && a == list->last)
        list->last = before;
    return a;
}

tdb_status tdb_attribute_narrow(tdb_attributes *list, tdb_attribute *a, tdb_dtype dtype,
                                bool may_round)
{
    const size_t size = tdb_dtype_size(dtype);
    if (!a || a->dtype == dtype)
        return TDB_OK;
    char *values = tdb_arena_alloc(list->arena, (a->count + 1) * size);
    if (!values)
        return TDB_ENOMEM;
    for (size_t i = 0; i < a->count; i++) {
        const tdb_scalar new = tdb_attribute_element(a, i, dtype),
                         old = tdb_attribute_element(a, i, a->dtype);
        const double real = tdb_attribute_element(a, i, TDB_FLOAT64).f64;
        bool kept = tdb_scalar_cast(TDB_FLOAT64, dtype, &new).f64 == real &&
                    tdb_scalar_cast(a->dtype, dtype, &new).u64 == old.u64;
        if (!kept && !(tdb_is_inexact(dtype) && (may_round || isnan(real))))
            return TDB_OK;
        memcpy(values + i * size, &new, size);
    }
    a->dtype = dtype;
    a->values = values;
    return TDB_OK;
}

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
        tdb_element_write(out, wide, &value, TDB_JSON);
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
    tdb_attribute_json(a, &text);
    const char *json = tdb_text_string(&text);
    tdb_status status = json ? tdb_attr_set(txn, owner, a->name, json) : TDB_ENOMEM;
    tdb_text_free(&text);
    return status;
}

#define BETWEEN_VALUES " \t\r\n,"

/* Jansson has no NaN and no uint64, so numbers are read here. Writes them if `out` is not NULL, and
 * returns the dtype that holds them all, or TDB_AUTO if they are not all numbers. */
static tdb_dtype scan_numbers(const char *at, size_t *count, const tdb_attribute *out)
{
    bool real = false, negative = false, large = false, boolean = true;
    for (*count = 0; *(at += strspn(at, BETWEEN_VALUES)) && *at != ']'; ++*count) {
        tdb_numeral n = {.real = *at == 't', .magnitude = *at == 't', .whole = true};
        bool word = *at == 't' || *at == 'f';
        if (!(at = word ? at + strcspn(at, BETWEEN_VALUES "]") : tdb_numeral_parse(at, '.', &n)))
            return TDB_AUTO;
        boolean &= word;
        real |= !n.whole || (n.negative && n.magnitude > (uint64_t)INT64_MAX + 1);
        negative |= n.negative;
        large |= !n.negative && n.magnitude > INT64_MAX;
        if (out && out->dtype == TDB_BOOL)
            ((bool *)out->values)[*count] = n.magnitude;
        else if (out && out->dtype == TDB_FLOAT64)
            ((double *)out->values)[*count] = n.real;
        else if (out)
            ((uint64_t *)out->values)[*count] = n.negative ? -n.magnitude : n.magnitude;
    }
    if (real || (negative && large) || *count == 0)
        return TDB_FLOAT64;
    return boolean ? TDB_BOOL : large ? TDB_UINT64 : TDB_INT64;
}

static tdb_status add_strings(tdb_attributes *list, const char *name, const char *json,
                              const json_t *value)
{
    size_t count = json_array_size(value), strings = 0;
    if (json_is_string(value))
        return tdb_attributes_add_text(list, name, json_string_value(value),
                                       json_string_length(value));
    while (json_is_string(json_array_get(value, strings)))
        strings++;
    if (!count || strings < count)
        return tdb_attributes_add_text(list, name, json, strlen(json));
    tdb_attribute *a = tdb_attributes_add(list, name, TDB_AUTO, count);
    for (size_t i = 0; a && i < count; i++) {
        const char *string = json_string_value(json_array_get(value, i));
        if (!(a->strings[i] = tdb_arena_text(list->arena, string, strlen(string))))
            return TDB_ENOMEM;
        a->list = true;
    }
    return a ? TDB_OK : TDB_ENOMEM;
}

static tdb_status add_json(tdb_attributes *list, const char *name, const char *json)
{
    size_t count;
    json += strspn(json, BETWEEN_VALUES);
    const char *values = json + (*json == '[');
    tdb_dtype dtype = scan_numbers(values, &count, NULL);
    if (dtype) {
        tdb_attribute *a = tdb_attributes_add(list, name, dtype, count);
        if (!a)
            return TDB_ENOMEM;
        a->list = *json == '[';
        scan_numbers(values, &count, a);
        return TDB_OK;
    }
    json_t *value = json_loads(json, JSON_DECODE_ANY, NULL);
    tdb_status status = add_strings(list, name, json, value);
    json_decref(value);
    return status;
}

static tdb_status load_attribute(tdb_txn *txn, const char *owner, const char *name,
                                 tdb_attributes *list)
{
    tdb_text json = {0};
    tdb_status status = tdb_attr_get(txn, owner, name, tdb_text_collect, &json);
    tdb_text_repeat(&json, '\0', TDB_NUMERAL_LOOKAHEAD);
    if (!status)
        status = tdb_text_string(&json) ? add_json(list, name, json.chars.items) : TDB_ENOMEM;
    tdb_text_free(&json);
    return status;
}

typedef struct loading {
    tdb_txn *txn;
    const char *owner;
    tdb_attributes *list;
    tdb_error error;
} loading;

static bool load_one(void *context, const char *name)
{
    loading *l = context;
    tdb_status status = load_attribute(l->txn, l->owner, name, l->list);
    if (status)
        tdb_error_save(&l->error, status);
    return !status;
}

tdb_status tdb_attributes_load(tdb_txn *txn, const char *owner, tdb_attributes *list)
{
    loading l = {txn, owner, list};
    tdb_status status = tdb_attr_list(txn, owner, load_one, &l);
    return l.error.status ? tdb_error_raise(&l.error) : status;
}
