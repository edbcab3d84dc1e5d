/* Groups of times, in pandas' bins. Each time is counted in whole steps, days or months, and a bin
 * is so many of those. */
#include <stdlib.h>

#include "expr/times.h"
#include "ops/group/group.h"

static const char *const weekdays[] = {"MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN", NULL};
static const char *const months[] = {"JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL",
                                     "AUG", "SEP", "OCT", "NOV", "DEC", NULL};

static const struct unit {
    const char *name;
    int64_t step;    /* what is counted; 0 for months */
    int period;      /* of those, between the days or months that a bin may start or end in */
    bool labels_end; /* a bin is labelled by its last day, and anchored by that */
    const char *const *anchors;
    int anchor; /* unless another is given */
} units[] = {
    {"s", TDB_SECOND, 1},
    {"min", TDB_MINUTE, 1},
    {"h", TDB_HOUR, 1},
    {"D", TDB_DAY, 1},
    {"W", TDB_DAY, 7, true, weekdays, 6},
    {"MS", 0, 1},
    {"QS", 0, 3, false, months},
    {"YS", 0, 12, false, months},
    {"ME", 0, 1, true},
    {"QE", 0, 3, true, months, 11},
    {"YE", 0, 12, true, months, 11},
};

typedef struct bins {
    struct unit unit;
    int64_t width; /* in what the unit counts */
    tdb_time_units times;
    int64_t first, count; /* the count at which the first bin starts, and the number of bins */
} bins;

static bool parse_anchor(const char *text, struct unit *unit)
{
    if (!*text)
        return true;
    for (int i = 0; *text == '-' && unit->anchors && unit->anchors[i]; i++)
        if (!strcmp(text + 1, unit->anchors[i])) {
            unit->anchor = i;
            return true;
        }
    return false;
}

static tdb_status parse_frequency(const char *frequency, bins *b)
{
    enum { MOST_DIGITS = 9 };
    const size_t digits = strspn(frequency, "0123456789");
    const char *name = frequency + digits;
    const size_t length = strcspn(name, "-");
    const int64_t multiple = digits ? strtoll(frequency, NULL, 10) : 1;
    for (size_t i = 0; multiple && digits <= MOST_DIGITS && i < TDB_COUNT_OF(units); i++) {
        b->unit = units[i];
        b->width = multiple * units[i].period;
        if (strlen(units[i].name) == length && !strncmp(name, units[i].name, length) &&
            parse_anchor(name + length, &b->unit))
            return TDB_OK;
    }
    return TDB_FAIL(TDB_EINVAL,
                    "'%s' is no frequency; use s, min, h, D, W, MS, QS, YS, ME, QE or YE, as in "
                    "\"6h\", \"W-MON\" or \"QS-DEC\"",
                    frequency);
}

static int64_t modulo(int64_t a, int64_t b)
{
    return a - tdb_floor_div(a, b) * b;
}

/* From the earliest count. */
static int64_t start_of_first_bin(const bins *b, int64_t earliest)
{
    const struct unit *unit = &b->unit;
    if (unit->step && !unit->anchors) { /* bins follow each other from that day's midnight */
        const int64_t since_midnight = modulo(earliest, TDB_DAY / unit->step);
        return earliest - since_midnight % b->width;
    }
    const int64_t past_anchor =
        (unit->step ? tdb_day_of_week(b->times.calendar, earliest) : earliest) - unit->anchor;
    return unit->labels_end ? earliest + modulo(-past_anchor, unit->period) + 1 - b->width
                            : earliest - modulo(past_anchor, unit->period);
}

static tdb_instant label_of(const bins *b, int64_t bin)
{
    const int64_t count = b->first + (bin + b->unit.labels_end) * b->width;
    const tdb_instant start = b->unit.step ? (tdb_instant)count * b->unit.step
                                           : tdb_month_start(b->times.calendar, count);
    return b->unit.labels_end ? start - TDB_DAY : start;
}

static bool encode_labels(const bins *b, tdb_dtype dtype, int64_t *numbers)
{
    bool exact = true;
    for (int64_t bin = 0; bin < b->count; bin++)
        exact &= tdb_time_encode(&b->times, dtype, label_of(b, bin), numbers + bin);
    return exact;
}

/* In the units of the times, and integers if those are and can be. */
static tdb_expr *label_bins(const bins *b, const tdb_expr *times)
{
    tdb_spill numbers;
    tdb_dtype dtype = tdb_time_dtype(times->dtype);
    TDB_BUILD(times->txn,
              tdb_spill_create(&times->txn->job, b->count * (int64_t)sizeof(int64_t), &numbers));
    if (!encode_labels(b, dtype, (int64_t *)numbers.data) && dtype != TDB_FLOAT64)
        encode_labels(b, dtype = TDB_FLOAT64, (int64_t *)numbers.data);
    tdb_expr *labels = tdb_spilled_node(times->txn, dtype, 1, &b->count, &numbers);
    tdb_inherit_origin(labels, times);
    return labels;
}

/* Set the first bin and their number, and give each time its code. */
static tdb_expr *find_bins(bins *b, tdb_expr *times)
{
    tdb_txn *txn = times->txn;
    int64_t bounds[2] = {0, INT64_MIN};
    tdb_expr *counts = b->unit.step ? tdb_time_steps(times, &b->times, 0, b->unit.step)
                                    : tdb_time_months(times, &b->times);
    tdb_expr *missing = TDB_DO(equal, counts, tdb_int(txn, INT64_MIN));
    tdb_expr *ends[] = {
        tdb_reduce("min", tdb_where(missing, tdb_int(txn, INT64_MAX), counts), NULL),
        tdb_reduce("max", counts, NULL)};
    if (times->shape[0])
        TDB_BUILD(txn, tdb_read(tdb_stack(2, ends, 0), bounds, sizeof bounds));
    if (bounds[1] != INT64_MIN) {
        b->first = start_of_first_bin(b, bounds[0]);
        b->count = (bounds[1] - b->first) / b->width + 1;
    }
    if (b->count > INT32_MAX)
        return TDB_REFUSE(txn, TDB_ELIMIT, "the times span %lld bins, and the limit is 2^31 - 1",
                          (long long)b->count);
    tdb_expr *bin = TDB_DO(floor_divide, TDB_DO(subtract, counts, tdb_int(txn, b->first)),
                           tdb_int(txn, b->width));
    return tdb_where(missing, tdb_int(txn, -1), tdb_cast(bin, TDB_INT32));
}

tdb_expr *tdb_resample_axis(tdb_expr *x, int axis, const char *frequency)
{
    static const tdb_grouper grouper = {"resample", tdb_reduce_divided, tdb_spread_divided};
    TDB_PASS(x);
    bins b = {0};
    tdb_expr *times;
    TDB_BUILD(x->txn, tdb_axis_resolve(x->rank, &axis));
    TDB_BUILD(x->txn, parse_frequency(frequency, &b));
    TDB_BUILD(x->txn, tdb_labels_of(x, axis, &times));
    if (!times)
        return TDB_REFUSE(x->txn, TDB_EINVAL,
                          "resample needs a coordinate of times, and axis %d has no labels", axis);
    TDB_BUILD(x->txn, tdb_date_units_of(times, &b.times));
    tdb_expr *codes = tdb_lay_along(find_bins(&b, tdb_unlabelled(times)), x->rank, &axis);
    TDB_PASS(codes);
    tdb_division division = {(tdb_axes)1 << axis, b.count, .codes = codes,
                             .labels = label_bins(&b, times)};
    return tdb_divide(&grouper, x, 1, &division);
}

tdb_expr *tdb_resample(tdb_expr *x, const char *dim, const char *frequency)
{
    int axis;
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_expr_axis(x, dim, &axis));
    return tdb_resample_axis(x, axis, frequency);
}
