/* Checking a tensor's blocks against their summaries, and all of them against its description. */
#include <inttypes.h>
#include <math.h>

#include "codec/codec.h"
#include "dense/dense.h"
#include "sparse/sparse.h"
#include "txn/verify.h"

enum { BLOCKS_AT_ONCE = 64 };

typedef struct block {
    tdb_head head;
    bool decode, is_last;
    int64_t next[TDB_MAX_RANK]; /* the place of the block after it */
    tdb_error fault;
} block;

typedef struct scan {
    const tdb_stored *tensor;
    int32_t words;
    uint64_t checked;
    tdb_job *job;
    tdb_faults *faults;
    block *blocks;
    int64_t waiting;
    int64_t count, entries, bytes;
} scan;

/* The bits of a NaN that arithmetic made depend on the processor. */
static bool same_number(tdb_dtype dtype, const tdb_scalar *a, const tdb_scalar *b)
{
    if (!tdb_is_inexact(dtype))
        return !memcmp(a->bytes, b->bytes, tdb_dtype_size(dtype));
    tdb_scalar x = tdb_scalar_cast(TDB_COMPLEX128, dtype, a),
               y = tdb_scalar_cast(TDB_COMPLEX128, dtype, b);
    for (int part = 0; part < 2; part++)
        if (x.c128[part] != y.c128[part] && !(isnan(x.c128[part]) && isnan(y.c128[part])))
            return false;
    return true;
}

static tdb_status check_summary(tdb_dtype dtype, const tdb_summary *stored, const void *values)
{
    tdb_summary fresh;
    tdb_summarize(dtype, (size_t)stored->cells, values, &fresh);
    return fresh.nans == stored->nans && fresh.nonzero == stored->nonzero &&
                   same_number(tdb_working_dtype(dtype), &fresh.min, &stored->min) &&
                   same_number(tdb_working_dtype(dtype), &fresh.max, &stored->max) &&
                   same_number(tdb_widest_dtype(dtype), &fresh.sum, &stored->sum)
               ? TDB_OK
               : TDB_DAMAGED("its summary does not match its values");
}

static tdb_status check_values(const tdb_schema *schema, const tdb_summary *stored,
                               const void *values)
{
    const size_t cells = (size_t)stored->cells;
    const void *snapped = values;
    TDB_TRY(tdb_snap_copy(schema, cells, &snapped));
    if (snapped != values && memcmp(snapped, values, cells * tdb_dtype_size(schema->dtype)) != 0)
        return TDB_DAMAGED("a value is off the grid of its tolerance");
    return check_summary(schema->dtype, stored, values);
}

static tdb_status check_chunk(const tdb_stored *tensor, const tdb_head *head)
{
    const tdb_dtype dtype = tensor->schema.dtype;
    const size_t cells = (size_t)head->summary.cells;
    tdb_bytes payload;
    void *values = tdb_scratch(cells * tdb_dtype_size(dtype));
    if (!values)
        return TDB_ENOMEM;
    TDB_TRY(tdb_block_payload(tensor, head, false, &payload));
    tdb_status status = tdb_decode(dtype, cells, payload, NULL, values);
    return tdb_block_blame(tensor, head->at,
                           status ? status : check_values(&tensor->schema, &head->summary, values));
}

static bool entries_ascend(const tdb_columns *entries, const block *b)
{
    int64_t previous[TDB_MAX_RANK], cell[TDB_MAX_RANK];
    memcpy(previous, b->head.at, sizeof previous);
    for (size_t i = 0; i < entries->count; i++) {
        tdb_columns_get(entries, i, cell);
        if (tdb_coordinates_compare(entries->rank, cell, previous) < (i > 0))
            return false;
        tdb_columns_get(entries, i, previous);
    }
    return b->is_last || tdb_coordinates_compare(entries->rank, previous, b->next) < 0;
}

/* Loading has checked the upper ends. */
static bool reaches_lower_ends(const tdb_columns *entries, const tdb_head *head)
{
    for (int axis = 0; axis < entries->rank; axis++) {
        size_t i = 0;
        while (i < entries->count && entries->at[axis][i] != head->low[axis])
            i++;
        if (i == entries->count)
            return false;
    }
    return true;
}

static tdb_status check_entries(const tdb_schema *schema, const block *b, tdb_columns *entries)
{
    if (!entries_ascend(entries, b))
        return TDB_DAMAGED("its entries are out of order");
    if (!reaches_lower_ends(entries, &b->head))
        return TDB_DAMAGED("its entries do not match its bounding box");
    TDB_TRY(check_values(schema, &b->head.summary, entries->values));
    TDB_TRY(tdb_columns_drop_fill(entries, &schema->fill));
    return (int64_t)entries->count == b->head.summary.cells
               ? TDB_OK
               : TDB_DAMAGED("an entry holds the fill value");
}

static tdb_status check_page(const tdb_stored *tensor, const block *b)
{
    const tdb_schema *schema = &tensor->schema;
    tdb_columns entries;
    TDB_TRY(tdb_columns_create(&entries, schema->rank, tdb_dtype_size(schema->dtype),
                               (size_t)b->head.summary.cells));
    TDB_TRY(tdb_page_load(tensor, &b->head, NULL, &entries));
    TDB_TRY(tdb_page_verify_index(tensor, &b->head, &entries));
    return tdb_block_blame(tensor, b->head.at, check_entries(schema, b, &entries));
}

static tdb_status check_block(const tdb_stored *tensor, block *b)
{
    tdb_head *head = &b->head;
    TDB_TRY(tdb_head_get(tensor, head->at, head));
    if (!tensor->schema.sparse)
        TDB_TRY(tdb_chunk_check_place(tensor, head));
    if (!b->decode)
        return TDB_OK;
    return tensor->schema.sparse ? check_page(tensor, b) : check_chunk(tensor, head);
}

static tdb_status check_codes(const scan *s, const tdb_head *head)
{
    const tdb_summary *summary = &head->summary;
    return s->tensor->schema.dtype != TDB_STR || !head->found ||
                   (summary->min.i32 >= -1 && summary->max.i32 < s->words)
               ? TDB_OK
               : tdb_block_blame(s->tensor, head->at, TDB_DAMAGED("a code is no word's"));
}

static tdb_status run_block(void *context, int64_t index)
{
    const scan *s = context;
    tdb_status status = check_block(s->tensor, &s->blocks[index]);
    if (!status)
        status = check_codes(s, &s->blocks[index].head);
    tdb_error_save(&s->blocks[index].fault, status);
    return status == TDB_ECORRUPT ? TDB_OK : status;
}

static tdb_status check_waiting(scan *s)
{
    const tdb_schema *schema = &s->tensor->schema;
    tdb_job_round(s->job, s->count / BLOCKS_AT_ONCE,
                  tdb_max(s->tensor->blocks, s->count) / BLOCKS_AT_ONCE + 1);
    TDB_TRY(tdb_job_run(
        s->job, &(tdb_tasks){run_block, s, s->waiting, "checking", s->tensor->bytes / s->job->runs,
                             schema->sparse ? 0 : tdb_chunk_edit_memory(s->tensor)}));
    for (const block *b = s->blocks; s->waiting; s->waiting--, b++) {
        TDB_TRY(tdb_fault(s->faults, tdb_error_raise(&b->fault)));
        s->count++;
        s->entries += b->head.summary.cells;
        s->bytes += b->head.size;
    }
    return TDB_OK;
}

/* The keys of one kind, in order. */
typedef struct listing {
    tdb_key first;
    tdb_record record;
} listing;

static tdb_status advance(const scan *s, listing *l, tdb_seek seek)
{
    TDB_TRY(tdb_view_seek_key(s->tensor->view, l->record.key, TDB_KEY_KIND_SIZE, seek, &l->record));
    return l->record.found &&
                   l->record.key.size != TDB_KEY_KIND_SIZE + 8 * (size_t)s->tensor->schema.rank
               ? TDB_DAMAGED("a key is malformed")
               : TDB_OK;
}

static tdb_status begin(const scan *s, listing *l, tdb_key_kind kind)
{
    tdb_key_start(&l->first, s->tensor->id, kind);
    l->record.key = tdb_key_bytes(&l->first);
    return advance(s, l, TDB_SEEK_FROM);
}

/* Negative if `a` is at an earlier place than `b`. An ended listing comes last. */
static int compare_places(const tdb_record *a, const tdb_record *b)
{
    if (!a->found || !b->found)
        return !a->found - !b->found;
    return memcmp(a->key.data + TDB_KEY_KIND_SIZE, b->key.data + TDB_KEY_KIND_SIZE,
                  a->key.size - TDB_KEY_KIND_SIZE);
}

/* Find the next place that has a payload or a summary, and whether it is yet to be checked. */
static tdb_status next_place(const scan *s, listing both[2], int64_t *at, bool *found, bool *is_new)
{
    if (!(*found = both[0].record.found || both[1].record.found))
        return TDB_OK;
    const int order = compare_places(&both[0].record, &both[1].record);
    *is_new = order || both[0].record.version > s->checked || both[1].record.version > s->checked;
    tdb_block_place(s->tensor, both[order >= 0].record.key, at);
    if (order <= 0)
        TDB_TRY(advance(s, &both[0], TDB_SEEK_AFTER));
    return order >= 0 ? advance(s, &both[1], TDB_SEEK_AFTER) : TDB_OK;
}

/* `at` is left at the last place that was reached. */
static tdb_status list_blocks(scan *s, int64_t *at)
{
    listing both[2];
    bool found, is_new;
    TDB_TRY(begin(s, &both[0], TDB_KEY_PAYLOAD));
    TDB_TRY(begin(s, &both[1], TDB_KEY_SUMMARY));
    TDB_TRY(next_place(s, both, at, &found, &is_new));
    while (found) {
        block *b = &s->blocks[s->waiting++];
        b->head = (tdb_head){0};
        b->decode = is_new;
        b->is_last = true;
        memcpy(b->head.at, at, sizeof b->head.at);
        TDB_TRY(next_place(s, both, at, &found, &is_new));
        memcpy(b->next, at, sizeof b->next);
        b->is_last = !found;
        b->decode |= found && is_new && s->tensor->schema.sparse; /* it may now reach too far */
        if (s->waiting == BLOCKS_AT_ONCE)
            TDB_TRY(check_waiting(s));
    }
    return TDB_OK;
}

static tdb_status check_all(scan *s)
{
    const tdb_stored *tensor = s->tensor;
    const uint64_t faults = s->faults->count;
    int64_t reached[TDB_MAX_RANK] = {0};
    tdb_status status = list_blocks(s, reached);
    if (status == TDB_ECORRUPT)
        tdb_error_prefix(status, "cannot read '%s' from %s on: ", tensor->name,
                         tdb_block_where(tensor, reached).text);
    TDB_TRY(tdb_fault(s->faults, status));
    TDB_TRY(check_waiting(s));
    if (s->faults->count > faults)
        return TDB_OK;
    if (s->count != tensor->blocks)
        return TDB_DAMAGED("'%s' has %" PRId64 " %s, but %" PRId64 " were written", tensor->name,
                           s->count, tensor->schema.sparse ? "pages" : "chunks",
                           (int64_t)tensor->blocks);
    return s->entries == tensor->entries && s->bytes == tensor->bytes
               ? TDB_OK
               : TDB_DAMAGED("the sizes of '%s' do not add up", tensor->name);
}

tdb_status tdb_blocks_verify(const tdb_descriptor *tensor, uint64_t checked, tdb_job *job,
                             tdb_faults *faults)
{
    scan s = {&tensor->stored, tensor->words.count,
              checked,         job,
              faults,          tdb_alloc(BLOCKS_AT_ONCE * sizeof(block))};
    tdb_status status = s.blocks ? check_all(&s) : TDB_ENOMEM;
    tdb_free(s.blocks);
    return status;
}
