/* Handing the parts of an annotated matrix to the importer. */
#include <stdio.h>

#include "format/anndata/anndata.h"
#include "format/text_cells.h"

typedef struct full_name {
    char text[2 * TDB_MAX_NAME + 2];
} full_name;

static full_name name_in(const char *group, const char *path)
{
    full_name name;
    snprintf(name.text, sizeof name.text, "%s%s", group, path);
    return name;
}

bool tdb_anndata_wants(tdb_importer *importer, const char *group, const char *path)
{
    return tdb_importer_wants(importer, name_in(group, path).text);
}

tdb_status tdb_anndata_store(tdb_importer *importer, const char *group, tdb_item item)
{
    const tdb_slot *slot = tdb_slot_of(item.name);
    const full_name name = name_in(group, item.name);
    item.auxiliary |= !importer->options->only && !(slot && slot->is_measured);
    item.name = name.text;
    item.unlimited = 0;
    for (int axis = 0; slot && axis < slot->aligned && axis < tdb_expr_rank(item.value); axis++) {
        const char *frame = tdb_anndata_frames[slot->axes[axis]];
        item.dims[axis] = basename(frame);
        item.unlimited |= (tdb_axes)(slot->axes[axis] == TDB_OBS) << axis;
        TDB_TRY(tdb_importer_bring(importer, name_in(group, frame).text));
    }
    return tdb_importer_store(importer, &item);
}

tdb_status tdb_anndata_stored(tdb_importer *importer, const char *group, const char *path,
                              tdb_expr **stored)
{
    const char *name;
    bool exists = false;
    *stored = NULL;
    TDB_TRY(tdb_importer_own_name(importer, name_in(group, path).text, &name));
    const tdb_if_exists mode = importer->options->if_exists;
    if (mode != TDB_IF_EXISTS_REFUSE && mode != TDB_IF_EXISTS_REPLACE &&
        mode != TDB_IF_EXISTS_CLEAR)
        TDB_TRY(tdb_exists(importer->txn, name, &exists));
    return exists ? tdb_expr_status(*stored = tdb_ref(importer->txn, name)) : TDB_OK;
}

static tdb_status add_suffixed(const tdb_text_cells *cells, const char *sample,
                               tdb_text_loader *loader)
{
    tdb_text name = {0};
    tdb_status status = TDB_OK;
    for (int64_t i = 0; !status && i < cells->count; i++) {
        const char *own = tdb_text_cell(cells, i);
        name.chars.count = 0;
        tdb_text_format(&name, "%s-%s", own ? own : "", sample);
        const char *text = tdb_text_string(&name);
        status = text ? tdb_text_loader_add(loader, 1, &text, NULL) : TDB_ENOMEM;
    }
    tdb_text_free(&name);
    return status;
}

/* As anndata.concat() names them with index_unique="-". */
static tdb_expr *suffixed(tdb_expr *names, const char *sample)
{
    tdb_text_cells cells;
    tdb_text_loader *loader;
    TDB_PASS(names);
    TDB_BUILD(names->txn, tdb_text_cells_of(tdb_labels_spelled(names), &cells));
    TDB_BUILD(names->txn, tdb_text_loader_begin(names->txn, &loader));
    return tdb_text_vector(names->txn, loader, add_suffixed(&cells, sample, loader));
}

/* Unless the cells that are there already have no such column. */
static tdb_status store_sample_column(tdb_importer *importer, const char *group, int64_t length)
{
    tdb_txn *txn = importer->txn;
    tdb_expr *cells, *column;
    TDB_TRY(tdb_anndata_stored(importer, group, "obs", &cells));
    TDB_TRY(tdb_anndata_stored(importer, group, "obs/sample", &column));
    if (cells && !column)
        return TDB_OK;
    column = tdb_categorical(tdb_full(tdb_int(txn, 0), 1, &length, TDB_INT32),
                             tdb_texts(txn, 1, &(int64_t){1}, &importer->options->sample), false);
    return tdb_anndata_store(
        importer, group,
        (tdb_item){"obs/sample", column, .attributes = {&importer->arena}, .auxiliary = true});
}

static bool has_any_of(tdb_expr *stored, tdb_expr *names)
{
    tdb_expr *known = TDB_DO(greater_equal, tdb_text_recode(names, stored), tdb_int(names->txn, 0));
    bool any;
    return !tdb_read(tdb_reduce("any", known, NULL), &any, sizeof any) && any;
}

/* Barcodes come from one list, so any two samples share some. */
static tdb_status explain_refusal(tdb_importer *importer, const char *group, tdb_expr *names,
                                  tdb_status status)
{
    const tdb_import_options *options = importer->options;
    const bool along_cells = !options->append_dim || !strcmp(options->append_dim, "obs") ||
                             !strcmp(options->append_dim, "0");
    tdb_expr *stored = NULL;
    bool repeats = false;
    if (status && status < TDB_ESTALE && !options->sample && along_cells &&
        options->if_exists == TDB_IF_EXISTS_APPEND)
        TDB_QUIETLY(repeats = !tdb_anndata_stored(importer, group, "obs", &stored) && stored &&
                              has_any_of(stored, names));
    if (!repeats)
        return status;
    return tdb_detailed(TDB_DETAIL_NEEDS_SAMPLE,
                        tdb_error_suffix(status,
                                         "; to tell apart cells of the same name, give each "
                                         "file the name of its sample"));
}

tdb_status tdb_anndata_store_cells(tdb_importer *importer, const char *group, tdb_item cells,
                                   bool has_sample_column)
{
    const char *sample = importer->options->sample;
    importer->sample_used = true;
    if (sample) {
        TDB_TRY(tdb_name_check(sample, TDB_MAX_NAME, "a sample's name"));
        TDB_TRY(tdb_expr_status(cells.value = suffixed(cells.value, sample)));
    }
    if (sample && !has_sample_column)
        TDB_TRY(store_sample_column(importer, group, cells.value->shape[0]));
    TDB_TRY(tdb_anndata_store(importer, group, cells));
    if (*group) /* others may follow */
        return TDB_OK;
    TDB_TRY(tdb_choice_check(importer));
    return explain_refusal(importer, group, cells.value, tdb_importer_flush(importer));
}
