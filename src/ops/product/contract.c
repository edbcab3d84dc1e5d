/* Contractions, as a chain of matrix products: the pair with the smallest result goes first. */
#include "ops/product/contract.h"

#include "ops/ops.h"

typedef struct contraction {
    int count;
    tdb_labelled *terms;
    const tdb_labelled *result;
    tdb_dtype dtype;
    int64_t lengths[TDB_LABEL_COUNT];
} contraction;

int tdb_label_find(const tdb_labelled *term, int label)
{
    const uint8_t *found = memchr(term->labels, label, (size_t)term->rank);
    return found ? (int)(found - term->labels) : -1;
}

static bool has_label(const tdb_labelled *term, int label)
{
    return tdb_label_find(term, label) >= 0;
}

static void remove_label(tdb_labelled *term, int axis)
{
    memmove(term->labels + axis, term->labels + axis + 1, (size_t)(--term->rank - axis));
}

/* Whether anything but terms `i` and `j` has the label. */
static bool is_needed(const contraction *c, int label, int i, int j)
{
    for (int t = 0; t < c->count; t++)
        if (t != i && t != j && has_label(&c->terms[t], label))
            return true;
    return has_label(c->result, label);
}

static tdb_status measure(contraction *c)
{
    for (int label = 0; label < TDB_LABEL_COUNT; label++)
        c->lengths[label] = 1;
    for (const tdb_labelled *term = c->terms; term < c->terms + c->count; term++)
        for (int axis = 0; axis < term->rank; axis++) {
            int64_t *known = &c->lengths[term->labels[axis]], own = term->x->shape[axis];
            int64_t twin = term->x->shape[tdb_label_find(term, term->labels[axis])];
            if (own != twin || (own != 1 && *known != 1 && own != *known))
                return TDB_FAIL(
                    TDB_ESHAPE,
                    "axis %d of operand %d has length %lld, but must match one of length %lld",
                    axis, (int)(term - c->terms), (long long)own,
                    (long long)(own != twin ? twin : *known));
            *known = own == 1 ? *known : own;
        }
    return TDB_OK;
}

/* Leave a term with each label once, and at full length. */
static void tidy(const contraction *c, tdb_labelled *term)
{
    for (int axis = 1; axis < term->rank && !tdb_failed(term->x); axis++) {
        int label = term->labels[axis], first = tdb_label_find(term, label);
        if (first == axis)
            continue;
        term->x = tdb_moveaxis(tdb_diagonal(term->x, 0, first, axis), -1, first);
        remove_label(term, axis--);
    }
    for (int axis = term->rank; !tdb_failed(term->x) && axis--;)
        if (term->x->shape[axis] != c->lengths[term->labels[axis]]) {
            term->x = tdb_drop_axes(term->x, (tdb_axes)1 << axis);
            remove_label(term, axis);
        }
}

static void sum_unneeded(const contraction *c, int index)
{
    tdb_labelled *term = &c->terms[index];
    int axes[TDB_MAX_RANK], count = 0;
    for (int axis = term->rank; axis--;)
        if (!is_needed(c, term->labels[axis], index, index))
            remove_label(term, axes[count++] = axis);
    if (count)
        term->x = tdb_reduce("sum", term->x, &(tdb_reduction){count, axes, .dtype = c->dtype});
}

/* The term with its axes in the order of `order`, and length 1 for labels that it lacks. */
static tdb_expr *arranged(const tdb_labelled *term, const tdb_labelled *order)
{
    TDB_PASS(term->x);
    int64_t shape[TDB_MAX_RANK];
    tdb_axis_map map[TDB_MAX_RANK];
    for (int axis = 0; axis < order->rank; axis++) {
        int own = tdb_label_find(term, order->labels[axis]);
        shape[axis] = own < 0 ? 1 : term->x->shape[own];
        if (own >= 0)
            map[own] = (tdb_axis_map){axis, 0, 1};
    }
    return tdb_view_node(term->x, order->rank, shape, map);
}

enum { BATCH, ROWS, DEPTH, COLUMNS, ROLES };

/* The labels of two roles after those of the batch. The caller has checked that they fit. */
static tdb_labelled in_order(const tdb_labelled *roles, int first, int second)
{
    tdb_labelled order = roles[BATCH];
    for (int i = 0; i < roles[first].rank; i++)
        order.labels[order.rank++] = roles[first].labels[i];
    for (int i = 0; i < roles[second].rank; i++)
        order.labels[order.rank++] = roles[second].labels[i];
    return order;
}

static void shape_of(const contraction *c, const tdb_labelled *order, int64_t *shape)
{
    for (int axis = 0; axis < order->rank; axis++)
        shape[axis] = c->lengths[order->labels[axis]];
}

/* Axes are joined in their stored order and transposed afterwards, which is free. */
static tdb_expr *as_matrices(const contraction *c, const tdb_labelled *term,
                             const tdb_labelled *roles, int first, int second)
{
    if (roles[first].rank && roles[second].rank &&
        tdb_label_find(term, roles[second].labels[0]) <
            tdb_label_find(term, roles[first].labels[0]))
        return tdb_swapaxes(as_matrices(c, term, roles, second, first), -1, -2);
    tdb_labelled order = in_order(roles, first, second);
    int64_t shape[TDB_MAX_RANK + 2];
    const int batch = roles[BATCH].rank;
    shape_of(c, &order, shape);
    int64_t columns = tdb_cells(roles[second].rank, shape + batch + roles[first].rank);
    shape[batch] = tdb_cells(roles[first].rank, shape + batch);
    shape[batch + 1] = columns;
    return tdb_reshape(arranged(term, &order), batch + 2, shape);
}

/* The subscripts have said which axes meet, whatever their names. */
static tdb_expr *multiply_in_place(tdb_expr *a, tdb_expr *b)
{
    TDB_PASS(a);
    TDB_PASS(b);
    const char *const unnamed[TDB_MAX_RANK] = {0};
    return TDB_DO(multiply, a, tdb_check_names_meet(a, b) ? tdb_with_dims(b, b->rank, unnamed) : b);
}

static tdb_status multiply_pair(contraction *c, int i, int j)
{
    tdb_labelled *a = &c->terms[i], *b = &c->terms[j], roles[ROLES] = {{0}}, order = *a;
    for (int side = 0; side < 2; side++)
        for (int axis = 0; axis < (side ? b : a)->rank; axis++) {
            int label = (side ? b : a)->labels[axis];
            bool shared = has_label(side ? a : b, label);
            int role = !shared                     ? (side ? COLUMNS : ROWS)
                       : is_needed(c, label, i, j) ? BATCH
                                                   : DEPTH;
            if (!(side && shared))
                roles[role].labels[roles[role].rank++] = (uint8_t)label;
        }
    int rank = roles[BATCH].rank + roles[ROWS].rank + roles[COLUMNS].rank;
    if (rank > TDB_MAX_RANK)
        return tdb_shape_check(rank, NULL);
    bool dot_products = roles[BATCH].rank && rank == roles[BATCH].rank;
    if (!roles[DEPTH].rank || dot_products ||
        (rank == 0 && (a->rank > 1 || (a->x->fill && b->x->fill)))) {
        for (int axis = 0; axis < roles[COLUMNS].rank; axis++)
            order.labels[order.rank++] = roles[COLUMNS].labels[axis];
        order.x = multiply_in_place(arranged(a, &order), arranged(b, &order));
    } else {
        int64_t shape[TDB_MAX_RANK];
        order = in_order(roles, ROWS, COLUMNS);
        shape_of(c, &order, shape);
        order.x = tdb_reshape(tdb_matmul(as_matrices(c, a, roles, ROWS, DEPTH),
                                         as_matrices(c, b, roles, DEPTH, COLUMNS)),
                              rank, shape);
    }
    *a = order;
    *b = c->terms[--c->count];
    sum_unneeded(c, i);
    return tdb_expr_status(a->x);
}

/* How many cells more the product of a pair has than the pair. */
static double growth(const contraction *c, int i, int j)
{
    double cells = 1;
    for (int side = 0; side < 2; side++) {
        const tdb_labelled *term = &c->terms[side ? j : i];
        for (int axis = 0; axis < term->rank; axis++)
            if (is_needed(c, term->labels[axis], i, j) &&
                !(side && has_label(&c->terms[i], term->labels[axis])))
                cells *= (double)c->lengths[term->labels[axis]];
    }
    return cells - (double)tdb_expr_cells(c->terms[i].x) - (double)tdb_expr_cells(c->terms[j].x);
}

static tdb_status multiply_best_pair(contraction *c)
{
    int first = 0, second = 1;
    double least = growth(c, first, second);
    for (int j = 2; j < c->count; j++)
        for (int i = 0; i < j; i++) {
            double own = growth(c, i, j);
            if (own < least) {
                least = own;
                first = i;
                second = j;
            }
        }
    return multiply_pair(c, first, second);
}

tdb_expr *tdb_contract(int count, tdb_labelled *terms, const tdb_labelled *result)
{
    tdb_txn *txn = terms->x->txn;
    tdb_dtype dtype = terms->x->dtype;
    for (int t = 1; t < count; t++)
        dtype = tdb_promote(dtype, terms[t].x->dtype);
    contraction c = {count, terms, result, tdb_working_dtype(dtype)};
    TDB_BUILD(txn, measure(&c));
    for (int t = 0; t < count; t++) {
        terms[t].x = tdb_cast(terms[t].x, c.dtype);
        tidy(&c, &terms[t]);
    }
    for (int t = 0; t < count; t++) {
        sum_unneeded(&c, t);
        TDB_PASS(terms[t].x);
    }
    while (c.count > 1)
        TDB_BUILD(txn, multiply_best_pair(&c));
    return tdb_astype(arranged(terms, result), dtype);
}

tdb_expr *tdb_tensordot(tdb_expr *a, tdb_expr *b, int count, const int *a_axes, const int *b_axes)
{
    TDB_PASS(a);
    TDB_PASS(b);
    tdb_axes summed[2] = {0};
    tdb_labelled terms[2] = {{a, a->rank}, {b, b->rank}}, result = {0};
    if (count) {
        TDB_BUILD(a->txn, tdb_axes_resolve(a->rank, count, a_axes, &summed[0]));
        TDB_BUILD(a->txn, tdb_axes_resolve(b->rank, count, b_axes, &summed[1]));
    }
    if (a->rank + b->rank - 2 * count > TDB_MAX_RANK)
        return tdb_expr_error(a->txn, tdb_shape_check(a->rank + b->rank - 2 * count, NULL));
    for (int side = 0; side < 2; side++)
        for (int axis = 0; axis < terms[side].rank; axis++) {
            terms[side].labels[axis] = (uint8_t)(side * TDB_MAX_RANK + axis);
            if (!tdb_has_axis(summed[side], axis))
                result.labels[result.rank++] = terms[side].labels[axis];
        }
    for (int i = 0; i < count; i++) {
        int left = (a_axes[i] + a->rank) % a->rank, right = (b_axes[i] + b->rank) % b->rank;
        if (a->shape[left] != b->shape[right])
            return TDB_REFUSE(a->txn, TDB_ESHAPE,
                              "axis %d of shape %s does not match axis %d of shape %s", left,
                              tdb_shape_format(a->rank, a->shape).text, right,
                              tdb_shape_format(b->rank, b->shape).text);
        terms[1].labels[right] = terms[0].labels[left];
    }
    return tdb_contract(2, terms, &result);
}

tdb_expr *tdb_dot(tdb_expr *a, tdb_expr *b)
{
    TDB_PASS(a);
    TDB_PASS(b);
    return tdb_tensordot(a, b, a->rank && b->rank, (int[]){-1}, (int[]){b->rank > 1 ? -2 : 0});
}
