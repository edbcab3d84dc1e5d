/* Times against text that spells a date, or a length of time. */
#include <stdio.h>

#include "base/decimal.h"
#include "expr/text.h"
#include "expr/times.h"

static bool parse_length(const char *text, tdb_instant *length)
{
    enum { LONGEST = 64 };
    char padded[LONGEST + TDB_NUMERAL_LOOKAHEAD] = {0};
    tdb_time_units units;
    tdb_numeral n;
    tdb_scalar number;
    if (snprintf(padded, LONGEST, "%s", text) >= LONGEST)
        return false;
    const char *unit = tdb_numeral_parse(padded, '.', &n);
    if (!unit || tdb_time_units_parse(unit, NULL, &units) || units.dated)
        return false;
    const tdb_dtype dtype = n.whole ? TDB_INT64 : TDB_FLOAT64;
    return tdb_numeral_store(&n, dtype, true, &number) &&
           tdb_time_decode(&units, dtype, &number, length);
}

tdb_status tdb_time_parse(const tdb_time_units *units, const char *text, tdb_period *period)
{
    if (units->dated)
        return tdb_date_parse(units->calendar, text, period);
    if (!text || !parse_length(text, &period->start))
        return TDB_FAIL(
            TDB_EINVAL,
            "these are lengths of time, not dates, and '%.80s' is none such as '6 hours'",
            text ? text : "");
    period->end = period->start + 1;
    return TDB_OK;
}

tdb_expr *tdb_time_thresholds(tdb_expr *texts, const tdb_time_units *units, int64_t delay,
                              tdb_dtype dtype)
{
    texts = tdb_text_in_memory(tdb_todense(texts), false);
    TDB_PASS(texts);
    tdb_txn *txn = texts->txn;
    const tdb_engine *engine = tdb_engine_of(txn);
    const tdb_words *words = &texts->words->words;
    tdb_spill spill;
    bool has_missing;
    TDB_BUILD(txn, engine->read(tdb_reduce("any", TDB_DO1(isnan, texts), NULL), &has_missing,
                                sizeof has_missing));
    if (has_missing)
        return TDB_REFUSE(txn, TDB_EINVAL, "a missing text is no time");
    TDB_BUILD(txn, tdb_spill_create(&txn->job, 8 * (int64_t)words->count, &spill));
    tdb_expr *table = tdb_spilled_node(txn, dtype, 1, &(int64_t){words->count}, &spill);
    TDB_PASS(table);
    for (int32_t code = 0; code < words->count; code++) {
        tdb_period period;
        TDB_BUILD(txn, tdb_time_parse(units, tdb_words_at(words, code), &period));
        const tdb_scalar number = tdb_time_threshold(units, dtype, period.start + delay);
        memcpy(table->array.data + 8 * (size_t)code, &number, 8);
    }
    return engine->take(table, tdb_unlabelled(tdb_text_codes(texts)), 0);
}

tdb_expr *tdb_time_bound(const tdb_expr *x, const tdb_time_units *units, tdb_instant t)
{
    const tdb_dtype dtype = tdb_time_dtype(x->dtype);
    const tdb_scalar bound = tdb_time_threshold(units, dtype, t);
    return tdb_constant(x->txn, dtype, &bound);
}

static tdb_expr *compare_dates(tdb_op op, tdb_expr *x, const char *date)
{
    tdb_time_units units;
    tdb_period period;
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_time_units_of(x, &units));
    TDB_BUILD(x->txn, tdb_time_parse(&units, date, &period));
    tdb_expr *start = tdb_time_bound(x, &units, period.start);
    tdb_expr *end = tdb_time_bound(x, &units, period.end);
    tdb_expr *result;
    switch (op) {
    case TDB_OP_less: result = TDB_DO(less, x, start); break;
    case TDB_OP_less_equal: result = TDB_DO(less, x, end); break;
    case TDB_OP_greater: result = TDB_DO(greater_equal, x, end); break;
    case TDB_OP_greater_equal: result = TDB_DO(greater_equal, x, start); break;
    case TDB_OP_equal:
    case TDB_OP_not_equal:
        result = TDB_DO(logical_and, TDB_DO(greater_equal, x, start), TDB_DO(less, x, end));
        return op == TDB_OP_equal ? result : TDB_DO1(logical_not, result);
    default:
        return TDB_REFUSE(x->txn, TDB_ETYPE, "a date can be compared, but has no '%s'",
                          tdb_op_name(op));
    }
    return TDB_DO(logical_and, result, TDB_DO1(logical_not, tdb_time_missing(x, &units)));
}

static const char *constant_text(const tdb_expr *x)
{
    return x->words && x->kind == TDB_NODE_CONSTANT ? tdb_words_at(&x->words->words, x->value.i32)
                                                    : NULL;
}

bool tdb_is_date_for(const tdb_expr *text, const tdb_expr *times)
{
    tdb_time_units units;
    return constant_text(text) && !times->words && tdb_time_units_of(times, &units) != TDB_ETYPE;
}

tdb_expr *tdb_apply_to_date(tdb_op op, tdb_expr *x, tdb_expr *y)
{
    const tdb_op mirrored = op == TDB_OP_less            ? TDB_OP_greater
                            : op == TDB_OP_less_equal    ? TDB_OP_greater_equal
                            : op == TDB_OP_greater       ? TDB_OP_less
                            : op == TDB_OP_greater_equal ? TDB_OP_less_equal
                                                         : op;
    return y->words ? compare_dates(op, x, constant_text(y))
                    : compare_dates(mirrored, y, constant_text(x));
}
