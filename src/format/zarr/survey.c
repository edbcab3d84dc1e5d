/* Finding the chunks of an array that exist, and the objects that hold them. */
#include <stdio.h>
#include <stdlib.h>

#include "format/zarr/array.h"

enum { FEW = 8 }; /* written chunks are few if they are at most one in so many */
enum { WHOLE_OBJECT = -1 };

static void spell_key(const tdb_zarr_array *a, const int64_t *cell, char *key)
{
    key = stpcpy(key, a->folder);
    if (!a->rank)
        stpcpy(key, *a->key_prefix ? "c" : "0");
    for (int axis = 0; axis < a->rank; axis++) {
        key = stpcpy(key, axis ? (char[]){a->separator, '\0'} : a->key_prefix);
        *(key = tdb_put_signed(key, cell[axis] / a->levels->shape[axis])) = '\0';
    }
}

static tdb_status decode_outer(const tdb_zarr_array *a, tdb_zarr_object *object)
{
    tdb_bytes bytes;
    TDB_TRY(tdb_zarr_object_read(object, 0, object->bytes.size, &object->room, &bytes));
    TDB_TRY(tdb_zarr_decode(&a->outer, &object->room, NULL, &bytes));
    object->bytes = bytes;
    return TDB_OK;
}

tdb_status tdb_zarr_with_object(const tdb_zarr_array *a, const int64_t *cell,
                                tdb_zarr_object_fn *use, void *context)
{
    char key[TDB_ZARR_LONGEST_KEY];
    tdb_zarr_object object;
    spell_key(a, cell, key);
    tdb_status status = tdb_zarr_object_open(a->store, key, !a->depth || !a->is_surveyed, &object);
    if (!status && !object.exists)
        status = TDB_FAIL(TDB_ESTALE, "it was removed during the import");
    if (!status && a->outer.count)
        status = decode_outer(a, &object);
    if (!status)
        status = use(context, &object);
    if (status && status != TDB_ECANCELED && status != TDB_ETYPE)
        tdb_error_prefix(status, "%s %s: ", a->depth ? "shard" : "chunk", key + strlen(a->folder));
    return tdb_zarr_object_close(&object, status);
}

/* A chunk or a shard, and where it lies in its object. */
typedef struct part {
    tdb_zarr_array *array;
    int level;
    int64_t corner[TDB_MAX_RANK];
    uint64_t offset, size;
} part;

static tdb_status add_row(const part *p)
{
    tdb_zarr_array *a = p->array;
    const size_t width = (size_t)(a->rank + 2) * sizeof(int64_t), used = a->count * width;
    TDB_TRY(tdb_spill_reserve(a->store->job, &a->table, used, used + width));
    int64_t *row = tdb_zarr_row(a, a->count++);
    memcpy(row, p->corner, (size_t)a->rank * sizeof *row);
    row[a->rank] = (int64_t)p->offset;
    row[a->rank + 1] = (int64_t)p->size;
    return TDB_OK;
}

/* Whether part `index` of the shard has any of the array's cells. */
static bool place_part(const part *shard, int64_t index, part *inner)
{
    const tdb_zarr_array *a = shard->array;
    const tdb_zarr_level *level = &a->levels[shard->level];
    bool is_inside = true;
    for (int i = a->rank; i--;) {
        const int axis = level->order[i];
        const int64_t length = level[1].shape[axis], along = level->shape[axis] / length;
        inner->corner[axis] = shard->corner[axis] + index % along * length;
        is_inside &= inner->corner[axis] < a->shape[axis];
        index /= along;
    }
    return is_inside;
}

static tdb_status add_part(const part *p, const tdb_zarr_object *object);

static tdb_status add_indexed(const part *shard, const tdb_zarr_object *object, tdb_zarr_room *room)
{
    const tdb_zarr_level *level = &shard->array->levels[shard->level];
    const uint64_t size = (uint64_t)level->index.coded_size;
    tdb_bytes index;
    if (size > shard->size)
        return TDB_FAIL(TDB_EFORMAT, "it is too short for its index");
    TDB_TRY(tdb_zarr_object_read(object,
                                 shard->offset + (level->index_at_start ? 0 : shard->size - size),
                                 size, room, &index));
    const tdb_status status = tdb_zarr_decode(&level->index, room, NULL, &index);
    if (status)
        return tdb_error_prefix(status, "its index: ");
    for (int64_t i = 0; index.size; i++) {
        part inner = {shard->array, shard->level + 1};
        uint64_t extent[2];
        tdb_take_into(&index, extent, sizeof extent);
        tdb_zarr_swap(&(tdb_zarr_type){TDB_UINT64, .size = 8, level->index_is_swapped}, extent, 2);
        if ((extent[0] & extent[1]) == UINT64_MAX || !place_part(shard, i, &inner))
            continue;
        if (extent[0] > shard->size || extent[1] > shard->size - extent[0])
            return TDB_FAIL(TDB_EFORMAT, "its index points past its end");
        inner.offset = shard->offset + extent[0];
        inner.size = extent[1];
        TDB_TRY(add_part(&inner, object));
    }
    return TDB_OK;
}

static tdb_status add_part(const part *p, const tdb_zarr_object *object)
{
    if (p->level == p->array->depth)
        return add_row(p);
    tdb_zarr_room room = tdb_zarr_room_open(p->array->store->job);
    return tdb_zarr_room_close(&room, add_indexed(p, object, &room));
}

static tdb_status add_shard(void *context, const tdb_zarr_object *object)
{
    part *shard = context;
    shard->size = object->bytes.size;
    return add_part(shard, object);
}

/* Whether it is the key of an object within the array's shape, which may once have been larger. */
static bool parse_key(const tdb_zarr_array *a, const char *key, int64_t *corner)
{
    const char *at = key + strlen(a->folder);
    char spelled[TDB_ZARR_LONGEST_KEY];
    for (int axis = 0; axis < a->rank; axis++) {
        char *end;
        const int64_t place = strtoll(at + strcspn(at, "0123456789"), &end, 10);
        if ((corner[axis] = tdb_times(place, a->levels->shape[axis])) >= a->shape[axis])
            return false;
        at = end;
    }
    spell_key(a, corner, spelled);
    return !strcmp(key, spelled);
}

typedef struct walk {
    tdb_zarr_array *array;
    const char *folder;
    int depth;
} walk;

static tdb_status visit_key(void *context, const char *name, bool is_folder)
{
    const walk *w = context;
    tdb_zarr_array *a = w->array;
    part object = {a, .size = (uint64_t)WHOLE_OBJECT};
    char key[TDB_ZARR_LONGEST_KEY];
    if (snprintf(key, sizeof key - 1, "%s%s", w->folder, name) >= (int)sizeof key - 1)
        return TDB_OK;
    if (parse_key(a, key, object.corner)) {
        TDB_TRY(tdb_job_report(a->store->job, "reading", 0, 0));
        return a->depth ? tdb_zarr_with_object(a, object.corner, add_shard, &object)
                        : add_row(&object);
    }
    if (!is_folder || w->depth == a->rank)
        return TDB_OK;
    stpcpy(key + strlen(key), "/");
    return tdb_zarr_list(a->store, key, visit_key, &(walk){a, key, w->depth + 1});
}

static int compare_rows(const void *a, const void *b, void *rank)
{
    return tdb_coordinates_compare(*(const int *)rank, a, b);
}

tdb_status tdb_zarr_survey(tdb_zarr_array *a)
{
    if (a->is_surveyed)
        return TDB_OK;
    a->count = 0;
    TDB_TRY(tdb_zarr_list(a->store, a->folder, visit_key, &(walk){a, a->folder}));
    if (a->count)
        qsort_r(a->table.data, a->count, (size_t)(a->rank + 2) * sizeof(int64_t), compare_rows,
                &a->rank);
    a->is_surveyed = true;
    return TDB_OK;
}

int64_t tdb_zarr_find(const tdb_zarr_array *a, const int64_t *corner)
{
    for (size_t low = 0, high = a->count; low < high;) {
        const size_t middle = (low + high) / 2;
        const int order = tdb_coordinates_compare(a->rank, tdb_zarr_row(a, middle), corner);
        if (!order)
            return (int64_t)middle;
        *(order < 0 ? &low : &high) = middle + (order < 0);
    }
    return -1;
}

tdb_status tdb_zarr_written(const tdb_zarr_array *a, tdb_arena *arena, tdb_written *written)
{
    const int64_t *chunk = tdb_zarr_chunks(a)->shape;
    const size_t rank = (size_t)a->rank;
    int64_t all = 1;
    for (size_t axis = 0; axis < rank; axis++)
        all = tdb_times(all, tdb_ceil_div(a->shape[axis], chunk[axis]));
    if (!rank || !all || (int64_t)a->count > all / FEW)
        return TDB_OK;
    int64_t *blank = tdb_arena_zero(arena, (a->count + 2) * rank * sizeof *blank);
    if (!blank)
        return TDB_ENOMEM;
    int64_t *size = blank + rank, *corners = size + rank;
    for (size_t axis = 0; axis < rank; axis++)
        size[axis] = tdb_min(chunk[axis], a->shape[axis]);
    for (size_t i = 0; i < a->count; i++)
        memcpy(corners + i * rank, tdb_zarr_row(a, i), rank * sizeof *corners);
    while (tdb_zarr_find(a, blank) >= 0)
        for (size_t axis = rank; axis-- && (blank[axis] += size[axis]) >= a->shape[axis];)
            blank[axis] = 0;
    *written = (tdb_written){blank, size, corners, a->count};
    return TDB_OK;
}
