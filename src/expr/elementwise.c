/* Element-wise operations: NumPy's dtype rules, read off the table in kernel/ops.h. */
#include "base/text.h"
#include "expr/compose.h"
#include "expr/groups.h"
#include "expr/nat.h"
#include "expr/text.h"
#include "expr/times.h"

#define OP_ROW(name, spellings, arity, rule, ...) {#name, spellings, arity, TDB_RULE_##rule},
static const struct op_row {
    const char *name, *spellings;
    int arity;
    tdb_op_rule rule;
} ops[TDB_OP_COUNT] = {TDB_OPS(OP_ROW)};

const char *tdb_op_name(tdb_op op)
{
    return ops[op].name;
}

int tdb_op_arity(tdb_op op)
{
    return ops[op].arity;
}

tdb_op_rule tdb_op_rule_of(tdb_op op)
{
    return ops[op].rule;
}

static bool is_among(const char *word, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] != '\0'))
        if (!strncmp(words, word, length) && !word[length])
            return true;
    return false;
}

bool tdb_op_find(const char *name, int arity, tdb_op *op)
{
    for (*op = 0; *op < TDB_OP_COUNT; ++*op)
        if ((!arity || ops[*op].arity == arity) &&
            (!strcmp(name, ops[*op].name) ||
             (*ops[*op].spellings && is_among(name, ops[*op].spellings))))
            return true;
    return false;
}

static tdb_expr *fold_constants(const tdb_expr *model)
{
    const tdb_expr *x = model->operands[0], *y = model->operands[model->count - 1];
    tdb_scalar out = {{0}};
    tdb_expr admitted = *model;
    TDB_BUILD(model->txn, tdb_text_admit(&admitted));
    if (model->kind == TDB_NODE_OP)
        tdb_op_kernel(model->op, x->dtype)(1, &out, &x->value, &y->value);
    else if (model->kind == TDB_NODE_CAST)
        out = tdb_scalar_cast(model->dtype, x->dtype, &x->value);
    else
        out = model->operands[x->value.b ? 1 : 2]->value;
    return tdb_node(&(tdb_expr){TDB_NODE_CONSTANT, model->txn, model->dtype,
                                .words = admitted.words, .value = out},
                    0);
}

/* The axes along which every operand repeats, if one of them is sparse. */
static tdb_axes sparse_repeats(const tdb_expr *model)
{
    tdb_axes repeated = tdb_all_axes(model->rank);
    bool has_sparse = false;
    for (int i = 0; i < model->count; i++) {
        has_sparse |= model->operands[i]->fill != NULL;
        if (model->operands[i]->rank)
            repeated &= tdb_repeated_axes(model->operands[i]);
    }
    return has_sparse ? repeated : 0;
}

/* Broadcasting after the operation makes no entries, and leaves one cell a single value. */
static tdb_expr *compute_then_repeat(const tdb_expr *model, tdb_axes repeated)
{
    tdb_expr once = *model;
    once.rank = 0;
    for (int i = 0; i < once.count; i++)
        for (int axis = 0; axis < once.operands[i]->rank; axis++)
            if (tdb_has_axis(repeated, axis))
                once.operands[i] = tdb_narrow(once.operands[i], axis, 0, 1);
    return tdb_broadcast_to(tdb_elementwise_node(&once), model->rank, model->shape);
}

/* A plan's nodes were lined up when they were first built. */
static tdb_status line_up(int count, tdb_expr *const *given, tdb_expr **operands)
{
    const tdb_expr *widest = given[0];
    bool planned = false;
    for (int i = 0; i < count; i++) {
        widest = given[i]->rank > widest->rank ? given[i] : widest;
        planned |= (operands[i] = given[i])->planned;
    }
    for (int i = 0; i < count && !planned; i++) {
        TDB_TRY(tdb_expr_status(operands[i] = tdb_line_up(given[i], widest)));
        for (int earlier = 0; earlier < i; earlier++)
            TDB_TRY(tdb_check_names_meet(operands[earlier], operands[i]));
    }
    return TDB_OK;
}

tdb_expr *tdb_elementwise_node(const tdb_expr *model)
{
    int64_t shape[TDB_MAX_RANK];
    tdb_expr *operands[3], full = *model;
    bool constant = model->kind != TDB_NODE_FUNCTION && model->kind != TDB_NODE_REQUIRE;
    for (int i = 0; i < model->count; i++) {
        TDB_PASS(model->operands[i]);
        constant &= model->operands[i]->kind == TDB_NODE_CONSTANT;
    }
    full.txn = model->operands[0]->txn;
    if (constant)
        return fold_constants(&full);
    TDB_BUILD(full.txn, line_up(model->count, model->operands, operands));
    for (int i = 0; i < model->count; i++)
        TDB_BUILD(full.txn,
                  tdb_shape_broadcast(&full.rank, shape, operands[i]->rank, operands[i]->shape));
    for (int i = 0; i < model->count; i++) {
        operands[i] =
            operands[i]->rank ? tdb_broadcast_to(operands[i], full.rank, shape) : operands[i];
        TDB_PASS(operands[i]);
    }
    full.shape = shape;
    full.operands = operands;
    const tdb_axes repeated = sparse_repeats(&full);
    if (repeated)
        return compute_then_repeat(&full, repeated);
    const size_t extra = model->kind == TDB_NODE_REQUIRE ? sizeof *model->complaint : 0;
    tdb_expr *node = tdb_node(&full, extra);
    TDB_PASS(node);
    if (extra)
        node->complaint = memcpy(node->extra, model->complaint, extra);
    tdb_inherit_from_operands(node, -1);
    if (model->kind == TDB_NODE_REQUIRE ||
        (model->kind == TDB_NODE_CAST && node->dtype != TDB_BOOL))
        tdb_inherit_origin(node, operands[0]);
    return node;
}

tdb_dtype tdb_result_dtype(int count, tdb_expr *const *operands)
{
    tdb_dtype strong = TDB_AUTO, weak = TDB_AUTO;
    for (int i = 0; i < count; i++) {
        tdb_dtype *side = operands[i]->weak ? &weak : &strong;
        *side = *side ? tdb_promote(*side, operands[i]->dtype) : operands[i]->dtype;
    }
    if (!strong || !weak)
        return strong ? strong : weak;
    if (tdb_dtype_kind(weak) <= tdb_dtype_kind(strong))
        return strong;
    return tdb_is_inexact(strong) ? tdb_promote(strong, TDB_COMPLEX64) : weak;
}

static bool has_kernel(tdb_op op, tdb_dtype dtype)
{
    return tdb_op_kernel(op, tdb_working_dtype(dtype)) != NULL;
}

static const char *hint(tdb_op op)
{
    if (op == TDB_OP_bitwise_and || op == TDB_OP_bitwise_or)
        return "; put comparisons in brackets, as in (a > 0) & (b > 0)";
    return op == TDB_OP_bitwise_xor ? "; for a power write **" : "";
}

/* As in NumPy, each operand becomes inexact on its own, unless a number has widened them. */
static tdb_dtype inexact_loop(int arity, tdb_expr *const *operands, tdb_dtype mixed)
{
    if (arity == 2 && !operands[0]->weak && !operands[1]->weak)
        return tdb_promote(tdb_inexact_dtype(operands[0]->dtype),
                           tdb_inexact_dtype(operands[1]->dtype));
    return tdb_inexact_dtype(mixed);
}

tdb_status tdb_real_loop(const char *name, tdb_expr *x, tdb_expr *y, tdb_dtype *loop)
{
    TDB_TRY(tdb_expr_status(y));
    if (x->words || y->words)
        return tdb_refuse_text(name);
    tdb_expr *operands[] = {x, y};
    const tdb_dtype mixed = tdb_result_dtype(2, operands);
    *loop = tdb_is_inexact(mixed) ? mixed : inexact_loop(2, operands, mixed);
    return tdb_dtype_kind(mixed) == TDB_KIND_COMPLEX
               ? TDB_FAIL(TDB_ETYPE, "%s is not defined for %s", name, tdb_dtype_name(mixed))
               : TDB_OK;
}

/* The dtype that the operands are converted to. */
static tdb_status choose_loop(tdb_op op, tdb_expr *const *operands, tdb_dtype *loop)
{
    const struct op_row *row = &ops[op];
    tdb_dtype mixed =
        row->rule == TDB_RULE_LOGIC ? TDB_BOOL : tdb_result_dtype(row->arity, operands);
    *loop = mixed;
    if (has_kernel(op, mixed))
        return TDB_OK;
    if (mixed == TDB_BOOL && row->rule == TDB_RULE_SIGNED)
        return TDB_FAIL(TDB_ETYPE, "%s is not defined for bool; use ^ or ~, or convert with astype",
                        row->name);
    if (mixed == TDB_BOOL && has_kernel(op, TDB_INT8))
        *loop = TDB_INT8;
    else if (!tdb_is_inexact(mixed) && row->rule == TDB_RULE_QUOTIENT)
        *loop = TDB_FLOAT64;
    else if (!tdb_is_inexact(mixed))
        *loop = inexact_loop(row->arity, operands, mixed);
    return has_kernel(op, *loop) ? TDB_OK
                                 : TDB_FAIL(TDB_ETYPE, "%s is not defined for %s%s", row->name,
                                            tdb_dtype_name(mixed), hint(op));
}

/* 16-bit floats are computed in float32 and rounded after each operation, as in NumPy. */
static tdb_expr *run_loop(tdb_op op, tdb_dtype loop, tdb_expr *x, tdb_expr *y)
{
    tdb_op_rule rule = ops[op].rule;
    tdb_dtype result = rule == TDB_RULE_TEST || rule == TDB_RULE_LOGIC ? TDB_BOOL
                       : rule == TDB_RULE_MAGNITUDE                    ? tdb_real_dtype(loop)
                                                                       : loop;
    tdb_expr *operands[2] = {x, y};
    for (int i = 0; i < ops[op].arity; i++)
        operands[i] = tdb_cast(tdb_cast(operands[i], loop), tdb_working_dtype(loop));
    return tdb_cast(
        tdb_elementwise_node(&(tdb_expr){TDB_NODE_OP, .dtype = tdb_working_dtype(result),
                                         .count = ops[op].arity, .operands = operands, .op = op}),
        result);
}

/* A weak integer that the other operand's dtype cannot hold still compares, in 64 bits. */
static tdb_expr *for_comparison(tdb_expr *x, const tdb_expr *other)
{
    if (!x->weak)
        return x;
    tdb_scalar narrowed = tdb_scalar_cast(other->dtype, x->dtype, &x->value);
    bool fits = tdb_scalar_cast(TDB_FLOAT64, other->dtype, &narrowed).f64 ==
                tdb_scalar_cast(TDB_FLOAT64, x->dtype, &x->value).f64;
    return tdb_astype(x, fits ? other->dtype : x->dtype);
}

/* No dtype holds both uint64 and a signed integer, so the sign is looked at first. */
static tdb_expr *compare_integers(tdb_op op, tdb_expr *x, tdb_expr *y)
{
    x = for_comparison(x, y);
    TDB_PASS(x);
    y = for_comparison(y, x);
    TDB_PASS(y);
    tdb_dtype common = tdb_promote(x->dtype, y->dtype);
    if (!tdb_is_inexact(common))
        return run_loop(op, common, x, y);
    bool left = !tdb_is_unsigned(x->dtype);
    tdb_expr *zero = tdb_int(x->txn, 0), *minus_one = tdb_int(x->txn, -1);
    return tdb_where(TDB_DO(less, left ? x : y, zero),
                     run_loop(op, TDB_INT8, left ? minus_one : zero, left ? zero : minus_one),
                     run_loop(op, TDB_UINT64, x, y));
}

/* As in NumPy, three exponents are operations of their own, with other signs and roundings. */
static tdb_expr *power(tdb_dtype loop, tdb_expr *x, tdb_expr *y)
{
    bool known = y->kind == TDB_NODE_CONSTANT && tdb_dtype_kind(y->dtype) != TDB_KIND_COMPLEX;
    double exponent = known ? tdb_scalar_cast(TDB_FLOAT64, y->dtype, &y->value).f64 : 0;
    if (exponent == 2)
        return run_loop(TDB_OP_square, loop, x, NULL);
    if (tdb_is_inexact(loop) && (exponent == -1 || exponent == 0.5))
        return run_loop(exponent == -1 ? TDB_OP_reciprocal : TDB_OP_sqrt, loop, x, NULL);
    if (!tdb_is_inexact(loop) && !tdb_is_unsigned(loop))
        y = tdb_require(tdb_cast(y, loop), TDB_DO(greater_equal, y, tdb_int(y->txn, 0)), y,
                        TDB_EINVAL, "an integer cannot be raised to the negative power ",
                        "; make either one a float");
    return run_loop(TDB_OP_power, loop, x, y);
}

tdb_expr *tdb_apply(tdb_op op, tdb_expr *x, tdb_expr *y)
{
    TDB_PASS(x);
    if (x->words && ops[op].arity == 1)
        return tdb_text_apply(op, x, NULL);
    if (ops[op].arity == 2) {
        TDB_PASS(y);
        if (x->words || y->words)
            return tdb_text_apply(op, x, y);
        if (x->kind == TDB_NODE_GROUPS || y->kind == TDB_NODE_GROUPS)
            return tdb_apply_to_groups(op, x, y);
        tdb_expr *of_dates = tdb_apply_to_mixed_dates(op, x, y);
        if (of_dates)
            return of_dates;
        if (ops[op].rule == TDB_RULE_TEST && tdb_dtype_kind(x->dtype) == TDB_KIND_INT &&
            tdb_dtype_kind(y->dtype) == TDB_KIND_INT)
            return tdb_nat_after_op(compare_integers(op, x, y), op, x, y);
    }
    tdb_dtype loop;
    TDB_BUILD(x->txn, choose_loop(op, (tdb_expr *[]){x, y}, &loop));
    tdb_expr *result = op == TDB_OP_power ? power(loop, x, y) : run_loop(op, loop, x, y);
    return tdb_times_after_op(tdb_nat_after_op(result, op, x, y), op, x, y);
}

static tdb_expr *apply_named(const char *name, int arity, tdb_expr *x, tdb_expr *y)
{
    TDB_PASS(x);
    tdb_op op;
    if (tdb_op_find(name, arity, &op))
        return tdb_apply(op, x, y);
    tdb_suggestion near = {name};
    for (op = 0; op < TDB_OP_COUNT; op++)
        if (ops[op].arity == arity)
            tdb_suggestion_offer(&near, ops[op].name);
    tdb_fail(TDB_ENOTFOUND, "there is no %s operation '%s'", arity == 1 ? "unary" : "binary", name);
    return tdb_expr_error(x->txn, tdb_suggestion_add(&near, TDB_ENOTFOUND));
}

tdb_expr *tdb_unary(const char *op, tdb_expr *x)
{
    return apply_named(op, 1, x, NULL);
}

tdb_expr *tdb_binary(const char *op, tdb_expr *x, tdb_expr *y)
{
    return apply_named(op, 2, x, y);
}

tdb_expr *tdb_where(tdb_expr *condition, tdb_expr *x, tdb_expr *y)
{
    TDB_PASS(condition);
    TDB_PASS(x);
    TDB_PASS(y);
    tdb_expr *operands[] = {tdb_cast(condition, TDB_BOOL), tdb_nat_for_nan(x, y),
                            tdb_nat_for_nan(y, x)};
    TDB_PASS(operands[1]);
    TDB_PASS(operands[2]);
    const tdb_expr *beside_nat = operands[1] != x ? y : operands[2] != y ? x : NULL;
    TDB_BUILD(x->txn, tdb_text_unify(2, operands + 1));
    TDB_BUILD(x->txn, tdb_dates_unify(2, operands + 1, TDB_FIRST_UNITS));
    tdb_dtype dtype = tdb_result_dtype(2, operands + 1);
    for (int side = 1; side < 3; side++)
        operands[side] = tdb_cast(operands[side], dtype);
    tdb_expr *picked = tdb_elementwise_node(
        &(tdb_expr){TDB_NODE_WHERE, .dtype = dtype, .count = 3, .operands = operands});
    if (beside_nat)
        return tdb_with_origin(picked, beside_nat);
    return tdb_nat_after_picking(tdb_times_after_picking(picked, x, y), 2, operands + 1);
}

static tdb_expr *map(const tdb_mapper *function, bool foreign, tdb_expr *x, tdb_expr *y)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_dtype_check(function->operand));
    TDB_BUILD(x->txn, tdb_dtype_check(function->result));
    tdb_expr *operands[] = {tdb_cast(x, function->operand),
                            y ? tdb_cast(y, function->operand) : NULL};
    tdb_dtype written = tdb_received_dtype(function->result);
    return tdb_cast(tdb_elementwise_node(&(tdb_expr){TDB_NODE_FUNCTION, .dtype = written,
                                                     .foreign = foreign, .count = y ? 2 : 1,
                                                     .operands = operands, .function = *function}),
                    function->result);
}

tdb_expr *tdb_map(const tdb_mapper *function, tdb_expr *x, tdb_expr *y)
{
    return map(function, true, x, y);
}

tdb_expr *tdb_map_pure(const tdb_mapper *function, tdb_expr *x, tdb_expr *y)
{
    return map(function, false, x, y);
}
