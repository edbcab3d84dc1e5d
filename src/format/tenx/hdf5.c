/* Cell Ranger's .h5 files. From version 3 the group `matrix` has the counts, with a group
 * `features`. Before that, each genome has a group. */
#include <inttypes.h>
#include <stdio.h>

#include "format/tenx/tenx.h"

static tdb_member *array_in(const tdb_member *group, const char *path)
{
    tdb_member *m = tdb_h5_child(group, path);
    return m && !m->facts.is_group ? m : NULL;
}

static bool is_matrix(const tdb_member *m)
{
    return m->facts.is_group && *m->item.name && !strchr(m->item.name, '/') &&
           array_in(m, "indptr") && array_in(m, "barcodes") &&
           ((array_in(m, "features/name") && array_in(m, "features/id")) ||
            (array_in(m, "gene_names") && array_in(m, "genes")));
}

static size_t count_matrices(const tdb_outline *outline)
{
    size_t count = 0;
    for (size_t i = 0; i < outline->members.count; i++)
        count += is_matrix(&outline->members.items[i]);
    return count;
}

bool tdb_is_tenx(const tdb_outline *outline)
{
    return count_matrices(outline) > 0;
}

static tdb_expr *take(const tdb_member *matrix, const char *path)
{
    tdb_member *m = array_in(matrix, path);
    m->taken = true;
    tdb_expr *x = tdb_member_value(m);
    const tdb_status status = tdb_expr_status(x);
    return status ? tdb_expr_error(matrix->outline->importer->txn,
                                   tdb_error_prefix(status, "'%s': ", m->item.name))
                  : x;
}

static tdb_status store_other(const char *group, const char *path, tdb_member *m)
{
    tdb_importer *importer = m->outline->importer;
    m->taken = true;
    if (!tdb_anndata_wants(importer, group, path))
        return TDB_OK;
    tdb_expr *x = tdb_member_value(m);
    if (tdb_expr_status(x) == TDB_ETYPE)
        return tdb_importer_lose(importer, path, 0);
    return tdb_tenx_store(importer, group, path,
                          strcmp(path, "obs/filtered_barcodes") ? x : tdb_cast(x, TDB_BOOL));
}

/* scanpy's name for an array of the matrix's group, or else a place in uns. */
static void name_other(const char *path, char *name, size_t size)
{
    static const char *const renamed[][2] = {{"features/feature_type", "var/feature_types"},
                                             {"features/gene_id", "var/gene_ids"},
                                             {"filtered_barcodes", "obs/filtered_barcodes"}};
    const bool is_column = !strncmp(path, "features/", 9) && !strchr(path + 9, '/');
    snprintf(name, size, "%s/%s", is_column ? "var" : "uns", is_column ? path + 9 : path);
    for (size_t i = 0; i < TDB_COUNT_OF(renamed); i++)
        if (!strcmp(path, renamed[i][0]))
            snprintf(name, size, "%s", renamed[i][1]);
}

static tdb_status read_matrix(tdb_member *matrix, const char *group)
{
    tdb_importer *importer = matrix->outline->importer;
    const bool is_new = array_in(matrix, "features/name") && array_in(matrix, "features/id");
    const tdb_tenx_labels labels = {
        take(matrix, "barcodes"), take(matrix, is_new ? "features/name" : "gene_names"),
        take(matrix, is_new ? "features/id" : "genes"),
        array_in(matrix, "features/gene_id") ? "var/probe_ids" : "var/gene_ids"};
    TDB_TRY(tdb_expr_status(labels.barcodes));
    TDB_TRY(tdb_expr_status(labels.symbols));
    tdb_h5_take_sparse(matrix);
    if (tdb_anndata_wants(importer, group, "X")) {
        tdb_expr *x = tdb_h5_sparse_value(matrix, true);
        const tdb_status status = tdb_expr_status(x);
        TDB_TRY(status ? tdb_error_prefix(status, "'%s': ", matrix->item.name) : TDB_OK);
        if (x->shape[0] != tdb_expr_cells(labels.barcodes) ||
            x->shape[1] != tdb_expr_cells(labels.symbols))
            return TDB_FAIL(TDB_EFORMAT,
                            "'%s' does not have a barcode for each of its %" PRId64
                            " cells and a name for each of its %" PRId64 " genes",
                            matrix->item.name, x->shape[0], x->shape[1]);
        TDB_TRY(tdb_tenx_store_counts(importer, group, x));
    }
    TDB_TRY(tdb_tenx_store(importer, group, labels.id_column, labels.ids));
    for (tdb_member *m = NULL; (m = tdb_h5_next_under(matrix, m));) {
        const char *path = m->item.name + strlen(matrix->item.name) + 1;
        char name[2 * TDB_MAX_NAME];
        name_other(path, name, sizeof name);
        if (!m->facts.is_group && !m->taken && strcmp(path, "features/_all_tag_keys") != 0)
            TDB_TRY(store_other(group, name, m));
    }
    return tdb_tenx_store_labels(importer, group, &labels);
}

/* What lies outside the matrices goes to uns. */
static tdb_status read_extras(tdb_outline *outline)
{
    tdb_member *const root = outline->members.items;
    for (tdb_member *m = root; m < root + outline->members.count; m++) {
        char name[2 * TDB_MAX_NAME];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(m->item.name, "/"), m->item.name);
        const tdb_member *top = tdb_h5_child(root, name);
        snprintf(name, sizeof name, "uns/%s", m->item.name);
        if (!m->facts.is_group && top && !is_matrix(top))
            TDB_TRY(store_other("", name, m));
    }
    return tdb_member_annotate(root);
}

tdb_status tdb_tenx_import(tdb_outline *outline)
{
    const size_t count = count_matrices(outline);
    if (!count)
        return TDB_FAIL(TDB_EFORMAT,
                        "it has no matrix with barcodes and genes, as Cell Ranger writes");
    TDB_TRY(read_extras(outline));
    for (size_t i = 0; i < outline->members.count; i++) {
        tdb_member *m = &outline->members.items[i];
        char group[TDB_MAX_NAME + 2];
        snprintf(group, sizeof group, "%.*s/", TDB_MAX_NAME, m->item.name);
        if (is_matrix(m))
            TDB_TRY(read_matrix(m, count > 1 ? group : ""));
    }
    return TDB_OK;
}
