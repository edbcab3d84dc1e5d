/* The table of formats, and export through it. */
#include <strings.h>

#include "base/text.h"
#include "format/format.h"

static const tdb_format formats[] = {
    {"npy", ".npy", false, tdb_npy_read, tdb_npy_write},
};

static bool has_extension(const char *path, const char *extensions)
{
    size_t path_length = strlen(path);
    for (size_t length; (length = strcspn(extensions, " "));
         extensions += length + (extensions[length] != '\0'))
        if (path_length >= length && !strncasecmp(path + path_length - length, extensions, length))
            return true;
    return false;
}

tdb_status tdb_format_find(const char *path, const char *name, const tdb_format **format)
{
    for (*format = formats; *format < formats + TDB_COUNT_OF(formats); ++*format)
        if (name ? !strcasecmp(name, (*format)->name) : has_extension(path, (*format)->extensions))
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

tdb_status tdb_export(const char *path, const char *format_name, size_t count,
                      const char *const *names, tdb_expr *const *values)
{
    const tdb_format *format;
    tdb_output output;
    TDB_TRY(tdb_format_find(path, format_name, &format));
    if (count == 0)
        return TDB_FAIL(TDB_EINVAL, "there is nothing to export");
    if (count > 1 && !format->holds_several)
        return TDB_FAIL(TDB_EINVAL, "a .%s file holds one tensor, not %zu; name the one to export",
                        format->name, count);
    for (size_t i = 0; i < count; i++)
        TDB_TRY(tdb_expr_check(values[i]));
    TDB_TRY(tdb_output_open(path, &output));
    size_t mark = tdb_mark(values[0]->txn);
    tdb_status status = format->write(&output, &(tdb_exported){count, names, values});
    tdb_rewind(values[0]->txn, mark);
    return tdb_output_close(&output, status);
}
