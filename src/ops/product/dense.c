/* Dense matrix products. Each thread takes a tile of the result and adds up the products of its
 * panels. A small result has too few tiles for that, so there the depth is cut into parts too. */
#include <limits.h>

#include "exec/dense/materialize.h"
#include "exec/plan/foresee.h"
#include "ops/ops.h"
#include "ops/product/blas.h"
#include "ops/product/panels.h"
#include "ops/walk.h"

enum { ENOUGH_TASKS = 64 };

typedef struct matmul_stream {
    tdb_eager_stream eager; /* if the result is small: one copy of it for each part */
    tdb_panels panels;
    tdb_tiling tiles;
    int64_t parts;
    bool has_blas;
} matmul_stream;

/* Matrices in memory, with distances in elements along their last two axes. */
typedef struct matrices {
    tdb_window window;
    int64_t row, column;
} matrices;

/* Returns whether BLAS can take the matrices where they lie. */
static bool measure(matrices *m, int rank, const int64_t *count, size_t element)
{
    const int64_t size = (int64_t)element, rows = count[rank - 2], columns = count[rank - 1];
    uint64_t bits = (uintptr_t)m->window.data;
    for (int axis = 0; axis < rank; axis++) {
        m->window.stride[axis] *= count[axis] > 1;
        bits |= (uint64_t)m->window.stride[axis];
    }
    m->column = columns > 1 ? m->window.stride[rank - 1] / size : 1;
    m->row = rows > 1 ? m->window.stride[rank - 2] / size : m->column == 1 ? columns : 1;
    return bits % element == 0 && m->row <= INT_MAX && m->column <= INT_MAX &&
           ((m->column == 1 && m->row >= columns) || (m->row == 1 && m->column >= rows));
}

static void find_panel(const matmul_stream *s, int side, const tdb_box *space, tdb_box *box)
{
    const tdb_stream *input = s->eager.base.inputs[side];
    box->rank = input->rank;
    for (int axis = 0; axis < box->rank; axis++) {
        const bool broadcast = input->shape[axis] == 1;
        box->start[axis] = broadcast ? 0 : space->start[s->panels.axis_of[side][axis]];
        box->count[axis] = broadcast ? 1 : space->count[s->panels.axis_of[side][axis]];
    }
}

static tdb_status fetch_panel(const matmul_stream *s, int side, const tdb_box *space, matrices *m)
{
    const tdb_stream *input = s->eager.base.inputs[side];
    const int rank = input->rank, *axis_of = s->panels.axis_of[side];
    tdb_box box;
    find_panel(s, side, space, &box);
    if (input->memory)
        tdb_window_shift(input->memory, rank, box.start, &m->window);
    if (!input->memory || !measure(m, rank, box.count, input->size)) {
        TDB_TRY(tdb_stream_fetch(input, &box, &m->window.data));
        tdb_window_packed(&m->window, m->window.data, rank, box.count, input->size);
        measure(m, rank, box.count, input->size);
    }
    if (axis_of[side ? rank - 2 : rank - 1] != rank) { /* it is read as its transpose */
        int64_t row = m->row;
        m->row = m->column;
        m->column = row;
    }
    return TDB_OK;
}

static tdb_status multiply_panels(const matmul_stream *s, const tdb_box *space, const matrices *c,
                                  bool adds)
{
    const tdb_stream *stream = &s->eager.base;
    const int rank = stream->rank;
    const int64_t *count = space->count, size = (int64_t)stream->size;
    matrices a, b;
    TDB_TRY(tdb_job_poll());
    TDB_TRY(fetch_panel(s, 0, space, &a));
    TDB_TRY(fetch_panel(s, 1, space, &b));
    tdb_product p = {count[rank - 2], count[rank - 1], count[rank], a.row, a.column,
                     b.row,           b.column,        c->row,      adds};

    /* A stack of matrices times a single one is one taller product. */
    int batch = rank - 2;
    for (; batch && a.column == 1 && a.row >= p.depth && !b.window.stride[batch - 1] &&
           a.window.stride[batch - 1] == p.rows * a.row * size &&
           c->window.stride[batch - 1] == p.rows * c->row * size;
         batch--)
        p.rows *= count[batch - 1];

    int64_t at[TDB_MAX_RANK] = {0};
    do
        (s->has_blas ? tdb_gemm : tdb_multiply_matrices)(
            &p, stream->dtype, tdb_window_at(&c->window, batch, at),
            tdb_window_at(&a.window, batch, at), tdb_window_at(&b.window, batch, at));
    while (tdb_next_cell(batch, count, at));
    return TDB_OK;
}

static int64_t panel_count(const tdb_panels *p)
{
    return tdb_ceil_div(p->shape[p->rank] + p->phase[p->rank], p->size[p->rank]);
}

static void move_to_panel(const tdb_panels *p, int64_t panel, tdb_box *space)
{
    const int depth = p->rank;
    const int64_t cut = panel * p->size[depth] - p->phase[depth];
    space->start[depth] = tdb_max(cut, 0);
    space->count[depth] = tdb_min(cut + p->size[depth], p->shape[depth]) - space->start[depth];
}

static tdb_status foresee_panels(const matmul_stream *s, tdb_box space, int64_t first, int64_t end,
                                 tdb_foresight sight)
{
    for (int64_t panel = first; panel < end; panel++)
        for (int side = 0; side < 2; side++) {
            tdb_box box;
            move_to_panel(&s->panels, panel, &space);
            find_panel(s, side, &space, &box);
            TDB_TRY(tdb_stream_foresee(s->eager.base.inputs[side], &box, sight));
        }
    return TDB_OK;
}

static tdb_status foresee_product(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight)
{
    const matmul_stream *s = (const matmul_stream *)stream;
    return foresee_panels(s, *box, 0, panel_count(&s->panels), sight);
}

static tdb_status foresee_part(void *context, int64_t task, tdb_foresight sight)
{
    const matmul_stream *s = context;
    const int64_t part = task / s->tiles.grid.pieces, panels = panel_count(&s->panels);
    tdb_box box;
    tdb_tiling_tile(&s->tiles, task % s->tiles.grid.pieces, &box, NULL, NULL);
    return foresee_panels(s, box, panels * part / s->parts, panels * (part + 1) / s->parts, sight);
}

/* The sum over the panels from `first` up to `end`. */
static tdb_status multiply_tile(const matmul_stream *s, const tdb_box *box, int64_t first,
                                int64_t end, const tdb_window *out)
{
    const tdb_panels *p = &s->panels;
    const size_t size = s->eager.base.size;
    const int depth = p->rank;
    matrices c = {*out};
    bool in_place =
        measure(&c, depth, box->count, size) && c.column == 1 && c.row >= box->count[depth - 1];
    if (!in_place) {
        void *values = tdb_scratch((size_t)tdb_cells(depth, box->count) * size);
        if (!values)
            return TDB_ENOMEM;
        tdb_window_packed(&c.window, values, depth, box->count, size);
        measure(&c, depth, box->count, size);
    }
    tdb_box space = *box;
    for (int64_t panel = first; panel < end; panel++) {
        move_to_panel(p, panel, &space);
        tdb_arena_mark mark = tdb_scratch_mark();
        tdb_status status = multiply_panels(s, &space, &c, panel > first);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    if (!in_place)
        tdb_copy(depth, box->count, size, out, &c.window);
    return TDB_OK;
}

static tdb_status read_product(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const matmul_stream *s = (const matmul_stream *)stream;
    return stream->memory ? tdb_eager_read(stream, box, out)
                          : multiply_tile(s, box, 0, panel_count(&s->panels), out);
}

static tdb_status multiply_part(void *context, int64_t task)
{
    const matmul_stream *s = context;
    int64_t part = task / s->tiles.grid.pieces, panels = panel_count(&s->panels);
    tdb_box box;
    tdb_window copy = s->eager.window, out;
    copy.data += part * tdb_stream_bytes(&s->eager.base);
    tdb_tiling_tile(&s->tiles, task % s->tiles.grid.pieces, &box, &copy, &out);
    return multiply_tile(s, &box, panels * part / s->parts, panels * (part + 1) / s->parts, &out);
}

static int64_t panel_memory(const matmul_stream *s)
{
    tdb_stream *const *inputs = s->eager.base.inputs;
    return tdb_stream_memory(inputs[0], tdb_panel_cells(&s->panels, 0, inputs[0])) +
           tdb_stream_memory(inputs[1], tdb_panel_cells(&s->panels, 1, inputs[1]));
}

static void choose_parts(matmul_stream *s)
{
    const tdb_stream *stream = &s->eager.base;
    int64_t bytes = tdb_stream_bytes(stream);
    tdb_box whole;
    tdb_box_whole(&whole, stream->rank, stream->shape);
    tdb_tiling_init(&s->tiles, &whole, s->panels.size, s->panels.phase);
    int64_t affordable = tdb_job_share(stream->plan->job, TDB_SHARE_BLOCK) / 8 / bytes;
    s->parts =
        tdb_min(tdb_min(ENOUGH_TASKS / s->tiles.grid.pieces, affordable), panel_count(&s->panels));
    s->parts = tdb_max(s->parts, 1);
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    return (tdb_footprint){((const matmul_stream *)stream)->parts * tdb_stream_bytes(stream)};
}

static tdb_status multiply_parts(matmul_stream *s)
{
    const tdb_stream *stream = &s->eager.base;
    const int64_t bytes = tdb_stream_bytes(stream);
    TDB_TRY(tdb_eager_allocate(&s->eager));
    TDB_TRY(tdb_plan_run(
        stream->plan,
        &(tdb_tasks){multiply_part, s, s->parts * s->tiles.grid.pieces, "computing",
                     tdb_stream_bytes(stream->inputs[0]) + tdb_stream_bytes(stream->inputs[1]),
                     panel_memory(s)},
        foresee_part));
    char *sum = s->eager.window.data;
    for (int64_t offset = bytes; offset < s->parts * bytes; offset += bytes)
        tdb_move_runs(
            &(tdb_runs){1, (size_t)bytes / stream->size, sum, sum, &(int64_t){0}, &offset},
            stream->dtype, true);
    return TDB_OK;
}

static tdb_status prepare_product(tdb_stream *stream)
{
    matmul_stream *s = (matmul_stream *)stream;
    const int64_t *shape = s->panels.shape;
    if (tdb_blas_suits(stream->dtype, tdb_cells(stream->rank - 1, shape), shape[stream->rank - 1],
                       shape[stream->rank]))
        TDB_TRY(tdb_blas_prepare(stream->plan->job->threads, &s->has_blas));
    return stream->memory ? multiply_parts(s) : TDB_OK;
}

static void release_product(tdb_stream *stream)
{
    if (((matmul_stream *)stream)->has_blas)
        tdb_blas_trim();
    tdb_eager_release(stream);
}

static bool is_transposed(const tdb_expr *x)
{
    int last = -1;
    for (int axis = 0; x->kind == TDB_NODE_VIEW && axis < x->operands[0]->rank; axis++)
        last = x->map[axis].axis >= x->rank - 2 ? x->map[axis].axis : last;
    return last >= 0 && last == x->rank - 2 && x->shape[x->rank - 1] > 1;
}

/* A transposed operand is read as it is stored, and BLAS is told. */
static tdb_status plan_operand(tdb_plan *plan, tdb_expr *x, int side, const tdb_region *region,
                               tdb_panels *p, tdb_stream **stream)
{
    const int rank = x->rank;
    bool turned = is_transposed(x);
    x = turned ? tdb_swapaxes(x, -1, -2) : x;
    TDB_TRY(tdb_expr_status(x));
    tdb_region inner;
    tdb_region_whole(&inner, rank, x->shape);
    for (int axis = 0; axis < rank; axis++) {
        int own = axis < rank - 2 || !turned ? axis : 2 * rank - 3 - axis;
        own = p->axis_of[side][axis] = own == rank - 1 - side ? rank : own;
        if (own < rank && x->shape[axis] > 1) {
            inner.start[axis] = region->start[own];
            inner.count[axis] = region->count[own];
            inner.step[axis] = region->step[own];
        }
    }
    return tdb_plan_stream(plan, x, &inner, stream);
}

static tdb_status plan_product(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_stream **stream)
{
    static const tdb_stream_class class = {"matmul",
                                           read_product,
                                           prepare_product,
                                           .release = release_product,
                                           .footprint = footprint,
                                           .foresee = foresee_product};
    const int rank = node->rank;
    tdb_stream *inputs[2];
    tdb_panels *p = tdb_arena_alloc(&plan->arena, sizeof *p);
    if (!p)
        return TDB_ENOMEM;
    p->rank = rank;
    memcpy(p->shape, region->count, (size_t)rank * sizeof *p->shape);
    p->shape[rank] = node->operands[0]->shape[rank - 1];
    for (int side = 0; side < 2; side++)
        TDB_TRY(plan_operand(plan, node->operands[side], side, region, p, &inputs[side]));
    TDB_TRY(tdb_panels_choose(p, inputs));
    matmul_stream *s = tdb_stream_create(plan, &class, sizeof *s, node, region->count, 2, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->panels = *p;
    tdb_stream *base = *stream = &s->eager.base;
    if (tdb_stream_bytes(base) <= tdb_job_share(plan->job, TDB_SHARE_BLOCK) / 2) {
        tdb_eager_declare(&s->eager);
        choose_parts(s);
        return TDB_OK;
    }
    base->chunking.strict = true;
    memcpy(base->chunking.size, p->size, (size_t)rank * sizeof *p->size);
    memcpy(base->chunking.phase, p->phase, (size_t)rank * sizeof *p->phase);
    int64_t reads = p->shape[rank] / p->size[rank - 2] + p->shape[rank] / p->size[rank - 1];
    base->weight = tdb_times(base->weight, tdb_max(reads, tdb_min(p->shape[rank] / 16 + 1, 4)));
    base->cell_bytes = 0;
    base->own_bytes = panel_memory(s);
    return TDB_OK;
}

/* Booleans and narrow integers go through BLAS too, wherever floats hold their sums exactly. */
static tdb_dtype product_dtype(tdb_dtype dtype, int64_t depth)
{
    int bits = 8 * (int)tdb_dtype_size(dtype);
    if (dtype == TDB_BOOL)
        return TDB_FLOAT32;
    if (tdb_is_inexact(dtype) || bits > 16)
        return tdb_working_dtype(dtype);
    return depth > 1 << 20 ? TDB_UINT32 : TDB_FLOAT64;
}

const tdb_operator tdb_dense_product = {"matmul", plan_product};

tdb_expr *tdb_dense_matmul(tdb_expr *a, tdb_expr *b, int64_t *shape)
{
    const int rank = a->rank;
    if (a->shape[rank - 1] == 0)
        return tdb_broadcast_to(tdb_number(a->txn, a->dtype, 0), rank, shape);
    if (rank == TDB_MAX_RANK)
        return TDB_REFUSE(a->txn, TDB_ELIMIT, "a matrix product has at most %d axes", rank - 1);
    tdb_dtype working = product_dtype(a->dtype, a->shape[rank - 1]);
    tdb_expr *operands[] = {tdb_cast(a, working), tdb_cast(b, working)};
    tdb_expr model = {
        .dtype = working, .rank = rank, .shape = shape, .count = 2, .operands = operands};
    tdb_expr *node = tdb_operator_node(&tdb_dense_product, model, NULL, 0);
    TDB_PASS(node);
    bool wraps = tdb_dtype_kind(a->dtype) == TDB_KIND_INT && working == TDB_FLOAT64;
    return tdb_cast(wraps ? tdb_cast(node, TDB_INT64) : node, a->dtype);
}
