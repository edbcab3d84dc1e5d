/* What the attributes of the tensor that values came from say about them. */
#include "expr/times.h"

enum { LONGEST_UNITS = 256 };

tdb_status tdb_expr_attr(const tdb_expr *x, const char *key, tdb_text_fn *receive, void *context)
{
    TDB_TRY(tdb_expr_status(x));
    if (!x->origin)
        return TDB_FAIL(TDB_ENOTFOUND, "a computed value has no attributes");
    const tdb_stored *stored = &x->origin->tensor->now.stored;
    return tdb_attribute_get_in(x->txn, stored->view, stored->name, key, receive, context);
}

/* NULL unless `tensor` holds the bounds of its first dimension's coordinate. */
static tdb_status find_bounded(const tdb_tensor *tensor, tdb_tensor **coordinate)
{
    const tdb_stored *stored = &tensor->now.stored;
    char bounds[TDB_MAX_NAME + 1];
    const char *key = NULL;
    *coordinate = NULL;
    if (stored->schema.rank == 2 && tensor->now.dims[0])
        TDB_TRY(tdb_coordinate_find(tensor->txn, tdb_view_around(tensor), stored->name,
                                    tensor->now.dims[0], stored->schema.shape[0], coordinate));
    if (*coordinate)
        TDB_TRY(tdb_bounds_name(*coordinate, &key, bounds));
    if (!key || strcmp(bounds, stored->name + tdb_group_length(stored->name)) != 0)
        *coordinate = NULL;
    return TDB_OK;
}

static tdb_status own_or_bounded(const tdb_tensor *tensor, const char *key,
                                 char text[LONGEST_UNITS])
{
    tdb_tensor *bounded = NULL;
    TDB_TRY(tdb_attribute_text(tensor, key, text, LONGEST_UNITS));
    if (!*text)
        TDB_TRY(find_bounded(tensor, &bounded));
    return bounded ? tdb_attribute_text(bounded, key, text, LONGEST_UNITS) : TDB_OK;
}

static tdb_status check_unpacked(const tdb_tensor *tensor)
{
    static const char *const packing[] = {"scale_factor", "add_offset"};
    const tdb_stored *stored = &tensor->now.stored;
    for (size_t i = 0; i < TDB_COUNT_OF(packing); i++) {
        tdb_dtype unused;
        const tdb_status status = tdb_attribute_read_in(tensor->txn, stored->view, stored->name,
                                                        packing[i], NULL, &unused);
        if (!status)
            return TDB_FAIL(TDB_EINVAL, "its numbers are still packed by '%s'", packing[i]);
        if (status != TDB_ENOTFOUND)
            return status;
    }
    return TDB_OK;
}

static tdb_status read_units(const tdb_tensor *tensor, tdb_time_units *parsed)
{
    char units[LONGEST_UNITS], calendar[LONGEST_UNITS];
    TDB_TRY(own_or_bounded(tensor, "units", units));
    TDB_TRY(own_or_bounded(tensor, "calendar", calendar));
    TDB_TRY(tdb_time_units_parse(*units ? units : NULL, *calendar ? calendar : NULL, parsed));
    return check_unpacked(tensor);
}

static bool is_real(const tdb_expr *x)
{
    return x->dtype >= TDB_INT8 && x->dtype <= TDB_FLOAT64;
}

static bool is_elapsed(const tdb_expr *x)
{
    return x->elapsed_unit && is_real(x);
}

tdb_status tdb_time_units_of(const tdb_expr *x, tdb_time_units *units)
{
    TDB_TRY(tdb_expr_status(x));
    *units = (tdb_time_units){.unit = x->elapsed_unit};
    if (is_elapsed(x))
        return TDB_OK;
    if (!x->origin)
        return TDB_FAIL(TDB_ETYPE, "a computed value has no units, so it holds no times");
    const char *name = x->origin->tensor->now.stored.name;
    if (!is_real(x))
        return TDB_FAIL(TDB_ETYPE, "'%s' holds no times: it is %s", name, tdb_dtype_name(x->dtype));
    const tdb_status status = read_units(x->origin->tensor, units);
    return status ? tdb_error_prefix(status, "'%s' cannot be read as times: ", name) : TDB_OK;
}

tdb_status tdb_date_units_of(const tdb_expr *x, tdb_time_units *units)
{
    TDB_TRY(tdb_time_units_of(x, units));
    return units->dated ? TDB_OK
                        : TDB_FAIL(TDB_ETYPE, "'%s' holds lengths of time, not dates",
                                   x->origin ? x->origin->tensor->now.stored.name : "a difference");
}

static tdb_status has_units(const tdb_expr *x,
                            tdb_status (*read)(const tdb_expr *, tdb_time_units *), bool *has)
{
    char text[LONGEST_UNITS] = "";
    tdb_time_units units;
    *has = false;
    TDB_TRY(tdb_expr_status(x));
    TDB_TRY(x->origin ? own_or_bounded(x->origin->tensor, "units", text) : TDB_OK);
    if (!*text &&
        !is_elapsed(x)) /* as for most tensors, which are spared the making of a message */
        return TDB_OK;
    const tdb_status status = read(x, &units);
    *has = !status;
    return status == TDB_ETYPE || status == TDB_EINVAL ? TDB_OK : status;
}

tdb_status tdb_expr_dated(const tdb_expr *x, bool *dated)
{
    return has_units(x, tdb_date_units_of, dated);
}

tdb_status tdb_expr_timed(const tdb_expr *x, bool *timed)
{
    return has_units(x, tdb_time_units_of, timed);
}
