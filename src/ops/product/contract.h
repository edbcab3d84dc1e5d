/* Tensors whose axes have labels, for einsum and tensordot. */
#pragma once

#include "expr/expr.h"

enum { TDB_LABEL_COUNT = 128 };

typedef struct tdb_labelled {
    tdb_expr *x;
    int rank;
    uint8_t labels[TDB_MAX_RANK]; /* below TDB_LABEL_COUNT */
} tdb_labelled;

/* The axis that has the label, or -1. */
int tdb_label_find(const tdb_labelled *term, int label);

/* The sum of the terms' product over every label that `result` lacks, with axes in its order. An
 * axis of length 1 is broadcast. Uses up the terms. */
tdb_expr *tdb_contract(int count, tdb_labelled *terms, const tdb_labelled *result);
