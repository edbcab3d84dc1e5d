/* Sparse times sparse, out of core. The right operand is taken a panel of columns at a time. Each
 * panel meets all rows of the left, and a sort puts the results in order and adds up those that
 * came in parts. Only rows and columns that have entries are numbered, so size costs nothing. */
#include "ops/product/sparse.h"
#include "base/bytes.h"
#include "ops/product/gustavson.h"
#include "sort/radix.h"

/* What an entry of the right operand takes in all its copies. */
enum { PANEL_ENTRY_BYTES = 96 };

/* A row of the result that is longer than this many pages goes to the sort in parts. */
enum { PAGES_PER_ROW = 8 };

/* Numbers 0, 1, ... for the distinct ones among some keys. */
typedef struct labels {
    size_t count;
    int64_t *keys;    /* ascending */
    uint32_t *starts; /* of each key's holders within `order`, and their end */
    uint32_t *order;  /* the holders, by key */
} labels;

typedef struct panel {
    tdb_sparse_product *stream;
    tdb_entry_buffer buffer;
    labels inner, columns;
    uint32_t *inner_table; /* 1 + the label of each inner key, if there are few enough of those */
    tdb_csr matrix;
    size_t batch, capacity; /* entries of the result: sorted at a time, and held at most */
} panel;

static int64_t panel_entries(const tdb_job *job)
{
    return tdb_min(tdb_max(tdb_job_share(job, TDB_SHARE_SPILLS) / PANEL_ENTRY_BYTES, 1), INT32_MAX);
}

static tdb_status make_labels(size_t count, const int64_t *keys, labels *l)
{
    const tdb_radix_form form = {1, 12};
    l->keys = tdb_scratch(count * sizeof *l->keys);
    l->starts = tdb_scratch((count + 1) * sizeof *l->starts);
    l->order = tdb_scratch(count * sizeof *l->order);
    tdb_arena_mark mark = tdb_scratch_mark();
    char *records = tdb_scratch(count * form.size);
    if (!l->keys || !l->starts || !l->order || !records)
        return TDB_ENOMEM;
    for (size_t i = 0; i < count; i++)
        tdb_put_le(tdb_put((uint8_t *)records + i * form.size, &keys[i], 8), i, 4);
    TDB_TRY(tdb_radix_sort_in_place(form, count, records));
    l->count = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t key = (int64_t)tdb_load_le(records + i * form.size, 8);
        l->order[i] = (uint32_t)tdb_load_le(records + i * form.size + 8, 4);
        if (l->count == 0 || key != l->keys[l->count - 1]) {
            l->keys[l->count] = key;
            l->starts[l->count++] = (uint32_t)i;
        }
    }
    l->starts[l->count] = (uint32_t)count;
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

/* The entries in a range of the left operand that meet a row of the panel. */
typedef struct matches {
    size_t count;
    uint32_t *sources, *rows; /* which entry, and which row */
    char *factors;
} matches;

static tdb_status find_matches(const panel *p, const tdb_columns *left, matches *m)
{
    int64_t *keys = tdb_scratch(left->count * sizeof *keys);
    *m = (matches){0, tdb_scratch(left->count * sizeof *m->sources),
                   tdb_scratch(left->count * sizeof *m->rows),
                   tdb_scratch(left->count * left->size)};
    if (!keys || !m->sources || !m->rows || !m->factors)
        return TDB_ENOMEM;
    tdb_columns_offsets(left, 0, p->stream->inner_strides[0], keys);
    for (size_t i = 0; i < left->count; i++) {
        const size_t label = find_inner(p, keys[i]);
        m->sources[m->count] = (uint32_t)i;
        m->rows[m->count] = (uint32_t)label - 1;
        m->count += label != 0;
    }
    tdb_pick(m->count, left->size, m->factors, m->sources, left->values);
    return TDB_OK;
}

typedef struct partial_result {
    tdb_accumulator entries;
    uint32_t *sources; /* for each entry: one of the left operand that is in the same row */
    tdb_columns cells; /* room for the coordinates of a batch */
} partial_result;

static int64_t partial_result_bytes(const panel *p)
{
    const tdb_stream *stream = &p->stream->entries.base;
    return (int64_t)(p->capacity * (2 * sizeof(uint32_t) + stream->size) +
                     p->columns.count * sizeof(uint32_t) +
                     tdb_columns_bytes(stream->rank, 0, p->batch));
}

static tdb_status start_result(const panel *p, partial_result *r)
{
    const tdb_stream *stream = &p->stream->entries.base;
    const size_t places = p->columns.count * sizeof(uint32_t);
    r->entries =
        (tdb_accumulator){0, (uint32_t)p->capacity, tdb_scratch(p->capacity * sizeof(uint32_t)),
                          tdb_scratch(p->capacity * stream->size), tdb_scratch(places)};
    r->sources = tdb_scratch(p->capacity * sizeof *r->sources);
    if (!r->entries.columns || !r->entries.sums || !r->entries.places || !r->sources)
        return TDB_ENOMEM;
    memset(r->entries.places, 0xff, places);
    return tdb_columns_create(&r->cells, stream->rank, 0, p->batch);
}

static tdb_status sort_result(const panel *p, const tdb_columns *left, partial_result *r)
{
    const int last = left->rank - 1;
    tdb_columns *cells = &r->cells;
    cells->size = left->size;
    for (size_t done = 0; done < r->entries.count; done += cells->count) {
        cells->count = tdb_min_size(r->entries.count - done, p->batch);
        for (int axis = 0; axis < last; axis++)
            tdb_pick(cells->count, sizeof(int64_t), cells->at[axis], r->sources + done,
                     left->at[axis]);
        tdb_pick(cells->count, sizeof(int64_t), cells->at[last], r->entries.columns + done,
                 p->columns.keys);
        cells->values = (char *)r->entries.sums + done * cells->size;
        TDB_TRY(tdb_sorter_add(p->stream->entries.sorter, cells));
    }
    r->entries.count = 0;
    return TDB_OK;
}

static tdb_status multiply_rows(void *context, const tdb_columns *range)
{
    const panel *p = context;
    tdb_columns left = *range;
    matches m;
    partial_result r;
    TDB_TRY(drop_zeros(p->matrix.dtype, &left));
    TDB_TRY(find_matches(p, &left, &m));
    TDB_TRY(start_result(p, &r));
    for (size_t next = 0, row_end = 0; next < m.count;) {
        const uint32_t source = m.sources[next], first = r.entries.count;
        while (row_end < m.count && tdb_same_row(&left, source, m.sources[row_end]))
            row_end++;
        next += tdb_accumulate_row(&r.entries, &p->matrix, row_end - next, m.rows + next,
                                   m.factors + next * left.size);
        for (uint32_t i = first; i < r.entries.count; i++)
            r.sources[i] = source;
        if (next < row_end || r.entries.count >= p->batch) {
            TDB_TRY(sort_result(p, &left, &r));
            TDB_TRY(tdb_job_poll());
        }
    }
    return sort_result(p, &left, &r);
}

static tdb_status multiply_range(void *context, int64_t range)
{
    const panel *p = context;
    const tdb_sorted *left = tdb_entry_input(&p->stream->entries.base, 0)->sorted;
    return tdb_sorted_each(left, tdb_sorted_bound(left, range), tdb_sorted_bound(left, range + 1),
                           multiply_rows, context);
}

static tdb_status multiply_left(panel *p)
{
    const tdb_stream *stream = &p->stream->entries.base;
    const tdb_sorted *left = tdb_entry_input(stream, 0)->sorted;
    const int64_t ranges = tdb_sorted_ranges(left);
    int64_t longest = 0;
    for (size_t row = 0; row < p->inner.count; row++)
        longest = tdb_max(longest, p->inner.starts[row + 1] - p->inner.starts[row]);
    p->batch = (size_t)tdb_page_entries(stream->plan->job);
    p->capacity =
        p->batch + tdb_min_size(p->columns.count, PAGES_PER_ROW * p->batch) + (size_t)longest;
    const size_t range_bytes = tdb_columns_bytes(left->rank, left->size, (size_t)left->typical);
    return tdb_job_run(stream->plan->job,
                       &(tdb_tasks){multiply_range, p, ranges, "multiplying",
                                    ranges * (int64_t)range_bytes,
                                    tdb_sorted_memory(left) + partial_result_bytes(p)});
}

static tdb_status compress_panel(panel *p)
{
    const tdb_columns *right = &p->buffer.columns;
    const tdb_stream *stream = &p->stream->entries.base, *left = stream->inputs[0];
    const size_t count = right->count;
    uint32_t *column_of = tdb_scratch(count * sizeof *column_of),
             *columns = tdb_scratch(count * sizeof *columns);
    char *values = tdb_scratch(count * right->size);
    if (!column_of || !columns || !values)
        return TDB_ENOMEM;
    int64_t *inner_keys = (int64_t *)values; /* until the values come */
    tdb_columns_offsets(right, 0, p->stream->inner_strides[1], inner_keys);
    TDB_TRY(make_labels(count, inner_keys, &p->inner));
    TDB_TRY(make_labels(count, right->at[right->rank - 1 - p->stream->turned], &p->columns));
    for (size_t label = 0; label < p->columns.count; label++)
        for (size_t i = p->columns.starts[label]; i < p->columns.starts[label + 1]; i++)
            column_of[p->columns.order[i]] = (uint32_t)label;
    tdb_pick(count, sizeof *columns, columns, p->inner.order, column_of);
    tdb_pick(count, right->size, values, p->inner.order, right->values);
    p->matrix = (tdb_csr){stream->dtype, p->inner.starts, columns, values};

    int64_t keys = tdb_cells(left->rank - 2, left->shape) * left->shape[left->rank - 1];
    p->inner_table = NULL;
    if (keys <= 4 * (int64_t)count) {
        if (!(p->inner_table = tdb_scratch((size_t)keys * sizeof *p->inner_table)))
            return TDB_ENOMEM;
        memset(p->inner_table, 0, (size_t)keys * sizeof *p->inner_table);
        for (size_t label = 0; label < p->inner.count; label++)
            p->inner_table[p->inner.keys[label]] = (uint32_t)label + 1;
    }
    return TDB_OK;
}

static tdb_status use_panel(panel *p)
{
    if (p->buffer.columns.count == 0)
        return TDB_OK;
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = compress_panel(p);
    if (!status)
        status = multiply_left(p);
    tdb_scratch_release(mark);
    p->buffer.columns.count = 0;
    return status;
}

static tdb_status add_to_panel(void *context, const tdb_columns *range)
{
    panel *p = context;
    const tdb_stream *stream = &p->stream->entries.base;
    tdb_columns right = *range;
    TDB_TRY(drop_zeros(stream->dtype, &right));
    if ((int64_t)(p->buffer.columns.count + right.count) > panel_entries(stream->plan->job))
        TDB_TRY(use_panel(p));
    return tdb_entry_buffer_add(&p->buffer, &right);
}

static int64_t panel_bytes(const tdb_entry_stream *right)
{
    return tdb_min(right->estimate, panel_entries(right->base.plan->job)) * PANEL_ENTRY_BYTES;
}

static tdb_status multiply_by_panels(tdb_sparse_product *s)
{
    const tdb_entry_stream *right = tdb_entry_input(&s->entries.base, 1);
    tdb_job *job = right->base.plan->job;
    /* The panel is an intermediate result, and so leaves less room for the sort's runs. */
    tdb_job_charge(job, panel_bytes(right), TDB_IN_MEMORY);
    panel p = {s};
    tdb_status status = tdb_sorted_each(right->sorted, NULL, NULL, add_to_panel, &p);
    if (!status)
        status = use_panel(&p);
    tdb_job_charge(job, -panel_bytes(right), TDB_IN_MEMORY);
    tdb_free(p.buffer.memory);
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
    if (full)
        return tdb_multiply_by_full_factor(s);
    TDB_TRY(tdb_entry_stream_sort(&s->entries, TDB_DUPLICATES_SUM));
    TDB_TRY(multiply_by_panels(s));
    return tdb_entry_stream_sorted(&s->entries);
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    const tdb_entry_stream *right = tdb_entry_input(stream, 1);
    tdb_footprint own = tdb_sorting_footprint(stream);
    own.transient = tdb_max(panel_bytes(right), tdb_full_factor_bytes(right));
    if (!stream->drains) {
        own.kept = tdb_plus(own.kept, own.transient);
        own.transient = 0;
    }
    return own;
}

static void release(tdb_stream *stream)
{
    tdb_spill_free(&((tdb_sparse_product *)stream)->full);
    tdb_entry_stream_release(stream);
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
                                           .release = release, .footprint = footprint};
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
    /* Rows of the result can be cut evenly only if there are not far more of them than entries. */
    s->entries.base.drains = node->rank > 2 || !tdb_full_factor_bytes(b) ||
                             region->count[0] > a->estimate ||
                             region->count[1] > tdb_page_entries(plan->job);
    s->entries.base.fanout = s->entries.base.drains ? 1 : a->base.fanout + 1;
    s->entries.estimate =
        tdb_min(tdb_times(a->estimate, b->estimate), tdb_cells(node->rank, region->count));
    *stream = &s->entries;
    return TDB_OK;
}

const tdb_operator tdb_sparse_times_sparse = {"matmul", .plan_sparse = plan_product};
