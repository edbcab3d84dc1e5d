#include "store/batch.h"

#include "base/memory.h"

/* Even a tombstone dirties part of a page, and LMDB holds those in memory until it commits. */
static size_t weight_of(const tdb_batch_entry *entry)
{
    return entry->room + 1024;
}

static size_t size_of(tdb_bytes key, tdb_bytes value)
{
    return key.size + sizeof(uint64_t) + value.size;
}

/* Chunks differ a little in size, so a little more lets one take the place of most others. */
static size_t room_for(size_t size)
{
    enum { LARGE = 16 << 10 };
    return size < LARGE ? size : size + size / 16;
}

static tdb_batch_entry *allocate(size_t room, uint64_t checksum)
{
    const int levels =
        1 + __builtin_ctzll(checksum | UINT64_C(1) << 2 * (TDB_BATCH_LEVELS - 1)) / 2;
    tdb_batch_entry *entry =
        tdb_alloc(sizeof *entry + (size_t)levels * sizeof(tdb_batch_entry *) + room);
    if (entry)
        *entry = (tdb_batch_entry){.room = room, .levels = levels};
    return entry;
}

tdb_batch_entry *tdb_batch_entry_create(tdb_bytes key, uint64_t version, uint64_t checksum,
                                        tdb_bytes value, tdb_batch_entry *salvaged)
{
    tdb_batch_entry *entry =
        salvaged ? salvaged : allocate(room_for(size_of(key, value)), checksum);
    if (!entry)
        return NULL;
    uint8_t *bytes = (uint8_t *)(entry->next + entry->levels);
    entry->key = (tdb_bytes){bytes, key.size};
    entry->version = version;
    entry->stored = (tdb_bytes){bytes + key.size, sizeof checksum + value.size};
    bytes = tdb_put_le(tdb_put(bytes, key.data, key.size), checksum, sizeof checksum);
    if (value.size)
        tdb_put(bytes, value.data, value.size);
    return entry;
}

static void free_chain(tdb_batch_entry *entry)
{
    while (entry) {
        tdb_batch_entry *next = entry->next[0];
        tdb_free(entry);
        entry = next;
    }
}

void tdb_queue_push(tdb_queue *queue, tdb_batch_entry *entry)
{
    entry->next[0] = NULL;
    *(queue->last ? &queue->last->next[0] : &queue->first) = entry;
    queue->last = entry;
    queue->weight += weight_of(entry);
}

void tdb_queue_move(tdb_queue *to, tdb_queue *from)
{
    if (!from->first)
        return;
    *(to->last ? &to->last->next[0] : &to->first) = from->first;
    to->last = from->last;
    to->weight += from->weight;
    *from = (tdb_queue){0};
}

static tdb_batch_entry *pop(tdb_queue *queue)
{
    tdb_batch_entry *entry = queue->first;
    queue->first = entry->next[0];
    queue->last = queue->first ? queue->last : NULL;
    queue->weight -= weight_of(entry);
    return entry;
}

tdb_batch_entry *tdb_queue_salvage(tdb_queue *spent, tdb_bytes key, tdb_bytes value)
{
    const size_t size = size_of(key, value);
    for (size_t freed = 0; spent->first && freed < room_for(size);) {
        tdb_batch_entry *entry = pop(spent);
        if (size <= entry->room && entry->room <= size + size / 2)
            return entry;
        freed += entry->room;
        tdb_free(entry);
    }
    return NULL;
}

void tdb_queue_free(tdb_queue *queue)
{
    free_chain(queue->first);
    *queue = (tdb_queue){0};
}

static void insert(tdb_batch *batch, tdb_batch_entry *entry, uint64_t frozen)
{
    tdb_batch_entry **links = batch->head, *replaced = NULL;
    for (int level = TDB_BATCH_LEVELS; level--;) {
        int order = 1;
        while (links[level] && (order = tdb_bytes_compare(links[level]->key, entry->key)) < 0)
            links = links[level]->next;
        if (links[level] && order == 0 && links[level]->version > frozen) {
            replaced = links[level];
            links[level] = replaced->next[level];
        }
        if (level < entry->levels) {
            entry->next[level] = links[level];
            links[level] = entry;
        }
    }
    batch->weight += weight_of(entry) - (replaced ? weight_of(replaced) : 0);
    tdb_free(replaced);
}

void tdb_batch_absorb(tdb_batch *batch, tdb_queue *queue, uint64_t frozen)
{
    for (tdb_batch_entry *entry = queue->first, *next; entry; entry = next) {
        next = entry->next[0];
        insert(batch, entry, frozen);
    }
    *queue = (tdb_queue){0};
}

void tdb_batch_sift(tdb_batch *batch, const tdb_numbers *frozen)
{
    tdb_batch_entry **links[TDB_BATCH_LEVELS];
    for (int level = 0; level < TDB_BATCH_LEVELS; level++)
        links[level] = &batch->head[level];
    for (tdb_batch_entry *newer = NULL, *entry; (entry = *links[0]);) {
        const bool hidden = newer && tdb_bytes_compare(newer->key, entry->key) == 0 &&
                            tdb_numbers_from(frozen, entry->version) >= newer->version;
        for (int level = 0; level < entry->levels; level++)
            if (hidden)
                *links[level] = entry->next[level];
            else
                links[level] = &entry->next[level];
        if (hidden) {
            batch->weight -= weight_of(entry);
            tdb_free(entry);
        } else {
            newer = entry;
        }
    }
}

static bool precedes(const tdb_batch_entry *entry, tdb_bytes key, uint64_t version)
{
    const int order = tdb_bytes_compare(entry->key, key);
    return order ? order < 0 : entry->version > version;
}

void tdb_batch_find(const tdb_batch *batch, tdb_bytes key, uint64_t version,
                    const tdb_batch_entry **at, const tdb_batch_entry **before)
{
    tdb_batch_entry *const *links = batch->head;
    *before = NULL;
    for (int level = batch->head[0] ? TDB_BATCH_LEVELS : 0; level--;)
        while (links[level] && precedes(links[level], key, version)) {
            *before = links[level];
            links = links[level]->next;
        }
    *at = links[0];
}

void tdb_batch_free(tdb_batch *batch)
{
    free_chain(batch->head[0]);
    *batch = (tdb_batch){0};
}
