/* A load is the rows of some whole batches, read in their stored order and held in the epoch's.
 *
 *  1. All that it holds lies in one block of memory, which the next load in its place uses again.
 *  2. That block exceeds the load's room only if a single batch does.
 *  3. Filling it touches nothing but the load and prepared streams, so any thread may do that. */
#pragma once

#include "exec/batches/order.h"
#include "exec/sparse/entries.h"

/* One of the tensors whose rows are read. */
typedef struct tdb_row_source {
    tdb_stream *stream;
    bool sparse;
    tdb_scalar fill;        /* whose entries are dropped */
    tdb_dtype column_dtype; /* the narrowest that holds its columns */
    int64_t row_bytes;      /* in a load; on average and roughly, if it is sparse */
    int64_t bridged;        /* rows that cost less to read than to skip */
} tdb_row_source;

/* Entries of one sparse row, which may lie in several pages. Values and then columns follow. */
typedef struct tdb_fragment {
    struct tdb_fragment *next;
    size_t count;
} tdb_fragment;

static inline char *tdb_fragment_values(const tdb_fragment *fragment)
{
    return (char *)(fragment + 1);
}

static inline char *tdb_fragment_columns(const tdb_fragment *fragment, size_t value_size)
{
    return tdb_fragment_values(fragment) + (fragment->count * value_size + 7) / 8 * 8;
}

/* What the loads of one cursor share. */
typedef struct tdb_epoch {
    tdb_row_order order;
    int64_t batch, end; /* rows in a batch; the place in the order at which to stop */
    int64_t room;       /* bytes for one load */
    size_t count;
    tdb_row_source *sources;
    bool is_remote;
} tdb_epoch;

/* All zero is empty. Free `memory` at the end. */
typedef struct tdb_load {
    const tdb_epoch *epoch;
    int64_t first, count; /* places in the order */
    int64_t *rows;
    char **held; /* for each source: its rows, or the first fragment of each */

    char *memory;
    int64_t size;
    atomic_int_fast64_t used; /* past `size` if the rows did not fit */
    atomic_bool canceled;
} tdb_load;

/* Work out the rest of a source, once its stream is prepared. */
void tdb_row_source_measure(tdb_row_source *source);

/* Read as many batches from place `first` on as fit, going by the bytes of `last`, which may be
 * empty or the load itself. */
tdb_status tdb_load_fill(tdb_load *load, const tdb_load *last, tdb_job *job, int64_t first);
