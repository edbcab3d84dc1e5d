/* The allocations, writes, syncs and truncations of the library and LMDB, rerouted by the linker.
 */
#pragma once

#include "proof.h"

typedef enum call_kind { CALL_ALLOCATE, CALL_WRITE, CALL_SYNC, CALL_CUT, CALL_KINDS } call_kind;

typedef struct call {
    call_kind kind;
    int descriptor;
    off_t offset;
    const void *data;
    size_t size;
} call;

/* Unless NULL, sees each call first, and returns 0 or an errno value to fail it with. A sync never
 * reaches the disk unless `real_syncs` is set. */
extern int (*interceptor)(const call *c);
extern bool real_syncs;
