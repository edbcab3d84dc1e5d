/* NumPy's way of printing an array: aligned columns, wrapped lines, and only the corners of a large
 * one, which are all that is read. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "exec/exec.h"
#include "expr/text.h"
#include "kernel/digits.h"
#include "print/print.h"

enum { THRESHOLD = 1000, EDGE = 3, LINE = 75, PRECISION = 8, MOST_SHOWN = 1 << 22 };

/* The layout that all floats of a table share, or all real or imaginary parts. */
typedef struct column {
    tdb_dtype dtype;
    bool plus, scientific;
    int before, after, exponent; /* widths */
} column;

typedef struct table {
    const tdb_expr *whole, *shown;
    const char *values;
    column parts[2];
    int width; /* of integers */
    tdb_text *out;
    size_t line_start;
    size_t line_length; /* in characters */
    tdb_text word;
} table;

static double part_of(const table *t, int64_t index, int part)
{
    tdb_dtype dtype = t->shown->dtype;
    return tdb_scalar_cast(TDB_COMPLEX128, dtype, t->values + (size_t)index * tdb_dtype_size(dtype))
        .c128[part];
}

static tdb_digits digits_in(const column *c, double value)
{
    tdb_digits d = tdb_digits_shortest(c->dtype, value);
    int allowed = PRECISION + 1 + (c->scientific ? 0 : d.exponent);
    return d.count > allowed ? tdb_digits_rounded(value, allowed) : d;
}

static column measure_floats(const table *t, int part)
{
    column c = {tdb_real_dtype(t->shown->dtype), part == 1, .exponent = 2};
    const int64_t count = tdb_expr_cells(t->shown);
    double least = INFINITY, most = 0;
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(part_of(t, i, part));
        least = size > 0 && size < least ? size : least;
        most = isfinite(size) && size > most ? size : most;
    }
    double limit = fmin(tdb_positional_limit(c.dtype), 1e8);
    double smallest = tdb_scalar_cast(TDB_FLOAT64, c.dtype,
                                      tdb_scalar_cast(c.dtype, TDB_FLOAT64, &(double){1e-4}).bytes)
                          .f64;
    c.scientific = most >= limit || least < smallest || most / least > 1000;

    int special = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = part_of(t, i, part);
        int sign = c.plus || (signbit(value) && !isnan(value));
        if (!isfinite(value)) {
            special = (int)tdb_max(special, 3 + sign);
            continue;
        }
        tdb_digits d = digits_in(&c, value);
        int whole = c.scientific ? 1 : d.exponent + 1;
        c.before = (int)tdb_max(c.before, tdb_max(whole, 1) + sign);
        c.after = (int)tdb_max(c.after, d.count - whole);
        c.exponent = (int)tdb_max(c.exponent, abs(d.exponent) >= 100 ? 3 : 2);
    }
    c.before = (int)tdb_max(c.before, special - 1 - c.after - (c.scientific ? c.exponent + 2 : 0));
    return c;
}

static int format_float(const column *c, double value, const char *suffix, char *out, size_t size)
{
    const char *sign = signbit(value) && !isnan(value) ? "-" : c->plus ? "+" : "";
    char whole[32], fraction[32] = "", exponent[16] = "";
    if (!isfinite(value)) {
        snprintf(whole, sizeof whole, "%s%s", sign, isnan(value) ? "nan" : "inf");
        return snprintf(out, size, "%*s%s",
                        c->before + 1 + c->after + (c->scientific ? c->exponent + 2 : 0), whole,
                        suffix);
    }
    tdb_digits d = c->scientific ? tdb_digits_rounded(value, c->after + 1) : digits_in(c, value);
    int point = c->scientific ? 1 : d.exponent + 1,
        used = snprintf(whole, sizeof whole, "%s", sign);
    int decimals = c->scientific ? c->after : (int)tdb_max(d.count - point, 0);
    for (int i = (int)tdb_min(point - 1, 0); i < point + decimals; i++) {
        char digit = (char)(i >= 0 && i < d.count ? d.digits[i] : '0');
        *(i < point ? &whole[used++] : &fraction[i - point]) = digit;
    }
    if (c->scientific)
        snprintf(exponent, sizeof exponent, "e%+0*d", c->exponent + 1, d.exponent);
    return snprintf(out, size, "%*.*s.%s%s%s%*s", c->before, used, whole, fraction, exponent,
                    suffix, c->after - decimals, "");
}

static void format_cell(const table *t, int64_t index, char *out, size_t size)
{
    tdb_dtype dtype = t->shown->dtype;
    if (!tdb_is_inexact(dtype)) {
        snprintf(out, size, "%*s", t->width,
                 tdb_element_format(dtype, t->values + (size_t)index * tdb_dtype_size(dtype)).text);
        return;
    }
    int used = format_float(&t->parts[0], part_of(t, index, 0), "", out, size);
    if (tdb_dtype_kind(dtype) == TDB_KIND_COMPLEX)
        format_float(&t->parts[1], part_of(t, index, 1), "j", out + used, size - (size_t)used);
}

static void new_line(table *t, size_t count, size_t indent)
{
    tdb_text *out = t->out;
    while (out->chars.count > t->line_start && out->chars.items[out->chars.count - 1] == ' ')
        out->chars.count--;
    tdb_text_repeat(out, '\n', count);
    t->line_start = out->chars.count;
    t->line_length = indent;
    tdb_text_repeat(out, ' ', indent);
}

static void write_word(table *t, const char *word, bool first)
{
    const size_t rank = (size_t)t->shown->rank;
    const size_t length = tdb_word_characters((tdb_bytes){(const uint8_t *)word, strlen(word)});
    tdb_text_repeat(t->out, ' ', !first);
    t->line_length = first ? rank : t->line_length + 1;
    if (!first && t->line_length + length + rank > LINE)
        new_line(t, 1, rank);
    tdb_text_collect(t->out, word);
    t->line_length += length;
}

static void write_cell(table *t, int64_t index, bool first)
{
    char number[160];
    if (!t->shown->words) {
        format_cell(t, index, number, sizeof number);
        write_word(t, number, first);
        return;
    }
    t->word.chars.count = 0;
    tdb_word_write(&t->word,
                   tdb_words_at(&t->shown->words->words, ((const int32_t *)t->values)[index]),
                   TDB_STYLE_TEXT);
    t->out->failed |= t->word.failed;
    write_word(t, t->word.failed ? "" : t->word.chars.items, first);
}

static void write_axis(table *t, int axis, int64_t first)
{
    const int rank = t->shown->rank;
    const int64_t length = t->shown->shape[axis];
    bool cut = length < t->whole->shape[axis];
    tdb_text_collect(t->out, "[");
    for (int64_t place = 0; place < length + cut; place++) {
        bool gap = cut && place == EDGE;
        int64_t index = first * length + place - (cut && place > EDGE);
        if (axis == rank - 1) {
            if (gap)
                write_word(t, "...", false);
            else
                write_cell(t, index, place == 0);
            continue;
        }
        if (place)
            new_line(t, (size_t)(rank - axis - 1), (size_t)axis + 1);
        if (gap)
            tdb_text_collect(t->out, "...");
        else
            write_axis(t, axis + 1, index);
    }
    tdb_text_collect(t->out, "]");
}

static tdb_expr *corners(tdb_expr *x)
{
    bool large = tdb_expr_cells(x) > THRESHOLD;
    for (int axis = 0; large && axis < x->rank; axis++)
        if (x->shape[axis] > 2L * EDGE)
            x = tdb_concatenate(
                2, (tdb_expr *[]){tdb_narrow(x, axis, 0, EDGE), tdb_narrow(x, axis, -EDGE, EDGE)},
                axis);
    if (tdb_expr_cells(x) > MOST_SHOWN)
        return TDB_REFUSE(
            x->txn, TDB_ELIMIT,
            "even the corners of a tensor of rank %d are too many to print; print a slice",
            x->rank);
    return tdb_compute(tdb_todense(x->words ? tdb_text_in_memory(x, false) : x));
}

static void measure_numbers(table *t)
{
    const tdb_dtype dtype = t->shown->dtype;
    for (int part = 0; part < (int)tdb_dtype_kind(dtype) - TDB_KIND_INT; part++)
        t->parts[part] = measure_floats(t, part);
    t->width = dtype == TDB_BOOL ? (int)strlen("False") : 0;
    for (int64_t i = 0; !tdb_is_inexact(dtype) && i < tdb_expr_cells(t->shown); i++) {
        char word[64];
        format_cell(t, i, word, sizeof word);
        t->width = (int)strlen(word);
    }
}

tdb_status tdb_print_array(tdb_expr *x, tdb_text *out)
{
    if (tdb_expr_cells(x) == 0) {
        tdb_text_collect(out, "[]");
        return TDB_OK;
    }
    table t = {x, corners(x), .out = out};
    TDB_TRY(tdb_expr_status(t.shown));
    t.values = t.shown->array.data;
    if (!x->words)
        measure_numbers(&t);
    write_axis(&t, 0, 0);
    tdb_text_free(&t.word);
    return TDB_OK;
}
