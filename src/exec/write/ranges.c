#include "exec/write/ranges.h"

#include <math.h>

#include "base/json.h"

static const struct {
    const char *key;
    bool has_low, has_high;
} kinds[] = {{"actual_range", true, true},
             {"valid_range", true, true},
             {"valid_min", true, false},
             {"valid_max", false, true}};

/* As the tensor would hold it, or NaN if it is no number. */
static double limit_of(const tdb_json *json, size_t index, tdb_dtype dtype)
{
    const json_t *node = json_is_array(json->root) ? json_array_get(json->root, index) : json->root;
    const double limit = json_is_number(node) ? tdb_json_number(json, node).real : NAN;
    return dtype == TDB_FLOAT32 ? tdb_scalar_cast(TDB_FLOAT32, TDB_FLOAT64, &limit).f32 : limit;
}

/* Summaries answer it. */
static tdb_status is_broken(tdb_tensor *tensor, size_t kind, const tdb_json *json, bool *broken)
{
    tdb_expr *x = tdb_bare_node(tensor);
    double least, most;
    TDB_TRY(tdb_expr_status(x));
    if (x->words || tdb_dtype_kind(x->dtype) > TDB_KIND_FLOAT || !tdb_expr_cells(x))
        return TDB_OK;
    TDB_TRY(tdb_read_as(tdb_reduce("nanmin", x, NULL), TDB_FLOAT64, &least, 1));
    TDB_TRY(tdb_read_as(tdb_reduce("nanmax", x, NULL), TDB_FLOAT64, &most, 1));
    *broken = (kinds[kind].has_low && least < limit_of(json, 0, x->dtype)) ||
              (kinds[kind].has_high && most > limit_of(json, kinds[kind].has_low, x->dtype));
    return TDB_OK;
}

/* Whether it has that attribute, and keeps to it. */
static tdb_status is_true(tdb_tensor *tensor, size_t kind, bool *holds)
{
    const tdb_stored *stored = &tensor->now.stored;
    tdb_text text = {0};
    tdb_json json = {0};
    tdb_dtype unused;
    bool broken = false;
    tdb_status status = tdb_attribute_read_in(tensor->txn, stored->view, stored->name,
                                              kinds[kind].key, &text, &unused);
    if (!status && !(status = tdb_json_read(text.chars.items, &json)))
        status = is_broken(tensor, kind, &json, &broken);
    tdb_json_free(&json);
    tdb_text_free(&text);
    *holds = !status && !broken;
    return status == TDB_ENOTFOUND ? TDB_OK : status;
}

tdb_status tdb_ranges_find_true(tdb_tensor *tensor, unsigned *ranges)
{
    *ranges = 0;
    for (size_t kind = 0; tensor->now.exists && kind < TDB_COUNT_OF(kinds); kind++) {
        bool holds;
        TDB_TRY(is_true(tensor, kind, &holds));
        *ranges |= (unsigned)holds << kind;
    }
    return TDB_OK;
}

tdb_status tdb_ranges_drop_broken(tdb_tensor *tensor, unsigned ranges)
{
    unsigned still = 0;
    tdb_status status = ranges ? tdb_ranges_find_true(tensor, &still) : TDB_OK;
    for (size_t kind = 0; !status && kind < TDB_COUNT_OF(kinds); kind++)
        if ((ranges & ~still) >> kind & 1)
            status = tdb_attr_set(tensor->txn, tensor->now.stored.name, kinds[kind].key, NULL);
    return tdb_txn_poison(tensor->txn, status);
}
