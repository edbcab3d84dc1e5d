/* Entries in memory: a column of coordinates for each axis, and one of values. Unless a function
 * says otherwise they are in row-major order, without duplicates, and new ones are in scratch.
 *
 * A bound is a coordinate; as a lower one NULL is the start, and as an upper one the end. */
#pragma once

#include "base/shape.h"

typedef struct tdb_columns {
    int rank;
    size_t size; /* of a value */
    size_t count;
    int64_t *at[TDB_MAX_RANK];
    char *values;
} tdb_columns;

size_t tdb_columns_bytes(int rank, size_t size, size_t capacity);

/* Empty columns with room for `capacity` entries, in the tdb_columns_bytes() at `memory`. */
void tdb_columns_in(tdb_columns *columns, int rank, size_t size, size_t capacity, void *memory);
tdb_status tdb_columns_create(tdb_columns *columns, int rank, size_t size, size_t capacity);

/* `part` may be `whole`. */
void tdb_columns_slice(const tdb_columns *whole, size_t first, size_t end, tdb_columns *part);

/* `to` has the room. The two may overlap. */
void tdb_columns_append(tdb_columns *to, const tdb_columns *from);
void tdb_columns_get(const tdb_columns *columns, size_t index, int64_t *coordinates);

int tdb_coordinates_compare(int rank, const int64_t *a, const int64_t *b);

/* The first entry from `first` on that is not below `bound`; quick if it is near. */
size_t tdb_columns_search(const tdb_columns *columns, size_t first, const int64_t *bound);

/* Whether entries that share their first coordinate come in runs that are worth taking whole; and
 * where the run of entry `first` ends. */
static inline bool tdb_columns_have_long_rows(const tdb_columns *columns)
{
    enum { LONG_ROW = 48 };
    const size_t count = columns->count;
    return count && (uint64_t)(columns->at[0][count - 1] - columns->at[0][0]) < count / LONG_ROW;
}

size_t tdb_columns_row_end(const tdb_columns *columns, size_t first);

/* Narrow to the entries in [low, high). */
void tdb_columns_clip(tdb_columns *columns, const int64_t *low, const int64_t *high);

/* Keep the entries whose flag is set, in any order, copying them if any is dropped. */
tdb_status tdb_columns_filter(tdb_columns *columns, const uint8_t *keep);

/* Drop the entries whose bits are those of `fill`. */
tdb_status tdb_columns_drop_fill(tdb_columns *columns, const void *fill);

/* Flags, in scratch, for the entries whose bits are not those of `fill`, and for those that lie on
 * an ascending region as far as `axes` go. */
uint8_t *tdb_columns_differing(const tdb_columns *columns, const void *fill);
uint8_t *tdb_columns_within(const tdb_columns *columns, const tdb_region *region, tdb_axes axes);

/* Which flags are set, in scratch. */
uint32_t *tdb_places_of_flags(size_t count, const uint8_t *flags, size_t *set);

/* The union of two sets of coordinates, and where the entries of each land in it. */
typedef struct tdb_union {
    tdb_columns columns; /* its values are not set */
    uint32_t *places[2];
} tdb_union;

tdb_status tdb_columns_unite(const tdb_columns *a, const tdb_columns *b, const int64_t *shape,
                             tdb_union *both);

/* out[places[i]] = in[i], and out[i] = in[places[i]]. */
void tdb_place(size_t count, size_t size, void *out, const uint32_t *places, const void *in);
void tdb_pick(size_t count, size_t size, void *out, const uint32_t *places, const void *in);

/* offsets[i] = origin + the sum of entry i's coordinates times `strides`. */
void tdb_columns_offsets(const tdb_columns *columns, int64_t origin, const int64_t *strides,
                         int64_t *offsets);
