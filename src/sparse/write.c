/* Merging sorted edits into pages. The space is split among tasks at bounds that no page's entries
 * straddle, and each task walks its pages in order, making new ones of old entries and edits. */
#include "base/error.h"
#include "sparse/sparse.h"

enum { PAGES_PER_TASK = 32 };

typedef struct writing {
    tdb_stored *tensor;
    tdb_clearing clearing;
    const tdb_sorted *edits;
    size_t page_entries;
    tdb_sorted tasks; /* only its cuts */
} writing;

typedef struct writer {
    const writing *job;
    int rank;
    const int64_t *low, *high;

    /* Pages before `passed` are dealt with. One is open from where it began until `passed`. */
    bool open, at_end;
    int64_t passed[TDB_MAX_RANK];
    tdb_columns old; /* the open page's entries that are still to be merged */
    TDB_LIST(char) old_memory;
    size_t stored; /* the entries that it has in the file */

    tdb_columns built; /* not yet written; room for two pages */
    int64_t key[TDB_MAX_RANK];
    size_t former; /* the entries of the one page that it is made from, or 0 */
    bool building, key_exists;
} writer;

static void copy_cell(const writer *w, int64_t *to, const int64_t *from)
{
    memmove(to, from, (size_t)w->rank * sizeof *to);
}

static bool is_before(const writer *w, const int64_t *cell, const int64_t *bound)
{
    return !bound || tdb_coordinates_compare(w->rank, cell, bound) < 0;
}

static tdb_status emit(writer *w, size_t count)
{
    tdb_columns part;
    tdb_columns_slice(&w->built, 0, count, &part);
    TDB_TRY(tdb_page_store(w->job->tensor, w->key, &part));
    tdb_columns_slice(&w->built, count, w->built.count, &part);
    w->built.count = 0;
    tdb_columns_append(&w->built, &part);
    w->key_exists = false;
    w->former = 0;
    if (w->built.count)
        tdb_columns_get(&w->built, 0, w->key);
    return TDB_OK;
}

/* Up to two pages are held back, in case they are the last and must split evenly. */
static tdb_status build(writer *w, const tdb_columns *entries)
{
    const size_t page = w->job->page_entries;
    for (size_t done = 0; done < entries->count;) {
        const size_t left = entries->count - done;
        const bool sure_to_be_full =
            w->built.count <= page && w->built.count + left > page + page / 2;
        const size_t room = (sure_to_be_full ? page : 2 * page) - w->built.count;
        tdb_columns part;
        tdb_columns_slice(entries, done, done + (left < room ? left : room), &part);
        tdb_columns_append(&w->built, &part);
        done += part.count;
        if (done == entries->count)
            break;
        TDB_TRY(emit(w, page));
        if (!w->built.count)
            tdb_columns_get(entries, done, w->key);
    }
    return TDB_OK;
}

/* A page that overflows splits evenly, which leaves both halves room to grow. */
static tdb_status finish_building(writer *w)
{
    if (w->built.count > w->job->page_entries)
        TDB_TRY(emit(w, w->built.count / 2));
    if (w->built.count)
        TDB_TRY(emit(w, w->built.count));
    bool emptied = w->building && w->key_exists;
    w->building = false;
    return emptied ? tdb_block_erase(w->job->tensor, w->key) : TDB_OK;
}

static tdb_status close_page(writer *w)
{
    if (w->open)
        TDB_TRY(build(w, &w->old));
    w->open = false;
    return TDB_OK;
}

/* How much of the page the clearing takes. */
static tdb_overlap doomed_part(const writer *w, const tdb_head *head)
{
    const tdb_clearing *c = &w->job->clearing;
    tdb_overlap overlap = c->region ? tdb_page_overlap(head, c->region) : TDB_OVERLAP_NONE;
    return c->outside ? TDB_OVERLAP_ALL - overlap : overlap;
}

static tdb_status clear_some(writer *w)
{
    tdb_columns kept = w->old;
    uint8_t *keep = tdb_columns_within(&kept, w->job->clearing.region, tdb_all_axes(w->rank));
    for (size_t i = 0; keep && !w->job->clearing.outside && i < kept.count; i++)
        keep[i] ^= 1;
    TDB_TRY(keep ? tdb_columns_filter(&kept, keep) : TDB_ENOMEM);
    w->old.count = 0;
    tdb_columns_append(&w->old, &kept);
    return TDB_OK;
}

/* Load what survives of a page, or of none, into w->old. */
static tdb_status load_old(writer *w, const tdb_head *head)
{
    tdb_overlap doomed = head ? doomed_part(w, head) : TDB_OVERLAP_ALL;
    w->stored = head ? (size_t)head->summary.cells : 0;
    size_t count = doomed == TDB_OVERLAP_ALL ? 0 : w->stored;
    if (!TDB_LIST_RESERVE(&w->old_memory, tdb_columns_bytes(w->rank, w->built.size, count)))
        return TDB_ENOMEM;
    tdb_columns_in(&w->old, w->rank, w->built.size, count, w->old_memory.items);
    if (count)
        TDB_TRY(tdb_page_load(w->job->tensor, head, NULL, &w->old));
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = doomed == TDB_OVERLAP_SOME ? clear_some(w) : TDB_OK;
    tdb_scratch_release(mark);
    return status;
}

static tdb_status pass(writer *w, const int64_t *key)
{
    tdb_head next;
    TDB_TRY(tdb_head_seek(w->job->tensor, key, TDB_SEEK_AFTER, &next));
    w->at_end = !next.found || !is_before(w, next.at, w->high);
    if (!w->at_end)
        copy_cell(w, w->passed, next.at);
    return TDB_OK;
}

/* Start on the space from `key` to the next page, whose old entries are loaded. A small remainder
 * of the page just before takes them in, and this key goes. It must be under half a page, so that
 * no split lands on the key that is erased here. A page that kept its size stays apart, since it
 * may not have changed at all. */
static tdb_status open_loaded(writer *w, const int64_t *key, bool exists)
{
    bool joins = w->building && 2 * w->built.count < w->job->page_entries &&
                 w->built.count != w->former && !tdb_coordinates_compare(w->rank, key, w->passed);
    if (joins && w->built.count) {
        TDB_TRY(tdb_block_erase(w->job->tensor, key));
        w->former = 0;
    } else {
        TDB_TRY(finish_building(w));
        copy_cell(w, w->key, key);
        w->key_exists = exists;
        w->former = w->stored;
    }
    w->open = w->building = true;
    return pass(w, key);
}

/* Apply the clearing to the pages from w->passed up to `bound`, which no edit touches. */
static tdb_status sweep(writer *w, const int64_t *bound)
{
    const tdb_clearing *c = &w->job->clearing;
    int64_t position[TDB_MAX_RANK], from[TDB_MAX_RANK];
    while ((c->region || c->outside) && !w->at_end) {
        tdb_head head;
        copy_cell(w, from, w->passed);
        if (!c->outside && !tdb_region_ceil(c->region, from, position))
            return TDB_OK;
        TDB_TRY(tdb_page_from(w->job->tensor,
                              c->outside ? from : tdb_region_locate(c->region, position, from),
                              &head));
        if (head.found && is_before(w, head.at, w->passed))
            TDB_TRY(tdb_head_seek(w->job->tensor, head.at, TDB_SEEK_AFTER, &head));
        if (!head.found || !is_before(w, head.at, bound))
            return TDB_OK;
        bool touched = doomed_part(w, &head) != TDB_OVERLAP_NONE;
        if (touched)
            TDB_TRY(load_old(w, &head));
        if (touched && (int64_t)w->old.count < head.summary.cells) {
            TDB_TRY(open_loaded(w, head.at, true));
            TDB_TRY(close_page(w));
        } else {
            TDB_TRY(finish_building(w));
            TDB_TRY(pass(w, head.at));
        }
        TDB_TRY(tdb_job_poll());
    }
    return TDB_OK;
}

static tdb_status open_page_of(writer *w, const int64_t *cell)
{
    tdb_head head;
    TDB_TRY(close_page(w));
    TDB_TRY(tdb_head_seek(w->job->tensor, cell, TDB_SEEK_UP_TO, &head));
    bool exists = head.found && !is_before(w, head.at, w->low);
    if (exists)
        TDB_TRY(sweep(w, head.at));
    TDB_TRY(load_old(w, exists ? &head : NULL));
    return open_loaded(w, exists ? head.at : w->low, exists);
}

/* `edits` all belong to the open page. */
static tdb_status merge(writer *w, tdb_columns *edits)
{
    int64_t last[TDB_MAX_RANK];
    tdb_columns before;
    tdb_union both;
    tdb_columns_get(edits, edits->count - 1, last);
    last[w->rank - 1]++;
    tdb_columns_slice(&w->old, 0, tdb_columns_search(&w->old, 0, last), &before);
    tdb_columns_slice(&w->old, before.count, w->old.count, &w->old);
    if (before.count) {
        TDB_TRY(tdb_columns_unite(&before, edits, w->job->tensor->schema.shape, &both));
        tdb_place(before.count, before.size, both.columns.values, both.places[0], before.values);
        tdb_place(edits->count, edits->size, both.columns.values, both.places[1], edits->values);
        edits = &both.columns;
    }
    TDB_TRY(tdb_columns_drop_fill(edits, &w->job->tensor->schema.fill));
    return build(w, edits);
}

static tdb_status apply_edits(void *context, const tdb_columns *edits)
{
    writer *w = context;
    for (size_t done = 0; done < edits->count;) {
        int64_t cell[TDB_MAX_RANK];
        tdb_columns part;
        tdb_columns_get(edits, done, cell);
        if (!w->open || (!w->at_end && !is_before(w, cell, w->passed)))
            TDB_TRY(open_page_of(w, cell));
        tdb_columns_slice(edits, done,
                          tdb_columns_search(edits, done, w->at_end ? NULL : w->passed), &part);
        done += part.count;
        tdb_arena_mark mark = tdb_scratch_mark();
        tdb_status status = merge(w, &part);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    return TDB_OK;
}

static tdb_status walk(writer *w, const int64_t *low)
{
    const writing *job = w->job;
    TDB_TRY(tdb_columns_create(&w->built, w->rank, job->tasks.size, 2 * job->page_entries));
    copy_cell(w, w->passed, w->low);
    if (job->edits)
        TDB_TRY(tdb_sorted_each(job->edits, low, w->high, apply_edits, w));
    TDB_TRY(close_page(w));
    TDB_TRY(sweep(w, w->high));
    return finish_building(w);
}

static tdb_status write_task(void *context, int64_t index)
{
    const writing *job = context;
    const int64_t *low = tdb_sorted_bound(&job->tasks, index);
    int64_t least_key[TDB_MAX_RANK]; /* a key may be a cell that has been trimmed off */
    for (int axis = 0; axis < job->tasks.rank; axis++)
        least_key[axis] = -job->tensor->origin[axis];
    writer w = {job, job->tasks.rank, low ? low : least_key,
                tdb_sorted_bound(&job->tasks, index + 1)};
    tdb_status status = walk(&w, low);
    tdb_free(w.old_memory.items);
    return status;
}

static tdb_status split_work(writing *job)
{
    const tdb_sorted *edits = job->edits;
    const tdb_schema *schema = &job->tensor->schema;
    tdb_region whole;
    tdb_region_whole(&whole, schema->rank, schema->shape);
    int64_t step = tdb_max(PAGES_PER_TASK * (int64_t)job->page_entries / edits->typical, 1);
    for (int64_t range = step; range < tdb_sorted_ranges(edits); range += step) {
        const int64_t *cut = tdb_sorted_bound(edits, range);
        int64_t inside[TDB_MAX_RANK];
        tdb_head head;
        TDB_TRY(tdb_head_seek(job->tensor, cut, TDB_SEEK_UP_TO, &head));
        if (!head.found || head.high[0] < cut[0])
            TDB_TRY(tdb_sorted_cut(&job->tasks, cut));
        else if (tdb_region_ceil(&whole, head.at, inside) &&
                 tdb_shape_equal(schema->rank, inside, head.at))
            TDB_TRY(tdb_sorted_cut(&job->tasks, head.at)); /* edits can be read only from a cell */
    }
    return TDB_OK;
}

tdb_status tdb_sparse_write(tdb_stored *tensor, tdb_job *job, tdb_clearing clearing,
                            const tdb_sorted *edits)
{
    writing w = {tensor,
                 clearing,
                 edits,
                 (size_t)tdb_page_entries(job),
                 {tensor->schema.rank, tdb_dtype_size(tensor->schema.dtype),
                  .typical = tdb_page_entries(job)}};
    tdb_status status = edits ? split_work(&w) : TDB_OK;
    int64_t memory = tdb_sorted_memory(&w.tasks) + (edits ? tdb_sorted_memory(edits) : 0);
    int64_t bytes =
        edits ? tdb_sorted_ranges(edits) *
                    (int64_t)tdb_columns_bytes(edits->rank, edits->size, (size_t)edits->typical)
              : 0;
    if (!status)
        status = tdb_job_run(job, &(tdb_tasks){write_task, &w, tdb_sorted_ranges(&w.tasks),
                                               "writing", bytes, memory});
    tdb_free(w.tasks.cuts.items);
    return status;
}

tdb_status tdb_sparse_replace(tdb_stored *tensor, tdb_job *job, const int64_t *old_shape,
                              const tdb_sorted *edits)
{
    const tdb_schema own = tensor->schema;
    for (int axis = 0; axis < own.rank; axis++) /* pages are checked against it as they are read */
        tensor->schema.shape[axis] = tdb_max(own.shape[axis], old_shape[axis]);
    const tdb_status status = tdb_sparse_write(tensor, job, (tdb_clearing){.outside = true}, edits);
    tensor->schema = own;
    return status;
}

tdb_status tdb_sparse_trim(tdb_stored *tensor, int axis, int64_t count, tdb_job *job)
{
    tdb_region dropped;
    tdb_region_whole(&dropped, tensor->schema.rank, tensor->schema.shape);
    dropped.count[axis] = count;
    if (tdb_cells(dropped.rank, dropped.count))
        TDB_TRY(tdb_sparse_write(tensor, job, (tdb_clearing){&dropped}, NULL));
    tensor->origin[axis] += count;
    tensor->schema.shape[axis] -= count;
    return TDB_OK;
}
