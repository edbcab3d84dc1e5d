/* NumPy's rules for an index that holds arrays, for reading and for writing. */
#include "exec/exec.h"
#include "exec/text.h"
#include "exec/write/coordinates.h"
#include "exec/write/ranges.h"
#include "expr/nat.h"
#include "expr/times.h"
#include "ops/index/indexing.h"
#include "ops/ops.h"

enum { MOST_ITEMS = 3 * TDB_MAX_RANK };

/* An index taken apart: a view, in which arrays are whole slices, and the arrays to apply to it. */
typedef struct selection {
    tdb_expr *view;
    int items;
    tdb_index basic[MOST_ITEMS]; /* that make the view */
    int count;
    tdb_expr *arrays[TDB_MAX_RANK];
    int axes[TDB_MAX_RANK]; /* the first of the view's that each array takes */
    int at;                 /* where the arrays' axes go in the result */
} selection;

static bool has_array(int count, const tdb_index *index)
{
    while (count > 0 && index[count - 1].kind != TDB_INDEX_ARRAY)
        count--;
    return count > 0;
}

static int axes_taken(const tdb_index *item)
{
    if (item->kind == TDB_INDEX_ARRAY)
        return item->array->dtype == TDB_BOOL ? item->array->rank : 1;
    return item->kind <= TDB_INDEX_SLICE;
}

static tdb_status count_rest(const tdb_expr *x, int count, const tdb_index *index, int *rest)
{
    if (count > MOST_ITEMS - TDB_MAX_RANK)
        return TDB_FAIL(TDB_ELIMIT, "these are too many indices for any tensor");
    *rest = x->rank;
    for (const tdb_index *item = index; item < index + count; item++) {
        if (item->kind == TDB_INDEX_ARRAY) {
            TDB_TRY(tdb_expr_status(item->array));
            if (item->array->txn != x->txn)
                return TDB_FAIL(TDB_EMISUSE, "the index belongs to another transaction");
        }
        *rest -= axes_taken(item);
    }
    return *rest >= 0 ? TDB_OK
                      : TDB_FAIL(TDB_EINDEX, "%d indices are too many for shape %s",
                                 x->rank - *rest, tdb_shape_format(x->rank, x->shape).text);
}

/* As in NumPy, an empty axis of a mask fits any. */
static tdb_status check_masks(const selection *s)
{
    for (int i = 0; i < s->count; i++) {
        const tdb_expr *mask = s->arrays[i];
        const int64_t *shape = s->view->shape + s->axes[i];
        bool fits = true;
        for (int axis = 0; mask->dtype == TDB_BOOL && axis < mask->rank; axis++)
            fits &= !mask->shape[axis] || mask->shape[axis] == shape[axis];
        if (!fits)
            return TDB_FAIL(TDB_EINDEX, "a mask of shape %s does not fit axes of lengths %s",
                            tdb_shape_format(mask->rank, mask->shape).text,
                            tdb_shape_format(mask->rank, shape).text);
        if (mask->dtype == TDB_BOOL)
            TDB_TRY(tdb_check_mask_labels(s->view, s->axes[i], mask));
    }
    return TDB_OK;
}

/* The arrays' axes stay in place if nothing but integers stands between the arrays and integers of
 * the index. Otherwise they come first. */
static tdb_status take_apart(tdb_expr *x, int count, const tdb_index *index, selection *s)
{
    const tdb_index all = {TDB_INDEX_SLICE, TDB_OMITTED, TDB_OMITTED, TDB_OMITTED};
    int rest, axis = 0, previous = -1;
    TDB_TRY(count_rest(x, count, index, &rest));
    s->count = s->items = 0;
    for (int i = 0; i < count; i++) {
        tdb_index_kind kind = index[i].kind;
        if (kind == TDB_INDEX_ARRAY || kind == TDB_INDEX_AT) {
            s->at = previous < 0 ? axis : previous == i - 1 ? s->at : 0;
            previous = i;
        }
        if (kind != TDB_INDEX_ARRAY) {
            s->basic[s->items++] = index[i];
            axis += kind == TDB_INDEX_REST ? rest : kind != TDB_INDEX_AT;
            continue;
        }
        if (s->count == TDB_MAX_RANK)
            return tdb_shape_check(s->count + 1, NULL);
        int taken = axes_taken(&index[i]);
        s->arrays[s->count] =
            taken ? index[i].array : tdb_expand_dims(index[i].array, 1, (int[]){0});
        TDB_TRY(tdb_expr_status(s->arrays[s->count]));
        s->axes[s->count++] = axis;
        for (int k = 0; k < tdb_max(taken, 1); k++, axis++)
            s->basic[s->items++] = taken ? all : (tdb_index){TDB_INDEX_NEW};
    }
    TDB_TRY(tdb_expr_status(s->view = tdb_select_basic(x, s->items, s->basic)));
    return check_masks(s);
}

/* The mask, if the selection is nothing but one that covers every cell of the view. */
static tdb_expr *whole_mask(const selection *s)
{
    tdb_expr *mask = s->count == 1 ? s->arrays[0] : NULL;
    const bool covers = mask && mask->dtype == TDB_BOOL && mask->rank == s->view->rank &&
                        tdb_shape_equal(mask->rank, mask->shape, s->view->shape);
    return covers ? mask : NULL;
}

static tdb_status lower(const selection *s, tdb_indexing *indexing)
{
    *indexing = (tdb_indexing){
        s->view, {.at = s->at, .ascends = s->count == 1 && s->arrays[0]->dtype == TDB_BOOL}};
    for (int i = 0; i < s->count; i++) {
        tdb_expr *indices[TDB_MAX_RANK] = {s->arrays[i]};
        bool is_mask = s->arrays[i]->dtype == TDB_BOOL;
        if (is_mask)
            TDB_TRY(tdb_nonzero(s->arrays[i], indices));
        for (int k = 0; k < (is_mask ? s->arrays[i]->rank : 1); k++)
            TDB_TRY(tdb_indexing_add(indexing, s->axes[i] + k, indices[k], is_mask));
    }
    return tdb_indexing_finish(indexing);
}

/* Whether the selection is nothing but a sparse mask that is true where it has no entry. */
static tdb_status keeps_unstored(const selection *s, bool *keeps)
{
    const tdb_expr *mask = s->arrays[0];
    *keeps = s->count == 1 && mask->dtype == TDB_BOOL && mask->fill && tdb_expr_cells(mask) &&
             tdb_expr_cells(mask) <= TDB_MAX_LENGTH;
    return *keeps ? tdb_read(mask->fill, keeps, sizeof *keeps) : TDB_OK;
}

tdb_expr *tdb_select(tdb_expr *x, int count, const tdb_index *index)
{
    TDB_PASS(x);
    if (!has_array(count, index))
        return tdb_select_basic(x, count, index);
    selection s;
    tdb_indexing indexing;
    TDB_BUILD(x->txn, take_apart(x, count, index, &s));
    bool nearly_all;
    TDB_BUILD(x->txn, keeps_unstored(&s, &nearly_all));
    /* Labels follow the positions that a mask picks, so those are needed after all. */
    const bool picks_labels = s.arrays[0]->rank == 1 && s.view->labels[s.axes[0]].source;
    /* A list of the positions along one axis, where it is short enough, saves a sort. */
    const bool lists = picks_labels || (s.arrays[0]->rank == 1 &&
                                        tdb_expr_cells(s.arrays[0]) <=
                                            tdb_job_share(&x->txn->job, TDB_SHARE_BLOCK) / 8);
    if (nearly_all && x->fill && !lists)
        return tdb_moveaxis(tdb_omit(s.view, s.arrays[0], s.axes[0]), s.axes[0], s.at);
    if (whole_mask(&s) && !x->fill && (nearly_all || !whole_mask(&s)->fill) && !picks_labels) {
        tdb_expr *kept = tdb_compress(s.view, whole_mask(&s));
        tdb_inherit_dims(kept, s.view);
        return kept;
    }
    TDB_BUILD(x->txn, lower(&s, &indexing));
    return tdb_gather_node(&indexing);
}

/* The view of `s`, with `values` in the cells that its arrays select. */
static tdb_expr *view_with(const selection *s, tdb_expr *values)
{
    if (!s->count) {
        values = tdb_line_up(values, s->view);
        TDB_PASS(values);
        TDB_BUILD(values->txn, tdb_check_names_meet(s->view, values));
        return tdb_fit_to(values, s->view->rank, s->view->shape);
    }
    if (whole_mask(s) && tdb_expr_cells(values) == 1)
        return tdb_where(whole_mask(s), tdb_reshape(values, 0, NULL), s->view);
    tdb_indexing indexing;
    TDB_BUILD(values->txn, lower(s, &indexing));
    return tdb_scatter_node(&indexing, tdb_fit_to(values, indexing.rank, indexing.shape),
                            TDB_MOVE_WRITE);
}

/* `values`, which have the shape of `x`, with its layout and its labels. */
static tdb_expr *in_form_of(tdb_expr *x, tdb_expr *values)
{
    values = tdb_with_dims(x->fill ? tdb_tosparse(values, x->fill) : values, x->rank, x->dims);
    tdb_inherit_labels(values, x, 0);
    return values;
}

/* `x` with `part` in place of the view of `s`. Each axis that the view cuts is indexed by its
 * positions there, which lie along an axis of their own. */
static tdb_expr *with_view(tdb_expr *x, const selection *s, tdb_expr *part)
{
    tdb_expr *positions[TDB_MAX_RANK];
    int cut[TDB_MAX_RANK], first[TDB_MAX_RANK], count = 0, axis = 0, rest;
    int64_t shape[TDB_MAX_RANK];
    TDB_BUILD(x->txn, count_rest(x, s->items, s->basic, &rest));
    for (int i = 0; i < x->rank; i++)
        shape[i] = x->shape[first[i] = i];
    for (const tdb_index *item = s->basic; item < s->basic + s->items; item++) {
        if (axes_taken(item)) {
            positions[count] = tdb_select_basic(tdb_positions(x->txn, 1, 0, shape[axis]), 1, item);
            TDB_PASS(positions[count]);
            shape[axis] = tdb_expr_cells(positions[count]);
            if (shape[axis] < x->shape[axis] || (item->step < 0 && item->step != TDB_OMITTED))
                cut[count++] = axis;
        }
        axis += item->kind == TDB_INDEX_REST ? rest : axes_taken(item);
    }
    part = tdb_reshape(part, x->rank, shape);
    if (!count)
        return in_form_of(x, part);
    tdb_indexing indexing = {x};
    for (int k = 0; k < count; k++) {
        int64_t along[TDB_MAX_RANK];
        for (int other = 0; other < count; other++)
            along[other] = other == k ? shape[cut[k]] : 1;
        TDB_BUILD(x->txn, tdb_indexing_add(&indexing, cut[k],
                                           tdb_reshape(positions[k], count, along), true));
    }
    TDB_BUILD(x->txn, tdb_indexing_finish(&indexing));
    return tdb_scatter_node(&indexing, tdb_move_axes(part, count, cut, first), TDB_MOVE_WRITE);
}

tdb_expr *tdb_assigned(tdb_expr *x, int count, const tdb_index *index, tdb_expr *values)
{
    TDB_PASS(x);
    if (x->words)
        return TDB_REFUSE(x->txn, TDB_ETYPE, "text can be assigned to only where it is stored");
    selection s;
    TDB_BUILD(x->txn, take_apart(x, count, index, &s));
    values = tdb_convert(tdb_dates_like(values, x, x->dtype), x->dtype);
    TDB_PASS(values);
    tdb_expr *changed = with_view(x, &s, view_with(&s, values));
    tdb_inherit_origin(changed, x);
    return changed;
}

static tdb_status write_by_arrays(tdb_expr *target, int count, const tdb_index *index, tdb_expr *x,
                                  tdb_move move)
{
    selection s;
    tdb_indexing indexing;
    TDB_TRY(take_apart(target, count, index, &s));
    /* One value under a mask streams, unless the mask's entries say which few chunks to touch. */
    if (whole_mask(&s) && tdb_expr_cells(x) == 1 &&
        (target->fill || !tdb_has_zero_fill(whole_mask(&s)))) {
        x = tdb_reshape(x, 0, NULL);
        return tdb_assign_view(
            s.view,
            tdb_where(whole_mask(&s), move == TDB_MOVE_ADD ? TDB_DO(add, s.view, x) : x, s.view));
    }
    TDB_TRY(lower(&s, &indexing));
    TDB_TRY(tdb_expr_status(x = tdb_fit_to(x, indexing.rank, indexing.shape)));
    if (tdb_expr_cells(x) == 0)
        return TDB_OK;
    if (tdb_repeats(s.view))
        return TDB_FAIL(TDB_EINVAL, "cannot assign to a broadcast view, whose cells repeat");
    return tdb_scatter_in_place(&indexing, tdb_cells_of(x), move);
}

static bool has_names(const tdb_expr *x)
{
    for (int axis = 0; !tdb_failed(x) && axis < x->rank; axis++)
        if (x->dims[axis])
            return true;
    return false;
}

static tdb_status write_view(tdb_expr *view, tdb_expr *x)
{
    tdb_tensor *tensor;
    tdb_ranges ranges = {0};
    TDB_TRY(tdb_target_tensor(view, &tensor));
    const tdb_schema *schema = &tensor->now.stored.schema;
    if (tdb_expr_cells(view) == tdb_cells(schema->rank, schema->shape))
        TDB_TRY(tdb_ranges_survey(tensor, &ranges));
    TDB_TRY(tdb_assign_view(view, x));
    return tdb_ranges_drop_outdated(tensor, &ranges);
}

static tdb_status write_selection(tdb_expr *target, int count, const tdb_index *index, tdb_expr *x,
                                  tdb_move move)
{
    if (target->words && move == TDB_MOVE_ADD)
        return tdb_refuse_text("add");
    if (move == TDB_MOVE_ADD)
        TDB_TRY(tdb_expr_status(x = tdb_lengths_to_add(x, target)));
    if (has_array(count, index)) {
        tdb_tensor *tensor;
        tdb_incoming incoming;
        TDB_TRY(tdb_target_tensor(target, &tensor));
        if (has_names(x) && has_names(target)) {
            const tdb_expr *cells = tdb_select(target, count, index);
            TDB_TRY(tdb_expr_status(cells));
            TDB_TRY(tdb_expr_status(x = tdb_fit_by_name(x, cells)));
        }
        bool has_nat = false; /* which must stay as it is */
        TDB_TRY(move == TDB_MOVE_ADD ? tdb_nat_find(target, &has_nat) : TDB_OK);
        if (has_nat)
            TDB_TRY(tdb_expr_status(x = tdb_where(tdb_is_nat(tdb_select(target, count, index)),
                                                  tdb_int(x->txn, 0), x)));
        tdb_status status =
            tdb_incoming_begin(&incoming, tensor, tdb_dates_like(x, target, target->dtype));
        if (!status)
            status = write_by_arrays(target, count, index, incoming.values, move);
        return tdb_incoming_end(&incoming, status);
    }
    tdb_expr *view = tdb_select_basic(target, count, index);
    return write_view(view,
                      move == TDB_MOVE_ADD ? TDB_DO(add, view, tdb_convert(x, target->dtype)) : x);
}

tdb_status tdb_assign(tdb_expr *target, int count, const tdb_index *index, tdb_expr *x)
{
    TDB_TRY(tdb_expr_status(target));
    TDB_RETURN_REWOUND(target->txn, write_selection(target, count, index, x, TDB_MOVE_WRITE));
}

tdb_status tdb_add_at(tdb_expr *target, int count, const tdb_index *index, tdb_expr *x)
{
    TDB_TRY(tdb_expr_status(target));
    TDB_RETURN_REWOUND(target->txn, write_selection(target, count, index, x, TDB_MOVE_ADD));
}
