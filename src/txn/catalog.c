/* Names to tensors, and the changes that touch only descriptions. */
#include "dense/dense.h"
#include "sparse/sparse.h"
#include "txn/replace.h"
#include "txn/scales.h"
#include "txn/words.h"

typedef struct slot_key {
    const char *name;
    uint64_t version;
} slot_key;

static bool slot_matches(const void *item, const void *key)
{
    const tdb_tensor *slot = item;
    const slot_key *wanted = key;
    return tdb_view_around(slot).version == wanted->version &&
           !strcmp(slot->now.stored.name, wanted->name);
}

static tdb_status load_anew(tdb_txn *txn, tdb_view view, const char *name, uint64_t hash,
                            bool even_if_absent, tdb_tensor **tensor)
{
    const size_t length = strlen(name);
    tdb_key key;
    tdb_record record = {0};
    if (length <= TDB_MAX_NAME)
        TDB_TRY(tdb_view_get(view, tdb_descriptor_key(name, &key), &record));
    if (!record.found && !even_if_absent)
        return TDB_OK;

    tdb_tensor *made = tdb_arena_zero(&txn->arena, sizeof *made);
    if (!made || !(made->now.stored.name = tdb_arena_text(&txn->arena, name, length)))
        return TDB_ENOMEM;
    made->txn = txn;
    made->now.stored.view = view;
    if (record.found)
        TDB_TRY(tdb_descriptor_decode(record.value, &txn->arena, &made->now));
    if (!tdb_table_add(&txn->tensors, hash, made))
        return TDB_ENOMEM;
    *tensor = made;
    return TDB_OK;
}

/* Without `even_if_absent`, *tensor is NULL for a name that has neither a tensor nor a slot. */
static tdb_status load(tdb_txn *txn, tdb_view view, const char *name, bool even_if_absent,
                       tdb_tensor **tensor)
{
    if (!name)
        return TDB_FAIL(TDB_EINVAL, "a tensor's name cannot be NULL");
    const uint64_t hash = tdb_hash(name, strlen(name), view.version);
    if ((*tensor =
             tdb_table_find(&txn->tensors, hash, slot_matches, &(slot_key){name, view.version})))
        return TDB_OK;
    TDB_TRY(tdb_records_enter(txn->records));
    return tdb_records_leave(txn->records,
                             load_anew(txn, view, name, hash, even_if_absent, tensor));
}

tdb_status tdb_tensor_slot(tdb_txn *txn, tdb_view view, const char *name, tdb_tensor **tensor)
{
    TDB_TRY(tdb_name_check(name, TDB_MAX_NAME, "a tensor's name"));
    if (name[strlen(name) - 1] == '/')
        return TDB_FAIL(TDB_EINVAL, "'%s' ends in '/', so it names a group and not a tensor", name);
    return load(txn, view, name, true, tensor);
}

/* The key is copied at each step, since `visit` may settle patches. */
static tdb_status list_names(tdb_view view, const char *member, size_t length, tdb_text_fn *visit,
                             void *context)
{
    tdb_key key;
    if (length > TDB_MAX_NAME)
        return TDB_OK;
    tdb_key_start(&key, TDB_CATALOG_ID, TDB_KEY_TENSOR);
    memcpy(key.data + key.size, member, length);
    key.size += length;
    for (tdb_seek seek = TDB_SEEK_FROM;; seek = TDB_SEEK_AFTER) {
        tdb_record record;
        TDB_TRY(
            tdb_view_seek(view, tdb_key_bytes(&key), TDB_KEY_KIND_SIZE + length, seek, &record));
        if (!record.found)
            return TDB_OK;
        tdb_key_set(&key, record.key);
        key.data[key.size - 1] = '\0';
        TDB_TRY(tdb_emit(visit, context, (const char *)key.data + TDB_KEY_KIND_SIZE));
    }
}

tdb_status tdb_list_group(tdb_view view, const char *member, size_t length, tdb_text_fn *visit,
                          void *context)
{
    TDB_TRY(tdb_records_enter(view.records));
    return tdb_records_leave(view.records, list_names(view, member, length, visit, context));
}

tdb_status tdb_list(tdb_txn *txn, tdb_text_fn *visit, void *context)
{
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    return tdb_list_group(txn->view, "", 0, visit, context);
}

static tdb_status offer_names(tdb_view view, const tdb_key *key, size_t prefix, tdb_seek seek,
                              tdb_suggestion *suggestion)
{
    tdb_record record = {.key = tdb_key_bytes(key)};
    for (int offered = 0; offered < TDB_NEAR_NAMES; offered++) {
        TDB_TRY(tdb_view_seek_key(view, record.key, prefix, seek, &record));
        if (!record.found)
            break;
        if (record.key.size > prefix && !record.key.data[record.key.size - 1])
            tdb_suggestion_offer(suggestion, (const char *)record.key.data + prefix);
    }
    return TDB_OK;
}

tdb_status tdb_suggest_nearby(tdb_view view, const tdb_key *key, size_t prefix,
                              tdb_suggestion *suggestion)
{
    TDB_TRY(tdb_records_enter(view.records));
    tdb_status status = offer_names(view, key, prefix, TDB_SEEK_BEFORE, suggestion);
    if (!status)
        status = offer_names(view, key, prefix, TDB_SEEK_AFTER, suggestion);
    return tdb_records_leave(view.records, status);
}

tdb_status tdb_tensor_find_in(tdb_txn *txn, tdb_view view, const char *name, tdb_tensor **tensor)
{
    TDB_TRY(load(txn, view, name, false, tensor));
    if (*tensor && (*tensor)->now.exists)
        return TDB_OK;
    tdb_suggestion near = {name};
    tdb_key key;
    if (strlen(name) <= TDB_MAX_NAME) {
        tdb_descriptor_key(name, &key);
        TDB_TRY(tdb_suggest_nearby(view, &key, TDB_KEY_KIND_SIZE, &near));
    }
    tdb_detailed(TDB_DETAIL_NO_TENSOR, tdb_fail(TDB_ENOTFOUND, "there is no tensor '%s'", name));
    tdb_suggestion_add(&near, TDB_ENOTFOUND);
    return TDB_ENOTFOUND;
}

tdb_status tdb_tensor_find(tdb_txn *txn, tdb_access access, const char *name, tdb_tensor **tensor)
{
    TDB_TRY(tdb_txn_check(txn, access));
    return tdb_tensor_find_in(txn, txn->view, name, tensor);
}

tdb_status tdb_tensor_exists(tdb_txn *txn, tdb_view view, const char *name, bool *exists)
{
    tdb_tensor *tensor;
    TDB_TRY(load(txn, view, name, false, &tensor));
    *exists = tensor && tensor->now.exists;
    return TDB_OK;
}

tdb_status tdb_exists(tdb_txn *txn, const char *name, bool *exists)
{
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    return tdb_tensor_exists(txn, txn->view, name, exists);
}

/* Scaled floats are stored as integers of 16 bits, and in smaller chunks than those have, they
 * would lose much to the file's page size. */
static void choose_chunks(tdb_stored *tensor, tdb_axes growing, const int64_t *least)
{
    tdb_schema as_stored = tensor->schema;
    as_stored.dtype = tensor->scaled ? TDB_INT16 : as_stored.dtype;
    tdb_chunks_choose(&as_stored, growing, least);
    memcpy(tensor->schema.chunks, as_stored.chunks, sizeof as_stored.chunks);
}

void tdb_descriptor_expect_scales(tdb_descriptor *made)
{
    made->stored.scaled = true;
    if (made->chosen_chunks && !made->stored.blocks && !made->stored.tail.open)
        choose_chunks(&made->stored, 0, NULL);
}

tdb_status tdb_descriptor_create(tdb_tensor *slot, const tdb_schema *schema, tdb_descriptor *made)
{
    TDB_TRY(tdb_dtype_check(tdb_cell_dtype(schema->dtype)));
    TDB_TRY(tdb_shape_check(schema->rank, schema->shape));
    TDB_TRY(tdb_tolerance_check(schema->dtype, schema->tolerance));
    *made = (tdb_descriptor){.stored = {slot->txn->view, slot->now.stored.name}, .exists = true};
    tdb_schema *own = &made->stored.schema;
    *own = (tdb_schema){schema->dtype, schema->rank, .sparse = schema->sparse && schema->rank};
    own->fill = tdb_scalar_cast(schema->dtype, tdb_received_dtype(schema->dtype), &schema->fill);
    own->tolerance = schema->tolerance;
    made->stored.scaled = schema->tolerance > 0;
    if (own->dtype == TDB_STR)
        own->fill.i32 = TDB_MISSING_TEXT;
    memcpy(own->shape, schema->shape, (size_t)own->rank * sizeof *own->shape);
    bool chunks_given = !tdb_shape_equal(own->rank, schema->chunks, own->chunks);
    if (own->sparse && chunks_given)
        return TDB_FAIL(TDB_EINVAL, "a sparse tensor has no chunks");
    if (!own->sparse) {
        memcpy(own->chunks, schema->chunks, (size_t)own->rank * sizeof *own->chunks);
        if ((made->chosen_chunks = !chunks_given))
            choose_chunks(&made->stored, 0, NULL);
        TDB_TRY(tdb_dense_check(own));
    }
    made->stored.id = tdb_records_new_id(slot->txn->records);
    return tdb_tensor_will_go(slot);
}

/* Chunks that were fitted to a small tensor would be far too small once it has grown. While all
 * that is stored lies in the first chunk, any chunk shape that covers it serves as well. */
static void refit_chunks(tdb_descriptor *descriptor, const tdb_schema *old)
{
    tdb_schema *schema = &descriptor->stored.schema;
    tdb_axes growing = 0;
    int64_t reach[TDB_MAX_RANK];
    bool empty = descriptor->stored.blocks == 0;
    for (int axis = 0; axis < old->rank; axis++) {
        reach[axis] = descriptor->stored.origin[axis] + old->shape[axis];
        if (!empty && reach[axis] > old->chunks[axis])
            return;
        growing |= (tdb_axes)(schema->shape[axis] > old->shape[axis]) << axis;
    }
    if (growing)
        choose_chunks(&descriptor->stored, growing, empty ? NULL : reach);
}

tdb_status tdb_descriptor_reshape(tdb_descriptor *descriptor, const int64_t *shape)
{
    tdb_stored *stored = &descriptor->stored;
    tdb_schema *schema = &stored->schema, old = *schema;
    TDB_TRY(tdb_shape_check(schema->rank, shape));
    for (int axis = 0; axis < schema->rank; axis++)
        if (shape[axis] > TDB_MAX_LENGTH - stored->origin[axis])
            return TDB_FAIL(TDB_ELIMIT,
                            "axis %d of '%s' would be over 2^62 long, with the slices that were "
                            "trimmed off it; store a copy, and resize that",
                            axis, stored->name);
    memcpy(schema->shape, shape, (size_t)schema->rank * sizeof *shape);
    if (descriptor->chosen_chunks)
        refit_chunks(descriptor, &old);
    return schema->sparse ? TDB_OK : tdb_dense_check(schema);
}

static void note_reformed(tdb_tensor *tensor)
{
    tdb_txn *txn = tensor->txn;
    tensor->was_coordinate |= tdb_is_named_coordinate(&tensor->now);
    if (tensor->next_reformed)
        return;
    tensor->next_reformed = txn->reformed ? txn->reformed : tensor;
    txn->reformed = tensor;
}

static void take_descriptor(tdb_tensor *tensor, const tdb_descriptor *next, bool is_another)
{
    const tdb_schema *was = &tensor->now.stored.schema;
    if (is_another)
        tensor->moved_from = NULL;
    if (is_another || !tdb_shape_equal(was->rank, was->shape, next->stored.schema.shape))
        note_reformed(tensor);
    tensor->now = *next;
    tdb_tensor_changed(tensor);
}

static tdb_status end_with_descriptor(tdb_txn *txn, const tdb_descriptor *next, tdb_status status)
{
    return tdb_statement_end(txn, status ? status : tdb_descriptor_put(next, txn->records));
}

tdb_status tdb_tensor_update(tdb_tensor *tensor, const tdb_descriptor *next, tdb_status status)
{
    TDB_TRY(end_with_descriptor(tensor->txn, next, status));
    take_descriptor(tensor, next, false);
    return TDB_OK;
}

tdb_status tdb_tensor_replace(tdb_tensor *tensor, const tdb_descriptor *next, tdb_status status)
{
    const bool drops = tensor->now.exists && !tdb_has_inherited(next, tensor);
    if (!status && drops)
        status = tensor->loan ? tdb_loan_leave(tensor)
                              : tdb_records_drop(tensor->txn->records, tensor->now.stored.id);
    TDB_TRY(end_with_descriptor(tensor->txn, next, status));
    if (drops)
        tdb_loan_end(tensor->loan);
    if (tensor->now.exists) {
        tdb_patches_drop(tensor);
        tdb_handles_move(tensor, NULL);
    }
    take_descriptor(tensor, next, true);
    return TDB_OK;
}

static tdb_status free_slot(tdb_txn *txn, const char *name, tdb_tensor **slot)
{
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    TDB_TRY(tdb_tensor_slot(txn, txn->view, name, slot));
    return (*slot)->now.exists ? TDB_FAIL(TDB_EEXIST, "there is already a tensor '%s'", name)
                               : TDB_OK;
}

tdb_status tdb_create(tdb_txn *txn, const char *name, const tdb_schema *schema)
{
    tdb_tensor *slot;
    tdb_descriptor made;
    TDB_TRY(free_slot(txn, name, &slot));
    TDB_TRY(tdb_descriptor_create(slot, schema, &made));
    return tdb_tensor_replace(slot, &made, TDB_OK);
}

tdb_status tdb_describe(tdb_txn *txn, const char *name, tdb_info *info)
{
    tdb_tensor *tensor;
    TDB_TRY(tdb_tensor_find(txn, TDB_READ, name, &tensor));
    TDB_TRY(tdb_patches_flush(tensor));
    const tdb_stored *stored = &tensor->now.stored;
    const tdb_stored_words *words = &tensor->now.words;
    *info = (tdb_info){stored->schema,
                       (uint64_t)stored->blocks,
                       (uint64_t)stored->entries,
                       (uint64_t)(stored->bytes + tdb_stored_words_size(words)),
                       (uint32_t)words->count,
                       words->kind};
    return TDB_OK;
}

static tdb_descriptor vacancy(const tdb_tensor *tensor)
{
    return (tdb_descriptor){.stored = {tensor->txn->view, tensor->now.stored.name}};
}

tdb_status tdb_drop(tdb_txn *txn, const char *name)
{
    tdb_tensor *tensor;
    TDB_TRY(tdb_tensor_find(txn, TDB_WRITE, name, &tensor));
    TDB_TRY(tdb_tensor_will_go(tensor));
    tdb_descriptor none = vacancy(tensor);
    return tdb_tensor_replace(tensor, &none, tdb_attributes_move(txn, name, NULL));
}

tdb_status tdb_rename(tdb_txn *txn, const char *name, const char *new_name)
{
    tdb_tensor *from, *to;
    TDB_TRY(tdb_tensor_find(txn, TDB_WRITE, name, &from));
    TDB_TRY(free_slot(txn, new_name, &to));
    TDB_TRY(tdb_patches_flush(from));
    tdb_descriptor moved = from->now, none = vacancy(from);
    moved.stored.name = to->now.stored.name;
    tdb_status status = tdb_attributes_move(txn, name, new_name);
    if (!status)
        status = tdb_descriptor_put(&none, txn->records);
    TDB_TRY(tdb_tensor_replace(to, &moved, status));
    to->moved_from = from->moved_from ? from->moved_from : from->now.stored.name;
    take_descriptor(from, &none, true);
    tdb_handles_move(from, to);
    return TDB_OK;
}

static tdb_status find_with_rank(tdb_txn *txn, const char *name, int rank, tdb_tensor **tensor)
{
    TDB_TRY(tdb_tensor_find(txn, TDB_WRITE, name, tensor));
    int own = (*tensor)->now.stored.schema.rank;
    return own == rank ? TDB_OK : TDB_FAIL(TDB_ESHAPE, "'%s' has %d axes, not %d", name, own, rank);
}

static tdb_status shrink(tdb_stored *tensor, const tdb_schema *old, tdb_job *job)
{
    if (!old->sparse)
        return tdb_dense_shrink(tensor, job);
    const tdb_schema smaller = tensor->schema;
    tdb_region kept;
    tdb_region_whole(&kept, smaller.rank, smaller.shape);
    tensor->schema = *old; /* which its pages are checked against as they are read */
    tdb_status status = tdb_sparse_write(
        tensor, job, (tdb_clearing){tdb_cells(kept.rank, kept.count) ? &kept : NULL, true}, NULL);
    tensor->schema = smaller;
    return status;
}

tdb_status tdb_resize(tdb_txn *txn, const char *name, int rank, const int64_t *shape)
{
    tdb_tensor *tensor;
    TDB_TRY(find_with_rank(txn, name, rank, &tensor));
    bool shrinks = false;
    for (int axis = 0; axis < rank; axis++)
        shrinks |= shape[axis] < tensor->now.stored.schema.shape[axis];
    TDB_TRY(shrinks ? tdb_patches_flush(tensor) : tdb_tensor_will_change(tensor));
    tdb_descriptor next;
    TDB_TRY(tdb_tensor_reshape(tensor, shape, &next));
    return tdb_tensor_update(tensor, &next,
                             shrinks ? shrink(&next.stored, &tensor->now.stored.schema, &txn->job)
                                     : TDB_OK);
}

tdb_status tdb_dims_copy(tdb_txn *txn, int rank, const char *const *dims, const char **copies)
{
    for (int axis = 0; axis < rank; axis++) {
        copies[axis] = NULL;
        if (!dims[axis])
            continue;
        TDB_TRY(tdb_name_check(dims[axis], TDB_MAX_NAME, "a dimension's name"));
        if (!(copies[axis] = tdb_arena_text(&txn->arena, dims[axis], strlen(dims[axis]))))
            return TDB_ENOMEM;
    }
    return TDB_OK;
}

tdb_status tdb_set_dims(tdb_txn *txn, const char *name, int rank, const char *const *dims)
{
    tdb_tensor *tensor;
    TDB_TRY(find_with_rank(txn, name, rank, &tensor));
    TDB_TRY(tdb_tensor_will_be_described(tensor));
    tdb_descriptor next = tensor->now;
    TDB_TRY(tdb_dims_copy(txn, rank, dims, next.dims));
    TDB_TRY(tdb_statement_end(txn, tdb_descriptor_put(&next, txn->records)));
    note_reformed(tensor);
    tensor->moved_from = NULL;
    tensor->now = next;
    return TDB_OK;
}
