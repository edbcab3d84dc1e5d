/* The shape of a tensor's chunks. */
#include "base/error.h"
#include "base/text.h"
#include "dense/dense.h"

/* Small enough to stay in L2 and to make a point read cheap; large enough that rounding a record up
 * to whole pages costs a few percent. */
enum { TARGET_BYTES = 128 << 10, LARGEST_CHOSEN = 180 << 10, LARGEST_ALLOWED = 32 << 20 };

/* In a stack of planes, chunks are this much shorter along the stack than across it: a plane and a
 * series then both read a modest number of them. */
enum { STACK_SQUEEZE = 8 };

static int64_t power_of_two_below(int64_t length)
{
    return length > 1 ? INT64_C(1) << (63 - __builtin_clzll((uint64_t)length - 1)) : 0;
}

/* Lengths are powers of two, so that the chunks of tensors of different dtypes nest. */
void tdb_chunks_choose(tdb_schema *schema, tdb_axes growing, const int64_t *least)
{
    int64_t *chunks = schema->chunks;
    for (int axis = 0; axis < schema->rank; axis++) {
        bool endless = tdb_has_axis(growing, axis) || schema->shape[axis] == 0;
        chunks[axis] = endless ? TARGET_BYTES : tdb_min(schema->shape[axis], TARGET_BYTES);
        chunks[axis] = tdb_max(chunks[axis], least ? least[axis] : 1);
    }
    while (tdb_cells(schema->rank, chunks) >
           LARGEST_CHOSEN / (int64_t)tdb_dtype_size(schema->dtype)) {
        int longest = -1;
        int64_t most = 0;
        for (int axis = 0; axis < schema->rank; axis++) {
            int64_t weight = chunks[axis] * (axis == 0 && schema->rank > 2 ? STACK_SQUEEZE : 1);
            if (weight > most && power_of_two_below(chunks[axis]) >= (least ? least[axis] : 1)) {
                longest = axis;
                most = weight;
            }
        }
        if (longest < 0)
            return;
        chunks[longest] = power_of_two_below(chunks[longest]);
    }
}

tdb_status tdb_dense_check(const tdb_schema *schema)
{
    int64_t size = (int64_t)tdb_dtype_size(schema->dtype), held = size;
    if (tdb_times(tdb_cells(schema->rank, schema->shape), size) == INT64_MAX)
        return TDB_FAIL(TDB_ELIMIT, "shape %s is too large for a dense tensor: 2^63 bytes or more",
                        tdb_shape_format(schema->rank, schema->shape).text);
    for (int axis = 0; axis < schema->rank; axis++) {
        if (schema->chunks[axis] < 1 || schema->chunks[axis] > TDB_MAX_LENGTH)
            return TDB_FAIL(TDB_EINVAL, "chunks %s must all be from 1 to 2^62 long",
                            tdb_shape_format(schema->rank, schema->chunks).text);
        held = tdb_times(held, tdb_min(schema->chunks[axis], tdb_max(schema->shape[axis], 1)));
    }
    if (held > LARGEST_ALLOWED)
        return TDB_FAIL(TDB_ELIMIT, "chunks %s would hold %s each, and the limit is 32 MiB",
                        tdb_shape_format(schema->rank, schema->chunks).text,
                        tdb_size_format((double)held).text);
    return TDB_OK;
}

/* A chunk may still hold slices that have been trimmed. */
static int64_t chunk_bytes(const tdb_stored *tensor, const int64_t *chunks)
{
    const tdb_schema *schema = &tensor->schema;
    int64_t bytes = (int64_t)tdb_dtype_size(schema->dtype);
    for (int axis = 0; axis < schema->rank; axis++)
        bytes = tdb_times(bytes, tdb_min(chunks[axis], tensor->origin[axis] + schema->shape[axis]));
    return tdb_min(bytes, LARGEST_ALLOWED);
}

int64_t tdb_chunk_edit_memory(const tdb_stored *tensor)
{
    enum { COPIES = 4 };   /* old values, new values, their encoding and its record */
    enum { SCALING = 24 }; /* bytes for a cell, as a whole number on its way to being encoded */
    const int64_t more =
        tensor->scaled ? SCALING / (int64_t)tdb_dtype_size(tensor->schema.dtype) : 0;
    return (COPIES + more) *
           tdb_max(chunk_bytes(tensor, tensor->schema.chunks),
                   tensor->tail.open ? chunk_bytes(tensor, tensor->tail.chunks) : 0);
}
