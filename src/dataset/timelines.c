#include "dataset/timelines.h"

#include <fnmatch.h>
#include <math.h>
#include <strings.h>

#include "dataset/dataset.h"
#include "exec/write/write.h"
#include "expr/times.h"
#include "ops/order/order.h"

/* A tensor's axis that lies along a timeline. */
typedef struct rider {
    const char *name;
    int axis;
    struct rider *next;
} rider;

typedef struct tdb_timeline {
    const char *labels;
    int64_t start;  /* the length that was stored, or else that of the first part */
    int64_t second; /* that of the part after those, or 0 */
    rider *riders;
    struct tdb_timeline *next;
} timeline;

bool tdb_is_time_dimension(const char *dim, const tdb_attributes *of_index)
{
    const char *axis = of_index ? tdb_attributes_text(of_index, "axis") : NULL;
    const char *units = of_index ? tdb_attributes_text(of_index, "units") : NULL;
    return (dim && !strcasecmp(dim, "time")) || (axis && !strcmp(axis, "T")) ||
           (units && strcasestr(units, " since "));
}

static bool holds_times(const tdb_var *m)
{
    if (!m || !tdb_var_has(m, TDB_INCOMING))
        return false;
    const tdb_part *part = &m->parts[TDB_INCOMING];
    return part->value->dtype >= TDB_INT8 && part->value->dtype <= TDB_FLOAT64 &&
           (tdb_part_is_time(m, TDB_INCOMING) ||
            tdb_is_time_dimension(m->name + tdb_group_length(m->name), &part->attributes));
}

static bool note_date(void *is_date, const char *text)
{
    *(bool *)is_date = text && !fnmatch("[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9]*", text, 0);
    return true;
}

/* A table's dates are text. */
static tdb_status starts_with_date(const tdb_var *m, bool *is_date)
{
    tdb_expr *x = m->parts[TDB_INCOMING].value;
    *is_date = false;
    return x && x->dtype == TDB_STR
               ? tdb_read_texts(tdb_narrow(tdb_flatten(x), 0, 0, 1), note_date, is_date)
               : TDB_OK;
}

tdb_status tdb_time_span_find(tdb_dataset *dataset, tdb_time_span *span)
{
    const tdb_var *m = tdb_growth_labels(dataset);
    if (!holds_times(m) || !tdb_expr_cells(m->parts[TDB_INCOMING].value))
        return TDB_OK;
    tdb_expr *x = tdb_cast(tdb_flatten(m->parts[TDB_INCOMING].value), TDB_FLOAT64);
    tdb_time_units units;
    TDB_TRY(tdb_expr_status(x));
    if (tdb_time_units_parse(tdb_part_text(m, TDB_INCOMING, "units"),
                             tdb_part_text(m, TDB_INCOMING, "calendar"), &units))
        units = (tdb_time_units){.unit = 1};
    TDB_TRY(tdb_read(tdb_narrow(x, 0, 0, 1), &span->first, sizeof(double)));
    TDB_TRY(tdb_read(tdb_narrow(x, 0, x->shape[0] - 1, 1), &span->last, sizeof(double)));
    span->first = (double)units.origin + span->first * (double)units.unit;
    span->last = (double)units.origin + span->last * (double)units.unit;
    span->known = !isnan(span->first);
    return TDB_OK;
}

/* An axis without a name goes with the dimension that it grows in step with. */
static bool rides(const tdb_var *m, int axis, const tdb_dimension *d)
{
    const tdb_var_axis *a = &m->axes[axis];
    if (a->dimension)
        return a->dimension == d;
    return a->grows && tdb_part_length(m, TDB_STORED, axis) == tdb_max(d->lengths[TDB_STORED], 0) &&
           tdb_part_length(m, TDB_INCOMING, axis) == d->lengths[TDB_INCOMING];
}

static tdb_status add_riders(tdb_arena *arena, timeline *t, const tdb_dataset *dataset,
                             const tdb_dimension *d)
{
    const tdb_var *m;
    TDB_EACH (m, dataset->members)
        for (int axis = 0; m->target && axis < m->rank; axis++) {
            if (!rides(m, axis, d))
                continue;
            const rider r = {tdb_arena_text(arena, m->name, strlen(m->name)), axis, t->riders};
            if (!r.name || !(t->riders = tdb_arena_copy(arena, &r, sizeof r)))
                return TDB_ENOMEM;
        }
    return TDB_OK;
}

static tdb_status note(tdb_timelines *timelines, const tdb_dataset *dataset, const tdb_dimension *d,
                       const char *labels)
{
    tdb_arena *arena = &timelines->arena;
    timeline *t = timelines->first;
    while (t && strcmp(t->labels, labels) != 0)
        t = t->next;
    if (!t) {
        const timeline made = {tdb_arena_text(arena, labels, strlen(labels)),
                               tdb_max(d->lengths[TDB_STORED], 0), .next = timelines->first};
        if (!made.labels || !(t = tdb_arena_copy(arena, &made, sizeof made)))
            return TDB_ENOMEM;
        timelines->first = t;
        TDB_TRY(add_riders(arena, t, dataset, d));
    }
    if (!t->second)
        *(t->start ? &t->second : &t->start) = d->lengths[TDB_INCOMING];
    return TDB_OK;
}

tdb_status tdb_timelines_note(tdb_timelines *timelines, const tdb_dataset *dataset)
{
    const tdb_dimension *d;
    TDB_EACH (d, dataset->dimensions) {
        const tdb_var *key = d->key ? d->key : d->labels;
        bool is_date;
        if (!key || !d->grows || d->lengths[TDB_INCOMING] <= 0)
            continue;
        TDB_TRY(starts_with_date(key, &is_date));
        if (is_date || holds_times(key))
            TDB_TRY(note(timelines, dataset, d, key->name));
    }
    return TDB_OK;
}

/* `reduction` is "any" or "all", over the comparisons of each time with the next. */
static tdb_status steps_are(const char *reduction, tdb_op op, tdb_expr *x, bool *holds)
{
    TDB_TRY(tdb_expr_status(x));
    const int64_t steps = tdb_max(x->shape[0] - 1, 0);
    tdb_expr *each =
        tdb_apply(op, tdb_narrow(x, 0, 0, steps), tdb_narrow(x, 0, x->shape[0] - steps, steps));
    return tdb_read(tdb_reduce(reduction, each, NULL), holds, sizeof *holds);
}

/* Most appends go on as the last stored step went, which shows without reading further back. */
static tdb_status goes_on(const timeline *t, tdb_expr *times, bool *holds)
{
    const int64_t from = tdb_max(t->start - 2, 0);
    tdb_expr *end = tdb_narrow(times, 0, from, times->shape[0] - from);
    TDB_TRY(steps_are("all", TDB_OP_less, end, holds));
    return *holds || t->start < 2 ? TDB_OK : steps_are("all", TDB_OP_greater, end, holds);
}

typedef struct course {
    bool rises, falls; /* anywhere, among the times that are not missing */
} course;

static tdb_status course_of(tdb_expr *times, int64_t start, int64_t count, course *c)
{
    tdb_expr *x = tdb_narrow(times, 0, start, count);
    tdb_expr *known = TDB_DO1(logical_not, TDB_DO1(isnan, x));
    x = tdb_select(x, 1, &(tdb_index){TDB_INDEX_ARRAY, .array = known});
    TDB_TRY(steps_are("any", TDB_OP_less, x, &c->rises));
    return steps_are("any", TDB_OP_greater, x, &c->falls);
}

static tdb_expr *bare(tdb_txn *txn, const char *name)
{
    tdb_tensor *tensor;
    TDB_BUILD(txn, tdb_tensor_find(txn, TDB_WRITE, name, &tensor));
    return tdb_nameless(tdb_bare_node(tensor));
}

static tdb_status move(tdb_txn *txn, const rider *r, int64_t start, tdb_expr *sources)
{
    tdb_tensor *tensor;
    TDB_TRY(tdb_tensor_find(txn, TDB_WRITE, r->name, &tensor));
    tdb_expr *cells = tdb_narrow(tdb_bare_node(tensor), r->axis, start, sources->shape[0]);
    TDB_TRY(tdb_expr_status(cells));
    TDB_TRY(tdb_scales_follow(&tensor->now.stored, cells)); /* so that packed data stays small */
    return tdb_assign(cells, 0, NULL, tdb_take(bare(txn, r->name), sources, r->axis));
}

/* What comes before the first cell that is out of place is not written. */
static tdb_status sort(const timeline *t, tdb_expr *times, bool descending)
{
    tdb_txn *txn = times->txn;
    const int64_t length = times->shape[0];
    int64_t start;
    tdb_expr *sources = tdb_compute(tdb_argsort(times, 0, descending));
    tdb_expr *moves = TDB_DO(not_equal, sources, tdb_positions(txn, 1, 0, length));
    TDB_TRY(tdb_read(tdb_reduce("argmax", moves, NULL), &start, sizeof start));
    TDB_TRY(tdb_expr_status(sources = tdb_narrow(sources, 0, start, length - start)));
    for (const rider *r = t->riders; r; r = r->next) {
        const size_t mark = tdb_mark(txn);
        const tdb_status status = move(txn, r, start, sources);
        tdb_rewind(txn, mark);
        TDB_TRY(status);
    }
    return TDB_OK;
}

static tdb_status put_in_order(tdb_txn *txn, const timeline *t)
{
    if (!t->second)
        return TDB_OK;
    tdb_expr *times = tdb_todense(bare(txn, t->labels));
    course before, whole;
    bool is_fine;
    TDB_TRY(tdb_expr_status(times));
    if (times->dtype == TDB_STR) {
        static const tdb_time_units microseconds = {
            .unit = 1000, .calendar = TDB_CALENDAR_PROLEPTIC, .dated = true};
        const tdb_status status =
            tdb_expr_status(times = tdb_time_thresholds(times, &microseconds, 0, TDB_INT64));
        if (status) /* unless all are dates, they are names */
            return status == TDB_EINVAL ? TDB_OK : status;
    }
    TDB_TRY(goes_on(t, times, &is_fine));
    if (is_fine)
        return TDB_OK;
    TDB_TRY(course_of(times, 0, t->start, &before));
    if (before.rises && before.falls) /* it has no order to keep */
        return TDB_OK;
    if (!before.rises && !before.falls) /* one time has no direction */
        TDB_TRY(course_of(times, t->start, t->second, &before));
    const bool descending = before.falls && !before.rises;
    TDB_TRY(course_of(times, 0, times->shape[0], &whole));
    return (descending ? whole.rises : whole.falls) ? sort(t, times, descending) : TDB_OK;
}

tdb_status tdb_timelines_end(tdb_timelines *timelines, tdb_txn *txn, tdb_status status)
{
    const size_t mark = tdb_mark(txn);
    for (const timeline *t = timelines->first; t && !status; t = t->next) {
        status = put_in_order(txn, t);
        tdb_rewind(txn, mark);
    }
    tdb_arena_free(&timelines->arena);
    return status;
}
