/* Writing NetCDF. Variables are encoded, which may read them; defined; and written, by libnetcdf
 * unless they are compressed. Only the last two steps are under tdb_nc_enter(). */
#pragma once

#include "format/export.h"
#include "format/output.h"

enum { TDB_NC_DEFLATE_LEVEL = 1 };

typedef struct tdb_nc_variable {
    const char *name; /* with '/' after each group */
    tdb_expr *value;
    const char *const *dims;
    tdb_attributes attributes;
    bool is_copied;   /* from stored cells, so it is cheap to search */
    bool is_index;    /* the coordinate of its one dimension */
    bool has_records; /* its first axis is to be unlimited */
    bool is_paired;   /* it has bounds, or is another's */

    /* Of text that is written as characters: the bytes of a cell, and their axis if they have one.
     */
    size_t characters;
    const char *character_dim;
    const char *missing_text;

    /* Once it is defined. */
    int group, id;
    const char *path; /* in HDF5; NULL unless it is compressed */
    int64_t chunks[TDB_MAX_RANK];
} tdb_nc_variable;

typedef struct tdb_nc_writer {
    tdb_output *output;
    const tdb_exported *exported;
    bool classic, compresses;
    tdb_nc_variable *variables;
    int root;
    TDB_LIST(int64_t) lengths; /* of each dimension */
    bool has_records;          /* one of them is unlimited */
} tdb_nc_writer;

/* Whether every cell is true. */
static inline tdb_status tdb_nc_all(tdb_expr *condition, bool *holds)
{
    return tdb_read(tdb_reduce("all", condition, NULL), holds, sizeof *holds);
}

/* times.c: give dates, and their bounds unless that is NULL, one unit that CDO reads. */
tdb_status tdb_nc_encode_dates(tdb_nc_variable *v, tdb_nc_variable *bounds, bool classic);

/* encode.c */

/* NetCDF-3 has no unsigned and no 64-bit integers, so a value may fail to fit there. */
tdb_dtype tdb_nc_written_dtype(tdb_dtype dtype, bool classic);

/* Give it a dtype that the file has, and the attributes by which readers get its values back. */
tdb_status tdb_nc_encode(tdb_nc_variable *v, bool classic);

/* define.c */
tdb_status tdb_nc_checked(int code);
tdb_status tdb_nc_define(tdb_nc_writer *w);

/* deflate.c */

/* Choose v->chunks, and say how many bytes they may take. */
int64_t tdb_nc_choose_chunks(tdb_nc_variable *v, const tdb_job *job);

/* Write the variables that are compressed, once libnetcdf has closed the file. */
tdb_status tdb_nc_write_chunks(const tdb_nc_writer *w);
