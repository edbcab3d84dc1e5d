/* Importing elements that are given as expressions. They become the outline that a file of them
 * would have, which read.c then imports. */
#include "format/anndata/anndata.h"

typedef struct request {
    tdb_importer importer; /* first, since a reader is given only that */
    size_t count;
    const tdb_anndata_element *elements;
} request;

static tdb_status add_text(tdb_attributes *list, const char *name, const char *text)
{
    return text ? tdb_attributes_add_text(list, name, text, strlen(text)) : TDB_OK;
}

static tdb_status describe(const tdb_anndata_element *e, tdb_attributes *list)
{
    TDB_TRY(add_text(list, "encoding-type", e->encoding));
    TDB_TRY(add_text(list, "_index", e->index));
    if (e->ordered)
        TDB_TRY(tdb_attributes_add_json(list, "ordered", "true", TDB_AUTO));
    if (!e->count)
        return TDB_OK;
    tdb_attribute *order = tdb_attributes_add(list, "column-order", TDB_AUTO, e->count);
    if (!order)
        return TDB_ENOMEM;
    order->list = true;
    memcpy(order->strings, e->columns, e->count * sizeof *e->columns);
    return TDB_OK;
}

static tdb_status add_member(tdb_outline *outline, const tdb_anndata_element *e)
{
    tdb_arena *arena = &outline->importer->arena;
    tdb_member m = {
        outline,
        {.is_group = !e->value, .is_records = e->encoding && !strcmp(e->encoding, "rec-array")},
        {e->path, .attributes = {arena}},
        .left_out = {arena},
        .given = e->value ? tdb_fix(e->value) : NULL};
    TDB_TRY(m.given ? tdb_expr_status(m.given) : TDB_OK);
    if (e->value && e->value->txn != outline->importer->txn)
        return TDB_FAIL(TDB_EMISUSE, "'%s' belongs to another transaction", e->path);
    TDB_TRY(describe(e, &m.item.attributes));
    return TDB_LIST_PUSH(&outline->members, m) ? TDB_OK : TDB_ENOMEM;
}

static tdb_status import_outline(const request *r, tdb_outline *outline)
{
    TDB_TRY(add_member(outline, &(tdb_anndata_element){"", "anndata"}));
    for (const tdb_anndata_element *e = r->elements; e < r->elements + r->count; e++) {
        if (e->path && !*e->path)
            continue;
        TDB_TRY(tdb_name_check(e->path, TDB_MAX_NAME, "an element's path"));
        TDB_TRY(add_member(outline, e));
    }
    TDB_TRY(tdb_outline_sort(outline));
    const tdb_member *obs = tdb_h5_child(outline->members.items, "obs");
    if (!obs || !tdb_h5_has_attribute(obs, "_index"))
        return TDB_FAIL(TDB_EINVAL, "AnnData has a data frame 'obs', with an index");
    TDB_TRY(tdb_anndata_import(outline));
    return tdb_outline_flush(outline);
}

static tdb_status read_elements(tdb_importer *importer)
{
    tdb_outline outline = {importer, {.job = &importer->txn->job}};
    const tdb_status status = import_outline((const request *)importer, &outline);
    tdb_free(outline.members.items);
    return status;
}

tdb_status tdb_import_anndata(tdb_txn *txn, size_t count, const tdb_anndata_element *elements,
                              const tdb_import_options *options)
{
    const tdb_import_options defaults = {0};
    request r = {{txn, options = options ? options : &defaults, {"AnnData"}}, count, elements};
    const char *prefix = options->prefix ? options->prefix : "";
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    if (prefix[tdb_group_length(prefix)])
        return TDB_FAIL(TDB_EINVAL, "the prefix must be a group, and so end in '/'");
    TDB_TRY(options->dtype ? tdb_dtype_check(options->dtype) : TDB_OK);
    return tdb_importer_end(&r.importer, tdb_importer_run(&r.importer, read_elements));
}
