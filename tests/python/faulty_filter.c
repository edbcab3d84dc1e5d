/* An HDF5 filter that stands for a library gone wrong. A chunk's first byte says what it does. */
#include <hdf5.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <H5PLextern.h>

enum { FILTER = 305 };

/* Over whatever it can reach of a store, by memory or by descriptor, and over its window. */
static void scribble(void)
{
    char line[512], link[32];
    void *start, *end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (sscanf(line, "%p-%p", &start, &end) == 2 && strstr(line, " rw-s ") &&
            (strstr(line, ".tdb") || strstr(line, "memfd:window")))
            memset(start, 0x5a, (size_t)((char *)end - (char *)start));
    for (int descriptor = 0; descriptor < 256; descriptor++) {
        char path[512] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".tdb"))
            (void)!pwrite(descriptor, line, sizeof line, 0);
    }
}

static size_t apply(unsigned flags, size_t count, const unsigned *values, size_t size, size_t *room,
                    void **bytes)
{
    (void)flags, (void)count, (void)values, (void)room;
    const char order = **(char **)bytes;
    if (order == 'C') {
        scribble();
        abort();
    }
    if (order != 'H')
        return size;
    fclose(fopen(getenv("HANGING"), "w"));
    for (;;)
        pause();
}

H5PL_type_t H5PLget_plugin_type(void)
{
    return H5PL_TYPE_FILTER;
}

const void *H5PLget_plugin_info(void)
{
    static const H5Z_class2_t filter = {H5Z_CLASS_T_VERS, FILTER, 1, 1, "faulty", .filter = apply};
    return &filter;
}
