/* Lining a dimension up by its labels: where the cells of each part go, or why they cannot. */
#include <inttypes.h>
#include <stdio.h>

#include "dataset/dataset.h"
#include "exec/write/coordinates.h"
#include "expr/text.h"
#include "kernel/digits.h"
#include "ops/labels/labels.h"
#include "ops/ops.h"

typedef struct lining {
    tdb_dataset *dataset;
    tdb_dimension *dimension;
    tdb_var *key;
    tdb_expr *labels[TDB_SIDES]; /* in the same terms; NULL for a side that has none */
} lining;

typedef struct label_text {
    char text[96];
} label_text;

static bool quote(void *out, const char *text)
{
    snprintf(((label_text *)out)->text, sizeof(label_text), text ? "'%.80s'" : "<NA>", text);
    return true;
}

/* For a message, which a failure here must not replace. */
static label_text show(const lining *l, tdb_side side, int64_t position)
{
    tdb_expr *x = tdb_narrow(l->labels[side], 0, position, 1);
    const tdb_var *m = l->key;
    const tdb_dtype dtype = tdb_time_dtype(x->dtype);
    label_text out = {"?"};
    tdb_time_units units = m->units;
    tdb_scalar value;
    tdb_instant t;
    if (x->dtype == TDB_STR)
        return tdb_read_texts(x, quote, &out) ? (label_text){"?"} : out;
    if ((units.unit || !tdb_time_units_parse(tdb_part_text(m, side, "units"),
                                             tdb_part_text(m, side, "calendar"), &units)) &&
        units.dated && !tdb_read(tdb_cast(x, dtype), &value, tdb_dtype_size(dtype)) &&
        tdb_time_decode(&units, dtype, &value, &t))
        snprintf(out.text, sizeof out, "%s", tdb_date_format(units.calendar, t, TDB_DAY).text);
    else if (!tdb_read(x, &value, tdb_dtype_size(x->dtype)))
        snprintf(out.text, sizeof out, "%s", tdb_element_format(x->dtype, &value).text);
    return out;
}

static tdb_status holds_anywhere(tdb_expr *condition, bool *any)
{
    return tdb_read(tdb_reduce("any", condition, NULL), any, sizeof *any);
}

/* -1 if it holds nowhere. */
static tdb_status first_where(tdb_expr *condition, int64_t *position)
{
    bool any;
    *position = -1;
    TDB_TRY(holds_anywhere(condition, &any));
    return any ? tdb_read(tdb_reduce("argmax", condition, NULL), position, sizeof *position)
               : TDB_OK;
}

static tdb_expr *absent(tdb_expr *positions)
{
    TDB_PASS(positions);
    return TDB_DO(less, positions, tdb_int(positions->txn, 0));
}

static tdb_expr *present(tdb_expr *positions)
{
    return TDB_DO1(logical_not, absent(positions));
}

/* Most coordinates rise, and so need no search. */
static tdb_status find_repeat(tdb_expr *labels, int64_t *position)
{
    const int64_t steps = labels->shape[0] - 1;
    bool may_repeat = steps > 0;
    tdb_matches matches = {.repeated = -1};
    if (may_repeat && tdb_dtype_kind(labels->dtype) != TDB_KIND_COMPLEX) {
        tdb_expr *x = tdb_cells_of(labels);
        tdb_expr *rises = TDB_DO(less, tdb_narrow(x, 0, 0, steps), tdb_narrow(x, 0, 1, steps));
        TDB_TRY(holds_anywhere(TDB_DO1(logical_not, rises), &may_repeat));
    }
    const tdb_status status = may_repeat ? tdb_label_matches(labels, labels, &matches) : TDB_OK;
    *position = matches.repeated;
    return status;
}

/* Whether the positions are a run, forwards or backwards, which the route then is. */
static tdb_status find_run(tdb_expr *positions, tdb_route *route, bool *is_run)
{
    tdb_txn *txn = positions->txn;
    const int64_t count = positions->shape[0];
    int64_t first[2] = {0, 1};
    bool strays;
    const int64_t known = tdb_min(count, 2);
    TDB_TRY(tdb_read(tdb_narrow(positions, 0, 0, known), first, (size_t)known * sizeof *first));
    *route = (tdb_route){first[0], count > 1 && first[1] < first[0] ? -1 : 1};
    tdb_expr *run = TDB_DO(multiply, tdb_positions(txn, 1, 0, count), tdb_int(txn, route->step));
    run = TDB_DO(add, run, tdb_int(txn, route->start));
    TDB_TRY(holds_anywhere(TDB_DO(logical_or, TDB_DO(not_equal, positions, run), absent(positions)),
                           &strays));
    *is_run = !strays;
    return TDB_OK;
}

/* From the cells with `labels` to their `positions` in `goal`. */
static tdb_status find_route(const lining *l, tdb_expr *labels, tdb_expr *goal, tdb_expr *positions,
                             tdb_route *route)
{
    bool is_run, has_gaps;
    TDB_TRY(tdb_expr_status(positions));
    TDB_TRY(find_run(positions, route, &is_run));
    if (is_run)
        return TDB_OK;
    route->positions = tdb_compute(positions);
    TDB_TRY(tdb_dataset_hold(l->dataset, &route->positions));
    if (goal->shape[0] > labels->shape[0])
        return TDB_OK;
    tdb_expr *sources = tdb_compute(tdb_label_positions(labels, goal));
    TDB_TRY(holds_anywhere(absent(sources), &has_gaps));
    route->sources = has_gaps ? NULL : sources;
    return has_gaps ? TDB_OK : tdb_dataset_hold(l->dataset, &route->sources);
}

/* Models often keep the real time beside a counter that is the same in every file. */
static const tdb_var *other_time(const lining *l)
{
    const tdb_var *m;
    TDB_EACH (m, l->dataset->members)
        if (m != l->key && m->rank == 1 && m->axes[0].dimension == l->dimension && m->coordinate &&
            tdb_var_has(m, TDB_INCOMING) && tdb_part_is_time(m, TDB_INCOMING))
            return m;
    return NULL;
}

static tdb_status suggest_key(const lining *l, tdb_status status, tdb_detail otherwise)
{
    const tdb_var *other = other_time(l);
    if (!other)
        return tdb_detailed(otherwise, status);
    return tdb_detailed(TDB_DETAIL_NEEDS_ALONG,
                        tdb_error_suffix(status, "; if '%s' holds the real times, go along that",
                                         other->name + tdb_group_length(other->name)));
}

static tdb_status refuse_repeats(const lining *l)
{
    tdb_expr *stored = l->labels[TDB_STORED], *incoming = l->labels[TDB_INCOMING];
    int64_t at;
    TDB_TRY(find_repeat(incoming, &at));
    if (at >= 0)
        return suggest_key(
            l, tdb_fail(TDB_EINVAL, "it has the label %s twice", show(l, TDB_INCOMING, at).text),
            TDB_DETAIL_NONE);
    if (stored) {
        tdb_matches matches;
        TDB_TRY(tdb_labels_find(stored, incoming, &matches));
        TDB_TRY(first_where(present(matches.positions), &at));
    }
    if (at < 0)
        return TDB_OK;
    return suggest_key(l,
                       tdb_fail(TDB_EINVAL,
                                "the label %s is already stored, and cannot be repeated",
                                show(l, TDB_INCOMING, at).text),
                       l->dataset->annotated ? TDB_DETAIL_NEEDS_SAMPLE : TDB_DETAIL_NEEDS_UPDATE);
}

static tdb_status refuse_ambiguous(const lining *l, tdb_side side, int64_t at)
{
    return suggest_key(l,
                       tdb_fail(TDB_EINVAL,
                                "its labels differ from the stored ones, and cannot be lined up "
                                "since %s %s twice",
                                side == TDB_STORED ? "those have" : "it has",
                                show(l, side, at).text),
                       TDB_DETAIL_NONE);
}

/* The label at `at` is not stored; or if that is -1, some stored ones are not incoming. */
static tdb_status refuse_other_labels(const lining *l, int64_t at)
{
    const tdb_dimension *d = l->dimension;
    const tdb_if_exists mode = l->dataset->options.if_exists;
    if (at >= 0)
        tdb_fail(TDB_ESHAPE, "the label %s is not among the stored ones",
                 show(l, TDB_INCOMING, at).text);
    else if (d->lengths[TDB_INCOMING] < d->lengths[TDB_STORED])
        tdb_fail(TDB_ESHAPE, "it has only %" PRId64 " of the %" PRId64 " stored labels",
                 d->lengths[TDB_INCOMING], d->lengths[TDB_STORED]);
    else
        tdb_fail(TDB_ESHAPE, "its labels are in another order than the stored ones");
    switch (mode) {
    case TDB_IF_EXISTS_APPEND:
        return tdb_detailed(TDB_DETAIL_NEEDS_JOIN,
                            tdb_error_suffix(TDB_ESHAPE, ", so it differs; join them"));
    case TDB_IF_EXISTS_UPDATE:
        return tdb_detailed(
            TDB_DETAIL_NEEDS_APPEND,
            tdb_error_suffix(TDB_ESHAPE, "; an update adds no cells, so append it"));
    case TDB_IF_EXISTS_REPLACE:
        return tdb_detailed(TDB_DETAIL_NEEDS_GROUP,
                            tdb_error_suffix(TDB_ESHAPE,
                                             ", so replacing it would relabel tensors that stay; "
                                             "delete those, or store it in another group"));
    default:
        return tdb_detailed(TDB_DETAIL_NEEDS_MODE,
                            tdb_error_suffix(TDB_ESHAPE,
                                             ", and a coordinate never changes; update, append, "
                                             "use another group, or start again"));
    }
}

static tdb_expr *pick(tdb_expr *labels, tdb_expr *mask)
{
    return tdb_select(labels, 1, &(tdb_index){TDB_INDEX_ARRAY, .array = mask});
}

/* New text goes last, so that no stored cell moves. Numbers go in order, as the stored ones run. */
static tdb_expr *united(tdb_expr *stored, tdb_expr *more)
{
    TDB_PASS(more);
    tdb_expr *all = tdb_concatenate(2, (tdb_expr *[]){stored, more}, 0);
    const int64_t steps = stored->shape[0] - 1;
    bool rises = true;
    if (!more->shape[0] || stored->dtype == TDB_STR)
        return all;
    if (steps > 0)
        TDB_BUILD(stored->txn, holds_anywhere(TDB_DO(less, tdb_narrow(stored, 0, 0, steps),
                                                     tdb_narrow(stored, 0, 1, steps)),
                                              &rises));
    return tdb_sort(all, 0, !rises);
}

static tdb_status join(const lining *l, tdb_expr *found)
{
    tdb_dimension *d = l->dimension;
    tdb_expr *stored = l->labels[TDB_STORED], *incoming = l->labels[TDB_INCOMING];
    int64_t at;
    TDB_TRY(find_repeat(stored, &at));
    if (at >= 0)
        return refuse_ambiguous(l, TDB_STORED, at);
    tdb_expr *result =
        tdb_compute(l->dataset->options.join == TDB_JOIN_OUTER
                        ? united(stored, pick(incoming, absent(found)))
                        : pick(stored, present(tdb_label_positions(incoming, stored))));
    TDB_TRY(tdb_expr_status(result));
    if (!(d->length = result->shape[0]))
        return TDB_FAIL(TDB_ESHAPE, "it has no label in common with the stored ones, so an inner "
                                    "join would leave nothing");
    for (tdb_side side = 0; side < TDB_SIDES; side++)
        TDB_TRY(find_route(l, l->labels[side], result, tdb_label_positions(result, l->labels[side]),
                           &d->routes[side]));
    return TDB_OK;
}

static tdb_status line_up(const lining *l)
{
    tdb_dimension *d = l->dimension;
    const tdb_dataset_options *options = &l->dataset->options;
    tdb_expr *stored = l->labels[TDB_STORED], *incoming = l->labels[TDB_INCOMING];
    tdb_matches matches;
    int64_t repeated, stranger;
    bool equal;
    TDB_TRY(tdb_labels_compare(stored, incoming, &equal));
    if (equal)
        return TDB_OK;
    TDB_TRY(tdb_labels_find(stored, incoming, &matches));
    TDB_TRY(first_where(absent(matches.positions), &stranger));
    const bool covers = incoming->shape[0] >= stored->shape[0];
    if (options->if_exists == TDB_IF_EXISTS_REPLACE ||
        (!options->join &&
         (stranger >= 0 || (!covers && options->if_exists != TDB_IF_EXISTS_UPDATE))))
        return refuse_other_labels(l, stranger);
    if (matches.repeated >= 0)
        return refuse_ambiguous(l, TDB_STORED, matches.repeated);
    TDB_TRY(find_repeat(incoming, &repeated));
    if (repeated >= 0)
        return refuse_ambiguous(l, TDB_INCOMING, repeated);
    TDB_TRY(find_route(l, incoming, stored, matches.positions, &d->overlap));
    d->routes[TDB_INCOMING] = d->overlap;
    return options->join && (stranger >= 0 || !covers) ? join(l, matches.positions) : TDB_OK;
}

bool tdb_dimension_keeps_stored(const tdb_dimension *d)
{
    const tdb_route *route = &d->routes[TDB_STORED];
    return !route->positions && !route->start && route->step == 1;
}

/* The incoming labels, with the stored time in place of one that is another reading of it. */
static tdb_expr *snapped(const lining *l)
{
    tdb_expr *stored = l->labels[TDB_STORED], *incoming = l->labels[TDB_INCOMING];
    if (!stored->shape[0] || !tdb_var_times_near(l->key, incoming, incoming))
        return incoming;
    tdb_expr *nearest = tdb_take(stored, tdb_labels_near(stored, incoming, TDB_MATCH_NEAREST), 0);
    return tdb_compute(tdb_where(tdb_var_times_near(l->key, nearest, incoming), nearest, incoming));
}

static tdb_status line_up_by(lining *l)
{
    for (tdb_side side = 0; side < TDB_SIDES; side++) {
        if (!tdb_var_has(l->key, side))
            continue;
        tdb_expr *x = tdb_flatten(tdb_var_comparable(l->key, tdb_part_converted(l->key, side)));
        TDB_TRY(tdb_expr_status(x));
        l->labels[side] = x = x->fill ? tdb_todense(x) : x;
        TDB_TRY(tdb_expr_status(x));
    }
    if (!l->labels[TDB_INCOMING] || (!l->labels[TDB_STORED] && !l->dimension->grows))
        return TDB_OK;
    if (l->key->awaited)
        return TDB_FAIL(TDB_EMISUSE, "a coordinate needs a value, and cannot come in blocks");
    if (l->labels[TDB_STORED])
        TDB_TRY(tdb_expr_status(l->labels[TDB_INCOMING] = snapped(l)));
    return l->dimension->grows ? refuse_repeats(l) : line_up(l);
}

tdb_status tdb_dimension_line_up(tdb_dataset *dataset, tdb_dimension *d)
{
    lining l = {dataset, d, d->key ? d->key : d->labels};
    d->length = d->lengths[d->lengths[TDB_STORED] < 0 ? TDB_INCOMING : TDB_STORED];
    return l.key ? tdb_var_outcome(dataset, l.key, line_up_by(&l)) : TDB_OK;
}
