/* Labels and units in words. */
#include <jansson.h>
#include <string.h>

#include "tool.h"

static bool keep_text(void *out, const char *text)
{
    words *w = out;
    const size_t used = strlen(w->text);
    size_t length = strnlen(text, sizeof w->text - 1 - used);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    memcpy(w->text + used, text, length);
    w->text[used + length] = '\0';
    return true;
}

static bool keep_string(void *out, const char *json)
{
    json_t *value = json_loads(json, JSON_DECODE_ANY, NULL);
    if (json_is_string(value))
        keep_text(out, json_string_value(value));
    json_decref(value);
    return true;
}

words attribute_words(tdb_expr *x, const char *key)
{
    words out = {""};
    return tdb_expr_attr(x, key, keep_string, &out) ? (words){""} : out;
}

bool holds_dates(tdb_expr *x)
{
    bool dated;
    return !tdb_expr_dated(x, &dated) && dated;
}

tdb_expr *labels_of(tdb_expr *x, int axis)
{
    tdb_label_state state;
    const char *dim = tdb_expr_dim(x, axis);
    return dim && !tdb_expr_label_state(x, axis, &state) && state == TDB_LABELS_KNOWN
               ? tdb_coord(x, dim)
               : NULL;
}

static bool keep_each(void *next, const char *text)
{
    words *out = (*(words **)next)++;
    *out->text = '\0';
    return keep_text(out, text ? text : "");
}

tdb_status label_words(tdb_expr *labels, words *out)
{
    if (holds_dates(labels))
        return tdb_read_dates(labels, keep_each, &out);
    if (tdb_expr_dtype(labels) == TDB_STR)
        return tdb_read_texts(labels, keep_each, &out);
    for (int i = 0; i < tdb_expr_shape(labels)[0]; i++) {
        *out[i].text = '\0';
        TRY(tdb_print(tdb_slice(labels, "%d", i), TDB_STYLE_TEXT, keep_text, &out[i]));
    }
    return TDB_OK;
}
