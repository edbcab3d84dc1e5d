/* Rows of a stored sparse tensor by one vector, straight from its pages. */
#include "sparse/rows.h"
#include "ops/gather/picks.h"
#include "ops/index/indexing.h"

typedef struct rows_stream {
    tdb_entry_stream entries;
    tdb_region of_tensor;
    tdb_points points;
    tdb_rows rows;
} rows_stream;

static tdb_status find_rows(tdb_stream *stream)
{
    rows_stream *s = (rows_stream *)stream;
    tdb_job *job = stream->plan->job;
    s->entries.sorted = &s->rows.sorted;
    TDB_TRY(tdb_points_read(&s->points, job, stream->rank, 1, stream->shape[0], stream->inputs));
    return tdb_rows_open(&s->rows, job, &stream->node->operands[0]->tensor->now.stored,
                         &s->of_tensor, stream->shape, s->points.at[0]);
}

static void release(tdb_stream *stream)
{
    tdb_rows_close(&((rows_stream *)stream)->rows);
    tdb_points_free(&((rows_stream *)stream)->points);
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    return (tdb_footprint){tdb_times(stream->shape[0], 2 * sizeof(int64_t))};
}

static bool is_known_to_ascend(const tdb_expr *node)
{
    int axis;
    const int64_t *picks = tdb_known_picks(node, &axis);
    for (int64_t i = 1; picks && i < node->shape[0]; i++)
        if (picks[i - 1] >= picks[i])
            return false;
    return picks || ((const tdb_placement *)node->extra)->ascends;
}

tdb_status tdb_plan_stored_rows(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"read rows", .prepare = find_rows, .release = release,
                                           .footprint = footprint};
    const tdb_placement *place = node->extra;
    const tdb_expr *x = node->operands[0];
    const int64_t count = region->count[0];
    *stream = NULL;
    if (x->kind != TDB_NODE_STORED || !x->shape[0] || place->axes != 1 || place->rank != 1 ||
        place->at || (count >= x->shape[0] / TDB_MOST_THINNING && is_known_to_ascend(node)))
        return TDB_OK;
    TDB_TRY(tdb_patches_flush(x->tensor));
    const tdb_stored *stored = &x->tensor->now.stored;
    if (!tdb_rows_suit(stored, count))
        return TDB_OK;
    tdb_region of_tensor, of_indices, *part = tdb_arena_copy(&plan->arena, region, sizeof *region);
    tdb_stream *indices;
    int64_t shape[TDB_MAX_RANK] = {count};
    memcpy(shape + 1, x->shape + 1, (size_t)(x->rank - 1) * sizeof *shape);
    tdb_placement_split(place, x, region, &of_tensor, &of_indices);
    TDB_TRY(part ? tdb_plan_stream(plan, node->operands[1], &of_indices, &indices) : TDB_ENOMEM);
    rows_stream *s = tdb_entry_stream_create(plan, &class, sizeof *s, node, shape, 1, &indices);
    if (!s)
        return TDB_ENOMEM;
    s->of_tensor = of_tensor;
    s->entries.estimate = tdb_min(tdb_times(stored->entries, tdb_ceil_div(count, x->shape[0])),
                                  tdb_cells(x->rank, shape));
    *stream = &s->entries;
    part->start[0] = 0;
    part->step[0] = 1;
    return tdb_select_entries(part, stream);
}
