/* tensordb plot */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "plot.h"

enum { IMAGE_WIDTH = 1024, IMAGE_HEIGHT = 768, LINE_HEIGHT = 400, MOST_STRETCH = 4 };

typedef struct request {
    const char *path;
    int width, height; /* in pixels or characters; 0 unless given */
    double low, high;  /* equal unless given */
} request;

words scale_words(const plot *p, double value)
{
    double size = fmax(fabs(p->low), fabs(p->high)), spread = p->high - p->low;
    int digits =
        (p->kind == DENSITY ? 2 : 3) + (spread > 0 ? (int)fmax(log10(size / spread) + 0.5, 0) : 3);
    if (size < 1e6 && size >= 1)
        digits = (int)fmax(digits, log10(size) + 1);
    words out;
    snprintf(out.text, sizeof out.text, "%.*g", digits < 17 ? digits : 17, value);
    return out;
}

words index_words(int64_t index)
{
    words out;
    snprintf(out.text, sizeof out.text, "%" PRId64, index);
    return out;
}

static tdb_status check_plottable(tdb_expr *x)
{
    const int rank = tdb_expr_rank(x);
    const words shape = shape_words(rank, tdb_expr_shape(x));
    char zeros[3 * TDB_MAX_RANK] = "0";
    for (size_t axis = 1; (int)axis + 2 < rank; axis++)
        strcpy(zeros + 3 * axis - 2, ", 0");
    if (rank == 0)
        return tdb_fail(TDB_ESHAPE, "this is a single number; print it with query");
    if (rank > 2)
        return tdb_fail(
            TDB_ESHAPE,
            "a plot has one or two axes, but this has shape %s; take a plane with [%s], "
            "or reduce it, as with mean(..., axis=0)",
            shape.text, zeros);
    if (tdb_expr_shape(x)[0] == 0 || tdb_expr_shape(x)[rank - 1] == 0)
        return tdb_fail(TDB_ESHAPE, "there is nothing to plot in shape %s", shape.text);
    if (tdb_expr_dtype(x) == TDB_STR)
        return tdb_fail(TDB_ETYPE, "this is text; plot a comparison, or codes(categorical(x))");
    if (is_complex(tdb_expr_dtype(x)))
        return tdb_fail(TDB_ETYPE, "these values are complex; plot their abs, angle, real or imag");
    return TDB_OK;
}

/* A map's cells come out square, unless that would leave a sliver. */
static void choose_size(plot *p, const request *r, tdb_expr *x)
{
    const plot_kind kind = tdb_expr_rank(x) == 1 ? LINE : HEAT_MAP;
    int width = IMAGE_WIDTH, height = kind == LINE ? LINE_HEIGHT : IMAGE_HEIGHT;
    int across = 1, down = 1;
    if (!r->path) {
        text_plot_room(kind, tdb_expr_dim(x, 0) || tdb_expr_dim(x, kind != LINE), &width, &height);
        text_plot_pixels(kind, &across, &down);
    }
    if (r->width) {
        width = r->width;
        height = r->height;
    } else if (kind != LINE) {
        double aspect = (double)tdb_expr_shape(x)[1] / (double)tdb_expr_shape(x)[0];
        aspect = fmax(1.0 / MOST_STRETCH, fmin(aspect, MOST_STRETCH)) * (r->path ? 1 : 2);
        width = (int)lround(fmin(width, height * aspect));
        height = (int)lround(fmax(fmin(height, width / aspect), 2));
    }
    p->width = (int)fmin(width * across, MOST_PIXELS);
    p->height = (int)fmin(height * down, MOST_PIXELS);
}

static void put_caption(FILE *out, const plot *p, tdb_expr *x)
{
    fputs(shape_words(tdb_expr_rank(x), tdb_expr_shape(x)).text, out);
    if (tdb_expr_sparse(x))
        fprintf(out, ", %" PRId64 " entries", p->entries);
    if (p->least <= p->most)
        fprintf(out, ", values from %.7g to %.7g", p->least, p->most);
    if (p->not_finite)
        fprintf(out, ", %" PRId64 " not finite", p->not_finite);
    if (p->kind != LINE && plot_is_reduced(p))
        fprintf(out, "\neach pixel shows the %s of up to %" PRId64 " x %" PRId64 " cells",
                p->kind == DENSITY ? "density, on a log scale," : "mean",
                (p->down.length - 1) / p->down.bins + 1,
                (p->across.length - 1) / p->across.bins + 1);
    fputc('\n', out);
}

static tdb_status show(plot *p, const request *r, tdb_expr *x)
{
    choose_size(p, r, x);
    TRY(plot_gather(p, tdb_astype(x, TDB_FLOAT64)));
    TRY(plot_label(p, x));
    if (r->low < r->high) {
        if (p->kind == DENSITY && r->low <= 0)
            return tdb_fail(TDB_EINVAL, "density has a log scale, so --range must start above 0");
        p->low = r->low;
        p->high = r->high;
    }
    if (r->path)
        TRY(write_png(p, tdb_expr_txn(x), r->path));
    else
        print_plot(p);
    clear_progress();
    put_caption(r->path ? stderr : stdout, p, x);
    return TDB_OK;
}

static tdb_status draw(tdb_txn *txn, const invocation *call, void *wanted)
{
    tdb_expr *x = argument_expr(txn, call);
    for (int axis = tdb_expr_rank(x); axis-- && tdb_expr_rank(x) > 1;)
        if (tdb_expr_shape(x)[axis] == 1)
            x = tdb_squeeze(x, 1, &axis);
    TRY(tdb_expr_status(x));
    TRY(check_plottable(x));
    plot p = {0};
    tdb_status status = show(&p, wanted, plot_turn(x));
    plot_free(&p);
    return status;
}

static tdb_status read_size(const char *text, request *r)
{
    int count;
    int64_t sides[TDB_MAX_RANK];
    if (parse_lengths("--size", text, &count, sides) || count != 2 || sides[0] < 2 ||
        sides[1] < 2 || sides[0] > MOST_PIXELS || sides[1] > MOST_PIXELS)
        return tdb_fail(WRONG_USAGE,
                        "--size takes a width and a height from 2 to %d, such as 800x600, not '%s'",
                        MOST_PIXELS, text);
    r->width = (int)sides[0];
    r->height = (int)sides[1];
    return TDB_OK;
}

static tdb_status read_range(const char *text, request *r)
{
    char *middle, *end;
    r->low = strtod(text, &middle);
    r->high = strtod(middle + (*middle == ',' || *middle == ':'), &end);
    if (middle == text || end <= middle + 1 || *end || !isfinite(r->low) || !isfinite(r->high) ||
        r->low >= r->high)
        return tdb_fail(WRONG_USAGE,
                        "--range takes the lower end and then the upper, such as -1,1, not '%s'",
                        text);
    return TDB_OK;
}

static tdb_status run(const invocation *call)
{
    const char *size = option_value(call, "--size"), *range = option_value(call, "--range");
    request r = {option_value(call, "--output")};
    const char *extension = r.path ? strrchr(r.path, '.') : NULL;
    if (extension && !strchr(extension, '/') && strcasecmp(extension, ".png") != 0)
        return tdb_fail(WRONG_USAGE, "a plot is a PNG file, so name it %.*s.png",
                        (int)(extension - r.path), r.path);
    if (r.path && !strcmp(r.path, "-") && is_screen(stdout))
        return tdb_fail(WRONG_USAGE,
                        "a terminal cannot show PNG bytes; leave out -o, or name a file");
    TRY(size ? read_size(size, &r) : TDB_OK);
    TRY(range ? read_range(range, &r) : TDB_OK);
    return with_reader(call, draw, &r);
}

static const option options[] = {
    {"--output", "-o", "FILE", "write a PNG file instead of drawing in the terminal"},
    {"--size", NULL, "WxH", "of the plot, in pixels or characters (default: what fits)"},
    {"--range", NULL, "LOW,HIGH", "the ends of the scale (default: what is shown)"},
    AT_OPTION,
    {NULL},
};

const command plot_command = {
    .name = "plot",
    .arguments = "EXPR",
    .summary = "Draw a line, a heat map or where the entries of a sparse matrix lie",
    .details =
        "Where a pixel covers many cells, a line spans their least and greatest values, a heat map "
        "shows their mean, and a sparse matrix shows the share of them that are entries. NaN and "
        "infinity are left blank. Axes are labelled by their coordinates. A map has north up; "
        "otherwise row 0 is at the top.",
    .examples = "  tensordb plot x.tdb 'a[0]'\n"
                "  tensordb plot x.tdb 'mean(a, axis=(1, 2))'\n"
                "  tensordb plot x.tdb 'a[-1] - a[0]' --range -2,2 -o change.png\n",
    .takes = CODE,
    .least = 1,
    .most = 1,
    .options = options,
    .run = run,
};
