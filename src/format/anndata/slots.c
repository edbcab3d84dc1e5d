#include "format/anndata/anndata.h"

const char *const tdb_anndata_frames[] = {"obs", "var", "raw/var"};

static const tdb_slot slots[] = {
    {"X", 2, {TDB_OBS, TDB_VAR}, .is_measured = true},
    {"layers/", 2, {TDB_OBS, TDB_VAR}, .is_measured = true},
    {"obs/", 1, {TDB_OBS}},
    {"var/", 1, {TDB_VAR}},
    {"obsm/", 1, {TDB_OBS}, .has_more_axes = true},
    {"varm/", 1, {TDB_VAR}, .has_more_axes = true},
    {"obsp/", 2, {TDB_OBS, TDB_OBS}},
    {"varp/", 2, {TDB_VAR, TDB_VAR}},
    {"raw/X", 2, {TDB_OBS, TDB_RAW_VAR}, .is_measured = true},
    {"raw/var/", 1, {TDB_RAW_VAR}},
    {"raw/varm/", 1, {TDB_RAW_VAR}, .has_more_axes = true},
};

int tdb_anndata_index_axis(const char *path)
{
    for (int axis = 0; axis < TDB_ANNDATA_AXES; axis++)
        if (!strcmp(path, tdb_anndata_frames[axis]))
            return axis;
    return -1;
}

const tdb_slot *tdb_slot_of(const char *path)
{
    const bool is_index = tdb_anndata_index_axis(path) >= 0;
    for (const tdb_slot *slot = slots; slot < slots + TDB_COUNT_OF(slots); slot++) {
        const size_t length = strlen(slot->path);
        if (slot->path[length - 1] != '/'
                ? !strcmp(path, slot->path)
                : !strncmp(path, slot->path, length - is_index) && (!is_index || !path[length - 1]))
            return slot;
    }
    return NULL;
}
