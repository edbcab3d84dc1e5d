/* Streaming into a sparse tensor. */
#include "sparse/sparse.h"
#include "exec/write/write.h"

static tdb_status write_entries(const tdb_write *write)
{
    const tdb_entry_stream *stream = write->planned;
    const tdb_region *region = write->region;
    tdb_stored *tensor = &write->next->stored;
    tdb_selection placed;
    tdb_status status = tdb_placement_open(&placed, stream->sorted, region, tensor->schema.shape);
    tdb_job *job = stream->base.plan->job;
    if (!status && tdb_write_inherits(write))
        status =
            tdb_sparse_replace(tensor, job, write->tensor->now.stored.schema.shape, &placed.sorted);
    else if (!status)
        status = tdb_sparse_write(tensor, job, (tdb_clearing){region}, &placed.sorted);
    tdb_free(placed.sorted.cuts.items);
    return status;
}

tdb_status tdb_plan_sparse_write(tdb_plan *plan, tdb_write *write)
{
    const tdb_schema *schema = &write->next->stored.schema;
    tdb_expr *x = write->values;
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
    write->planned = stream;
    write->finish = tdb_expr_cells(x) ? write_entries : NULL;
    return TDB_OK;
}
