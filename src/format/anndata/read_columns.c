/* Categorical and nullable columns, each as one tensor. Numbers keep their dtype if none is
 * missing, and otherwise become floats with NaN. */
#include <math.h>

#include "expr/text.h"
#include "format/anndata/anndata.h"

static tdb_status holds_anywhere(tdb_expr *condition, bool *holds)
{
    return tdb_read(tdb_reduce("any", condition, NULL), holds, sizeof *holds);
}

static tdb_status add_single(tdb_attributes *list, const char *name, tdb_dtype dtype,
                             const void *value)
{
    tdb_attribute *a = tdb_attributes_add(list, name, dtype, 1);
    if (a)
        memcpy(a->values, value, tdb_dtype_size(dtype));
    return a ? TDB_OK : TDB_ENOMEM;
}

/* Integers that a float would round have a number of their own for what is missing. */
static tdb_expr *with_marker(tdb_expr *values, tdb_expr *missing, tdb_attributes *attributes)
{
    tdb_txn *txn = values->txn;
    const tdb_scalar marker = {.u64 = values->dtype == TDB_INT64 ? UINT64_C(1) << 63 : UINT64_MAX};
    tdb_expr *constant = tdb_constant(txn, values->dtype, &marker);
    bool used;
    TDB_BUILD(txn, holds_anywhere(TDB_DO(logical_and, TDB_DO(equal, values, constant),
                                         TDB_DO1(logical_not, missing)),
                                  &used));
    if (used)
        return TDB_REFUSE(txn, TDB_ETYPE, "has missing values, and no number is free to mark them");
    TDB_BUILD(txn, add_single(attributes, "missing-marker", values->dtype, &marker));
    return tdb_where(missing, constant, values);
}

static tdb_expr *with_gaps(tdb_expr *values, tdb_expr *missing, tdb_attributes *attributes)
{
    TDB_PASS(values);
    tdb_txn *txn = values->txn;
    const char *dtype = tdb_dtype_name(values->dtype);
    bool any, rounds = false;
    TDB_BUILD(txn, holds_anywhere(missing, &any));
    if (values->dtype == TDB_STR)
        return any ? tdb_where(missing, tdb_text_constant(txn, NULL), values) : values;
    TDB_BUILD(txn, tdb_attributes_add_text(attributes, "original_dtype", dtype, strlen(dtype)));
    if (!any)
        return values;
    tdb_expr *floats = tdb_is_inexact(values->dtype) ? values : tdb_cast(values, TDB_FLOAT64);
    if (floats != values)
        TDB_BUILD(txn, holds_anywhere(tdb_where(missing, tdb_number(txn, TDB_BOOL, 0),
                                                TDB_DO(greater_equal, TDB_DO1(abs, floats),
                                                       tdb_float(txn, 0x1p53))),
                                      &rounds));
    return rounds ? with_marker(values, missing, attributes)
                  : tdb_where(missing, tdb_float(txn, NAN), floats);
}

tdb_expr *tdb_anndata_nullable(tdb_member *values, tdb_member *mask, tdb_attributes *attributes)
{
    tdb_expr *x = tdb_member_value(values), *missing = tdb_member_value(mask);
    TDB_PASS(x);
    TDB_PASS(missing);
    if (missing->dtype == TDB_STR || x->rank != missing->rank ||
        !tdb_shape_equal(x->rank, x->shape, missing->shape))
        return TDB_REFUSE(x->txn, TDB_EFORMAT, "its mask does not fit its values");
    return with_gaps(x, tdb_cast(missing, TDB_BOOL), attributes);
}

static tdb_expr *numbers_by_code(tdb_expr *codes, tdb_expr *categories, bool ordered,
                                 tdb_attributes *attributes)
{
    tdb_txn *txn = codes->txn;
    const size_t count = (size_t)categories->shape[0];
    tdb_attribute *list = tdb_attributes_add(attributes, "categories", categories->dtype, count);
    if (!list)
        return tdb_expr_error(txn, TDB_ENOMEM);
    list->list = true;
    TDB_BUILD(txn, tdb_read(categories, list->values, count * tdb_dtype_size(list->dtype)));
    TDB_BUILD(txn, add_single(attributes, "ordered", TDB_BOOL, &ordered));
    tdb_expr *missing = TDB_DO(less, codes, tdb_int(txn, 0));
    tdb_expr *values =
        count ? tdb_take(categories, tdb_where(missing, tdb_int(txn, 0), codes), 0)
              : tdb_full(tdb_int(txn, 0), codes->rank, codes->shape, categories->dtype);
    return with_gaps(tdb_compute(values), missing, attributes);
}

tdb_expr *tdb_anndata_categorical(tdb_member *codes, tdb_member *categories, bool ordered,
                                  tdb_attributes *attributes)
{
    tdb_expr *picks = tdb_member_value(codes), *words = tdb_flatten(tdb_member_value(categories));
    TDB_PASS(picks);
    TDB_PASS(words);
    if (picks->dtype == TDB_STR || tdb_dtype_kind(picks->dtype) != TDB_KIND_INT)
        return TDB_REFUSE(picks->txn, TDB_EFORMAT, "its codes are not integers");
    return words->dtype == TDB_STR ? tdb_categorical(picks, words, ordered)
                                   : numbers_by_code(picks, words, ordered, attributes);
}
