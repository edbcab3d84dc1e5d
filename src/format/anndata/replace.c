/* An entry of uns, obsm or the like is replaced as a whole: what is left of an old table or mapping
 * would pass for part of the new one. */
#include <stdio.h>

#include "format/anndata/anndata.h"

typedef struct replacing {
    const tdb_member *root;
    const char *prefix;
    TDB_LIST(const char *) doomed;
} replacing;

/* Whether the path is, or lies in, an entry that is given anew. */
static bool is_replaced(const tdb_member *root, const char *path)
{
    const tdb_slot *slot = tdb_slot_of(path);
    const char *mapping = slot && slot->has_more_axes ? slot->path : "uns/";
    const size_t length = strlen(mapping);
    char entry[2 * TDB_MAX_NAME];
    if (strncmp(path, mapping, length) != 0)
        return false;
    snprintf(entry, sizeof entry, "%.*s", (int)(length + strcspn(path + length, "/")), path);
    return tdb_h5_child(root, entry);
}

/* Such a tensor is left to the writer of datasets, which keeps the chunks that do not change. */
static bool is_stored_again(const tdb_importer *importer, const char *path)
{
    for (size_t i = 0; i < importer->waiting.count; i++)
        if (!strcmp(importer->waiting.items[i].name, path))
            return true;
    return false;
}

static bool note_doomed(void *context, const char *name)
{
    replacing *r = context;
    tdb_importer *importer = r->root->outline->importer;
    const size_t length = strlen(r->prefix);
    if (strncmp(name, r->prefix, length) != 0 || !is_replaced(r->root, name + length) ||
        is_stored_again(importer, name + length))
        return true;
    name = tdb_arena_text(&importer->arena, name, strlen(name));
    return name && TDB_LIST_PUSH(&r->doomed, name);
}

static tdb_status drop_leftovers(const tdb_member *root)
{
    tdb_importer *importer = root->outline->importer;
    tdb_txn *txn = importer->txn;
    replacing r = {root, importer->options->prefix ? importer->options->prefix : ""};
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

/* The attribute `list` is written anew, so the keys that stay have to be given too. */
static tdb_status carry_keys(const tdb_member *root, const char *list, tdb_uns_keys *keys)
{
    tdb_importer *importer = root->outline->importer;
    tdb_attributes stored = {&importer->arena};
    const char *uns;
    TDB_TRY(tdb_importer_own_name(importer, "uns/", &uns));
    TDB_TRY(tdb_attributes_load(importer->txn, uns, &stored));
    const tdb_attribute *old = tdb_attributes_find(&stored, list);
    if (!old || old->dtype)
        return TDB_OK;
    for (size_t i = 0; i < old->count; i++) {
        char path[2 * TDB_MAX_NAME];
        snprintf(path, sizeof path, "uns/%s", old->strings[i]);
        if (!is_replaced(root, path) && !TDB_LIST_PUSH(keys, old->strings[i]))
            return TDB_ENOMEM;
    }
    importer->has_written |= !keys->count;
    return keys->count ? TDB_OK : tdb_attr_set(importer->txn, uns, list, NULL);
}

tdb_status tdb_anndata_replace(const tdb_member *root, tdb_uns_keys *nones, tdb_uns_keys *empties)
{
    const tdb_import_options *options = root->outline->importer->options;
    if (options->only || (options->if_exists != TDB_IF_EXISTS_OVERWRITE &&
                          options->if_exists != TDB_IF_EXISTS_REPLACE))
        return TDB_OK;
    TDB_TRY(drop_leftovers(root));
    TDB_TRY(carry_keys(root, "none-keys", nones));
    return carry_keys(root, "empty-keys", empties);
}
