/* Distinct strings, numbered as they come, in memory while the budget lasts and then in temporary
 * files. Calls that take a const pointer may be made by any number of threads. */
#pragma once

#include "base/bytes.h"
#include "base/spill.h"

/* Codes that are no word's. */
enum { TDB_MISSING_TEXT = -1, TDB_NO_WORD = -2 };

/* With only `job` set, it is empty. */
typedef struct tdb_words {
    tdb_job *job;
    int32_t count;
    uint64_t digest;  /* the sum of tdb_word_digest() over them */
    tdb_spill chars;  /* each word, then a NUL */
    tdb_spill starts; /* int64: where each starts, and where the next will */
    tdb_spill slots;  /* a hash table of the first `indexed` */
    int32_t indexed;
} tdb_words;

/* Its bytes are followed by a NUL, and last until the next is added. */
static inline tdb_bytes tdb_word(const tdb_words *words, int32_t code)
{
    const int64_t *start = (const int64_t *)words->starts.data + code;
    return (tdb_bytes){(const uint8_t *)words->chars.data + start[0],
                       (size_t)(start[1] - start[0] - 1)};
}

/* NULL for a code that is no word's. */
static inline const char *tdb_words_at(const tdb_words *words, int32_t code)
{
    return code >= 0 && code < words->count ? (const char *)tdb_word(words, code).data : NULL;
}

/* Take the next character of valid UTF-8. */
static inline uint32_t tdb_take_character(const char **text)
{
    const uint8_t *at = (const uint8_t *)*text;
    const int more = *at < 0x80 ? 0 : *at < 0xe0 ? 1 : *at < 0xf0 ? 2 : 3;
    uint32_t point = *at++ & (more ? 0x3f >> more : 0x7f);
    for (int i = 0; i < more && *at; i++)
        point = point << 6 | (*at++ & 0x3f);
    *text = (const char *)at;
    return point;
}

size_t tdb_word_characters(tdb_bytes word);
uint64_t tdb_word_hash(tdb_bytes word);
uint64_t tdb_word_digest(tdb_bytes word, int32_t code);

/* TDB_EINVAL unless it is UTF-8 without NUL. */
tdb_status tdb_word_check(tdb_bytes word);

/* TDB_ELIMIT if codes cannot number so many. */
tdb_status tdb_word_count_check(int64_t count);

/* Make room in an empty one for so many words, of so many bytes with their NULs. */
tdb_status tdb_words_reserve(tdb_words *words, int32_t count, int64_t bytes);

/* Add a word that is known to be new; and one that may not be. */
tdb_status tdb_words_push(tdb_words *words, tdb_bytes word);
tdb_status tdb_words_intern(tdb_words *words, tdb_bytes word, int32_t *code);

/* A code, or TDB_NO_WORD. Call tdb_words_index() first. */
tdb_status tdb_words_index(tdb_words *words);
int32_t tdb_words_find(const tdb_words *words, tdb_bytes word);

/* Have the processor fetch what finding this word will need, best so many words ahead. */
enum { TDB_WORDS_AHEAD = 8 };
void tdb_words_expect(const tdb_words *words, tdb_bytes word);

void tdb_words_free(tdb_words *words);

/* words_sort.c: the codes, as int32, in byte order of their words, which is that of code points. */
tdb_status tdb_words_sort(const tdb_words *words, tdb_spill *codes);
