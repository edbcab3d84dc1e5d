/* The language's values. They are tdb_args, so that text and tdb_call() reach functions alike.
 * An integer past int64 and a complex number are weak constants. */
#pragma once

#include "base/text.h"
#include "expr/expr.h"

static inline tdb_arg tdb_arg_of_expr(tdb_expr *x)
{
    return (tdb_arg){TDB_ARG_EXPR, .expr = x};
}

static inline tdb_arg tdb_arg_of_int(int64_t value)
{
    return (tdb_arg){TDB_ARG_INT, .integer = value};
}

static inline tdb_arg tdb_arg_of_float(double value)
{
    return (tdb_arg){TDB_ARG_FLOAT, .real = value};
}

static inline tdb_arg tdb_arg_of_bool(bool value)
{
    return (tdb_arg){TDB_ARG_BOOL, .integer = value};
}

static inline tdb_arg tdb_arg_of_text(const char *text)
{
    return (tdb_arg){TDB_ARG_TEXT, .text = text};
}

/* A dtype is its name, with the tdb_dtype in `integer`. Any other text has TDB_AUTO there. */
static inline tdb_arg tdb_arg_of_dtype(tdb_dtype dtype)
{
    return (tdb_arg){TDB_ARG_TEXT, .integer = dtype, .text = tdb_dtype_name(dtype)};
}

/* A list or a tuple. */
static inline bool tdb_value_is_sequence(const tdb_arg *value)
{
    return value->kind == TDB_ARG_LIST || value->kind == TDB_ARG_TUPLE;
}

/* Either of those, or a dict. */
static inline bool tdb_value_is_collection(const tdb_arg *value)
{
    return tdb_value_is_sequence(value) || value->kind == TDB_ARG_DICT;
}

/* value.c */

/* "a list", "a tensor": for messages. */
const char *tdb_value_kind(const tdb_arg *value);

/* For a value from outside the library: whether it has what its kind says. */
tdb_status tdb_value_check(const tdb_arg *value);

/* A value of any kind that has items, with `count` that are all None. */
tdb_status tdb_value_list(tdb_arena *arena, tdb_arg_kind kind, size_t count, tdb_arg *list,
                          tdb_arg **items);
tdb_status tdb_value_of_shape(tdb_arena *arena, int rank, const int64_t *shape, tdb_arg *list);

/* The item of a dict, or NULL. */
const tdb_arg *tdb_value_find(const tdb_arg *dict, const char *key);

/* tdb_fix() for each tensor in it. */
tdb_status tdb_value_fix(tdb_arena *arena, tdb_arg *value);

/* The `count` items of a list, or slices of a tensor along its first axis. */
tdb_status tdb_value_unpack(tdb_arena *arena, const tdb_arg *value, size_t count,
                            const tdb_arg **items);

/* These evaluate a tensor of one element. */
tdb_status tdb_value_int(const tdb_arg *value, int64_t *integer);
tdb_status tdb_value_real(const tdb_arg *value, double *real);
tdb_status tdb_value_truth(const tdb_arg *value, bool *truth);

/* literal.c: a value as a tensor. Lists become arrays; `dtype` may be TDB_AUTO. */
tdb_expr *tdb_value_expr(tdb_txn *txn, const tdb_arg *value, tdb_dtype dtype);

/* Whether it is a string, a tensor of text, or a list with either. Beside one, None is missing. */
bool tdb_value_holds_text(const tdb_arg *value);

/* operators.c: `right` is NULL for a unary operator. */
tdb_status tdb_value_operate(tdb_txn *txn, tdb_arena *arena, const char *symbol,
                             const tdb_arg *left, const tdb_arg *right, tdb_arg *result);

/* names.c: x.shape, x.T and so on. */
tdb_status tdb_value_property(tdb_arena *arena, tdb_expr *x, const char *name, tdb_arg *value);

/* subscript.c: as in Python, a tuple is one index for each axis and a list is an array. */
tdb_status tdb_value_index(tdb_txn *txn, const tdb_arg *value, tdb_index *index);
tdb_status tdb_value_indices(tdb_txn *txn, tdb_arena *arena, const tdb_arg *value,
                             tdb_index **indices, int *count);

/* number.c: Python's own numbers, which do not wrap. */
tdb_status tdb_number_parse(tdb_txn *txn, const char *text, tdb_arg *value);
bool tdb_value_is_number(const tdb_arg *value);

/* `right` is NULL for a unary operator. */
tdb_status tdb_number_apply(tdb_txn *txn, tdb_op op, const tdb_arg *left, const tdb_arg *right,
                            tdb_arg *result);

/* json.c. With TDB_STYLE_TEXT, values that are not tensors are written as Python prints them. */
tdb_status tdb_value_write(const tdb_arg *value, tdb_style style, tdb_text *out);
tdb_status tdb_value_of_json(tdb_txn *txn, tdb_arena *arena, const char *text, tdb_arg *value);
