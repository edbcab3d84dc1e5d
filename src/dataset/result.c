/* The tensor that each member becomes: made, grown or rewritten, and in the end given its name. */
#include <math.h>

#include "dataset/dataset.h"
#include "dataset/packing.h"
#include "exec/write/ranges.h"
#include "kernel/kernel.h"
#include "txn/scales.h"

int64_t tdb_result_offset(const tdb_var *m, int axis)
{
    const tdb_dimension *d = m->axes[axis].dimension;
    return d ? tdb_max(d->lengths[TDB_STORED], 0) : tdb_part_length(m, TDB_STORED, axis);
}

static void result_shape(const tdb_var *m, int64_t *shape)
{
    for (int axis = 0; axis < m->rank; axis++) {
        const tdb_dimension *d = m->axes[axis].dimension;
        if (m->axes[axis].grows)
            shape[axis] =
                tdb_plus(tdb_result_offset(m, axis),
                         d ? d->lengths[TDB_INCOMING] : tdb_part_length(m, TDB_INCOMING, axis));
        else if (d && d->labels && tdb_var_is_paired(d->labels))
            shape[axis] = d->length;
        else
            shape[axis] =
                tdb_part_length(m, tdb_var_has(m, TDB_STORED) ? TDB_STORED : TDB_INCOMING, axis);
    }
}

static bool is_recoded(const tdb_var *m)
{
    const tdb_part *stored = &m->parts[TDB_STORED];
    return m->old_text || stored->unpacks || stored->conversion || stored->value->dtype != m->dtype;
}

/* What cells read as that nobody has written, such as those that a later resize adds. */
static tdb_status choose_fill(const tdb_var *m, const tdb_schema *old, tdb_schema *schema)
{
    const tdb_side side = old ? TDB_STORED : TDB_INCOMING;
    const tdb_part *part = &m->parts[side];
    const size_t size = tdb_dtype_size(m->dtype);
    if (m->dtype == TDB_STR)
        return TDB_OK;
    if (schema->sparse)
        return tdb_read(tdb_part_convert(m, side, tdb_expr_fill(part->value)), &schema->fill, size);
    if (m->fill) {
        schema->fill = *m->fill;
        return TDB_OK;
    }
    if (m->written.blank && !m->has_gaps)
        return tdb_blank_value(m, &schema->fill);
    if (!part->unpacks && tdb_masked_value(m->dtype, &part->attributes, &schema->fill))
        return TDB_OK;
    if (m->has_gaps || part->unpacks || tdb_part_has_names(part) ||
        tdb_was_masked(&part->attributes))
        tdb_missing_value(m, &schema->fill);
    return TDB_OK;
}

static tdb_status name_target(tdb_dataset *dataset, const tdb_var *m, const char **name)
{
    bool taken = m->exists;
    *name = m->name;
    for (size_t number = dataset->next; taken; number += dataset->members.count) {
        if (!(*name = tdb_dataset_text(dataset, ".draft-%zu", number)))
            return TDB_ENOMEM;
        TDB_TRY(tdb_exists(dataset->txn, *name, &taken));
        taken |= tdb_var_find(dataset, *name) != NULL;
    }
    return TDB_OK;
}

static bool is_replacement(const tdb_var *m)
{
    return m->exists && !tdb_var_has(m, TDB_STORED);
}

tdb_status tdb_results_begin(tdb_dataset *dataset)
{
    const tdb_var *m;
    TDB_EACH (m, dataset->members) {
        tdb_tensor *old;
        if (!is_replacement(m))
            continue;
        TDB_TRY(tdb_tensor_find(dataset->txn, TDB_WRITE, m->name, &old));
        TDB_TRY(tdb_dataset_hold(dataset, &(tdb_expr *){tdb_fix(tdb_bare_node(old))}));
    }
    return TDB_OK;
}

/* Have the target start as the tensor that it replaces, so that they share what stays. */
static tdb_status borrow(tdb_dataset *dataset, tdb_var *m, tdb_tensor **draft)
{
    const char *name;
    tdb_tensor *old;
    TDB_TRY(name_target(dataset, m, &name));
    TDB_TRY(tdb_tensor_find(dataset->txn, TDB_WRITE, m->name, &old));
    TDB_TRY(tdb_loan_begin(old, name, draft));
    m->target = name;
    return TDB_OK;
}

/* Blocks that are written over old ones leave their words behind, and the entries of any part that
 * the file never wrote. So such a replacement is put together on its own, and then stored whole. */
static bool is_assembled_apart(const tdb_var *m)
{
    return m->dtype == TDB_STR || (m->written.blank && m->parts[TDB_INCOMING].value->fill);
}

/* Tell a new tensor of the scales of all that it will hold, while its chunks can still change. */
static tdb_status expect_scales(tdb_dataset *dataset, const tdb_var *m, tdb_tensor *old)
{
    tdb_tensor *target;
    tdb_region all;
    TDB_TRY(tdb_tensor_find(dataset->txn, TDB_WRITE, m->target, &target));
    if (old) {
        tdb_region_whole(&all, old->now.stored.schema.rank, old->now.stored.schema.shape);
        TDB_TRY(tdb_scales_inherit(&target->now.stored, old, &all));
    }
    TDB_TRY(tdb_scales_announce(m, TDB_STORED, target));
    TDB_TRY(tdb_scales_announce(m, TDB_INCOMING, target));
    if (!target->now.stored.scales)
        return TDB_OK;
    tdb_descriptor next = target->now;
    tdb_descriptor_expect_scales(&next);
    return tdb_tensor_update(target, &next, TDB_OK);
}

/* It starts empty along an axis that grows, so that its chunks are chosen for growing. */
static tdb_status create(tdb_dataset *dataset, tdb_var *m, tdb_tensor *old)
{
    tdb_expr *model = m->parts[old ? TDB_STORED : TDB_INCOMING].value;
    const tdb_schema *was = old ? &old->now.stored.schema : NULL;
    const bool keeps_chunks = old && !old->now.chosen_chunks && !m->old_text;
    tdb_schema schema = {m->dtype, m->rank, .sparse = model->fill != NULL,
                         .tolerance = m->tolerance};
    int64_t shape[TDB_MAX_RANK];
    const char *name;
    result_shape(m, shape);
    for (int axis = 0; axis < m->rank; axis++) {
        const int source = m->axes[axis].source;
        schema.shape[axis] = m->axes[axis].grows ? 0 : shape[axis];
        schema.chunks[axis] = keeps_chunks        ? was->chunks[axis]
                              : old || !m->chunks ? 0
                              : source < 0        ? 1
                                                  : m->chunks[source];
    }
    TDB_TRY(choose_fill(m, was, &schema));
    if (is_replacement(m) && !is_assembled_apart(m)) {
        tdb_tensor *draft;
        TDB_TRY(borrow(dataset, m, &draft));
        TDB_TRY(tdb_recreate(draft, &schema, tdb_slabs_rewriting(m)));
        return expect_scales(dataset, m, NULL);
    }
    TDB_TRY(name_target(dataset, m, &name));
    if (tdb_expr_text_kind(model) == TDB_TEXT_PLAIN) {
        TDB_TRY(tdb_create(dataset->txn, name, &schema));
    } else { /* only storing gives a tensor its categories */
        tdb_expr *none = tdb_narrow(tdb_flatten(model), 0, 0, !m->rank);
        int64_t empty[TDB_MAX_RANK] = {0};
        TDB_TRY(tdb_store(name, tdb_reshape(none, m->rank, empty),
                          schema.chunks[0] ? schema.chunks : NULL));
    }
    m->target = name;
    TDB_TRY(expect_scales(dataset, m, old));
    return m->grows || m->dtype == TDB_STR ? tdb_resize(dataset->txn, name, m->rank, shape)
                                           : TDB_OK;
}

static bool fills_gaps(const tdb_var *m, const tdb_schema *schema)
{
    tdb_scalar missing;
    if (schema->sparse || !tdb_missing_value(m, &missing))
        return true;
    return tdb_is_inexact(m->dtype)
               ? isnan(tdb_scalar_cast(TDB_FLOAT64, m->dtype, &schema->fill).f64)
               : schema->fill.i64 == missing.i64;
}

static bool must_move(const tdb_var *m)
{
    for (int axis = 0; axis < m->rank; axis++)
        if (m->axes[axis].dimension && !tdb_dimension_keeps_stored(m->axes[axis].dimension))
            return true;
    return false;
}

static tdb_status prepare_stored(tdb_dataset *dataset, tdb_var *m)
{
    tdb_expr *stored = m->parts[TDB_STORED].value;
    int64_t shape[TDB_MAX_RANK];
    tdb_tensor *old;
    result_shape(m, shape);
    const bool grows = !tdb_shape_equal(m->rank, shape, stored->shape), moves = must_move(m);
    const bool follows_bounded = m->bounded && m->parts[TDB_STORED].conversion &&
                                 (m->bounded->writes || must_move(m->bounded));
    if (!m->writes && !grows && !moves && !follows_bounded)
        return TDB_OK;
    if (grows && !m->writes && !m->has_gaps) { /* it was left out when it proved to differ */
        m->has_gaps = !moves || tdb_cells(m->rank, shape) > tdb_expr_cells(stored);
        TDB_TRY(tdb_encoding_widen(m));
    }
    TDB_TRY(tdb_tensor_find(dataset->txn, TDB_WRITE, m->name, &old));
    if (moves || is_recoded(m) || (m->has_gaps && !fills_gaps(m, &old->now.stored.schema))) {
        TDB_TRY(create(dataset, m, old));
        return tdb_block_write(m, TDB_STORED, NULL, stored);
    }
    m->target = m->name;
    dataset->touched |= grows;
    return grows ? tdb_resize(dataset->txn, m->name, m->rank, shape) : TDB_OK;
}

/* Whether storing it as it is gives the result. */
static bool is_plain(const tdb_var *m)
{
    const tdb_expr *x = m->parts[TDB_INCOMING].value;
    for (int axis = 0; axis < m->rank; axis++) {
        const tdb_dimension *d = m->axes[axis].dimension;
        if (d && d->labels && tdb_var_is_paired(d->labels))
            return false;
    }
    return !m->awaited && !m->grows && !m->written.blank && (x->fill || x->dtype == TDB_STR);
}

static tdb_status store_whole(tdb_dataset *dataset, tdb_var *m, tdb_expr *x)
{
    tdb_tensor *draft;
    TDB_TRY(m->exists ? borrow(dataset, m, &draft) : TDB_OK);
    const char *name = m->exists ? m->target : m->name;
    TDB_TRY(tdb_store_with(name, x, &(tdb_store_options){m->chunks, m->tolerance}));
    m->target = name;
    return TDB_OK;
}

tdb_status tdb_result_prepare(tdb_dataset *dataset, tdb_var *m, bool *filled)
{
    *filled = !m->writes;
    if (tdb_var_has(m, TDB_STORED))
        return prepare_stored(dataset, m);
    if (!m->writes || !is_plain(m))
        return m->writes ? create(dataset, m, NULL) : TDB_OK;
    *filled = true;
    return store_whole(dataset, m, tdb_part_converted(m, TDB_INCOMING));
}

tdb_status tdb_result_finish(tdb_dataset *dataset, tdb_var *m)
{
    const char *const apart = m->target;
    if (!apart || !is_replacement(m) || is_plain(m) || !is_assembled_apart(m))
        return TDB_OK;
    const tdb_status status = store_whole(dataset, m, tdb_ref(dataset->txn, apart));
    if (m->target != apart && status)
        TDB_QUIETLY(tdb_txn_poison(dataset->txn, tdb_drop(dataset->txn, apart)));
    return status ? status : tdb_txn_poison(dataset->txn, tdb_drop(dataset->txn, apart));
}

void tdb_results_discard(tdb_dataset *dataset)
{
    tdb_var *m;
    TDB_EACH (m, dataset->members)
        if (m->target && (m->target != m->name || !m->exists))
            tdb_txn_poison(dataset->txn, tdb_drop(dataset->txn, m->target));
}

typedef struct clearing {
    tdb_dataset *dataset;
    TDB_LIST(const char *) names;
} clearing;

static bool note_doomed(void *context, const char *name)
{
    clearing *c = context;
    const tdb_var *m;
    if (!tdb_dataset_clears(c->dataset, name) || tdb_var_find(c->dataset, name))
        return true;
    if (!strncmp(name, ".draft-", 7))
        TDB_EACH (m, c->dataset->members)
            if (m->target && !strcmp(m->target, name))
                return true;
    return (name = tdb_dataset_text(c->dataset, "%s", name)) && TDB_LIST_PUSH(&c->names, name);
}

static tdb_status clear_group(tdb_dataset *dataset)
{
    tdb_txn *txn = dataset->txn;
    const char *group = dataset->options.group;
    clearing c = {dataset};
    tdb_status status = tdb_list_group(txn->view, group, strlen(group), note_doomed, &c);
    if (!status)
        status = tdb_group_list(txn, note_doomed, &c);
    if (!status && !*group)
        status = tdb_statement_end(txn, tdb_attributes_move(txn, "", NULL));
    for (size_t i = 0; !status && i < c.names.count; i++) {
        const char *name = c.names.items[i];
        status = name[strlen(name) - 1] == '/'
                     ? tdb_statement_end(txn, tdb_attributes_move(txn, name, NULL))
                     : tdb_drop(txn, name);
    }
    tdb_free(c.names.items);
    return status;
}

static tdb_status install(tdb_dataset *dataset, const tdb_var *m)
{
    tdb_txn *txn = dataset->txn;
    const char *dims[TDB_MAX_RANK];
    bool named = false;
    tdb_tensor *tensor;
    if (m->target != m->name) {
        TDB_TRY(tdb_tensor_find(txn, TDB_WRITE, m->name, &tensor));
        if (tdb_var_has(m, TDB_STORED) || dataset->options.if_exists == TDB_IF_EXISTS_ASSIGN)
            TDB_TRY(tdb_attributes_copy(tensor, m->target));
        /* To its handles, a tensor that was only rewritten stays the same. */
        tdb_handle *handles = tdb_var_has(m, TDB_STORED) ? tensor->handles : NULL;
        tensor->handles = handles ? NULL : tensor->handles;
        tdb_status status = tdb_drop(txn, m->name);
        status = status ? status : tdb_rename(txn, m->target, m->name);
        tensor->handles = handles ? handles : tensor->handles;
        tensor->moved_from = NULL; /* its labels have been checked */
        TDB_TRY(status);
    } else if (m->exists) {
        return TDB_OK;
    }
    for (int axis = 0; axis < m->rank; axis++)
        named |= (dims[axis] = m->axes[axis].name) != NULL;
    return named ? tdb_set_dims(txn, m->name, m->rank, dims) : TDB_OK;
}

/* Assigned values inherit attributes. Those that overwrite bring their own, whose range may mark
 * some of them as missing, but not all. */
static tdb_status install_and_describe(tdb_dataset *dataset, const tdb_var *m)
{
    const tdb_if_exists mode = dataset->options.if_exists;
    const bool replaces = m->target && m->target != m->name &&
                          (mode == TDB_IF_EXISTS_ASSIGN || mode == TDB_IF_EXISTS_OVERWRITE);
    tdb_tensor *tensor = NULL;
    tdb_ranges ranges = {0};
    if (replaces) {
        TDB_TRY(tdb_tensor_find(dataset->txn, TDB_WRITE, m->name, &tensor));
        TDB_TRY(tdb_ranges_survey(tensor, &ranges));
    }
    for (int i = 0; mode == TDB_IF_EXISTS_OVERWRITE && i < TDB_RANGE_COUNT; i++)
        ranges.fits[i] = ranges.fits[i] ? TDB_FITS_SOME : TDB_FITS_NONE;
    TDB_TRY(m->target ? install(dataset, m) : TDB_OK);
    TDB_TRY(tdb_result_describe(dataset, m));
    return replaces ? tdb_ranges_drop_outdated(tensor, &ranges) : TDB_OK;
}

tdb_status tdb_results_install(tdb_dataset *dataset)
{
    const tdb_dataset_options *options = &dataset->options;
    const tdb_var *m;
    dataset->touched = true;
    if (options->if_exists == TDB_IF_EXISTS_CLEAR)
        TDB_TRY(clear_group(dataset));
    TDB_EACH (m, dataset->members) {
        TDB_TRY(install_and_describe(dataset, m));
        const bool matched =
            tdb_var_has(m, TDB_INCOMING) && options->if_exists != TDB_IF_EXISTS_REPLACE;
        if (options->stored && (m->target || matched))
            TDB_TRY(tdb_emit(options->stored, options->context, m->name));
    }
    return tdb_groups_describe(dataset);
}
