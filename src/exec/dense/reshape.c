/* Reshapes. The axes of both shapes fall into groups that hold the same cells. Within a group, any
 * box of the result lies in a run of the operand's rows, and is a strided window onto that run. */
#include "exec/plan/foresee.h"

/* How much of a chunk's first axis a tile may skip before materializing is the better choice. */
enum { MOST_WASTE = 16 };

typedef struct reshaping {
    tdb_axis_groups groups;
    tdb_region region;
    tdb_box needed; /* of the operand: what the input stream covers */
} reshaping;

typedef struct reshape_stream {
    tdb_stream base;
    const reshaping *reshaping;
} reshape_stream;

bool tdb_axis_groups_find(int from_rank, const int64_t *from, int to_rank, const int64_t *to,
                          tdb_axis_groups *groups)
{
    struct tdb_axis_group g = {0};
    for (groups->count = 0; g.from_end < from_rank || g.to_end < to_rank;
         groups->items[groups->count++] = g) {
        g = (struct tdb_axis_group){g.from_end, g.from_end, g.to_end, g.to_end};
        __extension__ unsigned __int128 a = g.from < from_rank ? (uint64_t)from[g.from_end++] : 1,
                                        b = g.to < to_rank ? (uint64_t)to[g.to_end++] : 1;
        while (a != b)
            if (a < b ? __builtin_mul_overflow(a, (uint64_t)from[g.from_end++], &a)
                      : __builtin_mul_overflow(b, (uint64_t)to[g.to_end++], &b))
                return false;
    }
    return true;
}

/* The operand's box around `part`, and each group's place of part's first cell within it. */
static void surround(const reshaping *r, const tdb_expr *node, const tdb_region *part, tdb_box *box,
                     int64_t *firsts)
{
    const tdb_expr *x = node->operands[0];
    box->rank = x->rank;
    for (int i = 0; i < r->groups.count; i++) {
        const struct tdb_axis_group *g = &r->groups.items[i];
        int64_t first = 0, low = 0, high = 0;
        for (int axis = g->to; axis < g->to_end; axis++) {
            int64_t start = part->start[axis],
                    last = start + (part->count[axis] - 1) * part->step[axis];
            first = first * node->shape[axis] + start;
            low = low * node->shape[axis] + tdb_min(start, last);
            high = high * node->shape[axis] + tdb_max(start, last);
        }
        bool spread = false;
        for (int axis = g->from; axis < g->from_end; axis++) {
            int64_t inner = tdb_cells(g->from_end - axis - 1, x->shape + axis + 1);
            box->start[axis] = spread ? 0 : low / inner % x->shape[axis];
            box->count[axis] = spread ? x->shape[axis] : high / inner - low / inner + 1;
            spread |= box->count[axis] > 1;
            first -= box->start[axis] * inner;
        }
        firsts[i] = first;
    }
}

/* The first axis that can be cut, in the group whose surrounding box is most wasteful. */
static int axis_to_cut(const reshaping *r, const tdb_box *box, const tdb_box *around)
{
    int chosen = 0;
    double worst = 0;
    for (int i = 0; i < r->groups.count; i++) {
        const struct tdb_axis_group *g = &r->groups.items[i];
        int axis = g->to;
        while (axis < g->to_end && box->count[axis] == 1)
            axis++;
        double waste = (double)tdb_cells(g->from_end - g->from, around->count + g->from) /
                       (double)tdb_cells(g->to_end - g->to, box->count + g->to);
        if (axis < g->to_end && waste > worst) {
            worst = waste;
            chosen = axis;
        }
    }
    return chosen;
}

/* `out` as a window onto the operand's box, if that has just the part's cells and strides can say
 * where they go. */
static bool window_around(const reshaping *r, const tdb_region *part, const tdb_box *around,
                          const tdb_window *out, tdb_window *window)
{
    window->data = out->data;
    for (const struct tdb_axis_group *g = r->groups.items; g < r->groups.items + r->groups.count;
         g++) {
        int64_t cells = 1, stride = 0;
        for (int axis = g->to_end; axis-- > g->to; cells *= part->count[axis]) {
            stride = cells == 1 ? out->stride[axis] : stride;
            if (part->count[axis] > 1 &&
                (part->step[axis] != 1 || out->stride[axis] != cells * stride))
                return false;
        }
        if (cells != tdb_cells(g->from_end - g->from, around->count + g->from))
            return false;
        for (int axis = g->from_end; axis-- > g->from; stride *= around->count[axis])
            window->stride[axis] = stride;
    }
    return true;
}

static tdb_status read_reshape(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const reshaping *r = ((const reshape_stream *)stream)->reshaping;
    tdb_region part;
    tdb_box around;
    int64_t firsts[TDB_MAX_RANK];
    tdb_region_part(&r->region, box, &part);
    surround(r, stream->node, &part, &around, firsts);

    int64_t allowed = 2 * tdb_max(tdb_cells(box->rank, box->count), stream->plan->tile_cells);
    if (tdb_cells(around.rank, around.count) > allowed) {
        int axis = axis_to_cut(r, box, &around);
        tdb_box half = *box;
        tdb_window rest = *out;
        half.count[axis] /= 2;
        TDB_TRY(tdb_stream_read(stream, &half, out));
        rest.data += half.count[axis] * rest.stride[axis];
        half.start[axis] += half.count[axis];
        half.count[axis] = box->count[axis] - half.count[axis];
        return tdb_stream_read(stream, &half, &rest);
    }

    tdb_window from;
    for (int axis = 0; axis < around.rank; axis++)
        around.start[axis] -= r->needed.start[axis];
    if (window_around(r, &part, &around, out, &from))
        return tdb_stream_read(stream->inputs[0], &around, &from);
    TDB_TRY(tdb_stream_fetch(stream->inputs[0], &around, &from.data));
    int64_t unit = (int64_t)stream->size;
    for (int i = r->groups.count; i--;) {
        const struct tdb_axis_group *g = &r->groups.items[i];
        from.data += firsts[i] * unit;
        for (int axis = g->to; axis < g->to_end; axis++)
            from.stride[axis] =
                part.count[axis] == 1
                    ? 0
                    : part.step[axis] * unit *
                          tdb_cells(g->to_end - axis - 1, stream->node->shape + axis + 1);
        unit *= tdb_cells(g->from_end - g->from, around.count + g->from);
    }
    tdb_copy(box->rank, box->count, stream->size, out, &from);
    return TDB_OK;
}

static tdb_status foresee_reshape(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight)
{
    const reshaping *r = ((const reshape_stream *)stream)->reshaping;
    tdb_region part;
    tdb_box around;
    tdb_region_part(&r->region, box, &part);
    surround(r, stream->node, &part, &around, (int64_t[TDB_MAX_RANK]){0});
    for (int axis = 0; axis < around.rank; axis++)
        around.start[axis] -= r->needed.start[axis];
    return tdb_stream_foresee(stream->inputs[0], &around, sight);
}

/* In each group, a tile must span the rows that the operand's first chunk axis longer than 1 does.
 */
static void carry_chunking(const reshaping *r, const tdb_expr *node, const tdb_chunking *inner,
                           tdb_chunking *chunking)
{
    const tdb_expr *x = node->operands[0];
    chunking->strict = inner->strict;
    for (int i = 0; i < r->groups.count; i++) {
        const struct tdb_axis_group *g = &r->groups.items[i];
        int64_t span = 1, phase = 0;
        for (int axis = g->from; axis < g->from_end && span == 1; axis++) {
            int64_t size = inner->size[axis],
                    row = tdb_cells(g->from_end - axis - 1, x->shape + axis + 1);
            span = size > 1 ? tdb_times(size, row) : 1;
            phase = (inner->phase[axis] + size - r->needed.start[axis] % size) % size * row;
        }
        for (int axis = g->to; axis < g->to_end; axis++) {
            int64_t row = tdb_cells(g->to_end - axis - 1, node->shape + axis + 1);
            int64_t size = tdb_ceil_div(span, row);
            tdb_chunking_set(chunking, axis, size,
                             size < node->shape[axis] ? phase / row % size : 0,
                             r->region.start[axis], r->region.step[axis], r->region.count[axis]);
        }
    }
}

static bool fits(const tdb_plan *plan, const tdb_stream *input, const tdb_region *region,
                 const tdb_chunking *chunking)
{
    return tdb_tile_cells(region->rank, region->count, chunking->size) <=
           tdb_max(plan->most_cells,
                   tdb_tile_cells(input->rank, input->shape, input->chunking.size));
}

tdb_status tdb_plan_reshape(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                            tdb_stream **stream)
{
    static const tdb_stream_class class = {"reshape", read_reshape, .foresee = foresee_reshape};
    if (tdb_expr_cells(node) == INT64_MAX)
        return tdb_refuse_dense(node->dtype, node->rank, node->shape);
    reshaping *r = tdb_arena_alloc(&plan->arena, sizeof *r);
    if (!r)
        return TDB_ENOMEM;
    int64_t firsts[TDB_MAX_RANK];
    tdb_region needed;
    tdb_stream *input;
    r->region = *region;
    tdb_axis_groups_find(node->operands[0]->rank, node->operands[0]->shape, node->rank, node->shape,
                         &r->groups);
    surround(r, node, region, &r->needed, firsts);
    tdb_region_whole(&needed, r->needed.rank, r->needed.count);
    memcpy(needed.start, r->needed.start, sizeof needed.start);
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], &needed, &input));

    tdb_chunking inner = input->chunking, chunking = {0};
    carry_chunking(r, node, &inner, &chunking);
    if (!fits(plan, input, region, &chunking) && inner.size[0] <= MOST_WASTE) {
        inner.size[0] = 1;
        carry_chunking(r, node, &inner, &chunking);
    }
    bool carried = fits(plan, input, region, &chunking);
    if (!carried && inner.strict)
        TDB_TRY(tdb_materialize(&input));

    reshape_stream *s = tdb_stream_create(plan, &class, sizeof *s, node, region->count, 1, &input);
    if (!s)
        return TDB_ENOMEM;
    s->reshaping = r;
    if (carried)
        s->base.chunking = chunking;
    s->base.cell_bytes *= 2;
    *stream = &s->base;
    return TDB_OK;
}
