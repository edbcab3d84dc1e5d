#include "exec/write/ranges.h"

#include <math.h>

#include "base/json.h"

const char *const tdb_range_keys[] = {"actual_range", "valid_range", "valid_min", "valid_max"};

/* Unless they are unpacked, it is unclear which numbers a range is of. */
static tdb_status has_plain_numbers(tdb_tensor *tensor, const tdb_expr *x, bool *plain)
{
    static const char *const packing[] = {"scale_factor", "add_offset", "_Unsigned"};
    const tdb_stored *stored = &tensor->now.stored;
    tdb_dtype unused;
    TDB_TRY(tdb_expr_status(x));
    *plain = !x->words && tdb_dtype_kind(x->dtype) <= TDB_KIND_FLOAT && tdb_expr_cells(x);
    for (size_t i = 0; *plain && i < TDB_COUNT_OF(packing); i++) {
        const tdb_status status = tdb_attribute_read_in(tensor->txn, stored->view, stored->name,
                                                        packing[i], NULL, &unused);
        TDB_TRY((*plain = status == TDB_ENOTFOUND) ? TDB_OK : status);
    }
    return TDB_OK;
}

static double limit_of(const tdb_json *json, size_t index, double otherwise)
{
    const json_t *node = json_is_array(json->root) ? json_array_get(json->root, index) : json->root;
    return json_is_number(node) ? tdb_json_number(json, node).real : otherwise;
}

/* Summaries answer the usual case. */
static tdb_status measure_fit(tdb_tensor *tensor, double least, double most, tdb_fit *fit)
{
    tdb_expr *x = tdb_bare_node(tensor), *low = tdb_float(tensor->txn, least),
             *high = tdb_float(tensor->txn, most);
    bool plain, outside = false, inside = true;
    TDB_TRY(has_plain_numbers(tensor, x, &plain));
    if (plain)
        TDB_TRY(tdb_read(TDB_DO(logical_or, TDB_DO(less, tdb_reduce("nanmin", x, NULL), low),
                                TDB_DO(greater, tdb_reduce("nanmax", x, NULL), high)),
                         &outside, sizeof outside));
    if (outside) {
        tdb_expr *within =
            TDB_DO(logical_and, TDB_DO(greater_equal, x, low), TDB_DO(less_equal, x, high));
        TDB_TRY(tdb_read(tdb_reduce("any", within, NULL), &inside, sizeof inside));
    }
    *fit = !outside ? TDB_FITS_ALL : inside ? TDB_FITS_SOME : TDB_FITS_NONE;
    return TDB_OK;
}

/* TDB_ENOTFOUND if it has no such attribute. */
static tdb_status find_fit(tdb_tensor *tensor, int range, tdb_fit *fit)
{
    const tdb_stored *stored = &tensor->now.stored;
    tdb_text text = {0};
    tdb_json json = {0};
    tdb_dtype unused;
    tdb_status status = tdb_attribute_read_in(tensor->txn, stored->view, stored->name,
                                              tdb_range_keys[range], &text, &unused);
    if (!status && !(status = tdb_json_read(text.chars.items, &json)))
        status = measure_fit(
            tensor, range == TDB_VALID_MAX ? -INFINITY : limit_of(&json, 0, -INFINITY),
            range == TDB_VALID_MIN ? INFINITY : limit_of(&json, range != TDB_VALID_MAX, INFINITY),
            fit);
    tdb_json_free(&json);
    tdb_text_free(&text);
    return status;
}

tdb_status tdb_ranges_survey(tdb_tensor *tensor, tdb_ranges *ranges)
{
    *ranges = (tdb_ranges){0};
    for (int range = 0; tensor->now.exists && range < TDB_RANGE_COUNT; range++) {
        const tdb_status status = find_fit(tensor, range, &ranges->fits[range]);
        TDB_TRY(status == TDB_ENOTFOUND ? TDB_OK : status);
        if (!status && range == TDB_ACTUAL_RANGE) /* which marks nothing as missing */
            ranges->fits[range] = TDB_FITS_ALL;
    }
    return TDB_OK;
}

tdb_status tdb_ranges_drop_outdated(tdb_tensor *tensor, const tdb_ranges *before)
{
    for (int range = 0; range < TDB_RANGE_COUNT; range++) {
        tdb_fit fit = TDB_FITS_ALL;
        tdb_status status = before->fits[range] ? find_fit(tensor, range, &fit) : TDB_OK;
        if (!status && fit < before->fits[range])
            status =
                tdb_attr_set(tensor->txn, tensor->now.stored.name, tdb_range_keys[range], NULL);
        TDB_TRY(tdb_txn_poison(tensor->txn, status == TDB_ENOTFOUND ? TDB_OK : status));
    }
    return TDB_OK;
}
