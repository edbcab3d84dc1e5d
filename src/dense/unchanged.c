/* Telling that a write leaves a chunk as it is. Values are compared and not their encodings: that
 * is quicker, and holds for a chunk that another release encoded, or that has since been grown
 * past. */
#include "base/error.h"
#include "base/memory.h"
#include "dense/write.h"

bool tdb_summaries_allow(const tdb_schema *schema, const tdb_head *old, const tdb_head *head)
{
    const tdb_summary *was = &old->summary, *now = &head->summary;
    tdb_summary beyond = {0};
    for (int axis = 0; axis < schema->rank; axis++)
        if (old->high[axis] > head->high[axis])
            return false;
    /* The old one then counts dead cells, whose words a replacement does not keep. */
    if (!tdb_shape_equal(schema->rank, old->low, head->low))
        return schema->dtype != TDB_STR;
    if (was->cells < now->cells)
        tdb_summary_of_constant(schema->dtype, now->cells - was->cells, &schema->fill, &beyond);
    else if (memcmp(&was->sum, &now->sum, tdb_dtype_size(tdb_widest_dtype(schema->dtype))) != 0)
        return false;
    return was->nans + beyond.nans == now->nans && was->nonzero + beyond.nonzero == now->nonzero;
}

static tdb_status compare(const tdb_stored *tensor, const tdb_head *old, const void *values,
                          bool *same)
{
    const size_t each = tdb_dtype_size(tensor->schema.dtype);
    tdb_region region;
    tdb_window stored;
    tdb_bytes payload;
    tdb_chunk_region(tensor, old->at, &region);
    const size_t size = (size_t)tdb_cells(region.rank, region.count) * each;
    tdb_window_packed(&stored, tdb_scratch(size), region.rank, region.count, each);
    TDB_TRY(stored.data ? tdb_block_payload(tensor, old, false, &payload) : TDB_ENOMEM);
    TDB_TRY(tdb_dense_read(tensor, &region, &stored));
    *same = !memcmp(stored.data, values, size);
    return TDB_OK;
}

tdb_status tdb_chunk_holds(const tdb_stored *tensor, const tdb_head *old, const tdb_head *head,
                           const void *values, bool *same)
{
    *same = false;
    if (!old->found || !tdb_summaries_allow(&tensor->schema, old, head))
        return TDB_OK;
    const tdb_arena_mark mark = tdb_scratch_mark();
    const tdb_status status = compare(tensor, old, values, same);
    tdb_scratch_release(mark);
    return status == TDB_ECORRUPT || status == TDB_EFORMAT ? TDB_OK : status;
}
