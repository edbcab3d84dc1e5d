/* Writing and adding to a sparse tensor by index arrays. Both come down to edits: cells, each with
 * its new value. They go through a sorter in which the last word on a cell stands. */
#include "sparse/sparse.h"
#include "exec/exec.h"
#include "exec/sparse/entries.h"
#include "expr/text.h"
#include "ops/index/indexing.h"

typedef struct editing {
    tdb_placement place;
    tdb_stream **inputs;  /* the tensor's entries, the values', the tensor's fill, the indices */
    const tdb_expr *view; /* through which the edits go to the sorter, or NULL */
    tdb_sorter *edits;
    bool adds_zeros; /* that are 0.0, and that have no entries */
    tdb_points points;
    tdb_sorter *addends; /* by cell, and then by point, which is the order that they add up in */
} editing;

enum { TENSOR, VALUES, FILL, INDICES };

static const tdb_sorted *entries_of(const editing *e, int input)
{
    return ((const tdb_entry_stream *)e->inputs[input])->sorted;
}

static tdb_status add_edits(void *context, const tdb_columns *cells)
{
    const editing *e = context;
    if (!e->view)
        return tdb_sorter_add(e->edits, cells);
    tdb_columns out = {e->view->operands[0]->rank, cells->size, cells->count,
                       .values = cells->values};
    for (int axis = 0; axis < out.rank; axis++) {
        const tdb_axis_map map = e->view->map[axis];
        if (!(out.at[axis] = tdb_scratch(out.count * sizeof(int64_t))))
            return TDB_ENOMEM;
        for (size_t i = 0; i < out.count; i++)
            out.at[axis][i] = map.start + (map.axis < 0 ? 0 : map.step * cells->at[map.axis][i]);
    }
    return tdb_sorter_add(e->edits, &out);
}

/* From the selection's axes to the tensor's. *indexed gets each entry's point. */
static tdb_status spread(const editing *e, const tdb_columns *values, tdb_columns *cells,
                         int64_t **indexed)
{
    const tdb_placement *place = &e->place;
    const int64_t *shape = e->inputs[VALUES]->shape;
    const size_t count = values->count;
    int64_t strides[TDB_MAX_RANK] = {0};
    for (int axis = place->at; axis < place->at + place->rank; axis++)
        strides[axis] = tdb_cells(place->at + place->rank - axis - 1, shape + axis + 1);
    if (!(*indexed = tdb_scratch(count * sizeof **indexed)))
        return TDB_ENOMEM;
    tdb_columns_offsets(values, 0, strides, *indexed);
    *cells = (tdb_columns){e->points.rank, values->size, count, .values = values->values};
    for (int axis = 0, k = 0; axis < cells->rank; axis++) {
        if (!tdb_has_axis(place->axes, axis)) {
            cells->at[axis] = values->at[tdb_placed_axis(place, axis)];
            continue;
        }
        if (!(cells->at[axis] = tdb_scratch(count * sizeof **indexed)))
            return TDB_ENOMEM;
        for (size_t i = 0; i < count; i++)
            cells->at[axis][i] = e->points.at[k][(*indexed)[i]];
        k++;
    }
    return TDB_OK;
}

/* ---- Writing: empty the slabs, then fill each from the last point that names it ---- */

static tdb_status erase_matches(void *context, tdb_columns *matches, const int64_t *indexed)
{
    (void)indexed;
    tdb_fill_flat(matches->count, matches->size, matches->values,
                  ((const editing *)context)->inputs[FILL]->memory->data);
    return add_edits(context, matches);
}

/* Leave only the last of equal points in the sorted list, and mark the others with -1. */
static void drop_overwritten(tdb_points *points)
{
    tdb_columns *sorted = &points->sorted;
    size_t kept = 0;
    for (size_t i = 0; i < sorted->count; i++) {
        bool overwritten = i + 1 < sorted->count;
        for (int k = 0; k < sorted->rank; k++) {
            overwritten = overwritten && sorted->at[k][i] == sorted->at[k][i + 1];
            sorted->at[k][kept] = sorted->at[k][i];
        }
        if (overwritten)
            points->at[0][points->order[i]] = -1;
        else
            points->order[kept++] = points->order[i];
    }
    sorted->count = kept;
}

static tdb_status write_values(void *context, const tdb_columns *values)
{
    const editing *e = context;
    tdb_columns cells;
    int64_t *indexed;
    uint8_t *keep = tdb_scratch(values->count);
    TDB_TRY(keep ? spread(e, values, &cells, &indexed) : TDB_ENOMEM);
    for (size_t i = 0; i < cells.count; i++)
        keep[i] = cells.at[e->points.axes[0]][i] >= 0;
    TDB_TRY(tdb_columns_filter(&cells, keep));
    return add_edits(context, &cells);
}

static tdb_status edit_by_writing(editing *e, tdb_job *job)
{
    TDB_TRY(tdb_points_sort(&e->points, job, e->inputs[TENSOR]->shape));
    drop_overwritten(&e->points);
    TDB_TRY(tdb_points_join(&e->points, entries_of(e, TENSOR), job, true, erase_matches, e));
    return tdb_sorted_each(entries_of(e, VALUES), NULL, NULL, write_values, e);
}

/* ---- Adding: sort the addends, and walk them beside the tensor's ranges that they hit ---- */

typedef struct adding {
    editing *editing;
    int64_t last[TDB_MAX_RANK]; /* the cell that the previous addends ended in, and its sum */
    tdb_scalar sum;
    int64_t range; /* of the tensor's, that `old` holds */
    tdb_entry_buffer old;
} adding;

static tdb_status sort_addends(void *context, const tdb_columns *values)
{
    const editing *e = context;
    tdb_columns cells;
    int64_t *indexed;
    TDB_TRY(spread(e, values, &cells, &indexed));
    cells.at[cells.rank++] = indexed;
    return tdb_sorter_add(e->addends, &cells);
}

/* The zeros of sparse addends have no entries, yet they turn -0.0 into 0.0. */
static tdb_status sort_zeros(void *context, tdb_columns *matches, const int64_t *indexed)
{
    memset(matches->values, 0, matches->count * matches->size);
    matches->at[matches->rank++] = (int64_t *)indexed;
    return tdb_sorter_add(((const editing *)context)->addends, matches);
}

/* The value that a cell has before these addends. *hint is where the search for the last began. */
static tdb_status look_up(adding *a, const int64_t *cell, size_t *hint, const void **value)
{
    const tdb_sorted *tensor = entries_of(a->editing, TENSOR);
    const int64_t *end = tdb_sorted_bound(tensor, a->range + 1);
    int64_t found[TDB_MAX_RANK];
    if (a->range < 0 || (end && tdb_coordinates_compare(tensor->rank, cell, end) >= 0)) {
        a->range = tdb_sorted_find(tensor, cell);
        *hint = a->old.columns.count = 0;
        TDB_TRY(tdb_sorted_each(tensor, tdb_sorted_bound(tensor, a->range),
                                tdb_sorted_bound(tensor, a->range + 1), tdb_entry_buffer_add,
                                &a->old));
    }
    const tdb_columns *old = &a->old.columns;
    *value = a->editing->inputs[FILL]->memory->data;
    if (old->count == 0 || (*hint = tdb_columns_search(old, *hint, cell)) == old->count)
        return TDB_OK;
    tdb_columns_get(old, *hint, found);
    if (tdb_shape_equal(old->rank, found, cell))
        *value = old->values + *hint * old->size;
    return TDB_OK;
}

static tdb_status add_up(void *context, const tdb_columns *addends)
{
    adding *a = context;
    const size_t size = addends->size;
    size_t hint = 0;
    tdb_columns sums;
    int64_t *to = tdb_scratch(2 * addends->count * sizeof *to), *from = to + addends->count;
    TDB_TRY(to ? tdb_columns_create(&sums, addends->rank - 1, size, addends->count) : TDB_ENOMEM);
    for (size_t i = 0; i < addends->count; i++) {
        int64_t cell[TDB_MAX_RANK];
        const void *before = &a->sum;
        tdb_columns_get(addends, i, cell);
        bool fresh = !tdb_shape_equal(sums.rank, cell, a->last);
        if (fresh)
            TDB_TRY(look_up(a, cell, &hint, &before));
        if (fresh || i == 0) {
            for (int axis = 0; axis < sums.rank; axis++)
                sums.at[axis][sums.count] = a->last[axis] = cell[axis];
            memcpy(sums.values + sums.count++ * size, before, size);
        }
        to[i] = (int64_t)((sums.count - 1) * size);
        from[i] = (int64_t)(i * size);
    }
    tdb_move_runs(&(tdb_runs){addends->count, 1, sums.values, addends->values, to, from},
                  a->editing->inputs[TENSOR]->dtype, true);
    memcpy(&a->sum, sums.values + (sums.count - 1) * size, size);
    return add_edits(a->editing, &sums);
}

static tdb_status edit_by_adding(editing *e, tdb_job *job)
{
    const tdb_stream *x = e->inputs[TENSOR];
    int64_t shape[TDB_MAX_RANK + 1];
    memcpy(shape, x->shape, sizeof x->shape);
    shape[x->rank] = e->points.count;
    TDB_TRY(tdb_shape_check(x->rank + 1, shape));
    TDB_TRY(tdb_sorter_create(job, x->dtype, x->rank + 1, shape, TDB_DUPLICATES_LAST, &e->addends));
    if (e->adds_zeros) {
        TDB_TRY(tdb_points_sort(&e->points, job, x->shape));
        TDB_TRY(tdb_points_join(&e->points, entries_of(e, TENSOR), job, true, sort_zeros, e));
    }
    TDB_TRY(tdb_sorted_each(entries_of(e, VALUES), NULL, NULL, sort_addends, e));
    TDB_TRY(tdb_sorter_finish(e->addends));
    adding a = {e, {-1}, .range = -1};
    tdb_status status = tdb_sorted_each(tdb_sorter_result(e->addends), NULL, NULL, add_up, &a);
    tdb_free(a.old.memory);
    return status;
}

/* ---- Both ---- */

static tdb_status make_edits(editing *e, tdb_move move)
{
    tdb_job *job = e->inputs[TENSOR]->plan->job;
    tdb_status status = tdb_points_read(
        &e->points, job, e->inputs[TENSOR]->rank, e->place.axes,
        tdb_cells(e->place.rank, e->inputs[VALUES]->shape + e->place.at), e->inputs + INDICES);
    if (!status)
        status = (move == TDB_MOVE_ADD ? edit_by_adding : edit_by_writing)(e, job);
    tdb_points_free(&e->points);
    tdb_sorter_free(e->addends);
    return status;
}

static bool adds_zeros(const tdb_expr *values)
{
    return tdb_is_inexact(values->dtype) && tdb_has_zero_fill(values) &&
           !memcmp(values->fill->value.bytes, (tdb_scalar){{0}}.bytes, sizeof(tdb_scalar));
}

/* Values that change nothing need no entry: -0.0 to add, or the fill value in an emptied slab. */
static tdb_status plan_inputs(tdb_plan *plan, tdb_expr *x, tdb_expr *values, tdb_move move,
                              int count, tdb_expr *const *indices, tdb_stream **inputs)
{
    tdb_entry_stream *entries[2];
    bool keeps_zeros = tdb_has_zero_fill(values) && (move == TDB_MOVE_ADD || tdb_has_zero_fill(x));
    values = keeps_zeros
                 ? values
                 : tdb_tosparse(values, move == TDB_MOVE_ADD
                                            ? tdb_astype(tdb_complex(x->txn, -0.0, -0.0), x->dtype)
                                            : tdb_cells_of(x->fill));
    TDB_TRY(tdb_plan_entries(plan, x, NULL, &entries[TENSOR]));
    TDB_TRY(tdb_plan_entries(plan, values, NULL, &entries[VALUES]));
    inputs[TENSOR] = &entries[TENSOR]->base;
    inputs[VALUES] = &entries[VALUES]->base;
    for (int k = 0; k < count; k++)
        TDB_TRY(tdb_plan_stream(plan, indices[k], NULL, &inputs[INDICES + k]));
    return tdb_plan_value(plan, x->fill, &inputs[FILL]);
}

static tdb_status edit_entries(tdb_stream *stream)
{
    tdb_entry_stream *s = (tdb_entry_stream *)stream;
    TDB_TRY(tdb_entry_stream_sort(s, TDB_DUPLICATES_LAST));
    const tdb_scattering *how = (const tdb_scattering *)stream->node->extra;
    editing e = {how->place, stream->inputs, NULL, s->sorter,
                 adds_zeros(stream->node->operands[1])};
    TDB_TRY(tdb_sorted_each(entries_of(&e, TENSOR), NULL, NULL, add_edits, &e));
    TDB_TRY(make_edits(&e, how->move));
    return tdb_entry_stream_sorted(s);
}

/* The addends are sorted by cell and then by point, and each sum is one more edit. */
static tdb_footprint footprint(const tdb_stream *stream)
{
    const tdb_placement *place = &((const tdb_scattering *)stream->node->extra)->place;
    const tdb_entry_stream *values = tdb_entry_input(stream, VALUES);
    const int64_t points = tdb_cells(place->rank, values->base.shape + place->at);
    const int rank = (int)tdb_min(stream->rank + 1, TDB_MAX_RANK);
    int64_t shape[TDB_MAX_RANK];
    memcpy(shape, stream->shape, sizeof shape);
    shape[rank - 1] = points;
    const tdb_sort_cost addends = tdb_sorter_cost(stream->plan->job, stream->dtype, rank, shape,
                                                  ((const tdb_entry_stream *)stream)->estimate);
    tdb_footprint own = tdb_sorting_footprint(stream);
    own.transient = tdb_plus(addends.runs, tdb_points_bytes(points, place->axes));
    own.buffers = tdb_plus(own.buffers, addends.adding);
    return own;
}

tdb_status tdb_plan_scatter_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                    tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"scatter entries", .prepare = edit_entries,
                                           .release = tdb_entry_stream_release,
                                           .footprint = footprint};
    tdb_stream *inputs[INDICES + TDB_MAX_RANK];
    const int count = node->count - 2;
    TDB_TRY(plan_inputs(plan, node->operands[0], node->operands[1],
                        ((const tdb_scattering *)node->extra)->move, count, node->operands + 2,
                        inputs));
    if (!(*stream = tdb_entry_stream_create(plan, &class, sizeof **stream, node, node->shape,
                                            INDICES + count, inputs)))
        return TDB_ENOMEM;
    (*stream)->base.fanout = 1;
    return tdb_select_entries(region, stream);
}

tdb_status tdb_update_pages(tdb_plan *plan, const tdb_indexing *indexing, tdb_expr *values,
                            tdb_move move)
{
    tdb_expr *target = indexing->x;
    tdb_tensor *tensor = tdb_view_base(target)->tensor;
    tdb_stream *inputs[INDICES + TDB_MAX_RANK];
    editing e = {indexing->place, inputs, target->kind == TDB_NODE_VIEW ? target : NULL,
                 .adds_zeros = adds_zeros(values)};
    TDB_TRY(plan_inputs(plan, target, values, move, indexing->count, indexing->indices, inputs));
    TDB_TRY(tdb_plan_prepare(plan));
    tdb_descriptor next = tensor->now;
    const tdb_schema *schema = &next.stored.schema;
    TDB_TRY(tdb_sorter_create(plan->job, schema->dtype, schema->rank, schema->shape,
                              TDB_DUPLICATES_LAST, &e.edits));
    tdb_status status;
    if (!(status = make_edits(&e, move)) && !(status = tdb_sorter_finish(e.edits)))
        status = tdb_tensor_update(tensor, &next,
                                   tdb_sparse_write(&next.stored, plan->job, (tdb_clearing){0},
                                                    tdb_sorter_result(e.edits)));
    tdb_sorter_free(e.edits);
    return status;
}
