/* What a parcel and its tensor must agree on. */
#include "base/error.h"
#include "codec/scale.h"
#include "dense/parcel.h"

tdb_status tdb_check_takes_parcels(const tdb_schema *schema)
{
    return tdb_takes_parcels(schema)
               ? tdb_dtype_check(schema->dtype)
               : TDB_FAIL(TDB_ETYPE, "parcels are for dense tensors of numbers");
}

void tdb_form_of_stored(const tdb_stored *tensor, tdb_parcel_form *form)
{
    *form = (tdb_parcel_form){tensor->schema};
    memcpy(form->origin, tensor->origin, sizeof form->origin);
    if (!tensor->tail.open)
        return;
    form->tail_axis = tensor->tail.axis;
    form->tail_start = tensor->tail.start;
    memcpy(form->tail_chunks, tensor->tail.chunks, sizeof form->tail_chunks);
}

tdb_status tdb_form_to_stored(const tdb_parcel_form *form, tdb_stored *tensor)
{
    const tdb_schema *schema = &form->schema;
    TDB_TRY(tdb_check_takes_parcels(schema));
    TDB_TRY(tdb_shape_check(schema->rank, schema->shape));
    TDB_TRY(tdb_tolerance_check(schema->dtype, schema->tolerance));
    TDB_TRY(tdb_dense_check(schema));
    *tensor = (tdb_stored){.schema = *schema, .tail = {false, form->tail_axis, form->tail_start}};
    tensor->schema.fill =
        tdb_scalar_cast(schema->dtype, tdb_received_dtype(schema->dtype), &schema->fill);
    bool valid = true;
    for (int axis = 0; axis < schema->rank; axis++) {
        const int64_t origin = tensor->origin[axis] = form->origin[axis];
        valid &= origin >= 0 && origin <= TDB_MAX_LENGTH - schema->shape[axis];
        tensor->tail.open |= (tensor->tail.chunks[axis] = form->tail_chunks[axis]) != 0;
    }
    return valid && (!tensor->tail.open || (form->tail_axis >= 0 && tdb_tail_is_valid(tensor)))
               ? TDB_OK
               : TDB_FAIL(TDB_EINVAL, "no tensor has the origin or the tail of this form");
}

static bool tails_agree(int rank, const tdb_tail *a, const tdb_tail *b)
{
    return a->open == b->open && (!a->open || (a->axis == b->axis && a->start == b->start &&
                                               tdb_shape_equal(rank, a->chunks, b->chunks)));
}

const char *tdb_forms_differ(const tdb_stored *a, const tdb_stored *b)
{
    const tdb_schema *x = &a->schema, *y = &b->schema;
    if (x->dtype != y->dtype)
        return "dtype";
    if (x->rank != y->rank || !tdb_shape_equal(x->rank, x->shape, y->shape))
        return "shape";
    if (x->tolerance != y->tolerance)
        return "tolerance";
    if (memcmp(x->fill.bytes, y->fill.bytes, tdb_dtype_size(x->dtype)) != 0)
        return "fill value";
    return tdb_shape_equal(x->rank, x->chunks, y->chunks) &&
                   tdb_shape_equal(x->rank, a->origin, b->origin) &&
                   tails_agree(x->rank, &a->tail, &b->tail)
               ? NULL
               : "grid of chunks";
}
