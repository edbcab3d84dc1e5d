/* Dictionaries, stored or in memory. */
#include "expr/text.h"
#include "txn/words.h"

/* Finding a word through the stored index takes as long as scanning about this many. */
enum { FIND_COST = 32, FINDS_PER_TASK = 1024, BETWEEN_REPORTS = 1 << 16 };

tdb_dictionary *tdb_dictionary_create(tdb_txn *txn, tdb_text_kind kind)
{
    tdb_dictionary *made = tdb_alloc(sizeof *made);
    if (made)
        *made = (tdb_dictionary){1, .kind = kind, .words = {&txn->job}};
    return made;
}

tdb_dictionary *tdb_dictionary_of(tdb_tensor *tensor)
{
    tdb_dictionary *made = tdb_dictionary_create(tensor->txn, tensor->now.words.kind);
    if (made)
        made->tensor = tdb_tensor_retain(tensor);
    return made;
}

tdb_dictionary *tdb_dictionary_retain(tdb_dictionary *dictionary)
{
    if (dictionary)
        dictionary->references++;
    return dictionary;
}

void tdb_dictionary_release(tdb_dictionary *dictionary)
{
    if (!dictionary || --dictionary->references)
        return;
    tdb_tensor_release(dictionary->tensor);
    tdb_words_free(&dictionary->words);
    tdb_spill_free(&dictionary->sorted);
    tdb_dictionary_release(dictionary->copy);
    tdb_free(dictionary);
}

tdb_status tdb_dictionary_fix(tdb_dictionary **dictionary)
{
    tdb_dictionary *old = *dictionary;
    tdb_tensor *tensor;
    if (!old || !old->tensor || tdb_tensor_is_fixed(old->tensor))
        return TDB_OK;
    TDB_TRY(tdb_tensor_fix(old->tensor, &tensor));
    tdb_dictionary *fixed = tdb_dictionary_of(tensor);
    tdb_tensor_release(tensor);
    if (!fixed)
        return TDB_ENOMEM;
    fixed->copy = tdb_dictionary_retain(old->copy);
    tdb_dictionary_release(old);
    *dictionary = fixed;
    return TDB_OK;
}

int32_t tdb_dictionary_count(const tdb_dictionary *dictionary)
{
    return dictionary->tensor ? dictionary->tensor->now.words.count : dictionary->words.count;
}

static uint64_t digest_of(const tdb_dictionary *dictionary)
{
    return dictionary->tensor ? dictionary->tensor->now.words.digest : dictionary->words.digest;
}

bool tdb_dictionaries_equal(const tdb_dictionary *a, const tdb_dictionary *b)
{
    return tdb_dictionary_count(a) == tdb_dictionary_count(b) && digest_of(a) == digest_of(b);
}

typedef tdb_status word_fn(void *context, int32_t code, tdb_bytes word);

static tdb_status scan(const tdb_tensor *tensor, word_fn *visit, void *context)
{
    tdb_word_reader reader = {&tensor->now};
    for (int32_t code = 0; code < tensor->now.words.count; code++) {
        tdb_bytes word;
        TDB_TRY(tdb_word_read(&reader, code, &word));
        TDB_TRY(visit(context, code, word));
        if (code % BETWEEN_REPORTS == 0)
            TDB_TRY(tdb_job_report(&tensor->txn->job, "reading", 0, 0));
    }
    return TDB_OK;
}

static tdb_status leave(const tdb_tensor *tensor, tdb_status status)
{
    return tdb_records_leave(tensor->txn->records, tdb_words_blame(&tensor->now, status));
}

static tdb_status copy_word(void *words, int32_t code, tdb_bytes word)
{
    (void)code;
    return tdb_words_push(words, word);
}

static tdb_status copy_stored(const tdb_tensor *tensor, tdb_words *words)
{
    const tdb_stored_words *stored = &tensor->now.words;
    TDB_TRY(tdb_words_reserve(words, stored->count, stored->bytes));
    TDB_TRY(tdb_records_enter(tensor->txn->records));
    tdb_status status = scan(tensor, copy_word, words);
    if (!status && words->digest != stored->digest)
        status = TDB_DAMAGED("they do not match its description");
    return leave(tensor, status);
}

tdb_status tdb_dictionary_load(tdb_dictionary *dictionary, tdb_dictionary **loaded)
{
    const tdb_tensor *tensor = dictionary->tensor;
    *loaded = tensor ? dictionary->copy : dictionary;
    if (!tensor || (*loaded && tdb_dictionaries_equal(*loaded, dictionary)))
        return TDB_OK;
    tdb_dictionary_release(dictionary->copy);
    dictionary->copy = NULL;
    tdb_dictionary *copy = tdb_dictionary_create(tensor->txn, dictionary->kind);
    const tdb_status status = copy ? copy_stored(tensor, &copy->words) : TDB_ENOMEM;
    if (status)
        tdb_dictionary_release(copy);
    else
        *loaded = dictionary->copy = copy;
    return status;
}

static tdb_status pick(const tdb_dictionary *from, size_t count, int32_t *codes, tdb_words *words)
{
    tdb_word_reader reader = {from->tensor ? &from->tensor->now : NULL};
    for (size_t i = 0; i < count; i++) {
        tdb_bytes word;
        if (codes[i] < 0)
            continue;
        if (from->tensor)
            TDB_TRY(tdb_word_read(&reader, codes[i], &word));
        else
            word = tdb_word(&from->words, codes[i]);
        TDB_TRY(tdb_words_intern(words, word, &codes[i]));
    }
    return TDB_OK;
}

tdb_status tdb_dictionary_pick(const tdb_dictionary *dictionary, size_t count, int32_t *codes,
                               tdb_words *words)
{
    if (!dictionary->tensor)
        return pick(dictionary, count, codes, words);
    TDB_TRY(tdb_records_enter(dictionary->tensor->txn->records));
    return leave(dictionary->tensor, pick(dictionary, count, codes, words));
}

typedef struct matching {
    const tdb_dictionary *dictionary;
    const tdb_words *words;
    int32_t *codes;
} matching;

static tdb_status find_some(void *context, int64_t task)
{
    const matching *m = context;
    const tdb_tensor *tensor = m->dictionary->tensor;
    tdb_word_reader reader = {tensor ? &tensor->now : NULL};
    const int32_t end = (int32_t)tdb_min((task + 1) * FINDS_PER_TASK, m->words->count);
    for (int32_t i = (int32_t)(task * FINDS_PER_TASK); i < end; i++)
        if (tensor)
            TDB_TRY(tdb_word_find(&reader, tdb_word(m->words, i), &m->codes[i]));
        else
            m->codes[i] = tdb_words_find(&m->dictionary->words, tdb_word(m->words, i));
    return TDB_OK;
}

static tdb_status find_each(matching *m)
{
    return tdb_job_run(
        m->words->job,
        &(tdb_tasks){find_some, m, tdb_ceil_div(m->words->count, FINDS_PER_TASK), "matching"});
}

static tdb_status note_match(void *context, int32_t code, tdb_bytes word)
{
    const matching *m = context;
    const int32_t own = tdb_words_find(m->words, word);
    if (own >= 0)
        m->codes[own] = code;
    return TDB_OK;
}

tdb_status tdb_dictionary_match(tdb_dictionary *dictionary, tdb_words *words, int32_t *codes)
{
    const tdb_tensor *tensor = dictionary->tensor;
    matching m = {dictionary, words, codes};
    if (!tensor) {
        TDB_TRY(tdb_words_index(&dictionary->words));
        return find_each(&m);
    }
    const bool scans = (int64_t)words->count * FIND_COST > tensor->now.words.count;
    for (int32_t i = 0; i < words->count; i++)
        codes[i] = TDB_NO_WORD;
    if (scans)
        TDB_TRY(tdb_words_index(words));
    TDB_TRY(tdb_records_enter(tensor->txn->records));
    return leave(tensor, scans ? scan(tensor, note_match, &m) : find_each(&m));
}
