/* The table of formats. */
#include <stdio.h>
#include <strings.h>

#include "format/format.h"

#define FORMATS(X)             \
    X(tdb_npy_format)          \
    X(tdb_npz_format)          \
    X(tdb_safetensors_format)  \
    X(tdb_netcdf_format)       \
    X(tdb_netcdf_plain_format) \
    X(tdb_netcdf3_format)      \
    X(tdb_hdf5_format)         \
    X(tdb_anndata_format)      \
    X(tdb_zarr_format)         \
    X(tdb_zarr_anndata_format) \
    X(tdb_tenx_format)         \
    X(tdb_matlab_format)       \
    X(tdb_mtx_format)          \
    X(tdb_tns_format)          \
    X(tdb_csv_format)          \
    X(tdb_tsv_format)          \
    X(tdb_raw_format)

#define DECLARATION(format) extern const tdb_format format;
#define ADDRESS(format) &format,

FORMATS(DECLARATION) static const tdb_format *const formats[] = {FORMATS(ADDRESS)};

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
    end -= end > text && end[-1] == '/';
    const char *dot = memrchr(text, '.', (size_t)(end - text));
    const char *word = dot ? dot + 1 : name ? name : end;
    for (size_t i = 0; i < TDB_COUNT_OF(formats); i++) {
        *format = formats[i];
        if (has_extension(*format, word, (size_t)(end - word)) ||
            (name && !strcasecmp(name, (*format)->name)))
            return TDB_OK;
    }
    if (name)
        tdb_fail(TDB_EINVAL, "'%s' is not a format; use one of", name);
    else
        tdb_detailed(TDB_DETAIL_NEEDS_FORMAT,
                     tdb_fail(TDB_EINVAL,
                              "the name '%s' does not tell its format; give the format as one of",
                              path));
    for (size_t i = 0; i < TDB_COUNT_OF(formats); i++)
        tdb_error_suffix(TDB_EINVAL, "%s %s", i ? "," : "", formats[i]->name);
    return TDB_EINVAL;
}

const char *tdb_format_name(size_t index)
{
    return index < TDB_COUNT_OF(formats) ? formats[index]->name : NULL;
}

tdb_status tdb_format_list(tdb_text_fn *visit, void *context)
{
    for (size_t i = 0; i < TDB_COUNT_OF(formats); i++) {
        const tdb_format *f = formats[i];
        char line[TDB_MESSAGE_SIZE];
        snprintf(line, sizeof line, "%s (%s%s%s%s)", f->name,
                 *f->extensions ? f->extensions : "no extension",
                 f->traits & TDB_HOLDS_SEVERAL ? "; several tensors" : "",
                 f->read ? "" : "; export only", f->write ? "" : "; import only");
        TDB_TRY(tdb_emit(visit, context, line));
    }
    return TDB_OK;
}
