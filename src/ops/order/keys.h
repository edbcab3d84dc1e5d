/* Values as keys, lazily: int32 or int64 that compare as the values sort. So sorting, selecting and
 * searching are written for two types, and their dtypes are dealt with element-wise.
 *
 * NaN and missing text have the last key of its size, which nothing else of their dtype has. NaT
 * has the first, so a caller that needs it last asks for the keys of tdb_nat_last(). */
#pragma once

#include "expr/text.h"
#include "ops/order/kernels.h"

/* Whether its last key stands for no value. */
static inline bool tdb_may_be_missing(tdb_dtype dtype)
{
    return tdb_is_inexact(dtype) || dtype == TDB_STR;
}

/* `what` names the caller, for refusing a dtype that has no order. */
tdb_expr *tdb_keys_of(tdb_expr *x, tdb_key_options options, const char *what);

/* Whether both are real, or both are text. */
tdb_status tdb_check_comparable(const tdb_expr *x, const tdb_expr *y, const char *what);

/* The reverse of the first, for keys that were made of `like`. */
tdb_expr *tdb_values_of_keys(tdb_expr *keys, tdb_key_options options, tdb_expr *like);

/* The ascending key of one value of `dtype`, given in its working dtype. */
tdb_scalar tdb_key_of_value(tdb_dtype dtype, const tdb_scalar *value);

/* The number behind an ascending key with signed zeros. */
double tdb_number_of_key(tdb_dtype dtype, int64_t key);

/* Keys of both that are equal where their cells are, however their dtypes differ. `like` keeps its
 * dtype, and text is matched by its codes, in which missing is -1. */
typedef struct tdb_key_match {
    tdb_expr *like, *like_keys, *keys; /* the first is what the second is made of */
    tdb_expr *valid; /* NULL, or false for the cells of `x` that nothing in that dtype equals */
} tdb_key_match;

tdb_status tdb_match_keys(tdb_expr *x, tdb_expr *like, const char *what, tdb_key_match *match);

/* search.c: for each of `keys`, a place in the ascending vector `sorted`, as int64. */
tdb_expr *tdb_search_keys(tdb_expr *sorted, tdb_expr *keys, tdb_search search);

/* unique.c: evaluate the distinct keys, as an ascending array without gaps; and unless `counts` is
 * NULL, how often each occurs. */
tdb_status tdb_distinct_keys(tdb_expr *keys, tdb_expr **distinct, tdb_expr **counts);
bool tdb_ends_with_last_key(const tdb_expr *distinct);
