/* Building text, and reading and writing numbers whatever the program's locale. */
#pragma once

#include "base/memory.h"
#include "tensordb.h"

/* Text that grows; all zero is empty. Running out of memory is remembered, so check once. */
typedef struct tdb_text {
    TDB_LIST(char) chars;
    bool failed;
} tdb_text;

void tdb_text_add(tdb_text *text, const char *chars, size_t length);
void tdb_text_repeat(tdb_text *text, char c, size_t count);
TDB_PRINTF(2) void tdb_text_format(tdb_text *text, const char *format, ...);

/* Add `string` as a JSON string. */
void tdb_text_quote(tdb_text *text, const char *string);

/* A tdb_text_fn whose context is a tdb_text. */
bool tdb_text_collect(void *text, const char *chars);

/* The text so far, or NULL if memory ran out. */
const char *tdb_text_string(const tdb_text *text);

/* Pass the text on and empty it. */
tdb_status tdb_text_flush(tdb_text *text, tdb_text_fn *write, void *context);
void tdb_text_free(tdb_text *text);

/* strtod() and "%.*e" with a point as the decimal mark. */
double tdb_parse_double(const char *text, char **end);
void tdb_format_exponent(char *out, size_t size, int decimals, double value);

/* Returned by value, for use among the arguments of a message: "1.5 GB". */
typedef struct tdb_size_text {
    char text[32];
} tdb_size_text;

tdb_size_text tdb_size_format(double bytes);

/* Whether `name` is valid UTF-8 of 1 to `longest` bytes without control characters. `what` is
 * "a tensor's name" or the like. */
tdb_status tdb_name_check(const char *name, size_t longest, const char *what);

/* A miss offers no more candidates than this, so that a loop of misses stays linear. */
enum { TDB_NEAR_NAMES = 64 };

/* Keeps the candidate that is closest to a mistyped name, if any is close. */
typedef struct tdb_suggestion {
    const char *wanted;
    size_t distance;
    char best[TDB_MAX_NAME + 1];
} tdb_suggestion;

/* A tdb_text_fn whose context is a tdb_suggestion. */
bool tdb_suggestion_offer(void *suggestion, const char *candidate);

/* Add "; did you mean ...?" to the current message, if there is a candidate. */
tdb_status tdb_suggestion_add(const tdb_suggestion *suggestion, tdb_status status);
