/* Which codes of a text tensor stand for another word than they did. */
#include "txn/words.h"
#include "expr/text.h"
#include "ops/diff/compare.h"

static bool have_one_id(const tdb_comparison *c)
{
    return c->stored[TDB_OLD]->id == c->stored[TDB_NEW]->id;
}

/* The first code of the old page that ends with `last`. */
static tdb_status find_page(const tdb_comparison *c, int32_t last, int64_t *first, bool *shared)
{
    int64_t first_now;
    uint64_t versions[2];
    TDB_TRY(tdb_word_page_find(&c->tensors[TDB_OLD]->now, last, first, &versions[TDB_OLD]));
    if (*first < 0)
        return TDB_DAMAGED("a page is missing");
    TDB_TRY(tdb_word_page_find(&c->tensors[TDB_NEW]->now, (int32_t)*first, &first_now,
                               &versions[TDB_NEW]));
    *shared = have_one_id(c) && first_now == *first && versions[TDB_OLD] == versions[TDB_NEW];
    return TDB_OK;
}

static tdb_status note_if_moved(tdb_comparison *c, tdb_word_reader readers[2], int32_t code,
                                tdb_words *moved)
{
    tdb_recoding *r = &c->recoding;
    tdb_bytes old, now = {0};
    TDB_TRY(tdb_word_read(&readers[TDB_OLD], code, &old));
    if (code < readers[TDB_NEW].tensor->words.count)
        TDB_TRY(tdb_word_read(&readers[TDB_NEW], code, &now));
    if (now.data && !tdb_bytes_compare(old, now))
        return TDB_OK;
    const size_t used = (size_t)r->count * sizeof code;
    TDB_TRY(tdb_spill_reserve(c->job, &r->moved, used, used + sizeof code));
    ((int32_t *)r->moved.data)[r->count++] = code;
    return tdb_words_push(moved, old);
}

/* Backwards, since a page's key says where it starts and not where it ends. */
static tdb_status find_moved(tdb_comparison *c, tdb_words *moved)
{
    tdb_word_reader readers[2] = {{&c->tensors[TDB_OLD]->now}, {&c->tensors[TDB_NEW]->now}};
    for (int64_t end = c->recoding.words, first; end > 0; end = first) {
        bool shared;
        TDB_TRY(find_page(c, (int32_t)end - 1, &first, &shared));
        for (int64_t code = end - 1; !shared && code >= first; code--)
            TDB_TRY(note_if_moved(c, readers, (int32_t)code, moved));
        TDB_TRY(tdb_job_report(c->job, "comparing", 0, 0));
    }
    return TDB_OK;
}

static tdb_status make_table(tdb_comparison *c, tdb_words *moved, tdb_spill *codes)
{
    tdb_recoding *r = &c->recoding;
    TDB_TRY(tdb_spill_create(c->job, r->count * (int64_t)sizeof(int32_t), codes));
    TDB_TRY(tdb_spill_create(c->job, r->words * (int64_t)sizeof(int32_t), &r->table));
    tdb_dictionary *now = tdb_dictionary_of(c->tensors[TDB_NEW]);
    const tdb_status status =
        now ? tdb_dictionary_match(now, moved, (int32_t *)codes->data) : TDB_ENOMEM;
    tdb_dictionary_release(now);
    TDB_TRY(status);
    int32_t *table = (int32_t *)r->table.data;
    for (int32_t code = 0; code < r->words; code++)
        table[code] = code;
    for (int32_t i = 0; i < r->count; i++)
        table[((const int32_t *)r->moved.data)[i]] = ((const int32_t *)codes->data)[i];
    return TDB_OK;
}

tdb_status tdb_compare_words(tdb_comparison *c)
{
    const tdb_descriptor *old = &c->tensors[TDB_OLD]->now;
    tdb_words moved = {c->job};
    tdb_spill codes = {0};
    c->recoding.words = old->words.count;
    tdb_status status = tdb_words_blame(old, find_moved(c, &moved));
    if (!status && moved.count)
        status = make_table(c, &moved, &codes);
    tdb_spill_free(&codes);
    tdb_words_free(&moved);
    return status;
}

static bool any_moved(const tdb_recoding *r, int32_t least, int32_t most)
{
    const int32_t *moved = (const int32_t *)r->moved.data;
    int32_t above = 0;
    for (int32_t end = r->count; above < end;) {
        const int32_t middle = above + (end - above) / 2;
        if (moved[middle] > most)
            above = middle + 1;
        else
            end = middle;
    }
    return above < r->count && moved[above] >= least;
}

bool tdb_block_is_shared(const tdb_comparison *c, const tdb_head *old, const tdb_head *now)
{
    return have_one_id(c) && old->version == now->version &&
           !any_moved(&c->recoding, old->summary.min.i32, old->summary.max.i32);
}
