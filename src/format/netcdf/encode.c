/* Values as a file is to hold them. What an import undid is done again wherever a reader would get
 * back exactly the values that there are now. */
#include <math.h>
#include <stdio.h>

#include "dataset/packing.h"
#include "expr/text.h"
#include "format/cf.h"
#include "format/netcdf/conventions.h"
#include "format/netcdf/writer.h"

static const struct {
    const char *name, *retired;
} encodings[] = {
    {"_FillValue", "original_FillValue"},    {"missing_value", "original_missing_value"},
    {"valid_range", "original_valid_range"}, {"valid_min", "original_valid_min"},
    {"valid_max", "original_valid_max"},     {"scale_factor", "original_scale_factor"},
    {"add_offset", "original_add_offset"},   {"_Unsigned", "original_Unsigned"}};

tdb_dtype tdb_nc_written_dtype(tdb_dtype dtype, bool classic)
{
    if (dtype == TDB_BOOL)
        return TDB_INT8;
    if (classic && (tdb_is_unsigned(dtype) || dtype == TDB_INT64))
        return dtype == TDB_UINT8 ? TDB_INT16 : TDB_INT32;
    return tdb_working_dtype(dtype);
}

static tdb_status add_copy(tdb_attributes *list, const char *name, const tdb_attribute *a)
{
    tdb_attribute *copy = tdb_attributes_add(list, name, a->dtype, 0);
    if (!copy)
        return TDB_ENOMEM;
    *copy = (tdb_attribute){copy->name, a->dtype, a->list, a->untyped, a->count, {a->values}};
    return TDB_OK;
}

static tdb_status add_all(tdb_attributes *list, const tdb_attributes *more)
{
    for (const tdb_attribute *a = more->first; a; a = a->next)
        TDB_TRY(add_copy(list, a->name, a));
    return TDB_OK;
}

/* Take the attributes that an import retired out of `list`, under their first names. */
static tdb_status recall(tdb_attributes *list, tdb_attributes *recalled)
{
    for (size_t i = 0; i < TDB_COUNT_OF(encodings); i++) {
        const tdb_attribute *a = tdb_attributes_remove(list, encodings[i].retired);
        if (a && !tdb_attributes_find(list, encodings[i].name))
            TDB_TRY(add_copy(recalled, encodings[i].name, a));
    }
    return TDB_OK;
}

static const tdb_attribute *marker(const tdb_attributes *list)
{
    return tdb_attributes_numeric(list, "_FillValue")
               ? tdb_attributes_numeric(list, "_FillValue")
               : tdb_attributes_numeric(list, "missing_value");
}

/* The dtype that the file had, which is that of its fill value or valid range; or TDB_AUTO. */
static tdb_dtype first_dtype(const tdb_attributes *recalled, tdb_dtype now)
{
    const tdb_attribute *a = recalled->first;
    if (!a || tdb_attributes_find(recalled, "_Unsigned"))
        return TDB_AUTO;
    if (!a->untyped && a->dtype >= TDB_INT8 && a->dtype <= TDB_UINT64)
        return a->dtype;
    return tdb_is_scaled(recalled) ? TDB_AUTO : now;
}

static tdb_expr *first_of(const tdb_attribute *a, tdb_txn *txn, tdb_dtype dtype)
{
    const tdb_scalar value = tdb_attribute_element(a, 0, dtype);
    return tdb_constant(txn, dtype, &value);
}

static tdb_expr *pack(tdb_expr *x, const tdb_attributes *how, tdb_dtype dtype)
{
    const tdb_attribute *scale = tdb_attributes_numeric(how, "scale_factor"),
                        *offset = tdb_attributes_numeric(how, "add_offset");
    tdb_expr *packed = x;
    if (offset)
        packed = TDB_DO(subtract, packed, first_of(offset, x->txn, TDB_FLOAT64));
    if (scale)
        packed = tdb_binary("/", packed, first_of(scale, x->txn, TDB_FLOAT64));
    packed = tdb_cast(packed == x ? x : tdb_unary("rint", packed), dtype);
    return marker(how) ? tdb_where(TDB_DO1(isnan, x), first_of(marker(how), x->txn, dtype), packed)
                       : packed;
}

static tdb_status decodes_to(tdb_expr *packed, const tdb_attributes *how, tdb_expr *x, bool *exact)
{
    TDB_TRY(tdb_expr_status(packed));
    tdb_expr *read = tdb_unpacked(packed, how), *invalid = tdb_nc_invalid(packed, how, false);
    TDB_TRY(tdb_expr_status(read));
    tdb_expr *same = TDB_DO(equal, read, x);
    if (invalid)
        same = TDB_DO(logical_and, same, TDB_DO1(logical_not, invalid));
    same = tdb_where(TDB_DO1(isnan, x), TDB_DO1(isnan, read), same);
    *exact = read->dtype == x->dtype;
    return *exact ? tdb_nc_all(same, exact) : TDB_OK;
}

static tdb_status restore(tdb_nc_variable *v, const tdb_attributes *recalled, bool classic,
                          bool *restored)
{
    const tdb_dtype dtype = first_dtype(recalled, v->value->dtype);
    *restored = false;
    if (!v->is_copied || !dtype || dtype != tdb_nc_written_dtype(dtype, classic) ||
        marker(&v->attributes) || tdb_is_scaled(&v->attributes))
        return TDB_OK;
    tdb_expr *packed = pack(v->value, recalled, dtype);
    TDB_TRY(decodes_to(packed, recalled, v->value, restored));
    v->value = *restored ? packed : v->value;
    return *restored ? add_all(&v->attributes, recalled) : TDB_OK;
}

/* CDO takes NaN for missing only if it is the fill value. A computed value is not searched. */
static tdb_status declare_nan(tdb_nc_variable *v, bool had_marker)
{
    tdb_expr *x = v->value;
    bool complete = !had_marker && (v->is_copied || v->is_index);
    if (tdb_attributes_find(&v->attributes, "_FillValue"))
        return TDB_OK;
    if (complete)
        TDB_TRY(tdb_nc_all(TDB_DO1(logical_not, TDB_DO1(isnan, x)), &complete));
    return complete || marker(&v->attributes)
               ? TDB_OK
               : tdb_attributes_add_json(&v->attributes, "_FillValue", "NaN", x->dtype);
}

/* Readers would mask an integer that happens to be the default fill value, unless it is valid. */
static tdb_status declare_valid(tdb_nc_variable *v)
{
    tdb_expr *x = v->value, *invalid = tdb_nc_invalid(x, &v->attributes, v->is_index);
    bool clear = !invalid || marker(&v->attributes) ||
                 tdb_attributes_numeric(&v->attributes, "valid_range") ||
                 tdb_attributes_numeric(&v->attributes, "valid_min") ||
                 tdb_attributes_numeric(&v->attributes, "valid_max");
    clear |= !v->is_copied && x->dtype == TDB_INT64; /* a count or an index */
    if (!clear)
        TDB_TRY(tdb_nc_all(TDB_DO1(logical_not, invalid), &clear));
    if (clear)
        return TDB_OK;
    const bool is_signed = !tdb_is_unsigned(x->dtype);
    const unsigned long long most = UINT64_MAX >> (64 - 8 * tdb_dtype_size(x->dtype) + is_signed);
    char range[64];
    snprintf(range, sizeof range, "[%lld, %llu]", is_signed ? -(long long)most - 1 : 0, most);
    return tdb_attributes_add_json(&v->attributes, "valid_range", range, x->dtype);
}

static tdb_status encode_numbers(tdb_nc_variable *v, bool classic)
{
    const tdb_dtype dtype = v->value->dtype;
    tdb_attributes recalled = {v->attributes.arena};
    bool restored = false;
    if (tdb_dtype_kind(dtype) == TDB_KIND_COMPLEX)
        return TDB_FAIL(TDB_ETYPE,
                        "NetCDF has no complex numbers; use HDF5, or export real() and imag()");
    TDB_TRY(
        tdb_expr_status(v->value = tdb_convert(v->value, tdb_nc_written_dtype(dtype, classic))));
    TDB_TRY(recall(&v->attributes, &recalled));
    if (dtype == TDB_BOOL) /* xarray's custom */
        return tdb_attributes_add_text(&v->attributes, "dtype", "bool", 4);
    if (tdb_is_inexact(dtype))
        TDB_TRY(restore(v, &recalled, classic, &restored));
    if (!restored)
        TDB_TRY(tdb_is_inexact(dtype) ? declare_nan(v, marker(&recalled)) : declare_valid(v));
    return tdb_cf_retype(&v->attributes, v->value->dtype);
}

/* The fill value must be no cell's text, and one character if the cells are characters. xarray
 * takes a _FillValue of theirs for bytes, which no decoded text equals. */
static tdb_status declare_missing_text(tdb_nc_variable *v)
{
    const char *key =
        tdb_attributes_find(&v->attributes, "_Encoding") ? "missing_value" : "_FillValue";
    TDB_TRY(tdb_nc_spare_text(v->value, !v->characters, &v->missing_text));
    TDB_TRY(tdb_attributes_add_text(&v->attributes, key, v->missing_text, strlen(v->missing_text)));
    v->attributes.last->list = !v->characters; /* which makes it a string */
    return TDB_OK;
}

static bool measure(void *longest, const char *text)
{
    const size_t length = text ? strlen(text) : 0;
    if (length > *(size_t *)longest)
        *(size_t *)longest = length;
    return true;
}

/* Text is characters in NetCDF-3, and where it came as such and still fits. So is a dimension's
 * coordinate, since CDO skips all that lies along one of strings. Readers join characters along a
 * last axis that nothing else uses, and give bytes unless there is an encoding. */
static tdb_status choose_characters(tdb_nc_variable *v, bool classic)
{
    enum { LONGEST_PADDED_LABEL = 1024 };
    const char *dim = tdb_attributes_text(&v->attributes, "original_char_dim");
    const tdb_attribute *length = tdb_attributes_numeric(&v->attributes, "original_char_length");
    const bool was_characters = length && (dim || !v->value->rank);
    const size_t room = was_characters ? tdb_attribute_element(length, 0, TDB_UINT32).u32 : 0;
    size_t longest = 1;
    if (classic || was_characters || v->is_index)
        TDB_TRY(tdb_read_texts(v->value, measure, &longest));
    if (longest <= room) {
        v->characters = room;
        v->character_dim = dim;
    } else if (classic || (v->is_index && longest <= LONGEST_PADDED_LABEL)) {
        char name[32];
        const int size = snprintf(name, sizeof name, "string%zu", v->characters = longest);
        if (!(v->character_dim = tdb_arena_text(v->attributes.arena, name, (size_t)size)))
            return TDB_ENOMEM;
    }
    const bool encoded = longest > room || tdb_attributes_find(&v->attributes, "original_Encoding");
    return v->characters && encoded
               ? tdb_attributes_add_text(&v->attributes, "_Encoding", "utf-8", 5)
               : TDB_OK;
}

static tdb_status encode_text(tdb_nc_variable *v, bool classic)
{
    static const char *const spent[] = {
        "_FillValue",        "missing_value",     "original_missing_value", "original_FillValue",
        "original_Encoding", "original_char_dim", "original_char_length"};
    bool complete;
    TDB_TRY(choose_characters(v, classic));
    for (size_t i = 0; i < TDB_COUNT_OF(spent); i++)
        tdb_attributes_remove(&v->attributes, spent[i]);
    TDB_TRY(tdb_nc_all(TDB_DO1(logical_not, TDB_DO1(isnan, v->value)), &complete));
    return complete ? TDB_OK : declare_missing_text(v);
}

tdb_status tdb_nc_encode(tdb_nc_variable *v, bool classic)
{
    return v->value->words ? encode_text(v, classic) : encode_numbers(v, classic);
}
