/* Sliding windows: out[..., i, ..., k] is x[..., i + k, ...]. */
#include <inttypes.h>
#include <stdlib.h>

#include "ops/scan/along.h"
#include "ops/walk.h"
#include "ops/window/window.h"

/* The operand's region behind one of the node, and that region with its `i` counted from there. */
static void find_regions(const tdb_expr *node, const tdb_region *region, tdb_region *inner,
                         tdb_region *own)
{
    const int axis = (int)((const tdb_sliding_spec *)node->extra)->axis, last = node->rank - 1;
    int64_t first, end, nearest, furthest;
    tdb_region_span(region, axis, &first, &end);
    tdb_region_span(region, last, &nearest, &furthest);
    *inner = *region;
    inner->rank = last;
    inner->start[axis] = first + nearest;
    inner->count[axis] = end + furthest - 1 - inner->start[axis];
    inner->step[axis] = 1;
    tdb_region_whole(own, node->rank, region->count);
    tdb_region_copy_axis(own, axis, region, axis);
    tdb_region_copy_axis(own, last, region, last);
    own->start[axis] -= inner->start[axis];
}

/* ---- Dense ---- */

typedef struct sliding_stream {
    tdb_stream base;
    tdb_region region;
} sliding_stream;

static tdb_status read_windows(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const int axis = (int)((const tdb_sliding_spec *)stream->node->extra)->axis;
    const int last = box->rank - 1;
    tdb_region part, inner, own;
    tdb_box around;
    tdb_region_part(&((const sliding_stream *)stream)->region, box, &part);
    find_regions(stream->node, &part, &inner, &own);
    tdb_box_whole(&around, last, inner.count);
    memcpy(around.start, inner.start, sizeof around.start);

    /* With long steps, little of what lies between is wanted. */
    if (tdb_cells(last, around.count) >
        2 * tdb_max(tdb_cells(box->rank, box->count), stream->plan->tile_cells)) {
        const int cut = (part.count[axis] - 1) * llabs(part.step[axis]) >
                                (part.count[last] - 1) * llabs(part.step[last])
                            ? axis
                            : last;
        tdb_box half = *box;
        tdb_window rest = *out;
        half.count[cut] /= 2;
        TDB_TRY(tdb_stream_read(stream, &half, out));
        rest.data += half.count[cut] * rest.stride[cut];
        half.start[cut] += half.count[cut];
        half.count[cut] = box->count[cut] - half.count[cut];
        return tdb_stream_read(stream, &half, &rest);
    }
    tdb_window from;
    TDB_TRY(tdb_stream_fetch(stream->inputs[0], &around, &from.data));
    tdb_window_packed(&from, from.data, last, around.count, stream->size);
    from.stride[last] = from.stride[axis];
    from.data += (own.start[axis] + own.start[last]) * from.stride[axis];
    from.stride[axis] *= own.count[axis] > 1 ? own.step[axis] : 0;
    from.stride[last] *= own.count[last] > 1 ? own.step[last] : 0;
    tdb_copy(box->rank, box->count, stream->size, out, &from);
    return TDB_OK;
}

static tdb_status plan_windows(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_stream **stream)
{
    static const tdb_stream_class class = {"windows", read_windows};
    const int axis = (int)((const tdb_sliding_spec *)node->extra)->axis, last = node->rank - 1;
    tdb_region inner, own;
    tdb_stream *input;
    find_regions(node, region, &inner, &own);
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], &inner, &input));
    sliding_stream *s = tdb_stream_create(plan, &class, sizeof *s, node, region->count, 1, &input);
    if (!s)
        return TDB_ENOMEM;
    s->region = own;
    tdb_chunking *chunking = &s->base.chunking;
    *chunking = input->chunking;
    tdb_chunking_set(chunking, axis, chunking->size[axis], chunking->phase[axis],
                     own.start[axis] + own.start[last], own.step[axis], own.count[axis]);
    const int64_t room = plan->most_cells / tdb_tile_cells(last, own.count, chunking->size);
    chunking->size[last] = tdb_max(tdb_min(own.count[last], room), 1);
    chunking->phase[last] = 0;
    s->base.cell_bytes *= 2;
    s->base.has_halo = own.count[last] > 1;
    *stream = &s->base;
    return TDB_OK;
}

/* ---- Sparse: each entry is in every window that covers it ---- */

typedef struct sliding_entries {
    tdb_entry_stream entries;
    tdb_region region;
} sliding_entries;

static tdb_status repeat_entries(void *context, const tdb_columns *in)
{
    enum { BATCH = 4096 };
    const sliding_entries *s = context;
    const tdb_region *own = &s->region;
    const int axis = (int)((const tdb_sliding_spec *)s->entries.base.node->extra)->axis;
    const int last = in->rank;
    int64_t lowest, end, k;
    tdb_columns out;
    tdb_region_span(own, axis, &lowest, &end);
    TDB_TRY(tdb_columns_create(&out, own->rank, in->size, BATCH));
    for (size_t entry = 0; entry < in->count; entry++) {
        const int64_t position = in->at[axis][entry];
        for (int64_t left =
                 tdb_region_clip(own, last, position - end + 1, position - lowest + 1, &k);
             left--; k++) {
            const int64_t offset = position - own->start[last] - k * own->step[last] - lowest;
            if (offset % own->step[axis])
                continue;
            for (int a = 0; a < last; a++)
                out.at[a][out.count] = a == axis ? offset / own->step[axis] : in->at[a][entry];
            out.at[last][out.count] = k;
            memcpy(out.values + out.count * in->size, in->values + entry * in->size, in->size);
            if (++out.count == BATCH) {
                TDB_TRY_IN_SCRATCH(tdb_sorter_add(s->entries.sorter, &out));
                TDB_TRY(tdb_job_poll());
                out.count = 0;
            }
        }
    }
    return out.count ? tdb_sorter_add(s->entries.sorter, &out) : TDB_OK;
}

static tdb_status sort_repeats(tdb_stream *stream)
{
    return tdb_entry_stream_sort_from_input(stream, repeat_entries);
}

static tdb_status plan_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"windows of entries", .prepare = sort_repeats,
                                           .release = tdb_entry_stream_release,
                                           .footprint = tdb_sorting_footprint};
    const int axis = (int)((const tdb_sliding_spec *)node->extra)->axis;
    const int64_t repeats = tdb_min(region->count[axis], region->count[node->rank - 1]);
    tdb_region inner, own;
    tdb_entry_stream *input;
    find_regions(node, region, &inner, &own);
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &inner, &input));
    TDB_TRY(tdb_check_repeats(region->rank, region->count, input->estimate, repeats));
    sliding_entries *s = tdb_entry_stream_create(plan, &class, sizeof *s, node, region->count, 1,
                                                 (tdb_stream *[]){&input->base});
    if (!s)
        return TDB_ENOMEM;
    s->region = own;
    s->entries.estimate = tdb_times(input->estimate, repeats);
    s->entries.base.fanout = 1;
    *stream = &s->entries;
    return TDB_OK;
}

/* ---- Building ---- */

const tdb_operator tdb_sliding_operator = {"sliding_window_view", plan_windows, plan_entries};

static tdb_expr *slide_along(tdb_expr *x, int axis, int64_t length)
{
    TDB_PASS(x);
    if (length < 0 || length > x->shape[axis])
        return TDB_REFUSE(x->txn, TDB_ESHAPE,
                          "a window of %" PRId64 " does not fit axis %d of length %" PRId64, length,
                          axis, x->shape[axis]);
    if (x->rank == TDB_MAX_RANK)
        return tdb_expr_error(x->txn, tdb_shape_check(x->rank + 1, NULL));
    int64_t shape[TDB_MAX_RANK];
    memcpy(shape, x->shape, (size_t)x->rank * sizeof *shape);
    shape[axis] -= length - 1;
    shape[x->rank] = length;
    const tdb_expr model = {.dtype = x->dtype,
                            .rank = x->rank + 1,
                            .shape = shape,
                            .words = x->words,
                            .fill = x->fill,
                            .count = 1,
                            .operands = &x};
    tdb_expr *node = tdb_operator_node(&tdb_sliding_operator, model,
                                       &(tdb_sliding_spec){length, axis}, sizeof(tdb_sliding_spec));
    TDB_PASS(node);
    for (int a = 0; a < x->rank; a++)
        tdb_inherit_axis(node, a, x, a);
    if (length != 1 && x->labels[axis].source) /* a window has no one label */
        tdb_labels_set(node, axis, (tdb_labels){.lost = true});
    tdb_inherit_origin(node, x);
    return node;
}

tdb_expr *tdb_sliding_window_view(tdb_expr *x, int count, const int64_t *lengths, const int *axes)
{
    TDB_PASS(x);
    const int rank = x->rank;
    if (!axes && count != rank)
        return TDB_REFUSE(x->txn, TDB_ESHAPE,
                          "a window of %d lengths does not fit %d axes; say which it is along",
                          count, rank);
    for (int i = 0; i < count && !tdb_failed(x); i++) {
        int axis = axes ? axes[i] : i;
        TDB_BUILD(x->txn, tdb_axis_resolve(rank, &axis));
        x = slide_along(x, axis, lengths[i]);
    }
    return tdb_computed(x);
}
