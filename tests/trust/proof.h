/* What the proofs share. A proof that fails says why, exits with 1 and leaves its folder behind. */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tensordb.h>

#define REQUIRE(condition, ...) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, __VA_ARGS__))
#define MUST(call) REQUIRE((call) == TDB_OK, "%s: %s", #call, tdb_errmsg())
#define TRY(call)                       \
    do {                                \
        tdb_status try_status = (call); \
        if (try_status)                 \
            return try_status;          \
    } while (0)

TDB_PRINTF(3) _Noreturn void give_up(const char *file, int line, const char *format, ...);

/* Work in a fresh folder, and at the end remove it and return the status for main(). */
void enter_folder(void);
int leave_folder(void);

/* The number in argv[index], or `otherwise`. */
long argument(int argc, char **argv, int index, long otherwise);

/* A repeatable sequence: SplitMix64. */
uint64_t random_bits(uint64_t *seed);
uint64_t random_below(uint64_t *seed, uint64_t limit);

double seconds(void);

/* Zeroed, and shared with forked children. */
void *shared_memory(size_t size);

/* A whole file, for free(). */
typedef struct contents {
    uint8_t *bytes;
    size_t size;
} contents;

contents read_file(const char *path);
void write_file(const char *path, contents file);
size_t file_size(const char *path);
int count_files(const char *folder);
