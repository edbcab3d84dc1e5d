/* Working out how a table is laid out: which columns hold numbers, and what lies around them. */
#include <strings.h>

#include "format/csv/sample.h"

enum { LONGEST_PREAMBLE = 1 << 16 };

/* The commonest among the records that have a number. */
static size_t choose_width(tdb_sample *s)
{
    size_t widths[TDB_MOST_SAMPLED], count = 0, best = 0, most = 0;
    for (tdb_sample_restart(s, s->start); tdb_sample_next(s);)
        if (tdb_sample_has_number(s))
            widths[count++] = tdb_sample_width(s);
    for (size_t i = 0; i < count && most <= count / 2; i++) {
        size_t alike = 0;
        for (size_t j = 0; j < count; j++)
            alike += widths[j] == widths[i];
        if (alike > most || (alike == most && widths[i] > best)) {
            best = widths[i];
            most = alike;
        }
    }
    return best;
}

static bool is_all_text(const tdb_sample *s)
{
    tdb_numeral n;
    for (size_t i = 0; i < tdb_sample_width(s); i++)
        if (tdb_cell_read(tdb_sample_cell(s, i), s->form->point, &n) != TDB_CELL_TEXT)
            return false;
    return true;
}

/* By the majority of each column's cells. What is above a heading near the top has no say. */
static tdb_status choose_kinds(tdb_sample *s)
{
    tdb_table_form *form = s->form;
    uint16_t(*tally)[3] = tdb_alloc_zero(form->width * sizeof *tally);
    bool begun = s->options->header != 0, after_heading = false;
    tdb_numeral n;
    if (!tally)
        return TDB_ENOMEM;
    for (tdb_sample_restart(s, s->start); tdb_sample_next(s);) {
        const size_t width = tdb_sample_width(s);
        const bool numbered = width >= form->width && tdb_sample_has_number(s);
        if (numbered && after_heading && s->seen <= TDB_LEAST_SAMPLED)
            memset(tally, 0, form->width * sizeof *tally);
        after_heading = !numbered && !s->options->header && width >= form->width &&
                        (after_heading || is_all_text(s));
        begun |= numbered && width == form->width;
        for (size_t i = 0; begun && width >= form->width && i < form->width; i++)
            tally[i][tdb_cell_read(tdb_sample_cell(s, i), form->point, &n)]++;
    }
    for (size_t i = 0; i < form->width; i++)
        form->kinds[i] = tally[i][TDB_CELL_TEXT] > tally[i][TDB_CELL_NUMBER] ? TDB_COLUMN_TEXT
                         : tally[i][TDB_CELL_NUMBER]                         ? TDB_COLUMN_NUMBERS
                                                                             : TDB_COLUMN_UNKNOWN;
    tdb_free(tally);
    return TDB_OK;
}

static tdb_status take_names(tdb_sample *s, const char *line)
{
    tdb_table_form *form = s->form;
    tdb_arena *arena = &s->lines->importer->arena;
    line = tdb_is_comment(line) && tdb_is_blank(line[1]) ? line + 2 : line;
    if (tdb_split_record(&s->splitter, &line))
        return TDB_OK;
    const size_t count = tdb_sample_width(s);
    /* R leaves out the name of the column that labels the rows. */
    const size_t first = count + 1 == form->width &&
                         (form->kinds[0] == TDB_COLUMN_TEXT ||
                          (*form->rows == '"' && form->kinds[count] != TDB_COLUMN_UNKNOWN));
    size_t named = 0, needed = 0;
    if (!(form->names = tdb_arena_alloc(arena, form->width * sizeof *form->names)))
        return TDB_ENOMEM;
    for (size_t i = 0; i < form->width; i++) {
        tdb_cell cell = i - first < count ? tdb_sample_cell(s, i - first) : (tdb_cell){""};
        if (!(form->names[i] = tdb_arena_text(arena, cell.text, cell.length)))
            return TDB_ENOMEM;
        named += cell.length > 0;
        needed += form->kinds[i] == TDB_COLUMN_NUMBERS;
    }
    if (named < needed && named < 2) /* a title */
        form->names = NULL;
    return TDB_OK;
}

static bool is_margin(const tdb_table_form *form, size_t column)
{
    return form->kinds[column] == TDB_COLUMN_UNKNOWN && (!form->names || !*form->names[column]);
}

static void note_preamble(const tdb_sample *s, const char *top, const tdb_heading *header)
{
    tdb_table_form *form = s->form;
    const char *end = form->names && header->end == form->rows ? header->start : form->rows;
    for (end = end < s->lines->end ? end : s->lines->end; end > top; end--)
        if (!tdb_ends_line(end[-1]) && !tdb_is_blank(end[-1]) && end[-1] != form->delimiter)
            break;
    form->preamble = (tdb_cell){top, (size_t)tdb_min(tdb_max(end - top, 0), LONGEST_PREAMBLE)};
}

/* A spreadsheet's last row may add up the others. */
static void find_total(tdb_sample *s)
{
    static const char *const labels[] = {"total", "totals", "grand total", "sum"};
    const char *at = s->lines->end;
    do {
        while (at > s->form->rows && tdb_ends_line(at[-1]))
            at--;
        while (at > s->form->rows && !tdb_ends_line(at[-1]))
            at--;
    } while (at > s->form->rows && tdb_is_empty_row(at, s->form->delimiter));
    const char *row = at;
    if (row <= s->form->rows || tdb_split_record(&s->splitter, &at) || !tdb_sample_width(s))
        return;
    const tdb_cell label = tdb_sample_cell(s, 0);
    const size_t length = label.length - (label.length && label.text[label.length - 1] == ':');
    for (size_t i = 0; i < TDB_COUNT_OF(labels); i++)
        if (length == strlen(labels[i]) && !strncasecmp(label.text, labels[i], length))
            s->form->total = row;
}

static tdb_status find_form(tdb_sample *s)
{
    const tdb_import_options *options = s->options;
    tdb_table_form *form = s->form;
    const char *top = s->lines->start;
    tdb_heading header = {0};
    form->delimiter = tdb_table_declared_delimiter(&top);
    s->start = s->lines->start;
    for (int line = 0; line < options->header && s->start < s->lines->end; line++) {
        header.start = tdb_ends_line(*s->start) ? header.start : s->start;
        header.end = s->start = tdb_next_line(s->start);
    }
    form->rows = s->start = s->start > top ? s->start : top;

    form->delimiter = options->delimiter ? options->delimiter : form->delimiter;
    s->splitter.delimiter = form->delimiter =
        form->delimiter ? form->delimiter : tdb_sample_delimiter(s);
    if (!(form->point = options->decimal))
        TDB_TRY(tdb_sample_point(s));
    if (!(form->width = choose_width(s)))
        return tdb_detailed(TDB_DETAIL_NEEDS_DELIMITER,
                            tdb_fail(TDB_EFORMAT,
                                     "its first rows have no numbers; if it has some, give the "
                                     "delimiter or header option, and if it is all text, the dtype "
                                     "str"));
    if (!(form->kinds = tdb_arena_alloc(&s->lines->importer->arena, form->width)))
        return TDB_ENOMEM;
    TDB_TRY(choose_kinds(s));
    if (!options->header)
        TDB_TRY(tdb_sample_find_rows(s, &header));
    if (header.start)
        TDB_TRY(take_names(s, header.start));
    for (size_t i = 0; i < form->width && is_margin(form, i); i++)
        form->kinds[i] = TDB_COLUMN_MARGIN;
    for (size_t i = form->width; i-- && is_margin(form, i);)
        form->kinds[i] = TDB_COLUMN_MARGIN;
    note_preamble(s, top, &header);
    find_total(s);
    return TDB_OK;
}

tdb_status tdb_table_form_find(const tdb_lines *lines, tdb_table_form *form)
{
    const tdb_import_options *options = lines->importer->options;
    const unsigned char delimiter = (unsigned char)options->delimiter;
    if (options->decimal && options->decimal != '.' && options->decimal != ',')
        return TDB_FAIL(TDB_EINVAL, "the decimal mark is '.' or ','");
    if (delimiter >= 0x80 || (delimiter && strchr("\"\r\n.+-eE0123456789", delimiter)))
        return TDB_FAIL(TDB_EINVAL,
                        "the delimiter must be ASCII, and no part of a number or a quote");
    *form = (tdb_table_form){0};
    tdb_sample s = {lines, options, form, {lines}};
    tdb_status status = find_form(&s);
    tdb_splitter_free(&s.splitter);
    return s.status ? TDB_FAIL(s.status, "out of memory") : status;
}
