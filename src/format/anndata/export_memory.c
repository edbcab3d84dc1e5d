/* The elements as expressions, for some of the cells and genes. */
#include "exec/exec.h"
#include "format/anndata/write.h"

/* ---- Choosing cells and genes ---- */

/* Masks and names become positions, once for all elements. */
static tdb_status resolve(const tdb_arrangement *a, tdb_anndata_axis which, tdb_index *choice)
{
    const char *dim = tdb_anndata_frames[which];
    tdb_expr *names = a->axes[which].index.value, *picks = choice->array,
             *all = tdb_positions(a->txn, 1, 0, names->shape[0]);
    if (choice->kind == TDB_INDEX_SLICE)
        return tdb_expr_status(tdb_select(all, 1, choice));
    if (choice->kind == TDB_INDEX_ARRAY && tdb_expr_dtype(picks) == TDB_STR)
        picks = tdb_sel(tdb_with_labels(all, 0, dim, names), 1, &(tdb_selector){dim, picks});
    else
        picks = tdb_select(all, 1, choice);
    TDB_TRY(tdb_expr_status(picks));
    if (picks->rank > 1)
        return TDB_FAIL(TDB_ESHAPE, "expected a mask, positions or names along one axis");
    *choice = (tdb_index){TDB_INDEX_ARRAY, .array = tdb_compute(tdb_nameless(tdb_flatten(picks)))};
    return tdb_expr_status(choice->array);
}

static tdb_expr *pick(tdb_expr *x, int axis, const tdb_index *choice)
{
    if (!choice)
        return x;
    const tdb_index index[] = {{TDB_INDEX_SLICE, TDB_OMITTED, TDB_OMITTED, TDB_OMITTED}, *choice};
    return tdb_select(x, axis + 1, index + 1 - axis);
}

static double share_kept(tdb_expr *x, int axis, const tdb_index *choice)
{
    const tdb_expr *part = pick(x, axis, choice);
    return tdb_failed(part) ? 1 : (double)part->shape[axis] / (double)tdb_max(x->shape[axis], 1);
}

/* The first pick decides what is read. Sparse pages can be skipped only by their rows. */
static tdb_expr *cut(tdb_expr *x, const tdb_index *rows, const tdb_index *columns)
{
    if (columns && !x->fill && share_kept(x, 1, columns) < share_kept(x, 0, rows))
        return pick(pick(x, 1, columns), 0, rows);
    return pick(pick(x, 0, rows), 1, columns);
}

static tdb_status choose(tdb_arrangement *a, const tdb_index *obs, const tdb_index *var)
{
    const tdb_index *choices[TDB_ANNDATA_AXES] = {obs, var};
    tdb_index resolved[TDB_ANNDATA_AXES];
    for (int axis = 0; axis < TDB_ANNDATA_AXES; axis++) {
        tdb_expr **index = &a->axes[axis].index.value;
        if (!choices[axis])
            continue;
        resolved[axis] = *choices[axis];
        const tdb_status status = resolve(a, axis, &resolved[axis]);
        if (status)
            return tdb_error_prefix(status, "%s: ", tdb_anndata_frames[axis]);
        TDB_TRY(tdb_expr_status(*index = pick(*index, 0, choices[axis] = &resolved[axis])));
    }
    for (tdb_element *e = a->elements.items; e < a->elements.items + a->elements.count; e++) {
        const tdb_slot *slot = tdb_slot_of(e->path);
        if (slot)
            TDB_TRY(
                tdb_expr_status(e->value = cut(e->value, choices[slot->axes[0]],
                                               slot->aligned > 1 ? choices[slot->axes[1]] : NULL)));
    }
    return TDB_OK;
}

/* ---- Collecting the elements ---- */

typedef struct collection {
    tdb_arena arena;
    TDB_LIST(tdb_anndata_element *) elements; /* whose values are retained */
    tdb_table by_path;
} collection;

static bool has_path(const void *element, const void *path)
{
    return !strcmp(((const tdb_anndata_element *)element)->path, path);
}

static tdb_anndata_element *find(const collection *c, const char *path)
{
    return tdb_table_find(&c->by_path, tdb_hash(path, strlen(path), 0), has_path, path);
}

/* A group is there once anything is said of it. NULL if memory ran out. */
static tdb_anndata_element *element_at(collection *c, const char *path)
{
    tdb_anndata_element *e = find(c, path);
    if (e || !(e = tdb_arena_zero(&c->arena, sizeof *e)))
        return e;
    return (e->path = tdb_arena_text(&c->arena, path, strlen(path))) &&
                   TDB_LIST_PUSH(&c->elements, e) &&
                   tdb_table_add(&c->by_path, tdb_hash(path, strlen(path), 0), e)
               ? e
               : NULL;
}

static bool exists(const tdb_element_sink *sink, const char *path)
{
    return find(sink->context, path);
}

static tdb_status add(const tdb_element_sink *sink, const char *path, tdb_expr *x)
{
    if (exists(sink, path))
        return TDB_FAIL(TDB_EINVAL, "AnnData cannot have two things named '%s'", path);
    TDB_TRY(x ? tdb_expr_status(x) : TDB_OK);
    tdb_anndata_element *e = element_at(sink->context, path);
    if (e)
        e->value = tdb_retain(x);
    return e ? TDB_OK : TDB_ENOMEM;
}

static tdb_status mark(const tdb_element_sink *sink, const char *path, const char *type,
                       const char *version)
{
    (void)version;
    tdb_anndata_element *e = element_at(sink->context, path);
    if (e)
        e->encoding = type;
    return e ? TDB_OK : TDB_ENOMEM;
}

static tdb_status add_sparse(const tdb_element_sink *sink, const char *path, tdb_expr *x,
                             bool by_columns)
{
    TDB_TRY(add(sink, path, x));
    return mark(sink, path, by_columns ? "csc_matrix" : "csr_matrix", NULL);
}

/* The attributes' texts last as long as the arrangement. */
static tdb_status annotate(const tdb_element_sink *sink, const char *path,
                           const tdb_attributes *list)
{
    const tdb_attribute *columns = tdb_attributes_find(list, "column-order"),
                        *ordered = tdb_attributes_find(list, "ordered");
    tdb_anndata_element *e = element_at(sink->context, path);
    if (!e)
        return TDB_ENOMEM;
    const char *gap = tdb_attributes_text(list, "na-value");
    if (gap && !strcmp(gap, "NaN") && e->encoding && !strcmp(e->encoding, "nullable-string-array"))
        e->encoding = "nan-string-array";
    e->index = e->index ? e->index : tdb_attributes_text(list, "_index");
    e->ordered |= ordered && ordered->dtype == TDB_BOOL && ordered->count &&
                  tdb_attribute_element(ordered, 0, TDB_BOOL).b;
    if (columns && !columns->dtype) {
        e->count = columns->count;
        e->columns = columns->strings;
    }
    return TDB_OK;
}

static tdb_status add_records(const tdb_element_sink *sink, const char *path,
                              const tdb_attribute *names, tdb_expr *const *fields)
{
    collection *c = sink->context;
    TDB_TRY(add(sink, path, NULL));
    TDB_TRY(annotate(sink, path, &(tdb_attributes){.first = (tdb_attribute *)names}));
    for (size_t i = 0; i < names->count; i++) {
        const char *field = tdb_arranged_text(&(tdb_arrangement){.arena = &c->arena}, "%s/%s", path,
                                              names->strings[i]);
        TDB_TRY(field ? add(sink, field, fields[i]) : TDB_ENOMEM);
        TDB_TRY(mark(sink, field, fields[i]->dtype == TDB_STR ? "string-array" : "array", NULL));
    }
    return TDB_OK;
}

static tdb_status collect(collection *c, const tdb_exported *exported, const tdb_index *obs,
                          const tdb_index *var)
{
    const tdb_element_sink sink = {c, exists, add, add_sparse, add_records, mark, annotate};
    tdb_arrangement arrangement;
    tdb_status status = tdb_arrange(exported, &arrangement);
    if (!status && !(status = choose(&arrangement, obs, var)))
        status = tdb_write_arrangement(&sink, &arrangement);
    tdb_free(arrangement.elements.items);
    return status;
}

tdb_status tdb_export_anndata(size_t count, const char *const *names, tdb_expr *const *values,
                              const tdb_index *obs, const tdb_index *var, tdb_anndata_fn *visit,
                              void *context)
{
    if (!count)
        return TDB_FAIL(TDB_EINVAL, "there is nothing to export");
    collection c = {0};
    tdb_exported exported = {count, names, values, &c.arena};
    tdb_status status = tdb_check_results(count, values);
    if (!status && !(status = tdb_exported_check_names(&tdb_anndata_format, &exported))) {
        const size_t start = tdb_mark(values[0]->txn);
        status = collect(&c, &exported, obs, var);
        tdb_rewind(values[0]->txn, start);
    }
    for (size_t i = 0; i < c.elements.count; i++) {
        tdb_anndata_element *e = c.elements.items[i];
        if (!status && e->value)
            status = tdb_expr_status(tdb_keep(e->value));
        if (!status && !visit(context, e))
            status = TDB_FAIL(TDB_ECANCELED, "canceled");
        tdb_release(e->value);
    }
    tdb_free(c.elements.items);
    tdb_table_free(&c.by_path);
    tdb_arena_free(&c.arena);
    return status;
}
