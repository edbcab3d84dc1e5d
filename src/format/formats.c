/* The table of formats, and export through it. */
#include <stdlib.h>
#include <strings.h>

#include "format/format.h"

enum { CONTAINER = TDB_HOLDS_SEVERAL | TDB_WRITER_SEEKS | TDB_NAMES_ARE_PATHS };

static tdb_status read_raw(tdb_importer *importer)
{
    (void)importer;
    return TDB_FAIL(TDB_EFORMAT, "bare bytes tell no shape or dtype, so they can only be exported");
}

static tdb_status write_raw(tdb_output *output, const tdb_exported *exported)
{
    return tdb_output_elements(output, exported->values[0]);
}

static const tdb_format formats[] = {
    {"npy", ".npy", tdb_npy_read, tdb_npy_write},
    {"npz", ".npz", tdb_npz_read, tdb_npz_write, CONTAINER},
    {"safetensors", ".safetensors", tdb_safetensors_read, tdb_safetensors_write, TDB_HOLDS_SEVERAL},
    {"netcdf", ".nc .nc4 .cdf .netcdf", tdb_netcdf_read, tdb_netcdf_write, CONTAINER},
    {"netcdf3", ".nc3", tdb_netcdf_read, tdb_netcdf3_write, CONTAINER},
    {"hdf5", ".h5 .hdf5 .hdf .he5 .h5ad .loom", tdb_hdf5_read, tdb_hdf5_write, CONTAINER},
    {"mtx", ".mtx .mm", tdb_mtx_read, tdb_mtx_write},
    {"tns", ".tns", tdb_tns_read, tdb_tns_write},
    {"csv", ".csv", tdb_csv_read, tdb_csv_write, TDB_IS_TABLE},
    {"tsv", ".tsv .tab .txt", tdb_csv_read, tdb_tsv_write, TDB_IS_TABLE},
    {"raw", ".raw .bin", read_raw, write_raw},
};

static bool has_extension(const tdb_format *format, const char *word, size_t length)
{
    for (const char *dot = format->extensions; (dot = strchr(dot, '.')); dot++)
        if (strcspn(dot + 1, " ") == length && !strncasecmp(dot + 1, word, length))
            return true;
    return false;
}

tdb_status tdb_format_find(const char *path, const char *name, const tdb_format **format)
{
    const char *text = name ? name : path, *end = text + tdb_length_without_gz(text);
    const char *dot = memrchr(text, '.', (size_t)(end - text));
    const char *word = dot ? dot + 1 : name ? name : end;
    for (*format = formats; *format < formats + TDB_COUNT_OF(formats); ++*format)
        if (has_extension(*format, word, (size_t)(end - word)) ||
            (name && !strcasecmp(name, (*format)->name)))
            return TDB_OK;
    if (name)
        tdb_fail(TDB_EINVAL, "'%s' is not a format; use one of", name);
    else
        tdb_fail(TDB_EINVAL, "the name '%s' does not tell its format; give the format as one of",
                 path);
    for (size_t i = 0; i < TDB_COUNT_OF(formats); i++)
        tdb_error_suffix(TDB_EINVAL, "%s %s", i ? "," : "", formats[i].name);
    return TDB_EINVAL;
}

static const char *stored_name(const tdb_expr *x)
{
    bool stored =
        x->kind == TDB_NODE_STORED && x->tensor->now.stored.view.version == x->txn->view.version;
    return stored ? x->tensor->now.stored.name : NULL;
}

tdb_status tdb_exported_attributes(const tdb_exported *exported, size_t index, tdb_attributes *out)
{
    const tdb_expr *x = exported->values[index];
    *out = (tdb_attributes){exported->arena};
    return stored_name(x) ? tdb_attributes_load(x->txn, stored_name(x), out) : TDB_OK;
}

tdb_status tdb_exported_group(const tdb_exported *exported, size_t index, size_t length,
                              tdb_attributes *out)
{
    const tdb_expr *x = exported->values[index];
    const char *stored = stored_name(x), *name = exported->names[index];
    *out = (tdb_attributes){exported->arena};
    if (!stored || strlen(stored) < strlen(name))
        return TDB_OK;
    size_t prefix = strlen(stored) - strlen(name), end = prefix + length;
    if (strcmp(stored + prefix, name) != 0)
        return TDB_OK;
    char *owner = tdb_arena_text(out->arena, stored, end && stored[end - 1] == '/' ? end : 0);
    return owner ? tdb_attributes_load(x->txn, owner, out) : TDB_ENOMEM;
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

static tdb_status check_names(const tdb_format *format, tdb_exported *exported)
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

static tdb_status write_to(tdb_output *output, const tdb_format *format, tdb_exported *exported)
{
    tdb_output stage;
    if (format->traits & TDB_HOLDS_SEVERAL)
        TDB_TRY(check_names(format, exported));
    if (!(format->traits & TDB_WRITER_SEEKS) || (output->temporary && !output->gzipped))
        return format->write(output, exported);
    TDB_TRY(tdb_output_stage(output, &stage));
    return tdb_output_unstage(output, &stage, format->write(&stage, exported));
}

tdb_status tdb_export(const char *path, const char *format_name, size_t count,
                      const char *const *names, tdb_expr *const *values)
{
    const tdb_format *format;
    tdb_output output;
    tdb_arena arena = {0};
    TDB_TRY(tdb_format_find(path, format_name, &format));
    if (count == 0)
        return TDB_FAIL(TDB_EINVAL, "there is nothing to export");
    if (count > 1 && !(format->traits & TDB_HOLDS_SEVERAL))
        return TDB_FAIL(TDB_EINVAL, "a .%s file holds one tensor, not %zu; name the one to export",
                        format->name, count);
    for (size_t i = 0; i < count; i++) {
        TDB_TRY(tdb_expr_check(values[i]));
        if (values[i]->txn != values[0]->txn)
            return TDB_FAIL(TDB_EMISUSE, "the values belong to different transactions");
    }
    tdb_txn *txn = values[0]->txn;
    TDB_TRY(tdb_output_open(&txn->job, path, &output));
    size_t mark = tdb_mark(txn);
    tdb_status status = write_to(&output, format, &(tdb_exported){count, names, values, &arena});
    tdb_rewind(txn, mark);
    tdb_arena_free(&arena);
    return tdb_output_close(&output, status);
}
