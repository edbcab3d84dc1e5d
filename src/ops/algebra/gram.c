/* Gram matrices. A small one has a copy for each task, which takes its own panels of a dense
 * operand. A large one is single: all threads read a panel, and then share its blocks. */
#include "ops/algebra/matrix.h"
#include "ops/product/blas.h"

enum { LEAST_COPIES = 16, MOST_COPIES = 64, LONGEST_SIDE = UINT16_MAX };

/* The parameters of a node. */
typedef struct pairing {
    bool of_rows, centred;
} pairing;

typedef struct gram {
    tdb_matrix matrix;
    bool of_rows;
    int64_t side, copies;
    tdb_tiling panels;
    int64_t panel_cells;
    tdb_sheet result;
    double *room; /* for the copies, or for the one panel */
} gram;

static void lay_out(const tdb_matrix *matrix, bool of_rows, gram *g)
{
    const int64_t side = of_rows ? matrix->rows : matrix->columns,
                  room = tdb_job_share(tdb_matrix_job(matrix), TDB_SHARE_BLOCK) / 2;
    *g = (gram){*matrix, of_rows, side};
    g->matrix.single = false;
    g->copies = tdb_min(room / ((side + 1) * side * (int64_t)sizeof(double)), MOST_COPIES);
    const bool small = g->copies >= LEAST_COPIES;
    const int64_t depth = tdb_max(matrix->cells->plan->tile_cells / side, small ? 256 : 1024);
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

static tdb_status add_dense(const tdb_matrix *matrix, bool of_rows, tdb_sheet result)
{
    gram g;
    tdb_spill room;
    lay_out(matrix, of_rows, &g);
    TDB_TRY(tdb_spill_create(tdb_matrix_job(matrix), room_of(&g), &room));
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

static void centre_column_pairs(tdb_sheet pairs, const double *restrict sums, double rows)
{
    for (int64_t i = 0; i < pairs.rows; i++) {
        double *restrict row = tdb_sheet_cell(pairs, i, 0);
        for (int64_t j = 0; j < pairs.columns; j++)
            row[j] -= sums[i] * sums[j] / rows;
    }
}

static void centre_row_pairs(tdb_sheet pairs, double *restrict means)
{
    const int64_t side = pairs.rows;
    double total = 0;
    memset(means, 0, (size_t)side * sizeof *means);
    for (int64_t i = 0; i < side; i++)
        for (int64_t j = 0; j < side; j++)
            means[j] += pairs.at[i * side + j];
    for (int64_t j = 0; j < side; j++)
        total += means[j] /= (double)side;
    const double mean = total / (double)side;
    for (int64_t i = 0; i < side; i++)
        for (int64_t j = 0; j < side; j++)
            pairs.at[i * side + j] += mean - (means[i] + means[j]);
}

tdb_status tdb_form_gram(const tdb_matrix *matrix, bool of_rows, tdb_sheet result)
{
    const tdb_sheet pairs = tdb_sheet_rows(result, 0, result.columns);
    double *sums = tdb_sheet_cell(result, pairs.rows, 0);
    memset(result.at, 0, (size_t)(result.rows * result.columns) * sizeof *result.at);
    TDB_TRY(tdb_stream_is_sparse(matrix->cells)
                ? tdb_add_sparse_gram((const tdb_entry_stream *)matrix->cells, result)
                : add_dense(matrix, of_rows, result));
    mirror(pairs);
    if (matrix->centred && of_rows)
        centre_row_pairs(pairs, sums);
    else if (matrix->centred)
        centre_column_pairs(pairs, sums, (double)matrix->rows);
    return TDB_OK;
}

tdb_footprint tdb_gram_footprint(const tdb_matrix *matrix, bool of_rows)
{
    if (tdb_stream_is_sparse(matrix->cells))
        return tdb_sparse_gram_footprint((const tdb_entry_stream *)matrix->cells);
    gram g;
    lay_out(matrix, of_rows, &g);
    return (tdb_footprint){.transient = room_of(&g)};
}

static tdb_status compute(tdb_stream *stream)
{
    const pairing *how = stream->node->extra;
    tdb_matrix matrix = tdb_matrix_of(stream);
    tdb_sheet result;
    matrix.centred = how->centred;
    TDB_TRY(tdb_matrix_node_start(stream, &result));
    return tdb_form_gram(&matrix, how->of_rows, result);
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const pairing *how = stream->node->extra;
    const tdb_matrix matrix = tdb_matrix_of(stream);
    tdb_footprint own = tdb_gram_footprint(&matrix, how->of_rows);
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

tdb_expr *tdb_gram(const tdb_shifted *matrix, bool of_rows, bool centred)
{
    static const tdb_operator runner = {"gram matrix", plan_gram};
    TDB_PASS(matrix->x);
    const int64_t side = of_rows ? matrix->rows : matrix->columns;
    if (side > LONGEST_SIDE)
        return TDB_REFUSE(matrix->x->txn, TDB_ELIMIT,
                          "%lld variables make too large a matrix; the limit is %d",
                          (long long)side, LONGEST_SIDE);
    const pairing how = {of_rows, centred};
    tdb_expr *node = tdb_matrix_node(&runner, matrix, NULL, side + 1, side, &how, sizeof how);
    if (!tdb_failed(node) && matrix->x->fill && of_rows) {
        /* Entries pair up within a row, so these are sorted by column first. */
        tdb_expr *turned = tdb_transpose(node->operands[0], 0, NULL);
        TDB_PASS(turned);
        const tdb_shifted plain = tdb_as_it_is(turned);
        node = tdb_matrix_node(&runner, &plain, NULL, side + 1, side, &how, sizeof how);
    }
    return tdb_narrow(node, 0, 0, side);
}
