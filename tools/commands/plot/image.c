/* A plot as a PNG file, with its scale and its axes. */
#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "plot.h"

enum { DOT = 2, LETTER_WIDTH = 6 * DOT, LETTER_HEIGHT = 7 * DOT, GAP = 8, MARGIN = 16, BAR = 20 };
enum { TITLE_HEIGHT = LETTER_HEIGHT + 2 * GAP - 4 };

static const colour ink = {48, 48, 48}, grid = {224, 224, 224}, pen = {31, 104, 180};

typedef struct canvas {
    colour *pixels;
    int width, height;
    int left, top; /* of the plot */
} canvas;

/* Points along viridis, by Nathaniel Smith and Stefan van der Walt (CC0). */
colour level_colour(double level)
{
    static const colour stops[] = {{68, 1, 84},    {71, 45, 123},  {59, 82, 139},
                                   {44, 114, 142}, {33, 145, 140}, {40, 174, 128},
                                   {94, 201, 98},  {173, 220, 48}, {253, 231, 37}};
    int index = (int)fmin(level * 8, 7);
    double part = level * 8 - index;
    const colour *a = &stops[index], *b = a + 1;
    return (colour){(uint8_t)lround(a->red + (b->red - a->red) * part),
                    (uint8_t)lround(a->green + (b->green - a->green) * part),
                    (uint8_t)lround(a->blue + (b->blue - a->blue) * part)};
}

static void fill(const canvas *c, int left, int top, int width, int height, colour with)
{
    for (int y = top; y < top + height && y < c->height; y++)
        for (int x = left < 0 ? 0 : left; x < left + width && x < c->width; x++)
            c->pixels[(size_t)y * (size_t)c->width + (size_t)x] = with;
}

static void frame(const canvas *c, int left, int width, int height)
{
    fill(c, left - 1, c->top - 1, width + 2, 1, ink);
    fill(c, left - 1, c->top + height, width + 2, 1, ink);
    fill(c, left - 1, c->top, 1, height, ink);
    fill(c, left + width, c->top, 1, height, ink);
}

static int text_width(words label)
{
    return count_letters(label.text) * LETTER_WIDTH;
}

static void write_label(const canvas *c, int left, int top, words label)
{
    for (const char *at = label.text; *at; at++) {
        if ((*at & 0xc0) == 0x80)
            continue;
        const uint8_t *rows = glyph_at(at);
        for (int dot = 0; dot < 5 * GLYPH_ROWS; dot++)
            if (rows[dot / 5] & 16 >> dot % 5)
                fill(c, left + dot % 5 * DOT, top + dot / 5 * DOT, DOT, DOT, ink);
        left += LETTER_WIDTH;
    }
}

static int larger(int a, int b)
{
    return a > b ? a : b;
}

static int widest_label(const plot_axis *a)
{
    int widest = 0;
    for (int i = 0; i < TICKS; i++)
        widest = larger(widest, text_width(cut_label(&a->labels[i])));
    return widest;
}

/* Every tick that has room for a label of this size, down to just the ends. */
static int tick_stride(const plot_axis *a, int pixels, int size)
{
    int stride = a->is_labelled ? 1 : TICKS - 1;
    while (stride < TICKS - 1 && (pixels * stride / (TICKS - 1) < size * 3 / 2 + GAP ||
                                  (a->length - 1) * stride < TICKS - 1))
        stride *= 2;
    return stride;
}

/* A map's tick is in the middle of its cell; a line runs from its first point to its last. */
static int tick_pixel(const plot *p, const plot_axis *a, int tick, int pixels)
{
    const double cell = (double)a->ticks[tick], length = (double)a->length;
    const double part = p->kind == LINE ? cell / fmax(length - 1, 1) : (cell + 0.5) / length;
    return (int)lround(part * (pixels - 1));
}

/* Centred on a pixel, as far as the plot's ends allow. */
static int label_start(int pixel, int size, int pixels)
{
    return (int)fmax(fmin(pixel - size / 2.0, pixels - size), 0);
}

static void draw_down(const canvas *c, const plot *p)
{
    const plot_axis *a = &p->down;
    for (int i = 0; i < TICKS; i += tick_stride(a, p->height, LETTER_HEIGHT)) {
        const words label = cut_label(&a->labels[i]);
        const int y = tick_pixel(p, a, i, p->height);
        fill(c, c->left - 1 - GAP / 2, c->top + y, GAP / 2, 1, ink);
        write_label(c, c->left - GAP - text_width(label),
                    c->top + label_start(y, LETTER_HEIGHT, p->height), label);
    }
}

/* The last label is left out if it would run into the first. */
static void draw_across(const canvas *c, const plot *p)
{
    const plot_axis *a = &p->across;
    const int top = c->top + p->height + GAP;
    for (int i = 0, taken = 0; i < TICKS; i += tick_stride(a, p->width, widest_label(a))) {
        const words label = cut_label(&a->labels[i]);
        const int x = tick_pixel(p, a, i, p->width);
        const int left = label_start(x, text_width(label), p->width);
        if (left < taken)
            continue;
        fill(c, c->left + x, c->top + p->height + 1, 1, GAP / 2, ink);
        write_label(c, c->left + left, top, label);
        taken = left + text_width(label) + GAP;
    }
    write_label(c, c->left + label_start(p->width / 2, text_width(a->title), p->width),
                top + TITLE_HEIGHT, a->title);
}

/* The scale is labelled at this many even steps after its top. */
static int scale_steps(const plot *p)
{
    return p->low == p->high || p->height < 8 * LETTER_HEIGHT ? 1 : 4;
}

static words step_words(const plot *p, int step)
{
    double part = (double)step / scale_steps(p);
    if (p->kind == DENSITY && p->low > 0)
        return scale_words(p, p->high * pow(p->low / p->high, part));
    return scale_words(p, p->high * (1 - part) + p->low * part);
}

static int step_row(const canvas *c, const plot *p, int step)
{
    return c->top + step * (p->height - 1) / scale_steps(p);
}

static void draw_line(const canvas *c, const plot *p)
{
    for (int step = 0; step <= scale_steps(p); step++) {
        words label = step_words(p, step);
        fill(c, c->left, step_row(c, p, step), p->width, 1, grid);
        write_label(c, c->left - GAP - text_width(label), step_row(c, p, step) - LETTER_HEIGHT / 2,
                    label);
    }
    frame(c, c->left, p->width, p->height);
    for (int x = 0, top, bottom; x < p->width; x++)
        if (plot_stroke(p, x, &top, &bottom))
            fill(c, c->left + x, c->top + top, 2, bottom - top + 2, pen);
}

static void draw_map(const canvas *c, const plot *p)
{
    const int bar = c->left + p->width + MARGIN;
    for (int y = 0; y < p->height; y++) {
        for (int x = 0; x < p->width; x++) {
            double level = plot_level(p, x, y);
            if (!isnan(level))
                fill(c, c->left + x, c->top + y, 1, 1, level_colour(level));
        }
        fill(c, bar, c->top + y, BAR, 1, level_colour(1 - (double)y / (p->height - 1)));
    }
    frame(c, c->left, p->width, p->height);
    frame(c, bar, BAR, p->height);
    for (int step = 0; step <= scale_steps(p); step++) {
        fill(c, bar + BAR, step_row(c, p, step), GAP / 2, 1, ink);
        write_label(c, bar + BAR + GAP, step_row(c, p, step) - LETTER_HEIGHT / 2,
                    step_words(p, step));
    }
    draw_down(c, p);
    if (p->kind != DENSITY)
        write_label(c, bar, MARGIN, p->units);
}

static words side_title(const plot *p)
{
    return p->kind == LINE ? p->units : p->down.title;
}

static void lay_out(const plot *p, canvas *c)
{
    int scale = 0;
    for (int step = 0; step <= scale_steps(p); step++)
        scale = larger(scale, text_width(step_words(p, step)));
    const int beside =
        p->kind == LINE ? 0 : larger(BAR + GAP + scale, text_width(p->units)) + MARGIN;
    c->left = MARGIN + GAP + (p->kind == LINE ? scale : widest_label(&p->down));
    c->top = MARGIN + (*side_title(p).text || *p->units.text ? TITLE_HEIGHT : 0);
    c->width = c->left + larger(p->width + beside, text_width(p->across.title)) + MARGIN;
    c->height = c->top + p->height + GAP + LETTER_HEIGHT +
                (*p->across.title.text ? TITLE_HEIGHT : 0) + MARGIN;
}

/* The library writes the bytes, so that this file is as safe as any other output. */
static tdb_status save(const canvas *c, tdb_txn *txn, const char *path)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)c->width,
                       .height = (png_uint_32)c->height,
                       .format = PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    void *bytes = malloc(size);
    tdb_status status;
    if (bytes && png_image_write_to_memory(&image, bytes, &size, 0, c->pixels, 0, NULL)) {
        tdb_expr *file =
            tdb_wrap(txn, &(tdb_array){bytes, TDB_UINT8, 1, &(int64_t){(int64_t)size}});
        status = tdb_export(path, "raw", 1, &path, &file);
    } else {
        status = tdb_fail(TDB_ENOMEM, "no memory to encode the picture");
    }
    free(bytes);
    return status;
}

tdb_status write_png(const plot *p, tdb_txn *txn, const char *path)
{
    canvas c;
    lay_out(p, &c);
    if (!(c.pixels = malloc((size_t)c.width * (size_t)c.height * sizeof *c.pixels)))
        return tdb_fail(TDB_ENOMEM, "no memory for the picture");
    fill(&c, 0, 0, c.width, c.height, (colour){255, 255, 255});
    (p->kind == LINE ? draw_line : draw_map)(&c, p);
    write_label(&c, MARGIN, MARGIN, side_title(p));
    draw_across(&c, p);
    tdb_status status = save(&c, txn, path);
    free(c.pixels);
    return status;
}
