/* The cells where a mask is true, in row-major order, though tiles are read in any order. A tile is
 * some runs of that order. One pass counts the hits in each run, which tells where its results
 * go; another writes them. */
#include "exec/plan/foresee.h"
#include "exec/plan/stream.h"
#include "expr/text.h"
#include "ops/ops.h"
#include "ops/walk.h"

typedef struct compression {
    tdb_stream *inputs[2]; /* the mask, and the values or NULL for their flat positions */
    tdb_tiling tiles;
    tdb_chunking chunking;
    int split;        /* tiles cover every axis after this one */
    tdb_spill starts; /* for each run: at first its hits, and then those before it */
    tdb_spill results;
} compression;

typedef struct run_walk {
    tdb_box tile;
    int64_t at[TDB_MAX_RANK], length;
    int64_t *start, position; /* of the present run */
} run_walk;

static void locate_run(const compression *c, run_walk *w)
{
    const int64_t *shape = c->inputs[0]->shape, first = w->tile.start[c->split];
    int64_t row = 0;
    for (int axis = 0; axis < c->split; axis++)
        row = row * shape[axis] + w->tile.start[axis] + w->at[axis];
    w->start = (int64_t *)c->starts.data + row * c->tiles.grid.along[c->split] +
               (first + c->chunking.phase[c->split]) / c->chunking.size[c->split];
    w->position = (row * shape[c->split] + first) * (w->length / w->tile.count[c->split]);
}

static void first_run(const compression *c, int64_t index, run_walk *w)
{
    tdb_tiling_tile(&c->tiles, index, &w->tile, NULL, NULL);
    memset(w->at, 0, sizeof w->at);
    w->length = tdb_cells(w->tile.rank - c->split, w->tile.count + c->split);
    locate_run(c, w);
}

static bool next_run(const compression *c, run_walk *w)
{
    bool more = tdb_next_cell(c->split, w->tile.count, w->at);
    locate_run(c, w);
    return more;
}

static tdb_status count_hits(void *context, int64_t index)
{
    const compression *c = context;
    run_walk w;
    char *mask;
    first_run(c, index, &w);
    TDB_TRY(tdb_stream_fetch(c->inputs[0], &w.tile, &mask));
    do {
        *w.start = 0;
        tdb_fold_kernels_for(TDB_FOLD_SUM, TDB_BOOL)
            ->rows(&(tdb_states){.value = w.start}, 1, (size_t)w.length, mask);
        mask += w.length;
    } while (next_run(c, &w));
    return TDB_OK;
}

/* Write first + step * i for each of the first `hits` true cells, and return their count. */
static size_t list_hits(const char *mask, int64_t length, int64_t hits, int64_t first, int64_t step,
                        int64_t *restrict out)
{
    int64_t found = 0, i = 0;
    for (uint64_t eight; i + 8 <= length && found < hits; i += 8) {
        memcpy(&eight, mask + i, sizeof eight);
        if (eight && found + 8 > hits)
            break;
        for (int64_t j = i; eight && j < i + 8; found += mask[j++])
            out[found] = first + step * j;
    }
    for (; i < length && found < hits; found += mask[i++])
        out[found] = first + step * i;
    return (size_t)found;
}

static tdb_status write_hits(void *context, int64_t index)
{
    const compression *c = context;
    const tdb_stream *x = c->inputs[1];
    run_walk w;
    int64_t hits = 0;
    first_run(c, index, &w);
    do
        hits += w.start[1] - w.start[0];
    while (next_run(c, &w));
    if (hits == 0)
        return TDB_OK;

    char *mask, *values = NULL;
    int64_t *offsets = tdb_scratch((size_t)w.length * sizeof *offsets), done = 0;
    TDB_TRY(offsets ? tdb_stream_fetch(c->inputs[0], &w.tile, &mask) : TDB_ENOMEM);
    if (x)
        TDB_TRY(tdb_stream_fetch(x, &w.tile, &values));
    do {
        hits = w.start[1] - w.start[0];
        if (x) {
            int64_t size = (int64_t)x->size;
            tdb_gather(list_hits(mask + done, w.length, hits, done * size, size, offsets), x->size,
                       c->results.data + *w.start * size, values, offsets);
        } else {
            list_hits(mask + done, w.length, hits, w.position, 1,
                      (int64_t *)c->results.data + *w.start);
        }
        done += w.length;
    } while (next_run(c, &w));
    return TDB_OK;
}

static tdb_status plan_compression(tdb_plan *plan, compression *c, tdb_expr *mask, tdb_expr *x)
{
    const int rank = mask->rank;
    tdb_box whole;
    TDB_TRY(tdb_plan_stream(plan, mask, NULL, &c->inputs[0]));
    tdb_stream both = *c->inputs[0];
    if (x) {
        TDB_TRY(tdb_expr_check(x));
        TDB_TRY(tdb_plan_stream(plan, x, NULL, &c->inputs[1]));
        TDB_TRY(tdb_chunking_merge(plan, &both.chunking, rank, mask->shape, tdb_all_axes(rank), 1,
                                   &c->inputs[1]));
    }
    c->chunking = both.chunking;
    tdb_stream_tile(&both, c->chunking.size);
    tdb_box_whole(&whole, rank, mask->shape);
    tdb_tiling_init(&c->tiles, &whole, c->chunking.size, c->chunking.phase);
    for (c->split = rank - 1; c->split && c->tiles.grid.along[c->split] == 1;)
        c->split--;
    return TDB_OK;
}

static tdb_status foresee_mask(void *context, int64_t index, tdb_foresight sight)
{
    const compression *c = context;
    tdb_box tile;
    tdb_tiling_tile(&c->tiles, index, &tile, NULL, NULL);
    return tdb_stream_foresee(c->inputs[0], &tile, sight);
}

static tdb_status compress(tdb_plan *plan, compression *c, tdb_expr *mask, tdb_expr *x,
                           int64_t *hits)
{
    TDB_TRY(plan_compression(plan, c, mask, x));
    int64_t runs = tdb_cells(c->split, mask->shape) * c->tiles.grid.along[c->split];
    TDB_TRY(tdb_spill_create(plan->job, tdb_times(runs + 1, sizeof(int64_t)), &c->starts));
    TDB_TRY(tdb_plan_prepare(plan));
    int64_t cells = tdb_tile_cells(mask->rank, mask->shape, c->chunking.size);
    tdb_tasks tasks = {count_hits,
                       c,
                       c->tiles.grid.pieces,
                       "computing",
                       tdb_stream_work(c->inputs[0], tdb_expr_cells(mask)),
                       tdb_stream_memory(c->inputs[0], cells) + cells * (int64_t)sizeof(int64_t) +
                           (x ? tdb_stream_memory(c->inputs[1], cells) : 0)};
    TDB_TRY(tdb_plan_run(plan, &tasks, foresee_mask));
    int64_t *starts = (int64_t *)c->starts.data;
    for (int64_t run = 0; run < runs; run++) {
        int64_t own = starts[run];
        starts[run] = *hits;
        *hits += own;
    }
    starts[runs] = *hits;
    TDB_TRY(tdb_spill_create(plan->job, *hits * (int64_t)(x ? c->inputs[1]->size : sizeof(int64_t)),
                             &c->results));
    tasks.run = write_hits;
    return tdb_plan_run(plan, &tasks, foresee_mask);
}

tdb_expr *tdb_compress(tdb_expr *x, tdb_expr *mask)
{
    TDB_PASS(mask);
    if (x && x->words)
        return tdb_text_from_codes(tdb_compress(tdb_text_codes(x), mask), x);
    tdb_plan plan;
    compression c = {0};
    int64_t hits = 0;
    tdb_status status = tdb_plan_open(&plan, mask);
    if (!status && tdb_expr_cells(mask))
        status = compress(&plan, &c, mask, x, &hits);
    tdb_plan_close(&plan);
    tdb_spill_free(&c.starts);
    if (status) {
        tdb_spill_free(&c.results);
        return tdb_expr_error(mask->txn, status);
    }
    tdb_expr *kept = tdb_spilled_node(mask->txn, x ? x->dtype : TDB_INT64, 1, &hits, &c.results);
    if (x) {
        tdb_inherit_origin(kept, x);
        tdb_fix_labels(kept);
    }
    return kept;
}
