/* A plot: an expression is streamed into bins, at most one to a pixel, and the bins are drawn. */
#pragma once

#include "tool.h"

enum { MOST_PIXELS = 4096 }; /* along a side */
enum { TICKS = 5, LONGEST_LABEL = 29, GLYPH_ROWS = 9 };

typedef enum plot_kind { LINE, HEAT_MAP, DENSITY } plot_kind;

/* Cells edges[i] to edges[i + 1] go to bin i. */
typedef struct plot_axis {
    int64_t length, *edges;
    int bins;
    words title;          /* its name and units */
    bool is_labelled;     /* else its labels are only indices */
    int64_t ticks[TICKS]; /* cells at even steps, from the first to the last */
    words labels[TICKS];
} plot_axis;

/* Only finite values count. */
typedef union plot_bin {
    struct {
        double low, high; /* of a line; low > high if there is none */
    };
    struct {
        double sum, count;
    };
} plot_bin;

typedef struct plot {
    plot_kind kind;
    int width, height;      /* in pixels */
    plot_axis down, across; /* a line has one bin down */
    plot_bin *bins;
    double least, most; /* of the values; least > most if none is finite */
    int64_t entries, not_finite;
    double low, high; /* the ends of the scale */
    words units;      /* of the values */
} plot;

/* axes.c */

/* A map with north or up at the top, and east on the right. Anything else as it is. */
tdb_expr *plot_turn(tdb_expr *x);
tdb_status plot_label(plot *p, tdb_expr *x);

/* A label on one line, of at most LONGEST_LABEL letters. */
words cut_label(const words *label);

/* bins.c. `x` is float64 of rank 1 or 2; the plot has its size, and is otherwise zero. */
tdb_status plot_gather(plot *p, tdb_expr *x);
void plot_free(plot *p);
bool plot_is_reduced(const plot *p);

/* A pixel's place on the scale, from 0 to 1, or NaN if there is nothing to show. */
double plot_level(const plot *p, int x, int y);

/* The rows that a line covers in column `x`, counted from the top; false if none. */
bool plot_stroke(const plot *p, int x, int *top, int *bottom);

/* font.c: the rows of dots of the character that `text` starts with, each as five bits. */
const uint8_t *glyph_at(const char *text);

/* image.c */
typedef struct colour {
    uint8_t red, green, blue;
} colour;

colour level_colour(double level);
tdb_status write_png(const plot *p, tdb_txn *txn, const char *path);

/* text.c: the characters that fit on the screen, and the pixels in one of them. */
void text_plot_room(plot_kind kind, bool has_titles, int *width, int *height);
void text_plot_pixels(plot_kind kind, int *across, int *down);
void print_plot(const plot *p);

/* plot.c: a short form for labels, with digits enough to tell the ends of the scale apart. */
words scale_words(const plot *p, double value);
words index_words(int64_t index);
