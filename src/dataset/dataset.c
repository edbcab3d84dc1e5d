/* The calls that describe a dataset, and the stages that its writing goes through. */
#include "dataset/dataset.h"

#include <stdio.h>

#include "exec/exec.h"
#include "txn/parcels.h"

const char *tdb_dataset_text(tdb_dataset *dataset, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = tdb_arena_alloc(&dataset->arena, size);
    va_start(args, format);
    if (text)
        vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

tdb_expr *tdb_nameless(tdb_expr *x)
{
    TDB_PASS(x);
    for (int axis = 0; axis < x->rank; axis++)
        if (x->dims[axis])
            return tdb_with_dims(x, x->rank, (const char *[TDB_MAX_RANK]){0});
    return x;
}

tdb_status tdb_dataset_hold(tdb_dataset *dataset, tdb_expr **x)
{
    TDB_TRY(tdb_expr_status(*x = tdb_nameless(*x)));
    if (!TDB_LIST_PUSH(&dataset->held, *x))
        return TDB_ENOMEM;
    tdb_retain(*x);
    return TDB_OK;
}

tdb_status tdb_dataset_skip(tdb_dataset *dataset, const char *format, ...)
{
    char what[TDB_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    if (!dataset->options.skipped)
        return TDB_FAIL(TDB_ETYPE, "%s, so it cannot be stored", what);
    tdb_error note; /* worded as a message is, with its control characters spelled out */
    tdb_error_save(&note, tdb_fail(TDB_ETYPE, "%s", what));
    return tdb_emit(dataset->options.skipped, dataset->options.context, note.message);
}

/* What AnnData holds about the genes of one sample need not be true of the next. */
tdb_status tdb_var_outcome(tdb_dataset *dataset, tdb_var *m, tdb_status status)
{
    if (!status || status == TDB_ECANCELED || status == TDB_EEXIST)
        return status;
    const bool disagrees = status == TDB_EINVAL || status == TDB_ESHAPE || status == TDB_ETYPE;
    if (!disagrees || dataset->stage == TDB_WRITING || !tdb_var_is_paired(m) ||
        !tdb_var_is_annotation(dataset, m, "var/ varm/ varp/ uns/ raw/var/ raw/varm/ "))
        return tdb_error_prefix(status, "'%s': ", m->name);
    m->parts[TDB_INCOMING].value = NULL;
    m->checks = m->writes = false;
    return tdb_dataset_skip(dataset, "'%s' differs from the stored one, which stays", m->name);
}

static tdb_status check_options(const tdb_dataset_options *options)
{
    if ((unsigned)options->if_exists > TDB_IF_EXISTS_ASSIGN ||
        (unsigned)options->join > TDB_JOIN_OUTER)
        return TDB_FAIL(TDB_EINVAL, "if_exists or join has an unknown value");
    if (options->join && options->if_exists != TDB_IF_EXISTS_APPEND)
        return TDB_FAIL(TDB_EINVAL, "a join applies only to an append");
    return tdb_tolerance_check(TDB_FLOAT64, options->tolerance);
}

static bool keep_text(tdb_dataset *dataset, const char **text)
{
    return !*text || (*text = tdb_dataset_text(dataset, "%s", *text));
}

tdb_status tdb_dataset_open(tdb_txn *txn, const tdb_dataset_options *options, tdb_dataset **dataset)
{
    *dataset = NULL;
    options = options ? options : &(tdb_dataset_options){0};
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    TDB_TRY(check_options(options));
    tdb_dataset *made = tdb_alloc(sizeof *made);
    if (!made)
        return TDB_ENOMEM;
    *made = (tdb_dataset){txn, *options, .cells_due = -1};
    const char *group = options->group ? options->group : "";
    const bool closed = !*group || group[strlen(group) - 1] == '/';
    group = made->options.group = tdb_dataset_text(made, "%s%s", group, closed ? "" : "/");
    tdb_status status = group && keep_text(made, &made->options.along) ? TDB_OK : TDB_ENOMEM;
    if (!status && *group)
        status = tdb_name_check(group, TDB_MAX_NAME, "a group's name");
    if (status)
        tdb_dataset_close(made);
    else
        *dataset = made;
    return status;
}

static tdb_status check_describing(const tdb_dataset *dataset)
{
    return dataset->stage == TDB_DESCRIBING
               ? tdb_txn_check(dataset->txn, TDB_WRITE)
               : TDB_FAIL(TDB_EMISUSE, "the dataset is being written, or has been");
}

tdb_status tdb_dataset_describe(tdb_dataset *dataset, const char *name, tdb_expr *value,
                                const char *const *dims, tdb_var **member)
{
    tdb_tensor *slot;
    TDB_TRY(check_describing(dataset));
    TDB_TRY(tdb_expr_check(value));
    if (value->txn != dataset->txn)
        return TDB_FAIL(TDB_EMISUSE, "'%s' belongs to another transaction than its dataset", name);
    TDB_TRY(tdb_tensor_slot(dataset->txn, dataset->txn->view, name, &slot));
    if (tdb_var_find(dataset, name))
        return TDB_FAIL(TDB_EEXIST, "the name '%s' is given twice", name);
    const char **names = tdb_arena_alloc(&dataset->arena, (size_t)value->rank * sizeof *names + 1);
    if (!names)
        return TDB_ENOMEM;
    for (int axis = 0; axis < value->rank; axis++) {
        if ((names[axis] = dims[axis]))
            TDB_TRY(tdb_name_check(dims[axis], TDB_MAX_NAME, "a dimension's name"));
        if (!keep_text(dataset, &names[axis]))
            return TDB_ENOMEM;
    }
    value = value->follows_writes ? tdb_fix(value) : value;
    TDB_TRY(tdb_dataset_hold(dataset, &value));
    TDB_TRY(tdb_var_add(dataset, name, member));
    (*member)->given = true;
    (*member)->parts[TDB_INCOMING].value = value;
    (*member)->parts[TDB_INCOMING].dims = names;
    return TDB_OK;
}

/* An expression with the dtype, shape and layout of values that are still to come. */
static tdb_expr *stand_in(tdb_txn *txn, const tdb_schema *schema)
{
    TDB_BUILD(txn, tdb_shape_check(schema->rank, schema->shape));
    tdb_expr *fill = schema->dtype == TDB_STR ? tdb_text_constant(txn, NULL)
                                              : tdb_constant(txn, schema->dtype, &schema->fill);
    tdb_expr *x = tdb_broadcast_to(fill, schema->rank, schema->shape);
    return schema->sparse && schema->rank ? tdb_tosparse(x, fill) : x;
}

static tdb_status add(tdb_dataset *dataset, const tdb_variable *variable)
{
    const tdb_schema *schema = variable->schema;
    if (!variable->name || !(variable->value || schema))
        return TDB_FAIL(TDB_EINVAL, "a variable needs a name, and a value or a schema");
    tdb_expr *value = variable->value ? variable->value : stand_in(dataset->txn, schema);
    const char *name = tdb_dataset_text(dataset, "%s%s", dataset->options.group, variable->name);
    const char *units = variable->time_units;
    tdb_var *m;
    TDB_TRY(tdb_expr_status(value));
    if (schema && (schema->dtype != value->dtype || schema->rank != value->rank))
        return TDB_FAIL(TDB_EINVAL, "the schema of '%s' is not that of its value", variable->name);
    if (!name || !keep_text(dataset, &units) ||
        (schema && !(schema = tdb_arena_copy(&dataset->arena, schema, sizeof *schema))))
        return TDB_ENOMEM;
    TDB_TRY(tdb_dataset_describe(dataset, name, value,
                                 variable->dims ? variable->dims : value->dims, &m));
    m->awaited = !variable->value;
    m->wanted_units = units;
    m->tolerance = schema ? schema->tolerance : 0;
    m->packing = (tdb_scale){variable->scale_factor, variable->add_offset};
    if (variable->value && !variable->dims && dataset->options.if_exists != TDB_IF_EXISTS_ASSIGN)
        TDB_TRY(tdb_expr_status(m->labelled =
                                    tdb_retain(value->follows_writes ? tdb_fix(value) : value)));
    m->chunks = schema && !tdb_shape_equal(schema->rank, schema->chunks, (int64_t[TDB_MAX_RANK]){0})
                    ? schema->chunks
                    : NULL;
    if (schema && (dataset->options.if_exists == TDB_IF_EXISTS_ASSIGN ||
                   memcmp(schema->fill.bytes, (tdb_scalar){{0}}.bytes, sizeof schema->fill) != 0))
        m->fill = &schema->fill;
    return TDB_OK;
}

tdb_status tdb_dataset_add(tdb_dataset *dataset, const tdb_variable *variable)
{
    TDB_RETURN_REWOUND(dataset->txn, add(dataset, variable));
}

tdb_status tdb_dataset_annotate(tdb_dataset *dataset, const char *owner,
                                const tdb_attributes *attributes)
{
    return TDB_LIST_PUSH(&dataset->groups, ((tdb_group_attributes){owner, *attributes}))
               ? TDB_OK
               : TDB_ENOMEM;
}

static tdb_status attributes_of(tdb_dataset *dataset, const char *owner, tdb_attributes **list)
{
    const char *name = tdb_dataset_text(dataset, "%s%s", dataset->options.group, owner);
    if (!name)
        return TDB_ENOMEM;
    if (*name && name[strlen(name) - 1] != '/') {
        tdb_var *m = tdb_var_find(dataset, name);
        *list = m ? &m->parts[TDB_INCOMING].attributes : NULL;
        return m ? TDB_OK : TDB_FAIL(TDB_ENOTFOUND, "the dataset has no variable '%s'", owner);
    }
    const size_t count = dataset->groups.count;
    if (!count || strcmp(dataset->groups.items[count - 1].owner, name) != 0)
        TDB_TRY(tdb_dataset_annotate(dataset, name, &(tdb_attributes){&dataset->arena}));
    *list = &dataset->groups.items[dataset->groups.count - 1].attributes;
    return TDB_OK;
}

tdb_status tdb_dataset_attr(tdb_dataset *dataset, const char *owner, const char *key,
                            const char *json, tdb_dtype dtype)
{
    tdb_attributes *list;
    TDB_TRY(check_describing(dataset));
    if (!key)
        return attributes_of(dataset, owner, &list);
    TDB_TRY(tdb_attribute_check(key, json, dtype));
    TDB_TRY(attributes_of(dataset, owner, &list));
    tdb_attributes_remove(list, key);
    TDB_TRY(tdb_attributes_add_json(list, key, json, dtype));
    return (list->last->json = tdb_dataset_text(dataset, "%s", json)) ? TDB_OK : TDB_ENOMEM;
}

/* Take back what can be, and otherwise leave the transaction able only to abort. */
static tdb_status give_up(tdb_dataset *dataset, tdb_status status)
{
    dataset->stage = TDB_ENDED;
    if (dataset->touched)
        return tdb_txn_poison(dataset->txn, status);
    TDB_QUIETLY(tdb_results_discard(dataset));
    return status;
}

static tdb_status await(tdb_dataset *dataset, const tdb_var *m)
{
    const tdb_expr *x = m->parts[TDB_INCOMING].value;
    tdb_tensor *tensor;
    TDB_TRY(tdb_tensor_find(dataset->txn, TDB_WRITE, m->target ? m->target : m->name, &tensor));
    const tdb_schema *schema = &tensor->now.stored.schema;
    dataset->wanted = (tdb_awaited){m->name + strlen(dataset->options.group)};
    for (int axis = 0; axis < m->rank; axis++)
        if (m->axes[axis].source >= 0)
            dataset->wanted.chunks[m->axes[axis].source] = tdb_max(schema->chunks[axis], 1);
    if (dataset->stage == TDB_WRITING && tdb_block_form(m, &tensor->now.stored, &dataset->form))
        dataset->wanted.form = &dataset->form;
    dataset->cells_due = tdb_expr_cells(x);
    return TDB_OK;
}

static tdb_status visit(tdb_dataset *dataset, tdb_var *m)
{
    bool done = !m->checks;
    if (dataset->stage == TDB_WRITING)
        TDB_TRY(tdb_result_prepare(dataset, m, &done));
    if (done || !tdb_expr_cells(m->parts[TDB_INCOMING].value))
        return TDB_OK;
    return m->awaited ? await(dataset, m) : tdb_slabs_take(dataset, m);
}

static tdb_status keep_times_in_order(tdb_dataset *dataset)
{
    tdb_timelines own = {0};
    return dataset->timelines
               ? tdb_timelines_note(dataset->timelines, dataset)
               : tdb_timelines_end(&own, dataset->txn, tdb_timelines_note(&own, dataset));
}

static tdb_status advance(tdb_dataset *dataset)
{
    if (dataset->stage == TDB_DESCRIBING) {
        TDB_TRY(tdb_dataset_plan(dataset));
        TDB_TRY(tdb_results_begin(dataset));
        dataset->stage = TDB_CHECKING;
    }
    if (dataset->cells_due > 0)
        return TDB_FAIL(TDB_EMISUSE, "the blocks of '%s' left out some of its cells",
                        dataset->wanted.name);
    dataset->cells_due = -1;
    for (; dataset->stage != TDB_ENDED; dataset->stage++, dataset->next = 0)
        while (dataset->next < dataset->members.count) {
            tdb_var *m = dataset->members.items[dataset->next++];
            const size_t mark = tdb_mark(dataset->txn);
            const tdb_status status = visit(dataset, m);
            tdb_rewind(dataset->txn, mark);
            TDB_TRY(tdb_var_outcome(dataset, m, status));
            if (dataset->cells_due >= 0)
                return TDB_OK;
        }
    tdb_var *m;
    TDB_EACH (m, dataset->members)
        TDB_TRY(tdb_var_outcome(dataset, m, tdb_result_finish(dataset, m)));
    TDB_TRY(tdb_results_install(dataset));
    return keep_times_in_order(dataset);
}

tdb_status tdb_dataset_write(tdb_dataset *dataset, const tdb_awaited **awaited)
{
    if (awaited)
        *awaited = NULL;
    TDB_TRY(tdb_txn_check(dataset->txn, TDB_WRITE));
    if (dataset->stage == TDB_ENDED)
        return TDB_FAIL(TDB_EMISUSE, "the dataset has been written, or has failed");
    const size_t mark = tdb_mark(dataset->txn);
    tdb_status status = advance(dataset);
    tdb_rewind(dataset->txn, mark);
    if (status)
        return give_up(dataset, status);
    if (dataset->cells_due < 0)
        return TDB_OK;
    if (!awaited)
        return give_up(dataset, tdb_fail(TDB_EMISUSE, "'%s' has no value", dataset->wanted.name));
    *awaited = &dataset->wanted;
    return TDB_OK;
}

static tdb_status count_block(tdb_dataset *dataset, const tdb_var *m, const int64_t *start,
                              int rank, const int64_t *shape)
{
    const tdb_expr *whole = m->parts[TDB_INCOMING].value;
    bool inside = rank == whole->rank && tdb_cells(rank, shape) <= dataset->cells_due;
    for (int axis = 0; inside && axis < rank; axis++)
        inside = start[axis] >= 0 && start[axis] <= whole->shape[axis] - shape[axis];
    if (!inside)
        return TDB_FAIL(TDB_EMISUSE, "a block lies outside it, or over an earlier one");
    dataset->cells_due -= tdb_cells(rank, shape);
    return TDB_OK;
}

static tdb_status put(tdb_dataset *dataset, tdb_var *m, const int64_t *start, tdb_expr *block)
{
    const tdb_expr *whole = m->parts[TDB_INCOMING].value;
    TDB_TRY(tdb_expr_check(block));
    if (!whole) /* it has been left out since its first block */
        return TDB_OK;
    if (block->txn != dataset->txn)
        return TDB_FAIL(TDB_EMISUSE, "a block belongs to another transaction than its dataset");
    TDB_TRY(count_block(dataset, m, start, block->rank, block->shape));
    if (!tdb_expr_cells(block))
        return TDB_OK;
    return tdb_block_take(dataset, m, start, tdb_nameless(tdb_convert(block, whole->dtype)));
}

tdb_status tdb_dataset_put(tdb_dataset *dataset, const int64_t *start, tdb_expr *block)
{
    if (dataset->stage == TDB_ENDED || dataset->cells_due < 0)
        return TDB_FAIL(TDB_EMISUSE, "the dataset awaits no blocks");
    tdb_var *m = dataset->members.items[dataset->next - 1];
    const size_t mark = tdb_mark(dataset->txn);
    tdb_status status = tdb_var_outcome(dataset, m, put(dataset, m, start, block));
    tdb_rewind(dataset->txn, mark);
    if (!tdb_var_has(m, TDB_INCOMING))
        dataset->cells_due = 0;
    return status ? give_up(dataset, status) : TDB_OK;
}

static tdb_status put_parcel(tdb_dataset *dataset, tdb_var *m, const int64_t *start,
                             tdb_bytes bytes)
{
    tdb_tensor *target;
    tdb_parcel parcel;
    TDB_TRY(tdb_tensor_find(dataset->txn, TDB_WRITE, m->target, &target));
    TDB_TRY(tdb_parcel_open(bytes, &target->now.stored, dataset->form.corner, start, &parcel));
    TDB_TRY(count_block(dataset, m, start, m->rank, parcel.region.count));
    dataset->touched |= m->target == m->name && m->exists;
    return tdb_tensor_take_parcel(target, &parcel);
}

tdb_status tdb_dataset_put_parcel(tdb_dataset *dataset, const int64_t *start, const void *parcel,
                                  size_t size)
{
    if (dataset->stage == TDB_ENDED || dataset->cells_due < 0 || !dataset->wanted.form)
        return TDB_FAIL(TDB_EMISUSE, "the dataset awaits no parcels");
    tdb_var *m = dataset->members.items[dataset->next - 1];
    const tdb_status status = put_parcel(dataset, m, start, (tdb_bytes){parcel, size});
    return status ? give_up(dataset, tdb_var_outcome(dataset, m, status)) : TDB_OK;
}

void tdb_dataset_close(tdb_dataset *dataset)
{
    if (!dataset)
        return;
    if (dataset->stage == TDB_WRITING)
        TDB_QUIETLY(give_up(dataset, tdb_fail(TDB_ECANCELED, "a dataset was left half written")));
    for (size_t i = 0; i < dataset->members.count; i++)
        tdb_release(dataset->members.items[i]->labelled);
    for (size_t i = 0; i < dataset->held.count; i++)
        tdb_release(dataset->held.items[i]);
    tdb_free(dataset->held.items);
    tdb_free(dataset->members.items);
    tdb_free(dataset->dimensions.items);
    tdb_free(dataset->groups.items);
    tdb_table_free(&dataset->members_by_name);
    tdb_table_free(&dataset->dimensions_by_path);
    tdb_arena_free(&dataset->arena);
    tdb_free(dataset);
}
