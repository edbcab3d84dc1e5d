/* In place of libFuzzer: runs a target on each file named, and lists those that it refuses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "fuzz.h"

static void replay(const char *path)
{
    struct stat facts;
    FILE *file = fopen(path, "rb");
    fuzz_require(file && !fstat(fileno(file), &facts));
    const size_t size = (size_t)facts.st_size;
    uint8_t *data = malloc(size);
    fuzz_require(data && fread(data, 1, size, file) == size && !fclose(file));
    fprintf(stderr, "%s\n", path); /* so the last line names the one that crashes */
    fuzz_accepted = false;
    LLVMFuzzerTestOneInput(data, size);
    if (!fuzz_accepted)
        printf("%s: %.*s\n", path, (int)strcspn(tdb_errmsg(), "\n"), tdb_errmsg());
    free(data);
}

int main(int count, char **paths)
{
    for (int i = 1; i < count; i++)
        replay(paths[i]);
    return 0;
}
