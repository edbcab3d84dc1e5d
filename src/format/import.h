/* What a reader is given, and hands the arrays of its file to. They are only collected at first, so
 * that the file is judged as a whole. So a value must stay readable until the reader returns or
 * calls tdb_importer_flush(); it may be rewound. */
#pragma once

#include "dataset/dataset.h"
#include "format/choice.h"
#include "format/input.h"

struct tdb_importer {
    tdb_txn *txn;
    const tdb_import_options *options;
    tdb_input input;
    tdb_arena arena; /* for whatever the reader needs until the import ends */
    size_t stored;   /* arrays that were handed over */
    TDB_LIST(struct tdb_item) waiting;
    TDB_LIST(tdb_group_attributes) groups;
    bool in_pieces; /* its reader flushes after each array */
    bool has_written, grew, chunks_used, tolerance_used;
    bool name_used, sample_used;
    tdb_choice choice;
    tdb_timelines *timelines; /* unless NULL, those of all the files that are being appended */
    tdb_time_span *span;      /* unless NULL, the file is read only to find this */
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
} tdb_item;

/* The tensor that the array `name` goes to. */
tdb_status tdb_importer_name(tdb_importer *importer, const char *name, const char **full);

/* The same for an auxiliary one. */
tdb_status tdb_importer_own_name(tdb_importer *importer, const char *name, const char **full);

/* Have an array stored as the options say. The item and its names are copied; its attributes and
 * `written` must be in the importer's arena. */
tdb_status tdb_importer_store(tdb_importer *importer, const tdb_item *item);

/* handover.c: store the arrays so far, for a reader that is about to free what they read. */
tdb_status tdb_importer_flush(tdb_importer *importer);

/* Keep the attributes of a group, named "like/this/", or of the file, named "". */
tdb_status tdb_importer_annotate(tdb_importer *importer, const char *group,
                                 const tdb_attributes *attributes);

/* Name a part that cannot be held, as in "'x' holds text". */
TDB_PRINTF(2) tdb_status tdb_importer_skip(tdb_importer *importer, const char *format, ...);

/* For handover.c: pass a failure on with the array's name; let go of what has been collected; and
 * fail if chunks were asked for that have suited no array. */
tdb_status tdb_importer_blame(const tdb_item *item, tdb_status status);
void tdb_importer_forget(tdb_importer *importer);
tdb_status tdb_importer_check_chunks(const tdb_importer *importer);
