/* A box of a tensor, encoded by one process for another to put.
 *
 *  1. It has a piece for each chunk that the box meets, in the order of their grid. A piece that is
 *     a whole chunk has the very payload and summary that the writer would have made.
 *  2. All of it is checked before anything is put.
 *  3. Every version begins and ends it alike, so that each can tell another's from damage.
 *
 *     magic, format (1 byte), the library's version and a NUL
 *     the form, without its corner; the box
 *     for each piece: the payload's size (4), which is 0 for all fill; else a summary, the payload
 *     a checksum of all that (8) */
#pragma once

#include "base/job.h"
#include "dense/dense.h"

typedef struct tdb_parcel {
    tdb_region region;
    double scale_factor, add_offset;
    tdb_bytes pieces;
} tdb_parcel;

typedef struct tdb_piece {
    tdb_summary summary;
    tdb_bytes payload;
} tdb_piece;

/* parcel_form.c */

static inline bool tdb_takes_parcels(const tdb_schema *schema)
{
    return !schema->sparse && schema->dtype != TDB_STR;
}

tdb_status tdb_check_takes_parcels(const tdb_schema *schema);
void tdb_form_of_stored(const tdb_stored *tensor, tdb_parcel_form *form);

/* Check a form, and make a tensor of it that has no records. */
tdb_status tdb_form_to_stored(const tdb_parcel_form *form, tdb_stored *tensor);

/* The name of a part in which their chunks' bytes or places differ, or NULL. */
const char *tdb_forms_differ(const tdb_stored *a, const tdb_stored *b);

/* parcel.c */

/* Refuse all but a sound parcel for this tensor, which begins at corner + start. */
tdb_status tdb_parcel_open(tdb_bytes in, const tdb_stored *tensor, const int64_t *corner,
                           const int64_t *start, tdb_parcel *parcel);

/* All but the summary's count of cells. */
void tdb_piece_take(tdb_bytes *in, tdb_piece *piece);
tdb_status tdb_refuse_damaged_parcel(void);

/* parcel_write.c */
tdb_status tdb_parcel_write(tdb_stored *tensor, const tdb_parcel *parcel, tdb_job *job);
