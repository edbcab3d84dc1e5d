/* A caller's texts as an expression. */
#include "expr/text.h"

struct tdb_text_loader {
    tdb_txn *txn;
    tdb_dictionary *dictionary;
    tdb_spill codes;
    size_t count;
    tdb_error error; /* the first */
};

tdb_status tdb_text_loader_begin(tdb_txn *txn, tdb_text_loader **loader)
{
    *loader = NULL;
    TDB_TRY(tdb_txn_status(txn));
    tdb_text_loader *made = tdb_alloc_zero(sizeof *made);
    if (!made || !(made->dictionary = tdb_dictionary_create(txn, TDB_TEXT_PLAIN))) {
        tdb_free(made);
        return TDB_ENOMEM;
    }
    made->txn = txn;
    *loader = made;
    return TDB_OK;
}

static tdb_bytes text_at(const char *const *texts, const size_t *sizes, size_t index)
{
    return (tdb_bytes){(const uint8_t *)texts[index], sizes ? sizes[index] : strlen(texts[index])};
}

static tdb_status add_text(tdb_text_loader *loader, tdb_bytes text, int32_t *code)
{
    tdb_words *words = &loader->dictionary->words;
    const int32_t known = words->count;
    TDB_TRY(tdb_words_intern(words, text, code));
    const tdb_status status = *code == known ? tdb_word_check(text) : TDB_OK;
    return status ? tdb_error_prefix(status, "cell %zu: ", loader->count) : TDB_OK;
}

static tdb_status add(tdb_text_loader *loader, size_t count, const char *const *texts,
                      const size_t *sizes)
{
    enum { CACHED_WORDS = 1 << 14 };
    const tdb_words *words = &loader->dictionary->words;
    TDB_TRY(tdb_spill_reserve(&loader->txn->job, &loader->codes, loader->count * sizeof(int32_t),
                              (loader->count + count) * sizeof(int32_t)));
    for (size_t i = 0; i < count; i++, loader->count++) {
        const size_t ahead = i + TDB_WORDS_AHEAD;
        int32_t *code = (int32_t *)loader->codes.data + loader->count;
        if (words->count > CACHED_WORDS && ahead < count && texts[ahead])
            tdb_words_expect(words, text_at(texts, sizes, ahead));
        *code = TDB_MISSING_TEXT;
        if (texts[i])
            TDB_TRY(add_text(loader, text_at(texts, sizes, i), code));
    }
    return TDB_OK;
}

tdb_status tdb_text_loader_add(tdb_text_loader *loader, size_t count, const char *const *texts,
                               const size_t *sizes)
{
    if (!loader)
        return TDB_FAIL(TDB_EMISUSE, "the loader is NULL");
    if (loader->error.status)
        return tdb_error_raise(&loader->error);
    const tdb_status status = add(loader, count, texts, sizes);
    if (status)
        tdb_error_save(&loader->error, status);
    return status;
}

static tdb_expr *loaded_codes(tdb_text_loader *loader, int rank, const int64_t *shape)
{
    tdb_txn *txn = loader->txn;
    if (loader->error.status)
        return tdb_expr_error(txn, tdb_error_raise(&loader->error));
    if (rank == 0 && loader->count == 1)
        return tdb_constant(txn, TDB_INT32, loader->codes.data);
    TDB_BUILD(txn, tdb_spill_reserve(&txn->job, &loader->codes, 0, 1));
    return tdb_reshape(
        tdb_spilled_node(txn, TDB_INT32, 1, &(int64_t){(int64_t)loader->count}, &loader->codes),
        rank, shape);
}

tdb_expr *tdb_text_loader_end(tdb_text_loader *loader, int rank, const int64_t *shape)
{
    if (!loader)
        return tdb_failure_of(NULL);
    tdb_expr *x = tdb_text_node(loaded_codes(loader, rank, shape), loader->dictionary);
    tdb_dictionary_release(loader->dictionary);
    tdb_spill_free(&loader->codes);
    tdb_free(loader);
    return x;
}

tdb_expr *tdb_texts(tdb_txn *txn, int rank, const int64_t *shape, const char *const *texts)
{
    tdb_text_loader *loader;
    TDB_BUILD(txn, tdb_shape_check(rank, shape));
    const int64_t count = tdb_cells(rank, shape);
    if (count > INT64_MAX / (int64_t)sizeof *texts)
        return TDB_REFUSE(txn, TDB_ELIMIT, "no memory holds texts of shape %s",
                          tdb_shape_format(rank, shape).text);
    TDB_BUILD(txn, tdb_text_loader_begin(txn, &loader));
    const tdb_status carried = tdb_text_loader_add(loader, (size_t)count, texts, NULL);
    (void)carried; /* by the result */
    return tdb_text_loader_end(loader, rank, shape);
}

tdb_expr *tdb_text_constant(tdb_txn *txn, const char *text)
{
    return tdb_texts(txn, 0, NULL, &text);
}
