/* A table as a matrix of text. With no numbers to go by, its layout is not worked out. */
#include "format/csv/csv.h"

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

static tdb_status read_rows(reading *r, int header)
{
    const char *at = r->lines.start;
    for (; header > 0 && at < r->lines.end; header--)
        at = tdb_next_line(at);
    for (const char *line; (line = at) < r->lines.end;) {
        tdb_status status = TDB_OK;
        if (tdb_ends_line(*at))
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
    reading r = {.splitter = {&r.lines, options->delimiter ? options->delimiter : usual_delimiter}};
    if (options->coordinates)
        return TDB_FAIL(TDB_EINVAL, "rows of coordinates hold numbers, not text");
    TDB_TRY(tdb_lines_open(importer, &r.lines));
    TDB_TRY(tdb_text_loader_begin(importer->txn, &r.loader));
    const tdb_status status = read_rows(&r, options->header);
    tdb_splitter_free(&r.splitter);
    tdb_expr *failure = status ? tdb_expr_error(importer->txn, status) : NULL;
    tdb_expr *x = tdb_text_loader_end(r.loader, 2, r.shape);
    return tdb_importer_store(importer, &(tdb_item){.value = failure ? failure : x});
}
