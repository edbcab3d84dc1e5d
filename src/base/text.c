#include "base/text.h"

#include <ctype.h>
#include <jansson.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/shape.h"
#include "base/words.h"

/* Room for `length` more characters, which count as added, and a NUL after them. */
static char *extend(tdb_text *text, size_t length)
{
    if (text->failed || (text->failed = !TDB_LIST_RESERVE(&text->chars, length + 1)))
        return NULL;
    char *room = text->chars.items + text->chars.count;
    text->chars.count += length;
    room[length] = '\0';
    return room;
}

void tdb_text_add(tdb_text *text, const char *chars, size_t length)
{
    char *room = extend(text, length);
    if (room)
        memcpy(room, chars, length);
}

void tdb_text_repeat(tdb_text *text, char c, size_t count)
{
    char *room = extend(text, count);
    if (room)
        memset(room, c, count);
}

void tdb_text_format(tdb_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *room = extend(text, length);
    va_start(args, format);
    if (room)
        vsnprintf(room, length + 1, format, args);
    va_end(args);
}

static int collect_json(const char *chars, size_t length, void *text)
{
    tdb_text_add(text, chars, length);
    return 0;
}

void tdb_text_quote(tdb_text *text, const char *string)
{
    json_t *json = json_string_nocheck(string);
    if (!json || json_dump_callback(json, collect_json, text, JSON_ENCODE_ANY))
        text->failed = true;
    json_decref(json);
}

bool tdb_text_collect(void *text, const char *chars)
{
    tdb_text_add(text, chars, strlen(chars));
    return true;
}

const char *tdb_text_string(const tdb_text *text)
{
    if (text->failed) {
        tdb_fail(TDB_ENOMEM, "out of memory");
        return NULL;
    }
    return text->chars.count ? text->chars.items : "";
}

tdb_status tdb_text_flush(tdb_text *text, tdb_text_fn *write, void *context)
{
    const char *string = tdb_text_string(text);
    text->chars.count = 0;
    return string ? tdb_emit(write, context, string) : TDB_ENOMEM;
}

void tdb_text_free(tdb_text *text)
{
    tdb_free(text->chars.items);
    *text = (tdb_text){0};
}

static locale_t c_locale;

__attribute__((constructor)) static void find_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

double tdb_parse_double(const char *text, char **end)
{
    return strtod_l(text, end, c_locale);
}

void tdb_format_exponent(char *out, size_t size, int decimals, double value)
{
    locale_t before = uselocale(c_locale);
    snprintf(out, size, "%.*e", decimals, value);
    uselocale(before);
}

tdb_status tdb_name_check(const char *name, size_t longest, const char *what)
{
    if (!name || !*name)
        return TDB_FAIL(TDB_EINVAL, "%s cannot be empty", what);
    if (strlen(name) > longest)
        return TDB_FAIL(TDB_ELIMIT, "%s has at most %zu bytes, not %zu", what, longest,
                        strlen(name));
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        if (*c < 0x20 || *c == 0x7f || (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0))
            return TDB_FAIL(TDB_EINVAL, "%s cannot hold control characters", what);
    return tdb_word_check((tdb_bytes){(const uint8_t *)name, strlen(name)})
               ? TDB_FAIL(TDB_EINVAL, "%s must be UTF-8", what)
               : TDB_OK;
}

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    int64_t rows[3][TDB_MAX_NAME + 1];
    for (size_t i = 0; i <= a_length; i++) {
        int64_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                row[j] = (int64_t)(i + j);
                continue;
            }
            bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
            row[j] = tdb_min(tdb_min(above[j], row[j - 1]) + 1, above[j - 1] + !same);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = tdb_min(row[j], two_above[j - 2] + 1);
        }
    }
    return (size_t)rows[a_length % 3][b_length];
}

bool tdb_suggestion_offer(void *suggestion, const char *candidate)
{
    tdb_suggestion *s = suggestion;
    size_t wanted = strlen(s->wanted), length = strlen(candidate);
    if (wanted > TDB_MAX_NAME || length > TDB_MAX_NAME)
        return true;
    size_t distance = edit_distance(s->wanted, wanted, candidate, length);
    if (distance <= (wanted + 1) / 3 && (!*s->best || distance < s->distance)) {
        s->distance = distance;
        memcpy(s->best, candidate, length + 1);
    }
    return true;
}

tdb_status tdb_suggestion_add(const tdb_suggestion *suggestion, tdb_status status)
{
    return *suggestion->best
               ? tdb_detailed(TDB_DETAIL_MISSPELLED,
                              tdb_error_suffix(status, "; did you mean '%s'?", suggestion->best))
               : status;
}

tdb_size_text tdb_size_format(double bytes)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < TDB_COUNT_OF(units); unit++)
        bytes /= 1000;
    tdb_size_text out;
    snprintf(out.text, sizeof out.text, "%.3g %s", bytes, units[unit]);
    return out;
}
