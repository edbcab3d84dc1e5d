/* Gram matrices. A small one has a copy for each task, which takes its own panels of a dense
 * operand. A large one is single: all threads read a panel, and then share its blocks. */
#include "ops/algebra/matrix.h"
#include "ops/product/blas.h"

enum { LEAST_COPIES = 16, MOST_COPIES = 64, LONGEST_SIDE = UINT16_MAX };

typedef struct gram {
    tdb_matrix matrix;
    bool of_rows;
    int64_t side, copies;
    tdb_tiling panels;
    int64_t panel_cells;
    tdb_sheet result;
    double *room; /* for the copies, or for the one panel */
} gram;

static void lay_out(const tdb_stream *stream, gram *g)
{
    const int64_t side = stream->shape[1],
                  room = tdb_job_share(stream->plan->job, TDB_SHARE_BLOCK) / 2;
    *g = (gram){tdb_matrix_of(stream), *(const bool *)stream->node->extra, side};
    g->copies = tdb_min(room / tdb_stream_bytes(stream), MOST_COPIES);
    const bool small = g->copies >= LEAST_COPIES;
    const int64_t depth = tdb_max(stream->plan->tile_cells / side, small ? 256 : 1024);
    /* One less than all, so that the long side may be cut. */
    const int64_t length = tdb_max((g->of_rows ? g->matrix.columns : g->matrix.rows) - 1, 1);
    tdb_matrix_cut(&g->matrix, g->of_rows ? side : tdb_min(depth, length),
                   g->of_rows ? tdb_min(depth, length) : side, room / (int64_t)sizeof(double),
                   &g->panels);
    g->panel_cells = tdb_cells(g->matrix.cells->rank, g->panels.size);
    g->copies = small ? tdb_min(g->copies, g->panels.grid.pieces) : 0;
}

static int64_t room_of(const gram *g)
{
    return (g->copies ? g->copies * (g->side + 1) * g->side : g->panel_cells) *
           (int64_t)sizeof(double);
}

typedef struct update {
    tdb_sheet panel, sums; /* the pairs are those of the panel's columns */
    int64_t block, blocks;
} update;

static tdb_status update_block(void *context, int64_t index)
{
    const update *u = context;
    const int64_t i = index / u->blocks * u->block, j = index % u->blocks * u->block;
    const tdb_sheet p = u->panel;
    const tdb_product product = {tdb_min(u->block, p.columns - i),
                                 tdb_min(u->block, p.columns - j),
                                 p.rows,
                                 p.column,
                                 p.row,
                                 p.row,
                                 p.column,
                                 u->sums.row,
                                 true};
    if (i < j)
        tdb_gemm(&product, TDB_FLOAT64, tdb_sheet_cell(u->sums, i, j), tdb_sheet_cell(p, 0, i),
                 tdb_sheet_cell(p, 0, j));
    if (i != j)
        return TDB_OK;
    tdb_syrk(&product, tdb_sheet_cell(u->sums, i, i), tdb_sheet_cell(p, 0, i));
    double *ones = tdb_scratch((size_t)p.rows * sizeof *ones);
    if (!ones)
        return TDB_ENOMEM;
    tdb_fill_flat((size_t)p.rows, sizeof *ones, ones, &(double){1});
    tdb_gemm(
        &(tdb_product){1, product.columns, p.rows, p.rows, 1, p.row, p.column, u->sums.row, true},
        TDB_FLOAT64, tdb_sheet_cell(u->sums, p.columns, i), ones, tdb_sheet_cell(p, 0, i));
    return TDB_OK;
}

static tdb_status add_panel(const gram *g, int64_t index, double *values, tdb_sheet sums)
{
    enum { LEAST_BLOCK = 64, MOST_BLOCK = 512, BLOCKS = 6 };
    tdb_box box;
    tdb_tiling_tile(&g->panels, index, &box, NULL, NULL);
    TDB_TRY(tdb_panel_read(&g->matrix, &box, values));
    update u = {tdb_sheet_of(values, box.count[0], tdb_cells(box.rank - 1, box.count + 1)), sums};
    u.panel = g->of_rows ? tdb_sheet_turned(u.panel) : u.panel;
    u.block = g->copies
                  ? g->side
                  : tdb_min(tdb_ceil_div(g->side, BLOCKS * LEAST_BLOCK) * LEAST_BLOCK, MOST_BLOCK);
    u.blocks = tdb_ceil_div(g->side, u.block);
    return tdb_job_run(tdb_matrix_job(&g->matrix),
                       &(tdb_tasks){update_block, &u, u.blocks * u.blocks, "multiplying",
                                    tdb_stream_bytes(g->matrix.cells) / g->panels.grid.pieces});
}

static tdb_status fill_copy(void *context, int64_t index)
{
    const gram *g = context;
    const int64_t cells = (g->side + 1) * g->side, panels = g->panels.grid.pieces;
    const tdb_sheet copy = tdb_sheet_of(g->room + index * cells, g->side + 1, g->side);
    double *values = tdb_scratch((size_t)g->panel_cells * sizeof *values);
    if (!values)
        return TDB_ENOMEM;
    memset(copy.at, 0, (size_t)cells * sizeof *copy.at);
    for (int64_t panel = panels * index / g->copies; panel < panels * (index + 1) / g->copies;
         panel++)
        TDB_TRY(add_panel(g, panel, values, copy));
    return TDB_OK;
}

static tdb_status add_through_copies(gram *g)
{
    TDB_TRY(tdb_job_run(tdb_matrix_job(&g->matrix),
                        &(tdb_tasks){fill_copy, g, g->copies, "multiplying",
                                     tdb_stream_bytes(g->matrix.cells),
                                     tdb_panel_memory(&g->matrix, &g->panels)}));
    const int64_t cells = (g->side + 1) * g->side;
    for (int64_t copy = 0; copy < g->copies; copy++)
        for (int64_t i = 0; i < cells; i++)
            g->result.at[i] += g->room[copy * cells + i];
    return TDB_OK;
}

static tdb_status add_directly(const gram *g)
{
    tdb_job *job = tdb_matrix_job(&g->matrix);
    tdb_status status = TDB_OK;
    for (int64_t panel = 0; !status && panel < g->panels.grid.pieces; panel++) {
        tdb_job_round(job, panel, g->panels.grid.pieces);
        status = add_panel(g, panel, g->room, g->result);
    }
    tdb_job_round(job, 0, 1);
    return status;
}

static tdb_status add_dense(const tdb_stream *stream, tdb_sheet result)
{
    gram g;
    tdb_spill room;
    lay_out(stream, &g);
    TDB_TRY(tdb_spill_create(stream->plan->job, room_of(&g), &room));
    g.room = (double *)room.data;
    g.result = result;
    const tdb_status status = g.copies ? add_through_copies(&g) : add_directly(&g);
    tdb_spill_free(&room);
    return status;
}

static void mirror(tdb_sheet p)
{
    enum { BAND = 16 };
    for (int64_t first = 0; first < p.columns; first += BAND)
        for (int64_t j = 0; j < tdb_min(first + BAND, p.columns); j++)
            for (int64_t i = tdb_max(first, j + 1); i < tdb_min(first + BAND, p.columns); i++)
                *tdb_sheet_cell(p, i, j) = *tdb_sheet_cell(p, j, i);
}

static tdb_status compute(tdb_stream *stream)
{
    tdb_sheet result;
    TDB_TRY(tdb_matrix_node_start(stream, &result));
    memset(result.at, 0, (size_t)tdb_stream_bytes(stream));
    TDB_TRY(tdb_stream_is_sparse(stream->inputs[0])
                ? tdb_add_sparse_gram(tdb_entry_input(stream, 0), result)
                : add_dense(stream, result));
    mirror(result);
    return TDB_OK;
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    tdb_footprint own = {0};
    if (tdb_stream_is_sparse(stream->inputs[0])) {
        own = tdb_sparse_gram_footprint(tdb_entry_input(stream, 0));
    } else {
        gram g;
        lay_out(stream, &g);
        own.transient = room_of(&g);
    }
    own.kept = tdb_stream_bytes(stream);
    return own;
}

static tdb_status plan_gram(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                            tdb_stream **stream)
{
    static const tdb_stream_class class = {"gram matrix", tdb_eager_read, compute,
                                           .release = tdb_matrix_node_release,
                                           .footprint = footprint};
    return tdb_plan_matrix_node(plan, node, region, &class, stream);
}

tdb_expr *tdb_gram(const tdb_shifted *matrix, bool of_rows)
{
    static const tdb_operator runner = {"gram matrix", plan_gram};
    TDB_PASS(matrix->x);
    const int64_t side = of_rows ? matrix->rows : matrix->columns;
    if (side > LONGEST_SIDE)
        return TDB_REFUSE(matrix->x->txn, TDB_ELIMIT,
                          "%lld variables make too large a matrix; the limit is %d",
                          (long long)side, LONGEST_SIDE);
    tdb_expr *node =
        tdb_matrix_node(&runner, matrix, NULL, side + 1, side, &of_rows, sizeof of_rows);
    if (tdb_failed(node) || !matrix->x->fill || !of_rows)
        return node;
    /* Entries pair up within a row, so these are sorted by column first. */
    tdb_expr *turned = tdb_transpose(node->operands[0], 0, NULL);
    TDB_PASS(turned);
    const tdb_shifted plain = tdb_as_it_is(turned);
    return tdb_gram(&plain, false);
}

static tdb_expr *as_column(tdb_expr *row)
{
    return tdb_transpose(row, 0, NULL);
}

tdb_expr *tdb_centred_gram(const tdb_shifted *matrix, bool of_rows)
{
    tdb_expr *all = tdb_gram(matrix, of_rows);
    TDB_PASS(all);
    const int64_t side = all->shape[1];
    tdb_expr *pairs = tdb_narrow(all, 0, 0, side), *sums = tdb_narrow(all, 0, side, 1);
    if (!of_rows)
        return TDB_DO(subtract, pairs,
                      TDB_DO(divide, TDB_DO(multiply, as_column(sums), sums),
                             tdb_float(all->txn, (double)matrix->rows)));
    tdb_expr *means = tdb_reduce("mean", pairs, &(tdb_reduction){1, (int[]){0}, .keepdims = true});
    return TDB_DO(add, TDB_DO(subtract, pairs, TDB_DO(add, as_column(means), means)),
                  tdb_reduce("mean", means, NULL));
}
