/* Records every write, truncation and sync of the workload, then replays the record. At each point
 * it builds what a disk might hold after losing power: all that was synced, and none, all or some
 * sectors of the rest. A name that was not synced may be the old one or the new. usage:
 * proof_power_loss [STEPS [EVERY_NTH_WRITE]] */
#include <fcntl.h>
#include <sys/stat.h>

#include "intercept.h"
#include "workload.h"

enum { SECTOR = 512, MOST_EVENTS = 1 << 20, MOST_FILES = 256, LARGEST_FILE = 16 << 20 };

typedef struct event {
    enum { WRITTEN, WRITTEN_THROUGH, CUT, SYNCED, NAMED, NAME_SYNCED, ACKNOWLEDGED } kind;
    int file;
    size_t offset;
    contents data;
    bool durable;
} event;

static event *events;
static size_t event_count;
static ino_t inodes[MOST_FILES];
static int file_count = 1; /* file 0 is none */

static void record(event e)
{
    REQUIRE(event_count < MOST_EVENTS, "too many events");
    events[event_count++] = e;
}

/* Each file is kept open, so that no later one gets its inode. */
static int number_of(const char *path)
{
    struct stat facts;
    if (stat(path, &facts))
        return 0;
    for (int file = 1; file < file_count; file++)
        if (inodes[file] == facts.st_ino)
            return file;
    REQUIRE(file_count < MOST_FILES && open(path, O_PATH) >= 0, "too many files");
    inodes[file_count] = facts.st_ino;
    return file_count++;
}

static void watch_name(void)
{
    static int named;
    int file = number_of("x.tdb");
    if (file != named)
        record((event){NAMED, named = file});
}

static int observe(const call *c)
{
    char path[32];
    struct stat facts;
    if (c->kind == CALL_ALLOCATE || fstat(c->descriptor, &facts))
        return 0;
    watch_name();
    snprintf(path, sizeof path, "/proc/self/fd/%d", c->descriptor);
    if (c->kind == CALL_SYNC)
        record(S_ISDIR(facts.st_mode) ? (event){NAME_SYNCED} : (event){SYNCED, number_of(path)});
    if (c->kind == CALL_CUT)
        record((event){CUT, number_of(path), (size_t)c->offset});
    if (c->kind == CALL_WRITE)
        record((event){fcntl(c->descriptor, F_GETFL) & O_DSYNC ? WRITTEN_THROUGH : WRITTEN,
                       number_of(path),
                       (size_t)c->offset,
                       {memcpy(malloc(c->size), c->data, c->size), c->size}});
    return 0;
}

/* Of every `out_of` sectors that are not durable, about `kept` reach the disk. So it is with
 * truncations. */
static void build_disk(size_t end, int file, uint64_t kept, uint64_t out_of, uint64_t *seed)
{
    static uint8_t bytes[LARGEST_FILE];
    contents disk = {bytes};
    for (const event *e = events; e < events + end; e++) {
        if (e->kind == CUT && e->file == file && e->offset < disk.size &&
            (e->durable || random_below(seed, out_of) < kept)) {
            memset(bytes + e->offset, 0, disk.size - e->offset);
            disk.size = e->offset;
        }
        for (size_t at = 0; e->file == file && at < e->data.size; at += SECTOR) {
            size_t size = e->data.size - at < SECTOR ? e->data.size - at : SECTOR;
            if (!e->durable && random_below(seed, out_of) >= kept)
                continue;
            REQUIRE(e->offset + at + size <= sizeof bytes, "the file is too large");
            memcpy(bytes + e->offset + at, e->data.bytes + at, size);
            disk.size = e->offset + at + size > disk.size ? e->offset + at + size : disk.size;
        }
    }
    write_file("after.tdb", disk);
    memset(bytes, 0, disk.size);
}

static void lose_power(size_t end, int file, uint64_t kept, const model *acknowledged,
                       uint64_t *seed)
{
    static model m;
    const tdb_options options = workload_options();
    m = *acknowledged;
    build_disk(end, file, kept, 2, seed);
    require_state("after.tdb", &m, true);
    if (kept == 1) { /* and life goes on */
        MUST(perform("after.tdb", m.step + 1, &options));
        model_advance(&m);
        require_state("after.tdb", &m, false);
    }
}

static void replay(long stride)
{
    static model m;
    int named = 0, durably_named = 0;
    uint64_t seed = 1;
    long disks = 0, writes = 0, cuts = 0;
    for (size_t end = 1; end <= event_count; end++) {
        event *e = &events[end - 1];
        for (event *earlier = events; e->kind == SYNCED && earlier < e; earlier++)
            earlier->durable |= earlier->file == e->file;
        named = e->kind == NAMED ? e->file : named;
        durably_named = e->kind == NAME_SYNCED ? named : durably_named;
        if (e->kind == ACKNOWLEDGED)
            model_advance(&m);
        /* Until tdb_open() has made the store, there is nothing to lose. */
        if ((durably_named || m.step) && (e->kind != WRITTEN || ++writes % stride == 0)) {
            for (uint64_t kept = 0; kept <= 2; kept++, disks++)
                lose_power(end, kept ? named : durably_named, kept, &m, &seed);
        }
        e->durable = e->kind == WRITTEN_THROUGH;
        cuts += e->kind == CUT;
    }
    REQUIRE(cuts || m.step <= STEP_KINDS, "the file was never shortened");
    printf("%ld disks at %zu events of %" PRIu64 " commits\n", disks, event_count, m.step);
}

int main(int argc, char **argv)
{
    const tdb_options options = workload_options();
    const long steps = argument(argc, argv, 1, 1 + STEP_KINDS);
    enter_folder();
    events = malloc(MOST_EVENTS * sizeof *events);
    interceptor = observe;
    for (long step = 1; step <= steps; step++) {
        MUST(perform("x.tdb", (uint64_t)step, &options));
        record((event){ACKNOWLEDGED});
    }
    interceptor = NULL;
    REQUIRE(file_count > 1, "no write was seen");
    replay(argument(argc, argv, 2, 40));
    return leave_folder();
}
