/* What a selector means for the labels of one axis, as in xarray. */
#include <stdio.h>

#include "kernel/digits.h"
#include "ops/labels/search.h"
#include "ops/ops.h"

typedef struct spelled {
    char text[TDB_MAX_NAME + 3];
} spelled;

static bool quote(void *context, const char *text)
{
    snprintf(context, sizeof(spelled), text ? "\"%.200s\"" : "None", text);
    return true;
}

static tdb_status spell(tdb_expr *single, spelled *out)
{
    tdb_scalar value;
    TDB_TRY(tdb_expr_status(single));
    if (single->dtype == TDB_STR)
        return tdb_read_texts(single, quote, out);
    TDB_TRY(tdb_read(single, &value, tdb_dtype_size(single->dtype)));
    snprintf(out->text, sizeof out->text, "%s", tdb_element_format(single->dtype, &value).text);
    return TDB_OK;
}

tdb_status tdb_require_found(tdb_expr *found, tdb_expr *wanted, const char *dim, const char *hint)
{
    bool all;
    spelled label;
    TDB_TRY(tdb_holds(tdb_reduce("all", found, NULL), &all));
    if (all)
        return TDB_OK;
    TDB_TRY(spell(tdb_take(tdb_flatten(wanted), tdb_reduce("argmin", found, NULL), 0), &label));
    return TDB_FAIL(TDB_ENOTFOUND, "'%s' has no label %s%s", dim, label.text, hint);
}

static tdb_expr *label_at(const tdb_label_search *s, int64_t position)
{
    return tdb_select_basic(s->labels, 1, &(tdb_index){TDB_INDEX_AT, position});
}

/* Parts that were appended out of order may end lower than they start, and do not descend. The
 * summaries and the first labels tell, so that a long coordinate is not read. */
tdb_status tdb_search_descends(const tdb_label_search *s, bool *truth)
{
    enum { LOOKED_AT = 4096 };
    const int64_t steps = tdb_min(s->labels->shape[0] - 1, LOOKED_AT);
    *truth = false;
    if (steps > 0)
        TDB_TRY(tdb_holds(TDB_DO(greater, label_at(s, 0), label_at(s, -1)), truth));
    if (!*truth)
        return TDB_OK;
    tdb_expr *x = s->labels;
    tdb_expr *rises = TDB_DO(less, tdb_narrow(x, 0, 0, steps), tdb_narrow(x, 0, 1, steps));
    tdb_expr *strays =
        TDB_DO(logical_or, TDB_DO(less, label_at(s, 0), tdb_reduce("nanmax", x, NULL)),
               TDB_DO(greater, label_at(s, -1), tdb_reduce("nanmin", x, NULL)));
    return tdb_holds(
        TDB_DO1(logical_not, TDB_DO(logical_or, strays, tdb_reduce("any", rises, NULL))), truth);
}

/* 0.1 means the float32 that is printed so. */
tdb_expr *tdb_as_label(const tdb_label_search *s, tdb_expr *wanted)
{
    if (s->labels->dtype == TDB_STR && wanted->dtype != TDB_STR && tdb_expr_cells(wanted))
        return TDB_REFUSE(s->txn, TDB_ETYPE,
                          "the labels of '%s' are text, not numbers; for a position use isel",
                          s->dim);
    tdb_expr *meant = tdb_labels_in_terms_of(wanted, s->labels);
    if (!meant && tdb_expr_cells(wanted))
        return TDB_REFUSE(s->txn, TDB_EINVAL, "these times cannot be compared with those of '%s'",
                          s->dim);
    meant = meant ? meant : tdb_narrow(s->labels, 0, 0, 0);
    TDB_PASS(meant);
    return tdb_is_inexact(meant->dtype) && tdb_is_inexact(s->labels->dtype)
               ? tdb_cast(meant, s->labels->dtype)
               : meant;
}

tdb_status tdb_refuse_repeated(const tdb_label_search *s, int64_t position)
{
    spelled label;
    TDB_TRY(spell(label_at(s, position), &label));
    return TDB_FAIL(TDB_EINVAL,
                    "'%s' has the label %s more than once, so a list cannot say which is meant; "
                    "select it alone, or use a mask from isin",
                    s->dim, label.text);
}

tdb_status tdb_search_units(const tdb_label_search *s, tdb_time_units *units)
{
    const tdb_status status = tdb_time_units_of(s->labels, units);
    return status ? tdb_error_prefix(status, "text cannot select along '%s': ", s->dim) : TDB_OK;
}

tdb_status tdb_label_index(tdb_expr *labels, const tdb_selector *selector, tdb_index *index)
{
    const tdb_label_search s = {labels->txn, tdb_with_dims(labels, 1, (const char *[]){NULL}),
                                selector, selector->dim};
    tdb_expr *const given[] = {s.labels, selector->at, selector->from, selector->to,
                               selector->tolerance};
    for (size_t i = 0; i < TDB_COUNT_OF(given); i++)
        TDB_TRY(given[i] ? tdb_expr_status(given[i]) : TDB_OK);
    tdb_expr *at = selector->at;
    if (!at)
        return tdb_find_span(&s, index);
    if (at->dtype == TDB_BOOL && at->rank && labels->dtype != TDB_BOOL) {
        *index = (tdb_index){TDB_INDEX_ARRAY, .array = at};
        return TDB_OK;
    }
    return !at->rank && tdb_is_time_text(&s, at) && selector->match == TDB_MATCH_EXACT
               ? tdb_find_period(&s, at, index)
               : tdb_find_points(&s, at, index);
}
