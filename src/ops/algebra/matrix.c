#include "ops/algebra/matrix.h"

#include <math.h>

#include "ops/product/blas.h"
#include "ops/product/sparse.h"

static tdb_expr *for_each_column(const tdb_shifted *matrix, double value)
{
    return tdb_broadcast_to(tdb_number(matrix->x->txn, TDB_FLOAT64, value), 1, &matrix->columns);
}

/* A cube that was flattened for the purpose is better read in its own chunks. */
static tdb_expr *unflattened(tdb_expr *x)
{
    while (x->kind == TDB_NODE_RESHAPE && x->operands[0]->rank >= 2 &&
           x->operands[0]->shape[0] == x->shape[0])
        x = x->operands[0];
    return x;
}

tdb_shifted tdb_as_it_is(tdb_expr *x)
{
    tdb_shifted matrix = {x, .rows = x->shape[0], .columns = tdb_cells(x->rank - 1, x->shape + 1)};
    matrix.shift = for_each_column(&matrix, 0);
    matrix.weight = for_each_column(&matrix, 1);
    const bool narrow = tdb_working_dtype(x->dtype) == TDB_FLOAT32;
    if (tdb_has_zero_fill(x))
        matrix.x = tdb_reshape(x, 2, (int64_t[]){matrix.rows, matrix.columns});
    else
        matrix.x = tdb_cast(tdb_todense(unflattened(x)), narrow ? TDB_FLOAT32 : TDB_FLOAT64);
    return matrix;
}

static tdb_expr *of_columns(const char *reduction, tdb_expr *x, tdb_reduction how)
{
    how.count = 1;
    how.axes = (const int[]){0};
    tdb_expr *values = tdb_reduce(reduction, x, &how);
    values = tdb_cast(tdb_flatten(tdb_todense(values)), TDB_FLOAT64);
    return tdb_with_dims(values, 1, (const char *[]){NULL});
}

/* Only a column that stays on one side of zero can have a mean that is large beside its spread. It
 * has an entry in each row, so shifting it makes nothing dense. */
static tdb_expr *shift_of_entries(tdb_expr *x)
{
    tdb_expr *least = of_columns("nanmin", x, (tdb_reduction){0}),
             *most = of_columns("nanmax", x, (tdb_reduction){0});
    tdb_expr *zero = tdb_float(x->txn, 0);
    return TDB_DO(add, TDB_DO(maximum, least, zero), TDB_DO(minimum, most, zero));
}

tdb_shifted tdb_shifted_by(tdb_expr *x, int64_t rows)
{
    if (x->fill && !tdb_has_zero_fill(x)) {
        tdb_expr *moved = TDB_DO(subtract, tdb_cast(x, TDB_FLOAT64), x->fill);
        x = tdb_has_zero_fill(moved) ? moved : x;
    }
    tdb_shifted matrix = tdb_as_it_is(x);
    if (tdb_failed(matrix.x))
        return matrix;
    matrix.shift = matrix.x->fill
                       ? shift_of_entries(matrix.x)
                       : of_columns("mean", tdb_narrow(matrix.x, 0, 0, tdb_min(rows, matrix.rows)),
                                    (tdb_reduction){.dtype = TDB_FLOAT64});
    return matrix;
}

static tdb_status plan_held(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                            tdb_stream **stream)
{
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], region, stream));
    return tdb_materialize(stream);
}

void tdb_hold_cells(tdb_shifted *matrix)
{
    static const tdb_operator runner = {"hold", plan_held};
    tdb_expr *x = matrix->x;
    const tdb_expr model = {
        .dtype = x->dtype, .rank = x->rank, .shape = x->shape, .count = 1, .operands = &x};
    matrix->x = tdb_operator_node(&runner, model, NULL, 0);
}

static bool is_uniform(const tdb_expr *vector)
{
    return tdb_view_base(vector)->kind == TDB_NODE_CONSTANT;
}

static tdb_expr *entries_as_read(const tdb_shifted *matrix)
{
    tdb_expr *x = tdb_cast(matrix->x, TDB_FLOAT64), *zero = tdb_float(matrix->x->txn, 0);
    if (is_uniform(matrix->shift))
        return x;
    tdb_expr *moved = TDB_DO(subtract, x, matrix->shift);
    if (!is_uniform(matrix->weight))
        moved = TDB_DO(multiply, moved, matrix->weight);
    tdb_expr *counts = TDB_DO(logical_and, TDB_DO(not_equal, x, zero),
                              TDB_DO1(logical_not, TDB_DO1(isnan, matrix->shift)));
    return tdb_where(counts, moved, zero);
}

tdb_expr *tdb_matrix_cells(const tdb_shifted *matrix)
{
    tdb_expr *x = matrix->x;
    TDB_PASS(x);
    if (x->fill)
        return entries_as_read(matrix);
    return TDB_DO(subtract, tdb_reshape(x, 2, (int64_t[]){matrix->rows, matrix->columns}),
                  matrix->shift);
}

/* The digits of float32 fit float64 twice over. Those of other dtypes need the shift. */
tdb_expr *tdb_column_variances(const tdb_shifted *matrix)
{
    tdb_expr *x = matrix->x;
    if (x->dtype != TDB_FLOAT32) {
        int64_t shape[TDB_MAX_RANK] = {1};
        memcpy(shape + 1, x->shape + 1, (size_t)(x->rank - 1) * sizeof *shape);
        x = x->fill ? entries_as_read(matrix)
                    : TDB_DO(subtract, x, tdb_reshape(matrix->shift, x->rank, shape));
    }
    return of_columns("var", x, (tdb_reduction){.dtype = TDB_FLOAT64, .ddof = 1});
}

tdb_expr *tdb_matrix_node(const tdb_operator *runner, const tdb_shifted *matrix, tdb_expr *other,
                          int64_t rows, int64_t columns, const void *parameters, size_t size)
{
    TDB_PASS(matrix->x);
    TDB_PASS(matrix->shift);
    TDB_PASS(matrix->weight);
    tdb_expr *operands[4] = {matrix->x, matrix->shift, matrix->weight};
    int count = 3;
    if (matrix->x->fill) {
        operands[0] = entries_as_read(matrix);
        count = 1;
    }
    if (other)
        operands[count++] = other;
    const tdb_expr model = {.dtype = TDB_FLOAT64,
                            .rank = 2,
                            .shape = (int64_t[]){rows, columns},
                            .count = count,
                            .operands = operands};
    return tdb_operator_node(runner, model, parameters, size);
}

tdb_status tdb_plan_matrix_node(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                const tdb_stream_class *class, tdb_stream **stream)
{
    tdb_region whole;
    tdb_region_whole(&whole, node->rank, node->shape);
    if (!tdb_region_equal(region, &whole)) {
        TDB_TRY(tdb_plan_stream(plan, node, NULL, stream));
        return tdb_materialize_part(region, stream);
    }
    tdb_stream *inputs[4];
    tdb_entry_stream *entries;
    const bool sparse = node->operands[0]->fill;
    TDB_TRY(sparse ? tdb_plan_entries(plan, node->operands[0], NULL, &entries)
                   : tdb_plan_stream(plan, node->operands[0], NULL, &inputs[0]));
    if (sparse)
        inputs[0] = &entries->base;
    for (int i = 1; i < node->count; i++)
        TDB_TRY(node->operands[i]->rank == 1
                    ? tdb_plan_packed(plan, node->operands[i], NULL, &inputs[i])
                    : tdb_plan_stream(plan, node->operands[i], NULL, &inputs[i]));
    tdb_eager_stream *eager =
        tdb_stream_create(plan, class, sizeof *eager, node, node->shape, node->count, inputs);
    if (!eager)
        return TDB_ENOMEM;
    tdb_eager_declare(eager);
    tdb_eager_favour_lines(eager);
    *stream = &eager->base;
    return TDB_OK;
}

tdb_status tdb_matrix_node_start(tdb_stream *stream, tdb_sheet *result)
{
    tdb_eager_stream *eager = (tdb_eager_stream *)stream;
    bool usable;
    TDB_TRY(tdb_blas_prepare(stream->plan->job->threads, &usable));
    if (!usable)
        return TDB_FAIL(TDB_ENOMEM, "this needs OpenBLAS, and the limit on address space leaves it "
                                    "no room; raise ulimit -v");
    TDB_TRY(tdb_eager_allocate(eager));
    *result = tdb_sheet_of(eager->window.data, stream->shape[0], stream->shape[1]);
    return TDB_OK;
}

void tdb_matrix_node_release(tdb_stream *stream)
{
    tdb_blas_trim();
    tdb_eager_release(stream);
}

tdb_matrix tdb_matrix_of(const tdb_stream *stream)
{
    const tdb_stream *cells = stream->inputs[0];
    tdb_matrix matrix = {cells, .rows = cells->shape[0],
                         .columns = tdb_cells(cells->rank - 1, cells->shape + 1)};
    if (!tdb_stream_is_sparse(cells)) {
        matrix.shift = (const double *)stream->inputs[1]->memory->data;
        matrix.weight = (const double *)stream->inputs[2]->memory->data;
    }
    return matrix;
}
