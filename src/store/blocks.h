/* A tensor's records. Its values lie in blocks: chunks if it is dense, pages if it is sparse. Each
 * block is a payload record and a small summary record, which name each other, so that the loss of
 * either shows as damage and not as fill. */
#pragma once

#include "base/shape.h"
#include "kernel/kernel.h"
#include "store/keys.h"

typedef struct tdb_stored {
    tdb_view view;
    const char *name;
    uint64_t id;
    tdb_schema schema;
    atomic_int_fast64_t blocks, entries, bytes; /* kept up to date by the calls below */
} tdb_stored;

typedef struct tdb_head {
    bool found;
    int64_t at[TDB_MAX_RANK]; /* the coordinates in its key */
    uint64_t digest;          /* of the payload */
    uint64_t version;         /* when it was written; only tdb_head_seek() sets this */
    int64_t size;
    tdb_summary summary;
    /* The smallest and largest coordinate on each axis. A chunk counts from its own corner. */
    int64_t low[TDB_MAX_RANK], high[TDB_MAX_RANK];
} tdb_head;

tdb_status tdb_head_get(const tdb_stored *tensor, const int64_t *at, tdb_head *head);

/* `at` may be head->at. */
tdb_status tdb_head_seek(const tdb_stored *tensor, const int64_t *at, tdb_seek seek,
                         tdb_head *head);

/* Checked, unless `parts_will_do` and the codec checks the parts that it decodes. */
tdb_status tdb_block_payload(const tdb_stored *tensor, const tdb_head *head, bool parts_will_do,
                             tdb_bytes *payload);

/* Whether two heads of such a tensor say the same of their blocks, digests included. */
bool tdb_heads_agree(const tdb_schema *schema, const tdb_head *a, const tdb_head *b);

/* The caller sets at, summary, low and high, and `old` is what tdb_head_get() finds there. A block
 * with the very bytes of the old one is not put. Each key may be put or erased once per statement.
 */
tdb_status tdb_block_put(tdb_stored *tensor, const tdb_head *old, tdb_head *head,
                         tdb_bytes payload);
tdb_status tdb_block_erase(tdb_stored *tensor, const int64_t *at);

/* If `status` is TDB_ECORRUPT or TDB_EFORMAT, add the tensor and the place to the message. */
tdb_status tdb_block_blame(const tdb_stored *tensor, const int64_t *at, tdb_status status);
