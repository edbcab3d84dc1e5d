/* The keys and objects of a Zarr store, which is a folder or a zip archive.
 *
 *  1. A key is made of names that a listing gave, or of numbers, and no link is followed. So
 * nothing outside the folder is read.
 *  2. Any thread may open and read objects. */
#pragma once

#include "format/binary/zip.h"

enum { TDB_ZARR_LONGEST_KEY = 2 * TDB_MAX_NAME + 21 * TDB_MAX_RANK };

/* Buffers that go together: small ones from scratch memory, and large ones as spills. */
typedef struct tdb_zarr_room {
    tdb_job *job;
    tdb_arena_mark mark;
    TDB_LIST(tdb_spill) spills;
} tdb_zarr_room;

tdb_zarr_room tdb_zarr_room_open(tdb_job *job);
tdb_status tdb_zarr_room_take(tdb_zarr_room *room, size_t size, uint8_t **buffer);
tdb_status tdb_zarr_room_close(tdb_zarr_room *room, tdb_status status);

typedef struct tdb_zarr_store {
    tdb_job *job;
    int folder; /* negative for an archive, which has the rest */
    tdb_zip zip;
    pthread_mutex_t turn;
    TDB_LIST(struct tdb_zarr_entry) entries; /* in order of key */
    bool is_deflated;                        /* so a part of an object costs as much as all of it */
} tdb_zarr_store;

/* Close it also after a failure. */
tdb_status tdb_zarr_store_open(tdb_job *job, const tdb_input *input, tdb_zarr_store *store);
void tdb_zarr_store_close(tdb_zarr_store *store);

/* Visit what lies directly in a folder, which is "" or ends in '/'. */
typedef tdb_status tdb_zarr_name_fn(void *context, const char *name, bool is_folder);
tdb_status tdb_zarr_list(tdb_zarr_store *store, const char *folder, tdb_zarr_name_fn *visit,
                         void *context);

typedef struct tdb_zarr_object {
    tdb_zarr_room room;
    bool exists;
    int descriptor;  /* negative if it is in memory */
    tdb_bytes bytes; /* else there is only a size */
} tdb_zarr_object;

/* Close it also after a failure. An archive's checksum is checked if `checks`. */
tdb_status tdb_zarr_object_open(tdb_zarr_store *store, const char *key, bool checks,
                                tdb_zarr_object *object);
tdb_status tdb_zarr_object_read(const tdb_zarr_object *object, uint64_t offset, uint64_t size,
                                tdb_zarr_room *room, tdb_bytes *bytes);
tdb_status tdb_zarr_object_close(tdb_zarr_object *object, tdb_status status);
