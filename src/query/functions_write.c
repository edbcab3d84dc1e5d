/* Functions that change the store, and are statements. */
#include "expr/text.h"
#include "query/function.h"

static tdb_status check_chunks(const tdb_length_list *chunks, int rank, const int64_t *shape)
{
    return !chunks->given || chunks->count == rank
               ? TDB_OK
               : TDB_FAIL(TDB_ESHAPE, "chunks %s do not fit shape %s",
                          tdb_shape_format(chunks->count, chunks->items).text,
                          tdb_shape_format(rank, shape).text);
}

static tdb_status create(tdb_invocation *call)
{
    const char *name = tdb_param_text(call, 0);
    tdb_length_list shape = tdb_param_lengths(call, 1), chunks = tdb_param_lengths(call, 3);
    tdb_dtype dtype = tdb_param_dtype(call, 2);
    tdb_schema schema = {dtype ? dtype : TDB_FLOAT64, shape.count,
                         .sparse = tdb_param_bool(call, 5),
                         .tolerance = tdb_param_tolerance(call, 6)};
    tdb_expr *fill = tdb_convert(tdb_param_fill(call, 4, schema.dtype), schema.dtype);
    TDB_TRY(tdb_invocation_status(call));
    TDB_TRY(check_chunks(&chunks, shape.count, shape.items));
    if (tdb_expr_rank(fill))
        return TDB_FAIL(TDB_ESHAPE, "the fill value must be a single number");
    if (fill->words && !tdb_is_missing_text(fill))
        return TDB_FAIL(TDB_ETYPE, "the fill value of text is the missing one");
    TDB_TRY(tdb_read(tdb_cells_of(fill), &schema.fill, tdb_dtype_size(schema.dtype)));
    memcpy(schema.shape, shape.items, sizeof schema.shape);
    memcpy(schema.chunks, chunks.items, sizeof schema.chunks);
    return tdb_create(call->txn, name, &schema);
}

static tdb_status store(tdb_invocation *call)
{
    const char *name = tdb_param_text(call, 0);
    tdb_expr *x = tdb_param_expr(call, 1);
    const tdb_length_list chunks = tdb_param_lengths(call, 2);
    const tdb_store_options options = {chunks.given ? chunks.items : NULL,
                                       tdb_param_tolerance(call, 3)};
    TDB_TRY(tdb_invocation_status(call));
    TDB_TRY(tdb_expr_status(x));
    TDB_TRY(check_chunks(&chunks, x->rank, x->shape));
    return tdb_store_with(name, x, &options);
}

static tdb_status append(tdb_invocation *call)
{
    const char *name = tdb_param_name(call, 0);
    int axis = tdb_param_axis(call, 2);
    TDB_TRY(tdb_invocation_status(call));
    tdb_expr *target = tdb_ref(call->txn, name);
    TDB_TRY(tdb_expr_status(target));
    return tdb_append(name, tdb_value_expr(call->txn, &call->args[1], target->dtype), axis);
}

static tdb_status resize(tdb_invocation *call)
{
    const char *name = tdb_param_name(call, 0);
    tdb_length_list shape = tdb_param_lengths(call, 1);
    TDB_TRY(tdb_invocation_status(call));
    return tdb_resize(call->txn, name, shape.count, shape.items);
}

static tdb_status trim(tdb_invocation *call)
{
    const char *name = tdb_param_name(call, 0);
    int64_t count = tdb_param_int(call, 1);
    int axis = tdb_param_axis(call, 2);
    TDB_TRY(tdb_invocation_status(call));
    return tdb_trim(call->txn, name, count, axis);
}

static tdb_status rechunk(tdb_invocation *call)
{
    const char *name = tdb_param_name(call, 0);
    tdb_length_list chunks = tdb_param_lengths(call, 1);
    TDB_TRY(tdb_invocation_status(call));
    return tdb_rechunk(call->txn, name, chunks.count, chunks.given ? chunks.items : NULL);
}

static tdb_status rename_tensor(tdb_invocation *call)
{
    const char *name = tdb_param_name(call, 0), *new_name = tdb_param_text(call, 1);
    TDB_TRY(tdb_invocation_status(call));
    return tdb_rename(call->txn, name, new_name);
}

static tdb_status add_at(tdb_invocation *call)
{
    tdb_expr *target = tdb_param_expr(call, 0);
    tdb_index *indices;
    int count;
    TDB_TRY(tdb_expr_status(target));
    TDB_TRY(tdb_value_indices(call->txn, call->arena, &call->args[1], &indices, &count));
    return tdb_add_at(target, count, indices,
                      tdb_value_expr(call->txn, &call->args[2], target->dtype));
}

const tdb_function_row tdb_statement_functions[] = {
    {"create",
     TAKES({"name"}, {"shape"}, OR_NONE("dtype"), OR_NONE("chunks"), OR_INT("fill", 0),
           OR_BOOL("sparse", false), OR_NONE("tolerance")),
     .write = create},
    {"store", TAKES({"name"}, {"values"}, OR_NONE("chunks"), OR_NONE("tolerance")), .write = store},
    {"append", TAKES({"tensor"}, {"values"}, OR_INT("axis", 0)), .write = append},
    {"resize", TAKES({"tensor"}, {"shape"}), .write = resize},
    {"trim", TAKES({"tensor"}, {"count"}, OR_INT("axis", 0)), .write = trim},
    {"rechunk", TAKES({"tensor"}, OR_NONE("chunks")), .write = rechunk},
    {"rename", TAKES({"tensor"}, {"name"}), .write = rename_tensor},
    {"add.at", TAKES({"tensor"}, {"indices"}, {"values"}), .write = add_at},
    {NULL},
};
