/* Views and joins of sparse operands. Those that change the order of entries go through a sort. */
#include "exec/sparse/entries.h"

/* Repeating entries is the one way to have more of them than were stored. */
#define MOST_REPEATED (INT64_C(1) << 36)

/* Where one input's entries go. An axis that no input axis feeds repeats them. */
typedef struct route {
    struct tdb_entry_stream *stream;
    int from[TDB_MAX_RANK]; /* for each axis: the input's, or -1 */
    tdb_axes flipped;
    int joined; /* the axis along which it is moved by `offset` */
    int64_t offset;
} route;

typedef struct sorting_stream {
    tdb_entry_stream entries;
    route *routes;
} sorting_stream;

static tdb_status send(void *context, const tdb_columns *in)
{
    const route *r = context;
    const tdb_stream *stream = &r->stream->base;
    tdb_columns out = {stream->rank, in->size, in->count, .values = in->values};
    int64_t repeats = 1;
    for (int axis = 0; axis < out.rank; axis++) {
        bool flipped = tdb_has_axis(r->flipped, axis);
        const int64_t *at = out.at[axis] = r->from[axis] < 0 ? NULL : in->at[r->from[axis]];
        const int64_t shift = flipped ? stream->shape[axis] - 1 : axis == r->joined ? r->offset : 0;
        repeats *= at ? 1 : stream->shape[axis];
        if ((!at || shift) && !(out.at[axis] = tdb_scratch(out.count * sizeof *at)))
            return TDB_ENOMEM;
        for (size_t i = 0; at && shift && i < out.count; i++)
            out.at[axis][i] = flipped ? shift - at[i] : shift + at[i];
    }
    for (int64_t repeat = 0; repeat < repeats; repeat++) {
        int64_t rest = repeat;
        for (int axis = out.rank; axis--;)
            if (r->from[axis] < 0) {
                tdb_fill_flat(out.count, sizeof rest, out.at[axis],
                              &(int64_t){rest % stream->shape[axis]});
                rest /= stream->shape[axis];
            }
        TDB_TRY(tdb_job_poll());
        TDB_TRY(tdb_sorter_add(r->stream->sorter, &out));
    }
    return TDB_OK;
}

static tdb_status sort_inputs(tdb_stream *stream)
{
    sorting_stream *s = (sorting_stream *)stream;
    TDB_TRY(tdb_entry_stream_sort(&s->entries, TDB_DUPLICATES_NONE));
    for (int i = 0; i < stream->count; i++)
        TDB_TRY(tdb_sorted_each_at_once(tdb_entry_input(stream, i)->sorted, stream->plan->job,
                                        "sorting", send, &s->routes[i]));
    return tdb_entry_stream_sorted(&s->entries);
}

/* Its routes start as the identity. */
static sorting_stream *create_sorting(const tdb_expr *node, const int64_t *shape, int count,
                                      tdb_stream *const *inputs)
{
    static const tdb_stream_class class = {"sort entries", .prepare = sort_inputs,
                                           .release = tdb_entry_stream_release,
                                           .footprint = tdb_sorting_footprint};
    tdb_plan *plan = inputs[0]->plan;
    sorting_stream *s =
        tdb_entry_stream_create(plan, &class, sizeof *s, node, shape, count, inputs);
    if (!s || !(s->routes = tdb_arena_zero(&plan->arena, (size_t)count * sizeof *s->routes)))
        return NULL;
    s->entries.base.fanout = 1;
    for (int i = 0; i < count; i++) {
        s->routes[i].stream = &s->entries;
        for (int axis = 0; axis < node->rank; axis++)
            s->routes[i].from[axis] = axis;
    }
    return s;
}

tdb_status tdb_flip_entries(const tdb_region *region, tdb_entry_stream **stream)
{
    tdb_stream *input = &(*stream)->base;
    sorting_stream *s = create_sorting(input->node, input->shape, 1, &input);
    if (!s)
        return TDB_ENOMEM;
    for (int axis = 0; axis < region->rank; axis++)
        s->routes->flipped |= (tdb_axes)(region->step[axis] < 0) << axis;
    *stream = &s->entries;
    return TDB_OK;
}

tdb_status tdb_check_repeats(int rank, const int64_t *shape, int64_t entries, int64_t repeats)
{
    if (repeats <= 1 || tdb_times(entries, repeats) <= MOST_REPEATED)
        return TDB_OK;
    return TDB_FAIL(TDB_ELIMIT, "broadcasting a sparse tensor to %s would make about %.3g entries",
                    tdb_shape_format(rank, shape).text, (double)entries * (double)repeats);
}

tdb_status tdb_plan_view_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                 tdb_entry_stream **stream)
{
    tdb_region inner;
    route r = {0};
    tdb_view_operand_region(node, region, &inner);
    memset(r.from, -1, sizeof r.from);
    bool in_order = true;
    for (int axis = 0, last = -1; axis < inner.rank; axis++) {
        int own = node->map[axis].axis;
        if (inner.count[axis] == 1)
            continue;
        r.from[own] = axis;
        r.flipped |= (tdb_axes)(inner.step[axis] < 0) << own;
        in_order &= own > last;
        last = own;
    }
    int64_t repeats = 1;
    for (int axis = 0; axis < node->rank; axis++)
        repeats = tdb_times(repeats, r.from[axis] < 0 ? region->count[axis] : 1);
    tdb_region_ascend(&inner, NULL);
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &inner, stream));
    if (in_order && !r.flipped && repeats == 1)
        return tdb_reshape_entries(node, region->count, stream);

    tdb_stream *input = &(*stream)->base;
    int64_t estimate = tdb_times((*stream)->estimate, repeats);
    TDB_TRY(tdb_check_repeats(region->rank, region->count, (*stream)->estimate, repeats));
    sorting_stream *s = create_sorting(node, region->count, 1, &input);
    if (!s)
        return TDB_ENOMEM;
    *stream = r.stream = &s->entries;
    *s->routes = r;
    s->entries.estimate = estimate;
    return TDB_OK;
}

tdb_status tdb_plan_concat_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                   tdb_entry_stream **stream)
{
    tdb_stream **inputs = tdb_arena_alloc(&plan->arena, (size_t)node->count * sizeof(tdb_stream *));
    if (!inputs)
        return TDB_ENOMEM;
    int count = 0;
    tdb_concat_walk walk = {0};
    tdb_region inner;
    for (int part; (part = tdb_concat_next(node, region, &walk, &inner)) >= 0;
         inputs[count++] = &(*stream)->base)
        TDB_TRY(tdb_plan_entries(plan, node->operands[part], &inner, stream));
    if (count == 1)
        return TDB_OK;
    sorting_stream *s = create_sorting(node, region->count, count, inputs);
    if (!s)
        return TDB_ENOMEM;
    for (int i = 1; i < count; i++) {
        s->routes[i].joined = node->axis;
        s->routes[i].offset = s->routes[i - 1].offset + inputs[i - 1]->shape[node->axis];
    }
    *stream = &s->entries;
    return TDB_OK;
}
