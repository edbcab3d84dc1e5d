/* What the text formats share: lines, read in pieces by all threads, and numbers on them. */
#pragma once

#include "base/decimal.h"
#include "base/words.h"
#include "format/format.h"

/* Whole lines. A first pass may count its rows, so that a second knows where they go. */
typedef struct tdb_piece {
    const char *start, *end;
    int64_t first, count;
} tdb_piece;

/* A NUL follows the text. A line ends in LF, CR or both. */
typedef struct tdb_lines {
    tdb_importer *importer;
    const char *start, *end;
    tdb_piece *pieces;
    int64_t count;
    tdb_dtype dtype; /* that numbers are read as: int64, uint64 or float64 */
    bool exact;      /* whether float64 must keep every digit of an integer */
} tdb_lines;

static inline bool tdb_ends_line(char c)
{
    return c == '\n' || c == '\r' || c == '\0';
}

static inline bool tdb_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline const char *tdb_skip_blanks(const char *at)
{
    while (tdb_is_blank(*at))
        at++;
    return at;
}

static inline const char *tdb_line_end(const char *at)
{
    return tdb_ends_line(*at) ? at : at + strcspn(at, "\r\n");
}

/* May be one past the end of the text. */
static inline const char *tdb_next_line(const char *at)
{
    at = tdb_line_end(at);
    return at + 1 + (at[0] == '\r' && at[1] == '\n');
}

/* Whether a line of fields has no more of them at `at`: it ends, or a comment starts. */
static inline bool tdb_ends_fields(const char *at)
{
    return tdb_ends_line(*at) || *at == '%' || *at == '#';
}

/* The first field on or after the line at `at`, or a place not before `end`. */
static inline const char *tdb_next_fields(const char *at, const char *end)
{
    while (at < end && tdb_ends_fields(at = tdb_skip_blanks(at)))
        at = tdb_next_line(at);
    return at;
}

int tdb_count_fields(const char *at);

tdb_status tdb_lines_open(tdb_importer *importer, tdb_lines *lines);

/* Cut the text from the line at `from` on into pieces. */
tdb_status tdb_lines_split(tdb_lines *lines, const char *from);

typedef tdb_status tdb_piece_fn(void *context, tdb_piece *piece);
tdb_status tdb_lines_run(const tdb_lines *lines, tdb_piece_fn *run, void *context);

/* Number the rows that the pieces have counted, and return how many there are. */
int64_t tdb_lines_number(const tdb_lines *lines);

/* The number of the line that holds `at`. */
long long tdb_lines_locate(const tdb_lines *lines, const char *at);

/* Fail with that number before the message. */
TDB_PRINTF(4)
tdb_status tdb_lines_fail(const tdb_lines *lines, const char *at, tdb_status status,
                          const char *format, ...);

/* Call `read` with lines->dtype set to the widest kin of the dtype that the user asked for, or else
 * of `natural`. Where that cannot hold an integer of the file, the other integer dtypes are tried.
 */
tdb_expr *tdb_lines_read(tdb_lines *lines, tdb_dtype natural, tdb_expr *(*read)(void *context),
                         void *context);

/* Fail because the number with this text, on the line of `at`, does not fit lines->dtype. */
tdb_status tdb_lines_misfit(const tdb_lines *lines, const char *at, const char *text, size_t length,
                            const tdb_numeral *n);

/* These take the field at *at and the blanks after it. An index is from 0 to 2^62. */
tdb_status tdb_take_number(const tdb_lines *lines, const char **at, void *value);
tdb_status tdb_take_odd_index(const tdb_lines *lines, const char **at, int64_t *index);

static inline tdb_status tdb_take_index(const tdb_lines *lines, const char **at, int64_t *index)
{
    const char *end = *at;
    uint64_t value = 0;
    for (; tdb_is_digit(*end); end++)
        value = value * 10 + (uint64_t)(*end - '0');
    if (end == *at || end - *at > 18 || !tdb_is_blank(*end))
        return tdb_take_odd_index(lines, at, index);
    *index = (int64_t)value;
    *at = tdb_skip_blanks(end + 1);
    return TDB_OK;
}

/* Step to the next line, failing if this one has more fields. */
tdb_status tdb_take_line_end(const tdb_lines *lines, const char **at);

/* lines_write.c. Floats are written as float64, so that any reader gets the same values. */

/* The elements of `x` in row-major order, `columns` to a line. Unless `heads` is NULL, each line
 * starts with its word. */
tdb_status tdb_write_rows(tdb_output *output, tdb_expr *x, int64_t columns, char separator,
                          const tdb_words *heads);

/* A line for each entry of `x`: its indices, counted from `base`, and its value. If `mark_shape`, a
 * zero in the last cell follows where the entries alone would suggest a smaller shape. */
tdb_status tdb_write_entries(tdb_output *output, tdb_expr *x, int base, char separator,
                             bool mark_shape);
