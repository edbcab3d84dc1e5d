/* Streaming into a sparse tensor. */
#include "sparse/sparse.h"
#include "exec/exec.h"
#include "exec/sparse/entries.h"

static tdb_status write_entries(tdb_plan *plan, tdb_stored *tensor, const tdb_region *region,
                                const tdb_entry_stream *stream)
{
    tdb_selection placed;
    tdb_status status = tdb_placement_open(&placed, stream->sorted, region, tensor->schema.shape);
    if (!status)
        status = tdb_sparse_write(tensor, plan->job, (tdb_clearing){region}, &placed.sorted);
    tdb_free(placed.sorted.cuts.items);
    return status;
}

tdb_status tdb_stream_into_sparse(tdb_plan *plan, tdb_tensor *tensor, tdb_descriptor *next,
                                  const tdb_region *region, tdb_expr *x)
{
    const tdb_schema *schema = &next->stored.schema;
    tdb_entry_stream *stream;
    tdb_expr *own_fill = tdb_constant(x->txn, x->dtype, &schema->fill);
    const tdb_expr *base = tdb_view_base(x);
    tdb_scalar usual = base->kind == TDB_NODE_CONSTANT ? base->value : schema->fill;
    if (x->fill)
        TDB_TRY(tdb_read(x->fill, &usual, tdb_dtype_size(x->dtype)));
    /* Zeros of the other sign are not worth an entry each, as in arithmetic. */
    bool both_zero = x->fill && !tdb_scalar_cast(TDB_BOOL, x->dtype, &usual).b &&
                     !tdb_scalar_cast(TDB_BOOL, x->dtype, &schema->fill).b;
    bool floods = !both_zero && memcmp(usual.bytes, schema->fill.bytes, sizeof usual) != 0;
    if (floods) /* nearly every cell becomes an entry, and is sorted as one */
        TDB_TRY(tdb_check_disk(plan, x,
                               (double)tdb_expr_cells(x) * (double)(8 + tdb_dtype_size(x->dtype))));
    if (floods || !x->fill)
        x = tdb_tosparse(x, own_fill);
    TDB_TRY(tdb_plan_entries(plan, x, NULL, &stream));
    TDB_TRY(tdb_plan_prepare(plan));
    bool empty = tdb_cells(region->rank, region->count) == 0;
    return tdb_tensor_update(tensor, next,
                             empty ? TDB_OK : write_entries(plan, &next->stored, region, stream));
}
