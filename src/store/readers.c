#include "store/readers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "store/internal.h"

/* The lock file of LMDB 0.9. `pins` and `oldest_pin` lie in what is padding to LMDB. */
typedef struct tdb_reader_slot {
    _Alignas(64) _Atomic uint64_t oldest_needed;
    _Atomic pid_t process; /* 0 if the slot is free */
    uint64_t thread;
    _Atomic uint64_t pins, oldest_pin;
} tdb_reader_slot;

typedef struct tdb_reader_table {
    _Alignas(64) uint32_t magic;
    uint32_t format;
    pthread_mutex_t slots_mutex;
    _Atomic uint64_t last_commit;
    atomic_uint slots_used;
    _Alignas(64) pthread_mutex_t writer_mutex;
    tdb_reader_slot slots[];
} tdb_reader_table;

#define TABLE_MAGIC 0xbeefc0deU
#define TABLE_FORMAT 0x10001U
#define WHOLE_PROCESS UINT64_MAX      /* as the thread of a slot that is one of ours */
#define SLOT_BYTES (INT64_C(1) << 32) /* above those of process numbers */

static off_t byte_of(const tdb_readers *readers, const tdb_reader_slot *slot)
{
    return slot->thread == WHOLE_PROCESS ? SLOT_BYTES + (slot - readers->table->slots)
                                         : slot->process;
}

static bool is_dead(const tdb_readers *readers, const tdb_reader_slot *slot)
{
    return slot->process && slot != readers->slot &&
           !tdb_is_locked(readers->descriptor, byte_of(readers, slot));
}

static size_t capacity(const tdb_readers *readers)
{
    return (readers->size - sizeof *readers->table) / sizeof(tdb_reader_slot);
}

static tdb_reader_slot *end_of_slots(const tdb_readers *readers)
{
    const size_t used = readers->table->slots_used;
    return readers->table->slots + (used < capacity(readers) ? used : capacity(readers));
}

static void lock_slots(tdb_readers *readers)
{
    if (pthread_mutex_lock(&readers->table->slots_mutex) == EOWNERDEAD)
        pthread_mutex_consistent(&readers->table->slots_mutex);
}

static void unlock_slots(tdb_readers *readers)
{
    pthread_mutex_unlock(&readers->table->slots_mutex);
}

static int take_slot(tdb_readers *readers)
{
    tdb_reader_slot *slot = readers->table->slots, *end = end_of_slots(readers);
    while (slot < end && slot->process && !is_dead(readers, slot))
        slot++;
    if (slot == readers->table->slots + capacity(readers))
        return EUSERS;
    slot->process = 0;
    slot->oldest_needed = TDB_NO_NUMBER;
    slot->thread = WHOLE_PROCESS;
    slot->pins = 0;
    const int code = tdb_lock_byte(readers->descriptor, byte_of(readers, slot), F_RDLCK);
    if (code)
        return code;
    slot->process = getpid();
    readers->table->slots_used += slot == end;
    readers->slot = slot;
    return 0;
}

/* Byte 0 keeps the next opener from clearing the table, and the process's byte keeps LMDB from
 * clearing the slot. Whoever has that byte exclusively has the same number, and serves as well. */
static int lock_as_lmdb_expects(int descriptor)
{
    tdb_lock_byte(descriptor, getpid(), F_RDLCK);
    return tdb_lock_byte(descriptor, 0, F_RDLCK);
}

static int map_table(tdb_readers *readers, const char *path)
{
    struct stat facts;
    const int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    void *table =
        fstat(descriptor, &facts)
            ? MAP_FAILED
            : mmap(NULL, (size_t)facts.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (table == MAP_FAILED) {
        const int code = errno;
        close(descriptor);
        return code;
    }
    *readers = (tdb_readers){descriptor, table, (size_t)facts.st_size};
    /* In a forked child the map would keep the descriptor's locks alive. */
    return madvise(table, readers->size, MADV_DONTFORK) ? errno : lock_as_lmdb_expects(descriptor);
}

tdb_status tdb_readers_join(tdb_readers *readers, const char *path)
{
    int code = map_table(readers, path);
    if (code)
        return tdb_fail_errno(code, "cannot use the lock file %s", path);
    if (readers->table->magic != TABLE_MAGIC || readers->table->format != TABLE_FORMAT)
        return TDB_FAIL(TDB_EFORMAT, "%s is not laid out as LMDB 0.9 does it", path);
    lock_slots(readers);
    code = take_slot(readers);
    unlock_slots(readers);
    if (code == EUSERS)
        return TDB_FAIL(TDB_EBUSY, "the store is open in %zu processes, which is the most",
                        capacity(readers));
    return code ? tdb_fail_errno(code, "cannot lock %s", path) : TDB_OK;
}

void tdb_readers_abandon(tdb_readers *readers)
{
    if (readers->table)
        close(readers->descriptor);
    *readers = (tdb_readers){0};
}

void tdb_readers_leave(tdb_readers *readers)
{
    if (readers->slot)
        readers->slot->process = 0;
    if (readers->table)
        munmap(readers->table, readers->size);
    tdb_readers_abandon(readers);
}

uint64_t tdb_readers_last_commit(const tdb_readers *readers)
{
    return readers->table->last_commit;
}

void tdb_readers_announce(tdb_readers *readers, uint64_t commit)
{
    readers->table->last_commit = commit;
}

bool tdb_readers_lag(tdb_readers *readers)
{
    atomic_thread_fence(memory_order_seq_cst); /* LMDB announces with a plain store */
    for (tdb_reader_slot *slot = readers->table->slots; slot < end_of_slots(readers); slot++)
        if (slot->process && slot->oldest_needed <= readers->table->last_commit &&
            !is_dead(readers, slot))
            return true;
    return false;
}

/* LMDB uses again what was freed by commits below the number. A commit does not need what it freed
 * itself. */
void tdb_readers_show_commits(tdb_readers *readers, const tdb_numbers *commits)
{
    if (readers->slot)
        readers->slot->oldest_needed = commits->count ? commits->items[0] + 1 : TDB_NO_NUMBER;
}

void tdb_readers_show_pins(tdb_readers *readers, const tdb_numbers *pins)
{
    if (!readers->slot)
        return;
    atomic_store_explicit(&readers->slot->oldest_pin, tdb_numbers_from(pins, 0),
                          memory_order_relaxed);
    atomic_store_explicit(&readers->slot->pins, pins->count, memory_order_relaxed);
}

void tdb_readers_sweep(tdb_readers *readers)
{
    for (tdb_reader_slot *slot = readers->table->slots; slot < end_of_slots(readers); slot++) {
        if (slot->oldest_needed == TDB_NO_NUMBER || !is_dead(readers, slot))
            continue;
        lock_slots(readers);
        if (is_dead(readers, slot))
            slot->process = 0;
        unlock_slots(readers);
    }
}

void tdb_readers_describe(tdb_readers *readers, tdb_db_info *info)
{
    if (!readers->table)
        return;
    for (tdb_reader_slot *slot = readers->table->slots; slot < end_of_slots(readers); slot++) {
        const uint64_t pins = slot->pins, oldest = slot->oldest_pin;
        if (!pins || !slot->process || slot->thread != WHOLE_PROCESS || is_dead(readers, slot))
            continue;
        const uint64_t lag = oldest < info->version ? info->version - oldest : 0;
        if (!info->readers || lag > info->oldest_reader_lag) {
            info->oldest_reader = slot->process;
            info->oldest_reader_lag = lag;
        }
        info->readers += (int)pins;
    }
}
