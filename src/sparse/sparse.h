/* Sparse tensors: entries in row-major order, cut into pages.
 *
 *  1. A page's key is a lower bound of its entries, and above every entry of the page before.
 *  2. No page is empty, and no entry has the bits of the fill value.
 *  3. A page's summary has the bounding box of its entries.
 */
#pragma once

#include "sparse/sorted.h"
#include "store/blocks.h"

/* page_read.c */

/* The entries in [low, high) that lie on an ascending region. */
typedef struct tdb_wanted {
    const tdb_region *region;
    const int64_t *low, *high;
} tdb_wanted;

/* Add the wanted entries of a page, and perhaps some others, to `columns`, which have room for all.
 * If those were empty they may then start further on. NULL wants all, with every checksum. */
tdb_status tdb_page_load(const tdb_stored *tensor, const tdb_head *head, const tdb_wanted *wanted,
                         tdb_columns *columns);

/* That what lets a read skip parts of a page is true of all its entries. Takes scratch. */
tdb_status tdb_page_verify_index(const tdb_stored *tensor, const tdb_head *head,
                                 const tdb_columns *all);

/* How many wanted entries it has, at most, judged by the first axis. */
tdb_status tdb_page_count(const tdb_stored *tensor, const tdb_head *head, const tdb_wanted *wanted,
                          int64_t *count);

/* page.c */
tdb_status tdb_page_store(tdb_stored *tensor, const int64_t *key, const tdb_columns *columns);

typedef enum tdb_overlap { TDB_OVERLAP_NONE, TDB_OVERLAP_SOME, TDB_OVERLAP_ALL } tdb_overlap;

/* How much of a page may lie on an ascending region, judged by its bounding box. */
tdb_overlap tdb_page_overlap(const tdb_head *head, const tdb_region *region);

/* The page that holds `cell` if any does, or else the first one after it. */
tdb_status tdb_page_from(const tdb_stored *tensor, const int64_t *cell, tdb_head *head);

/* scan.c: the entries that lie on an ascending region, and some others of their pages, in the
 * tensor's own coordinates. Both arguments are borrowed; free `sorted.cuts` whether or not opening
 * succeeds. */
typedef struct tdb_scan {
    tdb_sorted sorted;
    const tdb_stored *tensor;
    const tdb_region *region;
    int64_t pages, skipped, entries; /* that it reads; pages between that it does not */
    tdb_summary summary;             /* of the entries of those pages */
} tdb_scan;

tdb_status tdb_scan_open(tdb_scan *scan, const tdb_stored *tensor, const tdb_region *region);

/* Of a store on a server: the entries in [low, high) will surely be read. */
tdb_status tdb_scan_expect(const tdb_scan *scan, const int64_t *low, const int64_t *high);

/* The same without a look at any page, so with no cuts or counts: for reads of small ranges. */
void tdb_scan_init(tdb_scan *scan, const tdb_stored *tensor, const tdb_region *region);

/* Visit the pages whose keys say that they may hold cells of the region in [low, high). */
typedef tdb_status tdb_page_fn(void *context, const tdb_head *head, tdb_overlap overlap);
tdb_status tdb_scan_pages(const tdb_scan *scan, const int64_t *low, const int64_t *high,
                          tdb_page_fn *visit, void *context);

/* The value of one cell. */
tdb_status tdb_sparse_get(const tdb_stored *tensor, const int64_t *cell, void *value);

/* write.c */
typedef struct tdb_clearing {
    const tdb_region *region; /* ascending and not empty, or NULL for no cells */
    bool outside;             /* clear all that is not on it instead */
} tdb_clearing;

/* Drop the entries that `clearing` names, and then write those of `edits`, which may be NULL. One
 * with the fill value deletes. Only the pages that change are written. */
tdb_status tdb_sparse_write(tdb_stored *tensor, tdb_job *job, tdb_clearing clearing,
                            const tdb_sorted *edits);

/* Leave it with just the entries of `edits`. Those that it has lie within `old_shape`. */
tdb_status tdb_sparse_replace(tdb_stored *tensor, tdb_job *job, const int64_t *old_shape,
                              const tdb_sorted *edits);

/* Drop the first `count` slices along an axis. Only the pages with entries there are written. */
tdb_status tdb_sparse_trim(tdb_stored *tensor, int axis, int64_t count, tdb_job *job);
