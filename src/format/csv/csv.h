/* CSV and TSV. cells.c splits records, sample.c, form.c and headings.c work out how a file was
 * saved, read.c reads its rows, and labels.c names and labels its axes. */
#pragma once

#include "format/csv/cells.h"

typedef enum tdb_column_kind {
    TDB_COLUMN_NUMBERS,
    TDB_COLUMN_UNKNOWN, /* no cell that was looked at holds anything */
    TDB_COLUMN_INDICES,
    TDB_COLUMN_TEXT,
    TDB_COLUMN_ROW_NUMBERS, /* or other numbers that label the rows */
    TDB_COLUMN_MARGIN       /* nameless and empty, at the edge of the table */
} tdb_column_kind;

/* How a file is laid out. */
typedef struct tdb_table_form {
    char delimiter, point;
    const char *rows;  /* where they start */
    const char *units; /* a heading between the header and them, or NULL */
    const char *total; /* the line after them that adds them up, or NULL */
    size_t width;
    uint8_t *kinds;
    const char **names; /* NULL without a header */
    tdb_cell preamble;  /* the text above the rows, if it is more than a header */
} tdb_table_form;

/* The delimiter in Excel's line `sep=;`, which *at is then moved past; or 0. */
static inline char tdb_table_declared_delimiter(const char **at)
{
    const char *line = *at;
    if (strncmp(line, "sep=", 4) != 0 || tdb_ends_line(line[4]) || !tdb_ends_line(line[5]))
        return 0;
    *at = tdb_next_line(line);
    return line[4];
}

/* form.c: follow the import's options, and work out the rest from the first rows. */
tdb_status tdb_table_form_find(const tdb_lines *lines, tdb_table_form *form);

/* The first row at or after `at`. Counts those passed over that have cells, though empty ones; in a
 * table of one column, an empty line may be such a row. */
static inline const char *tdb_table_next_row(const tdb_table_form *form, const char *at,
                                             const char *end, size_t *hollow)
{
    for (; at < end && !tdb_is_digit(*at); at = tdb_next_line(at)) {
        if (tdb_is_empty_row(at, form->delimiter))
            *hollow += form->width == 1 || (*at == form->delimiter && *at != ' ');
        else if (form->kinds[0] == TDB_COLUMN_TEXT || !tdb_is_comment(at))
            break;
    }
    return at;
}

/* row_labels.c: a column of the rows that the pieces have counted, as text. Those that are not
 * UTF-8 are left out, as other text is, and give NULL. */
tdb_status tdb_table_read_labels(const tdb_lines *lines, const tdb_table_form *form, size_t column,
                                 tdb_expr **labels);

/* text_columns.c: the other columns of text, as vectors beside the table. */
enum { TDB_MOST_TEXT_COLUMNS = 100 };

typedef struct tdb_text_columns {
    size_t count;
    struct tdb_text_column {
        size_t column;
        const char *name, *full; /* without the prefix, and with it */
        tdb_expr *values;
    } items[TDB_MOST_TEXT_COLUMNS];
    size_t not_utf8_count, not_utf8[TDB_MOST_TEXT_COLUMNS]; /* columns that were left out */
} tdb_text_columns;

/* Read those that can be kept, and list them in the table's attributes. `labels` is the column that
 * labels the rows. */
tdb_status tdb_text_columns_read(const tdb_lines *lines, const tdb_table_form *form, size_t labels,
                                 tdb_item *table, tdb_text_columns *texts);
tdb_status tdb_text_columns_store(tdb_importer *importer, const tdb_text_columns *texts,
                                  const char *dim);

/* labels.c */

/* The column that labels the rows, whose kind this settles; or the form's width if none does. */
tdb_status tdb_table_find_label_column(tdb_importer *importer, tdb_table_form *form,
                                       size_t *column);

/* Add a cell to a loader, without the apostrophe that an export puts before a formula. */
tdb_status tdb_table_add_text(tdb_text_loader *loader, tdb_cell cell);

/* Have the table stored with the cells of that column, as text, and its header for labels. */
tdb_status tdb_table_store_labelled(tdb_importer *importer, const tdb_table_form *form,
                                    size_t column, tdb_expr *row_labels, tdb_item *table);

/* texts.c: the whole table as text. */
tdb_status tdb_table_read_texts(tdb_importer *importer, char usual_delimiter);

/* write.c: whether a spreadsheet might run the text. */
bool tdb_starts_formula(const char *text);

tdb_reader tdb_csv_read, tdb_tsv_read;
