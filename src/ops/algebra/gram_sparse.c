/* The Gram matrix of sparse rows, by Gustavson's method. A batch of rows stays in the shared cache
 * with an index by column. A task takes some columns, and for each adds up the tails of the rows
 * that have it: into one row of the result, which stays in L1 and is no other task's. */
#include "ops/algebra/loops.h"
#include "ops/algebra/matrix.h"

enum { RANGES_AT_ONCE = 16, PAGES_IN_BATCH = 24, TASKS = 128 };

typedef struct batch {
    const tdb_entry_stream *source;
    tdb_sheet gram;
    size_t count, capacity;
    int64_t last_row;
    size_t rows; /* that have ended */

    double *values;
    tdb_row_tail *tails; /* by column */
    uint32_t *row_ends;  /* for each of `rows` */
    uint32_t *tail_ends; /* for each column */
    uint16_t *columns;

    int64_t first_range;
    tdb_entry_buffer ranges[RANGES_AT_ONCE];
} batch;

/* It holds two full rows, so a full batch has one that has ended. */
static int64_t capacity_for(const tdb_entry_stream *source)
{
    const int64_t usual = PAGES_IN_BATCH * tdb_page_entries(source->base.plan->job);
    return tdb_max(tdb_min(usual, source->estimate), 2 * source->base.shape[1]);
}

tdb_footprint tdb_sparse_gram_footprint(const tdb_entry_stream *entries)
{
    const size_t each = sizeof(double) + sizeof(tdb_row_tail) + sizeof(uint32_t) + sizeof(uint16_t);
    const size_t page =
        tdb_columns_bytes(2, sizeof(double), (size_t)tdb_page_entries(entries->base.plan->job));
    return (tdb_footprint){.transient = capacity_for(entries) * (int64_t)each +
                                        entries->base.shape[1] * (int64_t)sizeof(uint32_t),
                           .buffers = RANGES_AT_ONCE * (int64_t)page};
}

static void index_columns(batch *b, size_t count)
{
    memset(b->tail_ends, 0, (size_t)b->gram.columns * sizeof *b->tail_ends);
    for (size_t i = 0; i < count; i++)
        b->tail_ends[b->columns[i]]++;
    for (uint32_t column = 0, before = 0; column < b->gram.columns; column++) {
        const uint32_t own = b->tail_ends[column];
        b->tail_ends[column] = before;
        before += own;
    }
    for (uint32_t row = 0, i = 0; row < b->rows; row++)
        for (const uint32_t end = b->row_ends[row]; i < end; i++)
            b->tails[b->tail_ends[b->columns[i]]++] = (tdb_row_tail){i, end};
}

static tdb_status add_columns(void *context, int64_t task)
{
    const batch *b = context;
    const int64_t side = b->gram.columns;
    for (int64_t column = side * task / TASKS; column < side * (task + 1) / TASKS; column++) {
        const uint32_t first = column ? b->tail_ends[column - 1] : 0;
        *tdb_sheet_cell(b->gram, side, column) +=
            TDB_ISA_PICK(tdb_algebra_kernels)
                ->add_pairs(b->tail_ends[column] - first, b->tails + first, b->columns, b->values,
                            tdb_sheet_cell(b->gram, column, 0));
    }
    return TDB_OK;
}

/* Add the rows that have ended, and keep the entries of the one that may go on. */
static tdb_status flush(batch *b)
{
    const size_t done = b->rows ? b->row_ends[b->rows - 1] : 0;
    index_columns(b, done);
    TDB_TRY(
        tdb_job_run(b->source->base.plan->job, &(tdb_tasks){add_columns, b, TASKS, "multiplying"}));
    b->count -= done;
    b->rows = 0;
    memmove(b->values, b->values + done, b->count * sizeof *b->values);
    memmove(b->columns, b->columns + done, b->count * sizeof *b->columns);
    return TDB_OK;
}

static void append(batch *b, const tdb_columns *entries, size_t first, size_t count)
{
    const int64_t *rows = entries->at[0] + first, *columns = entries->at[1] + first;
    memcpy(b->values + b->count, entries->values + first * entries->size, count * entries->size);
    uint16_t *narrow = b->columns + b->count;
    for (size_t i = 0; i < count; i++)
        narrow[i] = (uint16_t)columns[i];
    int64_t row = b->count ? b->last_row : rows[0];
    for (size_t i = 0; i < count; row = rows[i++])
        if (rows[i] != row)
            b->row_ends[b->rows++] = (uint32_t)(b->count + i);
    b->last_row = row;
    b->count += count;
}

static tdb_status take(batch *b, const tdb_columns *entries)
{
    for (size_t first = 0; first < entries->count;) {
        if (b->count == b->capacity)
            TDB_TRY(flush(b));
        const size_t count = tdb_min_size(entries->count - first, b->capacity - b->count);
        append(b, entries, first, count);
        first += count;
    }
    return TDB_OK;
}

static tdb_status read_range(void *context, int64_t index)
{
    batch *b = context;
    const tdb_sorted *sorted = b->source->sorted;
    const int64_t range = b->first_range + index;
    b->ranges[index].columns.count = 0;
    return tdb_sorted_each(sorted, tdb_sorted_bound(sorted, range),
                           tdb_sorted_bound(sorted, range + 1), tdb_entry_buffer_add,
                           &b->ranges[index]);
}

static tdb_status take_all(batch *b)
{
    const tdb_sorted *sorted = b->source->sorted;
    tdb_job *job = b->source->base.plan->job;
    const int64_t ranges = tdb_sorted_ranges(sorted);
    for (; b->first_range < ranges; b->first_range += RANGES_AT_ONCE) {
        const int64_t count = tdb_min(ranges - b->first_range, RANGES_AT_ONCE);
        tdb_job_round(job, b->first_range / RANGES_AT_ONCE, tdb_ceil_div(ranges, RANGES_AT_ONCE));
        TDB_TRY(
            tdb_job_run(job, &(tdb_tasks){read_range, b, count, "multiplying",
                                          RANGES_AT_ONCE * sorted->typical * (int64_t)sorted->size,
                                          tdb_sorted_memory(sorted)}));
        for (int64_t i = 0; i < count; i++)
            TDB_TRY(take(b, &b->ranges[i].columns));
    }
    if (b->count)
        b->row_ends[b->rows++] = (uint32_t)b->count;
    return flush(b);
}

tdb_status tdb_add_sparse_gram(const tdb_entry_stream *entries, tdb_sheet gram)
{
    tdb_job *job = entries->base.plan->job;
    batch b = {entries, gram, .capacity = (size_t)capacity_for(entries)};
    tdb_spill room;
    TDB_TRY(tdb_spill_create(job, tdb_sparse_gram_footprint(entries).transient, &room));
    b.values = (double *)room.data;
    b.tails = (tdb_row_tail *)(b.values + b.capacity);
    b.row_ends = (uint32_t *)(b.tails + b.capacity);
    b.tail_ends = b.row_ends + b.capacity;
    b.columns = (uint16_t *)(b.tail_ends + gram.columns);
    const tdb_status status = take_all(&b);
    tdb_job_round(job, 0, 1);
    for (int i = 0; i < RANGES_AT_ONCE; i++)
        tdb_free(b.ranges[i].memory);
    tdb_spill_free(&room);
    return status;
}
