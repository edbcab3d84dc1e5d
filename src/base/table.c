#include "base/table.h"

#include <xxhash.h>

#include "base/memory.h"

uint64_t tdb_hash(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

void *tdb_table_find(const tdb_table *table, uint64_t hash,
                     bool (*matches)(const void *item, const void *key), const void *key)
{
    for (size_t at = hash; table->count; at++) {
        const struct tdb_table_slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->item || (slot->hash == hash && matches(slot->item, key)))
            return slot->item;
    }
    return NULL;
}

static void place(tdb_table *table, struct tdb_table_slot slot)
{
    size_t at = slot.hash;
    while (table->slots[at & (table->capacity - 1)].item)
        at++;
    table->slots[at & (table->capacity - 1)] = slot;
    table->count++;
}

bool tdb_table_add(tdb_table *table, uint64_t hash, void *item)
{
    if (2 * table->count >= table->capacity) {
        tdb_table grown = {.capacity = table->capacity ? 2 * table->capacity : 16};
        if (!(grown.slots = tdb_alloc_zero(grown.capacity * sizeof *grown.slots)))
            return false;
        for (size_t at = 0; at < table->capacity; at++)
            if (table->slots[at].item)
                place(&grown, table->slots[at]);
        tdb_free(table->slots);
        *table = grown;
    }
    place(table, (struct tdb_table_slot){hash, item});
    return true;
}

void tdb_table_free(tdb_table *table)
{
    tdb_free(table->slots);
    *table = (tdb_table){0};
}
