/* Boxes of a dense matrix that are large enough for BLAS, gathered from its tiles. */
#include "ops/algebra/loops.h"
#include "ops/algebra/matrix.h"
#include "ops/walk.h"

static int64_t columns_of(const tdb_stream *cells, const int64_t *size)
{
    return tdb_tile_cells(cells->rank - 1, cells->shape + 1, size + 1);
}

/* Earlier axes go first, since a chunk's segments decode on their own. */
static void halve_columns(int rank, int64_t *size)
{
    int axis = 1;
    while (axis + 1 < rank && size[axis] == 1)
        axis++;
    size[axis] = tdb_ceil_div(size[axis], 2);
}

void tdb_matrix_cut(const tdb_matrix *matrix, int64_t rows, int64_t columns, int64_t most_cells,
                    tdb_tiling *panels)
{
    const tdb_stream *cells = matrix->cells;
    const int rank = cells->rank;
    const bool all_rows = rows >= matrix->rows, all_columns = columns >= matrix->columns;
    int64_t size[TDB_MAX_RANK], phase[TDB_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        size[axis] =
            (axis ? all_columns : all_rows) ? cells->shape[axis] : cells->chunking.size[axis];
    tdb_tile_grow(rank - 1, cells->shape + 1, tdb_all_axes(rank - 1), columns, size + 1);
    size[0] *= tdb_max(rows / size[0], 1);
    for (int axis = 0; axis < rank; axis++)
        size[axis] = tdb_min(size[axis], cells->shape[axis]);
    while (tdb_tile_cells(rank, cells->shape, size) > most_cells) {
        const int64_t height = all_rows ? 1 : size[0],
                      width = all_columns ? 1 : columns_of(cells, size);
        /* Rows that are whole chunks are cheap to give up, while enough of them are left. */
        const bool spare_rows = height >= 2 * tdb_max(cells->chunking.size[0], 16);
        if (height == 1 && width == 1)
            break;
        if (spare_rows || height > width)
            size[0] = tdb_ceil_div(size[0], 2);
        else
            halve_columns(rank, size);
    }
    for (int axis = 0; axis < rank; axis++)
        phase[axis] =
            size[axis] < cells->shape[axis] ? cells->chunking.phase[axis] % size[axis] : 0;
    tdb_box whole;
    tdb_box_whole(&whole, rank, cells->shape);
    tdb_tiling_init(panels, &whole, size, phase);
}

static int64_t tile_memory(const tdb_stream *cells)
{
    int64_t size[TDB_MAX_RANK];
    tdb_stream_tile(cells, size);
    return tdb_stream_memory(cells, tdb_tile_cells(cells->rank, cells->shape, size));
}

int64_t tdb_panel_memory(const tdb_matrix *matrix, const tdb_tiling *panels)
{
    const tdb_stream *cells = matrix->cells;
    return tdb_tile_cells(cells->rank, cells->shape, panels->size) * (matrix->single ? 4 : 8) +
           tile_memory(cells);
}

typedef struct reading {
    const tdb_matrix *matrix;
    tdb_tiling tiles;
    tdb_window out;
} reading;

static tdb_status read_tile(void *context, int64_t index)
{
    const reading *r = context;
    const tdb_matrix *matrix = r->matrix;
    const tdb_stream *cells = matrix->cells;
    const tdb_algebra_loops *loops = TDB_ISA_PICK(tdb_algebra_kernels);
    tdb_shift_kernel *kernel = matrix->single                ? loops->shift_floats
                               : cells->dtype == TDB_FLOAT32 ? loops->shift_and_widen
                                                             : loops->shift_doubles;
    const int last = cells->rank - 1;
    tdb_box tile;
    tdb_window from, to;
    tdb_tiling_tile(&r->tiles, index, &tile, &r->out, &to);
    TDB_TRY(tdb_stream_fetch(cells, &tile, &from.data));
    tdb_shifting run = {(size_t)tile.count[0], (size_t)tile.count[last],
                        (size_t)tdb_cells(last, tile.count + 1),
                        (size_t)tdb_cells(last, r->tiles.region.count + 1)};
    int64_t at[TDB_MAX_RANK] = {0};
    do {
        int64_t column = 0;
        for (int axis = 1; axis <= last; axis++)
            column = column * cells->shape[axis] + tile.start[axis] + at[axis];
        run.shift = matrix->shift + column;
        run.weight = matrix->weight + column;
        kernel(&run, tdb_window_at(&to, last, at), from.data);
        from.data += run.columns * cells->size;
    } while (tdb_next_cell(last - 1, tile.count + 1, at + 1));
    return TDB_OK;
}

tdb_status tdb_panel_read(const tdb_matrix *matrix, const tdb_box *box, void *out)
{
    reading r = {matrix};
    tdb_stream_tiling(matrix->cells, box, &r.tiles);
    tdb_window_packed(&r.out, out, box->rank, box->count, matrix->single ? 4 : 8);
    return tdb_job_run(tdb_matrix_job(matrix),
                       &(tdb_tasks){read_tile, &r, r.tiles.grid.pieces, "computing", 0,
                                    tile_memory(matrix->cells)});
}
