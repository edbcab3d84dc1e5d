/* The bytes of a tensor's record in the catalog. */
#include "codec/scale.h"
#include "dense/dense.h"
#include "txn/words.h"

enum { SPARSE = 1, CHOSEN_CHUNKS = 2, TOLERANCE = 4, TRIMMED = 8, TAIL = 16, SCALED = 32 };
enum { LARGEST_PLACEMENT = 1 + 8 + TDB_MAX_RANK * (8 + 8) };
enum { LARGEST_WORDS = 2 + 2 * 8 + 4 * TDB_MOST_RUNS };
enum {
    LARGEST = LARGEST_WORDS + LARGEST_PLACEMENT + 8 + 3 + 16 + 4 * 8 +
              TDB_MAX_RANK * (8 + 8 + 1 + TDB_MAX_NAME)
};

tdb_bytes tdb_descriptor_key(const char *name, tdb_key *key)
{
    tdb_key_start(key, TDB_CATALOG_ID, TDB_KEY_TENSOR);
    tdb_key_add_name(key, name);
    return tdb_key_bytes(key);
}

static uint8_t *put_words(uint8_t *at, const tdb_stored_words *words)
{
    *at++ = (uint8_t)words->kind;
    at = tdb_put_le(tdb_put_le(at, (uint64_t)words->bytes, 8), words->digest, 8);
    *at++ = (uint8_t)words->runs;
    return tdb_put(at, words->run_ends, (size_t)words->runs * sizeof *words->run_ends);
}

/* Returns whether they are well formed. */
static bool take_words(tdb_bytes *in, tdb_stored_words *words)
{
    *words = (tdb_stored_words){(tdb_text_kind)tdb_take_le(in, 1)};
    words->bytes = (int64_t)tdb_take_le(in, 8);
    words->digest = tdb_take_le(in, 8);
    words->runs = (int)tdb_take_le(in, 1);
    for (int run = 0; run < words->runs; run++) {
        const int32_t end = (int32_t)tdb_take_le(in, 4);
        if (run == TDB_MOST_RUNS || end <= words->count)
            return false;
        words->count = words->run_ends[run] = end;
    }
    return words->kind <= TDB_TEXT_ORDERED && words->bytes >= words->count;
}

static int placement_flags(const tdb_stored *stored)
{
    return (tdb_is_trimmed(stored) ? TRIMMED : 0) | (stored->tail.open ? TAIL : 0);
}

static uint8_t *put_placement(uint8_t *at, const tdb_stored *stored)
{
    const size_t lengths = (size_t)stored->schema.rank * sizeof(int64_t);
    if (tdb_is_trimmed(stored))
        at = tdb_put(at, stored->origin, lengths);
    if (!stored->tail.open)
        return at;
    *at++ = (uint8_t)stored->tail.axis;
    return tdb_put(tdb_put(at, &stored->tail.start, 8), stored->tail.chunks, lengths);
}

/* Returns whether it is well formed, given that the shape and the chunks are. */
static bool take_placement(tdb_bytes *in, uint64_t flags, tdb_stored *stored)
{
    const int rank = stored->schema.rank;
    for (int axis = 0; flags & TRIMMED && axis < rank; axis++) {
        const uint64_t origin = tdb_take_le(in, 8);
        if (origin > (uint64_t)(TDB_MAX_LENGTH - stored->schema.shape[axis]))
            return false;
        stored->origin[axis] = (int64_t)origin;
    }
    if (!(flags & TAIL))
        return true;
    stored->tail = (tdb_tail){true, (int)tdb_take_le(in, 1)};
    stored->tail.start = (int64_t)tdb_take_le(in, 8);
    tdb_take_into(in, stored->tail.chunks, (size_t)rank * sizeof(int64_t));
    return tdb_tail_is_valid(stored);
}

tdb_status tdb_descriptor_put(const tdb_descriptor *descriptor, tdb_records *records)
{
    const tdb_stored *stored = &descriptor->stored;
    const tdb_schema *schema = &stored->schema;
    tdb_key key;
    if (!descriptor->exists)
        return tdb_records_erase(records, tdb_descriptor_key(stored->name, &key));

    uint8_t bytes[LARGEST], *at = tdb_put_le(bytes, stored->id, 8);
    *at++ = (uint8_t)schema->dtype;
    *at++ = (uint8_t)schema->rank;
    *at++ =
        (uint8_t)((schema->sparse ? SPARSE : 0) | (descriptor->chosen_chunks ? CHOSEN_CHUNKS : 0) |
                  (schema->tolerance ? TOLERANCE : 0) | (stored->scaled ? SCALED : 0) |
                  placement_flags(stored));
    at = tdb_put(at, &schema->fill, tdb_dtype_size(schema->dtype));
    at = tdb_put(at, &schema->tolerance, schema->tolerance ? 8 : 0);
    at = tdb_put_le(at, (uint64_t)stored->blocks, 8);
    at = tdb_put_le(at, (uint64_t)stored->entries, 8);
    at = tdb_put_le(at, (uint64_t)stored->bytes, 8);
    for (int axis = 0; axis < schema->rank; axis++) {
        const char *dim = descriptor->dims[axis] ? descriptor->dims[axis] : "";
        at = tdb_put(tdb_put(at, &schema->shape[axis], 8), &schema->chunks[axis], 8);
        at = tdb_put(tdb_put_le(at, strlen(dim), 1), dim, strlen(dim));
    }
    at = put_placement(at, stored);
    if (schema->dtype == TDB_STR)
        at = put_words(at, &descriptor->words);
    return tdb_records_put(records, tdb_descriptor_key(stored->name, &key),
                           (tdb_bytes){bytes, (size_t)(at - bytes)}, NULL);
}

tdb_status tdb_descriptor_decode(tdb_bytes in, tdb_arena *arena, tdb_descriptor *descriptor)
{
    tdb_stored *stored = &descriptor->stored;
    tdb_schema *schema = &stored->schema;
    stored->id = tdb_take_le(&in, 8);
    schema->dtype = (tdb_dtype)tdb_take_le(&in, 1);
    schema->rank = (int)tdb_take_le(&in, 1);
    uint64_t flags = tdb_take_le(&in, 1);
    /* The record's checksum holds, so these are a later release's and not damage. */
    if (in.data &&
        (flags & ~(uint64_t)(SPARSE | CHOSEN_CHUNKS | TOLERANCE | TRIMMED | TAIL | SCALED) ||
         !tdb_dtype_size(schema->dtype)))
        return TDB_FAIL(TDB_EFORMAT,
                        "'%s' has %s %u, which this tensordb does not know; upgrade tensordb to "
                        "read it",
                        stored->name, tdb_dtype_size(schema->dtype) ? "flags" : "dtype",
                        tdb_dtype_size(schema->dtype) ? (unsigned)flags : schema->dtype);
    schema->sparse = flags & SPARSE;
    descriptor->chosen_chunks = flags & CHOSEN_CHUNKS;
    stored->scaled = flags & SCALED;
    tdb_take_into(&in, &schema->fill, tdb_dtype_size(schema->dtype));
    tdb_take_into(&in, &schema->tolerance, flags & TOLERANCE ? 8 : 0);
    stored->blocks = (int64_t)tdb_take_le(&in, 8);
    stored->entries = (int64_t)tdb_take_le(&in, 8);
    stored->bytes = (int64_t)tdb_take_le(&in, 8);
    for (int axis = 0; axis < schema->rank && axis < TDB_MAX_RANK; axis++) {
        schema->shape[axis] = (int64_t)tdb_take_le(&in, 8);
        schema->chunks[axis] = (int64_t)tdb_take_le(&in, 8);
        size_t length = tdb_take_le(&in, 1);
        const char *dim = (const char *)tdb_take_bytes(&in, length);
        if (dim && length && !(descriptor->dims[axis] = tdb_arena_text(arena, dim, length)))
            return TDB_ENOMEM;
    }
    const bool cells_fit = !tdb_shape_check(schema->rank, schema->shape) &&
                           (schema->sparse || !tdb_dense_check(schema)) &&
                           take_placement(&in, flags, stored);
    const bool words_fit = schema->dtype != TDB_STR || (take_words(&in, &descriptor->words) &&
                                                        schema->fill.i32 == TDB_MISSING_TEXT);
    if (!in.data || !words_fit || !cells_fit ||
        tdb_tolerance_check(schema->dtype, schema->tolerance))
        return TDB_DAMAGED("the description of '%s' is malformed", stored->name);
    schema->fill = tdb_scalar_cast(schema->dtype, tdb_received_dtype(schema->dtype), &schema->fill);
    descriptor->exists = true;
    return TDB_OK;
}
