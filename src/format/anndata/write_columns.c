/* One tensor as an element of AnnData, in the encoding that its dtype and attributes call for. */
#include <stdio.h>

#include "exec/text.h"
#include "format/anndata/write.h"

static tdb_status write_array(const tdb_element_sink *sink, const char *path, tdb_expr *x)
{
    static const char *const types[2][2] = {{"numeric-scalar", "array"},
                                            {"string", "string-array"}};
    TDB_TRY(tdb_expr_status(x));
    TDB_TRY(sink->add(sink, path, x));
    return sink->mark(sink, path, types[x->dtype == TDB_STR][x->rank > 0], "0.2.0");
}

static tdb_status write_part(const tdb_element_sink *sink, const char *group, const char *part,
                             tdb_expr *x)
{
    char path[3 * TDB_MAX_NAME];
    snprintf(path, sizeof path, "%s/%s", group, part);
    return write_array(sink, path, x);
}

/* Renumber the codes to leave no category unused, and pick the categories that stay. */
static tdb_expr *drop_unused(const tdb_expr *codes, tdb_expr *categories)
{
    tdb_txn *txn = codes->txn;
    const int64_t count = categories->shape[0], cells = codes->shape[0];
    int32_t *code = (int32_t *)codes->array.data, used = 0;
    tdb_spill spill;
    TDB_BUILD(txn, tdb_spill_create(&txn->job, 2 * count * (int64_t)sizeof used, &spill));
    int32_t *kept = (int32_t *)spill.data, *renumbered = kept + count;
    for (int64_t i = 0; i < count; i++)
        renumbered[i] = 0;
    for (int64_t i = 0; i < cells; i++)
        if (code[i] >= 0)
            renumbered[code[i]] = 1;
    for (int32_t i = 0; i < count; i++)
        if (renumbered[i])
            kept[renumbered[i] = used++] = i;
    for (int64_t i = 0; i < cells; i++)
        code[i] = code[i] < 0 ? code[i] : renumbered[code[i]];
    return tdb_take(categories, tdb_spilled_node(txn, TDB_INT32, 1, &(int64_t){used}, &spill), 0);
}

/* `codes` lie in memory that is the caller's to change. */
static tdb_status write_categorical(const tdb_element_sink *sink, const char *path,
                                    const tdb_element *e, tdb_expr *codes, tdb_expr *categories,
                                    bool ordered)
{
    tdb_attribute flag = {"ordered", TDB_BOOL, .count = 1, .values = &ordered};
    TDB_TRY(tdb_expr_status(codes));
    TDB_TRY(tdb_expr_status(categories));
    if (e->is_selection && categories->shape[0])
        TDB_TRY(tdb_expr_status(categories = drop_unused(codes, categories)));
    const int64_t count = categories->shape[0];
    TDB_TRY(write_part(sink, path, "categories", categories));
    TDB_TRY(write_part(sink, path, "codes",
                       tdb_cast(codes, count < INT8_MAX    ? TDB_INT8
                                       : count < INT16_MAX ? TDB_INT16
                                                           : TDB_INT32)));
    TDB_TRY(sink->annotate(sink, path, &(tdb_attributes){.first = &flag}));
    return sink->mark(sink, path, "categorical", "0.2.0");
}

static tdb_status write_nullable(const tdb_element_sink *sink, const char *path, const char *type,
                                 tdb_expr *values, tdb_expr *missing)
{
    TDB_TRY(write_part(sink, path, "values", values));
    TDB_TRY(write_part(sink, path, "mask", missing));
    return sink->mark(sink, path, type, "0.1.0");
}

static tdb_status write_text(const tdb_element_sink *sink, const char *path, const tdb_element *e,
                             const char *type)
{
    tdb_expr *x = e->value->fill ? tdb_todense(e->value) : e->value;
    const tdb_text_kind kind = tdb_expr_text_kind(x);
    bool has_missing;
    if (x->rank == 1 && kind != TDB_TEXT_PLAIN)
        return write_categorical(sink, path, e, tdb_compute(tdb_text_codes(x)),
                                 tdb_text_plain(tdb_text_words(x)), kind == TDB_TEXT_ORDERED);
    TDB_TRY(tdb_text_has_missing(x, &has_missing));
    if (x->rank != 1 || !(has_missing || !strcmp(type, "nullable-string-array")))
        return write_array(sink, path, x);
    return write_nullable(sink, path, "nullable-string-array", x, TDB_DO1(isnan, x));
}

/* A column of numbers without its gaps, and where they are. */
typedef struct masked {
    tdb_expr *values, *missing;
    bool fits; /* in the dtype that it came with, which `values` then have */
} masked;

static tdb_status unmask(const tdb_element *e, masked *m)
{
    tdb_expr *x = e->value->fill ? tdb_todense(e->value) : e->value;
    const tdb_attribute *marker = tdb_attributes_find(&e->attributes, "missing-marker");
    const char *original = tdb_attributes_text(&e->attributes, "original_dtype");
    tdb_dtype dtype = x->dtype;
    m->missing = TDB_DO1(isnan, x);
    if (marker && marker->dtype && marker->count && !tdb_is_inexact(x->dtype)) {
        const tdb_scalar value = tdb_attribute_element(marker, 0, x->dtype);
        m->missing = TDB_DO(equal, x, tdb_constant(x->txn, x->dtype, &value));
    }
    m->values = tdb_where(m->missing, tdb_number(x->txn, x->dtype, 0), x);
    if (original && (tdb_dtype_parse(original, &dtype) || dtype == TDB_STR))
        dtype = x->dtype;
    tdb_expr *narrowed = tdb_compute(tdb_convert(m->values, dtype));
    const tdb_status status = tdb_expr_status(narrowed);
    if ((m->fits = !status))
        m->values = narrowed;
    return status == TDB_ERANGE || status == TDB_ETYPE ? TDB_OK : status;
}

/* A number that is not among the categories becomes one. `words` holds the bytes of each. */
static tdb_status code_numbers(const tdb_attribute *categories, const tdb_expr *values,
                               tdb_expr *codes, tdb_words *words)
{
    const size_t size = tdb_dtype_size(values->dtype);
    int32_t *code = (int32_t *)codes->array.data, unused;
    for (size_t i = 0; i < categories->count; i++) {
        const tdb_scalar category = tdb_attribute_element(categories, i, values->dtype);
        TDB_TRY(tdb_words_intern(words, (tdb_bytes){category.bytes, size}, &unused));
    }
    for (size_t i = 0; i < (size_t)values->shape[0]; i++)
        if (code[i] >= 0)
            TDB_TRY(tdb_words_intern(
                words, (tdb_bytes){(const uint8_t *)values->array.data + i * size, size},
                &code[i]));
    return TDB_OK;
}

static tdb_status write_numeric_categorical(const tdb_element_sink *sink, const char *path,
                                            const tdb_element *e, const tdb_attribute *categories)
{
    const tdb_attribute *ordered = tdb_attributes_find(&e->attributes, "ordered");
    tdb_txn *txn = e->value->txn;
    masked m;
    TDB_TRY(unmask(e, &m));
    tdb_expr *values = tdb_compute(m.values),
             *codes = tdb_compute(TDB_DO1(negative, tdb_cast(m.missing, TDB_INT32)));
    TDB_TRY(tdb_expr_status(values));
    TDB_TRY(tdb_expr_status(codes));
    tdb_words words = {&txn->job};
    tdb_status status = code_numbers(categories, values, codes, &words);
    const int64_t stride = (int64_t)tdb_dtype_size(values->dtype) + 1; /* a NUL follows each word */
    const tdb_array all = {words.count ? words.chars.data : "", values->dtype, 1,
                           &(int64_t){words.count}, &stride};
    if (!status)
        status = write_categorical(sink, path, e, codes, tdb_compute(tdb_wrap(txn, &all)),
                                   ordered && ordered->dtype && ordered->count &&
                                       tdb_attribute_element(ordered, 0, TDB_BOOL).b);
    tdb_words_free(&words);
    return status;
}

static tdb_status write_numbers(const tdb_element_sink *sink, const char *path,
                                const tdb_element *e, const char *type)
{
    const tdb_attribute *categories = tdb_attributes_find(&e->attributes, "categories");
    tdb_expr *x = e->value;
    masked m = {0};
    if (x->fill && x->rank == 2)
        return sink->add_sparse(sink, path, x, !strcmp(type, "csc_matrix"));
    if (x->rank == 1 && categories && categories->dtype)
        return write_numeric_categorical(sink, path, e, categories);
    if (x->rank == 1 && !strncmp(type, "nullable", 8))
        TDB_TRY(unmask(e, &m));
    if (!m.fits || tdb_is_inexact(m.values->dtype))
        return write_array(sink, path, x);
    return write_nullable(sink, path,
                          m.values->dtype == TDB_BOOL ? "nullable-boolean" : "nullable-integer",
                          m.values, m.missing);
}

tdb_status tdb_write_element(const tdb_element_sink *sink, const char *path, tdb_element *e)
{
    static const char *const spent[] = {"original_dtype", "categories", "ordered", "_index"};
    const char *type = tdb_attributes_text(&e->attributes, "encoding-type");
    TDB_TRY(
        (e->value->dtype == TDB_STR ? write_text : write_numbers)(sink, path, e, type ? type : ""));
    if (tdb_attributes_find(&e->attributes, "original_dtype"))
        tdb_attributes_remove(&e->attributes, "missing-marker");
    for (size_t i = 0; i < TDB_COUNT_OF(spent); i++)
        tdb_attributes_remove(&e->attributes, spent[i]);
    return sink->annotate(sink, path, &e->attributes);
}
