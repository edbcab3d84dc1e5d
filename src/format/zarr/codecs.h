/* Zarr's codecs from bytes to bytes, and numcodecs' filters, which see a chunk as a flat list. */
#pragma once

#include "base/json.h"
#include "format/zarr/store.h"

enum { TDB_ZARR_MOST_STAGES = 8, TDB_ZARR_ANY_SIZE = -1 };

/* How a cell is stored. */
typedef struct tdb_zarr_type {
    tdb_dtype dtype;
    enum { TDB_ZARR_NUMBER, TDB_ZARR_DATE, TDB_ZARR_DURATION, TDB_ZARR_TEXT, TDB_ZARR_BYTES } kind;
    size_t size; /* 0 for text of varying length */
    bool swapped;
    char unit[4]; /* of times, as NumPy names it, and how many of those a step is */
    int64_t step;
} tdb_zarr_type;

typedef struct tdb_zarr_stage {
    const struct tdb_zarr_codec *codec;
    int64_t size;               /* of what it decodes to, or TDB_ZARR_ANY_SIZE */
    tdb_zarr_type plain, coded; /* of a filter of numbers */
    double scale, offset;
    size_t width;  /* of what is shuffled */
    bool at_start; /* where a checksum is */
} tdb_zarr_stage;

/* In the order of encoding. Begin with the size of a chunk in both sizes. */
typedef struct tdb_zarr_chain {
    int64_t size, coded_size;
    int count;
    tdb_zarr_stage stages[TDB_ZARR_MOST_STAGES];
} tdb_zarr_chain;

/* Bytes on their way through a chain. */
typedef struct tdb_zarr_flow {
    tdb_bytes bytes;
    tdb_zarr_room *room;
    uint8_t *target; /* unless NULL, where the stage's result is wanted, if it has the right size */
} tdb_zarr_flow;

typedef enum tdb_zarr_outcome { TDB_ZARR_DONE, TDB_ZARR_SHORT, TDB_ZARR_BAD } tdb_zarr_outcome;

typedef struct tdb_zarr_codec {
    const char *name;
    /* May be NULL. *size is what the stage is given to encode, and becomes what it makes. */
    tdb_status (*configure)(tdb_zarr_stage *stage, const json_t *settings, int64_t *size);
    tdb_status (*decode)(const tdb_zarr_stage *stage, tdb_zarr_flow *flow); /* NULL: no change */
    /* Of a compressor. *size is the room at `out`, and becomes how much of it was used. */
    tdb_zarr_outcome (*expand)(tdb_bytes in, void *out, size_t *size);
    struct tdb_library *library;
    bool mixes_cells; /* so their order matters to it */
} tdb_zarr_codec;

/* Each ends with an empty one. */
extern const tdb_zarr_codec tdb_zarr_compressors[], tdb_zarr_filters[];

/* chain.c */

/* TDB_ETYPE, in words to follow an array's name, for a codec that is not known. */
tdb_status tdb_zarr_chain_add(tdb_zarr_chain *chain, const char *name, const json_t *settings);

/* Replace *bytes by what they decode to, which may be at `target` unless that is NULL. */
tdb_status tdb_zarr_decode(const tdb_zarr_chain *chain, tdb_zarr_room *room, void *target,
                           tdb_bytes *bytes);

/* Where a stage is to put `size` bytes. */
tdb_status tdb_zarr_output(const tdb_zarr_stage *stage, tdb_zarr_flow *flow, size_t size,
                           uint8_t **out);

/* compressors.c: Blosc with Zstandard, for export. `out` has TDB_ZARR_SLACK more than `in`. */
enum { TDB_ZARR_SLACK = 64, TDB_ZARR_LEVEL = 1, TDB_ZARR_BLOCK = 256 << 10 };
tdb_status tdb_zarr_compress(tdb_bytes in, size_t width, void *out, size_t *size);

/* types.c */

/* NumPy's code, as "<f4"; or the data type of Zarr 3. TDB_ETYPE for one that cannot be held. */
tdb_status tdb_zarr_type_parse(const json_t *node, tdb_zarr_type *type);

/* Turn round the bytes of numbers, if the type has them in the other order. */
void tdb_zarr_swap(const tdb_zarr_type *type, void *cells, size_t count);

/* What Zarr 3 gives as a name, or as an object with a name and a configuration. "" if neither. */
const char *tdb_zarr_named(const json_t *node, const json_t **settings);

/* "" unless the object has a string there. */
const char *tdb_zarr_string(const json_t *object, const char *key);

/* `out` has room for `size` bytes, and gets no more. Returns how many the text stands for, or
 * SIZE_MAX if it is not Base64. */
size_t tdb_base64_decode(const char *text, void *out, size_t size);
void tdb_base64_add(tdb_text *text, const void *data, size_t size);
