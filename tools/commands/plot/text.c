/* A plot in characters. With colour, a map has two pixels to a character, one above the other, and
 * a line has the eight dots of Braille. Without, all is ASCII. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "plot.h"

enum { LABEL_ROOM = 12, OTHER_ROWS = 6, SCALE_WIDTH = 27, TALLEST_LINE = 18 };

static const char shades[] = ".:-=+*#%@";

void text_plot_room(plot_kind kind, bool has_titles, int *width, int *height)
{
    int columns, rows;
    screen_size(stdout, &columns, &rows);
    *width = (int)fmax(columns - LABEL_ROOM * (1 + has_titles), 8);
    *height = (int)fmax(rows - OTHER_ROWS - 2 * has_titles, 4);
    if (kind == LINE && *height > TALLEST_LINE)
        *height = TALLEST_LINE;
}

void text_plot_pixels(plot_kind kind, int *across, int *down)
{
    *across = has_colour(stdout) && kind == LINE ? 2 : 1;
    *down = has_colour(stdout) ? 2 * *across : 1;
}

/* The nearest of the six levels that a terminal of 256 colours has for red, green and blue. */
static int cube_level(int value)
{
    return value < 48 ? 0 : value < 115 ? 1 : (value - 35) / 40;
}

static void set_colour(bool background, double level)
{
    colour c = level_colour(level);
    if (getenv("COLORTERM"))
        printf("\033[%d;2;%d;%d;%dm", background ? 48 : 38, c.red, c.green, c.blue);
    else
        printf("\033[%d;5;%dm", background ? 48 : 38,
               16 + 36 * cube_level(c.red) + 6 * cube_level(c.green) + cube_level(c.blue));
}

static void put_levels(bool coloured, double upper, double lower)
{
    if (isnan(upper) && isnan(lower)) {
        putchar(' ');
    } else if (!coloured) {
        putchar(shades[lround(upper * (sizeof shades - 2))]);
    } else {
        set_colour(false, isnan(upper) ? lower : upper);
        if (!isnan(upper) && !isnan(lower))
            set_colour(true, lower);
        fputs(isnan(upper) ? "▄\033[0m" : "▀\033[0m", stdout);
    }
}

static void put_map_row(const plot *p, bool coloured, int y)
{
    for (int x = 0; x < p->width; x++)
        put_levels(coloured, plot_level(p, x, y),
                   coloured && y + 1 < p->height ? plot_level(p, x, y + 1) : NAN);
}

static bool is_on_line(const plot *p, int x, int y)
{
    int top, bottom;
    return plot_stroke(p, x, &top, &bottom) && top <= y && y <= bottom;
}

static void put_line_row(const plot *p, bool coloured, int y)
{
    static const uint8_t dots[2][4] = {{0x01, 0x02, 0x04, 0x40}, {0x08, 0x10, 0x20, 0x80}};
    for (int x = 0; !coloured && x < p->width; x++)
        putchar(is_on_line(p, x, y) ? '*' : ' ');
    for (int x = 0; coloured && x < p->width; x += 2) {
        int pattern = 0;
        for (int dot = 0; dot < 8; dot++)
            pattern |= is_on_line(p, x + dot / 4, y + dot % 4) ? dots[dot / 4][dot % 4] : 0;
        printf(pattern ? "\033[36m\xe2%c%c\033[0m" : " ", 0xa0 | pattern >> 6,
               0x80 | (pattern & 0x3f));
    }
}

static void put_scale(const plot *p, bool coloured, int indent)
{
    printf("%*s%s ", indent, "", scale_words(p, p->low).text);
    for (int x = 0; x < SCALE_WIDTH; x++)
        put_levels(coloured, x / (SCALE_WIDTH - 1.0), x / (SCALE_WIDTH - 1.0));
    printf(" %s%s", scale_words(p, p->high).text, *p->units.text && p->kind != DENSITY ? " " : "");
    put_safely(stdout, p->kind == DENSITY ? "" : p->units.text);
    putchar('\n');
}

/* So that it ends `width` columns on, unless it is longer. */
static void put_right(int width, const char *text)
{
    printf("%*s", (int)fmax(width - count_letters(text), 0), "");
    put_safely(stdout, text);
}

static void put_across(const plot_axis *a, int indent, int columns)
{
    const words first = cut_label(&a->labels[0]), last = cut_label(&a->labels[TICKS - 1]);
    put_right(indent + count_letters(first.text), first.text);
    putchar(' ');
    put_right(columns - count_letters(first.text) - 1, last.text);
    putchar('\n');
    if (*a->title.text) {
        put_right(indent + (columns + count_letters(a->title.text)) / 2, a->title.text);
        putchar('\n');
    }
}

void print_plot(const plot *p)
{
    const bool coloured = has_colour(stdout), line = p->kind == LINE;
    const words top = line ? scale_words(p, p->high) : cut_label(&p->down.labels[0]);
    const words bottom = line ? scale_words(p, p->low) : cut_label(&p->down.labels[TICKS - 1]);
    const int indent = (int)fmax(count_letters(top.text), count_letters(bottom.text));
    const char *side = coloured ? "│" : "|", *title = line ? p->units.text : p->down.title.text;
    int across, down;
    text_plot_pixels(p->kind, &across, &down);
    put_safely(stdout, title);
    fputs(*title ? "\n" : "", stdout);
    for (int y = 0; y < p->height; y += down) {
        put_right(indent, y == 0 ? top.text : y + down >= p->height ? bottom.text : "");
        printf(" %s", side);
        (line ? put_line_row : put_map_row)(p, coloured, y);
        puts(side);
    }
    put_across(&p->across, indent + 2, p->width / across);
    if (!line)
        put_scale(p, coloured, indent + 2);
}
