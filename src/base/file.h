/* Plain files, and the room on their disks. `what` names a file's contents in a message. */
#pragma once

#include "tensordb.h"

/* TMPDIR, or else /var/tmp, since /tmp is often memory. */
const char *tdb_temporary_directory(void);

/* A file without a name: in `directory` if that is allowed, else in the one above. */
tdb_status tdb_temporary_file(const char *directory, int *descriptor);

/* Write all of `data`, at the file's own position or at an offset. */
tdb_status tdb_write_all(int descriptor, const void *data, size_t size, const char *what);
tdb_status tdb_write_at(int descriptor, int64_t offset, const void *data, size_t size,
                        const char *what);

/* The free bytes; infinite where the file system does not say. */
double tdb_room_in(const char *directory);

/* TDB_EFULL if `size` bytes cannot fit on the disk that holds `descriptor`. */
tdb_status tdb_check_room(int descriptor, int64_t size, const char *what);
