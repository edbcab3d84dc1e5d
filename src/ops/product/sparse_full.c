/* Sparse times a sparse operand that is nearly full, such as a table of features. It takes less
 * room as a dense matrix, and the loop of sparse times dense then needs no search and no labels. */
#include "ops/product/sparse.h"

/* A dense row is so much quicker that it pays even with this many cells for each entry. */
enum { CELLS_PER_ENTRY = 4 };

static bool is_nearly_full(const tdb_stream *factor, int64_t entries)
{
    return tdb_cells(factor->rank, factor->shape) / CELLS_PER_ENTRY < entries;
}

int64_t tdb_full_factor_bytes(const tdb_entry_stream *right)
{
    return is_nearly_full(&right->base, right->estimate) ? tdb_stream_bytes(&right->base) : 0;
}

typedef struct survey {
    tdb_dtype dtype;
    atomic_int_fast64_t entries;
    atomic_bool has_nonfinite;
} survey;

static tdb_status survey_range(void *context, const tdb_columns *entries)
{
    survey *s = context;
    uint8_t *finite = tdb_scratch(entries->count);
    if (!finite)
        return TDB_ENOMEM;
    tdb_op_kernel(TDB_OP_isfinite, s->dtype)(entries->count, finite, entries->values, NULL);
    if (memchr(finite, false, entries->count))
        s->has_nonfinite = true;
    s->entries += (int64_t)entries->count;
    return TDB_OK;
}

static tdb_status survey_factor(const tdb_entry_stream *factor, survey *s)
{
    s->dtype = factor->base.dtype;
    return tdb_sorted_each_at_once(factor->sorted, factor->base.plan->job, "computing",
                                   survey_range, s);
}

tdb_status tdb_full_factor_suits(const tdb_sparse_product *product, bool *suits)
{
    const tdb_entry_stream *left = tdb_entry_input(&product->entries.base, 0);
    const tdb_entry_stream *right = tdb_entry_input(&product->entries.base, 1);
    survey of_left = {0}, of_right = {0};
    if (is_nearly_full(&right->base, right->estimate))
        TDB_TRY(survey_factor(right, &of_right));
    if ((*suits = is_nearly_full(&right->base, of_right.entries)))
        TDB_TRY(survey_factor(left, &of_left));
    *suits &= !of_left.has_nonfinite; /* which the right's zeros would turn into NaN */
    return TDB_OK;
}

typedef struct full_factor {
    const tdb_sparse_product *product;
    int64_t width;
    int64_t strides[TDB_MAX_RANK]; /* from an entry of the right operand, in bytes */
    tdb_entry_buffer *results;     /* or NULL, for the product's sorter */
} full_factor;

static tdb_status place_entries(void *context, const tdb_columns *entries)
{
    const full_factor *f = context;
    int64_t *offsets = tdb_scratch(entries->count * sizeof *offsets);
    if (!offsets)
        return TDB_ENOMEM;
    tdb_columns_offsets(entries, 0, f->strides, offsets);
    tdb_scatter(entries->count, entries->size, f->product->full.data, offsets, entries->values);
    return TDB_OK;
}

/* Some rows of the left operand. For each entry: its inner key, and its row, numbered on from that
 * of the first. */
typedef struct band {
    tdb_columns entries;
    const int64_t *keys, *rows;
} band;

static tdb_status multiply_band(const full_factor *f, const band *b, int64_t column, size_t width)
{
    const tdb_columns *left = &b->entries;
    const int last = left->rank - 1;
    const size_t cells = (size_t)(b->rows[left->count - 1] - b->rows[0] + 1) * width;
    const tdb_stream *stream = &f->product->entries.base;
    tdb_columns out;
    TDB_TRY(tdb_columns_create(&out, left->rank, left->size, cells));
    memset(out.values, 0, cells * out.size);
    const tdb_row_sums to = {f->product->full.data + column * (int64_t)out.size,
                             f->width * (int64_t)out.size, width, out.values, b->rows[0]};
    TDB_ISA_PICK(tdb_sparse_kernels)
        ->gather[stream->dtype](&to, left->count, b->rows, b->keys, left->values);
    for (size_t i = 0; i < left->count; i++) {
        if (i && b->rows[i] == b->rows[i - 1])
            continue;
        for (int axis = 0; axis < last; axis++)
            tdb_fill_flat(width, sizeof(int64_t), out.at[axis] + out.count, &left->at[axis][i]);
        for (size_t k = 0; k < width; k++)
            out.at[last][out.count + k] = column + (int64_t)k;
        out.count += width;
    }
    TDB_TRY(tdb_columns_drop_fill(&out, &(tdb_scalar){{0}}));
    TDB_TRY(f->results ? tdb_entry_buffer_add(f->results, &out)
                       : tdb_sorter_add(f->product->entries.sorter, &out));
    return tdb_job_poll();
}

static tdb_status multiply_range(void *context, const tdb_columns *left)
{
    const full_factor *f = context;
    const int64_t tile = f->product->entries.base.plan->tile_cells;
    const int64_t width = tdb_min(f->width, tile), height = tile / width;
    int64_t *keys = tdb_scratch(left->count * sizeof *keys),
            *rows = tdb_scratch(left->count * sizeof *rows);
    if (!keys || !rows)
        return TDB_ENOMEM;
    tdb_columns_offsets(left, 0, f->product->inner_strides[0], keys);
    for (size_t i = 0; i < left->count; i++)
        rows[i] = i ? rows[i - 1] + !tdb_same_row(left, i - 1, i) : 0;
    for (size_t first = 0, end = 0; first < left->count; first = end) {
        while (end < left->count && rows[end] < rows[first] + height)
            end++;
        band b = {.keys = keys + first, .rows = rows + first};
        tdb_columns_slice(left, first, end, &b.entries);
        for (int64_t column = 0; column < f->width; column += width) {
            tdb_arena_mark mark = tdb_scratch_mark();
            tdb_status status =
                multiply_band(f, &b, column, (size_t)tdb_min(width, f->width - column));
            tdb_scratch_release(mark);
            TDB_TRY(status);
        }
    }
    return TDB_OK;
}

static tdb_status multiply_rows(full_factor *f, const int64_t *low, const int64_t *high)
{
    const tdb_sorted *left = tdb_entry_input(&f->product->entries.base, 0)->sorted;
    const int64_t first[] = {low ? low[0] : 0, 0},
                  end[] = {high ? high[0] + (high[1] > 0) : left->shape[0], 0};
    tdb_entry_buffer whole = {0}; /* a row that two ranges share must be multiplied once */
    tdb_status status = first[0] < end[0]
                            ? tdb_sorted_each(left, first, end[0] < left->shape[0] ? end : NULL,
                                              tdb_entry_buffer_add, &whole)
                            : TDB_OK;
    if (!status && whole.columns.count)
        status = multiply_range(f, &whole.columns);
    tdb_free(whole.memory);
    return status;
}

static tdb_status read_product(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                               tdb_columns *out)
{
    tdb_entry_buffer results = {0};
    full_factor f = {sorted->context, sorted->shape[1], .results = &results};
    TDB_TRY(tdb_entry_buffer_finish(&results, multiply_rows(&f, low, high), sorted, out));
    tdb_columns_clip(out, low, high);
    return TDB_OK;
}

/* A range has whole rows: up to a few of the left operand's ranges, and a few pages of results. */
static tdb_status cut_into_rows(tdb_entry_stream *product)
{
    enum { PAGES = 4 };
    const tdb_sorted *left = tdb_entry_input(&product->base, 0)->sorted;
    tdb_sorted *own = &product->own;
    own->read = read_product;
    own->typical = PAGES * tdb_page_entries(product->base.plan->job);
    const int64_t most_rows = own->typical / own->shape[1];
    for (int64_t cut[2] = {0};;) {
        const int64_t *far = tdb_sorted_bound(left, tdb_sorted_find(left, cut) + PAGES);
        cut[0] += tdb_max(tdb_min(far ? far[0] - cut[0] : most_rows, most_rows), 1);
        if (cut[0] >= own->shape[0])
            return TDB_OK;
        TDB_TRY(tdb_sorted_cut(own, cut));
    }
}

tdb_status tdb_multiply_by_full_factor(tdb_sparse_product *product)
{
    const tdb_stream *stream = &product->entries.base;
    const tdb_entry_stream *left = tdb_entry_input(stream, 0), *right = tdb_entry_input(stream, 1);
    const int last = stream->rank - 1;
    const int64_t size = (int64_t)stream->size;
    tdb_job *job = stream->plan->job;
    full_factor f = {product, stream->shape[last]};
    for (int axis = 0; axis <= last; axis++)
        f.strides[axis] = product->inner_strides[1][axis] * f.width * size;
    f.strides[last - product->turned] = size;
    TDB_TRY(tdb_spill_create(job, tdb_stream_bytes(&right->base), &product->full));
    memset(product->full.data, 0, product->full.size);
    TDB_TRY(tdb_sorted_each_at_once(right->sorted, job, "computing", place_entries, &f));
    if (!stream->drains)
        return cut_into_rows(&product->entries);
    TDB_TRY(tdb_entry_stream_sort(&product->entries, TDB_DUPLICATES_SUM));
    TDB_TRY(tdb_sorted_each_at_once(left->sorted, job, "multiplying", multiply_range, &f));
    tdb_spill_free(&product->full);
    return tdb_entry_stream_sorted(&product->entries);
}
