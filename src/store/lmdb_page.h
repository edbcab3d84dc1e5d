/* The layout of LMDB 0.9's pages. LMDB trusts every byte of them, so we look at them first. */
#pragma once

#include "base/bytes.h"

enum { TDB_PAGE_HEADER = 16, TDB_NODE_HEADER = 8, TDB_LARGEST_PAGE = 32768, TDB_DEEPEST_TREE = 32 };
enum { TDB_HEADER_PAGES = 2 };
enum { TDB_LARGE_VALUE = 1 }; /* the flag of a node whose value has pages of its own */

#define TDB_NO_PAGE UINT64_MAX /* the root of an empty tree */
#define TDB_GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

typedef enum tdb_lmdb_page_kind {
    TDB_PAGE_BRANCH = 1,
    TDB_PAGE_LEAF = 2,
    TDB_PAGE_OVERFLOW = 4,
    TDB_PAGE_META = 8
} tdb_lmdb_page_kind;

static inline uint64_t tdb_lmdb_page_number(const uint8_t *page)
{
    return tdb_load_le(page, 8);
}

static inline unsigned tdb_lmdb_page_flags(const uint8_t *page)
{
    return (unsigned)tdb_load_le(page + 10, 2);
}

/* Two bytes that LMDB leaves zero. In a sealed copy they are the same on each branch and leaf, and
 * seldom those of another copy. */
static inline unsigned tdb_lmdb_page_stamp(const uint8_t *page)
{
    return (unsigned)tdb_load_le(page + 8, 2);
}

static inline void tdb_lmdb_page_set_stamp(uint8_t *page, uint64_t stamp)
{
    tdb_put_le(page + 8, stamp, 2);
}

/* Of a branch or a leaf. */
static inline size_t tdb_lmdb_page_nodes(const uint8_t *page)
{
    return (tdb_load_le(page + 12, 2) - TDB_PAGE_HEADER) / 2;
}

static inline size_t tdb_lmdb_page_room(const uint8_t *page)
{
    return tdb_load_le(page + 14, 2) - tdb_load_le(page + 12, 2);
}

/* Of the first page of a large value. */
static inline uint64_t tdb_lmdb_page_run(const uint8_t *page)
{
    return tdb_load_le(page + 12, 4);
}

/* Whether `page` starts a large value of `size` bytes at `number`, within the first `pages`. Its
 * run may be longer than it needs: LMDB does not shorten one that its transaction overwrites. */
bool tdb_lmdb_page_starts_value(const uint8_t *page, size_t page_size, uint64_t number, size_t size,
                                uint64_t pages);

/* A sum of page numbers that adds up: that of a set is the sum of those of its parts, however it is
 * cut. Other sets, or one with a page twice, have other sums. */
uint64_t tdb_page_sum(uint64_t first, uint64_t count);

typedef struct tdb_lmdb_page_node {
    tdb_bytes key;
    tdb_bytes value; /* in a leaf; data is NULL if it has pages of its own */
    uint64_t page;   /* the first of those, or a branch's child */
} tdb_lmdb_page_node;

/* Whether the nodes of a branch or leaf fill exactly the room that its header gives them, so that
 * none is lost or doubled, and its large values lie within the first `pages` of the file. */
bool tdb_lmdb_page_is_sound(const uint8_t *page, size_t size, tdb_lmdb_page_kind kind,
                            uint64_t pages);

static inline size_t tdb_lmdb_page_node_offset(const uint8_t *page, size_t index)
{
    return tdb_load_le(page + TDB_PAGE_HEADER + 2 * index, 2);
}

/* These two are for a page that is sound. */
static inline tdb_bytes tdb_lmdb_page_key(const uint8_t *page, size_t index)
{
    const uint8_t *node = page + tdb_lmdb_page_node_offset(page, index);
    return (tdb_bytes){node + TDB_NODE_HEADER, tdb_load_le(node + 6, 2)};
}

static inline tdb_lmdb_page_node tdb_lmdb_page_node_at(const uint8_t *page, size_t index)
{
    const tdb_bytes key = tdb_lmdb_page_key(page, index);
    const uint8_t *node = key.data - TDB_NODE_HEADER, *rest = key.data + key.size;
    if (tdb_lmdb_page_flags(page) == TDB_PAGE_BRANCH)
        return (tdb_lmdb_page_node){key, .page = tdb_load_le(node, 6)};
    if (tdb_load_le(node + 4, 2) == TDB_LARGE_VALUE)
        return (tdb_lmdb_page_node){key, {NULL, tdb_load_le(node, 4)}, tdb_load_le(rest, 8)};
    return (tdb_lmdb_page_node){key, {rest, tdb_load_le(node, 4)}};
}

/* The room that a node takes, with its entry in the page's table. */
static inline size_t tdb_lmdb_node_size(size_t key, size_t value)
{
    return 2 + (TDB_NODE_HEADER + key + value + 1) / 2 * 2;
}

/* Making pages. The caller sees that nodes fit, and come in order. */
void tdb_lmdb_page_start(uint8_t *page, size_t size, uint64_t number, tdb_lmdb_page_kind kind);
void tdb_lmdb_page_append(uint8_t *page, const tdb_lmdb_page_node *node);

/* Returns where the value goes. */
uint8_t *tdb_lmdb_page_start_value(uint8_t *page, uint64_t number, uint64_t run);

/* Point a node at another child, or at another first page of its large value. */
void tdb_lmdb_page_repoint(uint8_t *page, size_t index, uint64_t number);

static inline void tdb_lmdb_page_renumber(uint8_t *page, uint64_t number)
{
    tdb_put_le(page, number, 8);
}
