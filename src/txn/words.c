/* Pages of words: a count, where each word ends, and the words with a NUL after each. */
#include "txn/words.h"

enum { PAGE_SIZE = 8168 /* with their headers, two of LMDB's */, NUMBER = sizeof(uint32_t) };

static tdb_bytes page_key(const tdb_descriptor *tensor, int64_t first, tdb_key *key)
{
    tdb_key_start(key, tensor->stored.id, TDB_KEY_WORDS);
    tdb_key_add_coordinates(key, 1, &first);
    return tdb_key_bytes(key);
}

tdb_status tdb_words_blame(const tdb_descriptor *tensor, tdb_status status)
{
    return status == TDB_ECORRUPT
               ? tdb_error_prefix(status, "cannot read the words of '%s': ", tensor->stored.name)
               : status;
}

static tdb_status turn_to(tdb_word_reader *reader, int32_t code)
{
    const tdb_descriptor *tensor = reader->tensor;
    tdb_key key;
    tdb_record page;
    reader->count = 0;
    TDB_TRY(tdb_view_seek(tensor->stored.view, page_key(tensor, code, &key), TDB_KEY_KIND_SIZE,
                          TDB_SEEK_UP_TO, &page));
    if (!page.found || page.key.size != key.size)
        return TDB_DAMAGED("a page is missing");
    const int64_t first = (int64_t)tdb_load_be64(page.key.data + TDB_KEY_KIND_SIZE);
    const int64_t count = (int64_t)tdb_take_le(&page.value, NUMBER);
    if (!(reader->ends = tdb_take_bytes(&page.value, (size_t)count * NUMBER)) ||
        first + count > tensor->words.count)
        return TDB_DAMAGED("a page is malformed");
    if (code >= first + count)
        return TDB_DAMAGED("a page is missing");
    reader->first = (int32_t)first;
    reader->count = (int32_t)count;
    reader->chars = page.value;
    return TDB_OK;
}

tdb_status tdb_word_read(tdb_word_reader *reader, int32_t code, tdb_bytes *word)
{
    const int32_t stored = reader->tensor->words.count;
    if (code >= stored && reader->added) {
        *word = tdb_word(reader->added, code - stored);
        return TDB_OK;
    }
    if (code < reader->first || code - reader->first >= reader->count)
        TDB_TRY(turn_to(reader, code));
    const uint8_t *number = reader->ends + (size_t)(code - reader->first) * NUMBER;
    const size_t start = code == reader->first ? 0 : tdb_load_le(number - NUMBER, NUMBER);
    const size_t end = tdb_load_le(number, NUMBER);
    if (start >= end || end > reader->chars.size || reader->chars.data[end - 1])
        return TDB_DAMAGED("a page is malformed");
    *word = (tdb_bytes){reader->chars.data + start, end - start - 1};
    return TDB_OK;
}

/* The end of the page that starts at `first`, and its size. It has at least one word. */
static tdb_status measure_page(tdb_word_reader *reader, int32_t first, int32_t *end, size_t *size)
{
    const int32_t limit = *end;
    *size = NUMBER;
    for (*end = first; *end < limit; ++*end) {
        tdb_bytes word;
        TDB_TRY(tdb_word_read(reader, *end, &word));
        if (*end > first && *size + NUMBER + word.size + 1 > PAGE_SIZE)
            break;
        *size += NUMBER + word.size + 1;
    }
    return TDB_OK;
}

static tdb_status fill_page(tdb_word_reader *reader, int32_t first, int32_t end, uint8_t *page)
{
    uint8_t *number = tdb_put_le(page, (uint64_t)(end - first), NUMBER);
    uint8_t *const chars = number + (size_t)(end - first) * NUMBER, *at = chars;
    for (int32_t code = first; code < end; code++) {
        tdb_bytes word;
        TDB_TRY(tdb_word_read(reader, code, &word));
        at = tdb_put(at, word.data, word.size + 1);
        number = tdb_put_le(number, (uint64_t)(at - chars), NUMBER);
    }
    return TDB_OK;
}

static tdb_status put_page(tdb_word_reader *reader, int32_t first, int32_t end, size_t size)
{
    tdb_key key;
    uint8_t *page = tdb_alloc(size);
    tdb_status status = page ? fill_page(reader, first, end, page) : TDB_ENOMEM;
    if (!status)
        status = tdb_view_change(reader->tensor->stored.view, page_key(reader->tensor, first, &key),
                                 (tdb_bytes){page, size});
    tdb_free(page);
    return status;
}

/* The last page is written again if another word fits it. */
static tdb_status put_pages(tdb_word_reader *reader)
{
    const int32_t stored = reader->tensor->words.count, count = stored + reader->added->count;
    if (stored)
        TDB_TRY(turn_to(reader, stored - 1));
    for (int32_t first = reader->first, end; first < count; first = end) {
        size_t size;
        end = count;
        TDB_TRY(measure_page(reader, first, &end, &size));
        if (end > stored)
            TDB_TRY(put_page(reader, first, end, size));
        TDB_TRY(tdb_job_report(reader->added->job, "writing", 0, 0));
    }
    return TDB_OK;
}

static void count_in(tdb_stored_words *stored, const tdb_words *added)
{
    for (int32_t code = 0; code < added->count; code++) {
        const tdb_bytes word = tdb_word(added, code);
        stored->bytes += (int64_t)word.size + 1;
        stored->digest += tdb_word_digest(word, stored->count++);
    }
}

tdb_status tdb_words_put(tdb_descriptor *tensor, const tdb_words *added)
{
    tdb_stored_words next = tensor->words;
    tdb_word_reader reader = {tensor, added};
    if (added->count == 0)
        return TDB_OK;
    TDB_TRY(tdb_word_count_check((int64_t)next.count + added->count));
    TDB_TRY(tdb_words_blame(tensor, put_pages(&reader)));
    TDB_TRY(tdb_words_blame(tensor, tdb_word_index_put(&reader, &next)));
    count_in(&next, added);
    tensor->words = next;
    return TDB_OK;
}

tdb_status tdb_word_page_find(const tdb_descriptor *tensor, int32_t code, int64_t *first,
                              uint64_t *version)
{
    tdb_key key;
    tdb_record page;
    TDB_TRY(tdb_view_seek_key(tensor->stored.view, page_key(tensor, code, &key), TDB_KEY_KIND_SIZE,
                              TDB_SEEK_UP_TO, &page));
    *first = page.found && page.key.size == key.size
                 ? (int64_t)tdb_load_be64(page.key.data + TDB_KEY_KIND_SIZE)
                 : -1;
    *version = page.version;
    return TDB_OK;
}

static tdb_status erase_pages(const tdb_descriptor *tensor, int64_t first, int64_t end)
{
    tdb_key low, high;
    return tdb_view_erase(tensor->stored.view, page_key(tensor, first, &low),
                          page_key(tensor, end, &high));
}

/* A page ends where an old one starts if it can, so that a longer word does not move all others. */
static tdb_status replace_pages(tdb_word_reader *reader)
{
    const int32_t count = reader->added->count;
    for (int32_t first = 0, end; first < count; first = end) {
        size_t size;
        int64_t old_start;
        uint64_t unused;
        end = count;
        TDB_TRY(measure_page(reader, first, &end, &size));
        TDB_TRY(tdb_word_page_find(reader->tensor, end, &old_start, &unused));
        if (first < old_start && old_start < end && end < count) {
            end = (int32_t)old_start;
            TDB_TRY(measure_page(reader, first, &end, &size));
        }
        TDB_TRY(put_page(reader, first, end, size));
        TDB_TRY(erase_pages(reader->tensor, first + 1, end));
        TDB_TRY(tdb_job_report(reader->added->job, "writing", 0, 0));
    }
    return erase_pages(reader->tensor, count, INT64_MAX);
}

tdb_status tdb_words_replace(tdb_descriptor *tensor, const tdb_words *words)
{
    tdb_stored_words next = tensor->words;
    tdb_word_reader reader = {tensor, words};
    tensor->words.count = 0; /* so that the reader takes every word from memory */
    TDB_TRY(tdb_words_blame(tensor, replace_pages(&reader)));
    TDB_TRY(tdb_words_blame(tensor, tdb_word_index_replace(&reader, &next)));
    next.count = 0;
    next.bytes = 0;
    next.digest = 0;
    count_in(&next, words);
    tensor->words = next;
    return TDB_OK;
}

static tdb_status check_words(const tdb_descriptor *tensor, tdb_words *seen)
{
    tdb_word_reader reader = {tensor};
    int64_t bytes = 0;
    for (int32_t code = 0, own; code < tensor->words.count; code++) {
        tdb_bytes word;
        TDB_TRY(tdb_word_read(&reader, code, &word));
        if (code == reader.first)
            TDB_TRY(tdb_job_report(seen->job, "checking", 0, 0));
        if (tdb_word_check(word))
            return TDB_DAMAGED("a word is not UTF-8");
        TDB_TRY(tdb_words_intern(seen, word, &own));
        if (own != code)
            return TDB_DAMAGED("a word is there twice");
        bytes += (int64_t)word.size + 1;
    }
    return seen->digest == tensor->words.digest && bytes == tensor->words.bytes
               ? TDB_OK
               : TDB_DAMAGED("they do not match its description");
}

tdb_status tdb_words_verify(const tdb_descriptor *tensor, tdb_job *job)
{
    tdb_words seen = {job};
    tdb_status status = check_words(tensor, &seen);
    tdb_words_free(&seen);
    if (!status)
        status = tdb_word_index_verify(&(tdb_word_reader){tensor}, job);
    return tdb_words_blame(tensor, status);
}
