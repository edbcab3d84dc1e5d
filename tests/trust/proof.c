#include "proof.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

static char workplace[PATH_MAX];

void give_up(const char *file, int line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fflush(stdout);
    fprintf(stderr, "%s:%d: in %s: ", file, line, workplace);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    _exit(EXIT_FAILURE);
}

void enter_folder(void)
{
    snprintf(workplace, sizeof workplace, "%s/tensordb-proof-XXXXXX",
             getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    REQUIRE(mkdtemp(workplace) && !chdir(workplace), "cannot make the folder");
}

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

int leave_folder(void)
{
    return nftw(workplace, remove_one, 8, FTW_DEPTH | FTW_PHYS) ? EXIT_FAILURE : EXIT_SUCCESS;
}

long argument(int argc, char **argv, int index, long otherwise)
{
    return index < argc ? strtol(argv[index], NULL, 10) : otherwise;
}

uint64_t random_bits(uint64_t *seed)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15;
    for (int round = 0; round < 2; round++)
        bits =
            (bits ^ bits >> (30 - 3 * round)) * (round ? 0x94d049bb133111eb : 0xbf58476d1ce4e5b9);
    return bits ^ bits >> 31;
}

uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    return random_bits(seed) % limit;
}

double seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED, "no shared memory");
    return memory;
}

size_t file_size(const char *path)
{
    struct stat facts;
    REQUIRE(!stat(path, &facts), "%s is gone", path);
    return (size_t)facts.st_size;
}

contents read_file(const char *path)
{
    contents file = {calloc(file_size(path) + 1, 1), file_size(path)};
    int descriptor = open(path, O_RDONLY);
    REQUIRE(read(descriptor, file.bytes, file.size) == (ssize_t)file.size, "cannot read %s", path);
    close(descriptor);
    return file;
}

void write_file(const char *path, contents file)
{
    unlink(path);
    int descriptor = open(path, O_WRONLY | O_CREAT, 0666);
    REQUIRE(write(descriptor, file.bytes, file.size) == (ssize_t)file.size, "cannot write %s",
            path);
    close(descriptor);
}

int count_files(const char *folder)
{
    DIR *listing = opendir(folder);
    int count = -2;
    REQUIRE(listing, "cannot list %s", folder);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}
