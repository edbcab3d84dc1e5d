/* Unlike other tiles, these depend on the number of threads: each thread must have some, and its
 * share of the budget must hold one. Tiles that suited the most threads would make a few read their
 * operands many times over. BLAS rounds a cell by the tile's shape and its place there, so the last
 * bits of a product follow the threads, and would even if the depth were cut the same for all. */
#include "ops/product/panels.h"

#include <math.h>

enum {
    LONGEST_SIDE = 2048, /* of a tile: reading the operands then costs a few percent */
    FAIR_SIDE = 256,     /* at which BLAS comes near its full speed */
    THIN = 32,           /* a product with a length under this is bound by memory */
    COSTLY = 4           /* the weight of an operand that is not worth computing twice */
};

int64_t tdb_panels_tile_cells(const tdb_panels *p)
{
    return tdb_tile_cells(p->rank, p->shape, p->size);
}

int64_t tdb_panel_cells(const tdb_panels *p, int side, const tdb_stream *operand)
{
    int64_t cells = 1;
    for (int axis = 0; axis < p->rank; axis++)
        cells = tdb_times(cells, tdb_min(operand->shape[axis], p->size[p->axis_of[side][axis]]));
    return cells;
}

static int64_t largest_block(const tdb_panels *p, tdb_stream *const *operands)
{
    return tdb_max(tdb_panels_tile_cells(p),
                   tdb_max(tdb_panel_cells(p, 0, operands[0]), tdb_panel_cells(p, 1, operands[1])));
}

static void follow_chunks(tdb_panels *p, tdb_stream *const *operands)
{
    for (int axis = 0; axis <= p->rank; axis++) {
        p->size[axis] = 1;
        p->phase[axis] = 0;
    }
    for (int side = 0; side < 2; side++) {
        const tdb_chunking *chunking = &operands[side]->chunking;
        for (int axis = 0; chunking->strict && axis < p->rank; axis++) {
            int own = p->axis_of[side][axis];
            if (chunking->size[axis] > p->size[own]) {
                p->size[own] = chunking->size[axis];
                p->phase[own] = chunking->phase[axis];
            }
        }
    }
}

/* Lengthen one axis by whole chunks, into even pieces of at most about `wanted`. */
static void widen(tdb_panels *p, int axis, int64_t wanted)
{
    int64_t length = p->shape[axis] + p->phase[axis];
    int64_t even = tdb_ceil_div(length, tdb_ceil_div(length, tdb_max(wanted, 1)));
    p->size[axis] *= tdb_ceil_div(even, p->size[axis]);
}

/* Returns whether the operands' chunkings allow panels that are both efficient and within `most`.
 */
static bool shape_panels(tdb_panels *p, tdb_stream *const *operands, int64_t most)
{
    const tdb_plan *plan = operands[0]->plan;
    const int rows = p->rank - 2, depth = p->rank;
    follow_chunks(p, operands);
    int64_t batch = tdb_tile_cells(rows, p->shape, p->size);
    int64_t share = tdb_cells(p->rank, p->shape) / (2 * plan->job->threads);
    int64_t cells = tdb_min(most, tdb_max(share, FAIR_SIDE * FAIR_SIDE));
    int64_t side = tdb_min((int64_t)sqrt((double)cells / (double)batch), LONGEST_SIDE);
    int64_t affordable = most / batch / tdb_min(p->size[depth], p->shape[depth]);
    bool fair = true;
    for (int i = 0; i < 2; i++) {
        int64_t reuse = tdb_min(p->shape[rows + !i], p->shape[depth]);
        int64_t wanted = tdb_min(tdb_min(side, tdb_times(reuse, THIN)), p->shape[rows + i]);
        widen(p, rows + i, tdb_min(wanted, affordable));
        fair &= wanted <= THIN || 4 * p->size[rows + i] >= wanted;
    }
    if (tdb_min(p->size[rows], p->size[rows + 1]) >= THIN)
        widen(p, depth, tdb_min(2 * FAIR_SIDE, side / 2));
    for (int axis = depth; axis >= 0; axis--)
        while (p->size[axis] < p->shape[axis] + p->phase[axis] &&
               largest_block(p, operands) <= plan->tile_cells / 2)
            p->size[axis] *= 2;

    for (int i = 0; i < 2; i++)
        most =
            tdb_max(most, tdb_tile_cells(p->rank, operands[i]->shape, operands[i]->chunking.size));
    return fair && largest_block(p, operands) <= 2 * most;
}

static bool is_read_again(const tdb_panels *p, int side, const tdb_stream *operand)
{
    bool again = p->size[p->rank - 1 - side] < p->shape[p->rank - 1 - side];
    for (int axis = 0; axis < p->rank - 2; axis++)
        again |= operand->shape[axis] == 1 && p->size[axis] < p->shape[axis];
    return again;
}

static int64_t chunk_depth(const tdb_panels *p, int side, const tdb_stream *operand)
{
    int axis = p->axis_of[side][p->rank - 1] == p->rank ? p->rank - 1 : p->rank - 2;
    return operand->chunking.strict ? operand->chunking.size[axis] : 0;
}

tdb_status tdb_panels_choose(tdb_panels *p, tdb_stream **operands)
{
    const tdb_job *job = operands[0]->plan->job;
    /* A thread holds a tile, what its reader makes of that, and two thinner panels. */
    int64_t room = tdb_job_share(job, TDB_SHARE_WORKERS) / job->threads;
    int64_t most = tdb_min(tdb_max(room / 3 / (int64_t)operands[0]->size, 1024), 1 << 24);
    while (!shape_panels(p, operands, most) &&
           (operands[0]->chunking.strict || operands[1]->chunking.strict))
        TDB_TRY(tdb_materialize(
            &operands[chunk_depth(p, 1, operands[1]) > chunk_depth(p, 0, operands[0])]));
    for (int side = 0; side < 2; side++)
        if (is_read_again(p, side, operands[side]) &&
            (operands[side]->weight >= COSTLY ||
             tdb_stream_bytes(operands[side]) <= tdb_job_share(job, TDB_SHARE_BLOCK) / 2))
            TDB_TRY(tdb_materialize(&operands[side]));
    return TDB_OK;
}
