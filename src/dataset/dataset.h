/* The one writer of datasets. A format or a binding describes variables, and this decides.
 *
 *  1. Nothing is written until every member has been planned and checked, so a refusal leaves the
 *     transaction as it was.
 *  2. A member has up to two parts: the stored tensor, and the incoming variable. Both are
 *     converted to one encoding that holds them exactly, and routed along each axis to their place
 *     in the result. Converting and routing work on any block, so values may arrive in any order.
 *  3. A stored tensor is written in place only if its encoding and its cells' places stay.
 *     Otherwise the result is made under another name, and takes its place when all else has
 *     succeeded. Such a draft of a replacement starts from the old tensor's records: see
 *     txn/replace.h.
 *  4. An append or update reads what is stored only where the incoming labels point, unless it has
 *     to convert or move it.
 *  5. An append writes at the end. Only then are times put in order: see timelines.h.
 *
 * The steps of planning, in order, are members.c, axes.c, dimensions.c, encoding.c, lining.c and
 * actions.c. */
#pragma once

#include "base/time_units.h"
#include "codec/scale.h"
#include "dataset/attributes.h"
#include "dataset/timelines.h"
#include "expr/expr.h"
#include "txn/replace.h"

/* The parts of an array that may differ from its cell `blank`. All zero stands for every part. */
typedef struct tdb_written {
    const int64_t *blank;
    const int64_t *size;    /* of each part, unless the array ends first */
    const int64_t *corners; /* in row-major order */
    size_t count;
} tdb_written;

/* Where the cells along an axis go: cell i to start + step * i, unless there are `positions`. */
typedef struct tdb_route {
    int64_t start, step;
    tdb_expr *positions; /* with -1 for a cell that is left out */
    tdb_expr *sources;   /* their inverse, if every position has a cell */
} tdb_route;

#define TDB_STRAIGHT ((tdb_route){.step = 1})

typedef enum tdb_side { TDB_STORED, TDB_INCOMING, TDB_SIDES } tdb_side;

typedef struct tdb_dimension {
    const char *name;
    const char *path;           /* the name in the group of its coordinate, or else of its users */
    struct tdb_var *labels;     /* NULL if it has none */
    struct tdb_var *key;        /* unless NULL, what stands in for those */
    int64_t lengths[TDB_SIDES]; /* -1 for a side that lacks it */
    int64_t length;             /* in the result, unless it grows */
    bool grows;
    tdb_route routes[TDB_SIDES]; /* to the result, likewise */
    tdb_route overlap;           /* from the incoming cells to the stored ones */
} tdb_dimension;

typedef struct tdb_part {
    tdb_expr *value; /* without names or labels; NULL if this side has no part */
    const char **dims;
    tdb_attributes attributes;
    bool unpacks;
    enum { TDB_KEEPS_UNITS, TDB_RETIMES, TDB_RESCALES } conversion;
    tdb_time_units units; /* that it is converted from */
} tdb_part;

typedef struct tdb_var_axis {
    const char *name;
    tdb_dimension *dimension; /* NULL if it has no name */
    int source;               /* the axis of the incoming part, or -1 for its single slice */
    bool grows;
} tdb_var_axis;

/* A member of the dataset: a tensor that is written, or that bears on those that are. */
typedef struct tdb_var {
    const char *name;
    tdb_part parts[TDB_SIDES];

    /* How the incoming part was described. */
    bool given, awaited; /* the value of an awaited one only shows its form */
    tdb_axes unlimited;
    tdb_written written;
    const int64_t *chunks;
    const tdb_scalar *fill;
    const char *wanted_units;
    tdb_expr *labelled; /* the value with its labels, if those count */
    tdb_scale packing;  /* that it was unpacked by, unless its factor is 0 */
    bool stays_exact;   /* whatever tolerance the dataset has */
    double tolerance;   /* that it was given; from compactness.c on, that of the result */

    /* members.c */
    bool exists;     /* a tensor has the name, even if it is no part */
    bool coordinate; /* it says where other cells are, so it never changes */
    bool searched;   /* its group's tensors have been asked which coordinates they name */
    bool old_text;   /* it is stored as bytes along one more axis */
    struct tdb_var *bounds, *bounded;

    /* axes.c */
    int rank;
    tdb_var_axis *axes;
    bool grows;

    /* encoding.c: of the result */
    tdb_dtype dtype;
    tdb_time_units units;

    /* actions.c */
    bool checks, writes; /* its incoming cells: against the stored ones, and into the result */
    bool merges;         /* only cells that both parts have must agree */
    bool has_gaps;       /* that neither part fills */

    /* result.c */
    const char *target; /* the tensor that is written, once there is one */
} tdb_var;

typedef struct tdb_group_attributes {
    const char *owner;
    tdb_attributes attributes;
} tdb_group_attributes;

struct tdb_dataset {
    tdb_txn *txn;
    tdb_dataset_options options; /* whose group is "" or ends in '/' */
    tdb_arena arena;
    TDB_LIST(tdb_expr *) held;
    TDB_LIST(tdb_var *) members; /* those that were given come first */
    TDB_LIST(tdb_dimension *) dimensions;
    TDB_LIST(tdb_group_attributes) groups;
    tdb_table members_by_name, dimensions_by_path;
    const char *annotated; /* the group that is shaped as AnnData is, or NULL */
    tdb_var *key;          /* the vector that labels its dimension in place of the coordinate */
    bool is_piece;         /* of a file, other pieces of which may have the dimension that grows */
    bool grows;
    bool has_tolerated;       /* its tolerance applies to some member */
    tdb_timelines *timelines; /* of a caller with more parts to append, who then ends them */

    enum { TDB_DESCRIBING, TDB_CHECKING, TDB_WRITING, TDB_ENDED } stage;
    size_t next;        /* the member that the stage has come to */
    int64_t cells_due;  /* of that member, if it is awaited; else -1 */
    tdb_awaited wanted; /* what the caller was told of it */
    tdb_parcel_form form;
    bool touched; /* a stored tensor has changed, so there is no way back */
};

#define TDB_EACH(item, list)                                                                   \
    for (size_t item##_at = 0; item##_at < (list).count && ((item) = (list).items[item##_at]); \
         item##_at++)

static inline bool tdb_var_has(const tdb_var *m, tdb_side side)
{
    return m->parts[side].value != NULL;
}

static inline bool tdb_var_is_paired(const tdb_var *m)
{
    return tdb_var_has(m, TDB_STORED) && tdb_var_has(m, TDB_INCOMING);
}

/* Whether a stored tensor goes, whatever the dataset holds. */
static inline bool tdb_dataset_clears(const tdb_dataset *dataset, const char *name)
{
    const char *group = dataset->options.group;
    return dataset->options.if_exists == TDB_IF_EXISTS_CLEAR &&
           !strncmp(name, group, strlen(group));
}

/* dataset.c */

/* tdb_dataset_add() and tdb_dataset_attr() for readers of files, which know more. The name is a
 * tensor's own, and attributes must outlast the dataset. */
tdb_status tdb_dataset_describe(tdb_dataset *dataset, const char *name, tdb_expr *value,
                                const char *const *dims, tdb_var **member);
tdb_status tdb_dataset_annotate(tdb_dataset *dataset, const char *owner,
                                const tdb_attributes *attributes);

/* Routes say where cells go, so the engine must not line them up by name or label as well. */
tdb_expr *tdb_nameless(tdb_expr *x);

/* Keep *x, nameless, until the dataset is closed; or fail as it has. */
tdb_status tdb_dataset_hold(tdb_dataset *dataset, tdb_expr **x);

/* Text that lasts as long as the dataset; NULL if memory ran out. */
TDB_PRINTF(2) const char *tdb_dataset_text(tdb_dataset *dataset, const char *format, ...);

/* Tell the caller of something that is left out, or fail if nobody listens. */
TDB_PRINTF(2) tdb_status tdb_dataset_skip(tdb_dataset *dataset, const char *format, ...);

/* Pass on the outcome of a step for one member, with its name. If its parts disagree and the
 * dataset can do without the incoming one, that is left out instead. */
tdb_status tdb_var_outcome(tdb_dataset *dataset, tdb_var *m, tdb_status status);

/* members.c */
tdb_var *tdb_var_find(const tdb_dataset *dataset, const char *name);
tdb_status tdb_var_add(tdb_dataset *dataset, const char *name, tdb_var **member);

/* The member for a stored tensor, which is added if need be; NULL if there is no such tensor. */
tdb_status tdb_var_load(tdb_dataset *dataset, const char *name, tdb_var **member);

/* Pair the variables with the stored tensors that are to stay, and find the role of each. */
tdb_status tdb_vars_gather(tdb_dataset *dataset);

/* Mark the variables that are coordinates, going only by how the dataset describes them. */
void tdb_vars_mark_incoming(tdb_dataset *dataset);

/* The attributes that name other variables, up to a NULL. */
extern const char *const tdb_naming_attributes[];

bool tdb_part_has_names(const tdb_part *part);

/* Whether it is a vector that has its dimension's name. */
bool tdb_part_is_index(const tdb_var *m, tdb_side side);

/* Whether it is in one of these groups of AnnData, each followed by a space: "var/ uns/ ". */
bool tdb_var_is_annotation(const tdb_dataset *dataset, const tdb_var *m, const char *groups);

/* own_labels.c: make variables of the labels that the values carry. */
tdb_status tdb_own_labels_describe(tdb_dataset *dataset);

/* old_text.c: make a stored part text, if it holds the bytes of text. */
tdb_status tdb_old_text_load(tdb_dataset *dataset, tdb_var *m);

/* axes.c: match the axes of each member's parts, and find those that grow. */
tdb_status tdb_axes_match(tdb_dataset *dataset);

/* Before planning: the variable that labels the dimension which an append would extend, or NULL. */
tdb_var *tdb_growth_labels(tdb_dataset *dataset);

/* For parts whose axes do not fit, and for an append with none to go along. */
tdb_status tdb_axes_refuse(const tdb_var *m);
tdb_status tdb_refuse_no_growth(const char *along);

/* The axes of a member that only the store has. */
tdb_status tdb_axes_of_stored(tdb_dataset *dataset, tdb_var *m);

/* The length of a part along an axis of the member; 0 if there is no part. */
int64_t tdb_part_length(const tdb_var *m, tdb_side side, int axis);

/* dimensions.c: give each named axis its dimension, and load the tensors that share them. */
tdb_status tdb_dimensions_find(tdb_dataset *dataset);

/* encoding.c */

/* Settle the packing of a member that is paired; and when its action is known, the dtype of any. */
tdb_status tdb_kinds_agree(tdb_var *m);
tdb_status tdb_encoding_widen(tdb_var *m);

/* Have each part that is packed or masked decoded. */
void tdb_var_unpack(tdb_var *m);

/* The attribute `units` or `calendar`, which bounds have from what they bound. */
const char *tdb_part_text(const tdb_var *m, tdb_side side, const char *key);

/* Cells of a part in the encoding of the result, as far as that is settled. */
tdb_expr *tdb_part_convert(const tdb_var *m, tdb_side side, tdb_expr *x);
tdb_expr *tdb_part_converted(const tdb_var *m, tdb_side side);

/* Converted cells as they are compared. A coordinate that one side keeps in fewer digits is the
 * same if it rounds to those. */
tdb_expr *tdb_var_comparable(const tdb_var *m, tdb_expr *x);

/* Where converted times differ only as two readers of one float do; NULL if none can. */
tdb_expr *tdb_var_times_near(const tdb_var *m, tdb_expr *a, tdb_expr *b);

/* The value that stands for a missing one in the result; false if there is none. */
bool tdb_missing_value(const tdb_var *m, tdb_scalar *value);

/* retime.c: the units and dtypes that hold every time of a member and its bounds exactly. */
tdb_status tdb_times_agree(tdb_var *m);

/* Whether its numbers are dates, or lengths of time that are marked as such. */
bool tdb_part_is_time(const tdb_var *m, tdb_side side);

/* units.c: whether they are "K" and "kelvin", or "m/s" and "m s-1". */
bool tdb_units_are_alike(const char *a, const char *b);

/* lining.c: find a dimension's routes from its labels. */
tdb_status tdb_dimension_line_up(tdb_dataset *dataset, tdb_dimension *d);

/* Whether the stored cells all stay, and keep their places along it. */
bool tdb_dimension_keeps_stored(const tdb_dimension *d);

/* compactness.c. The first is called before any member is paired, and the second last of all. */
void tdb_labels_keep_exact(tdb_dataset *dataset);
tdb_status tdb_tolerances_settle(tdb_dataset *dataset);
tdb_status tdb_refuse_idle_tolerance(void);

/* The scale by which a part is or was unpacked. Tell a tensor of it before the part is written. */
tdb_scale tdb_part_scale(const tdb_var *m, tdb_side side);
tdb_status tdb_scales_announce(const tdb_var *m, tdb_side side, tdb_tensor *target);

/* actions.c: all of planning, which ends with what is to be done with each member. */
tdb_status tdb_dataset_plan(tdb_dataset *dataset);

/* blocks.c */

/* Check or write, as the stage has it, a block of the incoming part that starts at `start`. */
tdb_status tdb_block_take(tdb_dataset *dataset, tdb_var *m, const int64_t *start, tdb_expr *x);

/* Write a block of the incoming part, or all of the stored one, into the result. */
tdb_status tdb_block_write(const tdb_var *m, tdb_side side, const int64_t *start, tdb_expr *x);

/* Whether the incoming cells go into `target` as they are, and if so the form of their parcels. */
bool tdb_block_form(const tdb_var *m, const tdb_stored *target, tdb_parcel_form *form);

/* slabs.c */

/* tdb_block_take() for all of the incoming part. */
tdb_status tdb_slabs_take(tdb_dataset *dataset, tdb_var *m);

/* How much of a new tensor's cells that is sure to write. */
tdb_rewriting tdb_slabs_rewriting(const tdb_var *m);

/* The value of the cells that the incoming part never wrote, in the result's encoding. */
tdb_status tdb_blank_value(const tdb_var *m, tdb_scalar *value);

/* result.c */

/* Where the incoming cells start along an axis that grows. */
int64_t tdb_result_offset(const tdb_var *m, int axis);

/* Before the first write: fix the tensors that are to be replaced, all in one version. */
tdb_status tdb_results_begin(tdb_dataset *dataset);

/* Make m->target ready for the incoming cells. *filled says that it has them already. */
tdb_status tdb_result_prepare(tdb_dataset *dataset, tdb_var *m, bool *filled);

/* The last step for a member, once it has all its cells. */
tdb_status tdb_result_finish(tdb_dataset *dataset, tdb_var *m);

/* Give every result its name, dimensions and attributes; or remove those that were made. */
tdb_status tdb_results_install(tdb_dataset *dataset);
void tdb_results_discard(tdb_dataset *dataset);

/* describe.c */
tdb_status tdb_result_describe(tdb_dataset *dataset, const tdb_var *m);
tdb_status tdb_groups_describe(tdb_dataset *dataset);
