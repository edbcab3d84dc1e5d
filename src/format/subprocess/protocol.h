/* On a damaged file libhdf5 and libnetcdf may loop for ever, or write over memory and crash. So
 * they read files only in a subprocess, which runs the code in program/.
 *
 * 1. The subprocess is a new program, not a fork: it has none of the caller's memory, locks or
 *    descriptors, and starting it runs none of the caller's fork handlers.
 * 2. It shares a socket, the file and a window of memory. Requests and replies go through the
 *    socket in turn, and the bytes of an answer through the window.
 * 3. An answer is trusted no more than the file. It is copied out of the window, then checked.
 * 4. Every wait for it can be canceled.
 * 5. It serves one transaction, and is ended at the first import that fails. */
#pragma once

#include "base/shape.h"

enum {
    TDB_LARGE_CHUNK = 32 << 20, /* bytes, above which a chunk is never held whole */
    TDB_WINDOW_SIZE = TDB_LARGE_CHUNK + (1 << 20) /* deflate may lengthen a chunk */
};

#define TDB_ABSENT UINT64_MAX

typedef enum tdb_question {
    /* One of these comes first, with descriptors of the file and the window. Answer: records. */
    TDB_ASK_HDF5_OUTLINE,
    TDB_ASK_NETCDF_OUTLINE,

    /* The cells of `box`, in row-major order. */
    TDB_ASK_CELLS,
    /* Every cell of an array of text, in row-major order: a uint64 size and as many bytes, or
     * TDB_ABSENT for one that is missing. It comes in small parts, of whole cells if they fit. */
    TDB_ASK_TEXTS,
    /* For `count` of the chunks that `box` meets, from number `first`: a uint64 size and as many
     * stored bytes. Those of a chunk that is absent or in any way unusual do not inflate. */
    TDB_ASK_CHUNKS,
    /* A tdb_extent for the chunk that starts where `box` does, of which that holds too. */
    TDB_ASK_EXTENT,
    /* If few chunks were ever written: the corner of one that was not, then those of all that were,
     * in row-major order. Otherwise nothing. */
    TDB_ASK_WRITTEN,
    /* For a vector in unfiltered chunks: the uint64 offset of each in the file, or nothing. */
    TDB_ASK_OFFSETS,

    TDB_ASK_NEXT_PART, /* of an answer that is longer than the window */
    TDB_ASK_TO_CLOSE   /* the file */
} tdb_question;

typedef struct tdb_request {
    tdb_question question;
    size_t member; /* in the order of the outline */
    int64_t first, count;
    tdb_box box;
} tdb_request;

typedef struct tdb_reply {
    uint32_t status; /* with a failure, the window holds its message */
    uint32_t continues;
    uint64_t size;
} tdb_reply;

typedef struct tdb_extent {
    uint64_t offset, size;
} tdb_extent;

/* An outline's records each start with one of these, as a byte. Numbers are uint64, and a text is
 * its length and its bytes. Those after a member's record describe that member. */
typedef enum tdb_outline_record {
    TDB_OUTLINE_IS_NETCDF,
    TDB_OUTLINE_MEMBER,    /* tdb_member_facts, name */
    TDB_OUTLINE_DIM,       /* axis, name */
    TDB_OUTLINE_ATTRIBUTE, /* name, dtype, whether it is a list, count, elements or texts */
    TDB_OUTLINE_LEFT_OUT,  /* an attribute's name, and why, in words to follow that */
    TDB_OUTLINE_FAULT      /* status, message; for TDB_ETYPE, words to follow the member's name */
} tdb_outline_record;

typedef enum tdb_storage {
    TDB_STORAGE_OPAQUE, /* only the library can read it */
    TDB_STORAGE_PLAIN,  /* row-major elements at `offset` */
    TDB_STORAGE_DEFLATED,
    TDB_STORAGE_SHUFFLED, /* into a plane for each byte of an element, then deflated */
    TDB_STORAGE_CHUNKED,  /* a vector, in chunks of plain elements */
    TDB_STORAGE_FIELD     /* of records, which are a group; it can only be asked for whole */
} tdb_storage;

/* A group, or an array. Any bytes are a value of these types. */
typedef struct tdb_member_facts {
    uint32_t is_group, is_records, dtype, storage;
    tdb_axes unlimited;
    int64_t rank;
    uint64_t offset;
    int64_t bytes; /* of its elements, roughly; known even if they cannot be held */
    int64_t shape[TDB_MAX_RANK];
    int64_t chunks[TDB_MAX_RANK]; /* boxes that are cheap to read */
} tdb_member_facts;

/* The chunks that `box` meets, numbered as both sides do. The grid borrows `region`. */
static inline void tdb_grid_over(tdb_grid *grid, tdb_region *region, const tdb_box *box,
                                 const int64_t *chunks)
{
    tdb_region_whole(region, box->rank, box->count);
    for (int axis = 0; axis < box->rank; axis++)
        region->start[axis] = box->start[axis];
    tdb_grid_init(grid, region, chunks);
}
