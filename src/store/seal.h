/* Sealed copies. Each is an LMDB file that is laid out for reading from afar: the headers, the
 * branches from the root down, the leaves, and only then the large values, all in the order of
 * their keys. It is written from front to back, so it needs no file to be made in. */
#pragma once

#include "store/internal.h"
#include "store/lmdb_page.h"

typedef struct tdb_seal {
    tdb_records *source;
    size_t page_size;
    tdb_meta meta;
    tdb_file_key meta_key;
    /* For each level from the leaves up, the first key of each page, as the file has it. */
    struct tdb_seal_level {
        tdb_bytes *items;
        size_t count, capacity;
    } levels[TDB_DEEPEST_TREE];
    uint64_t depth, index_pages, value_pages;
} tdb_seal;

/* Free it whether or not this succeeds. */
tdb_status tdb_seal_plan(tdb_seal *seal, tdb_records *source);
void tdb_seal_free(tdb_seal *seal);

static inline uint64_t tdb_seal_pages(const tdb_seal *seal)
{
    return TDB_HEADER_PAGES + seal->index_pages + seal->value_pages;
}

typedef tdb_status tdb_seal_sink(void *context, tdb_bytes bytes);
tdb_status tdb_seal_write(tdb_seal *seal, tdb_seal_sink *sink, void *context);
