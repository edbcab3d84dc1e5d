/* Labels one by one: each itself, or the nearest. */
#include "exec/text.h"
#include "ops/labels/search.h"
#include "ops/ops.h"

/* Several numbers stand for one instant, so a label is that time if it lies between these two. With
 * `loosely`, so is one that another reader may have taken for it. */
static tdb_status date_bounds(const tdb_label_search *s, tdb_expr *texts, bool loosely,
                              tdb_expr **at, tdb_expr **after)
{
    const tdb_dtype dtype =
        s->selector->match == TDB_MATCH_NEAREST ? TDB_FLOAT64 : tdb_time_dtype(s->labels->dtype);
    tdb_time_units units;
    TDB_TRY(tdb_search_units(s, &units));
    const int64_t slack = loosely ? tdb_time_slack(&units, s->labels->dtype) : 0;
    texts = tdb_text_trim(tdb_text_plain(texts));
    TDB_TRY(tdb_expr_status(*at = tdb_time_thresholds(texts, &units, -slack, dtype)));
    return tdb_expr_status(*after = tdb_time_thresholds(texts, &units, slack + 1, dtype));
}

static tdb_expr *is_position(tdb_expr *positions)
{
    TDB_PASS(positions);
    return TDB_DO(greater_equal, positions, tdb_int(positions->txn, 0));
}

/* Where `positions` are -1, that stays. */
static tdb_expr *only_where(const tdb_label_search *s, tdb_expr *positions, tdb_op test,
                            tdb_expr *limit)
{
    if (!s->labels->shape[0])
        return positions;
    tdb_expr *found = tdb_take(s->labels, positions, 0);
    return tdb_where(tdb_apply(test, found, limit), positions, tdb_int(s->txn, -1));
}

static tdb_expr *first_between(const tdb_label_search *s, tdb_expr *at, tdb_expr *after)
{
    return only_where(s, tdb_labels_near(s->labels, at, TDB_MATCH_AFTER), TDB_OP_less, after);
}

/* Along times, it may be text such as "2 hours". */
static tdb_expr *tolerance_of(const tdb_label_search *s)
{
    tdb_expr *given = s->selector->tolerance;
    tdb_time_units units;
    if (given->dtype != TDB_STR)
        return given;
    TDB_BUILD(s->txn, tdb_search_units(s, &units));
    units = (tdb_time_units){.unit = units.unit};
    return tdb_time_thresholds(given, &units, tdb_time_slack(&units, TDB_FLOAT64), TDB_FLOAT64);
}

static tdb_expr *within_tolerance(const tdb_label_search *s, tdb_expr *positions, tdb_expr *wanted)
{
    if (!s->selector->tolerance)
        return positions;
    tdb_expr *real = tdb_cast(wanted, TDB_FLOAT64), *reach = tolerance_of(s);
    positions = only_where(s, positions, TDB_OP_less_equal, TDB_DO(add, real, reach));
    return only_where(s, positions, TDB_OP_greater_equal, TDB_DO(subtract, real, reach));
}

/* Before and after go by position, so they trade places where the labels descend. */
static tdb_expr *find_near(const tdb_label_search *s, tdb_expr *wanted)
{
    tdb_match match = s->selector->match;
    tdb_expr *at = wanted, *after = NULL;
    bool backward;
    if (s->labels->dtype == TDB_STR)
        return TDB_REFUSE(s->txn, TDB_ETYPE,
                          "the labels of '%s' are text, so none is nearer than another", s->dim);
    TDB_BUILD(s->txn, tdb_search_descends(s, &backward));
    if (backward && (match == TDB_MATCH_BEFORE || match == TDB_MATCH_AFTER))
        match = match == TDB_MATCH_BEFORE ? TDB_MATCH_AFTER : TDB_MATCH_BEFORE;
    if (tdb_is_time_text(s, wanted))
        TDB_BUILD(s->txn, date_bounds(s, wanted, false, &at, &after));
    else
        at = tdb_as_label(s, wanted);
    if (!after || match == TDB_MATCH_NEAREST || match == TDB_MATCH_AFTER)
        return within_tolerance(s, tdb_labels_near(s->labels, at, match), at);
    tdb_expr *exact = first_between(s, at, after), *low, *high;
    if (tdb_is_inexact(s->labels->dtype)) {
        TDB_BUILD(s->txn, date_bounds(s, wanted, true, &low, &high));
        exact = tdb_where(is_position(exact), exact, first_between(s, low, high));
    }
    if (match == TDB_MATCH_EXACT)
        return exact;
    tdb_expr *earlier = tdb_labels_near(
        s->labels, TDB_DO(subtract, at, tdb_int(s->txn, !tdb_is_inexact(s->labels->dtype))), match);
    return within_tolerance(s, tdb_where(is_position(exact), exact, earlier), at);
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

tdb_status tdb_find_points(const tdb_label_search *s, tdb_expr *wanted, tdb_index *index)
{
    const bool exact = s->selector->match == TDB_MATCH_EXACT;
    const char *const unnamed[TDB_MAX_RANK] = {0};
    tdb_expr *plain = wanted->rank ? tdb_with_dims(wanted, wanted->rank, unnamed) : wanted;
    tdb_matches matches = {.repeated = -1};
    TDB_TRY(tdb_expr_status(plain));
    if (exact && !tdb_is_time_text(s, wanted))
        TDB_TRY(tdb_labels_find(s->labels, tdb_as_label(s, plain), &matches));
    else
        matches.positions = tdb_compute(find_near(s, plain));
    TDB_TRY(tdb_require_found(is_position(matches.positions), plain, s->dim,
                              !exact ? " near enough"
                              : s->labels->dtype == TDB_STR
                                  ? ""
                                  : "; for the closest, add method=\"nearest\""));
    if (matches.repeated < 0)
        return index_at(matches.positions, wanted, index);
    if (wanted->rank)
        return tdb_refuse_repeated(s, matches.repeated);
    *index =
        (tdb_index){TDB_INDEX_ARRAY,
                    .array = tdb_compress(NULL, TDB_DO(equal, s->labels, tdb_as_label(s, plain)))};
    return tdb_expr_status(index->array);
}
