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
