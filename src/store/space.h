/* The room that the file takes on its disk. LMDB only ever makes a file longer, so the commits that
 * shorten it are our own: they move pages down, list the free ones anew and lower the last page.
 *
 *  1. Such a commit changes no row. It writes only to pages that are free under both headers, and
 *     is made only while no reader holds an older commit than the last.
 *  2. The file is never cut below the last page of the newer header, and what is cut off is free
 *     under the older one. It gets no holes, so using a free page again takes no room.
 *  3. While unpublished batches may have lengthened the file, the meta says how long it was. So
 *     whoever cleans up can give that back, and what commits have added stays.
 *  4. A reserve of blocks lies past the end of the lock file. Only an edit that leads to free pages
 *     may draw on it, and what that leaves is taken back at once.
 */
#pragma once

#include "store/internal.h"

/* shrink.c: for the writer. `header` and `meta` are those of the last commit. */

/* Whether the file is enough above the length of rule 3 to be worth some commits. */
bool tdb_has_swollen(const tdb_header *header, const tdb_meta *meta);

/* Whether it has, or a commit that failed has left pages at its end. Only a writer that has just
 * cleaned up is `patient` with readers, or a long one would delay each writer in turn. */
bool tdb_give_back_is_due(tdb_file *file, const tdb_header *header, const tdb_meta *meta,
                          bool patient);

/* The writer must hold no commit for these two. */
tdb_status tdb_give_back(tdb_file *file, const tdb_header *header, const tdb_meta *meta);
tdb_status tdb_compact_in_place(tdb_file *file, const tdb_header *header, tdb_job *job);

/* reserve.c */

/* Make it right for a file of so many bytes, as far as there is room. */
void tdb_reserve_fit(const tdb_file *file, uint64_t size);

/* False if there was nothing in it. */
bool tdb_reserve_release(const tdb_file *file);

/* As tdb_lmdb_edit(), but on a full disk it tries again with the reserve. */
tdb_status tdb_reserve_edit(tdb_file *file, tdb_edit_fn *edit, void *context);

/* free_pages.c: the free pages of the last commit, on the way to those of the next. */

enum { TDB_RUN_LENGTHS = 512 };

typedef struct tdb_free_pages {
    const tdb_file *file;
    uint64_t *bits;                  /* one for each of `pages`: it can be taken */
    uint64_t pages;                  /* that the last commit has */
    uint64_t end;                    /* above all that either commit uses */
    uint64_t count;                  /* of the bits that are set */
    tdb_numbers freed;               /* by the next commit */
    uint64_t spared_from, spared_to; /* these pages are only for what moves down */
    /* Where to start looking for a run of each length, for the two ways of taking one. */
    uint64_t lower_from[TDB_RUN_LENGTHS], any_from[TDB_RUN_LENGTHS];
} tdb_free_pages;

/* The commit must have been surveyed. Call tdb_free_pages_end() even after a failure. */
tdb_status tdb_free_pages_read(tdb_free_pages *f, const tdb_file *file, const tdb_header *header);
void tdb_free_pages_end(tdb_free_pages *f);

bool tdb_page_is_free(const tdb_free_pages *f, uint64_t number);

/* Take the lowest run of `count` pages: one that starts below `number`, or else TDB_NO_PAGE; or any
 * that is not spared, which may lengthen the file. */
uint64_t tdb_free_pages_take_lower(tdb_free_pages *f, uint64_t count, uint64_t number);
uint64_t tdb_free_pages_take(tdb_free_pages *f, uint64_t count);
tdb_status tdb_free_pages_add(tdb_free_pages *f, uint64_t first, uint64_t count);

/* The least number that the next commit may have, since its lists need that many keys. */
uint64_t tdb_free_pages_least_commit(const tdb_header *header);

/* Write the free tree of the commit `next`, and give that the fewest pages, down to `least`. */
tdb_status tdb_free_pages_write(tdb_free_pages *f, uint64_t least, tdb_header *next);

/* relocate.c */

/* What starts on a page from `from` up to `to` moves, if there is a lower place for it. */
typedef struct tdb_move {
    uint64_t from, to;
    bool values;   /* large ones too, which takes a look at every leaf */
    bool anywhere; /* and not only down */
    bool merges;   /* and leaves near those become one if they fit in a page */
    uint64_t least_pages;
    tdb_job *job; /* may be NULL */
} tdb_move;

/* Commit that move, and cut off the free pages at the end of the file. `header` is the last commit,
 * before and after, and `f` has been read from it. `moved` says whether anything did. */
tdb_status tdb_relocate(tdb_file *file, tdb_header *header, tdb_free_pages *f, const tdb_move *move,
                        bool *moved);

/* Whether the file goes on past its last page, and making it not. */
bool tdb_is_overlong(const tdb_file *file, const tdb_header *header);
tdb_status tdb_cut_to_length(const tdb_file *file, const tdb_header *header);
