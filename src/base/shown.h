/* Text from users, made safe for a terminal: control characters are shown, not obeyed. */
#pragma once

#include <stdio.h>

typedef struct tdb_shown {
    char text[8];
} tdb_shown;

/* Take the next character of *text. Line feeds and tabs stay as they are, and so does any byte that
 * is not UTF-8, unless it is a control character on its own. */
static inline tdb_shown tdb_show_next(const char **text)
{
    const unsigned char *at = (const unsigned char *)*text;
    const size_t longest = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc2 ? 2 : 1;
    tdb_shown shown = {{**text}};
    size_t length = 1;
    for (; length < longest && (at[length] & 0xc0) == 0x80; length++)
        shown.text[length] = (char)at[length];
    const unsigned char code = at[*at == 0xc2 && length == 2];
    if ((code < ' ' && code != '\n' && code != '\t') || (code >= 0x7f && code < 0xa0))
        snprintf(shown.text, sizeof shown.text, "\\u%04x", code);
    *text += length;
    return shown;
}
