#include "ops/window/dense.h"

#include <inttypes.h>

#include "ops/window/quantile.h"

enum {
    HALOS_IN_TILE = 4,
    BLOCKS_IN_THIN_TILE = 64, /* which are its lanes */
    LONGEST_BLOCK = 2048,     /* whose suffixes stay in the cache */
    LEAST_BLOCK = 32,         /* whose middles are small beside the input */
    ENOUGH_LANES = 256,
    MOST_CUTS = 32 /* of a chunk */
};

/* ---- Reading ---- */

tdb_slide tdb_rolling_slide(const tdb_rolling_stream *s, const tdb_box *box)
{
    const int axis = s->along.axis;
    const tdb_rows input = {.end = s->along.base.inputs[0]->shape[axis]};
    return (tdb_slide){tdb_cells(axis - s->has_planes, box->count + s->has_planes),
                       tdb_cells(box->rank - axis - 1, box->count + axis + 1),
                       s->block,
                       s->origin,
                       s->spanned,
                       input,
                       input,
                       {.end = s->middles.end}};
}

tdb_status tdb_rolling_fetch(const tdb_rolling_stream *s, const tdb_box *box, tdb_rows *rows)
{
    const tdb_stream *input = s->along.base.inputs[0];
    const tdb_slide lanes = tdb_rolling_slide(s, box);
    tdb_box wanted = *box;
    tdb_window window;
    wanted.count[0] = s->has_planes ? input->shape[0] : box->count[0];
    wanted.start[s->along.axis] = rows->first;
    wanted.count[s->along.axis] = rows->end - rows->first;
    const size_t size = (size_t)tdb_cells(wanted.rank, wanted.count) * input->size;
    *rows = tdb_rows_packed(NULL, s->run.from, lanes.outer, lanes.inner, rows->first, rows->end);
    if (size && input->memory)
        return tdb_stream_fetch(input, &wanted, &rows->data);
    if (!(rows->data = tdb_scratch(size)))
        return TDB_ENOMEM;
    tdb_window_packed(&window, rows->data, wanted.rank, wanted.count, input->size);
    return size ? tdb_read_by_tiles(input, &wanted, &window) : TDB_OK;
}

static tdb_status compute(const tdb_along *stream, const tdb_box *box, char *out)
{
    const tdb_rolling_stream *s = (const tdb_rolling_stream *)stream;
    const int64_t first = box->start[stream->axis] - s->before;
    assert(!s->has_planes || box->count[0] == stream->base.shape[0]);
    tdb_slide slide = tdb_rolling_slide(s, box);
    slide.out = tdb_rows_packed(out, s->run.to, slide.outer, slide.inner, first,
                                first + box->count[stream->axis]);
    tdb_slide_narrow(&s->run, &slide);
    TDB_TRY(tdb_rolling_fetch(s, box, &slide.tail));
    if (s->spanned) {
        TDB_TRY(tdb_rolling_fetch(s, box, &slide.head));
        TDB_TRY(tdb_middles_fetch(s, box, &slide.middles));
    }
    return tdb_slide_run(&s->run, &slide);
}

/* ---- Planning ---- */

/* The input's shape, but for one row and one plane. */
static void find_face(const tdb_rolling_stream *s, int64_t *face)
{
    memcpy(face, s->along.base.inputs[0]->shape, TDB_MAX_RANK * sizeof *face);
    face[0] = s->has_planes ? 1 : face[0];
    face[s->along.axis] = 1;
}

static int64_t lanes_in_tile(const tdb_rolling_stream *s)
{
    int64_t face[TDB_MAX_RANK];
    find_face(s, face);
    return tdb_tile_cells(s->along.base.rank, face, s->along.tile);
}

/* Give the tile about so many lanes, if it has fewer. */
static void widen(tdb_rolling_stream *s, int64_t lanes)
{
    int64_t face[TDB_MAX_RANK];
    find_face(s, face);
    tdb_tile_grow(s->along.base.rank, face, tdb_all_axes(s->along.base.rank), lanes, s->along.tile);
}

/* The reverse. Early axes go first, since a chunk's segments decode on their own. */
static void narrow(tdb_rolling_stream *s, int64_t lanes)
{
    int64_t face[TDB_MAX_RANK], *tile = s->along.tile;
    find_face(s, face);
    for (int axis = 0; axis < s->along.base.rank; axis++)
        while (lanes_in_tile(s) > lanes && tdb_min(tile[axis], face[axis]) > 1) {
            tile[axis] = tdb_ceil_div(tdb_min(tile[axis], face[axis]), 2);
            s->along.phase[axis] %= tile[axis];
        }
}

/* The rows past a block's middle are folded again for each block, so leave as few as may be. */
static int64_t choose_block(int64_t length, int64_t longest, int64_t unit)
{
    longest = tdb_min(longest, length / 2);
    unit = unit <= longest / 2 ? unit : 1;
    int64_t best = longest / unit * unit;
    for (int64_t block = best; block > longest / 2; block -= unit)
        if (length % block * best < length % best * block)
            best = block;
    return best;
}

/* The rows that a tile needs, whatever lanes it must give up for them. */
static int64_t least_rows(const tdb_running *run, int64_t rows)
{
    return tdb_min(rows, run->fold == TDB_RUN_QUANTILE ? HALOS_IN_TILE * run->length
                                                       : tdb_min(2 * run->length, LEAST_BLOCK));
}

/* Whether tiles would be so narrow that it is quicker to decode each chunk once and keep it. */
static bool cuts_chunks_finely(const tdb_running *run, const tdb_stream *input, int axis)
{
    const int64_t *size = input->chunking.size, rows = input->shape[axis];
    const int64_t lanes =
        tdb_tile_cells(input->rank, input->shape, size) / tdb_min(size[axis], rows);
    const int64_t room = tdb_max(input->plan->most_cells / least_rows(run, rows), 1);
    return input->chunking.strict && lanes / room > MOST_CUTS;
}

static void choose_tile(tdb_rolling_stream *s)
{
    const tdb_plan *plan = s->along.base.plan;
    const int axis = s->along.axis;
    const bool ranks = s->run.fold == TDB_RUN_QUANTILE;
    const int64_t length = s->run.length, unit = s->along.tile[axis];
    const int64_t rows = s->along.base.inputs[0]->shape[axis], all = rows + s->along.phase[axis];
    /* States are large, and leave room for the tile along the next axis. */
    const int64_t cells = plan->most_cells / (s->run.to == TDB_ROW_STATES ? 16
                                              : s->has_planes             ? 4
                                                                          : 1);
    widen(s, tdb_min(ENOUGH_LANES, plan->tile_cells / tdb_min(unit, rows)));
    narrow(s, cells / least_rows(&s->run, rows));
    const int64_t lanes = lanes_in_tile(s), longest = tdb_max(cells / lanes, 1);
    const int64_t limit = tdb_min(longest, LONGEST_BLOCK);

    /* Across the first axis, a halo of any length decodes whole chunks. */
    int64_t wanted = HALOS_IN_TILE * (axis > s->has_planes ? tdb_max(length, unit) : length);
    s->block = length;
    if (!ranks && length > limit - limit / 4 && rows > 2 * limit) {
        wanted = s->block = choose_block(length, limit, unit);
        s->spanned = (length / s->block - 1) * s->block;
        wanted *= tdb_max(plan->tile_cells / lanes / s->block, 1);
    } else {
        wanted = tdb_max(wanted, plan->tile_cells / lanes);
    }
    if (lanes < TDB_FEW_LANES)
        wanted = tdb_max(wanted, BLOCKS_IN_THIN_TILE * s->block);
    const bool whole = all <= longest && all <= 2 * wanted;
    s->along.tile[axis] =
        unit * (whole ? tdb_ceil_div(all, unit)
                      : tdb_min(tdb_ceil_div(wanted, unit), tdb_max(longest / unit, 1)));
    widen(s, plan->tile_cells / tdb_min(s->along.tile[axis], rows));
}

static int64_t memory_of(const tdb_rolling_stream *s)
{
    const tdb_stream *stream = &s->along.base, *input = stream->inputs[0];
    const int axis = s->along.axis;
    const int64_t lanes = lanes_in_tile(s), rows = tdb_min(s->along.tile[axis], input->shape[axis]);
    const int64_t read =
        s->spanned ? 2 * (rows + s->block) : tdb_min(rows + s->run.length, input->shape[axis]);
    int64_t size[TDB_MAX_RANK];
    tdb_stream_tile(input, size);
    return lanes * read * (int64_t)input->size * (s->has_planes ? input->shape[0] : 1) +
           tdb_max(tdb_stream_memory(input, tdb_tile_cells(input->rank, input->shape, size)),
                   tdb_slide_memory(&s->run, s->block, rows, lanes));
}

void tdb_rolling_reach(const tdb_expr *node, const tdb_region *region, int64_t *first, int64_t *end)
{
    const tdb_rolling_spec *spec = node->extra;
    tdb_region_span(region, spec->axis, first, end);
    *first = tdb_max(*first - spec->before, 0);
    *end += tdb_min(spec->run.length - 1 - spec->before, node->shape[spec->axis] - *end);
}

tdb_status tdb_rolling_run(tdb_plan *plan, const tdb_expr *node, tdb_running *run)
{
    enum { BYTES_PER_RANKED_CELL = 128, ALWAYS_RANKED = 1 << 16 };
    const tdb_rolling_spec *spec = node->extra;
    *run = spec->run;
    if (run->fold != TDB_RUN_QUANTILE)
        return TDB_OK;
    const int64_t most =
        tdb_min(tdb_max((int64_t)plan->job->memory / BYTES_PER_RANKED_CELL, ALWAYS_RANKED),
                TDB_LONGEST_RANKED);
    if (run->length > most)
        return TDB_FAIL(TDB_ELIMIT,
                        "a rolling quantile keeps its window in memory, and the budget has room "
                        "for %" PRId64 " cells, not %" PRId64,
                        most, run->length);
    tdb_bracket *table = tdb_arena_zero(&plan->arena, (size_t)(run->length + 1) * sizeof *table);
    for (int64_t count = 1; table && count <= run->length; count++)
        table[count] = tdb_bracket_of(spec->method, count, spec->q);
    run->quantiles = table;
    return table ? TDB_OK : TDB_ENOMEM;
}

tdb_status tdb_plan_rolling(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                            tdb_stream **stream)
{
    static const tdb_stream_class class = {"rolling", tdb_along_read, tdb_middles_prepare,
                                           .release = tdb_middles_release,
                                           .footprint = tdb_middles_footprint};
    const tdb_rolling_spec *spec = node->extra;
    const int axis = spec->axis;
    const bool has_planes = spec->run.from == TDB_ROW_STATES || spec->run.to == TDB_ROW_STATES;
    tdb_region inner = *region;
    tdb_stream *input;
    int64_t first, end;
    tdb_rolling_reach(node, region, &first, &end);
    inner.count[0] = has_planes ? node->operands[0]->shape[0] : inner.count[0];
    inner.start[axis] = first;
    inner.count[axis] = end - first;
    inner.step[axis] = 1;
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], &inner, &input));
    if (cuts_chunks_finely(&spec->run, input, axis))
        TDB_TRY(tdb_materialize(&input));
    tdb_rolling_stream *s = tdb_along_create(&class, sizeof *s, node, region, axis, first, input);
    if (!s)
        return TDB_ENOMEM;
    TDB_TRY(tdb_rolling_run(plan, node, &s->run));
    s->along.compute = compute;
    s->before = spec->before;
    if ((s->has_planes = has_planes)) {
        s->along.tile[0] = node->shape[0];
        s->along.phase[0] = 0;
    }
    choose_tile(s);
    /* Blocks that have middles go with the tiles. Others go with the node, whatever its region. */
    s->origin = -s->before - (s->spanned ? s->along.phase[axis] : first) % s->block;
    tdb_middles_plan(s);
    tdb_along_declare(&s->along);
    *stream = &s->along.base;
    (*stream)->own_bytes = memory_of(s);
    (*stream)->rereads = s->spanned ? 2 : 0;
    (*stream)->has_halo =
        s->run.length > 1 && s->along.tile[axis] < input->shape[axis] + s->along.phase[axis];
    return TDB_OK;
}
