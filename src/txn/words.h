/* The dictionary of a stored text tensor, in records under the tensor's id.
 *
 *  1. Words are only added, and take the next codes, until the tensor is replaced. A cell's code is
 *     below their count.
 *  2. Pages hold them in order of code, each under its first.
 *  3. The index is in runs, which are hash tables of consecutive codes with a record for each
 * bucket. Each run is over four times as long as the next. So a word is found in a record or two of
 * each of a few runs, and is indexed again only each time that the dictionary has grown by a share.
 *
 * Reading is for between tdb_records_enter() and tdb_records_leave(). */
#pragma once

#include "base/words.h"
#include "txn/txn.h"

/* With only `tensor` set, it is ready. It keeps the page that it read last. */
typedef struct tdb_word_reader {
    const tdb_descriptor *tensor;
    const tdb_words *added; /* NULL, or words that follow the stored ones */
    int32_t first, count;
    const uint8_t *ends;
    tdb_bytes chars;
} tdb_word_reader;

/* words.c */

/* The bytes are followed by a NUL. */
tdb_status tdb_word_read(tdb_word_reader *reader, int32_t code, tdb_bytes *word);

/* Put words that it does not have, in a statement that then puts the descriptor. */
tdb_status tdb_words_put(tdb_descriptor *tensor, const tdb_words *added);

/* The same for all the words of a tensor that has inherited others. */
tdb_status tdb_words_replace(tdb_descriptor *tensor, const tdb_words *words);

/* The first code of the page that holds `code`, or -1 if there is none; and when it was written. */
tdb_status tdb_word_page_find(const tdb_descriptor *tensor, int32_t code, int64_t *first,
                              uint64_t *version);

/* About what its records take. */
static inline int64_t tdb_stored_words_size(const tdb_stored_words *words)
{
    return words->bytes + words->count * (int64_t)(3 * sizeof(uint32_t));
}

/* If `status` is TDB_ECORRUPT, add the tensor to the message. */
tdb_status tdb_words_blame(const tdb_descriptor *tensor, tdb_status status);

tdb_status tdb_words_verify(const tdb_descriptor *tensor, tdb_job *job);

/* words_index.c */

/* A code, or TDB_NO_WORD. */
tdb_status tdb_word_find(tdb_word_reader *reader, tdb_bytes word, int32_t *code);

/* Index reader->added, and give `next` the runs that result. */
tdb_status tdb_word_index_put(tdb_word_reader *reader, tdb_stored_words *next);

/* The same where those are all its words, keeping what it can of the runs that `next` has. */
tdb_status tdb_word_index_replace(tdb_word_reader *reader, tdb_stored_words *next);
tdb_status tdb_word_index_verify(tdb_word_reader *reader, tdb_job *job);
