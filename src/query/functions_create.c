/* Functions that make tensors. */
#include "query/function.h"

static tdb_expr *array(tdb_invocation *call)
{
    return tdb_computed(tdb_value_expr(call->txn, &call->args[0], tdb_param_dtype(call, 1)));
}

static tdb_expr *constant_of(tdb_invocation *call)
{
    return tdb_int(call->txn, call->name[0] == 'o');
}

static tdb_expr *zeros_or_ones(tdb_invocation *call)
{
    tdb_integers shape = tdb_param_integers(call, 0);
    tdb_dtype dtype = tdb_param_dtype(call, 1);
    return tdb_full(constant_of(call), shape.count, shape.items, dtype ? dtype : TDB_FLOAT64);
}

static tdb_expr *full(tdb_invocation *call)
{
    tdb_integers shape = tdb_param_integers(call, 0);
    return tdb_full(tdb_param_expr(call, 1), shape.count, shape.items, tdb_param_dtype(call, 2));
}

static tdb_expr *like(tdb_invocation *call)
{
    bool has_value = call->name[0] == 'f';
    tdb_expr *x = tdb_param_expr(call, 0);
    tdb_dtype dtype = tdb_param_dtype(call, 1 + has_value);
    TDB_PASS(x);
    tdb_expr *value = tdb_convert(has_value ? tdb_param_expr(call, 1) : constant_of(call),
                                  dtype ? dtype : x->dtype);
    tdb_expr *made = tdb_full(value, x->rank, x->shape, TDB_AUTO);
    return x->fill && !tdb_expr_rank(value) ? tdb_tosparse(made, value) : made;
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
    return tdb_eye(call->txn, tdb_param_int(call, 0), tdb_param_int(call, tdb_param_given(call, 1)),
                   tdb_param_int(call, 2), tdb_param_dtype(call, 3));
}

static tdb_expr *random_values(tdb_invocation *call)
{
    tdb_integers shape = tdb_param_integers(call, 2);
    tdb_dtype dtype = tdb_param_dtype(call, 4);
    tdb_expr *values = (call->name[0] == 'u' ? tdb_uniform : tdb_normal)(
        tdb_param_expr(call, 0), tdb_param_expr(call, 1), shape.count, shape.items,
        (uint64_t)tdb_param_int(call, 3));
    return dtype ? tdb_astype(values, dtype) : values;
}

static tdb_expr *at(tdb_invocation *call)
{
    return tdb_ref_at(call->txn, tdb_param_name(call, 0), tdb_param_text(call, 1));
}

const tdb_function_row tdb_creation_functions[] = {
    {"array(values, dtype=None)", array},
    {"zeros(shape, dtype=None)", zeros_or_ones},
    {"ones(shape, dtype=None)", zeros_or_ones},
    {"full(shape, fill_value, dtype=None)", full},
    {"zeros_like(x, dtype=None)", like},
    {"ones_like(x, dtype=None)", like},
    {"full_like(x, fill_value, dtype=None)", like},
    {"arange(start, stop=None, step=1, dtype=None)", arange},
    {"linspace(start, stop, num=50, endpoint=True, dtype=None)", linspace},
    {"eye(N, M=None, k=0, dtype=None)", eye},
    {"uniform(low=0.0, high=1.0, shape=None, seed=0, dtype=None)", random_values},
    {"normal(mean=0.0, std=1.0, shape=None, seed=0, dtype=None)", random_values},
    {"at(name, snapshot)", at},
    {NULL},
};
