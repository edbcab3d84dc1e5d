#include <stdio.h>

#include "format/tenx/tenx.h"

tdb_status tdb_tenx_store(tdb_importer *importer, const char *group, const char *path, tdb_expr *x)
{
    return tdb_anndata_wants(importer, group, path)
               ? tdb_anndata_store(importer, group,
                                   (tdb_item){path, x, .attributes = {&importer->arena}})
               : TDB_OK;
}

tdb_status tdb_tenx_store_counts(tdb_importer *importer, const char *group, tdb_expr *counts)
{
    const bool as_is = importer->options->raw || importer->options->dtype;
    return tdb_tenx_store(importer, group, "X", as_is ? counts : tdb_convert(counts, TDB_FLOAT32));
}

/* scanpy has these first. An export passes over those that are absent. */
static tdb_status order_columns(tdb_importer *importer, const char *group)
{
    static const char *const first[] = {"gene_ids", "probe_ids", "feature_types"};
    tdb_attributes attributes = {&importer->arena};
    tdb_attribute *order =
        tdb_attributes_add(&attributes, "column-order", TDB_AUTO, TDB_COUNT_OF(first));
    char owner[2 * TDB_MAX_NAME];
    if (!order)
        return TDB_ENOMEM;
    memcpy(order->strings, first, sizeof first);
    snprintf(owner, sizeof owner, "%svar/", group);
    return tdb_importer_annotate(importer, owner, &attributes);
}

static bool are_alike(const tdb_expr *a, const tdb_expr *b)
{
    return a && b && a->dtype == TDB_STR && b->dtype == TDB_STR && a->rank == 1 && b->rank == 1 &&
           a->shape[0] == b->shape[0];
}

tdb_status tdb_tenx_store_labels(tdb_importer *importer, const char *group,
                                 const tdb_tenx_labels *labels)
{
    tdb_expr *names, *ids;
    TDB_TRY(tdb_expr_status(labels->symbols));
    TDB_TRY(tdb_expr_status(labels->ids));
    if (!are_alike(labels->symbols, labels->ids))
        return TDB_FAIL(TDB_EFORMAT, "it does not have a name and an id for each gene");
    TDB_TRY(order_columns(importer, group));
    TDB_TRY(tdb_anndata_stored(importer, group, "var", &names));
    TDB_TRY(tdb_anndata_stored(importer, group, labels->id_column, &ids));
    if (!are_alike(names, ids))
        names = ids = NULL;
    TDB_TRY(tdb_tenx_store(importer, group, "var",
                           tdb_tenx_gene_names(labels->symbols, labels->ids, names, ids)));
    if (!tdb_anndata_wants(importer, group, "obs"))
        return TDB_OK;
    return tdb_anndata_store_cells(
        importer, group, (tdb_item){"obs", labels->barcodes, .attributes = {&importer->arena}},
        false);
}
