/* Jansson does the parsing. Numbers that it cannot hold are set aside first, as is every other
 * integer from FIRST_TICKET up, and it is given a ticket in the place of each. */
#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"

#define FIRST_TICKET INT64_C(1000000000000000000)
enum { TICKET_DIGITS = 19 };

/* Of a string, a word or number, or else one character. */
static size_t token_length(const char *at)
{
    size_t length = 1;
    if (*at != '"')
        return (length = strcspn(at, "\" \t\r\n,:[]{}")) ? length : 1;
    while (at[length] && at[length] != '"')
        length += at[length] == '\\' && at[length + 1] ? 2 : 1;
    return length + (at[length] == '"');
}

static bool needs_ticket(const char *token, size_t length)
{
    const char *bare = token + (*token == '-');
    const size_t size = length - (size_t)(bare - token);
    return (size >= TICKET_DIGITS && *bare != '0' && strspn(bare, "0123456789") == size) ||
           (size == strlen("Infinity") && !strncmp(bare, "Infinity", size)) ||
           (length == strlen("NaN") && !strncmp(token, "NaN", length));
}

static tdb_numeral numeral_of(const char *token)
{
    tdb_numeral n = {tdb_parse_double(token, NULL), .negative = *token == '-'};
    errno = 0;
    n.magnitude = strtoull(token + n.negative, NULL, 10);
    n.whole = isfinite(n.real) && !errno;
    return n;
}

static tdb_status set_aside(const char *text, tdb_json *json, tdb_text *plain)
{
    const char *copied = text;
    for (size_t length; *text; text += length) {
        if (!needs_ticket(text, length = token_length(text)))
            continue;
        tdb_text_add(plain, copied, (size_t)(text - copied));
        tdb_text_format(plain, "%" PRId64, FIRST_TICKET + (int64_t)json->aside.count);
        copied = text + length;
        if (!TDB_LIST_PUSH(&json->aside, numeral_of(text)))
            return TDB_ENOMEM;
    }
    tdb_text_collect(plain, copied);
    return tdb_text_string(plain) ? TDB_OK : TDB_ENOMEM;
}

tdb_status tdb_json_read(const char *text, tdb_json *json)
{
    tdb_text plain = {0};
    json_error_t error = {0};
    *json = (tdb_json){0};
    tdb_status status = set_aside(text, json, &plain);
    if (!status && !(json->root = json_loads(tdb_text_string(&plain),
                                             JSON_DECODE_ANY | JSON_ALLOW_NUL, &error)))
        status = tdb_fail(TDB_EINVAL, "%s", error.text);
    tdb_text_free(&plain);
    return status;
}

void tdb_json_free(tdb_json *json)
{
    json_decref(json->root);
    tdb_free(json->aside.items);
}

tdb_numeral tdb_json_number(const tdb_json *json, const json_t *node)
{
    if (json_is_real(node))
        return (tdb_numeral){json_real_value(node), .negative = json_real_value(node) < 0};
    const json_int_t integer = json_is_true(node) ? 1 : json_integer_value(node);
    if (integer >= FIRST_TICKET)
        return json->aside.items[integer - FIRST_TICKET];
    return (tdb_numeral){(double)integer, (uint64_t)llabs(integer), true, integer < 0};
}
