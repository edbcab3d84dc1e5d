/* Importing elements that are given as expressions. They become the outline that a file of them
 * would have, which read.c then imports. */
#include <stdio.h>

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

/* ---- Replacing: what is left of an old table or mapping would pass for part of the new one ----
 */

typedef struct replacing {
    tdb_outline *outline;
    const char *group;
    TDB_LIST(const char *) doomed;
} replacing;

/* Whether the path is, or lies in, an entry of uns, obsm or the like that is given anew. */
static bool is_replaced(const tdb_outline *outline, const char *path)
{
    const tdb_slot *slot = tdb_slot_of(path);
    const char *mapping = slot && slot->has_more_axes ? slot->path : "uns/";
    const size_t length = strlen(mapping);
    char entry[2 * TDB_MAX_NAME];
    if (strncmp(path, mapping, length) != 0)
        return false;
    snprintf(entry, sizeof entry, "%.*s", (int)(length + strcspn(path + length, "/")), path);
    return tdb_h5_child(outline->members.items, entry);
}

static bool note_doomed(void *context, const char *name)
{
    replacing *r = context;
    const size_t length = strlen(r->group);
    if (strncmp(name, r->group, length) != 0 || !is_replaced(r->outline, name + length))
        return true;
    name = tdb_arena_text(&r->outline->importer->arena, name, strlen(name));
    return name && TDB_LIST_PUSH(&r->doomed, name);
}

static tdb_status drop_replaced(tdb_outline *outline)
{
    tdb_importer *importer = outline->importer;
    tdb_txn *txn = importer->txn;
    replacing r = {outline, importer->options->prefix ? importer->options->prefix : ""};
    tdb_status status = tdb_list(txn, note_doomed, &r);
    if (!status)
        status = tdb_group_list(txn, note_doomed, &r);
    for (size_t i = 0; !status && i < r.doomed.count; i++) {
        const char *name = r.doomed.items[i];
        importer->has_written = true;
        status = name[strlen(name) - 1] == '/'
                     ? tdb_statement_end(txn, tdb_attributes_move(txn, name, NULL))
                     : tdb_drop(txn, name);
    }
    tdb_free(r.doomed.items);
    return status;
}

/* A list of keys without tensors is written anew, so the keys that stay have to be given too. */
static tdb_status carry_keys(tdb_outline *outline, const char *list, const char *encoding)
{
    tdb_importer *importer = outline->importer;
    tdb_attributes stored = {&importer->arena};
    const char *uns;
    TDB_TRY(tdb_importer_own_name(importer, "uns/", &uns));
    TDB_TRY(tdb_attributes_load(importer->txn, uns, &stored));
    const tdb_attribute *keys = tdb_attributes_find(&stored, list);
    if (!keys || keys->dtype)
        return TDB_OK;
    const char **paths = keys->strings;
    size_t kept = 0;
    for (size_t i = 0; i < keys->count; i++) {
        char path[2 * TDB_MAX_NAME];
        snprintf(path, sizeof path, "uns/%s", keys->strings[i]);
        if (!is_replaced(outline, path) &&
            !(paths[kept++] = tdb_arena_text(&importer->arena, path, strlen(path))))
            return TDB_ENOMEM;
    }
    for (size_t i = 0; i < kept; i++)
        TDB_TRY(add_member(outline, &(tdb_anndata_element){paths[i], encoding}));
    TDB_TRY(tdb_outline_sort(outline));
    importer->has_written |= !kept;
    return kept ? TDB_OK : tdb_attr_set(importer->txn, uns, list, NULL);
}

static tdb_status import_outline(const request *r, tdb_outline *outline)
{
    const tdb_if_exists mode = r->importer.options->if_exists;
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
    if (!r->importer.options->only &&
        (mode == TDB_IF_EXISTS_OVERWRITE || mode == TDB_IF_EXISTS_REPLACE)) {
        TDB_TRY(drop_replaced(outline));
        TDB_TRY(carry_keys(outline, "none-keys", "null"));
        TDB_TRY(carry_keys(outline, "empty-keys", "dict"));
    }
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
