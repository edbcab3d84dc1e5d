/* Text to tokens. */
#include <stdlib.h>
#include <string.h>

#include "base/shape.h"
#include "query/syntax.h"

enum { EXCERPT_BEFORE = 60, EXCERPT_AFTER = 30 };

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_name_char(char c)
{
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c & 0x80;
}

static bool continues_character(char c)
{
    return (c & 0xc0) == 0x80;
}

tdb_status tdb_error_locate(tdb_status status, const char *source, const char *at)
{
    size_t line = 1, column = 1;
    const char *start = source;
    for (const char *c = source; c < at; c++) {
        column = *c == '\n' ? 1 : column + !continues_character(*c);
        line += *c == '\n';
        start = *c == '\n' ? c + 1 : start;
    }
    start = at - start > EXCERPT_BEFORE ? at - EXCERPT_BEFORE : start;
    while (start < at && continues_character(*start))
        start++;
    char excerpt[EXCERPT_BEFORE + EXCERPT_AFTER + 4];
    size_t length = 0;
    int indent = 0;
    for (const char *c = start; *c && *c != '\n' && length + 1 < sizeof excerpt; c++) {
        if (c - at >= EXCERPT_AFTER && !continues_character(*c))
            break;
        excerpt[length++] = (char)((unsigned char)*c < ' ' ? ' ' : *c);
        indent += c < at && !continues_character(*c);
    }
    excerpt[length] = '\0';
    if (strchr(source, '\n'))
        return tdb_error_suffix(status, " (line %zu, column %zu)\n  %s\n  %*s^", line, column,
                                excerpt, indent, "");
    return tdb_error_suffix(status, " (column %zu)\n  %s\n  %*s^", column, excerpt, indent, "");
}

static tdb_status refuse(const tdb_lexer *lexer, const char *at, const char *why)
{
    return tdb_error_locate(tdb_fail(TDB_ESYNTAX, "%s", why), lexer->source, at);
}

static const char *skip_space(const char *c, bool lines_too)
{
    for (;;) {
        if (*c == '#')
            c += strcspn(c, "\n");
        else if (*c == ' ' || *c == '\t' || *c == '\r' || (*c == '\n' && lines_too))
            c++;
        else if (!strncmp(c, "\\\n", 2) || !strncmp(c, "\xc2\xa0", 2)) /* a no-break space */
            c += 2;
        else if (!strncmp(c, "\\\r\n", 3) || !strncmp(c, "\xef\xbb\xbf", 3)) /* a byte-order mark */
            c += 3;
        else
            return c;
    }
}

static tdb_status take(tdb_lexer *lexer, tdb_token_kind kind, const char *end)
{
    lexer->kind = kind;
    lexer->next = end;
    lexer->text = tdb_arena_text(lexer->arena, lexer->at, (size_t)(end - lexer->at));
    return lexer->text ? TDB_OK : TDB_ENOMEM;
}

/* Takes all that could belong to a number; whoever reads its value finds what is wrong. */
static const char *number_end(const char *c)
{
    bool hexadecimal = c[0] == '0' && (c[1] | 0x20) == 'x', point = false;
    for (; is_name_char(*c) || (*c == '.' && !point); c++) {
        point |= *c == '.';
        c += !hexadecimal && (*c | 0x20) == 'e' && (c[1] == '+' || c[1] == '-');
    }
    return c;
}

static char *put_utf8(char *out, unsigned long code)
{
    int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)((extra ? 0xff80U >> extra : 0) | code >> 6 * extra);
    while (extra--)
        *out++ = (char)(0x80 | (code >> 6 * extra & 0x3f));
    return out;
}

/* `*c` is after the backslash. As in Python, an unknown escape keeps its backslash. */
static bool unescape(const char **c, char **out)
{
    static const char named[] = "a\ab\bf\fn\nr\rt\tv\v\\\\''\"\"";
    size_t digits = **c == 'x' ? 2 : **c == 'u' ? 4 : **c == 'U' ? 8 : 0;
    if (digits) {
        char hex[9] = {0};
        if (strspn(*c + 1, "0123456789abcdefABCDEF") < digits)
            return false;
        unsigned long code = strtoul(memcpy(hex, *c + 1, digits), NULL, 16);
        *c += digits + 1;
        *out = put_utf8(*out, code);
        return code && code <= 0x10ffff;
    }
    const char *pair = named;
    while (*pair && *pair != **c)
        pair += 2;
    *(*out)++ = (char)(*pair ? pair[1] : '\\');
    *c += *pair != '\0';
    return true;
}

/* A string has backslashes. A name has none, and doubles a backtick, as in SQL. */
static bool is_escape(const char *c, char quote)
{
    return quote == '`' ? c[0] == '`' && c[1] == '`' : c[0] == '\\' && c[1];
}

static tdb_status take_quoted(tdb_lexer *lexer)
{
    const char quote = *lexer->at, *end = lexer->at + 1;
    while (*end && *end != '\n' && (*end != quote || is_escape(end, quote)))
        end += 1 + is_escape(end, quote);
    if (*end != quote)
        return refuse(lexer, lexer->at, "this quote is never closed");
    char *out = tdb_arena_alloc(lexer->arena, (size_t)(end - lexer->at));
    if (!(lexer->text = out))
        return TDB_ENOMEM;
    for (const char *c = lexer->at + 1; c < end;)
        if (!is_escape(c++, quote))
            *out++ = c[-1];
        else if (quote == '`')
            *out++ = *c++;
        else if (!unescape(&c, &out))
            return refuse(lexer, lexer->at, "this string has an escape that is not a character");
    *out = '\0';
    lexer->kind = quote == '`' ? TDB_TOKEN_QUOTED_NAME : TDB_TOKEN_STRING;
    lexer->next = end + 1;
    return TDB_OK;
}

static tdb_status take_symbol(tdb_lexer *lexer)
{
    /* Longer ones first. */
    static const char *const symbols[] = {"...", "**=", "//=", "<<=", ">>=", "**", "//", "<<", ">>",
                                          "==",  "!=",  "<=",  ">=",  "+=",  "-=", "*=", "/=", "%=",
                                          "&=",  "|=",  "^=",  "@=",  "+",   "-",  "*",  "/",  "%",
                                          "&",   "|",   "^",   "~",   "@",   "<",  ">",  "=",  "(",
                                          ")",   "[",   "]",   "{",   "}",   ",",  ":",  "."};
    for (size_t i = 0; i < TDB_COUNT_OF(symbols); i++)
        if (*lexer->at == *symbols[i] && !strncmp(lexer->at, symbols[i], strlen(symbols[i]))) {
            lexer->kind = TDB_TOKEN_SYMBOL;
            lexer->text = symbols[i];
            lexer->next = lexer->at + strlen(symbols[i]);
            lexer->brackets +=
                (strchr("([{", *lexer->at) != NULL) - (strchr(")]}", *lexer->at) != NULL);
            return TDB_OK;
        }
    return refuse(lexer, lexer->at,
                  "this character has no meaning here; put a name that holds it in `backticks`");
}

tdb_status tdb_lexer_advance(tdb_lexer *lexer)
{
    const char *c = lexer->at = skip_space(lexer->next, lexer->brackets > 0);
    if (!*c || *c == '\n' || *c == ';') {
        lexer->kind = *c ? TDB_TOKEN_NEWLINE : TDB_TOKEN_END;
        lexer->text = "";
        lexer->next = c + (*c != '\0');
        return TDB_OK;
    }
    if (is_digit(*c) || (*c == '.' && is_digit(c[1])))
        return take(lexer, TDB_TOKEN_NUMBER, number_end(c));
    if (*c == '"' || *c == '\'' || *c == '`')
        return take_quoted(lexer);
    if (!is_name_char(*c))
        return take_symbol(lexer);
    while (is_name_char(*c) && skip_space(c, false) == c)
        c++;
    return take(lexer, TDB_TOKEN_NAME, c);
}
