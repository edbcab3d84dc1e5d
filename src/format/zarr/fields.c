/* What a cell is made of, and what it holds where no chunk was written. */
#include <stdlib.h>

#include "format/zarr/array.h"
#include "kernel/kernel.h"

/* A field is a pair, or an object with a name and a data type. */
static tdb_status parse_field(const json_t *node, tdb_arena *arena, tdb_zarr_field *field)
{
    const bool is_pair = json_is_array(node);
    const json_t *type = is_pair ? json_array_get(node, 1) : json_object_get(node, "data_type");
    const char *name =
        json_string_value(is_pair ? json_array_get(node, 0) : json_object_get(node, "name"));
    if (!name || tdb_name_check(name, TDB_MAX_NAME, "a field's name"))
        return TDB_FAIL(TDB_ETYPE, "has a field without a usable name");
    if (json_is_array(type) || json_array_size(node) > 2)
        return TDB_FAIL(TDB_ETYPE, "has the field '%s', of more than one value", name);
    TDB_TRY(tdb_zarr_type_parse(type, &field->type));
    if (!field->type.size)
        return TDB_FAIL(TDB_ETYPE, "has the field '%s', of varying length", name);
    return (field->name = tdb_arena_text(arena, name, strlen(name))) ? TDB_OK : TDB_ENOMEM;
}

tdb_status tdb_zarr_fields_parse(tdb_zarr_array *a, const json_t *type, tdb_arena *arena)
{
    const json_t *settings;
    const char *name = tdb_zarr_named(type, &settings);
    const json_t *list = !strcmp(name, "struct") || !strcmp(name, "structured")
                             ? json_object_get(settings, "fields")
                             : type;
    const size_t count = json_array_size(list);
    a->field_count = count ? count : 1;
    if (!(a->fields = tdb_arena_zero(arena, a->field_count * sizeof *a->fields)))
        return TDB_ENOMEM;
    for (size_t i = 0; i < a->field_count; i++) {
        tdb_zarr_field *field = &a->fields[i];
        *field = (tdb_zarr_field){a, .offset = a->cell_size};
        TDB_TRY(count ? parse_field(json_array_get(list, i), arena, field)
                      : tdb_zarr_type_parse(type, &field->type));
        a->cell_size += field->type.size;
    }
    return TDB_OK;
}

static bool parse_real(const tdb_json *json, const json_t *node, tdb_dtype dtype, uint8_t *out)
{
    const size_t size = tdb_dtype_size(dtype);
    const char *text = json_is_string(node) ? json_string_value(node) : "";
    tdb_numeral n = tdb_json_number(json, node);
    char *end;
    if (!strncmp(text, "0x", 2)) {
        tdb_put_le(out, strtoull(text, &end, 16), size);
        return !*end;
    }
    if (!strcmp(text, "NaT") && dtype == TDB_INT64)
        return tdb_put_le(out, UINT64_C(1) << 63, size);
    if (!strcmp(text, "NaN") || !strcmp(text + (*text == '-'), "Infinity"))
        n = (tdb_numeral){tdb_parse_double(text, NULL)};
    else if (!json_is_number(node) && !json_is_boolean(node))
        return false;
    const tdb_dtype wide = tdb_widest_dtype(dtype);
    tdb_scalar given = {0};
    if (!tdb_numeral_store(&n, wide, false, &given))
        return false;
    const tdb_scalar value = tdb_scalar_cast(dtype, wide, &given);
    memcpy(out, &value, size);
    return tdb_is_inexact(dtype) || tdb_scalar_cast(wide, dtype, &value).u64 == given.u64;
}

static bool parse_number(const tdb_json *json, const json_t *node, const tdb_zarr_type *type,
                         uint8_t *out)
{
    const tdb_dtype real = tdb_real_dtype(type->dtype);
    const bool sound =
        real != type->dtype && json_array_size(node) == 2
            ? parse_real(json, json_array_get(node, 0), real, out) &&
                  parse_real(json, json_array_get(node, 1), real, out + type->size / 2)
            : parse_real(json, node, real, out);
    tdb_zarr_swap(type, out, 1);
    return sound;
}

static tdb_status bad_fill(void)
{
    return TDB_FAIL(TDB_EFORMAT, "its fill value does not suit its data type");
}

/* Zarr 2 has written 0 as the fill value of text, for none. */
static tdb_status parse_fill(const tdb_json *json, const json_t *node, tdb_arena *arena,
                             tdb_zarr_field *field)
{
    const bool is_text = field->type.dtype == TDB_STR;
    const size_t size = is_text ? json_string_length(node) : field->type.size;
    uint8_t *fill = tdb_arena_zero(arena, size + 1);
    if (!fill)
        return TDB_ENOMEM;
    field->fill = (tdb_bytes){fill, size};
    field->has_fill = node && !json_is_null(node);
    if (!field->has_fill || !size)
        return TDB_OK;
    if (!is_text)
        return parse_number(json, node, &field->type, fill) ? TDB_OK : bad_fill();
    if (field->type.kind == TDB_ZARR_TEXT)
        memcpy(fill, json_string_value(node), size);
    else if (tdb_base64_decode(json_string_value(node), fill, size) == SIZE_MAX)
        return bad_fill();
    field->fill.size = strlen((const char *)fill);
    return TDB_OK;
}

/* The fill of a record is an object, or the record's bytes in Base64. */
static tdb_status split_record(tdb_zarr_array *a, const char *text, tdb_arena *arena)
{
    if (tdb_base64_decode(text, NULL, 0) != a->cell_size)
        return bad_fill();
    uint8_t *record = tdb_arena_alloc(arena, a->cell_size);
    if (!record)
        return TDB_ENOMEM;
    tdb_base64_decode(text, record, a->cell_size);
    for (tdb_zarr_field *f = a->fields; f < a->fields + a->field_count; f++) {
        tdb_text utf8 = {0};
        f->fill = (tdb_bytes){record + f->offset, f->type.size};
        if (f->type.dtype != TDB_STR)
            continue;
        const size_t size = tdb_npy_text_spell(&utf8, f->fill.data, tdb_zarr_text_form(&f->type));
        const char *kept = utf8.failed ? NULL : tdb_arena_text(arena, tdb_text_string(&utf8), size);
        tdb_text_free(&utf8);
        if (!kept)
            return TDB_ENOMEM;
        f->fill = (tdb_bytes){(const uint8_t *)kept, size};
    }
    return TDB_OK;
}

tdb_status tdb_zarr_fill_parse(tdb_zarr_array *a, const tdb_json *json, tdb_arena *arena)
{
    const json_t *node = json_object_get(json->root, "fill_value");
    if (a->fields->name && json_is_string(node))
        return split_record(a, json_string_value(node), arena);
    for (tdb_zarr_field *f = a->fields; f < a->fields + a->field_count; f++)
        TDB_TRY(parse_fill(json, f->name ? json_object_get(node, f->name) : node, arena, f));
    return TDB_OK;
}
