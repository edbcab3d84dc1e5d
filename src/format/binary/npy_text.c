/* NumPy's text of a fixed width, padded with NULs: U in UTF-32, and S in bytes. */
#include "exec/text.h"
#include "format/binary/npy.h"
#include "format/text_cells.h"

enum { BATCH = 256, NO_CHARACTER = 0xff };

/* What is no code point becomes a byte that the loader refuses, as it does a surrogate. */
static void add_character(tdb_text *out, uint32_t point)
{
    const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    uint8_t bytes[4] = {(uint8_t)(more ? 0xf80U >> more | point >> 6 * more : point)};
    for (int i = 1; i <= more; i++)
        bytes[i] = (uint8_t)(0x80 | (point >> 6 * (more - i) & 0x3f));
    if (point > 0x10ffff)
        bytes[0] = NO_CHARACTER;
    tdb_text_add(out, (const char *)bytes, (size_t)more + 1);
}

size_t tdb_npy_text_spell(tdb_text *out, const uint8_t *cell, tdb_npy_text form)
{
    const size_t start = out->chars.count, unit = form.wide ? sizeof(uint32_t) : 1;
    size_t length = form.width;
    while (length && !tdb_load_le(cell + (length - 1) * unit, unit))
        length--;
    if (!form.wide)
        tdb_text_add(out, (const char *)cell, length);
    for (size_t i = 0; form.wide && i < length; i++) {
        const uint32_t point = (uint32_t)tdb_load_le(cell + i * sizeof point, sizeof point);
        add_character(out, form.swapped ? __builtin_bswap32(point) : point);
    }
    return out->chars.count - start;
}

static tdb_status load_batch(tdb_text_loader *loader, const uint8_t *cells, size_t count,
                             size_t stride, tdb_npy_text form, tdb_text *utf8)
{
    const char *texts[BATCH];
    size_t sizes[BATCH];
    utf8->chars.count = 0;
    for (size_t i = 0; i < count; i++)
        sizes[i] = tdb_npy_text_spell(utf8, cells + i * stride, form);
    const char *next = tdb_text_string(utf8);
    if (!next)
        return TDB_ENOMEM;
    for (size_t i = 0; i < count; next += sizes[i++])
        texts[i] = next;
    return tdb_text_loader_add(loader, count, texts, sizes);
}

tdb_status tdb_npy_text_add(tdb_job *job, tdb_text_loader *loader, const uint8_t *cells,
                            size_t count, size_t stride, tdb_npy_text form)
{
    enum { BATCH_BYTES = 1 << 16 };
    const size_t batch = tdb_min_size(BATCH_BYTES / stride + 1, BATCH);
    tdb_text utf8 = {0};
    tdb_status status = TDB_OK;
    for (size_t at = 0; !status && at < count; at += batch)
        if (!(status = tdb_job_report(job, "reading", at * stride, count * stride)))
            status = load_batch(loader, cells + at * stride, tdb_min_size(count - at, batch),
                                stride, form, &utf8);
    tdb_text_free(&utf8);
    return status;
}

tdb_expr *tdb_npy_text_load(tdb_txn *txn, const uint8_t *cells, tdb_npy_text form, int rank,
                            const int64_t *shape)
{
    if (form.width == 0)
        return tdb_broadcast_to(tdb_text_constant(txn, ""), rank, shape);
    tdb_text_loader *loader;
    TDB_BUILD(txn, tdb_text_loader_begin(txn, &loader));
    const tdb_status status = tdb_npy_text_add(
        &txn->job, loader, cells, (size_t)tdb_cells(rank, shape), tdb_npy_text_size(form), form);
    return tdb_text_array(txn, loader, rank, shape, status == TDB_EINVAL ? TDB_ETYPE : status);
}

/* Of the computed vector of text that is `context`: a row of code points for each cell. */
static tdb_status spell(void *context, const int64_t *start, const int64_t *count, void *out)
{
    const tdb_expr *x = context;
    uint32_t *point = out;
    for (int64_t row = start[0]; row < start[0] + count[0]; row++) {
        const char *word = tdb_words_at(&x->words->words, ((const int32_t *)x->array.data)[row]);
        for (int64_t column = 0; column < start[1] + count[1]; column++) {
            const uint32_t next = word && *word ? tdb_take_character(&word) : 0;
            if (column >= start[1])
                *point++ = next;
        }
    }
    return TDB_OK;
}

tdb_expr *tdb_npy_text_cells(tdb_expr *x)
{
    bool has_missing;
    size_t longest;
    x = tdb_compute(tdb_text_in_memory(tdb_flatten(tdb_todense(x)), false));
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_text_has_missing(x, &has_missing));
    if (has_missing)
        return TDB_REFUSE(x->txn, TDB_ERANGE,
                          "NumPy's files cannot hold missing text; replace it first, as in "
                          "where(isnan(x), \"\", x)");
    TDB_BUILD(x->txn, tdb_text_longest(x, true, &longest));
    const int64_t shape[] = {x->shape[0], tdb_max((int64_t)longest, 1)};
    return tdb_from_source(x->txn, &(tdb_source){TDB_UINT32, 2, shape, (int64_t[]){1, shape[1]},
                                                 .concurrent = true, .read = spell, .context = x});
}
