/* Bentley and Sedgewick's multikey quicksort, on eight bytes at a time that lie beside each code.
 * It needs no second array, and sweeps the one that it has, which may be a file. */
#include "base/error.h"
#include "base/shape.h"
#include "base/table.h"
#include "base/words.h"

enum { FEW = 16, WORTH_REPORTING = 1 << 20 };

typedef struct item {
    uint64_t key;
    int64_t code;
} item;

/* Items whose words agree in their first `depth` bytes. */
typedef struct range {
    item *items;
    size_t count, depth;
} range;

static tdb_bytes rest_of(const tdb_words *words, const item *i, size_t depth)
{
    tdb_bytes word = tdb_word(words, (int32_t)i->code);
    tdb_take_bytes(&word, tdb_min_size(depth, word.size));
    return word;
}

/* Distinct words without NUL differ in some key, though the short ones are padded. */
static void load_keys(const tdb_words *words, range r)
{
    for (item *i = r.items; i < r.items + r.count; i++) {
        const tdb_bytes rest = rest_of(words, i, r.depth);
        i->key = __builtin_bswap64(rest.size >= 8 ? tdb_load_le(rest.data, 8)
                                                  : tdb_load_le(rest.data, rest.size));
    }
}

static bool precedes(const tdb_words *words, const item *a, const item *b, size_t depth)
{
    return a->key != b->key
               ? a->key < b->key
               : tdb_bytes_compare(rest_of(words, a, depth), rest_of(words, b, depth)) < 0;
}

static void sort_few(const tdb_words *words, range r)
{
    for (size_t done = 1; done < r.count; done++) {
        const item next = r.items[done];
        size_t at = done;
        for (; at && precedes(words, &next, &r.items[at - 1], r.depth); at--)
            r.items[at] = r.items[at - 1];
        r.items[at] = next;
    }
}

/* Move the keys below `limit` to the front, without a branch, and count them. */
static size_t partition(item *items, size_t count, uint64_t limit)
{
    size_t below = 0;
    for (size_t at = 0; at < count; at++) {
        const item next = items[at];
        items[at] = items[below];
        items[below] = next;
        below += next.key < limit;
    }
    return below;
}

/* Keys that equal a pivot are set apart only once they are the least. No UTF-8 has the byte 0xff,
 * so pivot + 1 cannot wrap. Only the smaller parts recurse. */
static tdb_status sort(const tdb_words *words, range r)
{
    while (r.count > FEW) {
        if (r.count > WORTH_REPORTING)
            TDB_TRY(tdb_job_report(words->job, "sorting", 0, 0));
        const uint64_t pivot = r.items[tdb_hash(&r.count, sizeof r.count, r.depth) % r.count].key;
        const size_t below = partition(r.items, r.count, pivot);
        const size_t equal = below ? 0 : partition(r.items, r.count, pivot + 1);
        range parts[3] = {{r.items, below, r.depth},
                          {r.items + below, pivot ? equal : 0, r.depth + 8},
                          {r.items + below + equal, r.count - below - equal, r.depth}};
        if (equal > 1)
            load_keys(words, parts[1]);
        r = parts[0];
        for (int i = 1; i < 3; i++) {
            const bool is_larger = parts[i].count > r.count;
            TDB_TRY(sort(words, is_larger ? r : parts[i]));
            r = is_larger ? parts[i] : r;
        }
    }
    sort_few(words, r);
    return TDB_OK;
}

tdb_status tdb_words_sort(const tdb_words *words, tdb_spill *codes)
{
    tdb_spill room;
    TDB_TRY(tdb_spill_create(words->job, words->count * (int64_t)sizeof(item), &room));
    const range all = {(item *)room.data, (size_t)words->count, 0};
    for (int32_t code = 0; code < words->count; code++)
        all.items[code].code = code;
    load_keys(words, all);
    tdb_status status = sort(words, all);
    if (!status)
        status = tdb_spill_create(words->job, words->count * (int64_t)sizeof(int32_t), codes);
    for (size_t at = 0; !status && at < all.count; at++)
        ((int32_t *)codes->data)[at] = (int32_t)all.items[at].code;
    tdb_spill_free(&room);
    return status;
}
