/* Folds by group. A key gives each cell a code, from its coordinates along some axes; a cell's
 * output has that code on the first of those axes, and 0 on the rest.
 *
 *  1. Keys share no axis, so a result has the rank of its operand.
 *  2. A code is an int32. One outside [0, groups) is in no group, and its cell goes nowhere.
 *  3. A group without cells has the state that its fold starts with.
 *  4. The work for a cell does not depend on the number of groups. */
#pragma once

#include "expr/expr.h"

typedef struct tdb_group_key {
    tdb_axes axes;
    int32_t ordered; /* it has one axis, along which no code falls and none is missing */
    int64_t groups;
    int64_t width;      /* unless 0, the code is the coordinate over this, and the rest is unused */
    int64_t smallest;   /* of the groups, in cells */
    int32_t has_strays; /* cells that are in no group */
    int32_t codes;      /* the operand that has them, with length 1 on other axes */
} tdb_group_key;

/* The operand after a key's codes has the size of each group, as an int64 vector. Codes that are an
 * array are known while planning, which lets a result be computed a few groups at a time. */
typedef struct tdb_grouping {
    int count;
    int operand_count; /* with the tensor, which is the first */
    tdb_group_key keys[TDB_MAX_RANK];
} tdb_grouping;

enum { TDB_MOST_GROUP_OPERANDS = 1 + 2 * TDB_MAX_RANK };

static inline int tdb_group_axis(const tdb_group_key *key)
{
    return __builtin_ctz(key->axes);
}

static inline tdb_axes tdb_grouped_axes(const tdb_grouping *grouping)
{
    tdb_axes axes = 0;
    for (int k = 0; k < grouping->count; k++)
        axes |= grouping->keys[k].axes;
    return axes;
}

static inline bool tdb_has_equal_blocks(const tdb_grouping *grouping)
{
    bool equal = true;
    for (int k = 0; k < grouping->count; k++)
        equal &= grouping->keys[k].width && grouping->keys[k].smallest == grouping->keys[k].width;
    return equal;
}

/* group_plan.c: a fold of `x`, which stands in for operands[0]. An index is a cell's place among
 * those of all the grouped axes. The result has no names. */
tdb_expr *tdb_group_fold_node(tdb_expr *x, const tdb_fold_row *fold, double ddof,
                              const tdb_grouping *grouping, tdb_expr *const *operands);

/* The same for a fold with an index, of a sparse tensor whose fill it does not skip. The operands
 * are that, codes along one axis, and the groups' sizes. An index is a cell's place in its group,
 * so that all outputs without entries have 0. */
tdb_expr *tdb_group_places_node(const tdb_fold_row *fold, int axis, tdb_expr *const *operands);

/* For a rule: the grouping of such a node with that fold, and otherwise NULL. */
const tdb_grouping *tdb_grouping_of(const tdb_expr *node, const tdb_fold_row *fold);

/* spread.c: the reverse of a fold. `values` has the shape of a result, or any length on the axes of
 * no key. Each cell gets the value of its group, and a stray gets NaN or 0. No key may have a
 * width. */
tdb_expr *tdb_spread_node(tdb_expr *values, const tdb_grouping *grouping,
                          tdb_expr *const *operands);

/* tally.c: how many cells of the int32 `codes` have each value below `groups`, as int64. */
tdb_expr *tdb_tally(tdb_expr *codes, int64_t groups);
