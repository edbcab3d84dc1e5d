/* A matrix times a few vectors, in one pass. Each task of a dense one has its own part of the
 * result. */
#include "ops/algebra/matrix.h"
#include "ops/product/blas.h"
#include "ops/product/sparse.h"

/* Sums of float32 stay short: so many panels go into each. */
enum { PANELS_IN_A_SUM = 16 };

typedef struct multiplication {
    const tdb_matrix *matrix;
    bool transposed;
    tdb_dtype dtype; /* of `in` and of the arithmetic */
    char *in, *out;
    int64_t width;
    tdb_tiling panels;
    int64_t bands, boxes; /* of rows, and of columns */
} multiplication;

/* The vectors' elements that go with the rows of a panel, or with its columns, as a box whose last
 * axis numbers the vectors. */
typedef struct side {
    int rank;
    int64_t count[TDB_MAX_RANK], length;
    tdb_window window;
} side;

static side side_of(const multiplication *m, const tdb_box *panel, bool of_columns, char *vectors,
                    size_t size)
{
    const int first = of_columns, axes = of_columns ? panel->rank - 1 : 1;
    int64_t shape[TDB_MAX_RANK];
    side s = {axes + 1, .length = tdb_cells(axes, panel->count + first)};
    memcpy(shape, m->matrix->cells->shape + first, (size_t)axes * sizeof *shape);
    memcpy(s.count, panel->count + first, (size_t)axes * sizeof *shape);
    shape[axes] = s.count[axes] = m->width;
    tdb_window_packed(&s.window, vectors, s.rank, shape, size);
    for (int axis = 0; axis < axes; axis++)
        s.window.data += panel->start[first + axis] * s.window.stride[axis];
    return s;
}

static void panel_of(const multiplication *m, int64_t task, int64_t step, tdb_box *box)
{
    tdb_tiling_tile(&m->panels, m->transposed ? step * m->boxes + task : task * m->boxes + step,
                    box, NULL, NULL);
}

static tdb_status multiply_panel(const multiplication *m, const tdb_box *box, void *sums, bool adds)
{
    const size_t size = tdb_dtype_size(m->dtype);
    const int64_t rows = box->count[0], columns = tdb_cells(box->rank - 1, box->count + 1);
    const side in = side_of(m, box, !m->transposed, m->in, size);
    void *panel = tdb_scratch((size_t)(rows * columns) * size);
    TDB_TRY(panel ? tdb_panel_read(m->matrix, box, panel) : TDB_ENOMEM);
    tdb_window factors = in.window;
    if (!tdb_window_is_packed(&in.window, in.rank, in.count, size)) {
        tdb_window_packed(&factors, tdb_scratch((size_t)(in.length * m->width) * size), in.rank,
                          in.count, size);
        if (!factors.data)
            return TDB_ENOMEM;
        tdb_copy(in.rank, in.count, size, &factors, &in.window);
    }
    const tdb_product product =
        m->transposed
            ? (tdb_product){columns, m->width, rows, 1, columns, m->width, 1, m->width, adds}
            : (tdb_product){rows, m->width, columns, columns, 1, m->width, 1, m->width, adds};
    tdb_gemm(&product, m->dtype, sums, panel, factors.data);
    return TDB_OK;
}

static tdb_status multiply_part(void *context, int64_t task)
{
    const multiplication *m = context;
    const int64_t steps = m->transposed ? m->bands : m->boxes;
    const bool single = m->matrix->single;
    tdb_box box;
    panel_of(m, task, 0, &box);
    const side out = side_of(m, &box, m->transposed, m->out, sizeof(double));
    const size_t count = (size_t)(out.length * m->width);
    double *totals = tdb_scratch(count * sizeof *totals);
    float *recent = tdb_scratch(single * count * sizeof *recent);
    if (!totals || !recent)
        return TDB_ENOMEM;
    memset(totals, 0, count * sizeof *totals);
    for (int64_t step = 0; step < steps; step++) {
        panel_of(m, task, step, &box);
        TDB_TRY_IN_SCRATCH(multiply_panel(m, &box, single ? (void *)recent : totals,
                                          !single || step % PANELS_IN_A_SUM));
        if (single && ((step + 1) % PANELS_IN_A_SUM == 0 || step + 1 == steps))
            for (size_t i = 0; i < count; i++)
                totals[i] += recent[i];
    }
    tdb_window from;
    tdb_window_packed(&from, totals, out.rank, out.count, sizeof *totals);
    tdb_copy(out.rank, out.count, sizeof *totals, &out.window, &from);
    return TDB_OK;
}

static void narrow_in_place(tdb_sheet p)
{
    for (int64_t i = 0; i < p.rows * p.columns; i++)
        memcpy((char *)p.at + i * (int64_t)sizeof(float), &(float){(float)p.at[i]}, sizeof(float));
}

static tdb_status multiply_dense(const tdb_matrix *matrix, bool transposed, tdb_sheet in,
                                 tdb_sheet out)
{
    enum { ROWS = 128, COLUMNS = 512 };
    tdb_job *job = tdb_matrix_job(matrix);
    multiplication m = {matrix,        transposed,     matrix->single ? TDB_FLOAT32 : TDB_FLOAT64,
                        (char *)in.at, (char *)out.at, in.columns};
    if (matrix->single)
        narrow_in_place(in);
    tdb_matrix_cut(matrix, tdb_max(ROWS, ROWS * COLUMNS / matrix->columns), COLUMNS,
                   matrix->cells->plan->most_cells / 4, &m.panels);
    m.bands = m.panels.grid.along[0];
    m.boxes = m.panels.grid.pieces / m.bands;
    const int64_t sides = m.panels.size[0] + tdb_cells(matrix->cells->rank - 1, m.panels.size + 1);
    return tdb_job_run(job,
                       &(tdb_tasks){multiply_part, &m, transposed ? m.boxes : m.bands,
                                    "multiplying", tdb_stream_bytes(matrix->cells),
                                    tdb_panel_memory(matrix, &m.panels) + 12 * sides * m.width});
}

typedef struct row_products {
    const tdb_sorted *sorted;
    tdb_row_sums to;
    int64_t tasks;
} row_products;

static tdb_status add_rows(void *to, const tdb_columns *entries)
{
    TDB_ISA_PICK(tdb_sparse_kernels)
        ->gather[TDB_FLOAT64](to, entries->count, entries->at[0], entries->at[1], entries->values);
    return TDB_OK;
}

static int64_t first_row(const row_products *p, int64_t task)
{
    const int64_t *bound =
        tdb_sorted_bound(p->sorted, tdb_sorted_ranges(p->sorted) * task / p->tasks);
    return bound ? bound[0] : task == p->tasks ? p->sorted->shape[0] : 0;
}

static tdb_status multiply_rows(void *context, int64_t task)
{
    row_products *p = context;
    const int64_t low[] = {first_row(p, task), 0}, high[] = {first_row(p, task + 1), 0};
    return low[0] == high[0] ? TDB_OK
                             : tdb_sorted_each(p->sorted, low, task + 1 < p->tasks ? high : NULL,
                                               add_rows, &p->to);
}

static tdb_status multiply_sparse(const tdb_entry_stream *entries, bool transposed, tdb_sheet in,
                                  tdb_sheet out)
{
    enum { RANGES_PER_TASK = 16 };
    const tdb_row_sums to = {(const char *)in.at, in.columns * (int64_t)sizeof *in.at,
                             (size_t)in.columns, out.at};
    if (transposed)
        return tdb_multiply_transposed(entries, &to);
    row_products p = {entries->sorted, to,
                      tdb_ceil_div(tdb_sorted_ranges(entries->sorted), RANGES_PER_TASK)};
    memset(out.at, 0, (size_t)(out.rows * out.columns) * sizeof *out.at);
    return tdb_job_run(entries->base.plan->job,
                       &(tdb_tasks){multiply_rows, &p, p.tasks, "multiplying",
                                    tdb_times(entries->estimate, sizeof(double)),
                                    tdb_sorted_memory(p.sorted)});
}

/* Centring the columns of a matrix is a projection on the side of its rows. */
static tdb_status centre(tdb_sheet p)
{
    double *means = tdb_scratch((size_t)p.columns * sizeof *means);
    if (!means)
        return TDB_ENOMEM;
    memset(means, 0, (size_t)p.columns * sizeof *means);
    for (int64_t i = 0; i < p.rows; i++)
        for (int64_t j = 0; j < p.columns; j++)
            means[j] += p.at[i * p.columns + j];
    tdb_sheet_divide(tdb_sheet_of(means, 1, p.columns), (double)p.rows);
    for (int64_t i = 0; i < p.rows; i++)
        for (int64_t j = 0; j < p.columns; j++)
            p.at[i * p.columns + j] -= means[j];
    return TDB_OK;
}

tdb_status tdb_matrix_multiply(const tdb_matrix *matrix, bool transposed, tdb_sheet in,
                               tdb_sheet out)
{
    if (matrix->centred && transposed)
        TDB_TRY_IN_SCRATCH(centre(in));
    TDB_TRY(tdb_stream_is_sparse(matrix->cells)
                ? multiply_sparse((const tdb_entry_stream *)matrix->cells, transposed, in, out)
                : multiply_dense(matrix, transposed, in, out));
    if (matrix->centred && !transposed)
        TDB_TRY_IN_SCRATCH(centre(out));
    return TDB_OK;
}

int64_t tdb_matrix_multiply_bytes(const tdb_matrix *matrix, int64_t width)
{
    return tdb_stream_is_sparse(matrix->cells)
               ? tdb_transposed_bytes((const tdb_entry_stream *)matrix->cells, width)
               : 0;
}
