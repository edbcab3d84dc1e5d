/* Writing Zarr 3. Chunks go out at once. Metadata waits until the end, since attributes may come
 * at any time, and the root gets a copy of it all, so that a reader needs one request. */
#pragma once

#include "base/table.h"
#include "base/words.h"
#include "format/hdf5/write.h"
#include "format/zarr/codecs.h"

typedef struct tdb_zarr_node {
    const char *path;
    const char *form; /* the members of an array's JSON but for attributes; NULL for a group */
    tdb_attributes attributes;
} tdb_zarr_node;

typedef struct tdb_zarr_writer {
    tdb_output *output;
    tdb_arena *arena;
    TDB_LIST(tdb_zarr_node *) nodes; /* the root first */
    tdb_table by_path;

    /* For an archive: its members, whose bytes wait one after another. */
    TDB_LIST(tdb_zip_part) parts;
    tdb_spill waiting;
    size_t used;
} tdb_zarr_writer;

/* nodes.c */

tdb_zarr_node *tdb_zarr_node_find(const tdb_zarr_writer *w, const char *path);

/* The same, made as a group if it is not there. So are the groups above it. */
tdb_status tdb_zarr_node_at(tdb_zarr_writer *w, const char *path, tdb_zarr_node **node);

/* Of two attributes with one name, the one that is given first counts. */
tdb_status tdb_zarr_annotate(tdb_zarr_writer *w, const char *path, const tdb_attributes *list);
tdb_status tdb_zarr_mark(tdb_zarr_writer *w, const char *path, const char *type,
                         const char *version);

/* Write the object `name` of a node. Any thread may, if the output is a folder. */
tdb_status tdb_zarr_put(tdb_zarr_writer *w, const char *path, const char *name, tdb_bytes bytes);

/* Write the metadata if `status` is TDB_OK, and free the writer. */
tdb_status tdb_zarr_finish(tdb_zarr_writer *w, tdb_status status);

/* encode.c: an array as it is to be written. */
typedef struct tdb_zarr_cells_out {
    tdb_expr *value;  /* dense; for text its codes, and for records a vector of their bytes */
    const char *type; /* JSON */
    const char *fill; /* JSON */
    tdb_scalar blank; /* a chunk of just that is left out, unless it is of text */
    size_t record;    /* bytes in one; else 0 */
    const tdb_words *words;
    size_t longest;          /* bytes in a text */
    bool is_padded;          /* to that length */
    const char *const *dims; /* may be NULL */
} tdb_zarr_cells_out;

tdb_status tdb_zarr_add_cells(tdb_zarr_writer *w, const char *path,
                              const tdb_zarr_cells_out *cells);

/* arrays.c. Missing text is written as the empty one. */
tdb_status tdb_zarr_add_array(tdb_zarr_writer *w, const char *path, tdb_expr *x,
                              const char *const *dims, bool as_bytes);
tdb_status tdb_zarr_add_sparse(tdb_zarr_writer *w, const char *path, tdb_expr *x,
                               tdb_h5_sparse_form form);
tdb_status tdb_zarr_add_records(tdb_zarr_writer *w, const char *path, const tdb_attribute *names,
                                tdb_expr *const *fields);
