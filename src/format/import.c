/* What every import shares: names, existing tensors, dtypes and chunks. */
#include <stdio.h>
#include <stdlib.h>

#include "format/format.h"

/* The file's name without its folder and extensions. */
static tdb_status name_after_file(const tdb_importer *importer, const char *path, char *name,
                                  size_t size)
{
    if (!strcmp(path, "standard input"))
        return TDB_FAIL(TDB_EINVAL, "what comes from %s needs a name to be stored under",
                        importer->input.path);
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path,
               *dot = strrchr(base, '.');
    snprintf(name, size, "%.*s", (int)(dot && dot > base ? dot - base : (ptrdiff_t)strlen(base)),
             base);
    return TDB_OK;
}

static tdb_status append_axis(const tdb_importer *importer, const char *name, int *axis)
{
    const char *dim = importer->options->append_dim;
    char *end;
    *axis = dim ? (int)tdb_min(tdb_max(strtol(dim, &end, 10), -TDB_MAX_RANK - 1), TDB_MAX_RANK) : 0;
    if (!dim || (*dim && !*end))
        return TDB_OK;
    const tdb_expr *target = tdb_ref(importer->txn, name);
    for (*axis = 0; *axis < target->rank; ++*axis)
        if (target->dims[*axis] && !strcmp(target->dims[*axis], dim))
            return TDB_OK;
    return TDB_FAIL(TDB_ENOTFOUND, "'%s' has no dimension '%s'", name, dim);
}

static tdb_status store_as(tdb_importer *importer, const char *name, tdb_expr *x)
{
    const tdb_import_options *options = importer->options;
    bool exists;
    int axis;
    TDB_TRY(tdb_tensor_exists(importer->txn, name, &exists));
    if (exists && options->if_exists == TDB_REFUSE)
        return TDB_FAIL(
            TDB_EEXIST,
            "there is already a tensor '%s'; replace it, append to it, or choose another name",
            name);
    if (exists && options->if_exists == TDB_APPEND) {
        TDB_TRY(append_axis(importer, name, &axis));
        return tdb_append(name, x, axis);
    }
    if (options->chunks && options->chunk_rank != x->rank)
        return TDB_FAIL(TDB_ESHAPE, "chunks %s do not fit shape %s",
                        tdb_shape_format(options->chunk_rank, options->chunks).text,
                        tdb_shape_format(x->rank, x->shape).text);
    return tdb_store(name, x, options->chunks);
}

tdb_status tdb_importer_store(tdb_importer *importer, const char *name, tdb_expr *x)
{
    const tdb_import_options *options = importer->options;
    char own[2 * TDB_MAX_NAME], full[4 * TDB_MAX_NAME];
    TDB_TRY(tdb_expr_status(x = options->dtype ? tdb_convert(x, options->dtype) : x));
    if (!name && !options->name)
        TDB_TRY(name_after_file(importer, importer->input.path, own, sizeof own));
    snprintf(full, sizeof full, "%s%s", options->prefix ? options->prefix : "",
             options->name ? options->name
             : name        ? name
                           : own);
    TDB_TRY(store_as(importer, full, x));
    importer->stored++;
    return options->stored ? tdb_emit(options->stored, options->context, full) : TDB_OK;
}

tdb_status tdb_import(tdb_txn *txn, const char *path, const tdb_import_options *options)
{
    const tdb_import_options defaults = {0};
    const tdb_format *format;
    tdb_importer importer = {txn, options ? options : &defaults};
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    TDB_TRY(tdb_format_find(path, importer.options->format, &format));
    if (importer.options->only && !format->holds_several)
        return TDB_FAIL(TDB_EINVAL, "a .%s file holds one array, so there is none to pick",
                        format->name);
    TDB_TRY(tdb_input_open(&txn->job, path, &importer.input));
    size_t mark = tdb_mark(txn);
    tdb_status status = format->read(&importer);
    tdb_rewind(txn, mark);
    tdb_input_close(&importer.input);
    return status && status != TDB_ECANCELED ? tdb_error_prefix(status, "%s: ", importer.input.path)
                                             : status;
}
