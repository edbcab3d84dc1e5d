#include "store/lmdb_page.h"

static uint64_t scramble(uint64_t offset)
{
    uint64_t mixed = offset * TDB_GOLDEN_RATIO;
    return mixed ^ mixed >> 29;
}

bool tdb_lmdb_page_is_sound(const uint8_t *page, size_t size, tdb_lmdb_page_kind kind,
                            uint64_t pages)
{
    const size_t lower = tdb_load_le(page + 12, 2), upper = tdb_load_le(page + 14, 2);
    if (tdb_lmdb_page_flags(page) != kind || lower <= TDB_PAGE_HEADER || lower % 2 ||
        lower > upper || upper > size)
        return false;
    /* Nodes lie in any order. If each ends where another starts, these terms cancel. */
    uint64_t gaps = scramble(size) - scramble(upper);
    for (size_t index = 0; index < tdb_lmdb_page_nodes(page); index++) {
        size_t start = tdb_lmdb_page_node_offset(page, index);
        if (start < upper || start + TDB_NODE_HEADER > size)
            return false;
        size_t value = kind == TDB_PAGE_LEAF ? tdb_load_le(page + start, 4) : 0;
        size_t flags = kind == TDB_PAGE_LEAF ? tdb_load_le(page + start + 4, 2) : 0;
        size_t end =
            start + TDB_NODE_HEADER + tdb_load_le(page + start + 6, 2) + (flags ? 8 : value);
        if (end > size || flags > TDB_LARGE_VALUE)
            return false;
        uint64_t first = flags ? tdb_load_le(page + end - 8, 8) : 0;
        if (flags && (first >= pages || TDB_PAGE_HEADER + value > (pages - first) * size))
            return false;
        gaps += scramble(start) - scramble(end + end % 2);
    }
    return gaps == 0;
}

bool tdb_lmdb_page_starts_value(const uint8_t *page, size_t page_size, uint64_t number, size_t size,
                                uint64_t pages)
{
    const uint64_t run = tdb_lmdb_page_run(page);
    return tdb_lmdb_page_number(page) == number && tdb_lmdb_page_flags(page) == TDB_PAGE_OVERFLOW &&
           TDB_PAGE_HEADER + size <= run * page_size && number + run <= pages;
}

/* Each page stands for the difference of two hashes, so all but the ends of a run cancel. */
uint64_t tdb_page_sum(uint64_t first, uint64_t count)
{
    return scramble(scramble(first + count)) - scramble(scramble(first));
}

static uint8_t *put_kind(uint8_t *page, uint64_t number, tdb_lmdb_page_kind kind)
{
    return tdb_put_le(tdb_put_le(tdb_put_le(page, number, 8), 0, 2), kind, 2);
}

void tdb_lmdb_page_start(uint8_t *page, size_t size, uint64_t number, tdb_lmdb_page_kind kind)
{
    memset(page, 0, size);
    tdb_put_le(tdb_put_le(put_kind(page, number, kind), TDB_PAGE_HEADER, 2), size, 2);
}

uint8_t *tdb_lmdb_page_start_value(uint8_t *page, uint64_t number, uint64_t run)
{
    return tdb_put_le(put_kind(page, number, TDB_PAGE_OVERFLOW), run, 4);
}

void tdb_lmdb_page_append(uint8_t *page, const tdb_lmdb_page_node *node)
{
    const bool is_leaf = tdb_lmdb_page_flags(page) == TDB_PAGE_LEAF;
    const size_t value = !is_leaf ? 0 : node->value.data ? node->value.size : 8;
    const size_t size = TDB_NODE_HEADER + node->key.size + value, index = tdb_lmdb_page_nodes(page);
    const size_t start = tdb_load_le(page + 14, 2) - size - size % 2;
    tdb_put_le(page + TDB_PAGE_HEADER + 2 * index, start, 2);
    tdb_put_le(tdb_put_le(page + 12, TDB_PAGE_HEADER + 2 * (index + 1), 2), start, 2);
    uint8_t *at = tdb_put_le(page + start, node->value.size, 4);
    at = tdb_put_le(tdb_put_le(at, node->value.data ? 0 : TDB_LARGE_VALUE, 2), node->key.size, 2);
    at = tdb_put(at, node->key.data, node->key.size);
    if (node->value.data)
        tdb_put(at, node->value.data, value);
    else
        tdb_lmdb_page_repoint(page, index, node->page);
}

void tdb_lmdb_page_repoint(uint8_t *page, size_t index, uint64_t number)
{
    uint8_t *node = page + tdb_lmdb_page_node_offset(page, index);
    if (tdb_lmdb_page_flags(page) == TDB_PAGE_BRANCH)
        tdb_put_le(node, number, 6);
    else
        tdb_put_le(node + TDB_NODE_HEADER + tdb_lmdb_page_key(page, index).size, number, 8);
}
