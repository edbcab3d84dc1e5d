#include "format/csv/sample.h"

enum { SAMPLE_BYTES = 1 << 20 };

/* A record that cannot be split is passed over here, and reported when the rows are read. */
bool tdb_sample_next(tdb_sample *s)
{
    while (s->at < s->lines->end && s->seen < TDB_MOST_SAMPLED && !s->status &&
           s->splitter.wasted < SAMPLE_BYTES &&
           (s->seen < TDB_LEAST_SAMPLED || s->at - s->start < SAMPLE_BYTES)) {
        if (tdb_is_empty_row(s->record = s->at, s->splitter.delimiter)) {
            s->at = tdb_next_line(s->at);
            continue;
        }
        s->seen++;
        tdb_status status = tdb_split_record(&s->splitter, &s->at);
        if (!status)
            return true;
        s->status = status == TDB_EFORMAT ? TDB_OK : status;
    }
    return false;
}

bool tdb_sample_has_number(const tdb_sample *s)
{
    for (size_t i = 0; i < tdb_sample_width(s); i++)
        if (tdb_cell_is_number(tdb_sample_cell(s, i), s->form->point))
            return !tdb_sample_is_remark(s);
    return false;
}

/* The bytes of a record that are numbers, with either decimal mark. */
static size_t covered_by_numbers(const tdb_sample *s)
{
    size_t covered = 0;
    for (size_t i = 0; i < tdb_sample_width(s) && tdb_sample_width(s) > 1; i++) {
        const tdb_cell cell = tdb_sample_cell(s, i);
        covered += tdb_cell_is_number(cell, '.') || tdb_cell_is_number(cell, ',') ? cell.length : 0;
    }
    return tdb_sample_is_remark(s) ? 0 : covered;
}

/* Whether a row of numbers comes right under as many names. */
static bool has_header(tdb_sample *s, char delimiter)
{
    size_t names = 0;
    s->splitter.delimiter = delimiter;
    for (tdb_sample_restart(s, s->start); tdb_sample_next(s);) {
        const size_t width = tdb_sample_width(s);
        const bool numbered = covered_by_numbers(s);
        if (numbered && width == names)
            return true;
        names = numbered || tdb_sample_is_remark(s) ? 0 : width;
    }
    return false;
}

/* The best delimiter is the one under which most of the text is numbers. */
char tdb_sample_delimiter(tdb_sample *s)
{
    char best = ',';
    size_t most = 0;
    for (const char *candidate = "\t;,| "; *candidate; candidate++) {
        size_t covered = 0;
        s->splitter.delimiter = *candidate;
        for (tdb_sample_restart(s, s->start); tdb_sample_next(s);)
            covered += covered_by_numbers(s);
        /* Text such as 13 Jan 2024 has spaces and numbers in it too, so a space must win by far,
         * and not against a header. */
        const bool wins =
            *candidate == ' ' ? covered > most + most / 2 && !has_header(s, best) : covered > most;
        if (wins && *candidate != s->options->decimal) {
            best = *candidate;
            most = covered;
        }
    }
    return most || s->options->decimal != ',' ? best : ';';
}

typedef struct evidence {
    size_t points, commas;
    const char *unclear; /* the first line with a number such as 1,234 */
    char text[16], mark;
} evidence;

static void weigh_record(const tdb_sample *s, evidence *e)
{
    for (size_t i = 0; i < tdb_sample_width(s) && !tdb_sample_is_remark(s); i++) {
        const tdb_cell *cell = &s->splitter.cells.items[i];
        const char *comma = memchr(cell->text, ',', cell->length);
        if (!comma && !memchr(cell->text, '.', cell->length))
            continue;
        bool as_point = tdb_cell_is_number(*cell, '.'), as_comma = tdb_cell_is_number(*cell, ',');
        e->points += as_point && !as_comma;
        e->commas += as_comma && !as_point;
        if (as_point && as_comma && (!e->unclear || (!comma && e->mark == ','))) {
            e->unclear = s->record;
            e->mark = comma ? ',' : '.';
            *(char *)mempcpy(e->text, cell->text, tdb_min_size(cell->length, 15)) = '\0';
        }
    }
}

/* Semicolons go with decimal commas, and other delimiters with points. 1.234 in the first kind of
 * file and 1,234 in the second are unclear, unless another number settles it. */
tdb_status tdb_sample_point(tdb_sample *s)
{
    const char delimiter = s->form->delimiter, usual = delimiter == ';' ? ',' : '.';
    evidence e = {0};
    for (tdb_sample_restart(s, s->start); tdb_sample_next(s);)
        weigh_record(s, &e);
    for (const char *at = s->at;
         !e.points && !e.commas && (e.unclear ? e.mark != usual : delimiter != ',');) {
        if (at >= s->lines->end || s->splitter.wasted >= SAMPLE_BYTES ||
            !*(at += strcspn(at, ".,")))
            break;
        while (!tdb_ends_line(at[-1]))
            at--;
        s->record = at;
        if (!tdb_split_record(&s->splitter, &at))
            weigh_record(s, &e);
        if (++s->seen % TDB_MOST_SAMPLED == 0)
            TDB_TRY(tdb_job_report(&s->lines->importer->txn->job, "reading", 0, 0));
    }
    s->form->point = e.points > e.commas ? '.' : e.commas > e.points ? ',' : usual;
    if (e.points || e.commas || !e.unclear || e.mark == usual)
        return TDB_OK;
    return tdb_detailed(
        TDB_DETAIL_NEEDS_DECIMAL,
        tdb_lines_fail(s->lines, e.unclear, TDB_EFORMAT,
                       "%s may be a fraction or thousands; give the decimal option, '.' or ','",
                       e.text));
}
