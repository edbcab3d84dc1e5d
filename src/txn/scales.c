#include "txn/scales.h"

#include "dense/scales.h"

/* The first is where a list is pruned; one write may take it up to the second. */
enum { MANY = 256, MOST = 1 << 14 };

typedef struct adding {
    tdb_arena *arena;
    tdb_stored *to;
} adding;

static bool is_listed(const tdb_scales *scales, tdb_scale scale)
{
    for (size_t i = scales->count; i--;)
        if (scales->items[i].factor == scale.factor && scales->items[i].offset == scale.offset &&
            scales->items[i].single == scale.single)
            return true;
    return false;
}

static tdb_status add_one(tdb_arena *arena, tdb_scales *scales, tdb_scale scale)
{
    if (scales->count == MOST || is_listed(scales, scale))
        return TDB_OK;
    TDB_TRY(tdb_scales_reserve(scales, 1, arena));
    scales->items[scales->count++] = scale;
    return TDB_OK;
}

static tdb_status add(void *context, tdb_scales scales)
{
    const adding *a = context;
    if (!scales.count)
        return TDB_OK;
    if (!a->to->scales && !(a->to->scales = tdb_arena_zero(a->arena, sizeof scales)))
        return TDB_ENOMEM;
    a->to->scaled = true;
    for (size_t i = 0; i < scales.count; i++)
        TDB_TRY(add_one(a->arena, a->to->scales, scales.items[i]));
    return TDB_OK;
}

static tdb_status add_used(void *context, tdb_bytes payload)
{
    const tdb_arena_mark mark = tdb_scratch_mark();
    tdb_scales used = {0};
    tdb_status status = tdb_scales_extend(&used, payload);
    if (!status)
        status = add(context, used);
    tdb_scratch_release(mark);
    return status;
}

tdb_status tdb_scales_prune(tdb_tensor *tensor)
{
    tdb_scales *scales = tensor->now.stored.scales;
    if (!scales || scales->count < MANY)
        return TDB_OK;
    TDB_TRY(tdb_patches_flush(tensor));
    scales->count = 0;
    return TDB_OK;
}

tdb_status tdb_scales_add_packing(tdb_txn *txn, tdb_stored *to, double factor, double offset)
{
    tdb_scale room[2];
    return add(&(adding){&txn->arena, to}, tdb_packing_scales(&to->schema, factor, offset, room));
}

tdb_status tdb_scales_inherit(tdb_stored *to, tdb_tensor *from, const tdb_region *region)
{
    const tdb_stored *stored = &tdb_tensor_source(from)->now.stored;
    adding a = {&from->txn->arena, to};
    if (!stored->scaled || !tdb_has_use_for_scales(&to->schema))
        return TDB_OK;
    if (stored->schema.tolerance)
        return add(&a, (tdb_scales){(tdb_scale[]){tdb_tolerance_scale(&stored->schema)}, 1});
    if (stored->scales && stored->scales != to->scales)
        TDB_TRY(add(&a, *stored->scales));
    TDB_TRY(tdb_records_enter(from->txn->records));
    return tdb_records_leave(from->txn->records, tdb_payloads_visit(stored, region, add_used, &a));
}
