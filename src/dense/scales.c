#include "dense/scales.h"

#include <math.h>

#include "base/error.h"
#include "dense/dense.h"

bool tdb_has_use_for_scales(const tdb_schema *schema)
{
    return tdb_dtype_kind(schema->dtype) == TDB_KIND_FLOAT && !schema->sparse && !schema->tolerance;
}

/* Numbers that float32 holds may have been of either dtype, and the arithmetic with them. */
tdb_scales tdb_packing_scales(const tdb_schema *schema, double factor, double offset,
                              tdb_scale room[2])
{
    if (!tdb_has_use_for_scales(schema) || factor == 0 || !isfinite(factor) || !isfinite(offset))
        return (tdb_scales){0};
    const bool may_be_single = (float)factor == factor && (float)offset == offset;
    const bool likely_single = may_be_single && schema->dtype != TDB_FLOAT64;
    room[0] = (tdb_scale){factor, offset, likely_single};
    room[1] = (tdb_scale){factor, offset, !likely_single};
    return (tdb_scales){room, may_be_single ? 2 : 1};
}

tdb_status tdb_payloads_visit(const tdb_stored *tensor, const tdb_region *region,
                              tdb_payload_fn *visit, void *context)
{
    tdb_region ascending = *region;
    tdb_chunk_grid grid;
    tdb_region_ascend(&ascending, NULL);
    tdb_chunk_grid_init(&grid, tensor, &ascending);
    for (int64_t index = 0; index < grid.pieces; index++) {
        int64_t cell[TDB_MAX_RANK];
        tdb_box piece;
        tdb_head head;
        tdb_bytes payload;
        tdb_chunk_grid_piece(&grid, index, &piece, cell);
        tdb_status status = tdb_head_get(tensor, cell, &head);
        if (!status && head.found && !(status = tdb_block_payload(tensor, &head, true, &payload)))
            status = visit(context, payload);
        TDB_TRY(status == TDB_ECORRUPT ? TDB_OK : status);
    }
    return TDB_OK;
}

static tdb_status extend(void *scales, tdb_bytes payload)
{
    return tdb_scales_extend(scales, payload);
}

tdb_status tdb_scales_for_chunk(const tdb_stored *tensor, const tdb_stored *source,
                                const int64_t *cell, tdb_scales *scales)
{
    const tdb_scales listed = tensor->scales ? *tensor->scales : (tdb_scales){0};
    tdb_region region;
    TDB_TRY(tdb_tolerance_scales(&tensor->schema, scales));
    if (scales->count || !tensor->scaled)
        return TDB_OK;
    tdb_chunk_region(tensor, cell, &region);
    TDB_TRY(tdb_payloads_visit(source, &region, extend, scales));
    if (!scales->count) {
        *scales = listed;
        return TDB_OK;
    }
    TDB_TRY(tdb_scales_reserve(scales, listed.count, NULL));
    for (size_t i = 0; i < listed.count; i++)
        scales->items[scales->count++] = listed.items[i];
    return TDB_OK;
}
