#include "format/text/lines.h"

#include <stdio.h>

enum { PIECE = 1 << 20, SHOWN = 40, GLANCE = 4096 };

static tdb_status check_text(const tdb_lines *lines, const char *start, const char *end)
{
    const char *nul = memchr(start, '\0', (size_t)(end - start));
    return nul ? tdb_lines_fail(lines, nul, TDB_EFORMAT, "a zero byte, which is not text") : TDB_OK;
}

tdb_status tdb_lines_open(tdb_importer *importer, tdb_lines *lines)
{
    TDB_TRY(tdb_input_to_utf8(&importer->txn->job, &importer->input));
    const tdb_bytes bytes = importer->input.bytes;
    const char *text = (const char *)bytes.data;
    *lines =
        (tdb_lines){importer, text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3), text + bytes.size};
    if (memchr(text, '\0', tdb_min_size(bytes.size, GLANCE)))
        return TDB_FAIL(TDB_EFORMAT, "it is not text in UTF-8, or in UTF-16 with a byte-order "
                                     "mark; save it as UTF-8, or if it is an archive, unpack it");
    return TDB_OK;
}

tdb_status tdb_lines_split(tdb_lines *lines, const char *from)
{
    from = from < lines->end ? from : lines->end;
    size_t most = (size_t)(lines->end - from) / PIECE + 1;
    if (!(lines->pieces = tdb_arena_alloc(&lines->importer->arena, most * sizeof(tdb_piece))))
        return TDB_ENOMEM;
    lines->count = 0;
    for (const char *at = from, *end; at < lines->end; at = end) {
        end = lines->end - at > PIECE ? tdb_next_line(at + PIECE) : lines->end;
        lines->pieces[lines->count++] = (tdb_piece){at, end < lines->end ? end : lines->end};
    }
    return check_text(lines, lines->start, from);
}

typedef struct pass {
    const tdb_lines *lines;
    tdb_piece_fn *run;
    void *context;
} pass;

static tdb_status run_piece(void *context, int64_t index)
{
    const pass *p = context;
    tdb_piece *piece = &p->lines->pieces[index];
    if (piece->start < piece->end)
        TDB_TRY(check_text(p->lines, piece->start, piece->end));
    return p->run(p->context, piece);
}

tdb_status tdb_lines_run(const tdb_lines *lines, tdb_piece_fn *run, void *context)
{
    tdb_tasks tasks = {run_piece, &(pass){lines, run, context}, lines->count,
                       "reading", lines->end - lines->start,    PIECE};
    return tdb_job_run(&lines->importer->txn->job, &tasks);
}

int64_t tdb_lines_number(const tdb_lines *lines)
{
    int64_t total = 0;
    for (int64_t i = 0; i < lines->count; total += lines->pieces[i++].count)
        lines->pieces[i].first = total;
    return total;
}

long long tdb_lines_locate(const tdb_lines *lines, const char *at)
{
    long long number = 1;
    for (const char *c = lines->start; c < at; c++)
        number += (c[0] == '\n') | ((c[0] == '\r') & (c[1] != '\n'));
    return number;
}

tdb_status tdb_lines_fail(const tdb_lines *lines, const char *at, tdb_status status,
                          const char *format, ...)
{
    char message[TDB_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    return tdb_fail(status, "line %lld: %s", tdb_lines_locate(lines, at), message);
}

tdb_expr *tdb_lines_read(tdb_lines *lines, tdb_dtype natural, tdb_expr *(*read)(void *context),
                         void *context)
{
    const tdb_dtype asked = lines->importer->options->dtype;
    const tdb_dtype first = tdb_real_dtype(tdb_widest_dtype(asked ? asked : natural));
    lines->dtype = first;
    lines->exact = !asked && natural == TDB_FLOAT64;
    tdb_expr *x = read(context), *other = x;
    static const tdb_dtype integers[] = {TDB_INT64, TDB_UINT64};
    for (size_t i = 0; i < TDB_COUNT_OF(integers); i++) {
        if (asked || tdb_expr_status(other) != TDB_ERANGE)
            break;
        if ((lines->dtype = integers[i]) != first)
            other = read(context);
    }
    return tdb_expr_status(other) == TDB_ERANGE ? x : other;
}

tdb_status tdb_lines_misfit(const tdb_lines *lines, const char *at, const char *text, size_t length,
                            const tdb_numeral *n)
{
    const tdb_dtype asked = lines->importer->options->dtype;
    int shown = (int)tdb_min((int64_t)length, SHOWN);
    if (lines->dtype == TDB_FLOAT64)
        return tdb_detailed(
            TDB_DETAIL_NEEDS_DTYPE,
            tdb_lines_fail(lines, at, TDB_ERANGE,
                           "%.*s would lose digits as float64, and no integer dtype holds all "
                           "the numbers; give the dtype float64 to round it",
                           shown, text));
    return tdb_detailed(TDB_DETAIL_NEEDS_DTYPE,
                        tdb_lines_fail(lines, at, TDB_ERANGE, "%.*s does not fit %s%s", shown, text,
                                       tdb_dtype_name(asked ? asked : lines->dtype),
                                       n->whole ? "" : "; give a float dtype to read it"));
}

static int field_length(const char *at)
{
    return (int)tdb_min((int64_t)strcspn(at, " \t\r\n"), SHOWN);
}

int tdb_count_fields(const char *at)
{
    int count = 0;
    for (; !tdb_ends_fields(at = tdb_skip_blanks(at)) && count < INT32_MAX; count++)
        at += strcspn(at, " \t\r\n");
    return count;
}

static tdb_status not_a_number(const tdb_lines *lines, const char *at)
{
    if (tdb_ends_fields(at))
        return tdb_lines_fail(lines, at, TDB_EFORMAT, "a number is missing");
    int length = field_length(at);
    bool comma = memchr(at, ',', (size_t)length) || memchr(at, ';', (size_t)length);
    return tdb_lines_fail(lines, at, TDB_EFORMAT, "'%.*s' is not a number%s", length, at,
                          comma ? "; this format has spaces between numbers, and decimal points"
                                : "");
}

static inline tdb_status take_numeral(const tdb_lines *lines, const char **at, tdb_numeral *n)
{
    const char *end = tdb_numeral_parse(*at, '.', n);
    if (!end || !(tdb_ends_line(*end) || tdb_is_blank(*end)))
        return not_a_number(lines, *at);
    *at = tdb_skip_blanks(end);
    return TDB_OK;
}

tdb_status tdb_take_number(const tdb_lines *lines, const char **at, void *value)
{
    const char *start = *at;
    tdb_numeral n;
    TDB_TRY(take_numeral(lines, at, &n));
    return tdb_numeral_store(&n, lines->dtype, lines->exact, value)
               ? TDB_OK
               : tdb_lines_misfit(lines, start, start, (size_t)field_length(start), &n);
}

tdb_status tdb_take_odd_index(const tdb_lines *lines, const char **at, int64_t *index)
{
    const char *start = *at;
    tdb_numeral n;
    TDB_TRY(take_numeral(lines, at, &n));
    if (tdb_numeral_store(&n, TDB_INT64, true, index) && *index >= 0 && *index <= TDB_MAX_LENGTH)
        return TDB_OK;
    return tdb_lines_fail(lines, start, TDB_EFORMAT, "'%.*s' is not a whole number from 0 to 2^62",
                          field_length(start), start);
}

tdb_status tdb_take_line_end(const tdb_lines *lines, const char **at)
{
    if (!tdb_ends_fields(*at))
        return tdb_lines_fail(lines, *at, TDB_EFORMAT, "'%.*s' is one field too many",
                              field_length(*at), *at);
    *at = tdb_next_line(*at);
    return TDB_OK;
}
