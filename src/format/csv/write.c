/* CSV and TSV: a dense tensor as a matrix, and a sparse one as a row for each entry. */
#include <stdio.h>
#include <unistd.h>

#include "base/shown.h"
#include "expr/labels.h"
#include "format/csv/csv.h"
#include "format/text_cells.h"

enum { MOST_SPELLED = 1 << 20 }; /* columns; the row is held in memory */

enum { TEXT_AT_ONCE = 1 << 16 };

bool tdb_starts_formula(const char *text)
{
    return *text && strchr("=+-@\t\r", *text);
}

/* A sign alone, or before a number, is data that no spreadsheet runs. */
static bool is_formula(const char *text)
{
    const bool has_sign = *text == '+' || *text == '-';
    return has_sign ? text[1 + strspn(text + 1, "0123456789.")] : tdb_starts_formula(text);
}

/* A spreadsheet would run a text such as =cmd() as a formula; an apostrophe keeps it text. A
 * terminal would obey its control characters, so those may be `spelled` out. */
static tdb_status add_text(tdb_text *line, const char *word, bool guarded, bool spelled, char after)
{
    tdb_text plain = {0};
    tdb_text_collect(&plain, guarded ? "'" : "");
    while (spelled && *word)
        tdb_text_collect(&plain, tdb_show_next(&word).text);
    tdb_text_collect(&plain, word);
    const char *text = tdb_text_string(&plain);
    size_t size = text ? csv_write(NULL, 0, text, strlen(text)) : 0, start = line->chars.count;
    tdb_text_repeat(line, after, size + 1);
    if (text && !line->failed)
        csv_write(line->chars.items + start, size, text, strlen(text));
    tdb_text_free(&plain);
    return text && tdb_text_string(line) ? TDB_OK : TDB_ENOMEM;
}

typedef struct header {
    tdb_text line;
    bool spelled;
} header;

static tdb_status add_name(header *h, const char *name, char after)
{
    return add_text(&h->line, name, tdb_starts_formula(name), h->spelled, after);
}

typedef struct text_rows {
    tdb_output *output;
    int64_t columns, done;
    char delimiter;
    bool spelled;
    const tdb_words *heads;
    tdb_text lines;
    tdb_error error;
} text_rows;

static tdb_status send_lines(text_rows *t)
{
    const size_t size = t->lines.chars.count;
    t->lines.chars.count = 0;
    return t->lines.failed ? TDB_ENOMEM : tdb_output_write(t->output, t->lines.chars.items, size);
}

/* A missing text is an empty cell. Alone on its line that would be skipped, so it is then NA. */
static bool write_text(void *context, const char *text)
{
    text_rows *t = context;
    if (t->heads && t->done % t->columns == 0)
        tdb_text_collect(&t->lines, tdb_words_at(t->heads, (int32_t)(t->done / t->columns)));
    const char after = (char)(++t->done % t->columns ? t->delimiter : '\n');
    tdb_status status = TDB_OK;
    if (text)
        status = add_text(&t->lines, text, is_formula(text), t->spelled, after);
    else
        tdb_text_format(&t->lines, "%s%c", t->columns == 1 && !t->heads ? "NA" : "", after);
    if (!status && t->lines.chars.count >= TEXT_AT_ONCE)
        status = send_lines(t);
    if (status)
        tdb_error_save(&t->error, status);
    return !status;
}

static tdb_status write_texts(tdb_output *output, tdb_expr *x, int64_t columns, char delimiter,
                              const tdb_words *heads)
{
    text_rows t = {output, columns, .delimiter = delimiter, .spelled = isatty(output->descriptor),
                   .heads = heads};
    TDB_TRY(tdb_output_check_room(output, tdb_expr_cells(x)));
    tdb_status status = tdb_read_texts(x, write_text, &t);
    if (!status)
        status = send_lines(&t);
    tdb_text_free(&t.lines);
    return t.error.status ? tdb_error_raise(&t.error) : status;
}

/* Labels as cells, each followed by the delimiter. Numbers need no quotes. */
static tdb_status make_label_cells(tdb_output *output, tdb_expr *labels, char delimiter,
                                   tdb_words *out)
{
    tdb_text_cells cells;
    tdb_text cell = {0};
    const bool spelled = isatty(output->descriptor);
    tdb_status status = tdb_text_cells_of(tdb_labels_spelled(labels), &cells);
    for (int64_t i = 0; !status && i < cells.count; i++) {
        const char *text = tdb_text_cell(&cells, i);
        cell.chars.count = 0;
        if (text && labels->dtype == TDB_STR)
            status = add_text(&cell, text, is_formula(text), spelled, delimiter);
        else
            tdb_text_format(&cell, "%s%c", text ? text : "", delimiter);
        if (!status)
            status = cell.failed
                         ? TDB_ENOMEM
                         : tdb_words_push(out, (tdb_bytes){(const uint8_t *)cell.chars.items,
                                                           cell.chars.count});
    }
    tdb_text_free(&cell);
    return status;
}

static tdb_status add_column_labels(tdb_expr *labels, char delimiter, header *h)
{
    tdb_text_cells cells;
    TDB_TRY(tdb_text_cells_of(tdb_labels_spelled(labels), &cells));
    for (int64_t i = 0; i < cells.count; i++) {
        const char *text = tdb_text_cell(&cells, i);
        TDB_TRY(add_name(h, text ? text : "", i + 1 < cells.count ? delimiter : '\n'));
    }
    return TDB_OK;
}

/* The name above the rows' labels. One that an import made up, such as log_row, was not there. */
static const char *corner_of(const tdb_expr *x)
{
    const char *dim = x->dims[0] ? x->dims[0] : "", *last = strrchr(dim, '_');
    return last && !strncmp(last, "_row", 4) && !last[4 + strspn(last + 4, "0123456789")] ? ""
                                                                                          : dim;
}

static tdb_status make_header(const tdb_exported *exported, const tdb_expr *x, int64_t columns,
                              bool has_row_labels, char delimiter, header *h)
{
    tdb_attributes attributes;
    tdb_expr *labels = NULL;
    TDB_TRY(has_row_labels ? add_name(h, corner_of(x), delimiter) : TDB_OK);
    TDB_TRY(x->rank == 2 && !x->fill && columns ? tdb_labels_of(x, 1, &labels) : TDB_OK);
    if (labels)
        return add_column_labels(labels, delimiter, h);
    TDB_TRY(tdb_exported_attributes(exported, 0, &attributes));
    const tdb_attribute *names = tdb_attributes_find(&attributes, "columns");
    if (names && !names->dtype && (int64_t)names->count == columns) {
        for (size_t i = 0; i < names->count; i++)
            TDB_TRY(add_name(h, names->strings[i], i + 1 < names->count ? delimiter : '\n'));
        return TDB_OK;
    }
    if (has_row_labels && x->rank == 1)
        return add_name(h, exported->names && *exported->names ? *exported->names : "value", '\n');
    if (has_row_labels)
        return add_column_labels(tdb_positions(x->txn, 1, 0, columns), delimiter, h);
    for (int axis = 0; x->fill && axis < x->rank; axis++) {
        char name[16];
        snprintf(name, sizeof name, "i%d", axis);
        TDB_TRY(add_name(h, x->dims[axis] ? x->dims[axis] : name, delimiter));
    }
    return x->fill ? add_name(h, "value", '\n') : TDB_OK;
}

/* A first row of rising integers could be taken for names, so floats there go as 0.0, 1.0. */
static tdb_status spell_first_row(tdb_expr *x, int64_t columns, char delimiter, tdb_text *line)
{
    const size_t size = (size_t)columns * sizeof(double);
    double *row = tdb_alloc(size);
    tdb_status status =
        row ? tdb_read(tdb_cast(tdb_narrow(x, 0, 0, 1), TDB_FLOAT64), row, size) : TDB_ENOMEM;
    bool like_names = !status && (columns > 1 || row[0] == 0);
    for (int64_t i = 0; like_names && i < columns; i++)
        like_names =
            row[i] == trunc(row[i]) && fabs(row[i]) < 0x1p53 && (!i || row[i] > row[i - 1]);
    for (int64_t i = 0; like_names && i < columns; i++)
        tdb_text_format(line, "%.0f.0%c", row[i], i + 1 < columns ? delimiter : '\n');
    tdb_free(row);
    return status ? status : tdb_text_string(line) ? TDB_OK : TDB_ENOMEM;
}

/* NULL if it has none, or is its own labels. */
static tdb_status find_row_labels(const tdb_expr *x, tdb_expr **labels)
{
    *labels = NULL;
    if (x->fill || !x->rank || (x->rank == 2 && !x->shape[1]))
        return TDB_OK;
    TDB_TRY(tdb_labels_of(x, 0, labels));
    if (*labels && x->origin && (*labels)->origin && x->origin->tensor == (*labels)->origin->tensor)
        *labels = NULL;
    return TDB_OK;
}

static tdb_status write_rows(tdb_output *output, const tdb_exported *exported, char delimiter,
                             tdb_words *heads)
{
    tdb_expr *x = exported->values[0];
    TDB_TRY(tdb_expr_status(x = x->words ? tdb_todense(x) : x));
    if (tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX)
        return TDB_FAIL(TDB_ETYPE, "a table cannot hold complex numbers; export real() and imag()");
    if (!x->fill && x->rank > 2)
        return TDB_FAIL(TDB_ESHAPE,
                        "a table cannot hold the shape %s; export a 2-d slice or reshape() of it, "
                        "or tosparse() for a row per entry",
                        tdb_shape_format(x->rank, x->shape).text);
    const int64_t columns = x->fill ? x->rank + 1 : x->rank == 2 ? x->shape[1] : 1;
    tdb_expr *labels;
    TDB_TRY(find_row_labels(x, &labels));
    TDB_TRY(labels ? make_label_cells(output, labels, delimiter, heads) : TDB_OK);
    heads = labels ? heads : NULL;
    header h = {.spelled = isatty(output->descriptor)};
    tdb_status status = make_header(exported, x, columns, labels, delimiter, &h);
    if (!status && !h.line.chars.count && tdb_is_inexact(x->dtype) && x->rank && x->shape[0] > 1 &&
        columns && columns <= MOST_SPELLED) {
        status = spell_first_row(x, columns, delimiter, &h.line);
        x = h.line.chars.count ? tdb_narrow(x, 0, 1, x->shape[0] - 1) : x;
    }
    if (!status)
        status = tdb_output_write(output, h.line.chars.items, h.line.chars.count);
    tdb_text_free(&h.line);
    TDB_TRY(status);
    if (x->words)
        return write_texts(output, x, columns, delimiter, heads);
    if (x->fill)
        return tdb_write_entries(output, x, 0, delimiter, true);
    return tdb_write_rows(output, x, columns, delimiter, heads);
}

static tdb_status write_table(tdb_output *output, const tdb_exported *exported, char delimiter)
{
    tdb_words heads = {output->job};
    const tdb_status status = write_rows(output, exported, delimiter, &heads);
    tdb_words_free(&heads);
    return status;
}

static tdb_status write_csv(tdb_output *output, const tdb_exported *exported)
{
    return write_table(output, exported, ',');
}

static tdb_status write_tsv(tdb_output *output, const tdb_exported *exported)
{
    return write_table(output, exported, '\t');
}

const tdb_format tdb_csv_format = {"csv", ".csv", tdb_csv_read, write_csv,
                                   TDB_IS_TABLE | TDB_IS_TEXT | TDB_HOLDS_TEXT};
const tdb_format tdb_tsv_format = {"tsv", ".tsv .tab .txt", tdb_tsv_read, write_tsv,
                                   TDB_IS_TABLE | TDB_IS_TEXT | TDB_HOLDS_TEXT};
