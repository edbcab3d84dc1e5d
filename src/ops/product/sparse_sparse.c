/* Sparse times sparse, out of core. The right operand is taken a panel of columns at a time. Each
 * panel meets all rows of the left, in slices whose products fit the budget, and a sort puts the
 * results in order. Only rows and columns that have entries are numbered, so size costs nothing. */
#include "ops/product/sparse.h"
#include "base/bytes.h"
#include "ops/product/graphblas.h"
#include "sparse/radix.h"

/* What an entry takes in all its copies, ours and GraphBLAS's. */
enum { PANEL_ENTRY_BYTES = 96, PRODUCT_ENTRY_BYTES = 64 };

/* Numbers 0, 1, ... for the distinct ones among some keys. */
typedef struct labels {
    size_t count;
    int64_t *keys;    /* ascending */
    uint64_t *starts; /* of each key's holders within `order`, and their end */
    uint32_t *order;  /* the holders, by key */
} labels;

typedef struct panel {
    tdb_sparse_product *stream;
    tdb_pile pile;
    labels inner, columns;
    uint32_t *inner_table; /* 1 + the label of each inner key, if there are few enough of those */
    tdb_graphblas_matrix *matrix;
} panel;

static int64_t panel_entries(const tdb_job *job)
{
    return tdb_min(tdb_max(tdb_job_share(job, TDB_SHARE_WORKERS) / PANEL_ENTRY_BYTES, 1),
                   INT32_MAX);
}

static tdb_status make_labels(size_t count, const int64_t *keys, labels *l)
{
    const tdb_radix_form form = {1, 12};
    l->keys = tdb_scratch(count * sizeof *l->keys);
    l->starts = tdb_scratch((count + 1) * sizeof *l->starts);
    l->order = tdb_scratch(count * sizeof *l->order);
    tdb_arena_mark mark = tdb_scratch_mark();
    char *records = tdb_scratch(count * form.size), *spare = tdb_scratch(count * form.size);
    if (!l->keys || !l->starts || !l->order || !records || !spare)
        return TDB_ENOMEM;
    for (size_t i = 0; i < count; i++)
        tdb_put_le(tdb_put((uint8_t *)records + i * form.size, &keys[i], 8), i, 4);
    records = tdb_radix_sort(form, count, records, spare);
    l->count = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t key = (int64_t)tdb_load_le(records + i * form.size, 8);
        l->order[i] = (uint32_t)tdb_load_le(records + i * form.size + 8, 4);
        if (l->count == 0 || key != l->keys[l->count - 1]) {
            l->keys[l->count] = key;
            l->starts[l->count++] = i;
        }
    }
    l->starts[l->count] = count;
    tdb_scratch_release(mark);
    return TDB_OK;
}

/* 1 + the label of an inner key, or 0 if the panel has no such row. */
static size_t find_inner(const panel *p, int64_t key)
{
    if (p->inner_table)
        return p->inner_table[key];
    const int64_t *at = p->inner.keys;
    for (size_t span = p->inner.count; span > 1; span -= span / 2)
        at += at[span / 2] <= key ? span / 2 : 0;
    return *at == key ? (size_t)(at - p->inner.keys) + 1 : 0;
}

static tdb_status drop_zeros(tdb_dtype dtype, tdb_columns *columns)
{
    uint8_t *nonzero = tdb_scratch(columns->count);
    if (nonzero)
        tdb_cast_kernel(TDB_BOOL, dtype)(columns->count, nonzero, columns->values, NULL);
    return nonzero ? tdb_columns_filter(columns, nonzero) : TDB_ENOMEM;
}

/* Some entries of the left operand, as rows over the panel's inner labels. */
typedef struct slice {
    const tdb_columns *entries;
    tdb_csr csr;
    uint64_t *starts, *indices;
    uint32_t *sources; /* of each of its entries */
} slice;

static tdb_status multiply_slice(const panel *p, slice *s, size_t count)
{
    const tdb_columns *left = s->entries;
    const int last = left->rank - 1;
    tdb_columns local, global;
    char *values = tdb_scratch(count * left->size);
    if (!values)
        return TDB_ENOMEM;
    tdb_pick(count, left->size, values, s->sources, left->values);
    s->starts[s->csr.rows] = count;
    s->csr.values = values;
    TDB_TRY(tdb_graphblas_multiply(&s->csr, p->matrix, p->columns.count, &local));
    TDB_TRY(tdb_columns_create(&global, left->rank, 0, local.count));
    for (int axis = 0; axis <= last; axis++)
        for (size_t i = 0; i < local.count; i++)
            global.at[axis][i] = axis == last
                                     ? p->columns.keys[local.at[1][i]]
                                     : left->at[axis][s->sources[s->starts[local.at[0][i]]]];
    global.count = local.count;
    global.size = local.size;
    global.values = local.values;
    return tdb_sorter_add(p->stream->entries.sorter, &global);
}

static tdb_status multiply_range(void *context, const tdb_columns *range)
{
    const panel *p = context;
    const tdb_stream *stream = &p->stream->entries.base;
    const size_t most = (size_t)tdb_max(
        tdb_job_share(stream->plan->job, TDB_SHARE_BLOCK) / PRODUCT_ENTRY_BYTES / 2, 1);
    tdb_columns left = *range;
    TDB_TRY(drop_zeros(stream->dtype, &left));
    int64_t *keys = tdb_scratch(left.count * sizeof *keys);
    slice s = {&left, .starts = tdb_scratch((left.count + 1) * sizeof(uint64_t)),
               .indices = tdb_scratch(left.count * sizeof(uint64_t)),
               .sources = tdb_scratch(left.count * sizeof(uint32_t))};
    if (!keys || !s.starts || !s.indices || !s.sources)
        return TDB_ENOMEM;
    tdb_columns_offsets(&left, 0, p->stream->inner_strides[0], keys);
    for (size_t next = 0; next < left.count;) {
        size_t count = 0, terms = 0;
        s.csr = (tdb_csr){stream->dtype, 0, p->inner.count, s.starts, s.indices};
        for (; next < left.count && (terms < most || s.csr.rows * p->columns.count < most);
             next++) {
            size_t label = find_inner(p, keys[next]);
            if (label-- == 0)
                continue;
            if (count == 0 || !tdb_same_row(&left, s.sources[count - 1], next))
                s.starts[s.csr.rows++] = count;
            terms += p->inner.starts[label + 1] - p->inner.starts[label];
            s.indices[count] = label;
            s.sources[count++] = (uint32_t)next;
        }
        tdb_arena_mark mark = tdb_scratch_mark();
        tdb_status status = count ? multiply_slice(p, &s, count) : TDB_OK;
        tdb_scratch_release(mark);
        TDB_TRY(status);
        TDB_TRY(tdb_job_poll());
    }
    return TDB_OK;
}

static tdb_status import_panel(panel *p)
{
    const tdb_columns *right = &p->pile.columns;
    const tdb_stream *stream = &p->stream->entries.base, *left = stream->inputs[0];
    const size_t count = right->count;
    uint64_t *column_of = tdb_scratch(count * sizeof *column_of),
             *indices = tdb_scratch(count * sizeof *indices);
    char *values = tdb_scratch(count * right->size);
    if (!column_of || !indices || !values)
        return TDB_ENOMEM;
    tdb_columns_offsets(right, 0, p->stream->inner_strides[1], (int64_t *)indices);
    TDB_TRY(make_labels(count, (int64_t *)indices, &p->inner));
    TDB_TRY(make_labels(count, right->at[right->rank - 1 - p->stream->turned], &p->columns));
    for (size_t label = 0; label < p->columns.count; label++)
        for (size_t i = p->columns.starts[label]; i < p->columns.starts[label + 1]; i++)
            column_of[p->columns.order[i]] = label;
    tdb_pick(count, sizeof *indices, indices, p->inner.order, column_of);
    tdb_pick(count, right->size, values, p->inner.order, right->values);

    int64_t keys = tdb_cells(left->rank - 2, left->shape) * left->shape[left->rank - 1];
    p->inner_table = NULL;
    if (keys <= 4 * (int64_t)count) {
        if (!(p->inner_table = tdb_scratch((size_t)keys * sizeof *p->inner_table)))
            return TDB_ENOMEM;
        memset(p->inner_table, 0, (size_t)keys * sizeof *p->inner_table);
        for (size_t label = 0; label < p->inner.count; label++)
            p->inner_table[p->inner.keys[label]] = (uint32_t)label + 1;
    }
    return tdb_graphblas_import(&(tdb_csr){stream->dtype, p->inner.count, p->columns.count,
                                           p->inner.starts, indices, values},
                                &p->matrix);
}

static tdb_status use_panel(panel *p)
{
    const tdb_stream *stream = &p->stream->entries.base;
    if (p->pile.columns.count == 0)
        return TDB_OK;
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = import_panel(p);
    if (!status)
        status = tdb_sorted_each_at_once(tdb_entry_input(stream, 0)->sorted, stream->plan->job,
                                         "multiplying", multiply_range, p);
    tdb_scratch_release(mark);
    tdb_graphblas_free(p->matrix);
    p->matrix = NULL;
    p->pile.columns.count = 0;
    return status;
}

static tdb_status add_to_panel(void *context, const tdb_columns *range)
{
    panel *p = context;
    const tdb_stream *stream = &p->stream->entries.base;
    tdb_columns right = *range;
    TDB_TRY(drop_zeros(stream->dtype, &right));
    if ((int64_t)(p->pile.columns.count + right.count) > panel_entries(stream->plan->job))
        TDB_TRY(use_panel(p));
    return tdb_pile_add(&p->pile, &right);
}

static tdb_status multiply_by_panels(tdb_sparse_product *s)
{
    panel p = {s};
    tdb_status status =
        tdb_sorted_each(tdb_entry_input(&s->entries.base, 1)->sorted, NULL, NULL, add_to_panel, &p);
    if (!status)
        status = use_panel(&p);
    tdb_free(p.pile.memory);
    tdb_scratch_trim();
    return status;
}

static tdb_status multiply(tdb_stream *stream)
{
    tdb_sparse_product *s = (tdb_sparse_product *)stream;
    const tdb_stream *left = stream->inputs[0];
    const int last = left->rank - 1;
    s->inner_strides[0][last] = s->inner_strides[1][last - !s->turned] = 1;
    int64_t stride = left->shape[last];
    for (int axis = last - 1; axis--; stride *= left->shape[axis])
        s->inner_strides[0][axis] = s->inner_strides[1][axis] = stride;
    bool full;
    TDB_TRY(tdb_full_factor_suits(s, &full));
    TDB_TRY(tdb_entry_stream_sort(&s->entries, TDB_DUPLICATES_SUM));
    TDB_TRY(full ? tdb_multiply_by_full_factor(s) : multiply_by_panels(s));
    return tdb_entry_stream_sorted(&s->entries);
}

static void swap_last(int rank, int64_t *numbers)
{
    int64_t last = numbers[rank - 1];
    numbers[rank - 1] = numbers[rank - 2];
    numbers[rank - 2] = last;
}

static tdb_status plan_product(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"sparse @ sparse", .prepare = multiply,
                                           .release = tdb_entry_stream_release, .keeps = true};
    tdb_region left, right;
    tdb_entry_stream *a, *b;
    tdb_factor_regions(node, region, &left, &right);
    if (tdb_cells(node->rank - 1, right.count) == INT64_MAX)
        return TDB_FAIL(
            TDB_ELIMIT,
            "the batches times the inner length of a sparse product must be under 2^63");
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &left, &a));
    TDB_TRY(tdb_plan_entries(plan, node->operands[1], &right, &b));
    /* Panels of rows would each add to every cell of the result. An operand that fits in memory as
     * a dense matrix is either held as one, or has few panels. */
    bool turned = b->estimate > panel_entries(plan->job) &&
                  tdb_stream_bytes(&b->base) > tdb_job_share(plan->job, TDB_SHARE_SPILLS);
    if (turned) {
        swap_last(node->rank, right.start);
        swap_last(node->rank, right.count);
        swap_last(node->rank, right.step);
        TDB_TRY(tdb_plan_entries(plan, tdb_swapaxes(node->operands[1], -1, -2), &right, &b));
    }
    tdb_sparse_product *s = tdb_entry_stream_create(plan, &class, sizeof *s, node, region->count, 2,
                                                    (tdb_stream *[]){&a->base, &b->base});
    if (!s)
        return TDB_ENOMEM;
    s->turned = turned;
    s->entries.base.fanout = 1;
    s->entries.estimate =
        tdb_min(tdb_times(a->estimate, b->estimate), tdb_cells(node->rank, region->count));
    *stream = &s->entries;
    return TDB_OK;
}

const tdb_operator tdb_sparse_times_sparse = {"matmul", .plan_sparse = plan_product};
