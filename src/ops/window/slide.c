/* Sliding windows over lanes that lie in any way. The loops take a strip of adjacent lanes: in
 * place where there are enough of those, else turned in a buffer. Where there are few lanes at all,
 * pieces of each lane stand side by side as if they were lanes. */
#include "exec/plan/stream.h"
#include "ops/window/quantile.h"

enum {
    SUFFIX_BYTES = 256 << 10, /* of a strip, unless that would be narrower than the next */
    NARROWEST = 64,
    WIDEST = 1024,
    CELLS_AHEAD = 512,
    PIECE_ROWS = 256,
    LEAST_PIECES = 4,
    LEAST_SORTED_LANES = 4
};

size_t tdb_row_size(tdb_row_form form)
{
    return form == TDB_ROW_FLOATS ? sizeof(float) : sizeof(double);
}

tdb_rows tdb_rows_packed(void *data, tdb_row_form form, int64_t outer, int64_t inner, int64_t first,
                         int64_t end)
{
    const int64_t row = inner * (int64_t)tdb_row_size(form), lane = (end - first) * row;
    return (tdb_rows){data, first, end, lane, row, outer * lane};
}

tdb_rows tdb_rows_part(tdb_rows rows, int64_t first, int64_t end)
{
    first = tdb_min(tdb_max(first, rows.first), rows.end);
    rows.end = tdb_max(tdb_min(end, rows.end), first);
    rows.data = rows.row ? rows.data + (first - rows.first) * rows.row : rows.data;
    rows.first = first;
    return rows;
}

static int64_t block_of(const tdb_slide *s, int64_t window)
{
    return (window - s->origin) / s->block;
}

/* The row at which a block's prefixes would start if it had no middle. */
static int64_t split_of(const tdb_slide *s, int64_t block)
{
    return s->origin + (block + 1) * s->block - 1;
}

void tdb_slide_narrow(const tdb_running *run, tdb_slide *s)
{
    const int64_t first = block_of(s, s->out.first), last = block_of(s, s->out.end - 1),
                  end = s->out.end + run->length - 1;
    s->tail = tdb_rows_part(s->tail, s->out.first, s->spanned ? split_of(s, last) : end);
    s->head = s->spanned ? tdb_rows_part(s->head, split_of(s, first) + s->spanned, end) : s->tail;
    s->middles = tdb_rows_part(s->middles, first, last + 1);
}

/* ---- A strip ---- */

typedef struct sweep {
    const tdb_running *run;
    const tdb_step_kernels *kernels;
    tdb_step step;
    int64_t state_row;                 /* doubles in a row of states */
    int64_t rows_ahead;                /* that are fetched before they are used */
    double *empty, *prefix, *suffixes; /* such rows; of the last, one for each window of a block */
} sweep;

/* Point the step at a row, and return its form. */
static tdb_row_form aim(sweep *w, const tdb_rows *rows, tdb_row_form form, int64_t position)
{
    const bool exists = position >= rows->first && position < rows->end;
    w->step.position = position;
    w->step.x = exists ? rows->data + (position - rows->first) * rows->row : (char *)w->empty;
    w->step.x_plane = exists ? rows->plane : w->step.plane * (int64_t)sizeof(double);
    return exists ? form : TDB_ROW_STATES;
}

/* A strip's rows are too short and too far apart for the processor to see them coming. */
static void fetch_ahead(const sweep *w, const tdb_rows *rows, tdb_row_form form, int64_t position,
                        int direction)
{
    enum { LINE = 64 };
    const int64_t bytes = w->step.lanes * (int64_t)tdb_row_size(form);
    const int64_t row = position + direction * w->rows_ahead;
    if (bytes == rows->row || row < rows->first || row >= rows->end)
        return;
    for (int64_t at = 0; at < bytes; at += LINE)
        __builtin_prefetch(rows->data + (row - rows->first) * rows->row + at, 0, 2);
}

/* The windows [first, end) of one block. */
static void sweep_block(sweep *w, const tdb_slide *s, int64_t first, int64_t end)
{
    const tdb_running *run = w->run;
    const int64_t block = block_of(s, first), split = split_of(s, block), reach = run->length - 1;
    tdb_step *step = &w->step;
    step->so_far = w->empty;
    for (int64_t row = split; row-- > first; step->so_far = step->joined) {
        fetch_ahead(w, &s->tail, run->from, row, -1);
        step->joined = w->suffixes + (row - first) * w->state_row;
        w->kernels->prepend[aim(w, &s->tail, run->from, row)](run, step);
    }
    step->so_far = w->empty;
    step->joined = w->prefix;
    if (s->spanned) {
        aim(w, &s->middles, TDB_ROW_STATES, block);
        step->position = split;
        w->kernels->append[TDB_ROW_STATES](run, step);
        step->so_far = w->prefix;
    }
    for (int64_t row = tdb_max(split + s->spanned, s->head.first);
         row < tdb_min(first + reach, s->head.end); row++, step->so_far = w->prefix) {
        fetch_ahead(w, &s->head, run->from, row, +1);
        w->kernels->append[aim(w, &s->head, run->from, row)](run, step);
    }
    for (int64_t window = first; window < end; window++, step->so_far = w->prefix) {
        fetch_ahead(w, &s->head, run->from, window + reach, +1);
        fetch_ahead(w, &s->out, run->to, window, +1);
        step->suffix = window < split ? w->suffixes + (window - first) * w->state_row : w->empty;
        step->out = s->out.data + (window - s->out.first) * s->out.row;
        step->window = window;
        step->cells = tdb_min(window + run->length, s->head.end) - tdb_max(window, s->tail.first);
        w->kernels->emit[aim(w, &s->head, run->from, window + reach)][run->to](run, step);
    }
}

static tdb_status sweep_strip(const tdb_running *run, const tdb_slide *s)
{
    if (run->fold == TDB_RUN_QUANTILE)
        return s->inner < LEAST_SORTED_LANES ? tdb_spans_run(run, s)
                                             : TDB_ISA_PICK(tdb_sorted_windows)->run(run, s);
    const int64_t plane = s->inner < 8 ? s->inner : tdb_ceil_div(s->inner, 8) * 8;
    sweep w = {run, &(*TDB_ISA_PICK(tdb_steps))[run->fold],
               .state_row = plane * tdb_running_planes(run->fold),
               .rows_ahead = tdb_ceil_div(CELLS_AHEAD, tdb_max(s->inner, NARROWEST))};
    if (!(w.empty = tdb_scratch((size_t)((s->block + 1) * w.state_row) * sizeof(double))))
        return TDB_ENOMEM;
    w.prefix = w.empty + w.state_row;
    w.suffixes = w.prefix + w.state_row;
    w.step = (tdb_step){s->inner, plane, .joined = w.empty, .out_plane = s->out.plane};
    w.kernels->clear(run, &w.step);
    for (int64_t first = s->out.first, end; first < s->out.end; first = end) {
        end = tdb_min(split_of(s, block_of(s, first)) + 1, s->out.end);
        sweep_block(&w, s, first, end);
    }
    return TDB_OK;
}

/* ---- From lanes to strips ---- */

/* The four sets of rows of a slide, and what they hold. */
typedef struct part {
    tdb_rows *rows;
    tdb_row_form form;
} part;

enum { OUT, TAIL, HEAD, MIDDLES, PARTS };

/* Returns how many of them are in use and distinct. */
static int list_parts(const tdb_running *run, tdb_slide *s, part *parts)
{
    parts[OUT] = (part){&s->out, run->to};
    parts[TAIL] = (part){&s->tail, run->from};
    parts[HEAD] = (part){&s->head, run->from};
    parts[MIDDLES] = (part){&s->middles, TDB_ROW_STATES};
    return s->spanned ? PARTS : HEAD;
}

/* The lanes from [outer][inner] on. */
static tdb_slide lanes_from(const tdb_running *run, tdb_slide s, int64_t outer, int64_t inner)
{
    part parts[PARTS];
    for (int i = list_parts(run, &s, parts); i--;)
        parts[i].rows->data +=
            outer * parts[i].rows->outer + inner * (int64_t)tdb_row_size(parts[i].form);
    s.head = s.spanned ? s.head : s.tail;
    s.outer -= outer;
    s.inner -= inner;
    return s;
}

static int planes_of(const tdb_running *run, tdb_row_form form)
{
    return form == TDB_ROW_STATES ? tdb_running_planes(run->fold) : 1;
}

static void copy_rows(const tdb_running *run, const tdb_slide *s, tdb_row_form form,
                      const tdb_rows *to, const tdb_rows *from)
{
    const int64_t size = (int64_t)tdb_row_size(form);
    tdb_copy(4, (int64_t[]){planes_of(run, form), to->end - to->first, s->outer, s->inner},
             (size_t)size, &(tdb_window){to->data, {to->plane, to->row, to->outer, size}},
             &(tdb_window){from->data, {from->plane, from->row, from->outer, size}});
}

static tdb_status sweep_turned(const tdb_running *run, const tdb_slide *s)
{
    tdb_slide turned = *s;
    part parts[PARTS];
    turned.outer = 1;
    turned.inner = s->outer * s->inner;
    for (int i = list_parts(run, &turned, parts); i--;) {
        const tdb_rows given = *parts[i].rows;
        tdb_rows *rows = parts[i].rows;
        *rows = tdb_rows_packed(NULL, parts[i].form, 1, turned.inner, given.first, given.end);
        rows->outer = rows->row / s->outer;
        if (!(rows->data = tdb_scratch((size_t)(rows->plane * planes_of(run, parts[i].form)))))
            return TDB_ENOMEM;
        if (i != OUT && given.end > given.first)
            copy_rows(run, s, parts[i].form, rows, &given);
    }
    turned.head = s->spanned ? turned.head : turned.tail;
    TDB_TRY(sweep_strip(run, &turned));
    copy_rows(run, s, run->to, &s->out, &turned.out);
    return TDB_OK;
}

static int64_t strip_width(const tdb_running *run, int64_t block)
{
    const int64_t lane = tdb_times(block, tdb_running_planes(run->fold) * (int64_t)sizeof(double));
    return tdb_min(tdb_max(SUFFIX_BYTES / lane / NARROWEST, 1) * NARROWEST, WIDEST);
}

static tdb_status sweep_lanes(const tdb_running *run, tdb_slide s)
{
    if (s.out.first == s.out.end)
        return TDB_OK;
    tdb_slide_narrow(run, &s);
    const bool in_place = s.inner >= TDB_FEW_LANES || s.outer == 1;
    const int64_t width = strip_width(run, s.block), outers = in_place ? 1 : NARROWEST / s.inner;
    for (int64_t outer = 0; outer < s.outer; outer += outers)
        for (int64_t inner = 0; inner < s.inner; inner += width) {
            tdb_slide strip = lanes_from(run, s, outer, inner);
            strip.outer = tdb_min(strip.outer, outers);
            strip.inner = tdb_min(strip.inner, width);
            TDB_TRY_IN_SCRATCH((in_place ? sweep_strip : sweep_turned)(run, &strip));
        }
    return TDB_OK;
}

/* `s` has one outer lane. Whole pieces of it, from `first` on, take the place of that. */
static tdb_status sweep_pieces(const tdb_running *run, tdb_slide s, int64_t first, int64_t rows,
                               int64_t pieces)
{
    tdb_slide before = s, after = s;
    before.out = tdb_rows_part(s.out, s.out.first, first);
    after.out = tdb_rows_part(s.out, first + pieces * rows, s.out.end);
    s.out = tdb_rows_part(s.out, first, first + rows);
    s.outer = pieces;
    s.out.outer = rows * s.out.row;
    s.tail.outer = rows * s.tail.row;
    s.head.outer = rows * s.head.row;
    s.middles.outer = rows / s.block * s.middles.row;
    TDB_TRY(sweep_lanes(run, before));
    TDB_TRY(sweep_lanes(run, s));
    return sweep_lanes(run, after);
}

static bool is_long_quantile(const tdb_running *run)
{
    return run->fold == TDB_RUN_QUANTILE && run->length * (int64_t)tdb_row_size(run->from) >
                                                TDB_ISA_PICK(tdb_sorted_windows)->most_bytes;
}

tdb_status tdb_slide_run(const tdb_running *run, const tdb_slide *slide)
{
    tdb_slide s = *slide;
    tdb_slide_narrow(run, &s);
    if (is_long_quantile(run)) {
        TDB_TRY_IN_SCRATCH(tdb_spans_run(run, &s));
        return TDB_OK;
    }
    /* Pieces are whole blocks, in whose windows no row is missing. */
    const int64_t start = tdb_max(s.out.first, s.tail.first);
    const int64_t first = split_of(&s, block_of(&s, start + s.block - 1) - 1) + 1;
    const int64_t blocks = (tdb_min(s.out.end, s.head.end - run->length + 1) - first) / s.block;
    const int64_t each = tdb_max(tdb_min(blocks / NARROWEST, PIECE_ROWS / s.block), 1);
    if (s.outer * s.inner >= TDB_FEW_LANES || blocks / each < LEAST_PIECES * s.outer)
        return sweep_lanes(run, s);
    for (int64_t outer = 0; outer < s.outer; outer++) {
        tdb_slide lane = lanes_from(run, s, outer, 0);
        lane.outer = 1;
        TDB_TRY(sweep_pieces(run, lane, first, each * s.block, blocks / each));
    }
    return TDB_OK;
}

int64_t tdb_slide_memory(const tdb_running *run, int64_t block, int64_t rows, int64_t lanes)
{
    enum { TURNED_COPIES = 3 };
    if (is_long_quantile(run))
        return tdb_spans_memory(run, rows, lanes);
    const int64_t state = tdb_running_planes(run->fold) * (int64_t)sizeof(double);
    const int64_t cell = tdb_max(planes_of(run, run->from) * (int64_t)tdb_row_size(run->from),
                                 planes_of(run, run->to) * (int64_t)tdb_row_size(run->to));
    const int64_t turned = lanes < TDB_FEW_LANES
                               ? tdb_min(rows * lanes, NARROWEST * tdb_max(block, PIECE_ROWS))
                               : rows * tdb_min(lanes, NARROWEST);
    const int64_t suffixes =
        block * tdb_min(tdb_max(lanes, turned / block), strip_width(run, block));
    return TURNED_COPIES * turned * cell +
           (run->fold == TDB_RUN_QUANTILE
                ? tdb_spans_memory(run, rows, tdb_min(lanes, LEAST_SORTED_LANES))
                : suffixes * state);
}
