/* Allocation. Whatever returns NULL or false here has set the message: return TDB_ENOMEM. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TDB_COUNT_OF(array) (sizeof(array) / sizeof *(array))

void *tdb_alloc(size_t size);
void *tdb_alloc_zero(size_t size);
void *tdb_alloc_large(size_t size); /* that is to be used throughout: takes far fewer page faults */
void *tdb_realloc(void *block, size_t size);
char *tdb_strdup(const char *text);
void tdb_free(void *block);

/* Whether an address has its page yet; and giving pages to a range, at half the cost of faults. */
bool tdb_is_resident(const void *address);
void tdb_fault_in(void *start, size_t size);

/* For those that lie wholly within a range that is about to be written throughout. */
void tdb_prefer_huge_pages(void *start, size_t size);

/* A growable array; all zero is empty. Free it with tdb_free(list.items). */
#define TDB_LIST(type)          \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Make room for `more` items after the last. */
#define TDB_LIST_RESERVE(list, more) \
    tdb_list_grow(&(list)->items, &(list)->capacity, (list)->count + (more), sizeof *(list)->items)
#define TDB_LIST_PUSH(list, item) \
    (TDB_LIST_RESERVE(list, 1) ? ((list)->items[(list)->count++] = (item), true) : false)

bool tdb_list_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size);

/* Many allocations with one lifetime; all zero is empty. Blocks are aligned for vectors. */
typedef struct tdb_arena {
    struct tdb_slab *first, *current;
    size_t used; /* of `current` */
} tdb_arena;

typedef struct tdb_arena_mark {
    struct tdb_slab *slab;
    size_t used;
} tdb_arena_mark;

void *tdb_arena_alloc(tdb_arena *arena, size_t size);
void *tdb_arena_zero(tdb_arena *arena, size_t size);
void *tdb_arena_copy(tdb_arena *arena, const void *data, size_t size);
char *tdb_arena_text(tdb_arena *arena, const char *text, size_t length);
void tdb_arena_free(tdb_arena *arena);

/* The calling thread's stack of working buffers. Releasing keeps the memory for the next tile;
 * trimming gives back all but a few MiB, or fewer if many threads keep some. */
void *tdb_scratch(size_t size);
tdb_arena_mark tdb_scratch_mark(void);
void tdb_scratch_release(tdb_arena_mark mark);
void tdb_scratch_trim(void);

/* Objects that each thread keeps for reuse, destroyed when it exits. */
typedef enum tdb_local_slot {
    TDB_LOCAL_DECOMPRESSOR,
    TDB_LOCAL_CHUNK,
    TDB_LOCAL_COUNT
} tdb_local_slot;

/* The thread's object in `slot`, made by `create` at first use. */
void *tdb_local(tdb_local_slot slot, void *(*create)(void), void (*destroy)(void *));
