/* safetensors: the length of a JSON header, the header, and then each tensor's elements. */
#include <inttypes.h>
#include <jansson.h>
#include <math.h>

#include "format/format.h"

enum { LONGEST_HEADER = 100000000, ALIGNMENT = 8 };

static const char metadata_key[] = "__metadata__";
static const char *const type_names[TDB_DTYPE_COUNT] = {
    [TDB_BOOL] = "BOOL",   [TDB_INT8] = "I8",      [TDB_INT16] = "I16",     [TDB_INT32] = "I32",
    [TDB_INT64] = "I64",   [TDB_UINT8] = "U8",     [TDB_UINT16] = "U16",    [TDB_UINT32] = "U32",
    [TDB_UINT64] = "U64",  [TDB_FLOAT16] = "F16",  [TDB_BFLOAT16] = "BF16", [TDB_FLOAT32] = "F32",
    [TDB_FLOAT64] = "F64", [TDB_COMPLEX64] = "C64"};

/* The 8-bit floats differ in where they keep NaN. */
typedef enum specials { AS_IEEE, NAN_IS_LARGEST, NAN_IS_MINUS_ZERO, ONLY_EXPONENT } specials;

static const struct small_float {
    const char *name;
    int fraction_bits, bias;
    specials specials;
} small_floats[] = {
    {"F8_E5M2", 2, 15, AS_IEEE},
    {"F8_E4M3", 3, 7, NAN_IS_LARGEST},
    {"F8_E5M2FNUZ", 2, 16, NAN_IS_MINUS_ZERO},
    {"F8_E4M3FNUZ", 3, 8, NAN_IS_MINUS_ZERO},
    {"F8_E8M0", 0, 127, ONLY_EXPONENT},
};

static float small_float_value(const struct small_float *type, int byte)
{
    const int unit = 1 << type->fraction_bits, size = byte & 0x7f;
    const int exponent = size / unit, fraction = size % unit;
    const float sign = byte & 0x80 ? -1 : 1;
    if (type->specials == ONLY_EXPONENT)
        return byte == 0xff ? NAN : ldexpf(1, byte - type->bias);
    if (type->specials == AS_IEEE && exponent == 0x7f / unit)
        return fraction ? NAN : sign * INFINITY;
    if (type->specials == NAN_IS_LARGEST ? size == 0x7f
                                         : type->specials == NAN_IS_MINUS_ZERO && byte == 0x80)
        return NAN;
    return sign * ldexpf((float)(exponent ? unit + fraction : fraction),
                         (exponent ? exponent : 1) - type->bias - type->fraction_bits);
}

static void look_up(void *table, size_t count, void *out, const void *bytes, const void *unused)
{
    (void)unused;
    for (size_t i = 0; i < count; i++)
        ((float *)out)[i] = ((const float *)table)[((const uint8_t *)bytes)[i]];
}

static tdb_status take_shape(const json_t *list, int *rank, int64_t *shape)
{
    if (json_array_size(list) > TDB_MAX_RANK)
        return TDB_FAIL(TDB_ELIMIT, "it has over %d axes", TDB_MAX_RANK);
    *rank = (int)json_array_size(list);
    bool sound = json_is_array(list);
    for (int axis = 0; axis < *rank; axis++) {
        const json_t *length = json_array_get(list, (size_t)axis);
        sound &= json_is_integer(length) && (shape[axis] = json_integer_value(length)) >= 0;
    }
    return sound ? TDB_OK : TDB_FAIL(TDB_EFORMAT, "its shape is not a list of lengths");
}

static tdb_expr *locate(tdb_txn *txn, json_t *entry, tdb_dtype dtype, tdb_bytes data)
{
    json_int_t start, end;
    int rank;
    int64_t shape[TDB_MAX_RANK];
    TDB_BUILD(txn, take_shape(json_object_get(entry, "shape"), &rank, shape));
    if (json_unpack(entry, "{s:[II!]}", "data_offsets", &start, &end) || start < 0 || end < start ||
        end - start != tdb_times(tdb_cells(rank, shape), (int64_t)tdb_dtype_size(dtype)))
        return TDB_REFUSE(txn, TDB_EFORMAT, "its offsets do not span %s of shape %s",
                          tdb_dtype_name(dtype), tdb_shape_format(rank, shape).text);
    if ((size_t)end > data.size)
        return TDB_REFUSE(txn, TDB_EFORMAT, "the file is cut off before its end");
    return tdb_wrap(txn, &(tdb_array){data.data + start, dtype, rank, shape});
}

static tdb_status read_tensor(tdb_importer *importer, const char *name, json_t *entry,
                              tdb_bytes data)
{
    const char *type = json_string_value(json_object_get(entry, "dtype"));
    if (!type)
        return TDB_FAIL(TDB_EFORMAT, "'%s' has no dtype", name);
    for (tdb_dtype dtype = TDB_BOOL; dtype < (tdb_dtype)TDB_DTYPE_COUNT; dtype++)
        if (type_names[dtype] && !strcmp(type, type_names[dtype]))
            return tdb_importer_store(importer,
                                      &(tdb_item){name, locate(importer->txn, entry, dtype, data)});
    for (size_t i = 0; i < TDB_COUNT_OF(small_floats); i++) {
        if (strcmp(type, small_floats[i].name) != 0)
            continue;
        float *table = tdb_arena_alloc(&importer->arena, 256 * sizeof *table);
        if (!table)
            return TDB_ENOMEM;
        for (int byte = 0; byte < 256; byte++)
            table[byte] = small_float_value(&small_floats[i], byte);
        tdb_expr *x = tdb_map(&(tdb_mapper){TDB_UINT8, TDB_FLOAT32, look_up, table},
                              locate(importer->txn, entry, TDB_UINT8, data), NULL);
        return tdb_importer_store(importer, &(tdb_item){name, x});
    }
    json_int_t start = 0, end = 0;
    json_unpack(entry, "{s:[II!]}", "data_offsets", &start, &end);
    tdb_fail(TDB_ETYPE, "has the dtype %.20s, which tensordb lacks", type);
    return tdb_importer_lose(importer, name, start >= 0 && end > start ? end - start : 0);
}

static tdb_status read_metadata(tdb_importer *importer, json_t *metadata)
{
    tdb_attributes attributes = {&importer->arena};
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *key = json_object_iter_key(at);
        const char *text = json_string_value(json_object_iter_value(at));
        TDB_TRY(text ? tdb_attributes_add_text(&attributes, key, text, strlen(text))
                     : tdb_importer_skip(importer, "metadata '%s' is not a string", key));
    }
    return tdb_importer_annotate(importer, "", &attributes);
}

static tdb_status read_safetensors(tdb_importer *importer)
{
    tdb_bytes in = importer->input.bytes;
    const size_t length = tdb_take_le(&in, 8);
    if (!in.size || *in.data != '{' || length > LONGEST_HEADER)
        return TDB_FAIL(TDB_EFORMAT, "it does not start as a .safetensors file does");
    const uint8_t *text = tdb_take_bytes(&in, length);
    if (!text)
        return TDB_FAIL(TDB_EFORMAT, "it is cut off inside its header");
    json_error_t error;
    json_t *header = json_loadb((const char *)text, length, JSON_REJECT_DUPLICATES, &error);
    if (!header)
        return TDB_FAIL(TDB_EFORMAT, "its header is malformed: %s", error.text);
    tdb_status status = read_metadata(importer, json_object_get(header, metadata_key));
    for (void *at = json_object_iter(header); at && !status;
         at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        size_t mark = tdb_mark(importer->txn);
        if (strcmp(name, metadata_key) != 0 && tdb_importer_wants(importer, name))
            status = read_tensor(importer, name, json_object_iter_value(at), in);
        tdb_rewind(importer->txn, mark);
    }
    json_decref(header);
    return status;
}

/* Metadata is strings only, so anything else goes as its JSON. */
static tdb_status write_metadata(const tdb_exported *exported, tdb_text *header)
{
    tdb_attributes attributes;
    TDB_TRY(tdb_exported_group(exported, 0, 0, &attributes));
    for (const tdb_attribute *a = attributes.first; a; a = a->next) {
        tdb_text json = {0};
        tdb_attribute_json(a, &json);
        if (a == attributes.first)
            tdb_text_format(header, "\"%s\":{", metadata_key);
        tdb_text_quote(header, a->name);
        tdb_text_collect(header, ":");
        if (!(header->failed |= json.failed))
            tdb_text_quote(header, a->dtype || a->list ? tdb_text_string(&json) : a->strings[0]);
        tdb_text_collect(header, a->next ? "," : "},");
        tdb_text_free(&json);
    }
    return TDB_OK;
}

static tdb_status write_header(tdb_output *output, const tdb_exported *exported,
                               const size_t *order, tdb_text *header)
{
    int64_t offset = 0;
    tdb_text_repeat(header, ' ', 8);
    tdb_text_collect(header, "{");
    TDB_TRY(write_metadata(exported, header));
    for (size_t i = 0; i < exported->count; i++) {
        const tdb_expr *x = exported->values[order[i]];
        const int64_t size = tdb_expr_bytes(x);
        TDB_TRY(tdb_output_check_room(output, size < INT64_MAX - offset ? offset + size : size));
        tdb_text_quote(header, exported->names[order[i]]);
        tdb_text_format(header, ":{\"dtype\":\"%s\",\"shape\":[", type_names[x->dtype]);
        for (int axis = 0; axis < x->rank; axis++)
            tdb_text_format(header, "%s%" PRId64, axis ? "," : "", x->shape[axis]);
        tdb_text_format(header, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}%c", offset,
                        offset + size, i + 1 < exported->count ? ',' : '}');
        offset += size;
    }
    tdb_text_repeat(header, ' ', -header->chars.count % ALIGNMENT);
    if (!tdb_text_string(header))
        return TDB_ENOMEM;
    if (header->chars.count > LONGEST_HEADER)
        return TDB_FAIL(TDB_ELIMIT, "the header would be over the format's limit of 100 MB");
    tdb_put_le((uint8_t *)header->chars.items, header->chars.count - 8, 8);
    return tdb_output_write(output, header->chars.items, header->chars.count);
}

/* The widest dtypes come first, so that every tensor is aligned. */
static tdb_status write_safetensors(tdb_output *output, const tdb_exported *exported)
{
    size_t *order = tdb_arena_alloc(exported->arena, exported->count * sizeof *order), count = 0;
    if (!order)
        return TDB_ENOMEM;
    for (size_t i = 0; i < exported->count; i++) {
        if (!type_names[exported->values[i]->dtype])
            return TDB_FAIL(TDB_ETYPE, "safetensors has no complex128; convert '%s' to complex64",
                            exported->names[i]);
        if (!strcmp(exported->names[i], metadata_key))
            return TDB_FAIL(TDB_EINVAL, "safetensors keeps the name '%s' for itself", metadata_key);
    }
    for (size_t size = ALIGNMENT; size; size /= 2)
        for (size_t i = 0; i < exported->count; i++)
            if (tdb_dtype_size(exported->values[i]->dtype) == size)
                order[count++] = i;
    tdb_text header = {0};
    tdb_status status = write_header(output, exported, order, &header);
    tdb_text_free(&header);
    for (size_t i = 0; !status && i < count; i++)
        status = tdb_output_elements(output, exported->values[order[i]]);
    return status;
}

const tdb_format tdb_safetensors_format = {"safetensors", ".safetensors", read_safetensors,
                                           write_safetensors, TDB_HOLDS_SEVERAL};
