/* Words, in forms that no terminal obeys: as Python's repr() writes them, as JSON, or bare. */
#include "base/shown.h"
#include "base/words.h"
#include "print/print.h"

/* Controls, and what reorders text, breaks its line or cannot be seen. */
static bool is_hidden(uint32_t point)
{
    return point < ' ' || (point >= 0x7f && point <= 0xa0) || point == 0xad ||
           (point >= 0x2000 && point <= 0x200f) || (point >= 0x2028 && point <= 0x202f) ||
           (point >= 0x205f && point <= 0x206f) || point == 0x3000 || point == 0xfeff;
}

static void write_quoted(tdb_text *out, const char *word, char quote, tdb_style style)
{
    tdb_text_repeat(out, quote, 1);
    const char *plain = word;
    while (*word) {
        const char *start = word;
        const uint32_t point = tdb_take_character(&word);
        if (!is_hidden(point) && point != '\\' && point != (uint32_t)quote)
            continue;
        tdb_text_add(out, plain, (size_t)(start - plain));
        plain = word;
        if (point == '\n' || point == '\r' || point == '\t')
            tdb_text_collect(out, point == '\n' ? "\\n" : point == '\r' ? "\\r" : "\\t");
        else if (!is_hidden(point))
            tdb_text_format(out, "\\%c", (char)point);
        else if (style == TDB_STYLE_TEXT && point < 0x100)
            tdb_text_format(out, "\\x%02x", point);
        else
            tdb_text_format(out, "\\u%04x", point);
    }
    tdb_text_add(out, plain, (size_t)(word - plain));
    tdb_text_repeat(out, quote, 1);
}

void tdb_word_write(tdb_text *out, const char *word, tdb_style style)
{
    if (!word)
        tdb_text_collect(out, style == TDB_STYLE_JSON ? "null" : "None");
    else if (style == TDB_STYLE_JSON || (strchr(word, '\'') && !strchr(word, '"')))
        write_quoted(out, word, '"', style);
    else
        write_quoted(out, word, '\'', style);
}

void tdb_word_show(tdb_text *out, const char *word)
{
    while (*word)
        tdb_text_collect(out, tdb_show_next(&word).text);
}
