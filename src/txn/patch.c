/* Small writes, held back so that a block is encoded once however many of them hit it. A tensor's
 * patches are one log: each is its region (start, count and step per axis), then its values. */

#include "codec/scale.h"
#include "dense/dense.h"
#include "sparse/sort.h"
#include "sparse/sparse.h"
#include "txn/txn.h"

/* Every cell of a patch becomes an edit, even one that only confirms the fill value. */
enum { LARGEST_SPARSE_PATCH = 4096 };

/* A patch, by its place in the log, and one chunk that it touches. */
typedef struct hit {
    int64_t chunk; /* the key that hits are sorted by */
    size_t offset;
} hit;

static size_t values_size(const tdb_schema *schema, const tdb_region *region)
{
    return (size_t)tdb_times(tdb_cells(region->rank, region->count),
                             (int64_t)tdb_dtype_size(schema->dtype));
}

static size_t header_size(int rank)
{
    return 3 * sizeof(int64_t) * (size_t)rank;
}

/* The memory that a patch takes, in the log and while it is merged. */
static size_t weight_of(const tdb_tensor *tensor, const tdb_region *region)
{
    const tdb_schema *schema = &tensor->now.stored.schema;
    if (schema->sparse)
        return header_size(region->rank) + values_size(schema, region);
    tdb_chunk_grid grid;
    tdb_chunk_grid_init(&grid, &tensor->now.stored, region);
    return header_size(region->rank) + values_size(schema, region) +
           (size_t)grid.pieces * 2 * sizeof(hit);
}

bool tdb_patch_fits(const tdb_tensor *tensor, const tdb_region *region)
{
    const tdb_schema *schema = &tensor->now.stored.schema;
    size_t limit = (size_t)tdb_job_share(&tensor->txn->job, TDB_SHARE_PATCHES) / 4;
    if (schema->sparse && tdb_cells(region->rank, region->count) > LARGEST_SPARSE_PATCH)
        return false;
    return values_size(schema, region) <= limit && weight_of(tensor, region) <= limit;
}

tdb_status tdb_patch_reserve(tdb_tensor *tensor, const tdb_region *region)
{
    tdb_txn *txn = tensor->txn;
    const tdb_schema *schema = &tensor->now.stored.schema;
    TDB_TRY(tdb_tensor_will_change(tensor));
    if (txn->patch_weight + weight_of(tensor, region) >
        (size_t)tdb_job_share(&txn->job, TDB_SHARE_PATCHES))
        TDB_TRY(tdb_patches_flush_all(txn));
    return TDB_LIST_RESERVE(&tensor->patches,
                            header_size(region->rank) + values_size(schema, region))
               ? TDB_OK
               : TDB_ENOMEM;
}

void tdb_patch_add(tdb_tensor *tensor, const tdb_region *region, const void *values)
{
    tdb_txn *txn = tensor->txn;
    const tdb_schema *schema = &tensor->now.stored.schema;
    size_t size = values_size(schema, region), weight = weight_of(tensor, region);
    size_t axes = sizeof(int64_t) * (size_t)region->rank;
    uint8_t *at = tdb_put(tensor->patches.items + tensor->patches.count, region->start, axes);
    at = tdb_put(tdb_put(at, region->count, axes), region->step, axes);
    memcpy(at, values, size);
    if (schema->tolerance) /* now, since a cell may be read from here */
        tdb_snap(schema, size / tdb_dtype_size(schema->dtype), at, at);
    tensor->patches.count += header_size(region->rank) + size;
    tensor->patch_weight += weight;
    txn->patch_weight += weight;
    tdb_tensor_changed(tensor);
}

/* Returns the offset of the next patch. */
static size_t read_patch(const tdb_tensor *tensor, size_t offset, tdb_region *region,
                         tdb_window *values)
{
    const tdb_schema *schema = &tensor->now.stored.schema;
    size_t axes = sizeof(int64_t) * (size_t)schema->rank;
    uint8_t *at = tensor->patches.items + offset;
    region->rank = schema->rank;
    memcpy(region->start, at, axes);
    memcpy(region->count, at + axes, axes);
    memcpy(region->step, at + 2 * axes, axes);
    tdb_window_packed(values, at + 3 * axes, schema->rank, region->count,
                      tdb_dtype_size(schema->dtype));
    return offset + 3 * axes + values_size(schema, region);
}

typedef struct merge {
    const tdb_tensor *tensor;
    tdb_descriptor next;
    tdb_chunk_grid chunks; /* all of them, which hits are numbered by */
    TDB_LIST(hit) hits;
    TDB_LIST(size_t) runs; /* where each chunk's hits start, and where the last ones end */
} merge;

static tdb_status group_by_chunk(merge *m)
{
    const tdb_schema *schema = &m->next.stored.schema;
    tdb_region whole;
    tdb_region_whole(&whole, schema->rank, schema->shape);
    tdb_chunk_grid_init(&m->chunks, &m->next.stored, &whole);
    for (size_t offset = 0, next; offset < m->tensor->patches.count; offset = next) {
        tdb_region region;
        tdb_window values;
        tdb_chunk_grid grid;
        next = read_patch(m->tensor, offset, &region, &values);
        tdb_chunk_grid_init(&grid, &m->next.stored, &region);
        for (int64_t index = 0; index < grid.pieces; index++) {
            tdb_box piece;
            int64_t cell[TDB_MAX_RANK];
            tdb_chunk_grid_piece(&grid, index, &piece, cell);
            const hit h = {tdb_chunk_grid_index(&m->chunks, cell), offset};
            if (!TDB_LIST_PUSH(&m->hits, h))
                return TDB_ENOMEM;
        }
    }
    TDB_TRY(
        tdb_radix_sort_in_place((tdb_radix_form){1, sizeof(hit)}, m->hits.count, m->hits.items));
    for (size_t i = 0; i <= m->hits.count; i++)
        if ((i == 0 || i == m->hits.count ||
             m->hits.items[i].chunk != m->hits.items[i - 1].chunk) &&
            !TDB_LIST_PUSH(&m->runs, i))
            return TDB_ENOMEM;
    return TDB_OK;
}

static tdb_status merge_chunk(void *context, int64_t index)
{
    merge *m = context;
    const hit *h = m->hits.items + m->runs.items[index],
              *end = m->hits.items + m->runs.items[index + 1];
    int64_t cell[TDB_MAX_RANK];
    tdb_box piece;
    tdb_chunk_grid_piece(&m->chunks, h->chunk, &piece, cell);
    tdb_chunk_edit edit;
    TDB_TRY(tdb_chunk_edit_begin(&edit, &m->next.stored, cell));
    for (; h < end; h++) {
        tdb_region region;
        tdb_window values;
        read_patch(m->tensor, h->offset, &region, &values);
        TDB_TRY(tdb_chunk_edit_paste(&edit, &region, &values));
    }
    return tdb_chunk_edit_end(&edit);
}

static tdb_status merge_into_chunks(merge *m)
{
    tdb_status status = group_by_chunk(m);
    int64_t memory = tdb_chunk_edit_memory(&m->next.stored), chunks = (int64_t)m->runs.count - 1;
    if (!status)
        status = tdb_job_run(&m->tensor->txn->job,
                             &(tdb_tasks){merge_chunk, m, chunks, "writing", 0, memory});
    tdb_free(m->hits.items);
    tdb_free(m->runs.items);
    return status;
}

static tdb_status add_cells(tdb_sorter *sorter, const tdb_region *region, size_t size, char *values)
{
    tdb_columns cells;
    size_t count = (size_t)tdb_cells(region->rank, region->count);
    TDB_TRY(tdb_columns_create(&cells, region->rank, size, count));
    cells.values = values;
    for (; cells.count < count; cells.count++) {
        int64_t rest = (int64_t)cells.count;
        for (int axis = region->rank; axis--; rest /= region->count[axis])
            cells.at[axis][cells.count] =
                region->start[axis] + rest % region->count[axis] * region->step[axis];
    }
    return tdb_sorter_add(sorter, &cells);
}

static tdb_status sort_patches(const tdb_tensor *tensor, tdb_sorter *sorter)
{
    for (size_t offset = 0; offset < tensor->patches.count;) {
        tdb_region region;
        tdb_window values;
        offset = read_patch(tensor, offset, &region, &values);
        tdb_arena_mark mark = tdb_scratch_mark();
        tdb_status status = add_cells(sorter, &region,
                                      tdb_dtype_size(tensor->now.stored.schema.dtype), values.data);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    return tdb_sorter_finish(sorter);
}

static tdb_status merge_into_pages(const tdb_tensor *tensor, tdb_stored *next)
{
    const tdb_schema *schema = &next->schema;
    tdb_job *job = &tensor->txn->job;
    tdb_sorter *sorter;
    TDB_TRY(tdb_sorter_create(job, schema->dtype, schema->rank, schema->shape, TDB_DUPLICATES_LAST,
                              &sorter));
    tdb_status status = sort_patches(tensor, sorter);
    if (!status)
        status = tdb_sparse_write(next, job, (tdb_clearing){0}, tdb_sorter_result(sorter));
    tdb_sorter_free(sorter);
    return status;
}

void tdb_patches_drop(tdb_tensor *tensor)
{
    tdb_free(tensor->patches.items);
    tensor->txn->patch_weight -= tensor->patch_weight;
    tensor->patch_weight = tensor->indexed = 0;
    tdb_table_free(&tensor->patched_cells);
    memset(&tensor->patches, 0, sizeof tensor->patches);
}

/* This changes no value, so it leaves the clock alone. */
tdb_status tdb_patches_flush(tdb_tensor *tensor)
{
    tensor = tdb_tensor_source(tensor);
    if (tensor->patches.count == 0)
        return TDB_OK;
    merge m = {tensor, tensor->now};
    tdb_status status = m.next.stored.schema.sparse ? merge_into_pages(tensor, &m.next.stored)
                                                    : merge_into_chunks(&m);
    if (!status)
        status = tdb_descriptor_put(&m.next, tensor->txn->records);
    TDB_TRY(tdb_statement_end(tensor->txn, status));
    tensor->now = m.next;
    tdb_patches_drop(tensor);
    return tdb_fixed_freeze(tensor);
}

tdb_status tdb_patches_flush_all(tdb_txn *txn)
{
    for (size_t at = 0; txn->patch_weight && at < txn->tensors.capacity; at++)
        if (txn->tensors.slots[at].item)
            TDB_TRY(tdb_patches_flush(txn->tensors.slots[at].item));
    return TDB_OK;
}

typedef struct sought {
    const tdb_tensor *tensor;
    const tdb_region *cell;
} sought;

static bool is_patch_of(const void *item, const void *key)
{
    const sought *s = key;
    return !memcmp(s->tensor->patches.items + (uintptr_t)item - 1, s->cell->start,
                   (size_t)s->cell->rank * sizeof(int64_t));
}

static uint64_t hash_of(const tdb_region *cell)
{
    return tdb_hash(cell->start, (size_t)cell->rank * sizeof(int64_t), 0);
}

static uint8_t *patched_value(const tdb_tensor *tensor, const tdb_region *cell)
{
    uintptr_t item = (uintptr_t)tdb_table_find(&tensor->patched_cells, hash_of(cell), is_patch_of,
                                               &(sought){tensor, cell});
    return item ? tensor->patches.items + item - 1 + header_size(cell->rank) : NULL;
}

/* A cell's first patch is the one in the table, and is given each later value too. */
static tdb_status index_patches(tdb_tensor *tensor)
{
    enum { TABLE_BYTES = 4 * sizeof(struct tdb_table_slot) };
    while (tensor->indexed < tensor->patches.count) {
        tdb_region region;
        tdb_window values;
        size_t next = read_patch(tensor, tensor->indexed, &region, &values);
        if (tdb_cells(region.rank, region.count) > 1)
            return tdb_patches_flush(tensor);
        uint8_t *first = patched_value(tensor, &region);
        if (first)
            memcpy(first, values.data, tdb_dtype_size(tensor->now.stored.schema.dtype));
        else if (!tdb_table_add(&tensor->patched_cells, hash_of(&region),
                                (void *)(tensor->indexed + 1)))
            return TDB_ENOMEM;
        tensor->patch_weight += TABLE_BYTES;
        tensor->txn->patch_weight += TABLE_BYTES;
        tensor->indexed = next;
    }
    return TDB_OK;
}

static tdb_status read_cell(const tdb_stored *stored, const tdb_region *cell, void *value)
{
    return stored->schema.sparse ? tdb_sparse_get(stored, cell->start, value)
                                 : tdb_dense_read(stored, cell, &(tdb_window){.data = value});
}

tdb_status tdb_tensor_get(tdb_tensor *tensor, const tdb_region *cell, void *value)
{
    tensor = tdb_tensor_source(tensor);
    TDB_TRY(index_patches(tensor));
    const uint8_t *patched = tensor->patches.count ? patched_value(tensor, cell) : NULL;
    if (patched) {
        memcpy(value, patched, tdb_dtype_size(tensor->now.stored.schema.dtype));
        return TDB_OK;
    }
    TDB_TRY(tdb_records_enter(tensor->txn->records));
    return tdb_records_leave(tensor->txn->records, read_cell(&tensor->now.stored, cell, value));
}
