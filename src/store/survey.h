/* Walks over LMDB's two trees that trust nothing.
 *
 *  1. Every page of a sound file is in exactly one of three places: the main tree, the tree that
 *     lists free pages, or those lists.
 *  2. So their tdb_page_sum()s add up to that of the file. The meta keeps the sum of the
 *     main tree's large values, so the rule can be checked without reading a leaf of that tree.
 *  3. A process checks the rule before its first commit, and so vouches for its commits. Only the
 *     first commit that a reader meets can be one that nobody has vouched for.
 */
#pragma once

#include "store/store.h"

typedef struct tdb_header tdb_header;
typedef struct tdb_btree tdb_btree;

/* What a process has learned of a file. All zero is nothing; free `freed` with tdb_free(). */
typedef struct tdb_findings {
    atomic_uint_fast64_t pages; /* that the file was last found long enough for */

    atomic_bool has_read; /* set under the file's mutex, after the next three */
    uint64_t first_commit, first_pages;
    uint8_t *freed; /* which of those pages were free then; NULL if the list is damaged */

    uint64_t edits_vouched; /* how many more, before the writer checks again */
} tdb_findings;

/* Fail if the file lacks a page that is in use. Nobody may be writing. */
tdb_status tdb_survey_length(const tdb_file *file, const tdb_header *header);

/* Make the main tree of a commit, whose pages must be safe from reuse, ready for searches. */
tdb_status tdb_survey_for_reading(tdb_file *file, const tdb_header *header, tdb_btree *tree);

/* Check rule 1 before an edit, if that is due. If the meta's sum of `large_values` is wrong, as it
 * is in format 1, this reads every leaf and corrects it. */
tdb_status tdb_survey_for_writing(tdb_file *file, const tdb_header *header, uint64_t *large_values);

/* Check rule 1 by rule 2. `reads` gets the number of pages that it took. */
tdb_status tdb_survey_branches(const tdb_file *file, const tdb_header *header,
                               uint64_t large_values, uint64_t *reads);

/* Check every page. `job` may be NULL. Without `faults`, stop at the first. */
tdb_status tdb_survey_all(const tdb_file *file, const tdb_header *header, tdb_job *job,
                          tdb_faults *faults, uint64_t *large_values);
