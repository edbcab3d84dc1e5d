/* What a new tensor keeps of the one that it replaces. */
#include "txn/replace.h"

#include "dense/dense.h"

/* Chunks that we chose suit another length of an axis that they cut into several either way. */
static bool still_suit(const tdb_schema *was, const tdb_schema *schema)
{
    for (int axis = 0; axis < was->rank; axis++)
        if (schema->shape[axis] != was->shape[axis] &&
            was->chunks[axis] >= tdb_min(schema->shape[axis], was->shape[axis]))
            return false;
    return was->dtype == schema->dtype && !was->tolerance == !schema->tolerance;
}

void tdb_chunks_inherit(tdb_descriptor *made, const tdb_descriptor *old)
{
    const tdb_schema *was = &old->stored.schema;
    tdb_schema kept = made->stored.schema;
    if (!made->chosen_chunks || !old->exists || was->sparse || was->rank != kept.rank ||
        (old->chosen_chunks && !still_suit(was, &kept)))
        return;
    memcpy(kept.chunks, was->chunks, sizeof kept.chunks);
    if (tdb_dense_check(&kept))
        return;
    made->stored.schema = kept;
    made->chosen_chunks = old->chosen_chunks;
}

static bool blocks_can_match(const tdb_stored *old, const tdb_schema *b)
{
    const tdb_schema *a = &old->schema;
    for (int axis = 0; axis < b->rank; axis++)
        if (b->shape[axis] > TDB_MAX_LENGTH - old->origin[axis])
            return false;
    if (b->tolerance && b->tolerance != a->tolerance) /* dead cells would be off its grid */
        return false;
    return a->dtype == b->dtype && a->rank == b->rank && a->sparse == b->sparse &&
           (a->sparse ? !memcmp(a->fill.bytes, b->fill.bytes, tdb_dtype_size(a->dtype))
                      : tdb_shape_equal(a->rank, a->chunks, b->chunks));
}

/* A write reads the summary of each block that it replaces, and trusts the tensor's counts. */
static tdb_status check_blocks(const tdb_stored *tensor, bool with_payloads, tdb_job *job)
{
    tdb_head head = {0};
    tdb_bytes payload;
    int64_t blocks = 0, entries = 0, bytes = 0;
    for (tdb_seek seek = TDB_SEEK_FROM;; seek = TDB_SEEK_AFTER, blocks++) {
        TDB_TRY(tdb_head_seek(tensor, head.at, seek, &head));
        if (!head.found)
            break;
        if (with_payloads)
            TDB_TRY(tdb_block_payload(tensor, &head, false, &payload));
        entries += head.summary.cells;
        bytes += head.size;
        TDB_TRY(tdb_job_report(job, "comparing", 0, 0));
    }
    return blocks == tensor->blocks && entries == tensor->entries && bytes == tensor->bytes
               ? TDB_OK
               : TDB_DAMAGED("the sizes of '%s' do not add up", tensor->name);
}

tdb_status tdb_records_inherit(tdb_descriptor *made, tdb_tensor *old, bool in_parts)
{
    const tdb_stored *was = &old->now.stored;
    const tdb_schema *schema = &made->stored.schema;
    tdb_txn *txn = old->txn;
    if (!old->now.exists || tdb_is_lender(old) || !blocks_can_match(was, schema) ||
        !tdb_cells(schema->rank, schema->shape))
        return TDB_OK;
    TDB_TRY(tdb_patches_flush(old));
    TDB_TRY(tdb_records_enter(txn->records));
    const tdb_status status =
        tdb_records_leave(txn->records, check_blocks(was, in_parts, &txn->job));
    if (status)
        return status == TDB_ECORRUPT ? TDB_OK : status;
    if (!tdb_shape_equal(schema->rank, schema->shape, was->schema.shape))
        TDB_TRY(tdb_tensor_fold(old));
    memcpy(made->stored.origin, was->origin, sizeof was->origin);
    made->stored.tail = was->tail;
    made->stored.scaled |= was->scaled && !was->schema.tolerance;
    made->stored.id = was->id;
    made->stored.blocks = was->blocks;
    made->stored.entries = was->entries;
    made->stored.bytes = was->bytes;
    made->words = old->now.words;
    return TDB_OK;
}

tdb_status tdb_recreate(tdb_tensor *tensor, const tdb_schema *schema, tdb_rewriting rewriting)
{
    tdb_descriptor made;
    TDB_TRY(tdb_descriptor_create(tensor, schema, &made));
    tdb_chunks_inherit(&made, &tensor->now);
    if (rewriting != TDB_REWRITES_SOME)
        TDB_TRY(tdb_records_inherit(&made, tensor, rewriting == TDB_REWRITES_ALL_IN_PARTS));
    if (!tdb_has_inherited(&made, tensor))
        return tdb_tensor_replace(tensor, &made, TDB_OK);
    memcpy(made.stored.schema.shape, tensor->now.stored.schema.shape, sizeof schema->shape);
    TDB_TRY(tdb_tensor_replace(tensor, &made, TDB_OK));
    return tdb_resize(tensor->txn, made.stored.name, schema->rank, schema->shape);
}
