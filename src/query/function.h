/* The language's functions, a row each. A parameter that gathers gets the argument itself if there
 * is one, and otherwise a tuple of them. A row has at most one such parameter. */
#pragma once

#include "query/value.h"

enum { TDB_MOST_PARAMETERS = 8 };

typedef struct tdb_invocation tdb_invocation;

/* For writing a row's parameters. One that is required is just {"name"}. */
/* clang-format off */
#define TAKES(...) (const tdb_parameter[]){__VA_ARGS__, {NULL}}
#define GATHERING(name) {name, .gathers = true}
#define KEYWORDS(name) {name, .gathers_keywords = true} /* last; a dict, which may be empty */
#define OR_NONE(name) {name, .optional = true}
#define OR_BOOL(name, value) {name, .optional = true, .fallback = {TDB_ARG_BOOL, .integer = (value)}}
#define OR_INT(name, value) {name, .optional = true, .fallback = {TDB_ARG_INT, .integer = (value)}}
#define OR_FLOAT(name, value) {name, .optional = true, .fallback = {TDB_ARG_FLOAT, .real = (value)}}
#define OR_TEXT(name, value) {name, .optional = true, .fallback = {TDB_ARG_TEXT, .text = (value)}}
/* clang-format on */

/* Exactly one of the functions is set, except that `several` may have `build` beside it. */
typedef struct tdb_function_row {
    const char *name;
    const tdb_parameter *parameters; /* ends with an empty one */
    tdb_expr *(*build)(tdb_invocation *call);
    tdb_status (*answer)(tdb_invocation *call, tdb_arg *result); /* not a tensor */
    tdb_status (*write)(tdb_invocation *call);                   /* to its first argument */
    /* A tuple: sets up to TDB_MAX_RANK results and returns how many. If any has failed, so has the
     * call. Where the row also has `build`, 0 says that these arguments ask for that instead. */
    int (*several)(tdb_invocation *call, tdb_expr **results);
} tdb_function_row;

struct tdb_invocation {
    tdb_txn *txn;
    tdb_arena *arena;
    const char *name;
    tdb_function_row row;
    tdb_arg args[TDB_MOST_PARAMETERS];
    bool gathered_several;
    tdb_expr *failure; /* the first of a reader */
};

/* functions_*.c: each ends with an empty row. */
extern const tdb_function_row tdb_creation_functions[], tdb_shape_functions[], tdb_math_functions[],
    tdb_array_functions[], tdb_algebra_functions[], tdb_time_functions[], tdb_label_functions[],
    tdb_text_functions[], tdb_order_functions[], tdb_group_functions[], tdb_window_functions[],
    tdb_move_functions[], tdb_statement_functions[];

/* function.c: if *name is an alias, it becomes the function's own name. */
tdb_status tdb_function_find(const char **name, tdb_function_row *row);

/* Add "name(x, axis=None)". */
void tdb_signature_write(const char *name, const tdb_parameter *parameters, tdb_text *out);

/* invocation.c */

/* Find a function and bind its arguments. `txn` and `arena` are set already. */
tdb_status tdb_invocation_bind(tdb_invocation *call, const char *name, size_t count,
                               const tdb_arg *args);
tdb_status tdb_invocation_run(tdb_invocation *call, tdb_arg *result);

/* Blame a parameter for `status`, if it is the first failure. Returns whether it is success. */
bool tdb_invocation_note(tdb_invocation *call, int index, tdb_status status);

/* Whether any argument holds text. */
bool tdb_invocation_has_text(const tdb_invocation *call);

/* TDB_OK unless a failure was noted. */
tdb_status tdb_invocation_status(const tdb_invocation *call);

/* parameters.c. A reader that fails notes it, and returns something harmless; a function builds
 * from what its readers return, and its result is then dropped. */

static inline bool tdb_param_given(const tdb_invocation *call, int index)
{
    return call->args[index].kind != TDB_ARG_NONE;
}

tdb_expr *tdb_param_expr(tdb_invocation *call, int index);
tdb_expr *tdb_param_fill(tdb_invocation *call, int index,
                         tdb_dtype dtype);                     /* 0 of text is missing */
tdb_expr *tdb_param_optional(tdb_invocation *call, int index); /* NULL for None */
int64_t tdb_param_int(tdb_invocation *call, int index);
double tdb_param_real(tdb_invocation *call, int index);
double tdb_param_tolerance(tdb_invocation *call, int index); /* 0 for None */
bool tdb_param_bool(tdb_invocation *call, int index);
const char *tdb_param_text(tdb_invocation *call, int index);
const char *tdb_param_optional_text(tdb_invocation *call, int index); /* NULL for None */
tdb_dtype tdb_param_dtype(tdb_invocation *call, int index);           /* TDB_AUTO for None */

/* A list of tensors, in the arena. */
tdb_expr **tdb_param_exprs(tdb_invocation *call, int index, int *count);

/* A stored tensor, given bare or as a string. */
const char *tdb_param_name(tdb_invocation *call, int index);

/* These two are read from one item, a list of them, or None. */
typedef struct tdb_length_list {
    bool given;
    int count;
    int64_t items[TDB_MAX_RANK];
} tdb_length_list;

typedef struct tdb_axis_list {
    bool given;
    int count;
    int items[TDB_MAX_RANK];
} tdb_axis_list;

static inline const int *tdb_axes_or_null(const tdb_axis_list *list)
{
    return list->given ? list->items : NULL;
}

tdb_length_list tdb_param_lengths(tdb_invocation *call, int index);

/* An axis is a number, or the name of a dimension of the first argument. */
int tdb_param_axis(tdb_invocation *call, int index);
tdb_axis_list tdb_param_axes(tdb_invocation *call, int index);

/* The first argument and the axis at `index`, where None means the flattened tensor. */
tdb_expr *tdb_param_along(tdb_invocation *call, int index, int *axis);

/* Lengths and axes from a `part` of argument `index`, where the dimensions are those of `tensor`.
 */
tdb_length_list tdb_part_lengths(tdb_invocation *call, int index, const tdb_arg *part);
tdb_axis_list tdb_part_axes(tdb_invocation *call, int index, const tdb_arg *part,
                            const tdb_arg *tensor);
