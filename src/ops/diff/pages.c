/* Two sparse tensors, in the spans between the keys of both. A span has at most one page of each. A
 * shared page holds no cell of another, on either side, so it can be left out of both. */
#include "ops/diff/compare.h"
#include "sparse/sparse.h"

enum { SPANS_AT_ONCE = 64 };

typedef struct span {
    tdb_head pages[2];
    int64_t low[TDB_MAX_RANK], high[TDB_MAX_RANK];
    bool is_last;
} span;

typedef struct page_walk {
    tdb_comparison *c;
    span *spans; /* that wait to be compared */
    int64_t waiting;
} page_walk;

/* A side's common entries in a span, at their positions. */
static tdb_status load(const tdb_comparison *c, const span *s, int side, tdb_columns *entries)
{
    const tdb_head *page = &s->pages[side];
    const tdb_region *common = &c->common[side];
    TDB_TRY(tdb_columns_create(entries, c->rank, tdb_dtype_size(c->stored[side]->schema.dtype),
                               page->found ? (size_t)page->summary.cells : 0));
    if (!page->found)
        return TDB_OK;
    TDB_TRY(tdb_page_load(c->stored[side], page, NULL, entries));
    if (tdb_page_overlap(page, common) != TDB_OVERLAP_ALL) {
        const uint8_t *keep = tdb_columns_within(entries, common, tdb_all_axes(c->rank));
        TDB_TRY(keep ? tdb_columns_filter(entries, keep) : TDB_ENOMEM);
    }
    for (int axis = 0; axis < c->rank; axis++)
        for (size_t i = 0; common->start[axis] && i < entries->count; i++)
            entries->at[axis][i] -= common->start[axis];
    tdb_columns_clip(entries, s->low, s->is_last ? NULL : s->high);
    return TDB_OK;
}

static tdb_status compare_span(void *context, int64_t index)
{
    const page_walk *w = context;
    tdb_comparison *c = w->c;
    tdb_columns entries[2];
    tdb_union both;
    void *values[2];
    for (int side = 0; side < 2; side++)
        TDB_TRY(load(c, &w->spans[index], side, &entries[side]));
    TDB_TRY(tdb_columns_unite(&entries[TDB_OLD], &entries[TDB_NEW], c->common->count, &both));
    for (int side = 0; side < 2; side++) {
        const tdb_columns *own = &entries[side];
        if (!(values[side] = tdb_scratch(both.columns.count * own->size)))
            return TDB_ENOMEM;
        tdb_fill_flat(both.columns.count, own->size, values[side], &c->stored[side]->schema.fill);
        tdb_place(own->count, own->size, values[side], both.places[side], own->values);
    }
    return tdb_tally_entries(c, both.columns.count, both.columns.at, values);
}

static tdb_status compare_waiting(page_walk *w)
{
    enum { COPIES = 6 }; /* of a page: two loaded, two filtered, and their union */
    int64_t entries = 0;
    for (int64_t i = 0; i < w->waiting; i++)
        for (int side = 0; side < 2; side++)
            if (w->spans[i].pages[side].found)
                entries = tdb_max(entries, w->spans[i].pages[side].summary.cells);
    const tdb_tasks tasks = {
        compare_span,
        w,
        w->waiting,
        "comparing",
        0,
        COPIES * (int64_t)tdb_columns_bytes(w->c->rank, sizeof(tdb_scalar), (size_t)entries)};
    w->waiting = 0;
    return tdb_job_run(w->c->job, &tasks);
}

static void position_of(const tdb_comparison *c, int side, const tdb_head *page, int64_t *position)
{
    for (int axis = 0; axis < c->rank; axis++)
        position[axis] = page->at[axis] - c->common[side].start[axis];
}

/* Find the lesser of the next two keys, and which sides have it. Returns false at the end. */
static bool next_key(const tdb_comparison *c, const tdb_head next[2], int64_t *key, bool has[2])
{
    int64_t keys[2][TDB_MAX_RANK];
    for (int side = 0; side < 2; side++)
        if ((has[side] = next[side].found))
            position_of(c, side, &next[side], keys[side]);
    if (has[TDB_OLD] && has[TDB_NEW]) {
        const int order = tdb_coordinates_compare(c->rank, keys[TDB_OLD], keys[TDB_NEW]);
        has[TDB_OLD] = order <= 0;
        has[TDB_NEW] = order >= 0;
    }
    if (has[TDB_OLD] || has[TDB_NEW])
        memcpy(key, keys[has[TDB_NEW]], (size_t)c->rank * sizeof *key);
    return has[TDB_OLD] || has[TDB_NEW];
}

/* Move on to the pages that start the span. One that need not be read counts as none. */
static tdb_status turn_pages(tdb_comparison *c, tdb_head next[2], const bool starts[2], span *s)
{
    const bool shared = starts[TDB_OLD] && starts[TDB_NEW] && c->fill_gap == 0 &&
                        tdb_block_is_shared(c, &next[TDB_OLD], &next[TDB_NEW]);
    for (int side = 0; side < 2; side++) {
        if (!starts[side])
            continue;
        s->pages[side] = next[side];
        s->pages[side].found = !shared && tdb_page_overlap(&next[side], &c->common[side]);
        c->blocks_read += s->pages[side].found;
        TDB_TRY(tdb_head_seek(c->stored[side], next[side].at, TDB_SEEK_AFTER, &next[side]));
    }
    return TDB_OK;
}

static tdb_status walk(page_walk *w)
{
    tdb_comparison *c = w->c;
    tdb_head next[2] = {0};
    span s = {0};
    bool starts[2];
    for (int side = 0; side < 2; side++) {
        for (int axis = 0; axis < c->rank; axis++) /* a key may be a cell that was trimmed off */
            next[side].at[axis] = -c->stored[side]->origin[axis];
        TDB_TRY(tdb_head_seek(c->stored[side], next[side].at, TDB_SEEK_FROM, &next[side]));
    }
    for (s.is_last = !next_key(c, next, s.high, starts); !s.is_last;) {
        memcpy(s.low, s.high, sizeof s.low);
        TDB_TRY(turn_pages(c, next, starts, &s));
        s.is_last = !next_key(c, next, s.high, starts);
        if (s.pages[TDB_OLD].found || s.pages[TDB_NEW].found)
            w->spans[w->waiting++] = s;
        TDB_TRY(w->waiting == SPANS_AT_ONCE ? compare_waiting(w)
                                            : tdb_job_report(c->job, "comparing", 0, 0));
    }
    return compare_waiting(w);
}

tdb_status tdb_compare_pages(tdb_comparison *c)
{
    page_walk w = {c, tdb_alloc(SPANS_AT_ONCE * sizeof *w.spans)};
    const tdb_status status = w.spans ? walk(&w) : TDB_ENOMEM;
    tdb_free(w.spans);
    return status;
}
