/* What a writer is given: the values, their names and their attributes. */
#pragma once

#include "dataset/attributes.h"

typedef struct tdb_exported {
    size_t count;
    const char *const *names; /* all different, if the format holds several */
    tdb_expr *const *values;
    tdb_arena *arena;
    const tdb_attributes *attributes; /* of each, once they are completed */
} tdb_exported;

/* export_dataset.c: add the values' coordinates, bounds and grid mappings, cut as they are. */
tdb_status tdb_exported_complete(tdb_exported *exported);

/* Whether it is made from stored cells, one by one, and so is cheap to search. */
bool tdb_is_copied(tdb_expr *x);

/* The attributes of value `index`, for a writer that asks once. It has none unless it is a stored
 * tensor, or has been completed. */
tdb_status tdb_exported_attributes(const tdb_exported *exported, size_t index, tdb_attributes *out);

/* Those of the group that the first `length` bytes of its name stand for; 0 is the whole file. */
tdb_status tdb_exported_group(const tdb_exported *exported, size_t index, size_t length,
                              tdb_attributes *out);

/* export_groups.c: if the values are all of a store or a group, visit the groups in it that have no
 * tensors, each after those above it. `path` ends in '/'. */
typedef tdb_status tdb_bare_group_fn(void *context, const char *path, tdb_attributes *attributes);
tdb_status tdb_exported_bare_groups(const tdb_exported *exported, tdb_bare_group_fn *visit,
                                    void *context);

/* Take a step for each value in turn. A failure gets the value's name put before it. */
typedef tdb_status tdb_exported_fn(void *context, size_t index);
tdb_status tdb_exported_each(const tdb_exported *exported, tdb_exported_fn *step, void *context);
