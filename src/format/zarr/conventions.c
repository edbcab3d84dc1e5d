/* Attributes, and what NumPy's times and xarray's customs become. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "format/netcdf/conventions.h"
#include "format/zarr/array.h"
#include "format/zarr/zarr.h"
#include "print/print.h"

static void write_leaf(const tdb_json *json, const json_t *node, tdb_text *out)
{
    const tdb_numeral n = tdb_json_number(json, node);
    if (json_is_number(node) && n.whole) {
        tdb_text_format(out, "%s%llu", n.negative ? "-" : "", (unsigned long long)n.magnitude);
    } else if (json_is_number(node)) {
        tdb_element_write(out, TDB_FLOAT64, &n.real, TDB_STYLE_JSON);
    } else {
        char *text = json_dumps(node, JSON_ENCODE_ANY);
        out->failed |= !text || !tdb_text_collect(out, text);
        free(text);
    }
}

/* Jansson could not write the numbers that were set aside. */
static void write_json(const tdb_json *json, const json_t *node, tdb_text *out)
{
    const char *key, *comma = "";
    const json_t *value;
    if (!json_is_array(node) && !json_is_object(node)) {
        write_leaf(json, node, out);
        return;
    }
    tdb_text_collect(out, json_is_array(node) ? "[" : "{");
    for (size_t i = 0; i < json_array_size(node); i++, comma = ", ") {
        tdb_text_collect(out, comma);
        write_json(json, json_array_get(node, i), out);
    }
    json_object_foreach((json_t *)node, key, value)
    {
        tdb_text_collect(out, comma);
        tdb_text_quote(out, key);
        tdb_text_collect(out, ": ");
        write_json(json, value, out);
        comma = ", ";
    }
    tdb_text_collect(out, json_is_array(node) ? "]" : "}");
}

static tdb_status add_attribute(tdb_member *m, const char *name, const tdb_json *json,
                                const json_t *value)
{
    static const char why[] = "has an unusable name";
    tdb_text text = {0};
    if (!strncasecmp(name, "_nczarr", 7)) /* libnetcdf's bookkeeping */
        return TDB_OK;
    if (tdb_name_check(name, TDB_MAX_NAME, "an attribute's name"))
        return tdb_attributes_add_text(&m->left_out, name, why, strlen(why));
    write_json(json, value, &text);
    const tdb_status status = text.failed ? TDB_ENOMEM
                                          : tdb_attributes_add_json(&m->item.attributes, name,
                                                                    text.chars.items, TDB_AUTO);
    tdb_text_free(&text);
    return status;
}

tdb_status tdb_zarr_attributes(tdb_member *m, const tdb_json *json, const json_t *object)
{
    const char *name;
    const json_t *value;
    if (object && !json_is_object(object) && !json_is_null(object))
        return TDB_FAIL(TDB_EFORMAT, "its attributes are not a JSON object");
    json_object_foreach((json_t *)object, name, value) TDB_TRY(add_attribute(m, name, json, value));
    return TDB_OK;
}

/* An export's name for an axis that has none is dropped again. */
static tdb_status name_axis(tdb_member *m, int axis, const char *name)
{
    if (!name || !*name || !strcmp(name, tdb_zarr_default_dim(m->item.name, axis).text))
        return TDB_OK;
    m->item.dims[axis] = tdb_arena_text(m->item.attributes.arena, name, strlen(name));
    return m->item.dims[axis] ? TDB_OK : TDB_ENOMEM;
}

static tdb_status set_marker(tdb_attributes *list, tdb_dtype dtype, const void *value)
{
    tdb_attributes_remove(list, "_FillValue");
    tdb_attribute *marker = tdb_attributes_add(list, "_FillValue", dtype, 1);
    if (marker)
        memcpy(marker->values, value, tdb_dtype_size(dtype));
    return marker ? TDB_OK : TDB_ENOMEM;
}

/* In Zarr 2 xarray masks the fill value. In Zarr 3 it has an attribute, with a float in Base64. */
static tdb_status settle_marker(tdb_member *m, bool is_of_xarray_2)
{
    const tdb_zarr_field *f = m->own;
    const tdb_dtype dtype = f->type.dtype;
    tdb_attributes *list = &m->item.attributes;
    const char *coded = tdb_attributes_text(list, "_FillValue");
    tdb_scalar value;
    if (f->type.kind != TDB_ZARR_NUMBER || dtype < TDB_INT8 || dtype > TDB_FLOAT64)
        return TDB_OK;
    if (is_of_xarray_2 && f->has_fill) {
        tdb_zarr_swap(&f->type, memcpy(&value, f->fill.data, f->fill.size), 1);
        return set_marker(list, dtype, &value);
    }
    if (coded && tdb_base64_decode(coded, &value, sizeof value.f64) == sizeof value.f64)
        TDB_TRY(set_marker(list, TDB_FLOAT64, &value));
    tdb_attribute *marker = tdb_attributes_find(list, "_FillValue");
    if (!marker || !marker->dtype)
        return TDB_OK;
    marker->untyped = false;
    return tdb_attribute_narrow(list, marker, dtype, true);
}

tdb_status tdb_zarr_settle(tdb_member *m, const json_t *names)
{
    const tdb_zarr_field *f = m->own;
    const int rank = f->array->rank;
    const tdb_attribute *listed = tdb_attributes_remove(&m->item.attributes, "_ARRAY_DIMENSIONS");
    if ((json_is_array(names) && json_array_size(names) != (size_t)rank) ||
        (listed && (listed->count != (size_t)rank || (rank && (listed->dtype || listed->json)))))
        return TDB_FAIL(TDB_EFORMAT, "its names of dimensions are not one for each axis");
    for (int axis = 0; axis < rank; axis++)
        TDB_TRY(name_axis(m, axis,
                          listed ? listed->strings[axis]
                                 : json_string_value(json_array_get(names, (size_t)axis))));
    return settle_marker(m, listed && f->array->version == 2);
}

/* ---- Times ---- */

static const struct unit {
    const char *code, *name;
    int64_t factor, months;
    const char *resolution; /* that xarray gives a duration */
} units[] = {{"Y", "days", 1, 12},
             {"M", "days", 1, 1},
             {"W", "days", 7, 0, "s"},
             {"D", "days", 1, 0, "s"},
             {"h", "hours", 1, 0, "s"},
             {"m", "minutes", 1, 0, "s"},
             {"s", "seconds", 1, 0, "s"},
             {"ms", "milliseconds", 1, 0, "ms"},
             {"us", "microseconds", 1, 0, "us"},
             {"μs", "microseconds", 1, 0, "us"},
             {"ns", "nanoseconds", 1, 0, "ns"}};

enum { MONTHS_TO_1970 = 1970 * 12 };

static const struct unit *find_unit(const tdb_zarr_type *type)
{
    for (size_t i = 0; i < TDB_COUNT_OF(units); i++)
        if (!strcmp(units[i].code, type->unit))
            return &units[i];
    return NULL;
}

/* In the unit that is named, from steps of the type that is `context`. */
static void count_units(void *context, size_t count, void *out, const void *in, const void *unused)
{
    const tdb_zarr_type *type = context;
    const struct unit *u = find_unit(type);
    const int64_t step = type->step * (u->months ? u->months : u->factor),
                  most = (u->months ? INT32_MAX : INT64_MAX) / step;
    (void)unused;
    for (size_t i = 0; i < count; i++) {
        const int64_t n = ((const int64_t *)in)[i];
        ((int64_t *)out)[i] =
            n < -most || n > most ? INT64_MIN
            : u->months
                ? (int64_t)tdb_instant_div(
                      tdb_month_start(TDB_CALENDAR_PROLEPTIC, MONTHS_TO_1970 + n * step), TDB_DAY)
                : n * step;
    }
}

TDB_PRINTF(3)
static tdb_status set_text(tdb_attributes *list, const char *name, const char *format, ...)
{
    char text[64];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    tdb_attributes_remove(list, name);
    return tdb_attributes_add_text(list, name, text, strlen(text));
}

static tdb_expr *as_times(tdb_expr *x, const tdb_zarr_type *type, tdb_attributes *list)
{
    const bool is_date = type->kind == TDB_ZARR_DATE;
    const struct unit *u = find_unit(type);
    if (!u || (u->months && !is_date))
        return TDB_REFUSE(x->txn, TDB_ETYPE, "holds times in the unit '%s'", type->unit);
    TDB_BUILD(x->txn, set_text(list, "units", "%s%s", u->name, is_date ? " since 1970-01-01" : ""));
    TDB_BUILD(x->txn, is_date ? set_text(list, "calendar", "proleptic_gregorian")
                              : set_text(list, "dtype", "timedelta64[%s]", u->resolution));
    return type->step * u->factor == 1 && !u->months
               ? x
               : tdb_map_pure(&(tdb_mapper){TDB_INT64, TDB_INT64, count_units, (void *)type}, x,
                              NULL);
}

/* Bytes are marked as NetCDF's characters are, so that they go out as bytes again. */
static tdb_status mark_bytes(const tdb_zarr_type *type, tdb_attributes *list)
{
    char width[TDB_LONGEST_NUMERAL + 1];
    *tdb_put_unsigned(width, type->size ? type->size : 1) = '\0';
    tdb_attributes_remove(list, "original_char_length");
    return tdb_attributes_add_json(list, "original_char_length", width, TDB_AUTO);
}

tdb_expr *tdb_zarr_value(tdb_member *m)
{
    tdb_importer *importer = m->outline->importer;
    const tdb_zarr_field *f = m->own;
    tdb_item *item = &m->item;
    item->value = tdb_zarr_cells(importer->txn, f);
    TDB_PASS(item->value);
    TDB_BUILD(importer->txn, tdb_zarr_written(f->array, &importer->arena, &item->written));
    if (f->type.kind == TDB_ZARR_DATE || f->type.kind == TDB_ZARR_DURATION)
        return as_times(item->value, &f->type, &item->attributes);
    if (f->type.kind == TDB_ZARR_BYTES && item->dims[0])
        TDB_BUILD(importer->txn, mark_bytes(&f->type, &item->attributes));
    if (importer->options->raw)
        return item->value;
    if (f->type.dtype == TDB_STR)
        tdb_nc_decode_text(&item->value, &item->attributes);
    else
        tdb_nc_decode_bool(&item->value, &item->attributes);
    return item->value;
}
