/* The kernel needs each cell of a plane beside the same cell of the next few. Turning whole planes
 * so would overflow L2. So they are turned a patch at a time, along their chunks, and the entries
 * are sorted by the patch that they read. A patch that none reads is skipped. */
#include "ops/product/planes.h"

#include "exec/plan/foresee.h"
#include "ops/rules/match.h"

/* How a stack is cut. Patches count in row-major order, and so do places in one of full size. */
typedef struct patching {
    int64_t rank, shape[TDB_MAX_RANK], size[TDB_MAX_RANK], phase[TDB_MAX_RANK]; /* from axis 1 on */
} patching;

static int64_t patches_along(const patching *p, int64_t axis)
{
    return tdb_ceil_div(p->shape[axis] + p->phase[axis], p->size[axis]);
}

/* ---- The entries, as [patch][row][place in the patch] ---- */

static tdb_status send_to_patches(void *context, const tdb_columns *in)
{
    const tdb_entry_stream *s = context;
    const patching *p = s->base.node->extra;
    tdb_columns out;
    TDB_TRY(tdb_columns_create(&out, 3, in->size, in->count));
    out.count = in->count;
    out.values = in->values;
    out.at[1] = in->at[0];
    for (size_t i = 0; i < in->count; i++) {
        int64_t rest = in->at[1][i], patches = 1, places = 1;
        out.at[0][i] = out.at[2][i] = 0;
        for (int64_t axis = p->rank; --axis; rest /= p->shape[axis]) {
            const int64_t at = rest % p->shape[axis] + p->phase[axis];
            out.at[0][i] += at / p->size[axis] * patches;
            out.at[2][i] += at % p->size[axis] * places;
            patches *= patches_along(p, axis);
            places *= p->size[axis];
        }
    }
    return tdb_sorter_add(s->sorter, &out);
}

static tdb_status sort_by_patch(tdb_stream *stream)
{
    return tdb_entry_stream_sort_from_input(stream, send_to_patches);
}

/* The region selects only rows. */
static tdb_status plan_by_patch(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"sort entries by patch", .prepare = sort_by_patch,
                                           .release = tdb_entry_stream_release,
                                           .footprint = tdb_sorting_footprint};
    tdb_region rows;
    tdb_region_whole(&rows, 2, (int64_t[]){region->count[1], node->operands[0]->shape[1]});
    rows.start[0] = region->start[1];
    rows.step[0] = region->step[1];
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &rows, stream));
    tdb_stream *input = &(*stream)->base;
    *stream =
        tdb_entry_stream_create(plan, &class, sizeof **stream, node, region->count, 1, &input);
    return *stream ? TDB_OK : TDB_ENOMEM;
}

static tdb_status plan_entries(tdb_plan *plan, tdb_expr *matrix, const tdb_region *region,
                               const patching *p, tdb_cached_stream **cache)
{
    static const tdb_operator by_patch = {"matmul", .plan_sparse = plan_by_patch};
    int64_t shape[] = {1, matrix->shape[0], tdb_cells((int)p->rank - 1, p->size + 1)};
    for (int axis = 1; axis < p->rank; axis++)
        shape[0] *= patches_along(p, axis);
    const tdb_expr model = {.dtype = matrix->dtype,
                            .rank = 3,
                            .shape = shape,
                            .fill = matrix->fill,
                            .count = 1,
                            .operands = &matrix};
    const tdb_region rows = {.rank = 3,
                             .start = {0, region->start[0], 0},
                             .count = {shape[0], region->count[0], shape[2]},
                             .step = {1, region->step[0], 1}};
    tdb_entry_stream *entries;
    TDB_TRY(
        tdb_plan_entries(plan, tdb_operator_node(&by_patch, model, p, sizeof *p), &rows, &entries));
    return tdb_cache_entries(entries, cache);
}

/* ---- The product ---- */

typedef struct planes_stream {
    tdb_stream base;
    patching patching;
} planes_stream;

typedef struct strip {
    const planes_stream *stream;
    const tdb_box *box; /* of the product */
    tdb_row_sums to;
    int64_t held; /* the patch that is in `to` */
} strip;

static void find_planes(const tdb_stream *stack, const tdb_box *box, tdb_box *planes)
{
    tdb_box_whole(planes, stack->rank, stack->shape);
    planes->start[0] = box->start[1];
    planes->count[0] = box->count[1];
}

static tdb_status turn_patch(const strip *s, int64_t patch)
{
    const tdb_stream *stack = s->stream->base.inputs[1];
    const patching *p = &s->stream->patching;
    tdb_window turned = {(char *)s->to.matrix, {(int64_t)stack->size}};
    tdb_box cells;
    find_planes(stack, s->box, &cells);
    int64_t stride = s->to.stride;
    for (int axis = stack->rank; --axis; patch /= patches_along(p, axis)) {
        const int64_t corner = patch % patches_along(p, axis) * p->size[axis] - p->phase[axis];
        cells.start[axis] = tdb_max(corner, 0);
        cells.count[axis] = tdb_min(corner + p->size[axis], p->shape[axis]) - cells.start[axis];
        turned.data += (cells.start[axis] - corner) * stride;
        turned.stride[axis] = stride;
        stride *= p->size[axis];
    }
    return tdb_stream_evaluate(stack, &cells, &turned);
}

static tdb_status add_patch(void *context, const tdb_columns *entries)
{
    strip *s = context;
    if (s->held != entries->at[0][0])
        TDB_TRY(turn_patch(s, s->held = entries->at[0][0]));
    TDB_ISA_PICK(tdb_sparse_kernels)
        ->gather[s->stream->base.inputs[1]->dtype](&s->to, entries->count, entries->at[1],
                                                   entries->at[2], entries->values);
    return TDB_OK;
}

static tdb_status read_product(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const tdb_sorted *sorted = tdb_entry_input(stream, 0)->sorted;
    const size_t width = (size_t)box->count[1], row = width * stream->inputs[1]->size;
    const size_t bytes = (size_t)box->count[0] * width * stream->size;
    const bool in_place = tdb_window_is_packed(out, 2, box->count, stream->size);
    tdb_window sums;
    tdb_window_packed(&sums, in_place ? out->data : tdb_scratch(bytes), 2, box->count,
                      stream->size);
    const char *patch = tdb_scratch((size_t)sorted->shape[2] * row);
    if (!sums.data || !patch)
        return TDB_ENOMEM;
    memset(sums.data, 0, bytes);
    strip s = {(const planes_stream *)stream,
               box,
               {patch, (int64_t)row, width, sums.data, box->start[0]},
               -1};
    tdb_region whole;
    tdb_region_whole(&whole, 3, sorted->shape);
    for (int64_t index = 0; index < sorted->shape[0]; index++) {
        int64_t low[] = {index, box->start[0], 0}, past[] = {index, low[1] + box->count[0], 0},
                high[3];
        TDB_TRY(tdb_sorted_each(sorted, low, tdb_region_ceil(&whole, past, high) ? high : NULL,
                                add_patch, &s));
    }
    if (!in_place)
        tdb_copy(2, box->count, stream->size, out, &sums);
    return TDB_OK;
}

static tdb_status foresee_product(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight)
{
    tdb_box planes;
    find_planes(stream->inputs[1], box, &planes);
    return tdb_stream_foresee(stream->inputs[1], &planes, sight);
}

/* ---- Planning ---- */

/* `x`, if the factor is x.reshape(len(x), -1).T, perhaps converted; and otherwise NULL. */
static tdb_expr *stack_behind(const tdb_expr *factor)
{
    const tdb_expr *view = factor->kind == TDB_NODE_CAST ? factor->operands[0] : factor;
    if (view->rank != 2 || view->fill || !tdb_only_reorders(view))
        return NULL;
    const tdb_expr *flat = view->operands[0];
    if (flat->kind != TDB_NODE_RESHAPE || flat->rank != 2 || view->map[0].axis != 1 ||
        view->map[0].step != 1 || view->map[1].step != 1)
        return NULL;
    tdb_expr *x = flat->operands[0];
    return x->rank > 2 && x->shape[0] == flat->shape[0] ? tdb_cast(x, factor->dtype) : NULL;
}

static void cut_patches(const tdb_stream *stack, int64_t width, patching *p)
{
    int64_t size[TDB_MAX_RANK];
    memcpy(size, stack->chunking.size, sizeof size);
    size[0] = width;
    tdb_tile_grow(stack->rank, stack->shape, ~(tdb_axes)1, 2 * stack->plan->tile_cells, size);
    *p = (patching){stack->rank};
    for (int axis = 1; axis < stack->rank; axis++) {
        p->shape[axis] = stack->shape[axis];
        p->phase[axis] = stack->chunking.phase[axis];
        p->size[axis] = tdb_min(size[axis], p->shape[axis] + p->phase[axis]);
    }
}

tdb_status tdb_plan_product_of_planes(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                      int64_t entries, tdb_stream **stream)
{
    enum { PLANES_WORTH_A_SORT = 2048 };
    static const tdb_stream_class class = {"sparse @ planes", read_product,
                                           .foresee = foresee_product};
    const tdb_expr *factor = node->operands[1];
    const int64_t rows = region->count[0], depth = factor->shape[0];
    tdb_expr *x = stack_behind(factor);
    *stream = NULL;
    /* With more entries, the arithmetic outweighs the turning, and is quicker on whole rows. */
    if (!x || entries > depth / 2 || region->count[1] < PLANES_WORTH_A_SORT ||
        region->step[1] != 1 ||
        !tdb_is_read_in_strips(plan, factor->dtype, depth, region->count[1]))
        return TDB_OK;

    tdb_region planes;
    tdb_stream *stack;
    TDB_TRY(tdb_expr_status(x));
    tdb_region_whole(&planes, x->rank, x->shape);
    planes.start[0] = region->start[1];
    planes.count[0] = region->count[1];
    TDB_TRY(tdb_plan_stream(plan, x, &planes, &stack));
    const int64_t *chunk = stack->chunking.size;
    const int64_t width = tdb_strip_width(
        stack, chunk[0], tdb_tile_cells(stack->rank - 1, stack->shape + 1, chunk + 1), rows);
    if (!width)
        return TDB_OK;

    patching p;
    tdb_cached_stream *cache;
    cut_patches(stack, width, &p);
    TDB_TRY(plan_entries(plan, node->operands[0], region, &p, &cache));
    tdb_stream *inputs[] = {&cache->entries.base, stack};
    planes_stream *s = tdb_stream_create(plan, &class, sizeof *s, node, region->count, 2, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->patching = p;
    *stream = &s->base;
    tdb_declare_strips(*stream, 0, width, inputs[0]->shape[2]);
    return TDB_OK;
}
