/* Transactions and their tensors.
 *
 * A write is one statement: it puts records while reading only what was settled before it, and
 * ends with tdb_statement_end(). Small writes are held as patches instead, and become a statement
 * when the tensor is next read, the buffer fills, or the transaction commits. */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/table.h"
#include "base/text.h"
#include "store/blocks.h"

enum { TDB_MOST_RUNS = 16 };

/* The dictionary of a text tensor; see words.h. */
typedef struct tdb_stored_words {
    tdb_text_kind kind;
    int32_t count;
    int64_t bytes; /* of the words and their NULs */
    uint64_t digest;
    int runs;
    int32_t run_ends[TDB_MOST_RUNS];
} tdb_stored_words;

/* What the catalog records of a tensor. */
typedef struct tdb_descriptor {
    tdb_stored stored;
    tdb_stored_words words;
    bool exists;
    bool chosen_chunks;             /* by us, so they may change as the tensor grows */
    const char *dims[TDB_MAX_RANK]; /* NULL, or living as long as the transaction */
} tdb_descriptor;

/* A name in the catalog, whatever tensor it holds, which lives as long as the transaction. Or a
 * fixed copy of one, which lives as long as it has users. */
typedef struct tdb_tensor {
    tdb_txn *txn;
    tdb_descriptor now;
    uint64_t written_at; /* on the transaction's clock; of a copy, when it was made */
    TDB_LIST(uint8_t) patches;
    size_t patch_weight;
    tdb_table patched_cells;    /* 1 + the offset of a patch of each cell, */
    size_t indexed;             /* among those before this offset, which are all of one cell */
    int users;                  /* of a copy; 0 for a name */
    struct tdb_tensor *partner; /* a name and its copy point at each other while they are equal */
    tdb_handle *handles;
    struct tdb_loan *loan; /* of a name that shares its records with another: see replace.h */

    /* For the commit rule, if the transaction has changed its shape, its axes' names or what it is.
     */
    struct tdb_tensor *next_reformed; /* the last of the list has itself */
    const char *moved_from;           /* its name before tdb_rename() */
    bool was_coordinate;
} tdb_tensor;

struct tdb_txn {
    tdb_db *db;
    tdb_file *file;
    tdb_records *records;
    tdb_job job;
    bool writer;
    uint64_t clock; /* counts writes */
    tdb_arena arena;
    tdb_table tensors;
    tdb_tensor *reformed;
    size_t patch_weight;
    int loans;
    tdb_view view;
    struct tdb_graph *graph;           /* its expressions */
    struct tdb_subprocess *subprocess; /* for its imports, from the first that needs one */
    tdb_error failure;                 /* after which it can only abort */
};

/* Whether it is what its name holds in the transaction's own view. */
static inline bool tdb_tensor_is_current(const tdb_tensor *tensor)
{
    return tensor->loan ||
           (!tensor->users && tensor->now.stored.view.version == tensor->txn->view.version);
}

/* Whether nothing can write to it any more. */
static inline bool tdb_tensor_is_fixed(const tdb_tensor *tensor)
{
    return !tensor->txn->writer || !tdb_tensor_is_current(tensor);
}

/* Where the tensors around it are found. A copy keeps no version of theirs. */
static inline tdb_view tdb_view_around(const tdb_tensor *tensor)
{
    return tensor->users || tensor->loan ? tensor->txn->view : tensor->now.stored.view;
}

/* txn.c */
tdb_status tdb_txn_open(tdb_txn *txn, tdb_file *file, const tdb_options *options,
                        tdb_access access);
tdb_status tdb_txn_commit(tdb_txn *txn);
void tdb_txn_close(tdb_txn *txn);

/* The first step of every call that reads or writes. */
tdb_status tdb_txn_check(tdb_txn *txn, tdb_access access);

/* Leave the transaction able only to abort, if `status` is a failure. */
tdb_status tdb_txn_poison(tdb_txn *txn, tdb_status status);

/* Settle what the statement put if `status` is TDB_OK, and otherwise undo it. */
tdb_status tdb_statement_end(tdb_txn *txn, tdb_status status);

/* catalog.c */

/* The handle for `name` in `view`, whether or not it holds a tensor. */
tdb_status tdb_tensor_slot(tdb_txn *txn, tdb_view view, const char *name, tdb_tensor **tensor);

/* The same, but TDB_ENOTFOUND if there is no tensor. Checks the transaction for `access`. */
tdb_status tdb_tensor_find(tdb_txn *txn, tdb_access access, const char *name, tdb_tensor **tensor);
tdb_status tdb_tensor_find_in(tdb_txn *txn, tdb_view view, const char *name, tdb_tensor **tensor);

tdb_status tdb_tensor_exists(tdb_txn *txn, tdb_view view, const char *name, bool *exists);

/* tdb_list() for the names that share the first `length` bytes of `member`. */
tdb_status tdb_list_group(tdb_view view, const char *member, size_t length, tdb_text_fn *visit,
                          void *context);

/* Offer the names nearest to `key` in order, among those that share its first `prefix` bytes. */
tdb_status tdb_suggest_nearby(tdb_view view, const tdb_key *key, size_t prefix,
                              tdb_suggestion *suggestion);

/* Check the names of axes, and copy them to last as long as the transaction. */
tdb_status tdb_dims_copy(tdb_txn *txn, int rank, const char *const *dims, const char **copies);

/* A descriptor for a new, empty tensor that is to take the slot's name. */
tdb_status tdb_descriptor_create(tdb_tensor *slot, const tdb_schema *schema, tdb_descriptor *made);

/* Give it another shape. No block is touched, so a smaller shape needs cutting afterwards. */
tdb_status tdb_descriptor_reshape(tdb_descriptor *descriptor, const int64_t *shape);

/* End a statement that gives the tensor the descriptor `next`. */
tdb_status tdb_tensor_update(tdb_tensor *tensor, const tdb_descriptor *next, tdb_status status);

/* The same if that is a new tensor, or none. The old one loses its handles and patches, and its
 * records unless they were inherited. */
tdb_status tdb_tensor_replace(tdb_tensor *tensor, const tdb_descriptor *next, tdb_status status);

/* growth.c */

/* The descriptor for a statement that gives it another shape. Not for use inside a statement. */
tdb_status tdb_tensor_reshape(tdb_tensor *tensor, const int64_t *shape, tdb_descriptor *next);

/* Empty its tail, if it has one, in a statement of its own. */
tdb_status tdb_tensor_fold(tdb_tensor *tensor);

/* Before a commit: fold the slices that complete rows of chunks. */
tdb_status tdb_tails_fold(tdb_txn *txn);

/* coordinates.c. A group is a number of bytes at the start of a member's name, up to a '/'. */

/* The member's own group, and the parent of one that is not the whole store, which is 0. */
size_t tdb_group_length(const char *name);
size_t tdb_group_above(const char *member, size_t group);

/* These give NULL if there is none. */
tdb_status tdb_tensor_in_group(tdb_txn *txn, tdb_view view, const char *member, size_t group,
                               const char *name, tdb_tensor **tensor);

tdb_status tdb_tensor_nearest(tdb_txn *txn, tdb_view view, const char *member, const char *name,
                              tdb_tensor **tensor); /* in the member's group, or above it */

/* For an axis of this name and length in a tensor named `member`. Its own length may differ. */
tdb_status tdb_coordinate_find(tdb_txn *txn, tdb_view view, const char *member, const char *dim,
                               int64_t length, tdb_tensor **coordinate);

/* Whether it is a vector that has the name of its own axis. */
bool tdb_is_named_coordinate(const tdb_descriptor *tensor);

/* Visit each axis that a coordinate for `dim` in the member's `group` labels, or would. */
typedef tdb_status tdb_axis_fn(void *context, tdb_tensor *tensor, int axis);
tdb_status tdb_dimension_users(tdb_txn *txn, const char *member, size_t group, const char *dim,
                               tdb_axis_fn *visit, void *context);

/* The name of a coordinate's cell bounds, and the attribute that gives it: NULL if none does. */
tdb_status tdb_bounds_name(const tdb_tensor *coordinate, const char **key,
                           char name[TDB_MAX_NAME + 1]);

/* states.c */

/* A committed state, as a transaction can read it. */
typedef struct tdb_past {
    tdb_view view;
    uint64_t
        version; /* below the view's if the state is gone, but for what has not changed since */
} tdb_past;

tdb_status tdb_past_of(tdb_txn *txn, tdb_state state, tdb_past *past);

/* TDB_ESTALE unless the view shows the tensor, or its absence, as it was. */
tdb_status tdb_past_check(const tdb_past *past, const char *name);

/* fixed.c */

/* The tensor as it is now, for good. The caller releases it. */
tdb_status tdb_tensor_fix(tdb_tensor *tensor, tdb_tensor **fixed);

/* These do nothing to a name. */
tdb_tensor *tdb_tensor_retain(tdb_tensor *tensor);
void tdb_tensor_release(tdb_tensor *tensor);

/* The tensor whose patches this one shows: itself, or the one that it is a copy of. */
tdb_tensor *tdb_tensor_source(tdb_tensor *tensor);

/* Before a change to its attributes or its axes' names, which fixed copies must not show. */
tdb_status tdb_tensor_will_be_described(tdb_tensor *tensor);

/* Before a write that does not merge the patches first, or one that takes the name away. */
tdb_status tdb_tensor_will_change(tdb_tensor *tensor);
tdb_status tdb_tensor_will_go(tdb_tensor *tensor);

/* After the patches are merged, and after any write. */
tdb_status tdb_fixed_freeze(tdb_tensor *tensor);
void tdb_tensor_changed(tdb_tensor *tensor);

/* `to` is NULL if the tensor has lost its name. */
void tdb_handles_move(tdb_tensor *from, tdb_tensor *to);
tdb_tensor *tdb_handle_tensor(const tdb_handle *handle);

/* descriptor.c */
tdb_bytes tdb_descriptor_key(const char *name, tdb_key *key);
tdb_status tdb_descriptor_put(const tdb_descriptor *descriptor, tdb_records *records);
tdb_status tdb_descriptor_decode(tdb_bytes in, tdb_arena *arena, tdb_descriptor *descriptor);

/* attributes.c: tdb_attr_get() and tdb_attr_list() in any view. */
tdb_status tdb_attribute_get_in(tdb_txn *txn, tdb_view view, const char *owner, const char *key,
                                tdb_text_fn *receive, void *context);
tdb_status tdb_attribute_list_in(tdb_txn *txn, tdb_view view, const char *owner, tdb_text_fn *visit,
                                 void *context);

/* Whether tdb_attr_set_as() would take them. */
tdb_status tdb_attribute_check(const char *key, const char *json, tdb_dtype dtype);

/* A tensor's attribute if it is a string that fits, and otherwise "". */
tdb_status tdb_attribute_text(const tdb_tensor *tensor, const char *key, char *text, size_t size);

/* A statement that gives `to` the attributes of a tensor, which may be a past or fixed one. */
tdb_status tdb_attributes_copy(const tdb_tensor *from, const char *to);

tdb_status tdb_attributes_compare(const tdb_tensor *a, const tdb_tensor *b, bool *equal);

/* The first of them with the attribute's dtype. `json` is added to, unless it is NULL. */
tdb_status tdb_attribute_read_in(tdb_txn *txn, tdb_view view, const char *owner, const char *key,
                                 tdb_text *json, tdb_dtype *dtype);

static inline bool tdb_attribute_can_be(tdb_dtype dtype)
{
    return (dtype >= TDB_INT8 && dtype <= TDB_UINT64) || dtype == TDB_FLOAT32 ||
           dtype == TDB_FLOAT64;
}

/* Move an owner's attributes to another, or drop them if `to` is NULL. */
tdb_status tdb_attributes_move(tdb_txn *txn, const char *from, const char *to);

/* patch.c */

/* Whether a write to this ascending region is small enough to be a patch. */
bool tdb_patch_fits(const tdb_tensor *tensor, const tdb_region *region);

/* Make room for a patch, merging earlier ones if need be, so that adding it cannot fail. */
tdb_status tdb_patch_reserve(tdb_tensor *tensor, const tdb_region *region);

/* `values` are the region in row-major order. */
void tdb_patch_add(tdb_tensor *tensor, const tdb_region *region, const void *values);

/* One element. It leaves patches of single cells unmerged, so that a loop which reads and writes
 * cells does not encode a block each time round. Not for use inside a statement. */
tdb_status tdb_tensor_get(tdb_tensor *tensor, const tdb_region *cell, void *value);

/* Merge patches into blocks. Not for use inside a statement. */
tdb_status tdb_patches_flush(tdb_tensor *tensor);
tdb_status tdb_patches_flush_all(tdb_txn *txn);
void tdb_patches_drop(tdb_tensor *tensor);
