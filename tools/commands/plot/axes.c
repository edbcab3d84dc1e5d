/* Which way a plot lies, and what its axes say. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "plot.h"

typedef enum direction { NO_DIRECTION, NORTH, EAST, UP, DOWN } direction;

static bool is_one_of(const char *word, const char *list)
{
    const size_t length = strlen(word);
    for (const char *at = list; length && (at = strcasestr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

/* Where greater labels lie, by the marks of the CF conventions or else by name. */
static direction direction_of(tdb_expr *labels, const char *name)
{
    static const struct {
        const char *key, *values;
        direction direction;
    } marks[] = {{"units", "degrees_north degree_north degrees_N degree_N degreesN degreeN", NORTH},
                 {"units", "degrees_east degree_east degrees_E degree_E degreesE degreeE", EAST},
                 {"standard_name", "latitude grid_latitude projection_y_coordinate", NORTH},
                 {"standard_name", "longitude grid_longitude projection_x_coordinate", EAST},
                 {"axis", "Y", NORTH},
                 {"axis", "X", EAST},
                 {"positive", "up", UP},
                 {"positive", "down", DOWN},
                 {"units", "Pa hPa mbar millibar millibars", DOWN},
                 {NULL, "lat latitude rlat northing", NORTH},
                 {NULL, "lon longitude rlon easting", EAST}};
    for (size_t i = 0; labels && i < sizeof marks / sizeof *marks; i++) {
        const words value = marks[i].key ? attribute_words(labels, marks[i].key) : (words){""};
        if (is_one_of(marks[i].key ? value.text : name, marks[i].values))
            return marks[i].direction;
    }
    return NO_DIRECTION;
}

/* How much the labels grow from the first slice along `axis` to the last. */
static double rise_along(tdb_expr *labels, int axis)
{
    tdb_expr *real = tdb_astype(labels, TDB_FLOAT64);
    const int64_t last = tdb_expr_status(real) ? 0 : tdb_expr_shape(real)[axis] - 1;
    tdb_expr *rises =
        tdb_binary("-", tdb_narrow(real, axis, last, 1), tdb_narrow(real, axis, 0, 1));
    double rise;
    return tdb_read(tdb_reduce("nanmean", rises, NULL), &rise, sizeof rise) ? 0 : rise;
}

static tdb_expr *find_latitudes(tdb_expr *x, const char *operand)
{
    words listed = attribute_words(tdb_ref(tdb_expr_txn(x), operand), "coordinates");
    char *rest;
    for (char *name = strtok_r(listed.text, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        tdb_expr *grid = tdb_coord_grid(x, name);
        if (tdb_expr_rank(grid) == 2 && tdb_expr_dim(grid, 0) && direction_of(grid, name) == NORTH)
            return grid;
    }
    return NULL;
}

static bool note_operand(void *operands, const char *name, tdb_state state)
{
    (void)state;
    return ((names *)operands)->count >= 8 || names_add(operands, name);
}

/* With labels on its rows, so that they keep their numbers when they are turned over. */
static tdb_expr *numbered(tdb_expr *x)
{
    tdb_txn *txn = tdb_expr_txn(x);
    tdb_expr *rows = tdb_int(txn, tdb_expr_shape(x)[0]);
    return labels_of(x, 0)
               ? x
               : tdb_with_labels(x, 0, NULL,
                                 tdb_arange(tdb_int(txn, 0), rows, tdb_int(txn, 1), TDB_AUTO));
}

/* A curved grid has a latitude for each cell, and CF has its rows first. */
static tdb_expr *turn_by_grid(tdb_expr *x)
{
    tdb_expr *latitudes = NULL;
    names operands = {0};
    if (!tdb_expr_operands(x, note_operand, &operands))
        for (size_t i = 0; !latitudes && i < operands.count; i++)
            latitudes = find_latitudes(x, operands.items[i]);
    names_free(&operands);
    if (!latitudes)
        return x;
    const int rows = strcmp(tdb_expr_dim(latitudes, 0), tdb_expr_dim(x, 0)) != 0;
    x = rows ? tdb_transpose(x, 0, NULL) : x;
    return rise_along(latitudes, 0) > 0 ? tdb_flip(numbered(x), 1, &(int){0}) : x;
}

tdb_expr *plot_turn(tdb_expr *x)
{
    if (tdb_expr_rank(x) != 2)
        return x;
    tdb_expr *labels[] = {labels_of(x, 0), labels_of(x, 1)};
    direction lies[2];
    for (int axis = 0; axis < 2; axis++)
        lies[axis] = direction_of(labels[axis], tdb_expr_dim(x, axis));
    if (!lies[0] && !lies[1] && tdb_expr_dim(x, 0))
        return turn_by_grid(x);
    const int rows = lies[0] == EAST && lies[1] == NORTH;
    const double down = lies[rows] ? rise_along(labels[rows], 0) : 0;
    x = rows ? tdb_transpose(x, 0, NULL) : x;
    if (lies[rows] == DOWN ? down < 0 : lies[rows] != EAST && down > 0)
        x = tdb_flip(x, 1, &(int){0});
    if (lies[!rows] == EAST && rise_along(labels[!rows], 0) < 0)
        x = tdb_flip(x, 1, &(int){1});
    return x;
}

static words title_of(const char *name, tdb_expr *values)
{
    const words units =
        values && !holds_dates(values) ? attribute_words(values, "units") : (words){""};
    const bool both = *name && *units.text;
    words out;
    snprintf(out.text, sizeof out.text, "%.255s%s%.80s%s", name, both ? " (" : "", units.text,
             both ? ")" : "");
    return out;
}

/* With the digits that tell the ends apart. */
static tdb_status number_words(tdb_expr *picked, words *out)
{
    double values[TICKS];
    TRY(tdb_read(tdb_astype(picked, TDB_FLOAT64), values, sizeof values));
    const plot range = {.low = fmin(values[0], values[TICKS - 1]),
                        .high = fmax(values[0], values[TICKS - 1])};
    for (int i = 0; i < TICKS; i++)
        out[i] = scale_words(&range, values[i]);
    return TDB_OK;
}

/* Without the time of day, if the days tell the ticks apart. */
static tdb_status date_words(tdb_expr *picked, plot_axis *a)
{
    TRY(label_words(picked, a->labels));
    for (int i = 1; i < TICKS; i++)
        if (a->ticks[i] != a->ticks[i - 1] &&
            !strncmp(a->labels[i].text, a->labels[i - 1].text, strcspn(a->labels[i].text, "T")))
            return TDB_OK;
    for (int i = 0; i < TICKS; i++)
        if (*a->labels[i].text != 'N')
            a->labels[i].text[strcspn(a->labels[i].text, "T")] = '\0';
    return TDB_OK;
}

static tdb_status label_axis(plot_axis *a, tdb_expr *x, int axis)
{
    const char *dim = tdb_expr_dim(x, axis);
    tdb_expr *labels = labels_of(x, axis);
    const int64_t last = a->length - 1;
    for (int i = 0; i < TICKS; i++) {
        a->ticks[i] = last / (TICKS - 1) * i + (last % (TICKS - 1) * i + TICKS / 2) / (TICKS - 1);
        a->labels[i] = index_words(a->ticks[i]);
    }
    a->title = title_of(dim ? dim : "", labels);
    if (!(a->is_labelled = labels))
        return TDB_OK;
    const tdb_array ticks = {a->ticks, TDB_INT64, 1, &(int64_t){TICKS}};
    tdb_expr *picked = tdb_take(labels, tdb_wrap(tdb_expr_txn(x), &ticks), 0);
    if (holds_dates(picked))
        return date_words(picked, a);
    return (is_float(tdb_expr_dtype(picked)) ? number_words : label_words)(picked, a->labels);
}

tdb_status plot_label(plot *p, tdb_expr *x)
{
    p->units = title_of("", x);
    if (p->kind != LINE)
        TRY(label_axis(&p->down, x, 0));
    return label_axis(&p->across, x, p->kind != LINE);
}

words cut_label(const words *label)
{
    words out = *label;
    int letters = 0;
    for (char *at = out.text; *at; at++) {
        if ((*at & 0xc0) != 0x80 && ++letters > LONGEST_LABEL) {
            *at = '\0';
            break;
        }
        if (*at == '\n' || *at == '\t')
            *at = ' ';
    }
    return out;
}
