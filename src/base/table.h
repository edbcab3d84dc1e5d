/* A hash table of the caller's objects. All zero is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tdb_table {
    struct tdb_table_slot {
        uint64_t hash;
        void *item; /* NULL where the slot is free */
    } * slots;
    size_t count, capacity;
} tdb_table;

uint64_t tdb_hash(const void *data, size_t size, uint64_t seed);

void *tdb_table_find(const tdb_table *table, uint64_t hash,
                     bool (*matches)(const void *item, const void *key), const void *key);
bool tdb_table_add(tdb_table *table, uint64_t hash, void *item);
void tdb_table_free(tdb_table *table);
