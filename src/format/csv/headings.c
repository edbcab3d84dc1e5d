/* Telling a table's titles, header and units from its first row. Where two readings are both
 * likely, the user is asked. */
#include "format/csv/sample.h"

/* What a record has in the columns that are not text. */
typedef struct profile {
    const char *start, *end;
    size_t width, filled, numbers, texts;
    size_t quotes, commas;      /* quote marks in the record; cells with a comma */
    size_t errors, number_like; /* among the texts */
    bool spoiled;               /* see is_spoiled_row() */
    size_t integers;            /* numbers that are written as such */
    bool rising, steady;        /* all are, and each is larger than the last; by `step` */
    bool starts_with_text;
    double first, last, step;
    char word[32]; /* the first text */
} profile;

/* As no float of pandas is, and no TRUE or FALSE. */
static bool is_integer(tdb_cell cell, const tdb_numeral *n)
{
    return n->whole && tdb_is_digit(cell.text[cell.length - 1]);
}

static profile profile_of(const tdb_sample *s)
{
    profile p = {s->record, s->at, tdb_sample_width(s), .rising = true, .steady = true};
    tdb_numeral n;
    for (const char *at = p.start; !tdb_ends_line(*at); at++)
        p.quotes += *at == '"';
    for (size_t i = 0; i < p.width; i++) {
        const tdb_cell cell = tdb_sample_cell(s, i);
        const tdb_content content = tdb_cell_read(cell, s->form->point, &n);
        p.starts_with_text |= content == TDB_CELL_TEXT && !p.filled;
        p.filled += cell.length > 0;
        p.commas += memchr(cell.text, ',', cell.length) != NULL;
        if (i < s->form->width && s->form->kinds[i] == TDB_COLUMN_TEXT)
            continue;
        if (content == TDB_CELL_TEXT) {
            if (!p.texts++)
                memcpy(p.word, cell.text, tdb_min_size(cell.length, sizeof p.word - 1));
            p.errors += tdb_cell_is_error(cell);
            p.number_like += tdb_cell_is_number_like(cell);
        }
        if (content != TDB_CELL_NUMBER)
            continue;
        p.first = p.numbers ? p.first : n.real;
        p.step = p.numbers == 1 ? n.real - p.first : p.step;
        p.rising &= is_integer(cell, &n) && (!p.numbers || n.real > p.last);
        p.steady &= p.rising && n.real == p.first + p.step * (double)p.numbers;
        p.integers += is_integer(cell, &n);
        p.last = n.real;
        p.numbers++;
    }
    return p;
}

static bool lists_years(const profile *p)
{
    return p->steady && p->step >= 1 && p->step <= 10 && p->first >= 1800 && p->first <= 2100;
}

/* pandas heads nameless columns 0, 1, 2, ... */
static bool counts_columns(const profile *p)
{
    return p->steady && p->first == 0 && (p->step == 1 || p->numbers == 1);
}

static tdb_status ask_about_header(const tdb_sample *s, const profile *p)
{
    const char *line = p->start;
    const long long number = tdb_lines_locate(s->lines, line);
    if (p->texts)
        return tdb_detailed(
            TDB_DETAIL_NEEDS_HEADER,
            tdb_lines_fail(s->lines, line, TDB_EFORMAT,
                           "'%s' is not a number; correct it, or if this line names the "
                           "columns, give the header option: %lld",
                           p->word, number));
    return tdb_detailed(
        TDB_DETAIL_NEEDS_HEADER,
        tdb_lines_fail(s->lines, line, TDB_EFORMAT,
                       "this may be names of columns or a row of numbers; give the header "
                       "option: %lld if it is names, %lld if it is a row",
                       number, number - 1));
}

/* The rest of the sample, as evidence on the row above it. */
typedef struct body {
    size_t numbers, integers;
    bool counts_on;        /* from that row, as in 0,1,2 then 3,4,5 */
    bool fractional_steps; /* from 0, as in 0.1 then 0.2; whoever writes 1.0 would have written 0.0
                            */
} body;

static body body_below(tdb_sample *s, const profile *row)
{
    body b = {.counts_on = true, .fractional_steps = true};
    double last = row->last, step = 0;
    for (tdb_sample_restart(s, row->end); tdb_sample_next(s);) {
        const profile p = profile_of(s);
        b.counts_on &= p.steady && p.step == 1 && p.first == last + 1;
        last = p.last;
        if (!p.numbers || isnan(p.first))
            continue;
        step = b.numbers ? step : p.first;
        b.numbers += p.numbers;
        b.integers += p.integers;
        b.fractional_steps &= p.first != trunc(p.first) &&
                              fabs(p.first / (double)b.numbers - step) <= fabs(step) / 100;
    }
    b.fractional_steps &= b.numbers != 1;
    return b;
}

/* Whether a first row of rising integers is as likely to be names as values. */
static bool may_be_names(tdb_sample *s, const profile *row)
{
    const body b = body_below(s, row);
    if (row->width == 1) /* pandas does not mix integers and floats in a column */
        return counts_columns(row) && !b.fractional_steps &&
               (!b.integers || b.integers == b.numbers);
    if (counts_columns(row))
        return row->numbers > 1 && !b.counts_on;
    const bool numbered = row->numbers > 2 || (row->first == 1 && row->step == 1);
    return numbered && b.numbers && !b.integers;
}

/* Whether the record is 0, 1, 2, ... also above a column of text. */
static bool counts_text_columns(const tdb_sample *s, const profile *row)
{
    tdb_numeral n;
    for (size_t i = 0; i < row->width; i++)
        if (tdb_cell_read(tdb_sample_cell(s, i), s->form->point, &n) != TDB_CELL_NUMBER ||
            !n.whole || n.real != (double)i)
            return false;
    return row->numbers < row->width;
}

/* R and export put names in quotes, and numbers only if they have a comma. */
static bool is_quoted_as_names(const profile *row, const profile *next)
{
    return row->quotes == 2 * row->width && !row->commas && next->numbers &&
           next->quotes <= 2 * (next->width - next->numbers);
}

/* A table without words above it may still have numbers for names. */
static tdb_status judge_first_row(tdb_sample *s, const profile *row, profile *header)
{
    const bool cornered = tdb_sample_cell(s, 0).length == 0 && row->filled + 1 == row->width;
    if (counts_text_columns(s, row))
        *header = *row;
    if (header->start == row->start || !tdb_sample_next(s))
        return TDB_OK;
    const profile next = profile_of(s);
    const bool over_labels = cornered && next.filled > 0 && tdb_sample_cell(s, 0).length;
    if ((counts_columns(row) && over_labels) || is_quoted_as_names(row, &next)) {
        *header = *row;
        return TDB_OK;
    }
    const bool years = lists_years(row) && !lists_years(&next);
    return years || (row->rising && may_be_names(s, row)) ? ask_about_header(s, row) : TDB_OK;
}

/* The heading with most cells names the columns, and of those the first that is all words. */
static bool is_better_header(const tdb_table_form *form, const profile *p, const profile *best)
{
    if (p->width + 1 < form->width || !p->filled || p->filled > form->width ||
        p->numbers > p->texts)
        return false;
    if (best->filled + 1 == p->filled && !strcmp(p->word, "-")) /* the unit of a nameless index */
        return false;
    if (p->filled != best->filled)
        return p->filled > best->filled;
    return form->width == 1 || best->numbers > p->numbers || tdb_is_comment(best->start);
}

/* Whether what seems a heading is more likely a row whose numbers are all faulty. Names such as
 * 400nm are common, but not under a line of other names. */
static bool is_spoiled_row(const profile *p, const profile *above)
{
    if (above->filled < p->filled)
        return p->texts && p->errors == p->texts;
    const bool lone_mark = p->texts == 1 && strchr("-?.*", p->word[0]) && !p->word[1];
    return lone_mark || (p->texts && p->errors + p->number_like == p->texts);
}

/* Find the first row that is clearly numbers, and the last heading above it. */
static profile pass_headings(tdb_sample *s, profile *last, profile *header)
{
    const size_t width = s->form->width;
    for (tdb_sample_restart(s, s->start); tdb_sample_next(s);) {
        profile p = profile_of(s);
        const bool comment = tdb_is_comment(p.start) && (p.texts || !tdb_sample_has_number(s));
        if (!comment && !p.texts && p.numbers && (p.width >= width || p.numbers == p.filled))
            return p;
        if (!comment && !p.texts && p.width >= width)
            continue;
        p.spoiled = !comment && p.width >= width && is_spoiled_row(&p, last);
        *last = p;
        last->numbers = comment ? 0 : p.numbers;
        *header = is_better_header(s->form, &p, header) ? p : *header;
    }
    return (profile){0};
}

/* A column of 1,5 and 2,5 looks like two columns of integers under a title. */
static bool may_be_one_column(const tdb_sample *s, const profile *last, const profile *row)
{
    return last->width == 1 && row->numbers == 2 && s->form->width == 2 &&
           s->form->delimiter == ',' && !s->options->delimiter && !tdb_is_comment(last->start) &&
           row->integers && !memchr(row->start, '.', (size_t)(row->end - row->start));
}

static tdb_status find_rows(tdb_sample *s, profile *header)
{
    tdb_table_form *form = s->form;
    profile last = {.end = s->start};
    const profile row = pass_headings(s, &last, header);
    if (last.numbers && header->start != last.start && header->filled + 1 >= form->width &&
        header->width >= form->width) {
        form->rows = last.start; /* under a header it is a row, and reading it names the fault */
        return TDB_OK;
    }
    const bool setting = last.filled == 2 && last.filled < row.filled && last.starts_with_text;
    const bool mostly_numbers = last.numbers && last.numbers >= last.texts;
    if (last.spoiled || (mostly_numbers && last.width >= form->width && !setting))
        return ask_about_header(s, &last);
    if (may_be_one_column(s, &last, &row))
        return tdb_detailed(
            TDB_DETAIL_NEEDS_COMMA,
            tdb_lines_fail(s->lines, row.start, TDB_EFORMAT,
                           "this may be two numbers or one with a decimal comma; give ',' as "
                           "the delimiter option or as the decimal option"));
    form->rows = last.end;
    if (header->start && header->start != last.start && !tdb_is_comment(last.start))
        form->units = last.start;
    if (header->filled < row.numbers) {
        TDB_TRY(judge_first_row(s, &row, header));
        form->rows = header->start == row.start ? row.end : form->rows;
    }
    return TDB_OK;
}

tdb_status tdb_sample_find_rows(tdb_sample *s, tdb_heading *header)
{
    profile found = {0};
    tdb_status status = find_rows(s, &found);
    *header = (tdb_heading){found.start, found.end};
    return status;
}
