/* The language's functions. A row's signature is its documentation and also how arguments are
 * bound: names, defaults, and `*name` for the remaining positional ones. */
#pragma once

#include "query/value.h"

enum { TDB_MOST_PARAMETERS = 8 };

/* `*name` is the one remaining argument, or a list of several with this for its text. */
extern const char tdb_gathered_marker[];

/* One call. The tdb_param_* readers remember their first failure, and return something harmless;
 * a function builds from what they return, and its result is then dropped. */
typedef struct tdb_invocation {
    tdb_txn *txn;
    tdb_arena *arena;
    char name[32];
    const char *signature;
    tdb_arg args[TDB_MOST_PARAMETERS];
    tdb_expr *failure;
} tdb_invocation;

/* Exactly one of the three is set. */
typedef struct tdb_function_row {
    const char *signature;
    tdb_expr *(*build)(tdb_invocation *call);
    tdb_status (*answer)(tdb_invocation *call, tdb_arg *result); /* not a tensor */
    tdb_status (*write)(tdb_invocation *call);                   /* to its first argument */
} tdb_function_row;

/* Each ends with an empty row. */
extern const tdb_function_row tdb_creation_functions[], tdb_shape_functions[], tdb_math_functions[],
    tdb_array_functions[], tdb_statement_functions[];

typedef struct tdb_parameter {
    const char *name, *fallback; /* within the signature; the latter is NULL if there is none */
    int length;
    bool gathers;
} tdb_parameter;

int tdb_parameters_of(const char *signature, tdb_parameter *list);

/* Find a function and bind its arguments. */
tdb_status tdb_invocation_bind(tdb_invocation *call, const char *name, size_t count,
                               const tdb_arg *args, tdb_function_row *row);
tdb_status tdb_invocation_run(tdb_invocation *call, const tdb_function_row *row, tdb_arg *result);

/* TDB_OK unless a reader has failed. */
tdb_status tdb_invocation_status(const tdb_invocation *call);

typedef struct tdb_integers {
    int count;
    int64_t items[TDB_MAX_RANK];
    int axes[TDB_MAX_RANK]; /* the same numbers */
    bool given;
} tdb_integers;

static inline const int *tdb_axes_or_null(const tdb_integers *list)
{
    return list->given ? list->axes : NULL;
}

static inline bool tdb_param_given(const tdb_invocation *call, int index)
{
    return call->args[index].kind != TDB_ARG_NONE;
}

tdb_expr *tdb_param_expr(tdb_invocation *call, int index);
tdb_expr *tdb_param_optional(tdb_invocation *call, int index); /* NULL for None */
int64_t tdb_param_int(tdb_invocation *call, int index);
int tdb_param_axis(tdb_invocation *call, int index);
double tdb_param_real(tdb_invocation *call, int index);
bool tdb_param_bool(tdb_invocation *call, int index);
const char *tdb_param_text(tdb_invocation *call, int index);
tdb_dtype tdb_param_dtype(tdb_invocation *call, int index); /* TDB_AUTO for None */

/* One integer, a list of them, or None. */
tdb_integers tdb_param_integers(tdb_invocation *call, int index);

/* A list of tensors, in the arena. */
tdb_expr **tdb_param_exprs(tdb_invocation *call, int index, int *count);

/* A stored tensor, given bare or as a string. */
const char *tdb_param_name(tdb_invocation *call, int index);
