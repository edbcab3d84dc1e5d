/* The program that the subprocess runs. It has one file open at a time, and keeps that in globals.
 * After a failure it is ended, so then it need free nothing. */
#pragma once

#include "base/bytes.h"
#include "format/netcdf/netcdf.h"
#include "format/runs.h"
#include "format/subprocess/protocol.h"

enum { LARGEST_ATTRIBUTE = 32 << 20 };

typedef struct member {
    tdb_member_facts facts;
    const char *dataset; /* its path in the HDF5 file, or NULL */
    const char *field;   /* of that dataset's records, or NULL */
    uint64_t address;    /* of its header, or 0 */
    int64_t stored_size; /* of an element of that dataset, at most */
    bool chunked, filtered;
    bool by_netcdf; /* its cells are read as those of this variable: */
    int group, id;
    bool by_characters, has_character_axis; /* which is not among its facts */
} member;

/* main.c */
extern tdb_bytes input;

/* answer.c */

extern char *window;

/* Room for the next `size` bytes of the answer, at most TDB_WINDOW_SIZE. */
void *answer_room(size_t size);
void put_bytes(const void *bytes, size_t size);
void put_number(uint64_t number);
void put_text(const char *text, size_t length);

/* Send what there is of an answer that goes on. */
void send_part(void);

/* Send the rest of the answer, or else the failure. */
void finish_answer(tdb_status status);
tdb_request next_request(void);

/* Records of the outline. An attribute's elements or texts are to follow it, and the current
 * message is the reason for what is left out, or for a fault. */
void put_record(tdb_outline_record record);
tdb_status put_member(const member *m, const char *name);
void put_dim(int axis, const char *name);
void put_attribute(const char *name, tdb_dtype dtype, bool list, size_t count);
void put_left_out(const char *name);
void put_fault(tdb_status status);

/* Member `index` of those that were put. */
const member *member_at(size_t index);
void forget_members(void);

/* hdf5_file.c */
extern hid_t hdf5_file; /* 0 if none is open */
tdb_status hdf5_open(void);
void hdf5_close(void);
tdb_status hdf5_outline(void);

/* Whether it is a plain tree of groups and datasets, which libnetcdf may be let loose on. */
bool hdf5_is_tree(void);

/* The path that these two make, until the file closes, if it is a dataset's; else NULL. */
const char *hdf5_find_dataset(const char *start, const char *rest);

/* hdf5_texts.c */

/* Put the texts that were read into `values` as a type of strings, and free them. */
void hdf5_put_strings(hid_t type, size_t count, const char *values, bool may_be_absent);
tdb_status hdf5_put_texts(const member *m, const tdb_box *box);

/* hdf5_lzf.c: give the library the filter that h5py has built in. */
enum { LZF_FILTER = 32000 };
tdb_status hdf5_add_lzf(void);

/* hdf5_attributes.c */
tdb_status hdf5_put_attributes(hid_t object, const char *owner);

/* hdf5_dataset.c */
typedef struct dataset {
    hid_t handle, space, memory; /* the last is the type to read it as */
    hid_t element;               /* within that; a field may have a vector of them in each record */
    int rank;                    /* without the axis of such vectors */
} dataset;

/* Fill in the facts from m->dataset. TDB_ETYPE if it cannot be held. */
tdb_status hdf5_examine(member *m);

/* It stays open until another is asked for. */
const dataset *hdf5_dataset(const member *m);
void hdf5_close_dataset(void);
tdb_status hdf5_read(const member *m, const tdb_box *box, void *out);

/* hdf5_chunks.c */
void hdf5_put_chunks(const member *m, const tdb_request *request);
void hdf5_put_extent(const member *m, const int64_t *corner);
tdb_status hdf5_put_written(const member *m);

/* hdf5_offsets.c */
tdb_status hdf5_put_offsets(const member *m);

/* netcdf_texts.c */

/* Whether a dimension is only the last of arrays of characters. xarray joins them along such. */
bool netcdf_counts_characters(int group, int dim);
tdb_status netcdf_put_texts(const member *m, const tdb_box *box);

/* netcdf.c */
tdb_status netcdf_outline(void);
void netcdf_close(void);
tdb_status netcdf_read(const member *m, const tdb_box *box, void *out);
