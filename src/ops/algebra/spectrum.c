#include "ops/algebra/spectrum.h"

#include <math.h>

#include "ops/algebra/eigen.h"

static const tdb_decomposition *how_of(const tdb_stream *stream)
{
    return stream->node->extra;
}

static tdb_matrix matrix_of(const tdb_stream *stream)
{
    tdb_matrix matrix = tdb_matrix_of(stream);
    matrix.centred = how_of(stream)->centred;
    matrix.single = how_of(stream)->single;
    return matrix;
}

static const tdb_stream *last_input(const tdb_stream *stream)
{
    return stream->inputs[stream->count - 1];
}

/* Evaluate the last input into room of its own, with so many doubles to spare. */
static tdb_status read_last_input(const tdb_stream *stream, int64_t spare, tdb_spill *room)
{
    const tdb_stream *input = last_input(stream);
    tdb_window window;
    TDB_TRY(tdb_spill_create(stream->plan->job,
                             tdb_stream_bytes(input) + spare * (int64_t)sizeof(double), room));
    tdb_window_packed(&window, room->data, input->rank, input->shape, input->size);
    return tdb_stream_evaluate(input, NULL, &window);
}

/* How many of the values, from the first on, are over that part of it. */
static int64_t count_in_range(tdb_sheet spectrum, double range)
{
    const tdb_sheet values = tdb_sheet_columns(spectrum, spectrum.columns - 1, 1);
    int64_t count = 0;
    while (count<values.rows && * tdb_sheet_cell(values, count, 0)> range * values.at[0])
        count++;
    return count;
}

/* ---- From a Gram matrix ---- */

/* It is not `solved` if it holds NaN, or its squares have overflowed or may have vanished. */
static tdb_status solve_gram(tdb_job *job, tdb_sheet gram, tdb_sheet spectrum, bool *solved)
{
    const double size = tdb_sheet_max(gram);
    double *values = tdb_sheet_cell(gram, gram.rows, 0);
    if (!(*solved = size > 1e-250 && size < 1e250))
        return TDB_OK;
    TDB_TRY(tdb_largest_eigenpairs(job, gram, values, tdb_sheet_columns(spectrum, 0, gram.rows)));
    for (int64_t i = 0; i < spectrum.rows; i++)
        *tdb_sheet_cell(spectrum, i, gram.rows) = sqrt(fmax(values[i], 0));
    return TDB_OK;
}

/* Makes the Gram matrix in room of its own, with a row to spare. */
typedef tdb_status gram_maker(const tdb_stream *stream, tdb_spill *room);

static int64_t gram_bytes(const tdb_stream *stream)
{
    return stream->shape[1] * (stream->shape[1] - 1) * (int64_t)sizeof(double);
}

/* Values that are too small for the Gram matrix to show are found by iteration. */
static tdb_status decompose_gram(const tdb_stream *stream, gram_maker *make, tdb_sheet spectrum)
{
    const int64_t k = spectrum.rows, side = spectrum.columns - 1;
    tdb_spill room = {0};
    bool solved = false;
    tdb_status status = make(stream, &room);
    if (!status)
        status =
            solve_gram(stream->plan->job, tdb_sheet_of(room.data, side, side), spectrum, &solved);
    tdb_spill_free(&room);
    TDB_TRY(status);
    const int64_t found = solved ? count_in_range(spectrum, TDB_SPECTRUM_RANGE) : 0;
    tdb_matrix matrix = matrix_of(stream);
    matrix.single = false;
    return found == k
               ? TDB_OK
               : tdb_lanczos(&matrix, how_of(stream)->tolerance, spectrum, found, solved ? k : 0);
}

static tdb_status read_gram(const tdb_stream *stream, tdb_spill *room)
{
    return read_last_input(stream, stream->shape[1] - 1, room);
}

static tdb_status decompose_input(tdb_stream *stream)
{
    tdb_sheet spectrum;
    TDB_TRY(tdb_matrix_node_start(stream, &spectrum));
    return decompose_gram(stream, read_gram, spectrum);
}

/* Of a stream that iterates, and at another time holds so many bytes. */
static tdb_footprint footprint_with(const tdb_stream *stream, int64_t bytes)
{
    const tdb_matrix matrix = matrix_of(stream);
    return (tdb_footprint){tdb_stream_bytes(stream),
                           tdb_max(tdb_lanczos_bytes(&matrix, stream->shape[0]), bytes)};
}

static tdb_footprint gram_footprint(const tdb_stream *stream)
{
    return footprint_with(stream, gram_bytes(stream));
}

static tdb_status plan_from_gram(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                 tdb_stream **stream)
{
    static const tdb_stream_class class = {"eigenvectors",
                                           tdb_eager_read,
                                           decompose_input,
                                           .release = tdb_matrix_node_release,
                                           .footprint = gram_footprint,
                                           .gathers = true};
    return tdb_plan_matrix_node(plan, node, region, &class, stream);
}

/* ---- By iteration ---- */

static tdb_status form_gram(const tdb_stream *stream, tdb_spill *room)
{
    const tdb_matrix matrix = matrix_of(stream);
    const int64_t side = stream->shape[1] - 1;
    TDB_TRY(tdb_spill_create(stream->plan->job, gram_bytes(stream), room));
    return tdb_form_gram(&matrix, matrix.rows < matrix.columns,
                         tdb_sheet_of(room->data, side + 1, side));
}

static tdb_status iterate(tdb_stream *stream)
{
    const tdb_decomposition *how = how_of(stream);
    const tdb_matrix matrix = matrix_of(stream);
    tdb_sheet spectrum;
    bool gave_up;
    TDB_TRY(tdb_matrix_node_start(stream, &spectrum));
    TDB_TRY(tdb_lanczos_try(&matrix, how->tolerance, how->trial, spectrum, &gave_up));
    return gave_up ? decompose_gram(stream, form_gram, spectrum) : TDB_OK;
}

static tdb_footprint iteration_footprint(const tdb_stream *stream)
{
    if (!how_of(stream)->trial.steps)
        return footprint_with(stream, 0);
    const tdb_matrix matrix = matrix_of(stream);
    const tdb_footprint forming = tdb_gram_footprint(&matrix, matrix.rows < matrix.columns);
    return footprint_with(stream, gram_bytes(stream) + forming.transient);
}

static tdb_status plan_iteration(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                 tdb_stream **stream)
{
    static const tdb_stream_class class = {
        "iterate, with these reads twice in each step", tdb_eager_read, iterate,
        .release = tdb_matrix_node_release, .footprint = iteration_footprint};
    return tdb_plan_matrix_node(plan, node, region, &class, stream);
}

tdb_expr *tdb_spectrum(const tdb_shifted *matrix, const tdb_decomposition *how, int64_t k,
                       tdb_expr *gram)
{
    static const tdb_operator from_gram = {"eigenvectors", plan_from_gram},
                              by_iteration = {"iterate", plan_iteration};
    return tdb_matrix_node(gram ? &from_gram : &by_iteration, matrix, gram, k,
                           tdb_min(matrix->rows, matrix->columns) + 1, how, sizeof *how);
}

/* ---- The longer side ---- */

/* Dividing by a small value magnifies errors, and a zero one leaves its vector open. So those
 * vectors are made orthonormal afterwards. */
static tdb_status project(const tdb_stream *stream, tdb_sheet spectrum, tdb_sheet out)
{
    const int64_t k = spectrum.rows, side = spectrum.columns - 1;
    const tdb_sheet in = tdb_sheet_of(tdb_sheet_cell(spectrum, k, 0), side, k);
    tdb_matrix matrix = matrix_of(stream);
    matrix.single &= count_in_range(spectrum, TDB_SINGLE_SPECTRUM_RANGE) == k;
    tdb_sheet_copy(in, tdb_sheet_turned(tdb_sheet_columns(spectrum, 0, side)));
    TDB_TRY(tdb_matrix_multiply(&matrix, matrix.rows < matrix.columns, in, out));
    double *values = in.at;
    for (int64_t j = 0; j < k; j++)
        values[j] = *tdb_sheet_cell(spectrum, j, side) > 0 ? *tdb_sheet_cell(spectrum, j, side)
                                                           : (double)INFINITY;
    for (int64_t i = 0; i < out.rows; i++)
        for (int64_t j = 0; j < k; j++)
            out.at[i * k + j] /= values[j];
    return tdb_orthonormalize(stream->plan->job, tdb_sheet_turned(out),
                              count_in_range(spectrum, TDB_SPECTRUM_RANGE));
}

static tdb_status find_long_vectors(tdb_stream *stream)
{
    const int64_t *shape = last_input(stream)->shape;
    tdb_sheet out;
    tdb_spill room = {0};
    TDB_TRY(tdb_matrix_node_start(stream, &out));
    tdb_status status = read_last_input(stream, shape[0] * shape[1], &room);
    if (!status)
        status = project(stream, tdb_sheet_of(room.data, shape[0], shape[1]), out);
    tdb_spill_free(&room);
    return status;
}

static tdb_footprint long_footprint(const tdb_stream *stream)
{
    const tdb_matrix matrix = matrix_of(stream);
    const int64_t sums =
        matrix.rows < matrix.columns ? tdb_matrix_multiply_bytes(&matrix, stream->shape[1]) : 0;
    return (tdb_footprint){tdb_stream_bytes(stream),
                           2 * tdb_stream_bytes(last_input(stream)) + sums};
}

static tdb_status plan_long_vectors(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                    tdb_stream **stream)
{
    static const tdb_stream_class class = {"project", tdb_eager_read, find_long_vectors,
                                           .release = tdb_matrix_node_release,
                                           .footprint = long_footprint};
    return tdb_plan_matrix_node(plan, node, region, &class, stream);
}

tdb_expr *tdb_long_vectors(const tdb_shifted *matrix, const tdb_decomposition *how,
                           tdb_expr *spectrum)
{
    static const tdb_operator runner = {"project", plan_long_vectors};
    TDB_PASS(spectrum);
    return tdb_matrix_node(&runner, matrix, spectrum, tdb_max(matrix->rows, matrix->columns),
                           spectrum->shape[0], how, sizeof *how);
}
