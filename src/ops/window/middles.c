/* The middles of long windows. The input is folded in segments, a block long, with which the
 * middles start; and a middle is then a window over those. */
#include "ops/window/dense.h"

/* The first row of a segment. */
static int64_t start_of(const tdb_rolling_stream *s, int64_t segment)
{
    return s->origin + (segment + 1) * s->block - 1;
}

void tdb_middles_plan(tdb_rolling_stream *s)
{
    int64_t first, end;
    if (!s->spanned)
        return;
    const int64_t rows = s->along.base.inputs[0]->shape[s->along.axis];
    tdb_region_span(&s->along.wanted, s->along.axis, &first, &end);
    s->middles.end = tdb_ceil_div(end - s->before - s->origin, s->block);
    s->segments.end = tdb_min(s->middles.end + s->spanned / s->block - 1,
                              tdb_ceil_div(tdb_max(rows - start_of(s, 0), 0), s->block));
    s->segments.first = tdb_min(tdb_max(-start_of(s, 0), 0) / s->block, s->segments.end);
}

/* All lanes, and the table's rows. */
static void box_of(const tdb_rolling_stream *s, const tdb_state_table *table, tdb_box *box)
{
    tdb_box_whole(box, s->along.base.rank, s->along.base.shape);
    box->count[0] = s->has_planes ? 1 : box->count[0];
    box->start[s->along.axis] = table->first;
    box->count[s->along.axis] = table->end - table->first;
}

static int64_t bytes_of(const tdb_rolling_stream *s, const tdb_state_table *table)
{
    tdb_box box;
    box_of(s, table, &box);
    return tdb_times(tdb_cells(box.rank, box.count),
                     tdb_running_planes(s->run.fold) * (int64_t)sizeof(double));
}

tdb_footprint tdb_middles_footprint(const tdb_stream *stream)
{
    const tdb_rolling_stream *s = (const tdb_rolling_stream *)stream;
    return (tdb_footprint){bytes_of(s, &s->middles), bytes_of(s, &s->segments)};
}

void tdb_middles_release(tdb_stream *stream)
{
    tdb_spill_free(&((tdb_rolling_stream *)stream)->middles.spill);
    tdb_spill_free(&((tdb_rolling_stream *)stream)->segments.spill);
}

/* Room in scratch for the states of `rows` in the lanes of a box. */
static tdb_status create_rows(const tdb_rolling_stream *s, const tdb_box *box, tdb_rows *rows)
{
    const tdb_slide lanes = tdb_rolling_slide(s, box);
    *rows = tdb_rows_packed(NULL, TDB_ROW_STATES, lanes.outer, lanes.inner, rows->first, rows->end);
    rows->data = tdb_scratch((size_t)(rows->plane * tdb_running_planes(s->run.fold)));
    return rows->data ? TDB_OK : TDB_ENOMEM;
}

/* Copy such rows into a table, or out of it. */
static void move_rows(const tdb_rolling_stream *s, const tdb_state_table *table, tdb_box box,
                      const tdb_rows *rows, bool into_table)
{
    const int axis = s->along.axis, planes = tdb_running_planes(s->run.fold);
    tdb_box all;
    tdb_window kept, held;
    box_of(s, table, &all);
    box.count[0] = s->has_planes ? 1 : box.count[0];
    box.start[axis] = rows->first - table->first;
    if (!(box.count[axis] = rows->end - rows->first))
        return;
    for (int plane = 0; plane < planes; plane++) {
        tdb_window_packed(&held, table->spill.data + plane * (bytes_of(s, table) / planes),
                          all.rank, all.count, sizeof(double));
        tdb_window_shift(&held, box.rank, box.start, &kept);
        tdb_window_packed(&held, rows->data + plane * rows->plane, box.rank, box.count,
                          sizeof(double));
        tdb_copy(box.rank, box.count, sizeof(double), into_table ? &kept : &held,
                 into_table ? &held : &kept);
    }
}

static tdb_status fetch(const tdb_rolling_stream *s, const tdb_state_table *table,
                        const tdb_box *box, tdb_rows *rows)
{
    TDB_TRY(create_rows(s, box, rows));
    move_rows(s, table, *box, rows, false);
    return TDB_OK;
}

tdb_status tdb_middles_fetch(const tdb_rolling_stream *s, const tdb_box *box, tdb_rows *rows)
{
    return fetch(s, &s->middles, box, rows);
}

/* Fold `count` segments from `segment` on, each as the only window of a slide. If there are several
 * they are whole, and stand side by side. */
static tdb_status fold_segments(const tdb_rolling_stream *s, tdb_slide all, int64_t segment,
                                int64_t count)
{
    tdb_running run = s->run;
    run.length = s->block;
    run.to = TDB_ROW_STATES;
    all.out = tdb_rows_part(all.out, segment, segment + 1);
    all.out.first = all.origin = start_of(s, segment);
    all.out.end = all.origin + 1;
    if (count == 1)
        return tdb_slide_run(&run, &all);
    for (int64_t outer = 0; outer < all.outer; outer++) {
        tdb_slide one = all;
        one.outer = count;
        one.tail.data += outer * all.tail.outer;
        one.tail.outer = s->block * all.tail.row;
        one.out.data += outer * all.out.outer;
        one.out.outer = all.out.row;
        TDB_TRY(tdb_slide_run(&run, &one));
    }
    return TDB_OK;
}

/* The lanes and the rows of a table that a task is to fill. */
static tdb_status begin_task(const tdb_rolling_stream *s, int64_t task, tdb_box *box,
                             tdb_slide *slide)
{
    tdb_tiling_tile(&s->tasks, task, box, NULL, NULL);
    *slide = tdb_rolling_slide(s, box);
    slide->spanned = 0;
    slide->out.first = box->start[s->along.axis];
    slide->out.end = slide->out.first + box->count[s->along.axis];
    return create_rows(s, box, &slide->out);
}

static tdb_status find_segments(void *context, int64_t task)
{
    const tdb_rolling_stream *s = context;
    tdb_box box;
    tdb_slide all;
    TDB_TRY(begin_task(s, task, &box, &all));
    all.block = 1;
    all.tail = tdb_rows_part(all.tail, start_of(s, all.out.first), start_of(s, all.out.end));
    TDB_TRY(tdb_rolling_fetch(s, &box, &all.tail));
    const bool thin = all.outer * all.inner < TDB_FEW_LANES;
    for (int64_t segment = all.out.first, count; segment < all.out.end; segment += count) {
        const int64_t start = start_of(s, segment);
        count = thin && start >= 0 ? tdb_max((all.tail.end - start) / s->block, 1) : 1;
        TDB_TRY(fold_segments(s, all, segment, count));
    }
    move_rows(s, &s->segments, box, &all.out, true);
    return TDB_OK;
}

static tdb_status find_middles(void *context, int64_t task)
{
    const tdb_rolling_stream *s = context;
    tdb_running run = s->run;
    tdb_box box;
    tdb_slide slide;
    TDB_TRY(begin_task(s, task, &box, &slide));
    run.from = run.to = TDB_ROW_STATES;
    run.index_step *= (double)s->block;
    slide.block = run.length = s->spanned / s->block;
    slide.origin = 0;
    slide.tail = (tdb_rows){.first = s->segments.first, .end = s->segments.end};
    tdb_slide_narrow(&run, &slide);
    TDB_TRY(fetch(s, &s->segments, &box, &slide.tail));
    TDB_TRY(tdb_slide_run(&run, &slide));
    move_rows(s, &s->middles, box, &slide.out, true);
    return TDB_OK;
}

static tdb_status fill(tdb_rolling_stream *s, tdb_state_table *table, const int64_t *tile,
                       tdb_tasks tasks)
{
    tdb_job *job = s->along.base.plan->job;
    int64_t phase[TDB_MAX_RANK];
    tdb_box box;
    if (table->first == table->end)
        return TDB_OK;
    memcpy(phase, s->along.phase, sizeof phase);
    phase[s->along.axis] = 0;
    box_of(s, table, &box);
    tdb_tiling_init(&s->tasks, &box, tile, phase);
    tasks.count = s->tasks.grid.pieces;
    TDB_TRY(tdb_spill_create(job, bytes_of(s, table), &table->spill));
    return tdb_job_run(job, &tasks);
}

tdb_status tdb_middles_prepare(tdb_stream *stream)
{
    tdb_rolling_stream *s = (tdb_rolling_stream *)stream;
    const tdb_stream *input = stream->inputs[0];
    const int axis = s->along.axis;
    int64_t tile[TDB_MAX_RANK];
    tdb_box all;
    if (!s->spanned)
        return TDB_OK;
    memcpy(tile, s->along.tile, sizeof tile);
    tile[axis] = tdb_max(tile[axis] / s->block, 1);
    TDB_TRY(fill(s, &s->segments, tile,
                 (tdb_tasks){find_segments, s, 0, "computing",
                             tdb_stream_work(input, tdb_cells(input->rank, input->shape)),
                             stream->own_bytes}));

    for (int a = 0; a < stream->rank; a++)
        tile[a] = a == axis ? 2 * s->spanned / s->block : 1;
    box_of(s, &s->middles, &all);
    tdb_tile_grow(all.rank, all.count, tdb_all_axes(all.rank), stream->plan->tile_cells, tile);
    enum { BYTES_PER_CELL = 6 * 3 * sizeof(double) }; /* three sets of rows, and each turned */
    TDB_TRY(fill(s, &s->middles, tile,
                 (tdb_tasks){find_middles, s, 0, "computing", bytes_of(s, &s->middles),
                             tdb_tile_cells(all.rank, all.count, tile) * BYTES_PER_CELL}));
    tdb_spill_free(&s->segments.spill);
    return TDB_OK;
}
