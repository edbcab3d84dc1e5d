/* The lazy graph. Builders check shapes and dtypes at once and read no data; everything that NumPy
 * offers is lowered here onto a few kinds of node.
 *
 *  1. The graph holds one reference to each node until tdb_rewind(), so builders free nothing.
 *  2. A node's dtype, shape and fill never change. Its kind and operands change in one way only: it
 *     may take its evaluated result in place of them, if it does not vary (remember.c).
 *  3. A node is deeper than its operands, and no deeper than TDB_MAX_DEPTH. */
#pragma once

#include "base/spill.h"
#include "expr/folds.h"
#include "expr/labels.h"
#include "sparse/sort.h"
#include "txn/txn.h"

/* Planning recurses. It fuses element-wise nodes, so any other counts as several levels. */
enum { TDB_MAX_DEPTH = 4000, TDB_STRUCTURAL_DEPTH = 8 };

typedef enum tdb_node_kind {
    TDB_NODE_ERROR,
    TDB_NODE_CONSTANT, /* rank 0 */
    TDB_NODE_STORED,
    TDB_NODE_ARRAY,
    TDB_NODE_SOURCE,
    TDB_NODE_ENTRIES,  /* sparse, from a loader */
    TDB_NODE_POSITION, /* rank 1: 0, 1, 2, ... as int64 */
    TDB_NODE_VIEW,
    TDB_NODE_RESHAPE,
    TDB_NODE_CONCAT,
    TDB_NODE_REDUCE,   /* keeps reduced axes, with length 1 */
    TDB_NODE_LAYOUT,   /* its operand, made sparse if it has a fill and otherwise dense */
    TDB_NODE_OPERATOR, /* defined in a file of src/ops */
    TDB_NODE_GROUPS,   /* has no values: see groups.h */
    TDB_NODE_RESULT,   /* was of another kind; its operand is a leaf that holds its values */
    TDB_NODE_OP,
    TDB_NODE_CAST,
    TDB_NODE_WHERE,
    TDB_NODE_FUNCTION,
    TDB_NODE_REQUIRE, /* operands: the value, a condition that must hold, what to name if not */
    TDB_NODE_KIND_COUNT
} tdb_node_kind;

/* For one axis of a view's operand: its coordinate is start + step * (the view's coordinate along
 * `axis`), or just `start` if `axis` is -1. A view's axis that no map names is broadcast. */
typedef struct tdb_axis_map {
    int axis;
    int64_t start, step;
} tdb_axis_map;

/* The message of a failed requirement is `before`, the culprit's value, then `after`. */
typedef struct tdb_complaint {
    tdb_status status;
    const char *before;
    char after[112];
    tdb_detail detail;
} tdb_complaint;

struct tdb_expr {
    tdb_node_kind kind;
    tdb_txn *txn;
    tdb_dtype dtype;
    int rank;
    int64_t *shape;
    const char **dims;
    tdb_labels *labels; /* for each axis; only one with a name has any */
    tdb_expr *origin;   /* the stored node, maybe this one, whose attributes describe its values */
    int64_t elapsed_unit; /* if those are differences of dates: the nanoseconds in 1; else 0 */
    bool weak;            /* a number that takes the dtype of what it meets */
    tdb_expr *fill;       /* of rank 0 if the node is sparse, else NULL */
    struct tdb_dictionary *words; /* of text, and otherwise NULL; see text.h */
    /* Sets of operands of a sparse element-wise node: those whose entries together are its own,
     * and those whose zeros give zero even against NaN. */
    uint8_t drivers, zeros_win;
    tdb_axes broadcast_axes; /* that a view added or a reduction kept, of any length */
    bool follows_writes;     /* it or its labels read a tensor that the transaction may write */
    bool foreign;            /* reads memory or runs code of the caller's that may change */
    bool varies;             /* may give other values at its next evaluation */
    bool planned;            /* is, or is built on, a copy that belongs to a plan */
    int count;
    tdb_expr **operands;
    void *extra; /* as many bytes as the builder asked for */
    size_t extra_size;
    union {
        struct { /* ERROR; the message is `extra` */
            tdb_status status;
            tdb_detail detail;
        };
        tdb_scalar value;   /* CONSTANT */
        tdb_tensor *tensor; /* STORED */
        struct {            /* ARRAY; the strides are `extra` */
            char *data;
            tdb_spill owned;
        } array;
        struct { /* SOURCE */
            tdb_source calls;
            pthread_mutex_t *turn;
        } source;
        tdb_sorter *sorter;                  /* ENTRIES; NULL if there are none */
        tdb_axis_map *map;                   /* VIEW */
        int axis;                            /* CONCAT */
        tdb_fold_spec reduce;                /* REDUCE */
        const struct tdb_operator *operator; /* OPERATOR; its parameters are `extra` */
        const struct tdb_grouper *grouper;   /* GROUPS; likewise */
        tdb_op op;                           /* OP */
        tdb_mapper function;                 /* FUNCTION */
        tdb_complaint *complaint;            /* REQUIRE */
    };

    uint64_t born, visited; /* the transaction's clock; the graph's count of walks */
    tdb_expr *copy;         /* made during that walk; a plan's copy has itself */
    int depth, references;
    tdb_expr *previous, *next;
};

static inline bool tdb_failed(const tdb_expr *x)
{
    return !x || x->kind == TDB_NODE_ERROR;
}

/* Each operand of such a node has the node's shape, or rank 0. */
static inline bool tdb_is_elementwise(const tdb_expr *x)
{
    return x->kind == TDB_NODE_OP || x->kind == TDB_NODE_CAST || x->kind == TDB_NODE_WHERE ||
           x->kind == TDB_NODE_FUNCTION || x->kind == TDB_NODE_REQUIRE;
}

/* Whether it only shows the cells of its operand in another arrangement. */
static inline bool tdb_is_view(const tdb_expr *x)
{
    return x->kind == TDB_NODE_VIEW || x->kind == TDB_NODE_RESHAPE;
}

static inline int64_t tdb_expr_cells(const tdb_expr *x)
{
    return tdb_cells(x->rank, x->shape);
}

/* As a dense array; INT64_MAX if there are more. */
static inline int64_t tdb_expr_bytes(const tdb_expr *x)
{
    return tdb_times(tdb_expr_cells(x), (int64_t)tdb_dtype_size(x->dtype));
}

/* In a builder: hand a failed operand on, or turn a failed call into a failed expression. */
#define TDB_PASS(x)                   \
    do {                              \
        if (tdb_failed(x))            \
            return tdb_failure_of(x); \
    } while (0)
#define TDB_BUILD(txn, call)                          \
    do {                                              \
        tdb_status build_status = (call);             \
        if (build_status)                             \
            return tdb_expr_error(txn, build_status); \
    } while (0)
#define TDB_REFUSE(txn, ...) tdb_expr_error(txn, tdb_fail(__VA_ARGS__))

/* A way to compute a node more cheaply. `apply` is given nodes of one kind, and returns NULL or an
 * expression with the same dtype, shape and, but for rounding, values. It reads no data. */
typedef struct tdb_rule {
    const char *name;
    tdb_node_kind kind;
    tdb_expr *(*apply)(tdb_expr *node);
} tdb_rule;

/* What the layers above lend to a graph. */
typedef struct tdb_engine {
    tdb_expr *(*compute)(tdb_expr *x);
    tdb_status (*read)(tdb_expr *x, void *out, size_t size);
    tdb_expr *(*take)(tdb_expr *x, tdb_expr *indices, int axis);
    tdb_expr *(*quantile)(const char *op, tdb_expr *x, const tdb_reduction *how);
    const tdb_rule *rules; /* up to one without a name */
} tdb_engine;

/* graph.c */
tdb_status tdb_graph_create(tdb_txn *txn, const tdb_engine *engine);
void tdb_graph_destroy(tdb_txn *txn);
const tdb_engine *tdb_engine_of(const tdb_txn *txn);

/* The depth that a node has, going by its operands'. */
int tdb_depth_of(const tdb_expr *node);

/* A node that carries `status` and the current message. */
tdb_expr *tdb_expr_error(tdb_txn *txn, tdb_status status);
tdb_expr *tdb_failure_of(tdb_expr *failed);

/* A node like `model`, from which it takes kind, txn, dtype, rank, shape, count, operands and the
 * union. It has no dimension names or labels yet. A failed operand is returned instead. */
tdb_expr *tdb_node(const tdb_expr *model, size_t extra);

/* A node like `model` that `runner` evaluates, with a copy of its parameters in `extra`. */
tdb_expr *tdb_operator_node(const struct tdb_operator *runner, tdb_expr model,
                            const void *parameters, size_t size);

/* The same node again, for a builder that then changes its operands or dimension names. */
tdb_expr *tdb_node_copy(const tdb_expr *x);

/* Work out the traits that a node has from its operands. */
void tdb_node_inherit(tdb_expr *node);

/* A number that no node's `visited` has yet. Walks do not nest. */
uint64_t tdb_walk_begin(tdb_txn *txn);

/* A copy that lasts as long as the transaction, and is the same for the same bytes: the context of
 * a tdb_mapper. NULL if memory ran out. */
void *tdb_intern(tdb_txn *txn, const void *data, size_t size);

/* Have the graph hold `x` as if it had just been built. */
tdb_expr *tdb_keep(tdb_expr *x);

/* The node that `x` is a view of, or `x` itself. */
const tdb_expr *tdb_view_base(const tdb_expr *x);

/* Whether `test` holds for `x` or any node under it, each of which is tried at most once. */
typedef bool tdb_node_test(const tdb_expr *node, const void *context);
bool tdb_any_node(tdb_expr *x, tdb_node_test *test, const void *context);

/* remember.c */

/* Whether `x` is a computation that never varies and has a small result. */
bool tdb_can_remember(const tdb_expr *x);

/* Have `x` let go of its operands, and stand for the leaf `result` from now on. */
void tdb_remember(tdb_expr *x, tdb_expr *result);

/* Evaluate `x`, or what it is a view of, if that can be remembered. */
tdb_status tdb_cut_chain(tdb_expr *x);

/* fix.c: make the labels and origin of a new node as safe from changes as its values are. */
void tdb_fix_labels(tdb_expr *node);

/* stale.c */

/* TDB_OK if `x` has not failed and is not stale. */
tdb_status tdb_expr_check(tdb_expr *x);

/* TDB_ESTALE if a tensor under `x` was written after the transaction's clock showed `since`. */
tdb_status tdb_expr_check_unwritten(tdb_expr *x, uint64_t since);

/* layout.c */

/* Set the model's fields from `fill` to `broadcast_axes`, for the kinds that have a rule. */
void tdb_lay_out(tdb_expr *model);
bool tdb_has_zero_fill(const tdb_expr *x);

/* The axes along which `x` is a view that shows the same cells more than once. */
tdb_axes tdb_repeated_axes(const tdb_expr *x);

/* `x` cut down to length 1 along those. */
tdb_expr *tdb_without_repeats(tdb_expr *x);

static inline bool tdb_repeats(const tdb_expr *x)
{
    return tdb_repeated_axes(x) != 0;
}

/* The fill value of parts of one dtype that make up over half of `axis`, or NULL. */
tdb_expr *tdb_prevailing_fill(int count, tdb_expr *const *parts, int axis);

/* Takes over a finished sorter, even if it fails. */
tdb_expr *tdb_entries_node(tdb_expr *fill, int rank, const int64_t *shape, tdb_sorter *sorter);

/* leaf.c */
tdb_expr *tdb_stored_node(tdb_tensor *tensor);
tdb_expr *tdb_bare_node(tdb_tensor *tensor); /* the same without labels */
tdb_expr *tdb_past_node(tdb_txn *txn, const tdb_past *past, const char *name);
tdb_expr *tdb_number(tdb_txn *txn, tdb_dtype dtype, double value);

/* Row-major values in `spill`, which the node takes over even if it fails. */
tdb_expr *tdb_spilled_node(tdb_txn *txn, tdb_dtype dtype, int rank, const int64_t *shape,
                           tdb_spill *spill);

/* create.c: each cell's coordinate along `axis`, with length 1 on the other axes. */
tdb_expr *tdb_positions(tdb_txn *txn, int rank, int axis, int64_t length);

/* view.c */
tdb_expr *tdb_view_node(tdb_expr *x, int rank, const int64_t *shape, const tdb_axis_map *map);
tdb_expr *tdb_select_basic(tdb_expr *x, int count, const tdb_index *index);
tdb_expr *tdb_drop_axes(tdb_expr *x, tdb_axes axes); /* each of length 1 */
tdb_expr *tdb_move_axes(tdb_expr *x, int count, const int *from, const int *to);

static inline tdb_expr *tdb_moveaxis(tdb_expr *x, int from, int to)
{
    return tdb_move_axes(x, 1, &from, &to);
}

/* Broadcast as an assignment does: leading axes of length 1 may also be dropped. */
tdb_expr *tdb_fit_to(tdb_expr *x, int rank, const int64_t *shape);

static inline tdb_expr *tdb_flatten(tdb_expr *x)
{
    return tdb_reshape(x, 1, (int64_t[]){-1});
}

/* elementwise.c */
bool tdb_op_find(const char *name, int arity, tdb_op *op);
const char *tdb_op_name(tdb_op op);
int tdb_op_arity(tdb_op op);
tdb_op_rule tdb_op_rule_of(tdb_op op);
tdb_expr *tdb_apply(tdb_op op, tdb_expr *x, tdb_expr *y);

/* Shorthand for builders: TDB_DO(add, x, y), TDB_DO1(exp, x). */
#define TDB_DO(op, x, y) tdb_apply(TDB_OP_##op, x, y)
#define TDB_DO1(op, x) tdb_apply(TDB_OP_##op, x, NULL)

/* The dtype that NumPy gives a mix of operands. */
tdb_dtype tdb_result_dtype(int count, tdb_expr *const *operands);

/* tdb_map() for a function of the library's own, which always gives the same values. */
tdb_expr *tdb_map_pure(const tdb_mapper *function, tdb_expr *x, tdb_expr *y);

/* A node like `model` over operands that are broadcast together; constants are folded. */
tdb_expr *tdb_elementwise_node(const tdb_expr *model);

/* convert.c */

/* tdb_astype(), but `x` itself if it has that dtype, and a weak integer must fit. */
tdb_expr *tdb_cast(tdb_expr *x, tdb_dtype dtype);

/* A new node with the values, names and labels of `x`, for a builder that changes the last two. */
tdb_expr *tdb_same_values(tdb_expr *x);

/* `x` as a computed value, which goes stale where a view would follow later writes. */
tdb_expr *tdb_computed(tdb_expr *x);

/* `value`, failing wherever `condition` is false. `before` is static; `after` is formatted. */
TDB_PRINTF(6)
tdb_expr *tdb_require(tdb_expr *value, tdb_expr *condition, tdb_expr *culprit, tdb_status status,
                      const char *before, const char *after, ...);
tdb_status tdb_complain(const tdb_complaint *complaint, tdb_dtype dtype, const void *culprit);

/* reduce.c */
tdb_expr *tdb_fold_node(tdb_expr *x, tdb_fold_spec spec);

/* Another way to map cells to outputs than by dropping axes. */
typedef struct tdb_folder {
    tdb_expr *(*fold)(const struct tdb_folder *folder, tdb_expr *x, const tdb_fold_row *fold,
                      double ddof);
    tdb_expr *lengths; /* how many cells each output has, as a float */
    double longest;    /* a bound on those */
} tdb_folder;

/* tdb_reduce() with a folder, unless that is NULL, in place of the axes and `keepdims`. */
tdb_expr *tdb_reduce_by(const tdb_folder *folder, const char *op, tdb_expr *x,
                        const tdb_reduction *how);

typedef enum tdb_reduction_options {
    TDB_TAKES_AXES,
    TDB_TAKES_DTYPE, /* and axes */
    TDB_TAKES_DDOF   /* and axes and a dtype */
} tdb_reduction_options;

/* Whether there is such a reduction, and it takes these options. */
tdb_status tdb_reduction_check(const char *op, const tdb_reduction *how);

/* Reduction `index`; false past the last. */
bool tdb_reduction_describe(size_t index, const char **name, tdb_reduction_options *options);
