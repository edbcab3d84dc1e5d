#include "base/words.h"

#include "base/error.h"
#include "base/shape.h"
#include "base/table.h"

enum { LONGEST_WORD = 1 << 30, FEWEST_SLOTS = 16 };

/* A slot's home follows the top bits of the hash, so a table that grows is filled in order. */
typedef struct slot {
    uint32_t hash;
    int32_t code; /* negative where it is free */
} slot;

uint64_t tdb_word_hash(tdb_bytes word)
{
    return tdb_hash(word.data, word.size, 0);
}

uint64_t tdb_word_digest(tdb_bytes word, int32_t code)
{
    return tdb_hash(word.data, word.size, (uint64_t)code);
}

/* The bytes of the character at the front, or 0 if it is ill-formed: Unicode's table 3-7. */
static size_t character_size(const uint8_t *at, size_t left)
{
    const size_t size = *at < 0xc2 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : *at < 0xf5 ? 4 : 0;
    const uint8_t low = *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
    const uint8_t high = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
    bool valid = size && size <= left && at[1] >= low && at[1] <= high;
    for (size_t i = 2; valid && i < size; i++)
        valid = (at[i] & 0xc0) == 0x80;
    return valid ? size : 0;
}

tdb_status tdb_word_check(tdb_bytes word)
{
    if (word.size > LONGEST_WORD)
        return TDB_FAIL(TDB_ELIMIT, "a text has at most 1 GiB, not %zu bytes", word.size);
    for (size_t at = 0, size; at < word.size; at += size) {
        if (!word.data[at])
            return TDB_FAIL(TDB_EINVAL, "text cannot hold NUL, which is byte %zu", at);
        if (!(size = word.data[at] < 0x80 ? 1 : character_size(word.data + at, word.size - at)))
            return TDB_FAIL(TDB_EINVAL, "text must be UTF-8, and 0x%02x at byte %zu is not",
                            word.data[at], at);
    }
    return TDB_OK;
}

size_t tdb_word_characters(tdb_bytes word)
{
    size_t count = 0;
    for (size_t at = 0; at < word.size; at++)
        count += (word.data[at] & 0xc0) != 0x80;
    return count;
}

tdb_status tdb_word_count_check(int64_t count)
{
    return count <= INT32_MAX
               ? TDB_OK
               : TDB_FAIL(TDB_ELIMIT, "a text tensor has at most %d distinct words", INT32_MAX);
}

tdb_status tdb_words_reserve(tdb_words *words, int32_t count, int64_t bytes)
{
    TDB_TRY(tdb_spill_reserve(words->job, &words->chars, 0, (size_t)bytes));
    return tdb_spill_reserve(words->job, &words->starts, 0, ((size_t)count + 1) * sizeof(int64_t));
}

tdb_status tdb_words_push(tdb_words *words, tdb_bytes word)
{
    const size_t count = (size_t)words->count;
    const size_t used = count ? (size_t)((const int64_t *)words->starts.data)[count] : 0;
    TDB_TRY(tdb_word_count_check((int64_t)count + 1));
    TDB_TRY(tdb_spill_reserve(words->job, &words->chars, used, used + word.size + 1));
    TDB_TRY(tdb_spill_reserve(words->job, &words->starts, count * sizeof(int64_t),
                              (count + 2) * sizeof(int64_t)));
    *tdb_put((uint8_t *)words->chars.data + used, word.data, word.size) = '\0';
    int64_t *start = (int64_t *)words->starts.data + count;
    start[0] = (int64_t)used;
    start[1] = (int64_t)(used + word.size + 1);
    words->digest += tdb_word_digest(word, words->count++);
    return TDB_OK;
}

static size_t slot_count(const tdb_spill *slots)
{
    return slots->size / sizeof(slot);
}

static size_t home_of(const tdb_spill *slots, uint32_t hash)
{
    return hash * slot_count(slots) >> 32;
}

static void place(const tdb_spill *slots, slot entry)
{
    slot *table = (slot *)slots->data;
    size_t at = home_of(slots, entry.hash);
    while (table[at].code >= 0)
        at = (at + 1) & (slot_count(slots) - 1);
    table[at] = entry;
}

static tdb_status make_room(tdb_words *words, size_t count)
{
    size_t needed = words->slots.data ? slot_count(&words->slots) : FEWEST_SLOTS;
    while (needed / 4 * 3 < count)
        needed *= 2;
    if (needed == slot_count(&words->slots))
        return TDB_OK;
    tdb_spill grown;
    TDB_TRY(tdb_spill_create(words->job, (int64_t)(needed * sizeof(slot)), &grown));
    memset(grown.data, -1, grown.size);
    const slot *old = (const slot *)words->slots.data;
    for (size_t at = 0; at < slot_count(&words->slots); at++)
        if (old[at].code >= 0)
            place(&grown, old[at]);
    tdb_spill_free(&words->slots);
    words->slots = grown;
    return TDB_OK;
}

void tdb_words_expect(const tdb_words *words, tdb_bytes word)
{
    if (words->slots.data)
        __builtin_prefetch((const slot *)words->slots.data +
                           home_of(&words->slots, (uint32_t)tdb_word_hash(word)));
}

tdb_status tdb_words_index(tdb_words *words)
{
    TDB_TRY(make_room(words, (size_t)words->count));
    for (int32_t code = words->indexed; code < words->count; code++) {
        if (words->count - code > TDB_WORDS_AHEAD)
            tdb_words_expect(words, tdb_word(words, code + TDB_WORDS_AHEAD));
        place(&words->slots, (slot){(uint32_t)tdb_word_hash(tdb_word(words, code)), code});
    }
    words->indexed = words->count;
    return TDB_OK;
}

/* The word's slot, or the free one that it would take. */
static slot *probe(const tdb_words *words, tdb_bytes word, uint32_t hash)
{
    slot *table = (slot *)words->slots.data;
    size_t at = home_of(&words->slots, hash);
    while (table[at].code >= 0 &&
           (table[at].hash != hash || tdb_bytes_compare(tdb_word(words, table[at].code), word)))
        at = (at + 1) & (slot_count(&words->slots) - 1);
    return &table[at];
}

int32_t tdb_words_find(const tdb_words *words, tdb_bytes word)
{
    const int32_t code = probe(words, word, (uint32_t)tdb_word_hash(word))->code;
    return code < 0 ? TDB_NO_WORD : code;
}

tdb_status tdb_words_intern(tdb_words *words, tdb_bytes word, int32_t *code)
{
    const uint32_t hash = (uint32_t)tdb_word_hash(word);
    if (words->indexed < words->count)
        TDB_TRY(tdb_words_index(words));
    TDB_TRY(make_room(words, (size_t)words->count + 1));
    slot *found = probe(words, word, hash);
    if (found->code < 0) {
        TDB_TRY(tdb_words_push(words, word));
        *found = (slot){hash, words->indexed++};
    }
    *code = found->code;
    return TDB_OK;
}

void tdb_words_free(tdb_words *words)
{
    tdb_spill_free(&words->chars);
    tdb_spill_free(&words->starts);
    tdb_spill_free(&words->slots);
    *words = (tdb_words){words->job};
}
