/* Labels that lie in a period, or between two bounds. */
#include <stdio.h>

#include "expr/text.h"
#include "ops/labels/search.h"
#include "ops/ops.h"

typedef struct date {
    char text[TDB_MAX_NAME + 1];
} date;

static bool keep_date(void *out, const char *text)
{
    snprintf(out, sizeof(date), "%s", text ? text : "");
    return true;
}

static tdb_status read_date(const tdb_label_search *s, tdb_expr *text, tdb_time_units *units,
                            tdb_period *period)
{
    date given;
    TDB_TRY(tdb_search_units(s, units));
    TDB_TRY(tdb_read_texts(text, keep_date, &given));
    return tdb_time_parse(units, given.text, period);
}

/* No float stands for an instant between two microseconds, but another reader may have made one. */
static bool is_off_microseconds(tdb_period period)
{
    return period.end - period.start == 1 && period.start % 1000;
}

static tdb_label_span span_of_period(const tdb_label_search *s, const tdb_time_units *units,
                                     tdb_period period)
{
    const int64_t slack = is_off_microseconds(period) ? tdb_time_slack(units, s->labels->dtype) : 0;
    return (tdb_label_span){tdb_time_bound(s->labels, units, period.start - slack),
                            tdb_time_bound(s->labels, units, period.end + slack), true};
}

/* As in pandas, a date names one step only if it is as precise as the steps are. Those around it
 * speak for the rest. */
static tdb_status names_one_step(const tdb_label_search *s, const tdb_time_units *units,
                                 tdb_period period, int64_t position, bool *one)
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

tdb_status tdb_find_period(const tdb_label_search *s, tdb_expr *text, tdb_index *index)
{
    tdb_time_units units;
    tdb_period period;
    bool one = false;
    TDB_TRY(read_date(s, text, &units, &period));
    TDB_TRY(tdb_labels_within(s->labels, span_of_period(s, &units, period), index));
    const int64_t count = index->kind == TDB_INDEX_SLICE ? index->stop - index->start : 2;
    TDB_TRY(tdb_require_found(tdb_number(s->txn, TDB_BOOL, count > 0), text, s->dim,
                              "; for the closest, add method=\"nearest\""));
    if (count == 1)
        TDB_TRY(names_one_step(s, &units, period, index->start, &one));
    index->kind = one ? TDB_INDEX_AT : index->kind;
    return TDB_OK;
}

static tdb_status span_of(const tdb_label_search *s, tdb_expr *bound, tdb_label_span *span)
{
    tdb_time_units units;
    tdb_period period;
    *span = (tdb_label_span){0};
    if (!bound)
        return TDB_OK;
    if (bound->rank)
        return TDB_FAIL(TDB_ESHAPE, "a bound along '%s' must be a single label", s->dim);
    if (!tdb_is_time_text(s, bound))
        return tdb_expr_status(span->first = span->last = tdb_as_label(s, bound));
    TDB_TRY(read_date(s, bound, &units, &period));
    *span = span_of_period(s, &units, period);
    return TDB_OK;
}

/* Text that is sorted, as dates in a table are, has a place for bounds that it lacks. */
static tdb_status find_among_sorted_texts(const tdb_label_search *s, tdb_status absent,
                                          tdb_index *index)
{
    tdb_expr *x = tdb_text_plain(s->labels);
    const int64_t steps = tdb_max(s->labels->shape[0] - 1, 0);
    tdb_error failure;
    bool sorted = true;
    tdb_error_save(&failure, absent);
    if (steps) {
        tdb_expr *rises =
            TDB_DO(less_equal, tdb_narrow(x, 0, 0, steps), tdb_narrow(x, 0, 1, steps));
        TDB_TRY(tdb_holds(tdb_reduce("all", rises, NULL), &sorted));
    }
    return sorted
               ? tdb_labels_within(x, (tdb_label_span){s->selector->from, s->selector->to}, index)
               : tdb_error_raise(&failure);
}

/* The range of other text is all between two labels that it has. */
static tdb_status find_between_texts(const tdb_label_search *s, tdb_index *index)
{
    tdb_expr *const bounds[] = {s->selector->from, s->selector->to};
    int64_t ends[] = {0, s->labels->shape[0] - 1};
    for (int side = 0; side < 2; side++) {
        tdb_index found = {TDB_INDEX_AT, ends[side]};
        const tdb_status status = bounds[side] ? tdb_find_points(s, bounds[side], &found) : TDB_OK;
        if (status)
            return status == TDB_ENOTFOUND ? find_among_sorted_texts(s, status, index) : status;
        ends[side] = found.start;
        if (found.kind == TDB_INDEX_ARRAY)
            TDB_TRY(tdb_read(tdb_reduce(side ? "max" : "min", found.array, NULL), &ends[side], 8));
    }
    *index = (tdb_index){TDB_INDEX_SLICE, ends[0], ends[1] + 1, 1};
    return TDB_OK;
}

/* From 350 to 10 degrees east is not from 10 to 350. */
static tdb_status check_not_wrapping(const tdb_label_search *s)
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

static tdb_status find_range(const tdb_label_search *s, tdb_index *index)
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
    TDB_TRY(tdb_search_descends(s, &backward));
    swapped = backward; /* an open end is that of the axis */
    if (from.first && to.first)
        TDB_TRY(tdb_holds(tdb_apply(to.last_excluded ? TDB_OP_greater_equal : TDB_OP_greater,
                                    from.first, to.last),
                          &swapped));
    if (swapped && !backward)
        TDB_TRY(check_not_wrapping(s));
    const tdb_label_span *low = swapped ? &to : &from, *high = swapped ? &from : &to;
    return tdb_labels_within(s->labels,
                             (tdb_label_span){low->first, high->last, high->last_excluded}, index);
}

tdb_status tdb_find_span(const tdb_label_search *s, tdb_index *index)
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
