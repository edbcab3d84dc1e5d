/* CSV and TSV, as a matrix or as a row for each entry. One pass counts the rows of each piece, so
 * that a second can read them all at once into their places. */
#include <math.h>

#include "format/csv/csv.h"
#include "format/entries.h"

enum { SHOWN = 40, UNCOUNTED = -1, MOST_NAMED = 20 };

typedef struct table {
    tdb_lines lines;
    tdb_table_form form;
    size_t kept;         /* columns */
    size_t label_column; /* the form's width if there is none */
    atomic_bool wordy;   /* whether a column of unknown kind has turned out to hold any text */
    _Atomic int64_t *text_lead; /* over numbers, in each such column */
    atomic_size_t hollow_rows;
    uint64_t *cells;
    tdb_collector collector;
} table;

static bool is_left_out(tdb_column_kind kind)
{
    return kind == TDB_COLUMN_TEXT || kind == TDB_COLUMN_ROW_NUMBERS || kind == TDB_COLUMN_MARGIN;
}

static bool is_kept(const table *t, size_t column)
{
    return !is_left_out(t->form.kinds[column]);
}

static tdb_status at_line(const table *t, const char *line, tdb_status status)
{
    return status == TDB_EFORMAT ? tdb_lines_fail(&t->lines, line, status, "%s", tdb_errmsg())
                                 : status;
}

/* Count the rows that start in the piece, and end it where the last of them does. */
static tdb_status count_rows(const table *t, tdb_piece *piece, const char **row)
{
    tdb_splitter splitter = {&t->lines, t->form.delimiter};
    tdb_status status = TDB_OK;
    const char *at = piece->start, *end = piece->end;
    int64_t count = 0;
    for (size_t hollow = 0; !status && (at = tdb_table_next_row(&t->form, at, end, &hollow)) < end;
         count++) {
        *row = at;
        status = tdb_pass_record(&splitter, &at);
    }
    tdb_splitter_free(&splitter);
    piece->count = status ? UNCOUNTED : count;
    piece->first = at - end; /* until the rows are numbered: how far the last one overruns */
    return status;
}

static tdb_status count_hopefully(void *context, tdb_piece *piece)
{
    const char *row;
    count_rows(context, piece, &row);
    return TDB_OK;
}

/* A piece may have been cut inside a quoted cell; the one after it is then counted again. */
static tdb_status count_all(table *t)
{
    TDB_TRY(tdb_lines_split(&t->lines, t->form.rows));
    TDB_TRY(tdb_lines_run(&t->lines, count_hopefully, t));
    const char *at = t->lines.count ? t->lines.pieces->start : NULL, *row = at;
    for (tdb_piece *piece = t->lines.pieces; piece < t->lines.pieces + t->lines.count; piece++) {
        if (piece->start != at || piece->count == UNCOUNTED) {
            piece->start = at;
            tdb_status status = count_rows(t, piece, &row);
            TDB_TRY(at_line(t, row, status));
        }
        at = piece->end + piece->first;
    }
    return TDB_OK;
}

static inline bool store(const table *t, uint8_t kind, const tdb_numeral *n, uint64_t *out)
{
    if (kind == TDB_COLUMN_INDICES)
        return tdb_numeral_store(n, TDB_INT64, true, out) && *out < (uint64_t)TDB_MAX_LENGTH;
    return tdb_numeral_store(n, t->lines.dtype, t->lines.exact, out);
}

/* The usual row, read in place. Returns its end, or NULL to leave it to read_row(). */
static const char *read_plain_row(const table *t, const char *at, uint64_t *out)
{
    const char delimiter = t->form.delimiter, point = t->form.point;
    const uint8_t *kind = t->form.kinds, *last = kind + t->form.width - 1;
    for (;; kind++, at++) {
        while (*at == ' ')
            at++;
        const bool quoted = *at == '"';
        at += quoted;
        if (!is_left_out(*kind)) {
            tdb_numeral n = {NAN};
            if ((*at != delimiter || quoted) && !tdb_ends_line(*at))
                at = tdb_numeral_parse(at, point, &n);
            else if (delimiter == ' ')
                return NULL;
            if (!at || !store(t, *kind, &n, out++))
                return NULL;
        } else if (*kind != TDB_COLUMN_MARGIN) {
            while (*at != '"' && !tdb_ends_line(*at) && (quoted || *at != delimiter))
                at++;
        }
        if (quoted && *at++ != '"')
            return NULL;
        if (kind == last)
            return tdb_ends_line(*at) ? tdb_next_line(at) : NULL;
        if (*at != delimiter)
            return NULL;
    }
}

static tdb_status read_cell(table *t, const char *line, size_t column, tdb_cell cell, uint64_t *out)
{
    const uint8_t kind = t->form.kinds[column];
    const int shown = (int)tdb_min((int64_t)cell.length, SHOWN);
    tdb_numeral n;
    tdb_content content = tdb_cell_read(cell, t->form.point, &n);
    if (content == TDB_CELL_TEXT && kind == TDB_COLUMN_UNKNOWN) {
        t->wordy = true;
        *out = 0;
        return TDB_OK;
    }
    if (content == TDB_CELL_TEXT)
        return tdb_detailed(
            TDB_DETAIL_NEEDS_HEADER,
            tdb_lines_fail(&t->lines, line, TDB_EFORMAT,
                           "'%.*s' in column %zu is not a number%s; correct it, or if the line is "
                           "above the table, give the header option",
                           shown, cell.text, column + 1,
                           t->form.point == ',' ? " with a decimal comma" : ""));
    if (store(t, kind, content == TDB_CELL_MISSING ? &(tdb_numeral){NAN} : &n, out))
        return TDB_OK;
    if (kind == TDB_COLUMN_INDICES)
        return tdb_lines_fail(&t->lines, line, TDB_EFORMAT,
                              "'%.*s' in column %zu is not an index, a whole number from 0 up",
                              shown, cell.text, column + 1);
    if (content == TDB_CELL_MISSING)
        return tdb_detailed(
            TDB_DETAIL_NEEDS_DTYPE,
            tdb_lines_fail(&t->lines, line, TDB_ERANGE,
                           "column %zu has no value, which takes a float dtype to show as NaN",
                           column + 1));
    return tdb_lines_misfit(&t->lines, line, cell.text, cell.length, &n);
}

static tdb_status read_row(table *t, tdb_splitter *splitter, const char **at, uint64_t *out)
{
    const char *line = *at;
    TDB_TRY(at_line(t, line, tdb_split_record(splitter, at)));
    const size_t count = splitter->cells.count, width = t->form.width;
    for (size_t i = 0; i < count || i < width; i++) {
        const bool outside = i >= width || t->form.kinds[i] == TDB_COLUMN_MARGIN;
        if (i >= count ? !outside && is_kept(t, i) : outside && splitter->cells.items[i].length)
            return tdb_lines_fail(&t->lines, line, TDB_EFORMAT,
                                  "column %zu is %s, unlike in the rows around it", i + 1,
                                  i < count ? "in use" : "absent");
        if (!outside && is_kept(t, i))
            TDB_TRY(read_cell(t, line, i, splitter->cells.items[i], out++));
    }
    return TDB_OK;
}

static tdb_status add_entry(tdb_entry_batch *batch, int rank, const uint64_t *row)
{
    for (int axis = 0; axis < rank; axis++)
        batch->coordinates[axis][batch->count] = (int64_t)row[axis];
    memcpy(tdb_entry_batch_value(batch), &row[rank], sizeof *row);
    return tdb_entry_batch_push(batch);
}

static tdb_status read_rows(table *t, const tdb_piece *piece, tdb_splitter *splitter)
{
    const bool in_place = t->form.point != t->form.delimiter;
    uint64_t entry[TDB_MAX_RANK + 1];
    tdb_entry_batch batch;
    size_t hollow = 0;
    if (!t->cells)
        TDB_TRY(tdb_entry_batch_begin(&batch, &t->collector));
    const char *at = tdb_table_next_row(&t->form, piece->start, piece->end, &hollow), *next;
    for (int64_t row = 0; row < piece->count && at < piece->end; row++) {
        uint64_t *out = t->cells ? t->cells + (size_t)(piece->first + row) * t->kept : entry;
        if (!in_place || !(next = read_plain_row(t, at, out)))
            TDB_TRY(read_row(t, splitter, (next = at, &next), out));
        if (!t->cells)
            TDB_TRY(add_entry(&batch, (int)t->kept - 1, entry));
        at = tdb_table_next_row(&t->form, next, piece->end, &hollow);
    }
    t->hollow_rows += hollow;
    return t->cells ? TDB_OK : tdb_entry_batch_flush(&batch);
}

static tdb_status read_piece(void *context, tdb_piece *piece)
{
    table *t = context;
    tdb_splitter splitter = {&t->lines, t->form.delimiter};
    tdb_status status = read_rows(t, piece, &splitter);
    tdb_splitter_free(&splitter);
    return status;
}

static tdb_expr *read_matrix(void *context)
{
    table *t = context;
    tdb_txn *txn = t->lines.importer->txn;
    const int64_t shape[] = {tdb_lines_number(&t->lines), (int64_t)t->kept};
    tdb_spill spill;
    if (tdb_cells(2, shape) > t->lines.end - t->lines.start + 1) /* some rows must be short */
        return TDB_REFUSE(txn, TDB_EFORMAT, "most of its rows lack some of its %zu columns",
                          t->kept);
    TDB_BUILD(txn,
              tdb_spill_create(&txn->job, tdb_cells(2, shape) * (int64_t)sizeof *t->cells, &spill));
    t->cells = (uint64_t *)spill.data;
    t->hollow_rows = 0;
    tdb_expr *x = tdb_spilled_node(txn, t->lines.dtype, 2, shape, &spill);
    TDB_PASS(x);
    TDB_BUILD(txn, tdb_lines_run(&t->lines, read_piece, t));
    return x;
}

static tdb_expr *read_entries(void *context)
{
    table *t = context;
    tdb_txn *txn = t->lines.importer->txn;
    if (t->kept < 2 || t->kept > TDB_MAX_RANK + 1)
        return TDB_REFUSE(txn, TDB_EFORMAT,
                          "an entry is 1 to %d indices and a value, and the rows have %zu numbers",
                          TDB_MAX_RANK, t->kept);
    for (size_t i = 0, indices = 0; indices + 1 < t->kept; i++)
        if (is_kept(t, i)) {
            t->form.kinds[i] = TDB_COLUMN_INDICES;
            indices++;
        }
    t->hollow_rows = 0;
    TDB_BUILD(txn, tdb_collector_begin(&t->collector, txn, t->lines.dtype, (int)t->kept - 1, NULL));
    return tdb_collector_end(&t->collector, 0, tdb_lines_run(&t->lines, read_piece, t));
}

static tdb_status weigh_piece(void *context, tdb_piece *piece)
{
    const table *t = context;
    tdb_splitter s = {&t->lines, t->form.delimiter};
    tdb_status status = TDB_OK;
    tdb_numeral n;
    size_t hollow = 0;
    const char *at = piece->start;
    while (!status && (at = tdb_table_next_row(&t->form, at, piece->end, &hollow)) < piece->end) {
        status = tdb_split_record(&s, &at);
        for (size_t i = 0; !status && i < s.cells.count && i < t->form.width; i++) {
            if (t->form.kinds[i] != TDB_COLUMN_UNKNOWN)
                continue;
            const tdb_content content = tdb_cell_read(s.cells.items[i], t->form.point, &n);
            if (content != TDB_CELL_MISSING)
                t->text_lead[i] += content == TDB_CELL_TEXT ? 1 : -1;
        }
    }
    tdb_splitter_free(&s);
    return status;
}

/* A column that was empty in the sample is, like the others, what most of its cells are. */
static tdb_status settle_unknown_columns(table *t)
{
    const size_t width = t->form.width;
    if (!(t->text_lead = tdb_arena_zero(&t->lines.importer->arena, width * sizeof *t->text_lead)))
        return TDB_ENOMEM;
    TDB_TRY(tdb_lines_run(&t->lines, weigh_piece, t));
    for (size_t i = 0; i < width; i++)
        if (t->form.kinds[i] == TDB_COLUMN_UNKNOWN)
            t->form.kinds[i] = t->text_lead[i] > 0 ? TDB_COLUMN_TEXT : TDB_COLUMN_NUMBERS;
    return TDB_OK;
}

static tdb_status read_table(table *t, tdb_expr **value)
{
    t->kept = 0;
    for (size_t i = 0; i < t->form.width; i++)
        t->kept += is_kept(t, i);
    if (!t->kept)
        return TDB_FAIL(TDB_EFORMAT, "none of its columns holds numbers throughout");
    TDB_TRY(count_all(t));
    const bool entries = t->lines.importer->options->coordinates;
    *value = tdb_lines_read(&t->lines, TDB_FLOAT64, entries ? read_entries : read_matrix, t);
    return tdb_expr_status(*value);
}

/* A column that is kept beside the matrix is no loss, and so never an error. */
static tdb_status report_text(const table *t, size_t column, const char *kept_as)
{
    const char *name = t->form.names ? t->form.names[column] : "";
    if (kept_as && !t->lines.importer->options->skipped)
        return TDB_OK;
    return tdb_importer_skip(t->lines.importer, "column %zu%s%.80s%s holds text%s%s%s", column + 1,
                             *name ? " ('" : "", name, *name ? "')" : "",
                             kept_as ? ", so it is not in the matrix but in '" : "",
                             kept_as ? kept_as : "", kept_as ? "'" : "");
}

static tdb_status report_left_out(const table *t, const tdb_text_columns *kept)
{
    tdb_importer *importer = t->lines.importer;
    size_t texts = 0;
    for (size_t i = 0, next = 0, unread = 0; i < t->form.width; i++) {
        if (next < kept->count && kept->items[next].column == i)
            TDB_TRY(report_text(t, i, kept->items[next++].full));
        else if (unread < kept->not_utf8_count && kept->not_utf8[unread] == i)
            TDB_TRY(tdb_importer_skip(importer, "column %zu holds text that is not UTF-8",
                                      kept->not_utf8[unread++] + 1));
        else if (t->form.kinds[i] == TDB_COLUMN_TEXT && i != t->label_column &&
                 ++texts <= MOST_NAMED)
            TDB_TRY(report_text(t, i, NULL));
    }
    if (texts > MOST_NAMED)
        TDB_TRY(tdb_importer_skip(importer, "%zu more columns hold text", texts - MOST_NAMED));
    if (t->form.total)
        TDB_TRY(tdb_importer_skip(importer, "line %lld is a total",
                                  tdb_lines_locate(&t->lines, t->form.total)));
    if (!importer->options->skipped) /* what follows holds no values, so it is never an error */
        return TDB_OK;
    if (t->form.units)
        TDB_TRY(tdb_importer_skip(importer,
                                  "line %lld has no numbers; see the attribute 'preamble'",
                                  tdb_lines_locate(&t->lines, t->form.units)));
    if (t->hollow_rows)
        return tdb_importer_skip(importer, "%zu %s only empty cells", (size_t)t->hollow_rows,
                                 t->hollow_rows > 1 ? "rows have" : "row has");
    return TDB_OK;
}

static tdb_status describe(const table *t, tdb_item *item)
{
    const tdb_table_form *form = &t->form;
    if (form->preamble.length)
        TDB_TRY(tdb_attributes_add_text(&item->attributes, "preamble", form->preamble.text,
                                        form->preamble.length));
    if (!form->names)
        return TDB_OK;
    tdb_attribute *names = tdb_attributes_add(&item->attributes, "columns", TDB_AUTO, t->kept);
    if (!names)
        return TDB_ENOMEM;
    names->list = true;
    for (size_t i = 0, kept = 0; i < form->width; i++)
        if (is_kept(t, i))
            names->strings[kept++] = form->names[i];
    return TDB_OK;
}

/* Empty lines after the last row are no rows that were left out. */
static const char *end_of_rows(const table *t)
{
    const char *end = t->form.total ? t->form.total : t->lines.end, *last = end;
    while (last > t->form.rows && (tdb_is_blank(last[-1]) || tdb_ends_line(last[-1])))
        last--;
    return last > t->form.rows && last < end ? tdb_next_line(last) : end;
}

static tdb_status read_file(tdb_importer *importer, char usual_delimiter)
{
    table t = {0};
    tdb_text_columns texts;
    tdb_expr *labels = NULL;
    tdb_item item = {.attributes = {&importer->arena}};
    if (importer->options->dtype == TDB_STR)
        return tdb_table_read_texts(importer, usual_delimiter);
    TDB_TRY(tdb_lines_open(importer, &t.lines));
    TDB_TRY(tdb_table_form_find(&t.lines, &t.form));
    TDB_TRY(tdb_table_find_label_column(importer, &t.form, &t.label_column));
    t.lines.end = end_of_rows(&t);
    TDB_TRY(read_table(&t, &item.value));
    if (t.wordy) {
        TDB_TRY(settle_unknown_columns(&t));
        TDB_TRY(read_table(&t, &item.value));
    }
    if (t.label_column < t.form.width)
        TDB_TRY(tdb_table_read_labels(&t.lines, &t.form, t.label_column, &labels));
    TDB_TRY(describe(&t, &item));
    TDB_TRY(tdb_text_columns_read(&t.lines, &t.form, t.label_column, &item, &texts));
    TDB_TRY(report_left_out(&t, &texts));
    TDB_TRY(labels ? tdb_table_store_labelled(importer, &t.form, t.label_column, labels, &item)
                   : tdb_importer_store(importer, &item));
    return tdb_text_columns_store(importer, &texts, item.dims[0]);
}

tdb_status tdb_csv_read(tdb_importer *importer)
{
    return read_file(importer, ',');
}

tdb_status tdb_tsv_read(tdb_importer *importer)
{
    return read_file(importer, '\t');
}
