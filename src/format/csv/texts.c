/* A table as a matrix of text. With no numbers to go by, its layout is not worked out. */
#include "format/csv/csv.h"
#include "format/text_cells.h"

typedef struct reading {
    tdb_lines lines;
    tdb_splitter splitter;
    tdb_text_loader *loader;
    int64_t shape[2];
} reading;

static tdb_status read_row(reading *r, const char **at)
{
    TDB_TRY(tdb_split_record(&r->splitter, at));
    const int64_t width = (int64_t)r->splitter.cells.count;
    if (r->shape[0]++ && width != r->shape[1])
        return TDB_FAIL(TDB_EFORMAT, "it has %lld cells, and the rows above have %lld",
                        (long long)width, (long long)r->shape[1]);
    r->shape[1] = width;
    for (int64_t i = 0; i < width; i++) {
        const tdb_cell cell = r->splitter.cells.items[i];
        const bool missing = cell.length == 2 && !memcmp(cell.text, "NA", 2);
        TDB_TRY(tdb_table_add_text(r->loader, missing ? (tdb_cell){0} : cell));
    }
    return r->shape[0] % 4096 ? TDB_OK
                              : tdb_job_report(&r->lines.importer->txn->job, "reading", 0, 0);
}

static size_t count_cells(reading *r, const char **at, char delimiter)
{
    r->splitter.delimiter = delimiter;
    return *at >= r->lines.end || tdb_split_record(&r->splitter, at) ? 0 : r->splitter.cells.count;
}

/* The usual one, unless only another cuts the first two rows alike. */
static char choose_delimiter(reading *r, const char *rows, char usual)
{
    for (const char *candidate = (const char[]){usual, '\t', ';', '\0'}; *candidate; candidate++) {
        const char *at = rows;
        const size_t first = count_cells(r, &at, *candidate);
        if (first > 1 && count_cells(r, &at, *candidate) == first)
            return *candidate;
    }
    return usual;
}

static bool is_blank_line(const char *at)
{
    return tdb_ends_line(at[strspn(at, " ")]);
}

static tdb_status read_rows(reading *r, char usual_delimiter)
{
    const tdb_import_options *options = r->lines.importer->options;
    const char *at = r->lines.start, *top = at;
    char delimiter = tdb_table_declared_delimiter(&top);
    for (int line = 0; line < options->header && at < r->lines.end; line++)
        at = tdb_next_line(at);
    at = at > top ? at : top;
    delimiter = options->delimiter ? options->delimiter : delimiter;
    r->splitter.delimiter = delimiter ? delimiter : choose_delimiter(r, at, usual_delimiter);
    for (const char *line; (line = at) < r->lines.end;) {
        tdb_status status = TDB_OK;
        if (is_blank_line(at))
            at = tdb_next_line(at);
        else if ((status = read_row(r, &at)) == TDB_EFORMAT || status == TDB_EINVAL)
            return tdb_lines_fail(&r->lines, line, TDB_EFORMAT, "%s", tdb_errmsg());
        TDB_TRY(status);
    }
    return TDB_OK;
}

tdb_status tdb_table_read_texts(tdb_importer *importer, char usual_delimiter)
{
    const tdb_import_options *options = importer->options;
    reading r = {.splitter = {&r.lines}};
    if (options->coordinates)
        return TDB_FAIL(TDB_EINVAL, "rows of coordinates hold numbers, not text");
    TDB_TRY(tdb_lines_open(importer, &r.lines));
    TDB_TRY(tdb_text_loader_begin(importer->txn, &r.loader));
    const tdb_status status = read_rows(&r, usual_delimiter);
    tdb_splitter_free(&r.splitter);
    tdb_expr *x = tdb_text_array(importer->txn, r.loader, 2, r.shape, status);
    return tdb_importer_store(importer, &(tdb_item){.value = x});
}
