/* Reading the column that labels a table's rows. */
#include "format/csv/csv.h"
#include "format/text_cells.h"

static bool is_graphic(char c)
{
    return c > ' ' && c <= '~';
}

/* Most rows start with their label, and it ends at a delimiter or a quote. */
static tdb_status take_label(tdb_splitter *s, size_t column, const char **at, tdb_cell *label)
{
    const char *start = *at + (**at == '"'), *end = start;
    const char stop = start > *at ? '"' : s->delimiter;
    while (*end != stop && *end != '"' && !tdb_ends_line(*end))
        end++;
    *label = (tdb_cell){start, (size_t)(end - start)};
    if (!column && s->delimiter != ' ' && end > start && *end == stop &&
        end[start > *at] == s->delimiter && is_graphic(*start) && is_graphic(end[-1]))
        return tdb_pass_record(s, at);
    TDB_TRY(tdb_split_record(s, at));
    *label = column < s->cells.count ? s->cells.items[column] : (tdb_cell){0};
    return TDB_OK;
}

static tdb_status load_labels(const tdb_table_form *form, size_t column, tdb_splitter *s,
                              tdb_text_loader *loader)
{
    const tdb_lines *lines = s->lines;
    size_t hollow = 0;
    for (const tdb_piece *piece = lines->pieces; piece < lines->pieces + lines->count; piece++) {
        const char *at = piece->start;
        TDB_TRY(tdb_job_report(&lines->importer->txn->job, "reading", 0, 0));
        for (int64_t row = 0; row < piece->count; row++) {
            tdb_cell label;
            at = tdb_table_next_row(form, at, piece->end, &hollow);
            TDB_TRY(take_label(s, column, &at, &label));
            TDB_TRY(tdb_table_add_text(loader, label));
        }
    }
    return TDB_OK;
}

tdb_status tdb_table_read_labels(const tdb_lines *lines, const tdb_table_form *form, size_t column,
                                 tdb_expr **labels)
{
    tdb_txn *txn = lines->importer->txn;
    tdb_splitter splitter = {lines, form->delimiter};
    tdb_text_loader *loader;
    TDB_TRY(tdb_text_loader_begin(txn, &loader));
    *labels = tdb_text_vector(txn, loader, load_labels(form, column, &splitter, loader));
    tdb_splitter_free(&splitter);
    if (tdb_expr_status(*labels) != TDB_EINVAL)
        return tdb_expr_status(*labels);
    *labels = NULL;
    return tdb_importer_skip(lines->importer, "column %zu holds labels that are not UTF-8",
                             column + 1);
}
