/* The layout of LMDB 0.9's pages. LMDB trusts every byte of them, so we look at them first. */
#pragma once

#include "base/bytes.h"

enum { TDB_PAGE_HEADER = 16, TDB_NODE_HEADER = 8, TDB_LARGEST_PAGE = 32768, TDB_DEEPEST_TREE = 32 };

typedef enum tdb_page_kind {
    TDB_PAGE_BRANCH = 1,
    TDB_PAGE_LEAF = 2,
    TDB_PAGE_OVERFLOW = 4
} tdb_page_kind;

static inline uint64_t tdb_page_number(const uint8_t *page)
{
    return tdb_load_le(page, 8);
}

static inline unsigned tdb_page_flags(const uint8_t *page)
{
    return (unsigned)tdb_load_le(page + 10, 2);
}

/* Of a branch or a leaf. */
static inline size_t tdb_page_nodes(const uint8_t *page)
{
    return (tdb_load_le(page + 12, 2) - TDB_PAGE_HEADER) / 2;
}

/* Of the first page of a large value. */
static inline uint64_t tdb_page_run(const uint8_t *page)
{
    return tdb_load_le(page + 12, 4);
}

typedef struct tdb_page_node {
    tdb_bytes key;
    tdb_bytes value; /* in a leaf; data is NULL if it has pages of its own */
    uint64_t page;   /* the first of those, or a branch's child */
} tdb_page_node;

/* Whether the nodes of a branch or leaf fill exactly the room that its header gives them, so that
 * none is lost or doubled, and its large values lie within the first `pages` of the file. */
bool tdb_page_is_sound(const uint8_t *page, size_t size, tdb_page_kind kind, uint64_t pages);

/* For a page that is sound. */
tdb_page_node tdb_page_node_at(const uint8_t *page, size_t index);
