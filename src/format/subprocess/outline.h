/* What an HDF5 or NetCDF file holds, as the subprocess tells it, and its arrays as expressions. */
#pragma once

#include "format/import.h"
#include "format/subprocess/subprocess.h"

typedef struct tdb_member {
    struct tdb_outline *outline;
    tdb_member_facts facts;  /* which have been checked, unless there is a fault */
    tdb_item item;           /* but for its value; the root's name is "" */
    tdb_attributes left_out; /* those that cannot be held, with the reason as their value */
    tdb_status fault;
    const char *message;     /* of the fault */
    bool taken;              /* as a part of a sparse tensor, or as a mere dimension */
    tdb_expr *given;         /* its value, if it is of no file */
    const uint64_t *offsets; /* of its chunks in the file, once they are known */
    const void *own;         /* for the outline's value_of() */
} tdb_member;

typedef struct tdb_outline {
    tdb_importer *importer;
    tdb_conversation conversation;
    bool is_netcdf;
    TDB_LIST(tdb_member) members; /* a group before what is in it; by name unless it is NetCDF */
    /* Unless NULL, gives the arrays in place of a subprocess, and sets their item.written. */
    tdb_expr *(*value_of)(tdb_member *array);
} tdb_outline;

/* Ask for the outline of the importer's input, and pass it to `import`. */
tdb_status tdb_with_outline(tdb_importer *importer, tdb_question question,
                            tdb_status (*import)(tdb_outline *outline));

/* For an outline that no subprocess made: put its members in order of name. */
tdb_status tdb_outline_sort(tdb_outline *outline);

/* Have the arrays stored now, for an `import` that has more to do afterwards. */
tdb_status tdb_outline_flush(tdb_outline *outline);

/* Tell the importer of the attributes that cannot be held. */
tdb_status tdb_member_name_left_out(const tdb_member *member);

/* Do that, and hand it a group's other attributes, or an array that is yet to be unpacked. */
tdb_status tdb_member_annotate(const tdb_member *group);
tdb_status tdb_member_store(tdb_member *array, tdb_expr *value);

/* Tell it that the array cannot be held, for the reason in the current message. */
tdb_status tdb_member_lose(const tdb_member *array);

/* companions.c: with the arrays that were asked for, bring their coordinates and the like. */
tdb_status tdb_outline_bring_companions(tdb_outline *outline);

/* array.c */

/* Carries the member's fault, if it has one. Text, and a field of records, is read at once. */
tdb_expr *tdb_member_value(tdb_member *array);

/* Whether each read of a part of a chunk is very costly. For an array without a fault. */
bool tdb_member_has_large_chunks(const tdb_member *array);

/* Set array->item.written, if few of its chunks are. */
tdb_status tdb_member_find_written(tdb_member *array);

/* texts.c: for an array of text without a fault. TDB_ETYPE if it is not UTF-8. */
tdb_expr *tdb_member_texts(tdb_member *array);
