/* What the system lets this process have: cores, and address space. */
#pragma once

#include "tensordb.h"

/* The cores that the calling thread may run on, or fewer if a cgroup has a quota. */
int tdb_host_cores(void);

/* The bytes that `ulimit -v` still allows; INT64_MAX without a limit. */
int64_t tdb_address_space_left(void);

/* Of `wanted`, the room to grow that each of `maps` maps of a file of `size` bytes may take. Under
 * a limit, half of what the file leaves stays free, for all else that needs address space. */
size_t tdb_room_to_map(int maps, size_t size, size_t wanted);

/* Whether so much writable memory could be mapped now, whichever limit might forbid it. */
bool tdb_can_map(size_t size);

/* Add to the current message that the address space is limited, if it is. Returns `status`. */
tdb_status tdb_blame_address_space(tdb_status status);
