/* CSV and TSV: a dense tensor as a matrix, and a sparse one as a row for each entry. */
#include <stdio.h>

#include "base/shown.h"
#include "expr/text.h"
#include "format/csv/csv.h"

enum { MOST_SPELLED = 1 << 20 }; /* columns; the row is held in memory */

enum { TEXT_AT_ONCE = 1 << 16 };

static bool starts_formula(const char *text)
{
    return *text && strchr("=+-@\t\r", *text);
}

/* A sign alone, or before a number, is data that no spreadsheet runs. */
static bool is_formula(const char *text)
{
    const bool has_sign = *text == '+' || *text == '-';
    return has_sign ? text[1 + strspn(text + 1, "0123456789.")] : starts_formula(text);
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

static tdb_status add_name(tdb_text *line, const char *name, char after)
{
    return add_text(line, name, starts_formula(name), true, after);
}

typedef struct text_rows {
    tdb_output *output;
    int64_t columns, done;
    char delimiter;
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
    const char after = (char)(++t->done % t->columns ? t->delimiter : '\n');
    tdb_status status = TDB_OK;
    if (text)
        status = add_text(&t->lines, text, is_formula(text), !t->output->temporary, after);
    else
        tdb_text_format(&t->lines, "%s%c", t->columns == 1 ? "NA" : "", after);
    if (!status && t->lines.chars.count >= TEXT_AT_ONCE)
        status = send_lines(t);
    if (status)
        tdb_error_save(&t->error, status);
    return !status;
}

static tdb_status write_texts(tdb_output *output, tdb_expr *x, int64_t columns, char delimiter)
{
    text_rows t = {output, columns, .delimiter = delimiter};
    TDB_TRY(tdb_output_check_room(output, tdb_expr_cells(x)));
    tdb_status status = tdb_read_texts(x, write_text, &t);
    if (!status)
        status = send_lines(&t);
    tdb_text_free(&t.lines);
    return t.error.status ? tdb_error_raise(&t.error) : status;
}

static tdb_status make_header(const tdb_exported *exported, const tdb_expr *x, int64_t columns,
                              char delimiter, tdb_text *line)
{
    tdb_attributes attributes;
    TDB_TRY(tdb_exported_attributes(exported, 0, &attributes));
    const tdb_attribute *names = tdb_attributes_find(&attributes, "columns");
    if (names && !names->dtype && (int64_t)names->count == columns) {
        for (size_t i = 0; i < names->count; i++)
            TDB_TRY(add_name(line, names->strings[i], i + 1 < names->count ? delimiter : '\n'));
        return TDB_OK;
    }
    for (int axis = 0; x->fill && axis < x->rank; axis++) {
        char name[16];
        snprintf(name, sizeof name, "i%d", axis);
        TDB_TRY(add_name(line, x->dims[axis] ? x->dims[axis] : name, delimiter));
    }
    return x->fill ? add_name(line, "value", '\n') : TDB_OK;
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

static tdb_status write_table(tdb_output *output, const tdb_exported *exported, char delimiter)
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
    tdb_text header = {0};
    tdb_status status = make_header(exported, x, columns, delimiter, &header);
    if (!status && !header.chars.count && tdb_is_inexact(x->dtype) && x->rank && x->shape[0] > 1 &&
        columns && columns <= MOST_SPELLED) {
        status = spell_first_row(x, columns, delimiter, &header);
        x = header.chars.count ? tdb_narrow(x, 0, 1, x->shape[0] - 1) : x;
    }
    if (!status)
        status = tdb_output_write(output, header.chars.items, header.chars.count);
    tdb_text_free(&header);
    TDB_TRY(status);
    if (x->words)
        return write_texts(output, x, columns, delimiter);
    if (x->fill)
        return tdb_write_entries(output, x, 0, delimiter, true);
    return tdb_write_rows(output, x, columns, delimiter);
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
const tdb_format tdb_tsv_format = {"tsv", ".tsv .tab .txt", tdb_csv_read, write_tsv,
                                   TDB_IS_TABLE | TDB_IS_TEXT | TDB_HOLDS_TEXT};
