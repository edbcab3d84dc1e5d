/* A tensor's records. Its values lie in blocks: chunks if it is dense, pages if it is sparse. Each
 * block is a payload record and a small summary record, which name each other, so that the loss of
 * either shows as damage and not as fill. */
#pragma once

#include "base/shape.h"
#include "kernel/kernel.h"
#include "store/keys.h"

/* The slices of a dense tensor from `start` on, which have chunks of their own: dense/dense.h. */
typedef struct tdb_tail {
    bool open;
    int axis;
    int64_t start;
    int64_t chunks[TDB_MAX_RANK];
} tdb_tail;

/* Added to the first number of the place of each of those. */
#define TDB_TAIL_MARK TDB_MAX_LENGTH

typedef struct tdb_stored {
    tdb_view view;
    const char *name;
    uint64_t id;
    tdb_schema schema;
    atomic_int_fast64_t blocks, entries, bytes; /* kept up to date by the calls below */
    /* The slices that have been trimmed off each axis. Keys count them, so that none changes. */
    int64_t origin[TDB_MAX_RANK];
    tdb_tail tail;
    /* Whether its floats may be integers times a scale; and, in memory only, scales that writes
     * should try. See txn/scales.h. */
    bool scaled;
    struct tdb_scales *scales;
} tdb_stored;

static inline bool tdb_is_trimmed(const tdb_stored *tensor)
{
    return !tdb_shape_equal(tensor->schema.rank, tensor->origin, (int64_t[TDB_MAX_RANK]){0});
}

static inline bool tdb_in_tail(const tdb_stored *tensor, const int64_t *at)
{
    return tensor->tail.open && at[0] >= TDB_TAIL_MARK;
}

/* The first index of the tail or of the body. */
static inline int64_t tdb_zone_start(const tdb_stored *tensor, bool in_tail, int axis)
{
    return in_tail && axis == tensor->tail.axis ? tensor->tail.start : 0;
}

static inline const int64_t *tdb_chunk_lengths(const tdb_stored *tensor, const int64_t *at)
{
    return tdb_in_tail(tensor, at) ? tensor->tail.chunks : tensor->schema.chunks;
}

/* The index at which a chunk's place starts, which a trim may have made negative. */
static inline int64_t tdb_chunk_corner(const tdb_stored *tensor, const int64_t *at, int axis)
{
    const int64_t place = axis == 0 && tdb_in_tail(tensor, at) ? at[0] - TDB_TAIL_MARK : at[axis];
    const int64_t corner = tdb_times(place, tdb_chunk_lengths(tensor, at)[axis]);
    return (place < 0 ? TDB_MAX_LENGTH : tdb_min(corner, TDB_MAX_LENGTH)) - tensor->origin[axis];
}

typedef struct tdb_head {
    bool found;
    int64_t at[TDB_MAX_RANK]; /* a chunk's place in the grid, or the cell that a page's key is */
    uint64_t digest;          /* of the payload */
    uint64_t version;         /* that it was written in */
    int64_t size;
    tdb_summary summary;
    /* The smallest and largest coordinate on each axis. A chunk counts from its own corner. */
    int64_t low[TDB_MAX_RANK], high[TDB_MAX_RANK];
} tdb_head;

tdb_bytes tdb_block_key(const tdb_stored *tensor, tdb_key_kind kind, const int64_t *at,
                        tdb_key *key);

/* The `at` of a block whose key this is. */
void tdb_block_place(const tdb_stored *tensor, tdb_bytes key, int64_t *at);

tdb_status tdb_head_get(const tdb_stored *tensor, const int64_t *at, tdb_head *head);

/* `at` may be head->at. */
tdb_status tdb_head_seek(const tdb_stored *tensor, const int64_t *at, tdb_seek seek,
                         tdb_head *head);

/* Checked, unless `parts_will_do` and the codec checks the parts that it decodes. May take scratch
 * memory. */
tdb_status tdb_block_payload(const tdb_stored *tensor, const tdb_head *head, bool parts_will_do,
                             tdb_bytes *payload);

/* The caller sets at, summary, low and high, and `old` is what tdb_head_get() finds there. A block
 * with the very bytes of the old one is not put. Each key may be put or erased once per statement.
 */
tdb_status tdb_block_put(tdb_stored *tensor, const tdb_head *old, tdb_head *head,
                         tdb_bytes payload);
tdb_status tdb_block_erase(tdb_stored *tensor, const int64_t *at);

/* For messages: the block's first cell. */
tdb_shape_text tdb_block_where(const tdb_stored *tensor, const int64_t *at);

/* If `status` is TDB_ECORRUPT or TDB_EFORMAT, add the tensor and the place to the message. */
tdb_status tdb_block_blame(const tdb_stored *tensor, const int64_t *at, tdb_status status);
