/* What makes a member's floats small: the tolerance that it is to have, and the scale that it was
 * packed with. */
#include "dataset/dataset.h"
#include "dataset/packing.h"
#include "txn/scales.h"

/* CF knows a latitude or a longitude by its units, whether or not another variable names it. */
static bool is_place(const tdb_var *m)
{
    const char *units = tdb_part_text(m, TDB_INCOMING, "units");
    if (!units || strncmp(units, "degree", 6) != 0)
        return false;
    units += 6 + (units[6] == 's');
    units += *units == '_';
    return !strcmp(units, "N") || !strcmp(units, "E") || !strcmp(units, "north") ||
           !strcmp(units, "east");
}

void tdb_labels_keep_exact(tdb_dataset *dataset)
{
    tdb_var *m;
    tdb_vars_mark_incoming(dataset);
    TDB_EACH (m, dataset->members)
        m->stays_exact |= m->coordinate;
}

/* Numbers that are still packed stand for others, and rounding would unmask those that mark missing
 * cells. But one such mark becomes the fill value, which stays exact. */
static bool is_encoded(const tdb_var *m)
{
    const tdb_part *part = &m->parts[TDB_INCOMING];
    const bool mark_is_fill =
        tdb_has_one_mark(&part->attributes) && !m->fill && !m->written.blank && !part->value->fill;
    return !part->unpacks && tdb_is_packed(m->dtype, &part->attributes) && !mark_is_fill;
}

static bool is_label(const tdb_dataset *dataset, const tdb_var *m)
{
    return m->stays_exact || m->coordinate || m->bounded || m == dataset->key ||
           tdb_part_is_time(m, TDB_INCOMING);
}

static tdb_status settle_asked(tdb_dataset *dataset, tdb_var *m)
{
    if (!m->tolerance) {
        const bool is_data = tdb_dtype_kind(m->dtype) == TDB_KIND_FLOAT && m->rank &&
                             !is_label(dataset, m) && !is_place(m) && !is_encoded(m);
        m->tolerance = is_data ? dataset->options.tolerance : 0;
        dataset->has_tolerated |= is_data;
        return TDB_OK;
    }
    TDB_TRY(tdb_tolerance_check(m->dtype, m->tolerance));
    if (dataset->options.if_exists == TDB_IF_EXISTS_ASSIGN)
        return TDB_OK;
    if (is_label(dataset, m))
        return TDB_FAIL(TDB_EINVAL, "coordinates, times and bounds cannot have a tolerance");
    return is_encoded(m) ? TDB_FAIL(TDB_EINVAL, "its numbers are still packed or masked, so they "
                                                "cannot have a tolerance; decode them first")
                         : TDB_OK;
}

static tdb_status keep_stored(tdb_dataset *dataset, tdb_var *m)
{
    const tdb_part *part = &m->parts[TDB_STORED];
    tdb_tensor *tensor;
    TDB_TRY(tdb_tensor_find(dataset->txn, TDB_WRITE, m->name, &tensor));
    const double asked = m->tolerance, own = tensor->now.stored.schema.tolerance;
    /* Converted values are off the grid, and would be rounded a second time. */
    const bool rescaled = part->unpacks && tdb_packing_scale(&part->attributes).factor != 0;
    m->tolerance = rescaled || part->conversion ? 0 : own;
    if (!asked || asked == own || !m->writes)
        return TDB_OK;
    return own ? TDB_FAIL(TDB_EINVAL,
                          "the stored tensor has a tolerance of %g, not %g; give none to keep that",
                          own, asked)
               : TDB_FAIL(TDB_EINVAL, "the stored tensor is lossless; give no tolerance, or first "
                                      "store it again with that one");
}

tdb_status tdb_refuse_idle_tolerance(void)
{
    return TDB_FAIL(TDB_EINVAL, "the tolerance applies to no array: it is for real floats, other "
                                "than coordinates, times and numbers that are kept packed");
}

tdb_status tdb_tolerances_settle(tdb_dataset *dataset)
{
    tdb_var *m;
    TDB_EACH (m, dataset->members) {
        tdb_status status = tdb_var_has(m, TDB_INCOMING) ? settle_asked(dataset, m) : TDB_OK;
        if (!status && tdb_var_has(m, TDB_STORED))
            status = keep_stored(dataset, m);
        if (status)
            return tdb_error_prefix(status, "'%s': ", m->name);
    }
    return !dataset->options.tolerance || dataset->has_tolerated || dataset->is_piece
               ? TDB_OK
               : tdb_refuse_idle_tolerance();
}

tdb_scale tdb_part_scale(const tdb_var *m, tdb_side side)
{
    const tdb_part *part = &m->parts[side];
    const tdb_scale given = side == TDB_INCOMING ? m->packing : (tdb_scale){0};
    return !given.factor && (part->unpacks || !tdb_is_packed(m->dtype, &part->attributes))
               ? tdb_packing_scale(&part->attributes)
               : given;
}

tdb_status tdb_scales_announce(const tdb_var *m, tdb_side side, tdb_tensor *target)
{
    const tdb_scale scale = tdb_var_has(m, side) ? tdb_part_scale(m, side) : (tdb_scale){0};
    return tdb_scales_add_packing(target->txn, &target->now.stored, scale.factor, scale.offset);
}
