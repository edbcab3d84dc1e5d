/* The LZF filter of h5py, for reading. */
#include <errno.h>
#include <limits.h>
#include <lzf.h>

#include "base/dynamic.h"
#include "format/subprocess/program/program.h"

enum { CHUNK_SIZE = 2 }; /* the parameter that tells it, if there are so many */

static __typeof__(lzf_decompress) *decompress;

/* Returns the new size of *bytes, or 0 for a failure. */
static size_t expand(unsigned flags, size_t count, const unsigned *parameters, size_t size,
                     size_t *room, void **bytes)
{
    if (!(flags & H5Z_FLAG_REVERSE) || !size || size > UINT_MAX)
        return 0;
    size_t guess = count > CHUNK_SIZE && parameters[CHUNK_SIZE] ? parameters[CHUNK_SIZE] : size;
    for (; guess <= UINT_MAX; guess *= 2) {
        void *out = tdb_h5.H5allocate_memory(guess, false);
        const unsigned done = out ? decompress(*bytes, (unsigned)size, out, (unsigned)guess) : 0;
        const bool wants_room = out && !done && errno == E2BIG;
        tdb_h5.H5free_memory(done ? *bytes : out);
        if (done) {
            *bytes = out;
            *room = guess;
        }
        if (!wants_room)
            return done;
    }
    return 0;
}

static tdb_status add_filter(void)
{
    const H5Z_class2_t filter = {H5Z_CLASS_T_VERS, LZF_FILTER, .decoder_present = true,
                                 .name = "lzf", .filter = expand};
    return tdb_h5.H5Zregister(&filter) < 0 ? TDB_FAIL(TDB_EIO, "libhdf5 refuses the LZF filter")
                                           : TDB_OK;
}

tdb_status hdf5_add_lzf(void)
{
    static const tdb_symbol symbols[] = {{"lzf_decompress", &decompress}, {NULL}};
    static tdb_library library = {TDB_LZF_SONAME, "liblzf", symbols, add_filter};
    return tdb_library_load(&library);
}
