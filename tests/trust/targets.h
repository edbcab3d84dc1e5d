/* Every field of a store's pages as ways to damage it, found without the library's help. */
#pragma once

#include "proof.h"

enum { PAGE = 4096 };

/* Flip the bits of `mask` in the 8 bytes at `at`. Without any, blank the sector there. */
typedef struct shot {
    size_t at;
    uint64_t mask;
} shot;

/* One kind of field, in all of its places. */
typedef struct target {
    char name[48];
    shot *shots;
    size_t count;
} target;

typedef struct targets {
    target kinds[80];
    size_t count;
    int index_depth, free_depth;
} targets;

void find_targets(contents store, targets *found);
void free_targets(targets *found);
void fire(shot s, uint8_t *store);
