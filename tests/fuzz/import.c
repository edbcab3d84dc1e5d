/* Any bytes, as a file of the format that FUZZ_FORMAT names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

/* Formats whose files look like another's, and are tried along with it. */
static const char *const relatives[][2] = {{"csv", "tsv"},  {"hdf5", "netcdf"}, {"hdf5", "h5ad"},
                                           {"hdf5", "10x"}, {"hdf5", "mat"},    {"npz", "zarr"}};

static bool import_with(const char *path, tdb_import_options options)
{
    size_t told = 0;
    options.skipped = fuzz_discard;
    options.context = &told;
    tdb_txn *txn = fuzz_begin("other = arange(3)");
    const bool imported = fuzz_judge(tdb_import(txn, path, &options));
    tdb_abort(txn);
    return imported;
}

/* Some sizes choose an option. A file that it does not suit is tried without. */
static void import(const char *path, size_t size, const char *format)
{
    const tdb_import_options options[] = {{format, .layout = TDB_LAYOUT_SPARSE},
                                          {format, .dtype = TDB_INT16},
                                          {format, .coordinates = true}};
    if (size % 7 >= sizeof options / sizeof *options || !import_with(path, options[size % 7]))
        import_with(path, (tdb_import_options){format});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[32];
    const char *format = getenv("FUZZ_FORMAT");
    const int file = memfd_create("input", MFD_CLOEXEC);
    if (!format || file < 0 || write(file, data, size) != (ssize_t)size)
        abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    import(path, size, format);
    for (size_t i = 0; i < sizeof relatives / sizeof *relatives; i++)
        if (!strcmp(format, relatives[i][0]))
            import(path, size, relatives[i][1]);
    close(file);
    return 0;
}
