/* Text on its way into a stored tensor. */
#include "exec/text.h"
#include "exec/write/write.h"
#include "txn/words.h"

static tdb_status number_new_words(tdb_incoming *incoming, const tdb_words *own, int32_t *codes)
{
    const tdb_descriptor *tensor = &incoming->tensor->now;
    tdb_words *added = &incoming->new_words;
    for (int32_t code = 0; code < own->count; code++) {
        if (codes[code] != TDB_NO_WORD)
            continue;
        if (tensor->words.kind == TDB_TEXT_ORDERED)
            return TDB_FAIL(TDB_ERANGE, "\"%.80s\" is not among the ordered categories of '%s'",
                            tdb_words_at(own, code), tensor->stored.name);
        TDB_TRY(tdb_word_count_check((int64_t)tensor->words.count + added->count + 1));
        codes[code] = tensor->words.count + added->count;
        TDB_TRY(tdb_words_push(added, tdb_word(own, code)));
    }
    return TDB_OK;
}

/* Categories that no cell has come along only into a categorical that can take them. */
static tdb_expr *codes_for(tdb_incoming *incoming, tdb_expr *x, tdb_dictionary *stored)
{
    if (tdb_dictionaries_equal(x->words, stored))
        return tdb_text_codes(x);
    x = tdb_text_trim(stored->kind == TDB_TEXT_CATEGORIES ? x : tdb_text_plain(x));
    TDB_PASS(x);
    tdb_words *own = &x->words->words;
    tdb_code_table table;
    TDB_BUILD(x->txn, tdb_code_table_create(x->txn, own->count, &table));
    tdb_status status = tdb_dictionary_match(stored, own, table.items);
    if (!status && !(status = number_new_words(incoming, own, table.items)))
        return tdb_code_table_apply(&table, tdb_text_codes(x));
    tdb_spill_free(&table.spill);
    return tdb_expr_error(x->txn, status);
}

tdb_status tdb_incoming_begin(tdb_incoming *incoming, tdb_tensor *tensor, tdb_expr *x)
{
    x = tdb_convert(x, tensor->now.stored.schema.dtype);
    *incoming = (tdb_incoming){tensor, x, {&tensor->txn->job}};
    TDB_TRY(tdb_expr_status(x));
    if (x->txn != tensor->txn)
        return TDB_FAIL(TDB_EMISUSE, "the target and the value belong to different transactions");
    if (!x->words)
        return TDB_OK;
    tdb_dictionary *stored = tdb_dictionary_of(tensor);
    if (!stored)
        return TDB_ENOMEM;
    incoming->values = tdb_text_node(codes_for(incoming, x, stored), stored);
    tdb_dictionary_release(stored);
    return tdb_expr_status(incoming->values);
}

static tdb_status add_words(tdb_tensor *tensor, const tdb_words *words)
{
    TDB_TRY(tdb_tensor_will_change(tensor));
    tdb_descriptor next = tensor->now;
    TDB_TRY(tdb_records_enter(tensor->txn->records));
    const tdb_status status = tdb_records_leave(tensor->txn->records, tdb_words_put(&next, words));
    return tdb_tensor_update(tensor, &next, status);
}

/* Cells may have the new codes already, so there is no way back. */
tdb_status tdb_incoming_end(tdb_incoming *incoming, tdb_status status)
{
    if (!status && incoming->new_words.count)
        status = tdb_txn_poison(incoming->tensor->txn,
                                add_words(incoming->tensor, &incoming->new_words));
    tdb_words_free(&incoming->new_words);
    return status;
}

/* Give the codes that are left to the words that have none, in order. `owners` gets the inverse. */
static void share_out(int32_t count, int32_t *codes, int32_t *owners)
{
    for (int32_t code = 0; code < count; code++)
        owners[code] = TDB_NO_WORD;
    for (int32_t word = 0; word < count; word++)
        if (codes[word] >= 0 && codes[word] < count)
            owners[codes[word]] = word;
    for (int32_t word = 0, next = 0; word < count; word++) {
        if (codes[word] >= 0 && codes[word] < count)
            continue;
        while (owners[next] != TDB_NO_WORD)
            next++;
        owners[codes[word] = next] = word;
    }
}

static tdb_status renumber(tdb_words *own, tdb_tensor *old, int32_t *codes, tdb_words *renumbered)
{
    tdb_spill owners = {0};
    tdb_dictionary *stored = tdb_dictionary_of(old);
    tdb_status status = stored ? tdb_dictionary_match(stored, own, codes) : TDB_ENOMEM;
    tdb_dictionary_release(stored);
    if (!status)
        status = tdb_spill_create(own->job, own->count * (int64_t)sizeof(int32_t), &owners);
    if (!status)
        share_out(own->count, codes, (int32_t *)owners.data);
    for (int32_t code = 0; !status && code < own->count; code++)
        status = tdb_words_push(renumbered, tdb_word(own, ((const int32_t *)owners.data)[code]));
    tdb_spill_free(&owners);
    return status;
}

tdb_expr *tdb_text_numbered_as(tdb_expr *x, tdb_tensor *old)
{
    tdb_words *own = &x->words->words;
    tdb_code_table table;
    if (x->words->kind != TDB_TEXT_PLAIN || !own->count)
        return x;
    TDB_BUILD(x->txn, tdb_code_table_create(x->txn, own->count, &table));
    tdb_dictionary *words = tdb_dictionary_create(x->txn, TDB_TEXT_PLAIN);
    const tdb_status status = words ? renumber(own, old, table.items, &words->words) : TDB_ENOMEM;
    if (status)
        tdb_spill_free(&table.spill);
    if (!status)
        x = tdb_text_node(tdb_code_table_apply(&table, tdb_text_codes(x)), words);
    else if (status != TDB_ECORRUPT) /* damaged words are only written over */
        x = tdb_expr_error(x->txn, status);
    tdb_dictionary_release(words);
    return x;
}
