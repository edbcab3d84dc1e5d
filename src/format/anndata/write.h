/* Exporting AnnData. arrange.c finds each value's place, write.c makes the groups, and
 * write_columns.c gives each element its encoding. They go to a sink, from export_file.c or
 * export_memory.c. */
#pragma once

#include "format/anndata/anndata.h"

typedef struct tdb_element {
    const char *path;
    tdb_expr *value;
    const char *stored; /* the name of the tensor that it comes from, or NULL */
    tdb_attributes attributes;
    bool is_selection; /* of a column's cells, so it has only the categories that they use */
} tdb_element;

typedef struct tdb_arrangement {
    tdb_txn *txn;
    tdb_arena *arena;
    TDB_LIST(tdb_element) elements; /* in order of path; the indexes are not among them */
    struct tdb_arranged_axis {
        const char *dim;
        int64_t length; /* -1 if nothing has it */
        tdb_expr *labels;
        bool given; /* its index was among the values */
        tdb_element index;
    } axes[TDB_ANNDATA_AXES];
} tdb_arrangement;

/* Free a->elements.items afterwards, even if it fails. */
tdb_status tdb_arrange(const tdb_exported *exported, tdb_arrangement *a);

/* Text in the arena, or NULL. */
TDB_PRINTF(2) const char *tdb_arranged_text(const tdb_arrangement *a, const char *format, ...);

/* bring_columns.c: add the vectors that the dataset has along an axis, for the cells that it has.
 */
tdb_status tdb_bring_columns(tdb_arrangement *a, tdb_anndata_axis which);

/* These do as their like in hdf5/write.h. The groups above a path are made as need be. */
typedef struct tdb_element_sink tdb_element_sink;
struct tdb_element_sink {
    void *context;
    bool (*exists)(const tdb_element_sink *sink, const char *path);
    tdb_status (*add)(const tdb_element_sink *sink, const char *path,
                      tdb_expr *x); /* NULL: group */
    tdb_status (*add_sparse)(const tdb_element_sink *sink, const char *path, tdb_expr *x,
                             bool by_columns);
    tdb_status (*add_records)(const tdb_element_sink *sink, const char *path,
                              const tdb_attribute *names, tdb_expr *const *fields);
    tdb_status (*mark)(const tdb_element_sink *sink, const char *path, const char *type,
                       const char *version); /* both static */
    tdb_status (*annotate)(const tdb_element_sink *sink, const char *path,
                           const tdb_attributes *list);
};

extern const tdb_format tdb_anndata_format;

tdb_status tdb_write_arrangement(const tdb_element_sink *sink, tdb_arrangement *a);
tdb_status tdb_write_element(const tdb_element_sink *sink, const char *path, tdb_element *element);
