/* Where the chunks of a vector lie. libhdf5 1.10 tells that only of one chunk at a time, walking
 * its index from the start for each. So the index that h5py writes by default, the version 1 B-tree
 * of the file format specification, is walked here. Any other gives no answer. */
#include "format/subprocess/program/program.h"

enum { LAYOUT_MESSAGE = 8, CHUNKED_LAYOUT = 2, CHUNK_NODE = 1, DEEPEST = 16 };

typedef struct walk {
    uint64_t length, size; /* of a chunk, in cells and in bytes */
    size_t count, found;
    uint64_t *offsets;
} walk;

static tdb_bytes bytes_at(uint64_t address)
{
    tdb_bytes in = input;
    tdb_take_bytes(&in, address);
    return in;
}

/* The root of the index, from the first block of a version 1 object header; or 0. */
static uint64_t find_root(uint64_t header)
{
    tdb_bytes in = bytes_at(header);
    if (tdb_take_le(&in, 2) != 1)
        return 0;
    tdb_take_bytes(&in, 2 + 4); /* the counts of messages and of links */
    const size_t size = tdb_take_le(&in, 4);
    tdb_take_bytes(&in, 4);
    for (in.size = tdb_min_size(in.size, size); in.size;) {
        const uint64_t type = tdb_take_le(&in, 2), length = tdb_take_le(&in, 2);
        tdb_take_bytes(&in, 4); /* flags */
        tdb_bytes message = {tdb_take_bytes(&in, length), length};
        if (type == LAYOUT_MESSAGE && tdb_take_le(&message, 1) == 3 &&
            tdb_take_le(&message, 1) == CHUNKED_LAYOUT && tdb_take_le(&message, 1) == 2)
            return tdb_take_le(&message, 8);
    }
    return 0;
}

/* False unless the chunks under this node are whole, and the next ones in order. */
static bool visit(walk *w, uint64_t node, uint64_t below)
{
    tdb_bytes in = bytes_at(node);
    if (tdb_take_le(&in, 4) != tdb_load_le("TREE", 4) || tdb_take_le(&in, 1) != CHUNK_NODE)
        return false;
    const uint64_t level = tdb_take_le(&in, 1), children = tdb_take_le(&in, 2);
    tdb_take_bytes(&in, 8 + 8); /* its siblings */
    if (level >= below || !children)
        return false;
    for (uint64_t i = 0; i < children; i++) {
        const uint64_t size = tdb_take_le(&in, 4), skipped_filters = tdb_take_le(&in, 4),
                       start = tdb_take_le(&in, 8), byte = tdb_take_le(&in, 8),
                       child = tdb_take_le(&in, 8);
        if (level ? !visit(w, child, level)
                  : !in.data || size != w->size || skipped_filters || byte ||
                        w->found == w->count || start != w->found * w->length)
            return false;
        if (!level)
            w->offsets[w->found++] = child;
    }
    return true;
}

tdb_status hdf5_put_offsets(const member *m)
{
    static const tdb_bytes signature = {(const uint8_t *)"\x89HDF", 4}; /* so no block precedes */
    const tdb_member_facts *f = &m->facts;
    walk w = {(uint64_t)f->chunks[0], (uint64_t)f->chunks[0] * tdb_dtype_size(f->dtype),
              (size_t)tdb_ceil_div(f->shape[0], f->chunks[0])};
    const uint64_t root = tdb_bytes_start_with(input, signature) ? find_root(m->address) : 0;
    if (!root || !w.count || w.count > input.size / w.size)
        return TDB_OK;
    if (!(w.offsets = tdb_alloc(w.count * sizeof *w.offsets)))
        return TDB_ENOMEM;
    if (visit(&w, root, DEEPEST) && w.found == w.count)
        put_bytes(w.offsets, w.count * sizeof *w.offsets);
    tdb_free(w.offsets);
    return TDB_OK;
}
