#include "format/append.h"

#include <inttypes.h>
#include <stdlib.h>

#include "exec/exec.h"
#include "format/cf.h"
#include "kernel/digits.h"

enum { NO_AXIS = -1 };

/* Whether the option is an axis number, and not a name. */
static bool numbered_axis(const char *option, int *axis)
{
    char *end;
    if (!option || !*option)
        return false;
    *axis = (int)tdb_min(tdb_max(strtol(option, &end, 10), -TDB_MAX_RANK - 1), TDB_MAX_RANK);
    return !*end;
}

/* The file's largest array of highest rank decides, among those with an unlimited axis if any. */
static bool outranks(const tdb_growth *a, const tdb_growth *b)
{
    if (a->unlimited != b->unlimited)
        return a->unlimited;
    return a->rank != b->rank ? a->rank > b->rank : a->cells > b->cells;
}

void tdb_append_consider(tdb_importer *importer, const tdb_item *item, int rank,
                         const int64_t *shape)
{
    tdb_growth candidate = {.rank = rank, .cells = tdb_cells(rank, shape)};
    int axis;
    if (numbered_axis(importer->options->append_dim, &axis)) {
        axis += axis < 0 ? rank : 0;
    } else {
        candidate.unlimited = item->unlimited != 0;
        axis = item->unlimited ? __builtin_ctz(item->unlimited) : 0;
    }
    candidate.dim = axis >= 0 && axis < rank ? item->dims[axis] : NULL;
    if (outranks(&candidate, importer->growth))
        *importer->growth = candidate;
}

static int axis_named(int rank, const char *const *dims, const char *name)
{
    for (int axis = 0; axis < rank; axis++)
        if (dims[axis] && !strcmp(dims[axis], name))
            return axis;
    return NO_AXIS;
}

/* `target` is NULL if there is no tensor yet. */
static int growing_axis(const tdb_importer *importer, const tdb_item *item, const tdb_expr *target)
{
    const char *option = importer->options->append_dim;
    const int rank = target ? target->rank : item->value->rank;
    bool has_dims = false;
    int axis = 0;
    for (int i = 0; i < item->value->rank; i++)
        has_dims |= item->dims[i] != NULL;
    if (option && !numbered_axis(option, &axis))
        return axis_named(rank, has_dims || !target ? item->dims : target->dims, option);
    if (has_dims && importer->growth->dim)
        return axis_named(rank, item->dims, importer->growth->dim);
    if (!option && importer->growth->unlimited)
        return item->unlimited ? __builtin_ctz(item->unlimited) : NO_AXIS;
    axis += axis < 0 ? rank : 0;
    return axis >= 0 && axis < rank ? axis : NO_AXIS;
}

/* Numbers with other packing, or in other columns, would mean something else than those stored. */
static tdb_status check_meaning(const tdb_item *item, const tdb_expr *target,
                                const tdb_attributes *stored)
{
    static const char *const packing[] = {"scale_factor", "add_offset", "_FillValue",
                                          "missing_value"};
    const tdb_attribute *columns = tdb_attributes_find(&item->attributes, "columns");
    const tdb_attribute *stored_columns = tdb_attributes_find(stored, "columns");
    if (columns && stored_columns && !tdb_attributes_agree(columns, stored_columns))
        return TDB_FAIL(TDB_EINVAL, "it and the stored tensor differ in 'columns'");
    for (size_t i = 0; i < TDB_COUNT_OF(packing); i++)
        if (!tdb_attributes_agree(tdb_attributes_find(&item->attributes, packing[i]),
                                  tdb_attributes_find(stored, packing[i])))
            return tdb_detailed(TDB_DETAIL_NEEDS_RAW,
                                tdb_fail(TDB_EINVAL,
                                         "it and the stored tensor differ in '%s'; import every "
                                         "file without the raw option",
                                         packing[i]));
    for (int axis = 0; axis < target->rank && target->rank == item->value->rank; axis++)
        if (item->dims[axis] && target->dims[axis] &&
            strcmp(item->dims[axis], target->dims[axis]) != 0)
            return TDB_FAIL(TDB_ESHAPE, "its axis %d is '%s', and the stored tensor's is '%s'",
                            axis, item->dims[axis], target->dims[axis]);
    return TDB_OK;
}

static tdb_expr *in_stored_units(tdb_importer *importer, const tdb_item *item,
                                 const tdb_expr *target, const char *name)
{
    tdb_txn *txn = importer->txn;
    tdb_attributes stored = {&importer->arena};
    const tdb_attributes *own = &item->attributes;
    TDB_BUILD(txn, tdb_attributes_load(txn, name, &stored));
    TDB_BUILD(txn, check_meaning(item, target, &stored));
    if (item->bounded) { /* either side may have units of its own, which come first in the list */
        bool exists;
        TDB_BUILD(txn, tdb_importer_name(importer, item->bounded->name, &name));
        TDB_BUILD(txn, tdb_exists(txn, name, &exists));
        if (exists)
            TDB_BUILD(txn, tdb_attributes_load(txn, name, &stored));
        own = tdb_attributes_find(own, "units") ? own : &item->bounded->attributes;
    }
    return tdb_cf_convert_times(item->value, own, &stored, target->dtype);
}

static tdb_status check_equal(tdb_expr *x, tdb_expr *target)
{
    TDB_TRY(tdb_expr_status(x = tdb_convert(x, target->dtype)));
    bool differs = x->rank != target->rank || !tdb_shape_equal(x->rank, x->shape, target->shape);
    if (!differs) {
        tdb_expr *either_is_a_number =
            tdb_binary("|", tdb_binary("==", x, x), tdb_binary("==", target, target));
        tdb_expr *unequal = tdb_binary("&", tdb_binary("!=", x, target), either_is_a_number);
        TDB_TRY(tdb_read(tdb_reduce("any", unequal, NULL), &differs, sizeof differs));
    }
    return differs ? TDB_FAIL(TDB_EINVAL, "it does not have the dimension that grows, and differs "
                                          "from the stored tensor")
                   : TDB_OK;
}

static tdb_status sort_values(tdb_expr *x, tdb_record_sorter *sorter)
{
    tdb_cursor *cursor;
    const tdb_block *block;
    TDB_TRY(tdb_cursor_blocks(x, TDB_ORDER_ANY, &cursor));
    tdb_status status = TDB_OK;
    while (!status && !(status = tdb_cursor_next_block(cursor, &block)) && block)
        status =
            tdb_record_sorter_add(sorter, &(tdb_record_columns){(size_t)block->array.shape[0],
                                                                {(void *)block->array.data},
                                                                .first_position = block->start[0]});
    tdb_cursor_close(cursor);
    return status ? status : tdb_record_sorter_finish(sorter);
}

typedef struct repeat_search {
    tdb_dtype dtype; /* of 8 bytes */
    int64_t stored;  /* the values at lower positions are the stored ones */
    bool follows_stored;
    uint64_t previous;
} repeat_search;

static tdb_status search_range(void *context, const tdb_record_columns *sorted)
{
    repeat_search *s = context;
    const uint64_t *values = sorted->keys[0];
    const int64_t *positions = sorted->keys[1];
    for (size_t i = 0; i < sorted->count; s->previous = values[i++]) {
        if (s->follows_stored && positions[i] >= s->stored && values[i] == s->previous)
            return TDB_FAIL(TDB_EINVAL,
                            "the coordinate %s is already stored; was this file appended before?",
                            tdb_element_format(s->dtype, &values[i]).text);
        s->follows_stored = positions[i] < s->stored;
    }
    return TDB_OK;
}

static tdb_status find_repeat(tdb_expr *x, tdb_expr *target)
{
    const tdb_dtype wide = tdb_widest_dtype(target->dtype);
    tdb_expr *both = tdb_cast(tdb_concatenate(2, (tdb_expr *[]){target, x}, 0), wide);
    TDB_TRY(tdb_expr_status(both));
    const tdb_record_type type = {
        2, {{TDB_SORT_ASCENDING, .dtype = wide}, {TDB_SORT_POSITION, both->shape[0]}}};
    tdb_job *job = &x->txn->job;
    tdb_record_sorter *sorter;
    TDB_TRY(tdb_record_sorter_create(job, &type, tdb_page_entries(job), &sorter));
    tdb_status status = sort_values(both, sorter);
    if (!status)
        status =
            tdb_record_sorter_each(sorter, search_range, &(repeat_search){wide, target->shape[0]});
    tdb_record_sorter_free(sorter);
    return status;
}

/* A coordinate is a 1-d array that is named after its dimension. */
static tdb_status check_coordinates(const tdb_item *item, tdb_expr *x, tdb_expr *target)
{
    const char *slash = item->name ? strrchr(item->name, '/') : NULL;
    if (!item->name || x->rank != 1 || target->rank != 1 || !item->dims[0] ||
        strcmp(slash ? slash + 1 : item->name, item->dims[0]) != 0 || !x->shape[0] ||
        !target->shape[0] || tdb_dtype_kind(target->dtype) == TDB_KIND_COMPLEX)
        return TDB_OK;
    bool later;
    x = tdb_convert(x, target->dtype);
    TDB_TRY(tdb_read(tdb_binary(">", tdb_reduce("min", x, NULL), tdb_reduce("max", target, NULL)),
                     &later, sizeof later));
    return later ? TDB_OK : find_repeat(x, target);
}

/* Tensors that share a dimension must grow from one length, or their slices would not line up. */
static tdb_status check_in_step(tdb_importer *importer, const char *name, const char *dim,
                                int64_t length, int64_t added)
{
    tdb_growth *g = importer->growth;
    g->grew = true;
    if (!dim)
        return TDB_OK;
    if (!g->first) {
        g->first = name;
        g->along = dim;
        g->length = length;
        g->added = added;
    }
    if (length == g->length)
        return TDB_OK;
    return TDB_FAIL(TDB_ESHAPE,
                    "the store has %" PRId64 " of it along '%s', and had %" PRId64
                    " of '%s'; every file must have the same variables",
                    length, dim, g->length, g->first);
}

tdb_status tdb_append_item(tdb_importer *importer, const char *name, const tdb_item *item)
{
    tdb_expr *x = item->value, *target = NULL;
    bool exists;
    TDB_TRY(tdb_exists(importer->txn, name, &exists));
    if (exists) {
        TDB_TRY(tdb_expr_status(target = tdb_ref(importer->txn, name)));
        TDB_TRY(tdb_expr_status(x = in_stored_units(importer, item, target, name)));
    }
    const int axis = growing_axis(importer, item, target);
    const int64_t *chunks = tdb_importer_chunks(importer, x);
    if (axis == NO_AXIS && exists && !item->name)
        return TDB_OK; /* the file's only array, so the import fails for want of the dimension */
    if (axis == NO_AXIS)
        return exists ? check_equal(x, target)
                      : tdb_store_in_slabs(name, x, &item->written, chunks);
    TDB_TRY(check_in_step(importer, name, item->dims[axis], exists ? target->shape[axis] : 0,
                          x->rank > axis ? x->shape[axis] : 1));
    TDB_TRY(exists ? check_coordinates(item, x, target)
                   : tdb_create_for(name, x, &item->written, chunks, axis));
    return tdb_append_in_slabs(name, x, &item->written, axis);
}

static bool in_one_group(const char *a, const char *b)
{
    size_t common = 0;
    while (a[common] && a[common] == b[common])
        common++;
    return !strchr(a + common, '/') && !strchr(b + common, '/');
}

static bool name_if_behind(void *context, const char *name)
{
    tdb_importer *importer = context;
    const tdb_growth *g = importer->growth;
    const char *prefix = importer->options->prefix ? importer->options->prefix : "";
    if (strncmp(name, prefix, strlen(prefix)) != 0 || !in_one_group(name, g->first))
        return true;
    const tdb_expr *x = tdb_ref(importer->txn, name);
    const int axis = axis_named(x->rank, x->dims, g->along);
    return axis == NO_AXIS || x->shape[axis] != g->length ||
           !tdb_importer_skip(
               importer, "'%s' is not in this file, and is now shorter along '%s' than the others",
               name, g->along);
}

tdb_status tdb_append_finish(tdb_importer *importer)
{
    const tdb_import_options *options = importer->options;
    const tdb_growth *g = importer->growth;
    return g->length && g->added && options->skipped && !options->only
               ? tdb_list(importer->txn, name_if_behind, importer)
               : TDB_OK;
}
