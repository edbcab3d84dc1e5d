/* Functions that make tensors. */
#include "query/function.h"

static tdb_expr *array(tdb_invocation *call)
{
    return tdb_computed(tdb_value_expr(call->txn, &call->args[0], tdb_param_dtype(call, 1)));
}

static tdb_expr *shaped(tdb_invocation *call, tdb_expr *value, tdb_dtype dtype)
{
    tdb_length_list shape = tdb_param_lengths(call, 0);
    return tdb_full(value, shape.count, shape.items, dtype);
}

static tdb_expr *zeros(tdb_invocation *call)
{
    return shaped(call, tdb_float(call->txn, 0), tdb_param_dtype(call, 1));
}

static tdb_expr *ones(tdb_invocation *call)
{
    return shaped(call, tdb_float(call->txn, 1), tdb_param_dtype(call, 1));
}

static tdb_expr *full(tdb_invocation *call)
{
    return shaped(call, tdb_param_expr(call, 1), tdb_param_dtype(call, 2));
}

static tdb_expr *like(tdb_expr *x, tdb_expr *value, tdb_dtype dtype)
{
    TDB_PASS(x);
    value = tdb_convert(value, dtype ? dtype : x->dtype);
    tdb_expr *made = tdb_full(value, x->rank, x->shape, TDB_AUTO);
    return x->fill && !tdb_expr_rank(value) ? tdb_tosparse(made, value) : made;
}

static tdb_expr *zeros_like(tdb_invocation *call)
{
    return like(tdb_param_expr(call, 0), tdb_int(call->txn, 0), tdb_param_dtype(call, 1));
}

static tdb_expr *ones_like(tdb_invocation *call)
{
    return like(tdb_param_expr(call, 0), tdb_int(call->txn, 1), tdb_param_dtype(call, 1));
}

static tdb_expr *full_like(tdb_invocation *call)
{
    return like(tdb_param_expr(call, 0), tdb_param_expr(call, 1), tdb_param_dtype(call, 2));
}

static tdb_expr *arange(tdb_invocation *call)
{
    tdb_expr *first = tdb_compute(tdb_param_expr(call, 0)),
             *step = tdb_compute(tdb_param_expr(call, 2));
    tdb_dtype dtype = tdb_param_dtype(call, 3);
    return tdb_param_given(call, 1)
               ? tdb_arange(first, tdb_compute(tdb_param_expr(call, 1)), step, dtype)
               : tdb_arange(tdb_int(call->txn, 0), first, step, dtype);
}

static tdb_expr *linspace(tdb_invocation *call)
{
    return tdb_linspace(tdb_param_expr(call, 0), tdb_param_expr(call, 1), tdb_param_int(call, 2),
                        tdb_param_bool(call, 3), tdb_param_dtype(call, 4));
}

static tdb_expr *eye(tdb_invocation *call)
{
    int64_t rows = tdb_param_int(call, 0);
    return tdb_eye(call->txn, rows, tdb_param_given(call, 1) ? tdb_param_int(call, 1) : rows,
                   tdb_param_int(call, 2), tdb_param_dtype(call, 3));
}

typedef tdb_expr *distribution(tdb_expr *, tdb_expr *, int rank, const int64_t *shape,
                               uint64_t seed);

static tdb_expr *drawn_from(tdb_invocation *call, distribution *draw)
{
    tdb_length_list shape = tdb_param_lengths(call, 2);
    tdb_dtype dtype = tdb_param_dtype(call, 4);
    tdb_expr *values = draw(tdb_param_expr(call, 0), tdb_param_expr(call, 1), shape.count,
                            shape.items, (uint64_t)tdb_param_int(call, 3));
    return dtype ? tdb_astype(values, dtype) : values;
}

static tdb_expr *uniform(tdb_invocation *call)
{
    return drawn_from(call, tdb_uniform);
}

static tdb_expr *normal(tdb_invocation *call)
{
    return drawn_from(call, tdb_normal);
}

static tdb_expr *at(tdb_invocation *call)
{
    return tdb_ref_at(call->txn, tdb_param_name(call, 0), tdb_param_text(call, 1));
}

const tdb_function_row tdb_creation_functions[] = {
    {"array", TAKES({"values"}, OR_NONE("dtype")), array},
    {"zeros", TAKES({"shape"}, OR_NONE("dtype")), zeros},
    {"ones", TAKES({"shape"}, OR_NONE("dtype")), ones},
    {"full", TAKES({"shape"}, {"fill_value"}, OR_NONE("dtype")), full},
    {"zeros_like", TAKES({"x"}, OR_NONE("dtype")), zeros_like},
    {"ones_like", TAKES({"x"}, OR_NONE("dtype")), ones_like},
    {"full_like", TAKES({"x"}, {"fill_value"}, OR_NONE("dtype")), full_like},
    {"arange", TAKES({"start"}, OR_NONE("stop"), OR_INT("step", 1), OR_NONE("dtype")), arange},
    {"linspace",
     TAKES({"start"}, {"stop"}, OR_INT("num", 50), OR_BOOL("endpoint", true), OR_NONE("dtype")),
     linspace},
    {"eye", TAKES({"N"}, OR_NONE("M"), OR_INT("k", 0), OR_NONE("dtype")), eye},
    {"uniform",
     TAKES(OR_FLOAT("low", 0.0), OR_FLOAT("high", 1.0), OR_NONE("shape"), OR_INT("seed", 0),
           OR_NONE("dtype")),
     uniform},
    {"normal",
     TAKES(OR_FLOAT("mean", 0.0), OR_FLOAT("std", 1.0), OR_NONE("shape"), OR_INT("seed", 0),
           OR_NONE("dtype")),
     normal},
    {"at", TAKES({"name"}, {"snapshot"}), at},
    {NULL},
};
