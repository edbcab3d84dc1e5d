/* Storing values as new tensors. */
#include "exec/exec.h"
#include "exec/text.h"
#include "exec/write/coordinates.h"
#include "exec/write/ranges.h"
#include "exec/write/write.h"
#include "expr/times.h"
#include "txn/scales.h"

/* A coordinate stays one at any length, so that the commit rule sees it. */
static void name_axes(tdb_descriptor *made, const tdb_descriptor *old, const tdb_new_tensor *asked)
{
    const tdb_schema *was = &old->stored.schema;
    const tdb_expr *x = asked->value;
    bool same_axes =
        old->exists && was->rank == x->rank &&
        (tdb_shape_equal(x->rank, was->shape, x->shape) || tdb_is_named_coordinate(old));
    for (int axis = 0; axis < x->rank; axis++)
        if (!tdb_has_axis(asked->unnamed, axis))
            made->dims[axis] = x->dims[axis] ? x->dims[axis] : same_axes ? old->dims[axis] : NULL;
}

/* A dense tensor's fill marks its missing cells, so it outlives new values of the same kind. */
static tdb_scalar inherited_fill(const tdb_descriptor *old, tdb_dtype dtype)
{
    const tdb_schema *was = &old->stored.schema;
    if (!old->exists || was->sparse)
        return (tdb_scalar){{0}};
    bool floats =
        tdb_dtype_kind(was->dtype) == TDB_KIND_FLOAT && tdb_dtype_kind(dtype) == TDB_KIND_FLOAT;
    return was->dtype == dtype || floats ? tdb_scalar_cast(dtype, was->dtype, &was->fill)
                                         : (tdb_scalar){{0}};
}

typedef struct new_tensor {
    tdb_descriptor descriptor;
    tdb_region whole;
} new_tensor;

/* Stored text has just the words that it needs, and only missing cells can be left out of it. */
static tdb_status prepare_text(tdb_expr **x)
{
    int32_t fill = TDB_MISSING_TEXT;
    if (!(*x)->words)
        return TDB_OK;
    if ((*x)->fill)
        TDB_TRY(tdb_read(tdb_text_codes((*x)->fill), &fill, sizeof fill));
    return tdb_expr_status(*x = tdb_text_trim(fill == TDB_MISSING_TEXT ? *x : tdb_todense(*x)));
}

static tdb_status describe_store(const tdb_new_tensor *asked, bool rechunks, new_tensor *made,
                                 tdb_write *write)
{
    tdb_expr *x = asked->value;
    const int64_t *chunks = asked->chunks;
    tdb_tensor *slot;
    TDB_TRY(tdb_tensor_slot(x->txn, x->txn->view, asked->name, &slot));
    TDB_TRY(prepare_text(&x));
    tdb_schema schema = {x->dtype, x->rank, .sparse = x->fill != NULL,
                         .tolerance = asked->tolerance};
    if (x->words)
        schema.fill.i32 = TDB_MISSING_TEXT;
    else if (x->fill)
        TDB_TRY(tdb_read(x->fill, &schema.fill, tdb_dtype_size(x->dtype)));
    else
        schema.fill = inherited_fill(&slot->now, x->dtype);
    for (int axis = 0; axis < x->rank; axis++) {
        schema.shape[axis] = x->shape[axis];
        schema.chunks[axis] = chunks ? chunks[axis] : 0;
    }
    TDB_TRY(tdb_descriptor_create(slot, &schema, &made->descriptor));
    TDB_TRY(tdb_expr_check(x));
    TDB_TRY(tdb_scales_follow(&made->descriptor.stored, x));
    if (made->descriptor.stored.scaled)
        tdb_descriptor_expect_scales(&made->descriptor);
    if (!rechunks)
        tdb_chunks_inherit(&made->descriptor, &slot->now);
    name_axes(&made->descriptor, &slot->now, asked);
    tdb_region_whole(&made->whole, x->rank, x->shape);
    /* A constant that is the fill needs no block, however large it is. */
    const tdb_expr *base = tdb_view_base(x);
    const bool all_fill = base->kind == TDB_NODE_CONSTANT &&
                          !memcmp(base->value.bytes, schema.fill.bytes, sizeof schema.fill);
    /* Rechunking also rids it of what trims have left in its chunks and words. */
    if (!all_fill && !(rechunks && tdb_is_trimmed(&slot->now.stored)))
        TDB_TRY(tdb_records_inherit(&made->descriptor, slot, false));
    if (x->words && tdb_has_inherited(&made->descriptor, slot))
        TDB_TRY(tdb_expr_status(x = tdb_text_numbered_as(x, slot)));
    *write = (tdb_write){slot,
                         &made->descriptor,
                         &made->whole,
                         all_fill ? NULL : tdb_cells_of(x),
                         x->words ? &x->words->words : NULL,
                         .replaces = true};
    made->descriptor.words.kind = tdb_expr_text_kind(x);
    return all_fill ? TDB_OK : tdb_expr_status(write->values);
}

static tdb_status write_statement(const tdb_new_tensors *statement, bool rechunks)
{
    const size_t count = statement->count;
    new_tensor *made = tdb_alloc(count * sizeof *made);
    tdb_write *writes = tdb_alloc(count * sizeof *writes);
    tdb_status status = made && writes ? TDB_OK : TDB_ENOMEM;
    for (size_t i = 0; i < count && !status; i++)
        status = describe_store(&statement->items[i], rechunks, &made[i], &writes[i]);
    if (!status)
        status = tdb_run_writes(count, writes);
    tdb_free(made);
    tdb_free(writes);
    return status;
}

static tdb_status gather_statement(size_t count, const char *const *names, tdb_expr *const *values,
                                   const tdb_store_options *options, tdb_new_tensors *statement)
{
    tdb_txn *txn = values[0]->txn;
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    for (size_t i = 0; i < count; i++) {
        tdb_tensor *slot;
        TDB_TRY(tdb_tensor_slot(txn, txn->view, names[i], &slot));
        const tdb_new_tensor asked = {slot->now.stored.name, values[i], options->chunks,
                                      options->tolerance};
        for (size_t earlier = 0; earlier < i; earlier++)
            if (statement->items[earlier].name == asked.name)
                return TDB_FAIL(TDB_EINVAL, "the name '%s' is given twice", names[i]);
        if (!TDB_LIST_PUSH(statement, asked))
            return TDB_ENOMEM;
    }
    return tdb_coordinates_bring(txn, statement);
}

/* Numbers are times only with these attributes, so a tensor takes them from such a value. They are
 * read before the statement, which may replace the tensor that has them. */
static const char *const time_keys[] = {"units", "calendar"};

typedef struct time_attributes {
    tdb_text json[TDB_COUNT_OF(time_keys)]; /* empty if absent */
} time_attributes;

static tdb_status read_time_attributes(const tdb_expr *x, time_attributes *found)
{
    bool timed;
    TDB_TRY(tdb_expr_timed(x, &timed));
    if (timed && !x->origin) {
        const tdb_time_units elapsed = {.unit = x->elapsed_unit};
        tdb_text_format(found->json, "\"%s\"", tdb_time_units_format(&elapsed).text);
        return found->json->failed ? TDB_ENOMEM : TDB_OK;
    }
    for (size_t k = 0; timed && k < TDB_COUNT_OF(time_keys); k++) {
        const tdb_stored *stored = &x->origin->tensor->now.stored;
        tdb_dtype unused;
        const tdb_status status = tdb_attribute_read_in(x->txn, stored->view, stored->name,
                                                        time_keys[k], &found->json[k], &unused);
        TDB_TRY(status == TDB_ENOTFOUND ? TDB_OK : status);
    }
    return TDB_OK;
}

static tdb_status give_time_attributes(tdb_txn *txn, const char *name, const time_attributes *found)
{
    for (size_t k = 0; found->json[0].chars.items && k < TDB_COUNT_OF(time_keys); k++) {
        const tdb_status status = tdb_attr_set(txn, name, time_keys[k], found->json[k].chars.items);
        TDB_TRY(status == TDB_ENOTFOUND ? TDB_OK : status);
    }
    return TDB_OK;
}

/* What a tensor's attributes are to follow, found before the statement. */
typedef struct describing {
    tdb_tensor *tensor;
    time_attributes times;
    tdb_ranges ranges;
} describing;

static tdb_status prepare_attributes(const char *name, const tdb_expr *x, describing *d)
{
    TDB_TRY(tdb_tensor_slot(x->txn, x->txn->view, name, &d->tensor));
    TDB_TRY(tdb_ranges_survey(d->tensor, &d->ranges));
    return read_time_attributes(x, &d->times);
}

static tdb_status update_attributes(const describing *d)
{
    TDB_TRY(tdb_ranges_drop_outdated(d->tensor, &d->ranges));
    return give_time_attributes(d->tensor->txn, d->tensor->now.stored.name, &d->times);
}

static const tdb_store_options defaults;

static tdb_status store_all(size_t count, const char *const *names, tdb_expr *const *values,
                            const tdb_store_options *options)
{
    tdb_txn *txn = values[0]->txn;
    tdb_new_tensors statement = {0};
    describing *each = tdb_alloc_zero(count * sizeof *each);
    tdb_status status =
        each ? gather_statement(count, names, values, options, &statement) : TDB_ENOMEM;
    for (size_t i = 0; i < count && !status; i++)
        status = prepare_attributes(names[i], values[i], &each[i]);
    if (!status && !(status = write_statement(&statement, false)))
        status = tdb_txn_poison(txn, tdb_coordinates_describe(txn, &statement));
    for (size_t i = 0; i < count && !status; i++)
        status = tdb_txn_poison(txn, update_attributes(&each[i]));
    for (size_t i = 0; each && i < count; i++)
        for (size_t k = 0; k < TDB_COUNT_OF(time_keys); k++)
            tdb_text_free(&each[i].times.json[k]);
    tdb_free(each);
    tdb_free(statement.items);
    return status;
}

tdb_status tdb_store_with(const char *name, tdb_expr *x, const tdb_store_options *options)
{
    TDB_TRY(tdb_expr_status(x));
    TDB_RETURN_REWOUND(x->txn, store_all(1, &name, &x, options ? options : &defaults));
}

tdb_status tdb_store(const char *name, tdb_expr *x, const int64_t *chunks)
{
    return tdb_store_with(name, x, &(tdb_store_options){chunks});
}

tdb_status tdb_store_many(size_t count, const char *const *names, tdb_expr *const *values)
{
    if (!count)
        return TDB_OK;
    TDB_TRY(tdb_check_results(count, values));
    TDB_RETURN_REWOUND(values[0]->txn, store_all(count, names, values, &defaults));
}

tdb_status tdb_store_again(tdb_tensor *tensor, const int64_t *chunks)
{
    tdb_handle *handles = tensor->handles; /* to them it stays the same tensor */
    tensor->handles = NULL;
    const char *const moved_from = tensor->moved_from;
    tdb_new_tensor same = {tensor->now.stored.name, tdb_bare_node(tensor), chunks,
                           tensor->now.stored.schema.tolerance};
    tdb_status status = tdb_expr_status(same.value);
    if (!status)
        status = write_statement(&(tdb_new_tensors){&same, 1}, true);
    tensor->moved_from = moved_from;
    tensor->handles = handles;
    return status;
}

static tdb_status rechunk(tdb_tensor *tensor, int rank, const int64_t *chunks)
{
    const tdb_stored *stored = &tensor->now.stored;
    if (stored->schema.sparse)
        return TDB_FAIL(TDB_EINVAL, "'%s' is sparse, so it has no chunks", stored->name);
    if (chunks && rank != stored->schema.rank)
        return TDB_FAIL(TDB_ESHAPE, "'%s' has %d axes, so chunks %s do not fit it", stored->name,
                        stored->schema.rank, tdb_shape_format(rank, chunks).text);
    return tdb_store_again(tensor, chunks);
}

tdb_status tdb_rechunk(tdb_txn *txn, const char *name, int rank, const int64_t *chunks)
{
    tdb_tensor *tensor;
    TDB_TRY(tdb_tensor_find(txn, TDB_WRITE, name, &tensor));
    TDB_RETURN_REWOUND(txn, rechunk(tensor, rank, chunks));
}
