/* What all entry streams share. */
#include "exec/sparse/entries.h"

static tdb_status plan_operator(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                tdb_entry_stream **stream)
{
    return node->operator->plan_sparse(plan, node, region, stream);
}

static tdb_entry_planner *const planners[TDB_NODE_KIND_COUNT] = {
    [TDB_NODE_STORED] = tdb_plan_stored_entries, [TDB_NODE_ENTRIES] = tdb_plan_loaded_entries,
    [TDB_NODE_VIEW] = tdb_plan_view_entries,     [TDB_NODE_RESHAPE] = tdb_plan_reshape_entries,
    [TDB_NODE_CONCAT] = tdb_plan_concat_entries, [TDB_NODE_REDUCE] = tdb_plan_reduce_entries,
    [TDB_NODE_LAYOUT] = tdb_plan_sparsified,     [TDB_NODE_OPERATOR] = plan_operator,
};

tdb_status tdb_plan_entries_anew(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                 tdb_entry_stream **stream)
{
    if (tdb_cells(region->rank, region->count) == 0)
        return tdb_plan_loaded_entries(plan, node, region, stream);
    for (int axis = 0; axis < region->rank; axis++)
        if (region->step[axis] < 0) {
            tdb_region *ascending = tdb_arena_copy(&plan->arena, region, sizeof *region);
            if (!ascending)
                return TDB_ENOMEM;
            tdb_region_ascend(ascending, NULL);
            TDB_TRY(tdb_plan_entries(plan, node, ascending, stream));
            return tdb_flip_entries(region, stream);
        }
    assert(node->fill);
    TDB_TRY((tdb_is_elementwise(node) ? tdb_plan_elementwise_entries
                                      : planners[node->kind])(plan, node, region, stream));
    tdb_cached_stream *cache;
    if ((*stream)->base.fanout > TDB_MOST_FANOUT) {
        TDB_TRY(tdb_cache_entries(*stream, &cache));
        *stream = &cache->entries;
    }
    return TDB_OK;
}

tdb_status tdb_plan_value(tdb_plan *plan, tdb_expr *node, tdb_stream **stream)
{
    TDB_TRY(tdb_plan_stream(plan, node, NULL, stream));
    return tdb_materialize(stream);
}

void *tdb_entry_stream_create(tdb_plan *plan, const tdb_stream_class *class, size_t bytes,
                              const tdb_expr *node, const int64_t *shape, int count,
                              tdb_stream *const *inputs)
{
    tdb_entry_stream *s = tdb_stream_create(plan, class, bytes, node, shape, count, inputs);
    if (!s)
        return NULL;
    s->own = (tdb_sorted){node->rank, s->base.size, s->base.shape, .typical = 1, .context = s};
    s->sorted = &s->own;
    s->base.drains = class->footprint != NULL;
    for (int i = 0; i < count; i++)
        if (tdb_stream_is_sparse(inputs[i]))
            s->estimate = tdb_plus(s->estimate, tdb_entry_input(&s->base, i)->estimate);
    s->estimate = tdb_min(s->estimate, tdb_cells(node->rank, shape));
    return s;
}

tdb_footprint tdb_sorting_footprint(const tdb_stream *stream)
{
    const tdb_sort_cost cost =
        tdb_sorter_cost(stream->plan->job, stream->dtype, stream->rank, stream->shape,
                        ((const tdb_entry_stream *)stream)->estimate);
    return (tdb_footprint){cost.runs, .buffers = cost.adding};
}

void tdb_entry_stream_release(tdb_stream *stream)
{
    tdb_entry_stream *s = (tdb_entry_stream *)stream;
    tdb_free(s->own.cuts.items);
    tdb_sorter_free(s->sorter);
}

tdb_status tdb_entry_stream_sort(tdb_entry_stream *s, tdb_duplicates duplicates)
{
    return tdb_sorter_create(s->base.plan->job, s->base.dtype, s->base.rank, s->base.shape,
                             duplicates, &s->sorter);
}

tdb_status tdb_entry_stream_sorted(tdb_entry_stream *s)
{
    s->sorted = tdb_sorter_result(s->sorter);
    return tdb_sorter_finish(s->sorter);
}

tdb_status tdb_entry_stream_sort_from_input(tdb_stream *stream, tdb_columns_fn *add)
{
    tdb_entry_stream *s = (tdb_entry_stream *)stream;
    TDB_TRY(tdb_entry_stream_sort(s, TDB_DUPLICATES_NONE));
    TDB_TRY(tdb_sorted_each_at_once(tdb_entry_input(stream, 0)->sorted, stream->plan->job,
                                    "computing", add, s));
    return tdb_entry_stream_sorted(s);
}

static tdb_status fill_cache(tdb_stream *stream)
{
    tdb_cached_stream *s = (tdb_cached_stream *)stream;
    s->entries.sorted = &s->cache.sorted;
    TDB_TRY(tdb_cache_create(&s->cache, tdb_entry_input(stream, 0)->sorted, stream->plan->job));
    s->cache.sorted.shape = stream->shape; /* the input's goes when it is released */
    return TDB_OK;
}

static tdb_footprint cache_footprint(const tdb_stream *stream)
{
    return (tdb_footprint){
        tdb_times(((const tdb_entry_stream *)stream)->estimate,
                  (int64_t)((size_t)stream->rank * sizeof(int64_t) + stream->size))};
}

static void release_cache(tdb_stream *stream)
{
    tdb_cache_free(&((tdb_cached_stream *)stream)->cache);
}

tdb_status tdb_cache_entries(tdb_entry_stream *stream, tdb_cached_stream **cache)
{
    static const tdb_stream_class class = {"cache entries", .prepare = fill_cache,
                                           .release = release_cache, .footprint = cache_footprint};
    tdb_stream *input = &stream->base;
    if (!stream->cache) {
        if (!(stream->cache = tdb_entry_stream_create(input->plan, &class, sizeof **cache,
                                                      input->node, input->shape, 1, &input)))
            return TDB_ENOMEM;
        stream->cache->entries.cache = stream->cache;
        stream->cache->entries.base.fanout = 1;
    }
    *cache = stream->cache;
    return TDB_OK;
}
