/* Sparse times dense, as one pass over the entries. A wide dense factor that is too large to hold
 * is read a strip of columns at a time, each of which takes such a pass. */
#include "exec/dense/materialize.h"
#include "ops/product/planes.h"

/* Pages at the two ends of a tile are decoded by its neighbours too. */
enum { PAGES_PER_TILE = 16 };

typedef struct adding {
    tdb_row_sums to;
    tdb_row_sums_kernel *kernel;
} adding;

static tdb_status add_rows(void *context, const tdb_columns *entries)
{
    const adding *a = context;
    a->kernel(&a->to, entries->count, entries->at[entries->rank - 2],
              entries->at[entries->rank - 1], entries->values);
    return TDB_OK;
}

static tdb_status multiply_matrix(const tdb_stream *stream, const tdb_box *box, int64_t batch,
                                  const tdb_window *factor, void *sums)
{
    const tdb_sorted *sorted = tdb_entry_input(stream, 0)->sorted;
    const int rows = box->rank - 2, columns = box->rank - 1;
    int64_t low[TDB_MAX_RANK] = {0}, past[TDB_MAX_RANK], high[TDB_MAX_RANK];
    adding a = {
        {factor->data, factor->stride[rows], (size_t)box->count[columns], sums, box->start[rows]},
        TDB_ISA_PICK(tdb_sparse_kernels)->gather[stream->inputs[1]->dtype]};
    for (int axis = rows; axis--; batch /= box->count[axis]) {
        low[axis] = box->start[axis] + batch % box->count[axis];
        a.to.matrix += low[axis] * factor->stride[axis];
    }
    low[rows] = box->start[rows];
    memcpy(past, low, sizeof low);
    past[rows] += box->count[rows];
    tdb_region whole;
    tdb_region_whole(&whole, box->rank, sorted->shape);
    return tdb_sorted_each(sorted, low, tdb_region_ceil(&whole, past, high) ? high : NULL, add_rows,
                           &a);
}

/* The dense factor, from the first column of the box on. */
static tdb_status find_factor(const tdb_stream *dense, const tdb_box *box, tdb_window *factor)
{
    const int columns = box->rank - 1;
    if (dense->memory) {
        *factor = *dense->memory;
        factor->data += box->start[columns] * factor->stride[columns];
        return TDB_OK;
    }
    const tdb_box strip = {2, {0, box->start[1]}, {dense->shape[0], box->count[1]}};
    tdb_window_packed(factor, tdb_scratch((size_t)tdb_cells(2, strip.count) * dense->size), 2,
                      strip.count, dense->size);
    return factor->data ? tdb_stream_evaluate(dense, &strip, factor) : TDB_ENOMEM;
}

static tdb_status read_product(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    const int64_t batches = tdb_cells(box->rank - 2, box->count);
    const size_t matrix = (size_t)tdb_cells(2, box->count + box->rank - 2) * stream->size;
    const bool in_place = tdb_window_is_packed(out, box->rank, box->count, stream->size);
    tdb_window sums, factor;
    TDB_TRY(find_factor(stream->inputs[1], box, &factor));
    tdb_window_packed(&sums, in_place ? out->data : tdb_scratch((size_t)batches * matrix),
                      box->rank, box->count, stream->size);
    if (!sums.data)
        return TDB_ENOMEM;
    memset(sums.data, 0, (size_t)batches * matrix);
    for (int64_t batch = 0; tdb_entry_input(stream, 0)->estimate && batch < batches; batch++)
        TDB_TRY(multiply_matrix(stream, box, batch, &factor, sums.data + (size_t)batch * matrix));
    if (!in_place)
        tdb_copy(box->rank, box->count, stream->size, out, &sums);
    return TDB_OK;
}

static const tdb_stream_class class = {"sparse @ dense", read_product};

bool tdb_is_read_in_strips(const tdb_plan *plan, tdb_dtype dtype, int64_t depth, int64_t columns)
{
    const int64_t bytes = tdb_times(tdb_times(depth, columns), (int64_t)tdb_dtype_size(dtype));
    return columns >= TDB_WIDE_FACTOR && bytes > tdb_job_share(plan->job, TDB_SHARE_BLOCK);
}

int64_t tdb_strip_width(const tdb_stream *dense, int64_t chunk, int64_t held, int64_t result_rows)
{
    enum { LINE = 64, THREADS = 4, BYTES_PER_RESULT = 32 /* with the steps that follow */ };
    const int64_t each =
        tdb_plus(tdb_times(held, (int64_t)dense->size), tdb_times(result_rows, BYTES_PER_RESULT));
    const int64_t most = tdb_job_share(dense->plan->job, TDB_SHARE_WORKERS) / each;
    const int64_t width = tdb_ceil_div(LINE / (int64_t)dense->size, chunk) * chunk;
    /* Narrower strips of whole chunks still beat a temporary copy. */
    return most < chunk ? 0 : tdb_min(width, tdb_max(most / THREADS / chunk, 1) * chunk);
}

void tdb_declare_strips(tdb_stream *product, int axis, int64_t width, int64_t held)
{
    const tdb_stream *dense = product->inputs[1];
    const int64_t rows = product->shape[0];
    const int64_t depth = tdb_cells(dense->rank, dense->shape) / product->shape[1];
    int64_t tile[TDB_MAX_RANK];
    tdb_stream_tile(dense, tile);
    product->chunking = (tdb_chunking){{rows, width}, {0, dense->chunking.phase[axis]}, true};
    product->cell_bytes = (int64_t)product->size;
    product->own_bytes = held * width * (int64_t)dense->size +
                         tdb_stream_memory(dense, tdb_tile_cells(dense->rank, dense->shape, tile));
    product->weight = tdb_times(dense->weight, tdb_ceil_div(depth, rows) + 1);
}

/* 0 to hold all of it. */
static int64_t strip_width(const tdb_stream *dense, int64_t result_rows)
{
    if (dense->rank != 2 || dense->memory ||
        !tdb_is_read_in_strips(dense->plan, dense->dtype, dense->shape[0], dense->shape[1]))
        return 0;
    return tdb_strip_width(dense, dense->chunking.size[1], dense->shape[0], result_rows);
}

static tdb_status plan_in_strips(tdb_expr *node, const tdb_region *region,
                                 tdb_entry_stream *entries, tdb_stream *dense, int64_t width,
                                 tdb_stream **stream)
{
    tdb_cached_stream *cache;
    TDB_TRY(tdb_cache_entries(entries, &cache));
    tdb_stream *inputs[] = {&cache->entries.base, dense};
    if (!(*stream = tdb_stream_create(dense->plan, &class, sizeof **stream, node, region->count, 2,
                                      inputs)))
        return TDB_ENOMEM;
    tdb_declare_strips(*stream, 1, width, dense->shape[0]);
    return TDB_OK;
}

static tdb_status plan_product(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_stream **stream)
{
    const int rows = node->rank - 2, columns = node->rank - 1;
    tdb_region left, right;
    tdb_entry_stream *entries;
    tdb_stream *inputs[2];
    tdb_factor_regions(node, region, &left, &right);
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &left, &entries));
    TDB_TRY(tdb_plan_product_of_planes(plan, node, region, entries->estimate, stream));
    if (*stream)
        return TDB_OK;
    TDB_TRY(tdb_plan_stream(plan, node->operands[1], &right, &inputs[1]));
    const int64_t strip = strip_width(inputs[1], region->count[rows]);
    if (strip)
        return plan_in_strips(node, region, entries, inputs[1], strip, stream);
    TDB_TRY(tdb_plan_packed(plan, node->operands[1], &right, &inputs[1]));

    int64_t per_row = tdb_max(entries->estimate / tdb_cells(rows + 1, region->count), 1),
            page = tdb_page_entries(plan->job);
    int64_t width = tdb_min(region->count[columns], plan->tile_cells);
    int64_t height =
        tdb_max(tdb_min(PAGES_PER_TILE * page / per_row, 4 * plan->tile_cells / width), 1);
    bool small_tiles = tdb_min(height, region->count[rows]) * per_row < 2 * page;
    tdb_cached_stream *cache = NULL;
    if (small_tiles)
        TDB_TRY(tdb_cache_entries(entries, &cache));
    inputs[0] = cache ? &cache->entries.base : &entries->base;
    if (!(*stream =
              tdb_stream_create(plan, &class, sizeof **stream, node, region->count, 2, inputs)))
        return TDB_ENOMEM;
    (*stream)->chunking.size[rows] = tdb_min(height, region->count[rows]);
    (*stream)->chunking.size[columns] = width;
    (*stream)->chunking.strict = !small_tiles;
    (*stream)->weight = per_row;
    return TDB_OK;
}

const tdb_operator tdb_sparse_times_dense = {"matmul", plan_product};
