/* What differs between two versions of a tensor: their descriptions, and then their cells. */
#include <math.h>

#include "dense/dense.h"
#include "exec/exec.h"
#include "expr/text.h"
#include "ops/diff/compare.h"

/* A chunk that spans an axis follows its length, which is no news. */
static bool are_cut_alike(const tdb_schema *a, const tdb_schema *b)
{
    for (int axis = 0; axis < a->rank; axis++)
        if (a->chunks[axis] != b->chunks[axis] &&
            (a->shape[axis] == b->shape[axis] || a->chunks[axis] < a->shape[axis] ||
             b->chunks[axis] < b->shape[axis]))
            return false;
    return true;
}

static bool have_same_dims(const tdb_descriptor *a, const tdb_descriptor *b)
{
    for (int axis = 0; axis < TDB_MAX_RANK; axis++)
        if (strcmp(a->dims[axis] ? a->dims[axis] : "", b->dims[axis] ? b->dims[axis] : "") != 0)
            return false;
    return true;
}

static unsigned changes_of_form(const tdb_descriptor *old, const tdb_descriptor *now)
{
    const tdb_schema *a = &old->stored.schema, *b = &now->stored.schema;
    unsigned changes = 0;
    if (a->rank != b->rank || !tdb_shape_equal(a->rank, a->shape, b->shape))
        changes |= TDB_CHANGE_SHAPE;
    if (a->dtype != b->dtype)
        changes |= TDB_CHANGE_DTYPE;
    if (a->tolerance != b->tolerance)
        changes |= TDB_CHANGE_TOLERANCE;
    if (a->sparse != b->sparse)
        changes |= TDB_CHANGE_LAYOUT;
    else if (a->rank == b->rank && !are_cut_alike(a, b))
        changes |= TDB_CHANGE_CHUNKS;
    return have_same_dims(old, now) ? changes : changes | TDB_CHANGE_DIMS;
}

static bool have_same_categories(const tdb_comparison *c)
{
    const tdb_stored_words *a = &c->tensors[TDB_OLD]->now.words,
                           *b = &c->tensors[TDB_NEW]->now.words;
    return a->kind == b->kind &&
           (a->kind == TDB_TEXT_PLAIN || (a->count == b->count && !c->recoding.count));
}

static tdb_expr *common_cells(const tdb_comparison *c, int side)
{
    tdb_expr *x = tdb_cells_of(tdb_bare_node(c->tensors[side]));
    x = tdb_with_dims(x, c->rank, (const char *[TDB_MAX_RANK]){0});
    for (int axis = 0; axis < c->rank; axis++)
        x = tdb_narrow(x, axis, c->common[side].start[axis], c->common[side].count[axis]);
    return tdb_todense(x);
}

/* The planner knows how to read blocks of unlike shapes together without decoding them again. */
static tdb_status compare_by_plan(tdb_comparison *c)
{
    tdb_cursor *cursor;
    const tdb_block *block;
    tdb_expr *gaps = tdb_map(&(tdb_mapper){c->dtype, TDB_FLOAT64, tdb_gaps, c},
                             common_cells(c, TDB_OLD), common_cells(c, TDB_NEW));
    c->blocks_read += (uint64_t)(c->stored[TDB_OLD]->blocks + c->stored[TDB_NEW]->blocks);
    tdb_status status = tdb_cursor_blocks(gaps, TDB_ORDER_ANY, &cursor);
    while (!status && !(status = tdb_cursor_next_block(cursor, &block)) && block) {
        tdb_box box = {c->rank};
        memcpy(box.start, block->start, (size_t)c->rank * sizeof *box.start);
        memcpy(box.count, block->array.shape, (size_t)c->rank * sizeof *box.count);
        tdb_tally_gaps(c, &box, block->array.data);
    }
    tdb_cursor_close(cursor);
    return status;
}

static tdb_status compare_cells(tdb_comparison *c)
{
    const tdb_stored *a = c->stored[TDB_OLD], *b = c->stored[TDB_NEW];
    if (a->schema.sparse && b->schema.sparse)
        return tdb_compare_pages(c);
    if (!a->schema.sparse && !b->schema.sparse &&
        (a->id == b->id || are_cut_alike(&a->schema, &b->schema) ||
         (tdb_dense_mostly_absent(a, &c->common[TDB_OLD]) &&
          tdb_dense_mostly_absent(b, &c->common[TDB_NEW]))))
        return tdb_compare_chunks(c);
    TDB_RETURN_REWOUND(c->tensors[TDB_NEW]->txn, compare_by_plan(c));
}

/* Slices that a trim has moved are still compared with themselves. */
static void find_common_cells(tdb_comparison *c, tdb_difference *d)
{
    const tdb_stored *old = c->stored[TDB_OLD], *now = c->stored[TDB_NEW];
    for (int side = 0; side < 2; side++)
        tdb_region_whole(&c->common[side], c->rank, c->stored[side]->schema.shape);
    for (int axis = 0; axis < c->rank; axis++) {
        d->trimmed[axis] = old->id == now->id ? now->origin[axis] - old->origin[axis] : 0;
        d->changes |= d->trimmed[axis] ? TDB_CHANGE_TRIMMED : 0;
        const int64_t in_old = c->common[TDB_OLD].start[axis] = tdb_max(d->trimmed[axis], 0);
        const int64_t in_new = c->common[TDB_NEW].start[axis] = tdb_max(-d->trimmed[axis], 0);
        c->common[TDB_OLD].count[axis] = c->common[TDB_NEW].count[axis] =
            tdb_max(tdb_min(old->schema.shape[axis] - in_old, now->schema.shape[axis] - in_new), 0);
    }
}

static void report_cells(tdb_comparison *c, tdb_difference *d)
{
    tdb_differing *t = &c->tally;
    d->cells = t->cells;
    d->missing = t->missing;
    d->largest = c->stored[TDB_NEW]->schema.dtype == TDB_STR ? 0 : t->largest;
    if (!t->cells)
        return;
    for (int axis = 0; axis < c->rank; axis++) {
        d->start[axis] = c->common[TDB_NEW].start[axis] + t->low[axis];
        d->stop[axis] = c->common[TDB_NEW].start[axis] + t->high[axis] + 1;
    }
    d->changes |= TDB_CHANGE_VALUES;
}

static tdb_status compare_contents(tdb_comparison *c, tdb_difference *d)
{
    const tdb_schema *a = &c->stored[TDB_OLD]->schema, *b = &c->stored[TDB_NEW]->schema;
    const bool text = a->dtype == TDB_STR;
    c->dtype = text ? TDB_INT32 : tdb_widest_dtype(tdb_promote(a->dtype, b->dtype));
    TDB_TRY(text ? tdb_compare_words(c) : TDB_OK);
    tdb_compare_fills(c);
    d->changes |= c->fill_gap != 0 ? TDB_CHANGE_FILL : 0;
    d->changes |= have_same_categories(c) ? 0 : TDB_CHANGE_CATEGORIES;
    if (a->rank != b->rank)
        return TDB_OK;
    find_common_cells(c, d);
    if ((d->compared = tdb_cells(c->rank, c->common[TDB_NEW].count)))
        TDB_TRY(compare_cells(c));
    tdb_tally_rest(c);
    report_cells(c, d);
    return TDB_OK;
}

tdb_status tdb_compare_tensors(tdb_tensor *old, tdb_tensor *now, tdb_difference *difference)
{
    tdb_comparison c = {{old, now},
                        {&old->now.stored, &now->now.stored},
                        &now->txn->job,
                        now->now.stored.schema.rank,
                        .tallying = PTHREAD_MUTEX_INITIALIZER};
    difference->changes = changes_of_form(&old->now, &now->now);
    if ((old->now.stored.schema.dtype == TDB_STR) != (now->now.stored.schema.dtype == TDB_STR))
        return TDB_OK;
    TDB_TRY(tdb_records_enter(now->txn->records));
    const tdb_status status = compare_contents(&c, difference);
    difference->blocks_read = c.blocks_read;
    tdb_spill_free(&c.recoding.moved);
    tdb_spill_free(&c.recoding.table);
    return tdb_records_leave(now->txn->records, status);
}
