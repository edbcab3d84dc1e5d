/* Cell Ranger's folders: matrix.mtx, barcodes.tsv, and features.tsv or genes.tsv. Each may be
 * gzipped, and all may start with the same prefix, as they do in archives such as GEO. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "format/csv/cells.h"
#include "format/tenx/tenx.h"
#include "format/text/mtx.h"
#include "format/text_cells.h"

static const char matrix_name[] = "matrix.mtx";

typedef struct folder {
    tdb_importer *importer;
    char start[PATH_MAX]; /* of the path of each file */
    tdb_expr *matrix;
    tdb_tenx_list barcodes, features;
    tdb_tenx_genes genes;

    tdb_tenx_list *list; /* that is being read */
    tdb_text_loader *loaders[TDB_TENX_MOST_COLUMNS];
    bool has_lone_word; /* some line starts with a cell without spaces */
} folder;

/* The length of what comes before matrix.mtx in the name, or -1. */
static int prefix_of(const char *name)
{
    const int length = (int)tdb_length_without_gz(name) - (int)strlen(matrix_name);
    return length >= 0 && !strncmp(name + length, matrix_name, strlen(matrix_name)) ? length : -1;
}

static tdb_status find_start(folder *f, const char *path)
{
    char other[PATH_MAX];
    DIR *listing = opendir(path);
    if (!listing)
        return tdb_fail_errno(errno, "cannot list it");
    bool several = false;
    for (const struct dirent *entry; !several && (entry = readdir(listing));) {
        const int prefix = *entry->d_name == '.' ? -1 : prefix_of(entry->d_name);
        if (prefix < 0)
            continue;
        snprintf(other, sizeof other, "%s/%.*s", path, prefix, entry->d_name);
        several = *f->start && strcmp(f->start, other) != 0;
        if (!several)
            memcpy(f->start, other, sizeof other);
    }
    closedir(listing);
    if (several)
        return TDB_FAIL(
            TDB_EINVAL,
            "it has several matrices, such as %s%s and %s%s; name one, with the format 10x",
            basename(f->start), matrix_name, basename(other), matrix_name);
    return *f->start ? TDB_OK
                     : TDB_FAIL(TDB_EFORMAT,
                                "it is a folder, and has no %s of 10x Genomics; to import the "
                                "files in it, name each, as FOLDER/*.nc does",
                                matrix_name);
}

/* Run `read` with the first of these files that exists as the importer's input. */
static tdb_status with_file(folder *f, const char *name, const char *older_name,
                            tdb_status (*read)(folder *f))
{
    tdb_importer *importer = f->importer;
    const tdb_input outer = importer->input;
    char path[PATH_MAX + 32];
    bool found = false;
    for (int i = 0; !found && i < (older_name ? 4 : 2); i++) {
        snprintf(path, sizeof path, "%s%s%s", f->start, i < 2 ? name : older_name,
                 i % 2 ? "" : ".gz");
        found = !access(path, F_OK);
    }
    if (!found)
        return TDB_FAIL(TDB_ENOTFOUND, "there is no %s%s beside the matrix", basename(f->start),
                        name);
    tdb_status status = tdb_input_open(&importer->txn->job, path, &importer->input);
    if (!status) {
        status = read(f);
        tdb_input_close(&importer->input);
        if (status && status != TDB_ECANCELED)
            tdb_error_prefix(status, "%s: ", basename(path));
    }
    importer->input = outer;
    return status;
}

static tdb_status read_matrix(folder *f)
{
    return tdb_expr_status(f->matrix = tdb_mtx_value(f->importer, true));
}

static tdb_status add_row(folder *f, const tdb_splitter *s)
{
    tdb_tenx_list *list = f->list;
    size_t count = s->cells.count;
    while (count > 1 && count > list->width && !s->cells.items[count - 1].length)
        count--;
    for (const bool first = !list->width;
         first && list->width < count && list->width < TDB_TENX_MOST_COLUMNS; list->width++)
        TDB_TRY(tdb_text_loader_begin(f->importer->txn, &f->loaders[list->width]));
    if (count > list->width || count < tdb_min_size(list->width, 3))
        return TDB_FAIL(TDB_EFORMAT, "it has %zu columns, and the first line has %zu", count,
                        list->width);
    f->has_lone_word |= !memchr(s->cells.items[0].text, ' ', s->cells.items[0].length);
    for (size_t i = 0; i < list->width; i++) {
        const tdb_cell cell = i < count ? s->cells.items[i] : (tdb_cell){NULL};
        TDB_TRY(tdb_text_loader_add(f->loaders[i], 1, &cell.text, &cell.length));
    }
    return TDB_OK;
}

/* A spreadsheet may have saved the list with another one. */
static char delimiter_of(const char *line)
{
    const size_t length = (size_t)(tdb_line_end(line) - line);
    for (const char *candidate = "\t;,"; *candidate; candidate++)
        if (memchr(line, *candidate, length))
            return *candidate;
    return '\t';
}

static tdb_status read_list(folder *f)
{
    tdb_lines lines;
    TDB_TRY(tdb_lines_open(f->importer, &lines));
    tdb_splitter splitter = {&lines, delimiter_of(lines.start + strspn(lines.start, "\r\n"))};
    tdb_status status = TDB_OK;
    for (const char *at = lines.start, *line; !status && (line = at) < lines.end;) {
        if (tdb_is_empty_row(at, splitter.delimiter))
            at = tdb_next_line(at);
        else if ((status = tdb_split_record(&splitter, &at)) || (status = add_row(f, &splitter)))
            tdb_lines_fail(&lines, line, status, "%s", tdb_errmsg());
    }
    tdb_splitter_free(&splitter);
    for (size_t i = 0; i < f->list->width; i++) {
        f->list->columns[i] = tdb_text_vector(f->importer->txn, f->loaders[i], status);
        status = tdb_expr_status(f->list->columns[i]);
    }
    TDB_TRY(status);
    return f->list->width ? tdb_tenx_drop_row_numbers(f->list)
                          : TDB_FAIL(TDB_EFORMAT, "it is empty");
}

/* R writes spaces between columns by default, and a name may have them too. */
static tdb_status read_features(folder *f)
{
    f->has_lone_word = false;
    TDB_TRY(read_list(f));
    return f->list->width > 1 || f->has_lone_word
               ? tdb_tenx_genes_find(f->list, &f->genes)
               : TDB_FAIL(TDB_EFORMAT, "every line has spaces and no tab, so ids cannot be told "
                                       "from names; put a tab between each id and its name");
}

static tdb_status check_length(const tdb_tenx_list *list, int64_t length, const char *what)
{
    return list->columns[0]->shape[0] == length
               ? TDB_OK
               : TDB_FAIL(TDB_EFORMAT,
                          "%" PRId64 " %s are listed, and the matrix has %" PRId64
                          "; a list has a line for each, and no header",
                          list->columns[0]->shape[0], what, length);
}

/* A matrix that was saved from AnnData has a row for each cell. */
static tdb_status fit_matrix(folder *f)
{
    const int64_t cells = f->barcodes.columns[0]->shape[0], genes = f->genes.ids->shape[0];
    if (f->matrix->rank != 2)
        return TDB_FAIL(TDB_EFORMAT, "its %s holds a vector", matrix_name);
    if (cells != genes && tdb_shape_equal(2, f->matrix->shape, (int64_t[]){genes, cells}))
        TDB_TRY(tdb_expr_status(f->matrix = tdb_transpose(f->matrix, 0, NULL)));
    TDB_TRY(check_length(&f->barcodes, f->matrix->shape[0], "barcodes"));
    return check_length(&f->features, f->matrix->shape[1], "genes");
}

static tdb_status store_further_columns(const folder *f, const tdb_tenx_list *list,
                                        const char *frame, size_t first)
{
    for (size_t i = first; i < list->width; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s/column_%zu", frame, i + 1);
        TDB_TRY(tdb_tenx_store(f->importer, "", name, list->columns[i]));
    }
    return TDB_OK;
}

static tdb_status read_files(folder *f)
{
    tdb_importer *importer = f->importer;
    const tdb_tenx_genes *genes = &f->genes;
    f->list = &f->barcodes;
    TDB_TRY(with_file(f, "barcodes.tsv", NULL, read_list));
    f->list = &f->features;
    TDB_TRY(with_file(f, "features.tsv", "genes.tsv", read_features));
    TDB_TRY(with_file(f, matrix_name, NULL, read_matrix)); /* even if only to show up a header */
    TDB_TRY(fit_matrix(f));
    TDB_TRY(tdb_tenx_store_counts(importer, "", f->matrix));
    TDB_TRY(tdb_tenx_store(importer, "", "var/gene_ids", genes->ids));
    TDB_TRY(genes->types ? tdb_tenx_store(importer, "", "var/feature_types", genes->types)
                         : TDB_OK);
    TDB_TRY(store_further_columns(f, &f->features, "var", genes->rest));
    TDB_TRY(store_further_columns(f, &f->barcodes, "obs", 1));
    return tdb_tenx_store_labels(
        importer, "",
        &(tdb_tenx_labels){f->barcodes.columns[0], genes->symbols, genes->ids, "var/gene_ids"});
}

/* The input is a folder, the matrix in one, or an .h5 file. */
static tdb_status read_tenx(tdb_importer *importer)
{
    const char *path = importer->input.path;
    const int prefix = prefix_of(path);
    folder f = {importer};
    if (importer->input.is_folder)
        TDB_TRY(find_start(&f, path));
    else if (prefix >= 0)
        snprintf(f.start, sizeof f.start, "%.*s", prefix, path);
    else
        return tdb_with_outline(importer, TDB_ASK_HDF5_OUTLINE, tdb_tenx_import);
    return read_files(&f);
}

const tdb_format tdb_tenx_format = {"10x", ".h5 or a folder", read_tenx, NULL,
                                    TDB_HOLDS_SEVERAL | TDB_READS_FOLDERS};
