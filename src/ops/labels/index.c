/* What a selector means for the labels of one axis, as in xarray. */
#include <stdio.h>

#include "expr/times.h"
#include "kernel/digits.h"
#include "ops/labels/labels.h"
#include "ops/ops.h"

typedef struct search {
    tdb_txn *txn;
    tdb_expr *labels;
    const tdb_selector *selector;
    const char *dim;
} search;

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

static tdb_status holds(tdb_expr *condition, bool *truth)
{
    return tdb_read(condition, truth, sizeof *truth);
}

static tdb_status require_found(tdb_expr *found, tdb_expr *wanted, const char *dim,
                                const char *hint)
{
    bool all;
    spelled label;
    TDB_TRY(holds(tdb_reduce("all", found, NULL), &all));
    if (all)
        return TDB_OK;
    TDB_TRY(spell(tdb_take(tdb_flatten(wanted), tdb_reduce("argmin", found, NULL), 0), &label));
    return TDB_FAIL(TDB_ENOTFOUND, "'%s' has no label %s%s", dim, label.text, hint);
}

static tdb_expr *label_at(const search *s, int64_t position)
{
    return tdb_select_basic(s->labels, 1, &(tdb_index){TDB_INDEX_AT, position});
}

static tdb_status descends(const search *s, bool *truth)
{
    *truth = false;
    return s->labels->shape[0] > 1 ? holds(TDB_DO(greater, label_at(s, 0), label_at(s, -1)), truth)
                                   : TDB_OK;
}

static bool is_date(const search *s, const tdb_expr *wanted)
{
    return wanted->dtype == TDB_STR && s->labels->dtype != TDB_STR;
}

/* 0.1 means the float32 that is printed so. */
static tdb_expr *as_label(const search *s, tdb_expr *wanted)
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

/* ---- Dates ---- */

typedef struct dates {
    tdb_time_units units;
    TDB_LIST(tdb_period) periods;
    tdb_error failure;
} dates;

static bool add_date(void *context, const char *text)
{
    dates *d = context;
    tdb_period period;
    tdb_status status = tdb_date_parse(d->units.calendar, text ? text : "", &period);
    if (!status && !TDB_LIST_PUSH(&d->periods, period))
        status = TDB_ENOMEM;
    if (status)
        tdb_error_save(&d->failure, status);
    return !status;
}

/* The caller frees the periods, even on failure. */
static tdb_status read_dates(const search *s, tdb_expr *texts, dates *d)
{
    tdb_status status = tdb_date_units_of(s->labels, &d->units);
    if (status)
        return tdb_error_prefix(status, "text cannot select along '%s': ", s->dim);
    status = tdb_read_texts(texts, add_date, d);
    return d->failure.status ? tdb_error_raise(&d->failure) : status;
}

static tdb_status read_date(const search *s, tdb_expr *text, tdb_time_units *units,
                            tdb_period *period)
{
    dates d = {0};
    const tdb_status status = read_dates(s, text, &d);
    if (!status)
        *period = d.periods.items[0];
    *units = d.units;
    tdb_free(d.periods.items);
    return status;
}

/* For each date, the least number that stands for `delay` after its start, or later. */
static tdb_expr *thresholds(const search *s, const dates *d, const tdb_expr *texts, int64_t delay,
                            tdb_dtype dtype)
{
    tdb_spill numbers;
    TDB_BUILD(s->txn, tdb_spill_create(&s->txn->job, 8 * (int64_t)d->periods.count, &numbers));
    for (size_t i = 0; i < d->periods.count; i++) {
        const tdb_scalar number =
            tdb_time_threshold(&d->units, dtype, d->periods.items[i].start + delay);
        memcpy(numbers.data + 8 * i, &number, 8);
    }
    return tdb_spilled_node(s->txn, dtype, texts->rank, texts->shape, &numbers);
}

/* Several numbers stand for one instant, so a label is that date if it lies between these two. */
static tdb_status date_bounds(const search *s, tdb_expr *texts, tdb_expr **at, tdb_expr **after)
{
    dates d = {0};
    const tdb_dtype dtype =
        s->selector->match == TDB_MATCH_NEAREST ? TDB_FLOAT64 : tdb_time_dtype(s->labels->dtype);
    const tdb_status status = read_dates(s, texts, &d);
    if (!status) {
        *at = thresholds(s, &d, texts, 0, dtype);
        *after = thresholds(s, &d, texts, 1, dtype);
    }
    tdb_free(d.periods.items);
    return status;
}

static tdb_label_span span_of_period(const search *s, const tdb_time_units *units,
                                     tdb_period period)
{
    return (tdb_label_span){tdb_time_bound(s->labels, units, period.start),
                            tdb_time_bound(s->labels, units, period.end), true};
}

/* As in pandas, a date names one step only if it is as precise as the steps are. Those around it
 * speak for the rest. */
static tdb_status names_one_step(const search *s, const tdb_time_units *units, tdb_period period,
                                 int64_t position, bool *one)
{
    enum { AROUND = 256 };
    const tdb_dtype dtype = tdb_time_dtype(s->labels->dtype);
    const int64_t first = tdb_max(position - AROUND, 0);
    const int64_t count = tdb_min(position + AROUND, s->labels->shape[0]) - first;
    int64_t numbers[2 * AROUND];
    TDB_TRY(tdb_read(tdb_cast(tdb_narrow(s->labels, 0, first, count), dtype), numbers,
                     8 * (size_t)count));
    *one = period.end - period.start <= TDB_DAY;
    for (int64_t i = 0; *one && i < count; i++) {
        tdb_instant t;
        *one = !tdb_time_decode(units, dtype, &numbers[i], &t) ||
               (t - period.start) % (period.end - period.start) == 0;
    }
    return TDB_OK;
}

static tdb_status find_period(const search *s, tdb_expr *text, tdb_index *index)
{
    tdb_time_units units;
    tdb_period period;
    bool one = false;
    TDB_TRY(read_date(s, text, &units, &period));
    TDB_TRY(tdb_labels_within(s->labels, span_of_period(s, &units, period), index));
    const int64_t count = index->kind == TDB_INDEX_SLICE ? index->stop - index->start : 2;
    TDB_TRY(require_found(tdb_number(s->txn, TDB_BOOL, count > 0), text, s->dim,
                          "; for the closest, add method=\"nearest\""));
    if (count == 1)
        TDB_TRY(names_one_step(s, &units, period, index->start, &one));
    index->kind = one ? TDB_INDEX_AT : index->kind;
    return TDB_OK;
}

/* ---- Labels one by one ---- */

static tdb_expr *is_position(tdb_expr *positions)
{
    TDB_PASS(positions);
    return TDB_DO(greater_equal, positions, tdb_int(positions->txn, 0));
}

/* Where `positions` are -1, that stays. */
static tdb_expr *only_where(const search *s, tdb_expr *positions, tdb_op test, tdb_expr *limit)
{
    if (!s->labels->shape[0])
        return positions;
    tdb_expr *found = tdb_take(s->labels, positions, 0);
    return tdb_where(tdb_apply(test, found, limit), positions, tdb_int(s->txn, -1));
}

static tdb_expr *within_tolerance(const search *s, tdb_expr *positions, tdb_expr *wanted)
{
    if (!s->selector->tolerance)
        return positions;
    tdb_expr *real = tdb_cast(wanted, TDB_FLOAT64), *reach = s->selector->tolerance;
    positions = only_where(s, positions, TDB_OP_less_equal, TDB_DO(add, real, reach));
    return only_where(s, positions, TDB_OP_greater_equal, TDB_DO(subtract, real, reach));
}

/* Before and after go by position, so they trade places where the labels descend. */
static tdb_expr *find_near(const search *s, tdb_expr *wanted)
{
    tdb_match match = s->selector->match;
    tdb_expr *at = wanted, *after = NULL;
    bool backward;
    if (s->labels->dtype == TDB_STR)
        return TDB_REFUSE(s->txn, TDB_ETYPE,
                          "the labels of '%s' are text, so none is nearer than another", s->dim);
    TDB_BUILD(s->txn, descends(s, &backward));
    if (backward && (match == TDB_MATCH_BEFORE || match == TDB_MATCH_AFTER))
        match = match == TDB_MATCH_BEFORE ? TDB_MATCH_AFTER : TDB_MATCH_BEFORE;
    if (is_date(s, wanted))
        TDB_BUILD(s->txn, date_bounds(s, wanted, &at, &after));
    else
        at = as_label(s, wanted);
    if (!after || match == TDB_MATCH_NEAREST || match == TDB_MATCH_AFTER)
        return within_tolerance(s, tdb_labels_near(s->labels, at, match), at);
    tdb_expr *exact =
        only_where(s, tdb_labels_near(s->labels, at, TDB_MATCH_AFTER), TDB_OP_less, after);
    if (match == TDB_MATCH_EXACT)
        return exact;
    tdb_expr *earlier = tdb_labels_near(
        s->labels, TDB_DO(subtract, at, tdb_int(s->txn, !tdb_is_inexact(s->labels->dtype))), match);
    return within_tolerance(s, tdb_where(is_position(exact), exact, earlier), at);
}

static tdb_status refuse_repeated(const search *s, int64_t position)
{
    spelled label;
    TDB_TRY(spell(label_at(s, position), &label));
    return TDB_FAIL(TDB_EINVAL,
                    "'%s' has the label %s more than once, so a list cannot say which is meant; "
                    "select it alone, or use a mask from isin",
                    s->dim, label.text);
}

/* A list lies along the dimension that it picks from, unless it has one of its own. */
static tdb_status index_at(tdb_expr *positions, const tdb_expr *wanted, tdb_index *index)
{
    if (!wanted->rank) {
        *index = (tdb_index){TDB_INDEX_AT};
        return tdb_read(positions, &index->start, sizeof index->start);
    }
    *index = (tdb_index){TDB_INDEX_ARRAY, .array = tdb_same_values(tdb_compute(positions))};
    for (int axis = 0; axis < index->array->rank; axis++)
        tdb_inherit_axis(index->array, axis, wanted, axis);
    return tdb_expr_status(index->array);
}

static tdb_status find_labels(const search *s, tdb_expr *wanted, tdb_index *index)
{
    const bool exact = s->selector->match == TDB_MATCH_EXACT;
    const char *const unnamed[TDB_MAX_RANK] = {0};
    tdb_expr *plain = wanted->rank ? tdb_with_dims(wanted, wanted->rank, unnamed) : wanted;
    tdb_matches matches = {.repeated = -1};
    TDB_TRY(tdb_expr_status(plain));
    if (exact && !is_date(s, wanted))
        TDB_TRY(tdb_labels_find(s->labels, as_label(s, plain), &matches));
    else
        matches.positions = tdb_compute(find_near(s, plain));
    TDB_TRY(require_found(is_position(matches.positions), plain, s->dim,
                          !exact ? " near enough"
                          : s->labels->dtype == TDB_STR
                              ? ""
                              : "; for the closest, add method=\"nearest\""));
    if (matches.repeated < 0)
        return index_at(matches.positions, wanted, index);
    if (wanted->rank)
        return refuse_repeated(s, matches.repeated);
    *index = (tdb_index){TDB_INDEX_ARRAY,
                         .array = tdb_compress(NULL, TDB_DO(equal, s->labels, as_label(s, plain)))};
    return tdb_expr_status(index->array);
}

/* ---- Ranges ---- */

static tdb_status span_of(const search *s, tdb_expr *bound, tdb_label_span *span)
{
    tdb_time_units units;
    tdb_period period;
    *span = (tdb_label_span){0};
    if (!bound)
        return TDB_OK;
    if (bound->rank)
        return TDB_FAIL(TDB_ESHAPE, "a bound along '%s' must be a single label", s->dim);
    if (!is_date(s, bound))
        return tdb_expr_status(span->first = span->last = as_label(s, bound));
    TDB_TRY(read_date(s, bound, &units, &period));
    *span = span_of_period(s, &units, period);
    return TDB_OK;
}

/* Text has no order worth the name, so its range is all between two labels that it has. */
static tdb_status find_between_texts(const search *s, tdb_index *index)
{
    tdb_expr *const bounds[] = {s->selector->from, s->selector->to};
    int64_t ends[] = {0, s->labels->shape[0] - 1};
    for (int side = 0; side < 2; side++) {
        tdb_index found = {TDB_INDEX_AT, ends[side]};
        TDB_TRY(bounds[side] ? find_labels(s, bounds[side], &found) : TDB_OK);
        ends[side] = found.start;
        if (found.kind == TDB_INDEX_ARRAY)
            TDB_TRY(tdb_read(tdb_reduce(side ? "max" : "min", found.array, NULL), &ends[side], 8));
    }
    *index = (tdb_index){TDB_INDEX_SLICE, ends[0], ends[1] + 1, 1};
    return TDB_OK;
}

/* From 350 to 10 degrees east is not from 10 to 350. */
static tdb_status check_not_wrapping(const search *s)
{
    char units[32] = "";
    if (s->labels->origin)
        TDB_TRY(tdb_attribute_text(s->labels->origin->tensor, "units", units, sizeof units));
    const bool is_longitude = !strncasecmp(s->dim, "lon", 3) ||
                              (!strncasecmp(units, "degree", 6) && strpbrk(units + 6, "Ee"));
    return is_longitude ? TDB_FAIL(TDB_EINVAL,
                                   "the range along '%s' ends before it starts; to go round the "
                                   "globe, concatenate its two parts",
                                   s->dim)
                        : TDB_OK;
}

static tdb_status find_range(const search *s, tdb_index *index)
{
    tdb_label_span from, to;
    bool backward, swapped;
    if (!s->selector->from && !s->selector->to) {
        *index = (tdb_index){TDB_INDEX_SLICE, 0, s->labels->shape[0], 1};
        return TDB_OK;
    }
    if (s->labels->dtype == TDB_STR)
        return find_between_texts(s, index);
    TDB_TRY(span_of(s, s->selector->from, &from));
    TDB_TRY(span_of(s, s->selector->to, &to));
    TDB_TRY(descends(s, &backward));
    swapped = backward; /* an open end is that of the axis */
    if (from.first && to.first)
        TDB_TRY(holds(tdb_apply(to.last_excluded ? TDB_OP_greater_equal : TDB_OP_greater,
                                from.first, to.last),
                      &swapped));
    if (swapped && !backward)
        TDB_TRY(check_not_wrapping(s));
    const tdb_label_span *low = swapped ? &to : &from, *high = swapped ? &from : &to;
    return tdb_labels_within(s->labels,
                             (tdb_label_span){low->first, high->last, high->last_excluded}, index);
}

static tdb_status find_every_nth(const search *s, tdb_index *index)
{
    const int64_t step = s->selector->step ? s->selector->step : 1;
    if (s->selector->match != TDB_MATCH_EXACT || step < 0)
        return TDB_FAIL(TDB_EINVAL, "a range along '%s' takes no method, and no negative step",
                        s->dim);
    TDB_TRY(find_range(s, index));
    index->step = step;
    if (index->kind != TDB_INDEX_ARRAY)
        return TDB_OK;
    const tdb_index every = {TDB_INDEX_SLICE, TDB_OMITTED, TDB_OMITTED, step};
    return tdb_expr_status(index->array = tdb_select_basic(index->array, 1, &every));
}

tdb_status tdb_label_index(tdb_expr *labels, const tdb_selector *selector, tdb_index *index)
{
    const search s = {labels->txn, tdb_with_dims(labels, 1, (const char *[]){NULL}), selector,
                      selector->dim};
    tdb_expr *const given[] = {s.labels, selector->at, selector->from, selector->to,
                               selector->tolerance};
    for (size_t i = 0; i < TDB_COUNT_OF(given); i++)
        TDB_TRY(given[i] ? tdb_expr_status(given[i]) : TDB_OK);
    tdb_expr *at = selector->at;
    if (!at)
        return find_every_nth(&s, index);
    if (at->dtype == TDB_BOOL && at->rank && labels->dtype != TDB_BOOL) {
        *index = (tdb_index){TDB_INDEX_ARRAY, .array = at};
        return TDB_OK;
    }
    return !at->rank && is_date(&s, at) && selector->match == TDB_MATCH_EXACT
               ? find_period(&s, at, index)
               : find_labels(&s, at, index);
}
