/* An array of a Zarr store that is being read.
 *
 *  1. An object of the store is a chunk, or a shard of chunks, or a shard of shards. Each level's
 *     boxes are whole multiples of the next, and only the last level's are called chunks here.
 *  2. Before the first read the objects are listed and the shards' indexes are checked, once. That
 *     gives a table of the chunks that exist, so those that do not cost nothing. */
#pragma once

#include "format/binary/npy.h"
#include "format/subprocess/outline.h"
#include "format/zarr/codecs.h"

enum { TDB_ZARR_MOST_LEVELS = 4 };

typedef struct tdb_zarr_level {
    int64_t shape[TDB_MAX_RANK];
    int order[TDB_MAX_RANK]; /* the axes by which its parts or cells are stored, slowest first */

    /* Of a shard. */
    tdb_zarr_chain index;
    bool index_is_swapped, index_at_start;
} tdb_zarr_level;

/* A part of each record; or the whole of each cell, which has no name. */
typedef struct tdb_zarr_field {
    struct tdb_zarr_array *array;
    const char *name;
    tdb_zarr_type type;
    size_t offset;
    bool has_fill;
    tdb_bytes fill; /* a cell as it is stored, or UTF-8 */
} tdb_zarr_field;

typedef struct tdb_zarr_array {
    tdb_zarr_store *store;
    const char *folder; /* "" or ending in '/' */
    int version, rank;
    int64_t shape[TDB_MAX_RANK];
    const char *key_prefix; /* "c" and the separator, or "" */
    char separator;

    size_t field_count, cell_size; /* which is 0 if it varies */
    tdb_zarr_field *fields;

    int depth; /* the level of chunks */
    tdb_zarr_level levels[TDB_ZARR_MOST_LEVELS];
    tdb_zarr_chain codecs, outer; /* of a chunk, and of a whole shard */

    /* A row of int64 for each chunk, in row-major order: its corner, then offset and size. */
    bool is_surveyed;
    tdb_spill table;
    size_t count;
} tdb_zarr_array;

static inline const tdb_zarr_level *tdb_zarr_chunks(const tdb_zarr_array *a)
{
    return &a->levels[a->depth];
}

static inline int64_t *tdb_zarr_row(const tdb_zarr_array *a, size_t index)
{
    return (int64_t *)a->table.data + index * (size_t)(a->rank + 2);
}

static inline tdb_npy_text tdb_zarr_text_form(const tdb_zarr_type *type)
{
    const bool wide = type->kind == TDB_ZARR_TEXT;
    return (tdb_npy_text){type->size / (wide ? sizeof(uint32_t) : 1), wide, type->swapped};
}

/* metadata.c: fill in the array, whose store, folder and version are set. TDB_ETYPE, in words to
 * follow its name, if it is sound but cannot be read. */
tdb_status tdb_zarr_describe(tdb_zarr_array *a, const tdb_json *json, tdb_arena *arena);

/* fields.c: the part of that for the data type; and, once the byte order is known, for the fill. */
tdb_status tdb_zarr_fields_parse(tdb_zarr_array *a, const json_t *type, tdb_arena *arena);
tdb_status tdb_zarr_fill_parse(tdb_zarr_array *a, const tdb_json *json, tdb_arena *arena);

/* survey.c */
tdb_status tdb_zarr_survey(tdb_zarr_array *a);

/* The row of the chunk that starts there, or -1. */
int64_t tdb_zarr_find(const tdb_zarr_array *a, const int64_t *corner);

/* Fill in *written, if few chunks are. */
tdb_status tdb_zarr_written(const tdb_zarr_array *a, tdb_arena *arena, tdb_written *written);

/* Pass the object that holds the cell to `use`. A failure gets the key put before it. */
typedef tdb_status tdb_zarr_object_fn(void *context, const tdb_zarr_object *object);
tdb_status tdb_zarr_with_object(const tdb_zarr_array *a, const int64_t *cell,
                                tdb_zarr_object_fn *use, void *context);

/* cells.c: the field as it is stored. Text is read at once. */
tdb_expr *tdb_zarr_cells(tdb_txn *txn, const tdb_zarr_field *field);

/* conventions.c */

/* Give a member the attributes of an object, which may be NULL. */
tdb_status tdb_zarr_attributes(tdb_member *m, const tdb_json *json, const json_t *object);

/* Then act on what xarray says of an array there: its dimensions and the mark of a missing cell. */
tdb_status tdb_zarr_settle(tdb_member *m, const json_t *dimension_names);

/* The value of a member whose `own` is its field. */
tdb_expr *tdb_zarr_value(tdb_member *m);
