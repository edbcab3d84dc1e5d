#include "ops/window/fine_times.h"

#include <math.h>

#include "expr/nat.h"
#include "expr/times.h"
#include "ops/order/order.h"

typedef struct request {
    tdb_expr *x;
    const tdb_windows *windows;
    const char *op;
    const tdb_reduction *how;
} request;

/* Of `numbers`, which stand for the cells. */
static tdb_expr *fold(const request *r, tdb_expr *numbers, const char *op, const tdb_reduction *how)
{
    numbers = tdb_where(tdb_is_nat(r->x), tdb_float(r->x->txn, NAN), numbers);
    TDB_PASS(numbers);
    return tdb_reduce_windows(numbers, r->windows, op, how);
}

static tdb_expr *whole(tdb_expr *x)
{
    return tdb_cast(TDB_DO1(rint, x), TDB_INT64);
}

/* `numbers` as times, with NaT where `marks` has NaN. */
static tdb_expr *as_times(const request *r, tdb_expr *numbers, tdb_expr *marks)
{
    tdb_expr *nat = tdb_int(r->x->txn, INT64_MIN);
    return tdb_with_origin(tdb_where(TDB_DO1(isnan, marks), nat, numbers), r->x);
}

static tdb_expr *spread(const request *r)
{
    tdb_expr *result = fold(r, tdb_times_centred(r->x), r->op, r->how);
    return strstr(r->op, "std") ? tdb_lengths_as(result, r->x) : result;
}

/* The sums of each half of the bits are exact, and are divided as in long division. */
static tdb_expr *mean(const request *r)
{
    tdb_txn *txn = r->x->txn;
    const char *sum = strcmp(r->op, "mean") ? "nansum" : "sum";
    tdb_expr *x = tdb_plain_numbers(r->x), *base = tdb_int(txn, INT64_C(1) << 32);
    tdb_expr *high = fold(r, TDB_DO(floor_divide, x, base), sum, r->how),
             *low = fold(r, TDB_DO(remainder, x, base), sum, r->how),
             *count = fold(r, tdb_float(txn, 1), sum, r->how);
    tdb_expr *upper = TDB_DO(floor_divide, high, count);
    tdb_expr *rest = TDB_DO(subtract, high, TDB_DO(multiply, upper, count));
    tdb_expr *lower = TDB_DO(divide, TDB_DO(add, TDB_DO(multiply, rest, base), low), count);
    return as_times(r, TDB_DO(add, TDB_DO(multiply, whole(upper), base), whole(lower)),
                    tdb_where(TDB_DO(equal, count, tdb_int(txn, 0)), tdb_float(txn, NAN), high));
}

/* What depends on order is found among the cells' ranks. */
static tdb_expr *position(const request *r)
{
    tdb_distinct distinct;
    TDB_BUILD(r->x->txn, tdb_unique(r->x, &distinct));
    return fold(r, distinct.inverse, r->op, r->how);
}

static tdb_expr *with_rank(const tdb_distinct *distinct, tdb_expr *ranks)
{
    TDB_PASS(ranks);
    tdb_expr *values = tdb_plain_numbers(tdb_todense(distinct->values));
    values = tdb_with_dims(values, 1, (const char *[]){NULL});
    return tdb_take(values, tdb_todense(whole(ranks)), 0); /* NaN gives the first */
}

static tdb_expr *cell(const request *r)
{
    tdb_distinct distinct;
    TDB_BUILD(r->x->txn, tdb_unique(r->x, &distinct));
    tdb_expr *ranks = fold(r, distinct.inverse, r->op, r->how);
    return as_times(r, with_rank(&distinct, ranks), ranks);
}

/* It lies as far between two cells as the quantile of the ranks does between theirs. */
static tdb_expr *quantile(const request *r)
{
    tdb_txn *txn = r->x->txn;
    int method;
    TDB_BUILD(txn, tdb_quantile_method(r->how->method, &method));
    if (method >= TDB_Q_LOWER)
        return cell(r);
    if (method != TDB_Q_LINEAR && method != TDB_Q_MIDPOINT)
        return TDB_REFUSE(txn, TDB_EINVAL,
                          "a rolling quantile by the method '%s' would round these times; use "
                          "'linear', or convert them to float64 on purpose",
                          r->how->method);
    tdb_distinct distinct;
    TDB_BUILD(txn, tdb_unique(r->x, &distinct));
    tdb_reduction how = *r->how;
    tdb_expr *rank = fold(r, distinct.inverse, r->op, &how), *ranks[2], *cells[2];
    for (int i = 0; i < 2; i++) {
        how.method = i ? "higher" : "lower";
        ranks[i] = fold(r, distinct.inverse, r->op, &how);
        cells[i] = with_rank(&distinct, ranks[i]);
    }
    tdb_expr *apart = TDB_DO(maximum, TDB_DO(subtract, ranks[1], ranks[0]), tdb_int(txn, 1));
    tdb_expr *fraction = TDB_DO(divide, TDB_DO(subtract, rank, ranks[0]), apart);
    tdb_expr *gap = tdb_cast(TDB_DO(subtract, cells[1], cells[0]), TDB_UINT64); /* may wrap */
    tdb_expr *step = tdb_cast(TDB_DO1(rint, TDB_DO(multiply, gap, fraction)), TDB_UINT64);
    return as_times(r, TDB_DO(add, cells[0], tdb_cast(step, TDB_INT64)), rank);
}

tdb_expr *tdb_reduce_fine_windows(tdb_expr *x, const tdb_windows *windows, const char *op,
                                  const tdb_reduction *how)
{
    static const struct {
        const char *name; /* without "nan" */
        tdb_expr *(*build)(const request *r);
    } rows[] = {{"mean", mean},       {"var", spread},        {"std", spread},
                {"min", cell},        {"max", cell},          {"argmin", position},
                {"argmax", position}, {"quantile", quantile}, {"percentile", quantile}};
    const char *name = strncmp(op, "nan", 3) ? op : op + 3;
    for (size_t i = 0; i < TDB_COUNT_OF(rows) && !how->dtype && tdb_expr_cells(x); i++)
        if (!strcmp(rows[i].name, name))
            return rows[i].build(&(request){x, windows, op, how});
    return NULL;
}
