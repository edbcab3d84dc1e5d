/* What every export shares: names, attributes, and a file that suits the writer. */
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "dataset/packing.h"
#include "exec/write/ranges.h"
#include "expr/labels.h"
#include "format/format.h"

static bool is_costly(const tdb_expr *node, const void *unused)
{
    (void)unused;
    return node->kind == TDB_NODE_REDUCE || node->kind == TDB_NODE_OPERATOR ||
           node->kind == TDB_NODE_RESULT;
}

static bool makes_values(const tdb_expr *node, const void *unused)
{
    (void)unused;
    for (int i = 0; node->kind == TDB_NODE_CONCAT && i < node->count; i++)
        if (!node->operands[i]->origin)
            return true;
    return (node->kind == TDB_NODE_OP || node->kind == TDB_NODE_CAST) && node->dtype != TDB_BOOL;
}

bool tdb_is_copied(tdb_expr *x)
{
    return x->origin && !tdb_any_node(x, is_costly, NULL);
}

/* Readers mask what is outside a valid range, where computing or a tolerance may have put it. */
static void forget_outdated_range(tdb_expr *x, tdb_attributes *attributes)
{
    if (tdb_is_scaled(attributes) ||
        (tdb_is_copied(x) && !x->origin->tensor->now.stored.schema.tolerance &&
         !tdb_any_node(x, makes_values, NULL)))
        return;
    for (int range = 0; range < TDB_RANGE_COUNT; range++)
        tdb_attributes_remove(attributes, tdb_range_keys[range]);
}

tdb_status tdb_exported_attributes(const tdb_exported *exported, size_t index, tdb_attributes *out)
{
    tdb_expr *x = exported->values[index];
    *out = exported->attributes ? exported->attributes[index] : (tdb_attributes){exported->arena};
    if (!exported->attributes && x->kind == TDB_NODE_STORED)
        TDB_TRY(tdb_attributes_load_in(x->txn, x->tensor->now.stored.view,
                                       x->tensor->now.stored.name, out));
    forget_outdated_range(x, out);
    return TDB_OK;
}

tdb_status tdb_exported_group(const tdb_exported *exported, size_t index, size_t length,
                              tdb_attributes *out)
{
    const tdb_expr *x = exported->values[index];
    *out = (tdb_attributes){exported->arena};
    x = exported->attributes && x->origin ? x->origin : x;
    if (x->kind != TDB_NODE_STORED)
        return TDB_OK;
    const char *stored = x->tensor->now.stored.name, *name = exported->names[index];
    if (strlen(stored) < strlen(name))
        return TDB_OK;
    size_t prefix = strlen(stored) - strlen(name), end = prefix + length;
    if (strcmp(stored + prefix, name) != 0)
        return TDB_OK;
    char *owner = tdb_arena_text(out->arena, stored, end && stored[end - 1] == '/' ? end : 0);
    TDB_TRY(owner ? tdb_attributes_load_in(x->txn, tdb_view_around(x->tensor), owner, out)
                  : TDB_ENOMEM);
    tdb_attributes_remove(out, TDB_EMPTY_GROUP);
    return TDB_OK;
}

tdb_status tdb_exported_each(const tdb_exported *exported, tdb_exported_fn *step, void *context)
{
    for (size_t i = 0; i < exported->count; i++) {
        tdb_status status = step(context, i);
        if (status)
            return status == TDB_ECANCELED ? status
                                           : tdb_error_prefix(status, "'%s': ", exported->names[i]);
    }
    return TDB_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A name must not lead out of its place when the file is read or unpacked. */
static tdb_status check_path(const char *name)
{
    for (const char *step = name;; step += strcspn(step, "/") + 1) {
        size_t length = strcspn(step, "/");
        if (length <= 2 && strspn(step, ".") == length)
            return TDB_FAIL(TDB_EINVAL, "this format takes the name '%s' for a path; rename it",
                            name);
        if (!step[length])
            return TDB_OK;
    }
}

tdb_status tdb_exported_check_names(const tdb_format *format, tdb_exported *exported)
{
    static const char *const unnamed[] = {"data"};
    size_t count = exported->count;
    if (count == 1 && (!exported->names || !exported->names[0]))
        exported->names = unnamed;
    for (size_t i = 0; i < count; i++)
        TDB_TRY(tdb_name_check(exported->names ? exported->names[i] : NULL, TDB_MAX_NAME,
                               "a name in the file"));
    for (size_t i = 0; i < count && format->traits & TDB_NAMES_ARE_PATHS; i++)
        TDB_TRY(check_path(exported->names[i]));
    const char **sorted = tdb_arena_copy(exported->arena, exported->names, count * sizeof *sorted);
    if (!sorted)
        return TDB_ENOMEM;
    qsort(sorted, count, sizeof *sorted, compare_names);
    for (size_t i = 1; i < count; i++)
        if (!strcmp(sorted[i - 1], sorted[i]))
            return TDB_FAIL(TDB_EINVAL, "the name '%s' is given twice", sorted[i]);
    return TDB_OK;
}

static bool takes_coordinates(const tdb_format *format, const tdb_exported *exported)
{
    const bool lone_sparse = exported->count == 1 && exported->values[0]->fill;
    return format->traits & TDB_HOLDS_COORDINATES &&
           !(lone_sparse && format->traits & TDB_SPARSE_GOES_ALONE);
}

static tdb_status write_to(tdb_output *output, const tdb_format *format, tdb_exported *exported)
{
    tdb_output stage;
    if ((output->gzipped || !(format->traits & TDB_IS_TEXT)) && isatty(output->descriptor))
        return TDB_FAIL(TDB_EINVAL,
                        "%s is a terminal, and this is not text; send it to a file or a pipe",
                        output->path);
    if (format->traits & TDB_HOLDS_SEVERAL)
        TDB_TRY(tdb_exported_check_names(format, exported));
    if (takes_coordinates(format, exported))
        TDB_TRY(tdb_exported_complete(exported));
    if (!(format->traits & TDB_WRITER_SEEKS) || (output->temporary && !output->gzipped))
        return format->write(output, exported);
    TDB_TRY(tdb_output_stage(output, &stage));
    return tdb_output_unstage(output, &stage, format->write(&stage, exported));
}

static bool is_coordinate(const tdb_expr *x)
{
    return !tdb_failed(x) && x->kind == TDB_NODE_STORED && tdb_is_named_coordinate(&x->tensor->now);
}

/* The value whose coordinates all the others are; else `count`. */
static size_t find_principal(size_t count, tdb_expr *const *values)
{
    size_t principal = 0;
    while (principal < count && is_coordinate(values[principal]))
        principal++;
    for (size_t i = 0; principal < count && i < count; i++)
        if (i != principal && (!is_coordinate(values[i]) || tdb_failed(values[principal]) ||
                               tdb_axis_named(values[principal], values[i]->dims[0]) < 0))
            return count;
    return principal;
}

static bool names_an_archive(const char *path)
{
    const size_t length = tdb_length_without_gz(path);
    return !strcmp(path, "-") || path[length] ||
           (length >= 4 && !strcasecmp(path + length - 4, ".zip"));
}

tdb_status tdb_export(const char *path, const char *format_name, size_t count,
                      const char *const *names, tdb_expr *const *values)
{
    const tdb_format *format;
    tdb_output output;
    tdb_arena arena = {0};
    TDB_TRY(tdb_format_find(path, format_name, &format));
    if (!format->write)
        return TDB_FAIL(TDB_EINVAL, "the format %s can only be imported", format->name);
    if (count == 0)
        return TDB_FAIL(TDB_EINVAL, "there is nothing to export");
    const size_t principal = find_principal(count, values);
    if (count > 1 && !(format->traits & TDB_HOLDS_SEVERAL) && principal < count)
        return tdb_export(path, format_name, 1, names ? names + principal : NULL,
                          values + principal);
    if (count > 1 && !(format->traits & TDB_HOLDS_SEVERAL))
        return TDB_FAIL(TDB_EINVAL, "a .%s file holds one tensor, not %zu; name the one to export",
                        format->name, count);
    for (size_t i = 0; i < count; i++) {
        TDB_TRY(tdb_expr_check(values[i]));
        if (values[i]->words && !(format->traits & TDB_HOLDS_TEXT))
            return TDB_FAIL(TDB_ETYPE, "the format %s cannot hold text, which '%s' is",
                            format->name, names && names[i] ? names[i] : "the value");
        if (values[i]->txn != values[0]->txn)
            return TDB_FAIL(TDB_EMISUSE, "the values belong to different transactions");
    }
    tdb_txn *txn = values[0]->txn;
    const bool is_folder = format->traits & TDB_WRITES_FOLDERS && !names_an_archive(path);
    TDB_TRY((is_folder ? tdb_output_open_folder : tdb_output_open)(&txn->job, path, &output));
    size_t mark = tdb_mark(txn);
    tdb_status status = write_to(&output, format, &(tdb_exported){count, names, values, &arena});
    tdb_rewind(txn, mark);
    tdb_arena_free(&arena);
    return tdb_output_close(&output, status);
}
