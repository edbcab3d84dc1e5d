/* Data types, and the small words of Zarr's JSON. */
#include <stdio.h>
#include <stdlib.h>

#include "format/zarr/codecs.h"

enum { LONGEST_CELL = 1 << 28 };

const char *tdb_zarr_string(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

const char *tdb_zarr_named(const json_t *node, const json_t **settings)
{
    *settings = json_object_get(node, "configuration");
    return json_is_string(node) ? json_string_value(node) : tdb_zarr_string(node, "name");
}

static bool set_text(tdb_zarr_type *type, bool is_wide, int64_t size)
{
    type->dtype = TDB_STR;
    type->kind = is_wide ? TDB_ZARR_TEXT : TDB_ZARR_BYTES;
    type->size = (size_t)size;
    return size > 0 && size <= LONGEST_CELL && (!is_wide || size % 4 == 0);
}

static bool set_time(tdb_zarr_type *type, bool is_date, const char *unit, int64_t step)
{
    type->dtype = TDB_INT64;
    type->kind = is_date ? TDB_ZARR_DATE : TDB_ZARR_DURATION;
    type->size = sizeof(int64_t);
    type->step = step;
    snprintf(type->unit, sizeof type->unit, "%.*s", (int)strcspn(unit, "]"), unit);
    return step > 0 && step <= INT32_MAX;
}

static bool set_number(tdb_zarr_type *type, const char *name)
{
    const bool known = !tdb_dtype_parse(name, &type->dtype) && type->dtype != TDB_STR;
    type->size = known ? tdb_dtype_size(type->dtype) : 0;
    return known;
}

static bool parse_code(const char *code, tdb_zarr_type *type)
{
    char *end;
    const int64_t size = *code ? strtoll(code + 1, &end, 10) : 0;
    switch (*code) {
    case 'O': set_text(type, true, 0); return true;
    case 'U': return !*end && size > 0 && set_text(type, true, tdb_times(size, 4));
    case 'S': return !*end && set_text(type, false, size);
    case 'M':
    case 'm': {
        if (size != sizeof(int64_t) || *end++ != '[')
            return false;
        const int64_t step = tdb_is_digit(*end) ? strtoll(end, &end, 10) : 1;
        return set_time(type, *code == 'M', end, step);
    }
    default: return set_number(type, strcmp(code, "b1") ? code : "bool");
    }
}

static bool parse_name(const char *name, const json_t *settings, tdb_zarr_type *type)
{
    const int64_t length = json_integer_value(json_object_get(settings, "length_bytes"));
    const json_t *step = json_object_get(settings, "scale_factor");
    const bool is_text = !strcmp(name, "string"), is_date = !strcmp(name, "numpy.datetime64");
    if (is_text || !strcmp(name, "bytes") || !strcmp(name, "variable_length_bytes")) {
        set_text(type, is_text, 0);
        return true;
    }
    if (!strcmp(name, "fixed_length_utf32") || !strcmp(name, "null_terminated_bytes"))
        return set_text(type, *name == 'f', length);
    if (is_date || !strcmp(name, "numpy.timedelta64"))
        return set_time(type, is_date, tdb_zarr_string(settings, "unit"),
                        step ? json_integer_value(step) : 1);
    return set_number(type, name);
}

tdb_status tdb_zarr_type_parse(const json_t *node, tdb_zarr_type *type)
{
    const json_t *settings;
    const char *name = tdb_zarr_named(node, &settings);
    if (!*name)
        return TDB_FAIL(TDB_EFORMAT, "its metadata lacks a data type");
    *type = (tdb_zarr_type){.swapped = *name == '>'};
    return (strchr("<>|=", *name) ? parse_code(name + 1, type) : parse_name(name, settings, type))
               ? TDB_OK
               : TDB_FAIL(TDB_ETYPE, "has the data type '%s', which tensordb does not have", name);
}

#define SWAP(bits)                                                                        \
    for (uint8_t *at = cells, *end = at + count * type->size; at < end; at += (bits) / 8) \
    tdb_put_le(at, __builtin_bswap##bits((uint##bits##_t)tdb_load_le(at, (bits) / 8)), (bits) / 8)

void tdb_zarr_swap(const tdb_zarr_type *type, void *cells, size_t count)
{
    if (!type->swapped || type->dtype == TDB_STR)
        return;
    switch (tdb_dtype_size(tdb_real_dtype(type->dtype))) {
    case 2: SWAP(16); break;
    case 4: SWAP(32); break;
    case 8: SWAP(64); break;
    default: break;
    }
}

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

size_t tdb_base64_decode(const char *text, void *out, size_t size)
{
    size_t count = 0;
    for (unsigned held = 0, bits = 0; *text && *text != '='; text++) {
        const char *digit = strchr(digits, *text);
        if (!digit)
            return SIZE_MAX;
        held = held << 6 | (unsigned)(digit - digits);
        if ((bits += 6) < 8)
            continue;
        bits -= 8;
        if (count++ < size)
            ((uint8_t *)out)[count - 1] = (uint8_t)(held >> bits);
    }
    return count;
}

void tdb_base64_add(tdb_text *text, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += 3) {
        const size_t taken = tdb_min_size(size - at, 3);
        const uint32_t held =
            __builtin_bswap32((uint32_t)tdb_load_le((const char *)data + at, taken));
        for (size_t i = 0; i < 4; i++)
            tdb_text_add(text, i <= taken ? &digits[held >> (26 - 6 * i) & 63] : "=", 1);
    }
}
