#include "sort/layout.h"

#include "base/error.h"
#include "base/memory.h"
#include "kernel/kernel.h"
#include "sort/keys.h"

enum { STRIP = 512 };

/* The fields of a complex key. NumPy puts a number with a NaN in either part after all others. */
enum { HAS_NAN, REAL, IMAGINARY, COMPLEX_PARTS };

static bool is_index(const tdb_sort_key *key)
{
    return key->kind == TDB_SORT_INDEX || key->kind == TDB_SORT_POSITION;
}

static bool is_complex(const tdb_sort_key *key)
{
    return !is_index(key) && tdb_dtype_kind(key->dtype) == TDB_KIND_COMPLEX;
}

static bool is_nan_flag(const tdb_sort_key *key, int part)
{
    return is_complex(key) && part == HAS_NAN;
}

static size_t key_size(const tdb_sort_key *key)
{
    return is_index(key) ? sizeof(int64_t) : tdb_dtype_size(key->dtype);
}

static uint8_t field_bits(const tdb_sort_key *key, int part)
{
    if (is_index(key))
        return key->length > 1 ? (uint8_t)(64 - __builtin_clzll((uint64_t)key->length - 1)) : 0;
    if (key->dtype == TDB_BOOL || is_nan_flag(key, part))
        return 1;
    return (uint8_t)(8 * tdb_dtype_size(tdb_real_dtype(key->dtype)));
}

static uint64_t mask_of(struct tdb_field field)
{
    return field.bits ? UINT64_MAX >> (64 - field.bits) : 0;
}

/* The bits of a field that are turned over. */
static uint64_t flips_of(const tdb_sort_key *key, struct tdb_field field)
{
    return key->kind == TDB_SORT_DESCENDING ? mask_of(field) : 0;
}

void tdb_record_layout_init(tdb_record_layout *layout, const tdb_record_type *type)
{
    struct tdb_field *const fields = layout->fields;
    int count = 0;
    for (int key = 0; key < type->key_count; key++)
        for (int part = 0; part < (is_complex(&type->keys[key]) ? COMPLEX_PARTS : 1); part++)
            fields[count++] = (struct tdb_field){(uint8_t)key, (uint8_t)part,
                                                 .bits = field_bits(&type->keys[key], part)};
    uint8_t word = 0, used = 0; /* counted from the last word */
    for (int i = count; i--; used += fields[i].bits) {
        if (used + fields[i].bits > 64) {
            word++;
            used = 0;
        }
        fields[i].word = word;
        fields[i].shift = fields[i].bits ? used : 0;
    }
    for (int i = 0; i < count; i++)
        fields[i].word = word - fields[i].word;
    layout->type = *type;
    layout->field_count = count;
    layout->form =
        (tdb_radix_form){word + 1UL, 8 * (word + 1UL) + (type->payload_size + 3) / 4 * 4};
}

static void copy_strided(size_t count, size_t size, char *to, size_t to_stride, const char *from,
                         size_t from_stride)
{
    if (size > sizeof(tdb_scalar) || __builtin_popcountll(size) != 1) { /* no dtype has this size */
        for (size_t i = 0; size && i < count; i++)
            memcpy(to + i * to_stride, from + i * from_stride, size);
        return;
    }
    tdb_window out, in;
    out.data = to;
    out.stride[0] = (int64_t)to_stride;
    in.data = (char *)from;
    in.stride[0] = (int64_t)from_stride;
    tdb_copy(1, (int64_t[]){(int64_t)count}, size, &out, &in);
}

/* Some records of the columns, and one field of each. */
typedef struct strip {
    const tdb_record_layout *layout;
    const tdb_record_columns *columns;
    size_t first, count;
    uint64_t field[STRIP];
} strip;

static char *column_of(const strip *s, int key)
{
    return (char *)s->columns->keys[key] + s->first * key_size(&s->layout->type.keys[key]);
}

static int64_t index_at(const strip *s, int key, size_t i)
{
    return s->layout->type.keys[key].kind == TDB_SORT_POSITION
               ? s->columns->first_position + (int64_t)(s->first + i)
               : ((const int64_t *)column_of(s, key))[i];
}

static tdb_status refuse_outside(const strip *s, int faulty)
{
    const tdb_record_type *type = &s->layout->type;
    size_t i = 0;
    while ((uint64_t)index_at(s, faulty, i) < (uint64_t)type->keys[faulty].length)
        i++;
    int64_t cell[TDB_MAX_RANK], shape[TDB_MAX_RANK];
    int rank = 0;
    for (int key = 0; key < type->key_count && rank < TDB_MAX_RANK; key++)
        if (is_index(&type->keys[key])) {
            cell[rank] = index_at(s, key, i);
            shape[rank++] = type->keys[key].length;
        }
    return TDB_FAIL(TDB_EINDEX, "entry %s lies outside shape %s", tdb_shape_format(rank, cell).text,
                    tdb_shape_format(rank, shape).text);
}

static tdb_status pack_indices(strip *s, struct tdb_field field, uint64_t *restrict words)
{
    const tdb_sort_key *key = &s->layout->type.keys[field.key];
    const size_t count = s->count;
    const bool implied = key->kind == TDB_SORT_POSITION;
    for (size_t i = 0; implied && i < count; i++)
        s->field[i] = (uint64_t)s->columns->first_position + s->first + i;
    const uint64_t *at = implied ? s->field : (const uint64_t *)column_of(s, field.key),
                   last = (uint64_t)key->length - 1;
    uint64_t signs = 0;
    for (size_t i = 0; i < count; i++) {
        signs |= at[i] | (last - at[i]);
        words[i] |= at[i] << field.shift;
    }
    return signs >> 63 ? refuse_outside(s, field.key) : TDB_OK;
}

static void pack_values(strip *s, struct tdb_field field, uint64_t *restrict words)
{
    const tdb_sort_key *key = &s->layout->type.keys[field.key];
    const char *values = column_of(s, field.key);
    tdb_dtype dtype = key->dtype;
    uint64_t parts[STRIP];
    if (is_complex(key)) {
        static const tdb_op ops[] = {
            [HAS_NAN] = TDB_OP_isnan, [REAL] = TDB_OP_real, [IMAGINARY] = TDB_OP_imag};
        tdb_op_kernel(ops[field.part], dtype)(s->count, parts, values, NULL);
        values = (const char *)parts;
        dtype = field.part == HAS_NAN ? TDB_BOOL : tdb_real_dtype(dtype);
    }
    tdb_sort_keys_of(dtype, s->count, s->field, values);
    const uint64_t flips = flips_of(key, field);
    for (size_t i = 0; i < s->count; i++)
        words[i] |= (s->field[i] ^ flips) << field.shift;
}

static tdb_status pack_strip(strip *s, char *records)
{
    const tdb_record_layout *layout = s->layout;
    const struct tdb_field *field = layout->fields, *end = field + layout->field_count;
    const size_t count = s->count, stride = layout->form.size;
    uint64_t words[STRIP];
    for (size_t word = 0; word < layout->form.words; word++) {
        memset(words, 0, count * sizeof *words);
        for (; field < end && field->word == word; field++)
            if (is_index(&layout->type.keys[field->key]))
                TDB_TRY(pack_indices(s, *field, words));
            else
                pack_values(s, *field, words);
        for (size_t i = 0; i < count; i++)
            memcpy(records + i * stride + 8 * word, &words[i], 8);
    }
    const size_t size = layout->type.payload_size;
    if (size)
        copy_strided(count, size, records + 8 * layout->form.words, stride,
                     (const char *)s->columns->payloads + s->first * size, size);
    return TDB_OK;
}

tdb_status tdb_pack_records(const tdb_record_layout *layout, const tdb_record_columns *columns,
                            size_t first, size_t count, char *records)
{
    strip s;
    s.layout = layout;
    s.columns = columns;
    for (size_t done = 0; done < count; done += STRIP) {
        s.first = first + done;
        s.count = tdb_min_size(count - done, STRIP);
        TDB_TRY(pack_strip(&s, records + done * layout->form.size));
    }
    return TDB_OK;
}

size_t tdb_record_column_bytes(const tdb_record_type *type)
{
    size_t bytes = type->payload_size;
    for (int key = 0; key < type->key_count; key++)
        bytes += key_size(&type->keys[key]);
    return bytes;
}

tdb_status tdb_record_columns_create(const tdb_record_type *type, size_t count,
                                     tdb_record_columns *columns)
{
    columns->count = count;
    for (int key = 0; key < type->key_count; key++)
        if (!(columns->keys[key] = tdb_scratch(count * key_size(&type->keys[key]))))
            return TDB_ENOMEM;
    columns->payloads = tdb_scratch(count * type->payload_size);
    return columns->payloads ? TDB_OK : TDB_ENOMEM;
}

static void read_field(const tdb_record_layout *layout, struct tdb_field field, size_t count,
                       const char *records, uint64_t *restrict out)
{
    const uint64_t mask = mask_of(field), flips = flips_of(&layout->type.keys[field.key], field);
    const size_t stride = layout->form.size;
    for (size_t i = 0; i < count; i++)
        out[i] =
            (tdb_load_le(records + i * stride + 8L * field.word, 8) >> field.shift & mask) ^ flips;
}

static void unpack_values(const tdb_record_layout *layout, struct tdb_field field,
                          const char *records, const tdb_record_columns *columns)
{
    const tdb_sort_key *key = &layout->type.keys[field.key];
    const tdb_dtype dtype = tdb_real_dtype(key->dtype);
    const size_t size = tdb_dtype_size(dtype), stride = key_size(key);
    char *column = (char *)columns->keys[field.key] + (field.part == IMAGINARY ? size : 0);
    uint64_t keys[STRIP], values[STRIP];
    for (size_t done = 0; done < columns->count; done += STRIP) {
        const size_t count = tdb_min_size(columns->count - done, STRIP);
        read_field(layout, field, count, records + done * layout->form.size, keys);
        tdb_values_of_sort_keys(dtype, count, values, keys);
        copy_strided(count, size, column + done * stride, stride, (const char *)values, size);
    }
}

void tdb_unpack_records(const tdb_record_layout *layout, const char *records,
                        const tdb_record_columns *columns)
{
    for (int i = 0; i < layout->field_count; i++) {
        const struct tdb_field field = layout->fields[i];
        const tdb_sort_key *key = &layout->type.keys[field.key];
        if (is_index(key))
            read_field(layout, field, columns->count, records, columns->keys[field.key]);
        else if (!is_nan_flag(key, field.part))
            unpack_values(layout, field, records, columns);
    }
    const size_t size = layout->type.payload_size;
    copy_strided(columns->count, size, columns->payloads, size, records + 8 * layout->form.words,
                 layout->form.size);
}

void tdb_pack_indices(const tdb_record_layout *layout, const int64_t *indices, uint64_t *key)
{
    memset(key, 0, 8 * layout->form.words);
    for (int i = 0; i < layout->field_count; i++) {
        const struct tdb_field field = layout->fields[i];
        if (is_index(&layout->type.keys[field.key]))
            key[field.word] |= (uint64_t)*indices++ << field.shift;
    }
}

int tdb_unpack_indices(const tdb_record_layout *layout, const void *key, int64_t *indices)
{
    int count = 0;
    for (int i = 0; i < layout->field_count; i++)
        if (is_index(&layout->type.keys[layout->fields[i].key]))
            read_field(layout, layout->fields[i], 1, key, (uint64_t *)&indices[count++]);
    return count;
}
