/* What a reader is given, and hands the arrays of its file to. They are only collected at first, so
 * that the file is judged as a whole. So a value must stay readable until the reader returns or
 * calls tdb_importer_flush(); it may be rewound. */
#pragma once

#include "dataset/attributes.h"
#include "expr/expr.h"
#include "format/choice.h"
#include "format/input.h"
#include "format/slabs.h"

struct tdb_importer {
    tdb_txn *txn;
    const tdb_import_options *options;
    tdb_input input;
    tdb_arena arena; /* for whatever the reader needs until the import ends */
    size_t stored;   /* arrays that were handed over */
    TDB_LIST(struct tdb_item) waiting;
    bool chunks_used;
    bool name_used;
    tdb_choice choice;
    struct tdb_growth *growth; /* see append.h */
};

/* One of a file's arrays. All but `value` is optional. */
typedef struct tdb_item {
    const char *name; /* with '/' after each group */
    tdb_expr *value;
    const char *dims[TDB_MAX_RANK];
    tdb_axes unlimited;
    tdb_attributes attributes;
    tdb_written written;
    bool auxiliary; /* it describes other arrays, so it keeps its name, dtype and layout */
    const struct tdb_item *bounded; /* set by the importer */
} tdb_item;

/* The tensor that the array `name` goes to. */
tdb_status tdb_importer_name(tdb_importer *importer, const char *name, const char **full);

/* The same for an auxiliary one. */
tdb_status tdb_importer_own_name(tdb_importer *importer, const char *name, const char **full);

/* The chunks that were asked for, if they suit `x`; else NULL. */
const int64_t *tdb_importer_chunks(tdb_importer *importer, const tdb_expr *x);

/* Have an array stored as the options say. The item and its names are copied; its attributes and
 * `written` must be in the importer's arena. */
tdb_status tdb_importer_store(tdb_importer *importer, const tdb_item *item);

/* Store the arrays so far, for a reader that is about to free what they read. */
tdb_status tdb_importer_flush(tdb_importer *importer);

/* Keep the attributes of a group, named "like/this/", or of the file, named "". */
tdb_status tdb_importer_annotate(tdb_importer *importer, const char *group,
                                 const tdb_attributes *attributes);

/* Name a part that cannot be held, as in "'x' holds text". */
TDB_PRINTF(2) tdb_status tdb_importer_skip(tdb_importer *importer, const char *format, ...);
