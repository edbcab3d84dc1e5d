/* The activation functions of neural networks. None overflows on the way to a finite result. */
#pragma once

#include "expr/expr.h"

tdb_expr *tdb_binary_step(tdb_expr *x);
tdb_expr *tdb_relu(tdb_expr *x);
tdb_expr *tdb_prelu(tdb_expr *x, tdb_expr *slope);
tdb_expr *tdb_elu(tdb_expr *x, tdb_expr *alpha);
tdb_expr *tdb_sigmoid(tdb_expr *x);
tdb_expr *tdb_silu(tdb_expr *x);
tdb_expr *tdb_gelu(tdb_expr *x);
tdb_expr *tdb_gelu_tanh(tdb_expr *x);

/* NULL `axes` means all. */
tdb_expr *tdb_softmax(tdb_expr *x, int count, const int *axes);
