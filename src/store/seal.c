/* The rows are gone through three times: to count pages, to write leaves, and to write values. */
#include "store/seal.h"

#include "store/sieve.h"
#include "store/tidy.h"

typedef struct writing {
    tdb_seal *seal;
    tdb_seal_sink *sink; /* NULL while pages are counted */
    void *context;
    uint64_t number, next_value; /* of the page that is being filled, and of a large value */
    uint8_t page[TDB_LARGEST_PAGE];
} writing;

typedef tdb_status row_fn(writing *w, const tdb_row *row);

static tdb_status each_row(writing *w, const char *stage, row_fn *visit)
{
    tdb_sieve sieve;
    tdb_kept_row kept;
    tdb_status status = tdb_sieve_open(&sieve, w->seal->source);
    while (!status && !(status = tdb_sieve_next(&sieve, &kept)) && kept.row.found &&
           !(status = tdb_sieve_report(&sieve, stage)))
        status = visit(w, &kept.row);
    tdb_sieve_close(&sieve);
    return status;
}

static void start_page(writing *w, tdb_lmdb_page_kind kind)
{
    tdb_lmdb_page_start(w->page, w->seal->page_size, w->number++, kind);
    tdb_lmdb_page_set_stamp(w->page, w->seal->meta.identity);
}

static tdb_status send_page(writing *w)
{
    return w->sink ? w->sink(w->context, (tdb_bytes){w->page, w->seal->page_size}) : TDB_OK;
}

/* ---- Leaves ---- */

static tdb_row with_key_check(const tdb_row *row)
{
    return (tdb_row){true, {row->key.data, row->key.size + TDB_KEY_CHECK_SIZE}, row->stored};
}

/* That its value has to itself. */
static uint64_t pages_of(const tdb_seal *seal, const tdb_row *row)
{
    const tdb_row whole = with_key_check(row);
    return tdb_row_is_large(&whole) ? (TDB_PAGE_HEADER + row->stored.size - 1) / seal->page_size + 1
                                    : 0;
}

static tdb_status add_node(writing *w, const tdb_lmdb_page_node *node)
{
    const size_t size = tdb_lmdb_node_size(node->key.size, node->value.data ? node->value.size : 8);
    if (size > tdb_lmdb_page_room(w->page)) {
        TDB_TRY(send_page(w));
        start_page(w, TDB_PAGE_LEAF);
    }
    if (!w->sink && !tdb_lmdb_page_nodes(w->page) && !TDB_LIST_PUSH(&w->seal->levels[0], node->key))
        return TDB_ENOMEM;
    tdb_lmdb_page_append(w->page, node);
    return TDB_OK;
}

static tdb_status add_row(writing *w, const tdb_row *row)
{
    const uint64_t pages = pages_of(w->seal, row);
    const tdb_lmdb_page_node node = {with_key_check(row).key,
                                     {pages ? NULL : row->stored.data, row->stored.size},
                                     w->next_value};
    w->next_value += pages;
    w->seal->meta.entries += !w->sink;
    return add_node(w, &node);
}

/* The store's header sorts before all the rows that a sealed copy has. */
static tdb_status make_leaves(writing *w)
{
    tdb_meta_row meta;
    tdb_meta_encode(&w->seal->meta, &meta);
    const tdb_bytes key = tdb_key_with_check(&w->seal->meta_key, meta.key);
    start_page(w, TDB_PAGE_LEAF);
    TDB_TRY(add_node(w, &(tdb_lmdb_page_node){key, {meta.stored, sizeof meta.stored}}));
    TDB_TRY(each_row(w, "indexing", add_row));
    return send_page(w);
}

/* ---- Branches ---- */

/* Where the children end of the branch that starts with `first`. None is left with only one. */
static size_t end_of_branch(const tdb_seal *seal, const struct tdb_seal_level *below, size_t first)
{
    size_t end = first + 1;
    for (size_t used = TDB_PAGE_HEADER + tdb_lmdb_node_size(0, 0); end < below->count; end++)
        if ((used += tdb_lmdb_node_size(below->items[end].size, 0)) > seal->page_size)
            break;
    return end - (end + 1 == below->count);
}

static tdb_status plan_branches(tdb_seal *seal)
{
    struct tdb_seal_level *level = seal->levels;
    for (seal->index_pages = level->count; level->count > 1; level++) {
        for (size_t first = 0; first < level->count; first = end_of_branch(seal, level, first))
            if (!TDB_LIST_PUSH(&level[1], level->items[first]))
                return TDB_ENOMEM;
        seal->index_pages += level[1].count;
    }
    seal->depth = (uint64_t)(level - seal->levels) + 1;
    return TDB_OK;
}

static tdb_status write_branches(writing *w, const struct tdb_seal_level *below)
{
    const uint64_t first_child = w->number + below[1].count;
    for (size_t first = 0, end; first < below->count; first = end) {
        end = end_of_branch(w->seal, below, first);
        start_page(w, TDB_PAGE_BRANCH);
        for (size_t child = first; child < end; child++) {
            const tdb_bytes key = {below->items[child].data,
                                   child == first ? 0 : below->items[child].size};
            tdb_lmdb_page_append(w->page, &(tdb_lmdb_page_node){key, .page = first_child + child});
        }
        TDB_TRY(send_page(w));
    }
    return TDB_OK;
}

/* ---- The whole ---- */

/* Damage is not passed on. */
static tdb_status write_value(writing *w, const tdb_row *row)
{
    static const uint8_t zeros[TDB_LARGEST_PAGE];
    tdb_bytes value;
    TDB_TRY(tdb_checked_value(row->key, row->stored, &value, NULL));
    const uint64_t pages = pages_of(w->seal, row);
    if (!pages)
        return TDB_OK;
    tdb_lmdb_page_start_value(w->page, w->number, pages);
    w->number += pages;
    TDB_TRY(w->sink(w->context, (tdb_bytes){w->page, TDB_PAGE_HEADER}));
    TDB_TRY(w->sink(w->context, row->stored));
    return w->sink(w->context, (tdb_bytes){zeros, pages * w->seal->page_size - TDB_PAGE_HEADER -
                                                      row->stored.size});
}

/* As if one commit had filled an empty file. */
static tdb_status write_headers(writing *w)
{
    const tdb_seal *seal = w->seal;
    const tdb_tree empty = {.root = TDB_NO_PAGE};
    const tdb_tree rows = {.root = TDB_HEADER_PAGES,
                           .depth = seal->depth,
                           .pages = seal->index_pages + seal->value_pages,
                           .entries = seal->meta.entries + 1,
                           .branches = seal->index_pages - seal->levels[0].count,
                           .leaves = seal->levels[0].count};
    for (; w->number < TDB_HEADER_PAGES; w->number++) {
        const uint64_t pages = w->number ? tdb_seal_pages(seal) : TDB_HEADER_PAGES;
        tdb_header_encode(
            &(tdb_header){seal->page_size, w->number, pages, empty, w->number ? rows : empty},
            w->page);
        TDB_TRY(send_page(w));
    }
    return TDB_OK;
}

tdb_status tdb_seal_plan(tdb_seal *seal, tdb_records *source)
{
    const tdb_meta *from = &source->meta;
    *seal = (tdb_seal){source, source->file->page_size,
                       .meta = {.published = from->published,
                                .last_id = from->last_id,
                                .snapshots = from->snapshots,
                                .sealed = true}};
    writing w = {seal};
    TDB_TRY(tdb_new_identity(&seal->meta.identity));
    TDB_TRY(make_leaves(&w));
    TDB_TRY(plan_branches(seal));
    seal->value_pages = w.next_value;
    seal->meta.large_values = tdb_page_sum(TDB_HEADER_PAGES + seal->index_pages, seal->value_pages);
    return TDB_OK;
}

tdb_status tdb_seal_write(tdb_seal *seal, tdb_seal_sink *sink, void *context)
{
    writing w = {seal, sink, context, .next_value = TDB_HEADER_PAGES + seal->index_pages};
    TDB_TRY(write_headers(&w));
    for (uint64_t level = seal->depth - 1; level--;)
        TDB_TRY(write_branches(&w, &seal->levels[level]));
    TDB_TRY(make_leaves(&w));
    return each_row(&w, "copying", write_value);
}

void tdb_seal_free(tdb_seal *seal)
{
    for (size_t level = 0; level < TDB_COUNT_OF(seal->levels); level++)
        tdb_free(seal->levels[level].items);
}
