/* Any bytes, as the files of a Zarr or 10x folder: a key on a line, then the object, then
 * SEPARATOR. An archive's checksums would turn away nearly every change. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz.h"

#define SEPARATOR "\n~~\n"

static void put_object(const char *folder, const char *text, size_t size)
{
    const char *end = memchr(text, '\n', size);
    char path[256];
    if (!end)
        return;
    snprintf(path, sizeof path, "%s/%.*s", folder, (int)(end++ - text), text);
    if (strstr(path, ".."))
        return;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    const int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file >= 0 && (write(file, end, (size_t)(text + size - end)) < 0 || close(file)))
        abort();
}

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char folder[32];
    size_t told = 0;
    snprintf(folder, sizeof folder, "%d.%s", (int)getpid(),
             memmem(data, size, ".mtx", 4) ? "10x" : "zarr");
    mkdir(folder, 0700);
    for (const char *at = (const char *)data, *end = at + size, *next;
         (next = memmem(at, (size_t)(end - at), SEPARATOR, strlen(SEPARATOR)));
         at = next + strlen(SEPARATOR))
        put_object(folder, at, (size_t)(next - at));
    const tdb_import_options options = {.skipped = fuzz_discard, .context = &told};
    tdb_txn *txn = fuzz_begin("other = arange(3)");
    fuzz_judge(tdb_import(txn, folder, &options));
    tdb_abort(txn);
    nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    return 0;
}
