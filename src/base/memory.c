#include "base/memory.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/host.h"
#include "base/shape.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

enum { ALIGNMENT = 64, FIRST_SLAB = 8 << 10, LARGEST_SLAB = 1 << 20 };

/* The scratch memory that threads share out to keep between runs, and the bounds of a share. */
enum { KEPT_BY_ALL = 24 << 20, LEAST_KEPT = 768 << 10, MOST_KEPT = 8 << 20 };

static atomic_int registered_threads; /* that have worked for the library, and still live */

void *tdb_realloc(void *block, size_t size)
{
    void *resized = size <= PTRDIFF_MAX ? realloc(block, size ? size : 1) : NULL;
    if (!resized)
        tdb_blame_address_space(
            TDB_FAIL(TDB_ENOMEM, "out of memory: %zu more bytes are needed", size));
    return resized;
}

void *tdb_alloc(size_t size)
{
    return tdb_realloc(NULL, size);
}

void *tdb_alloc_zero(size_t size)
{
    void *block = tdb_alloc(size);
    return block ? memset(block, 0, size) : NULL;
}

void tdb_prefer_huge_pages(void *start, size_t size)
{
    enum { HUGE_PAGE = 2 << 20 };
    const size_t before = -(uintptr_t)start % HUGE_PAGE;
    if (size >= before + HUGE_PAGE)
        madvise((char *)start + before, (size - before) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

void *tdb_alloc_large(size_t size)
{
    char *block = tdb_alloc(size);
    if (block)
        tdb_prefer_huge_pages(block, size);
    return block;
}

static char *page_of(const void *address)
{
    return (char *)address - (uintptr_t)address % (uintptr_t)getpagesize();
}

bool tdb_is_resident(const void *address)
{
    unsigned char state;
    return !mincore(page_of(address), 1, &state) && state & 1;
}

void tdb_fault_in(void *start, size_t size)
{
    enum { POPULATE_WRITE = 23 }; /* Linux 5.14; an older one refuses, which only costs time */
    madvise(page_of(start), size + (size_t)((char *)start - page_of(start)), POPULATE_WRITE);
}

char *tdb_strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = tdb_alloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

/* malloc keeps a freed block for the thread that allocated it. That saves page faults while threads
 * are few, but among many it adds up to more than the budget. */
void tdb_free(void *block)
{
    enum { FEW_THREADS = 4, WORTH_A_CALL = 32 << 10 };
    const size_t size = registered_threads > FEW_THREADS ? malloc_usable_size(block) : 0;
    if (size >= WORTH_A_CALL) {
        char *first = page_of((char *)block + getpagesize());
        madvise(first, (size_t)(page_of((char *)block + size) - first), MADV_DONTNEED);
    }
    free(block);
}

bool tdb_list_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed <= *capacity && *capacity)
        return true;
    size_t grown = *capacity + *capacity / 2 + 8, size;
    if (grown < needed)
        grown = needed;
    if (__builtin_mul_overflow(grown, item_size, &size))
        size = SIZE_MAX;
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    if (!(items = tdb_realloc(items, size)))
        return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = grown;
    return true;
}

/* Slabs after the current one are spares. */
struct tdb_slab {
    struct tdb_slab *next;
    size_t size;
    char *data;
};

static void free_slabs(struct tdb_slab *slab)
{
    while (slab) {
        struct tdb_slab *next = slab->next;
        tdb_free(slab);
        slab = next;
    }
}

static bool advance(tdb_arena *arena, size_t needed)
{
    struct tdb_slab **link = arena->current ? &arena->current->next : &arena->first;
    if (!*link || (*link)->size < needed) {
        size_t size = arena->current ? 4 * arena->current->size : FIRST_SLAB;
        size = size > LARGEST_SLAB ? LARGEST_SLAB : size;
        size = size < needed ? needed : size;
        struct tdb_slab *slab = tdb_alloc(sizeof *slab + ALIGNMENT + size);
        if (!slab)
            return false;
        slab->size = size;
        slab->data = (char *)(slab + 1) + (-(uintptr_t)(slab + 1) & (ALIGNMENT - 1));
        ASAN_POISON_MEMORY_REGION(slab->data, size);
        slab->next = *link ? (*link)->next : NULL;
        tdb_free(*link);
        *link = slab;
    }
    arena->current = *link;
    arena->used = 0;
    return true;
}

void *tdb_arena_alloc(tdb_arena *arena, size_t size)
{
    size_t padded =
        size > PTRDIFF_MAX ? PTRDIFF_MAX : (size + ALIGNMENT) & ~(size_t)(ALIGNMENT - 1);
    if ((!arena->current || arena->current->size - arena->used < padded) && !advance(arena, padded))
        return NULL;
    char *block = arena->current->data + arena->used;
    arena->used += padded;
    ASAN_POISON_MEMORY_REGION(block, padded);
    ASAN_UNPOISON_MEMORY_REGION(block, size);
    return block;
}

void *tdb_arena_zero(tdb_arena *arena, size_t size)
{
    void *block = tdb_arena_alloc(arena, size);
    return block ? memset(block, 0, size) : NULL;
}

void *tdb_arena_copy(tdb_arena *arena, const void *data, size_t size)
{
    void *block = tdb_arena_alloc(arena, size);
    return block && size ? memcpy(block, data, size) : block;
}

char *tdb_arena_text(tdb_arena *arena, const char *text, size_t length)
{
    char *copy = tdb_arena_alloc(arena, length + 1);
    if (copy) {
        memcpy(copy, text, length);
        copy[length] = '\0';
    }
    return copy;
}

void tdb_arena_free(tdb_arena *arena)
{
    free_slabs(arena->first);
    *arena = (tdb_arena){0};
}

static _Thread_local struct thread_state {
    bool registered;
    tdb_arena scratch;
    void *objects[TDB_LOCAL_COUNT];
    void (*destroy[TDB_LOCAL_COUNT])(void *);
} local;

static pthread_key_t exit_key;

static void on_thread_exit(void *unused)
{
    (void)unused;
    tdb_arena_free(&local.scratch);
    registered_threads--;
    for (int slot = 0; slot < TDB_LOCAL_COUNT; slot++)
        if (local.objects[slot])
            local.destroy[slot](local.objects[slot]);
    local = (struct thread_state){0};
}

static void create_exit_key(void)
{
    pthread_key_create(&exit_key, on_thread_exit);
}

static void register_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (local.registered)
        return;
    pthread_once(&once, create_exit_key);
    local.registered = pthread_setspecific(exit_key, &local) == 0;
    registered_threads += local.registered;
}

void *tdb_scratch(size_t size)
{
    register_thread();
    return tdb_arena_alloc(&local.scratch, size);
}

tdb_arena_mark tdb_scratch_mark(void)
{
    return (tdb_arena_mark){local.scratch.current, local.scratch.used};
}

void tdb_scratch_release(tdb_arena_mark mark)
{
    local.scratch.current = mark.slab;
    local.scratch.used = mark.used;
}

void tdb_scratch_trim(void)
{
    register_thread();
    tdb_arena *arena = &local.scratch;
    struct tdb_slab **link = arena->current ? &arena->current->next : &arena->first;
    const int64_t share = KEPT_BY_ALL / tdb_max(registered_threads, 1);
    const size_t most = (size_t)tdb_min(tdb_max(share, LEAST_KEPT), MOST_KEPT);
    for (size_t kept = 0; *link && (kept += (*link)->size) <= most;)
        link = &(*link)->next;
    free_slabs(*link);
    *link = NULL;
}

void *tdb_local(tdb_local_slot slot, void *(*create)(void), void (*destroy)(void *))
{
    if (!local.objects[slot]) {
        register_thread();
        local.destroy[slot] = destroy;
        if (!(local.objects[slot] = create()))
            tdb_blame_address_space(TDB_FAIL(TDB_ENOMEM, "out of memory"));
    }
    return local.objects[slot];
}
