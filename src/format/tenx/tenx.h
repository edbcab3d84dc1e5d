/* The count matrices of 10x Genomics' Cell Ranger, which become datasets as AnnData's are, with the
 * names that scanpy gives their parts. hdf5.c and folder.c read the two forms. */
#pragma once

#include "format/anndata/anndata.h"

/* hdf5.c */
bool tdb_is_tenx(const tdb_outline *outline);
tdb_status tdb_tenx_import(tdb_outline *outline);

/* store.c. `group` is "" or ends in '/'. */

/* The counts, as cells by genes; or a column, such as "var/gene_ids". */
tdb_status tdb_tenx_store_counts(tdb_importer *importer, const char *group, tdb_expr *counts);
tdb_status tdb_tenx_store(tdb_importer *importer, const char *group, const char *path, tdb_expr *x);

typedef struct tdb_tenx_labels {
    tdb_expr *barcodes, *symbols, *ids;
    const char *id_column; /* that has the ids */
} tdb_tenx_labels;

/* These come last. Symbols that repeat are made unique. */
tdb_status tdb_tenx_store_labels(tdb_importer *importer, const char *group,
                                 const tdb_tenx_labels *labels);

/* columns.c */

enum { TDB_TENX_MOST_COLUMNS = 16 };

typedef struct tdb_tenx_list {
    size_t width;
    tdb_expr *columns[TDB_TENX_MOST_COLUMNS]; /* of text; NULL from `width` on */
} tdb_tenx_list;

typedef struct tdb_tenx_genes {
    tdb_expr *ids, *symbols, *types; /* the last may be NULL */
    size_t rest;                     /* the first column after them */
} tdb_tenx_genes;

/* R and pandas write them as a first column. */
tdb_status tdb_tenx_drop_row_numbers(tdb_tenx_list *list);
tdb_status tdb_tenx_genes_find(const tdb_tenx_list *list, tdb_tenx_genes *genes);

/* genes.c */

/* A name of its own for each gene. One whose id is among `known_ids` takes the name that goes with
 * that, so that samples line up whatever their order. Those two are NULL for a first sample. */
tdb_expr *tdb_tenx_gene_names(tdb_expr *symbols, tdb_expr *ids, tdb_expr *known_names,
                              tdb_expr *known_ids);
