/* FROSTT's .tns: a line for each entry, with its indices and then its value. */
#include <inttypes.h>

#include "format/entries.h"
#include "format/text/lines.h"

typedef struct tensor {
    tdb_lines lines;
    int rank;
    bool sized;       /* by a header */
    int64_t promised; /* entries, or -1 */
    int64_t shape[TDB_MAX_RANK];
    tdb_collector collector;
} tensor;

/* A title or the names of columns. A first entry with a slip in it must not pass for one. */
static bool is_heading(const char *at)
{
    int words = 0, numbers = 0;
    for (tdb_numeral n; !tdb_ends_fields(at = tdb_skip_blanks(at)); at += strcspn(at, " \t\r\n")) {
        const char *end = tdb_numeral_parse(at, '.', &n);
        bool number = end && (tdb_is_digit(end[-1]) || tdb_ends_line(*end) || tdb_is_blank(*end));
        if (number && !words)
            return false;
        *(number ? &numbers : &words) += 1;
    }
    return words > numbers;
}

/* Some tools start with a line that has the rank and perhaps the number of entries, and one that
 * has the shape. Entries would all have one width, so the two cannot be confused. */
static tdb_status take_header(tensor *t, const char **at)
{
    const tdb_lines *lines = &t->lines;
    const char *first = *at, *second = tdb_next_fields(tdb_next_line(first), lines->end);
    const char *third =
        second < lines->end ? tdb_next_fields(tdb_next_line(second), lines->end) : second;
    int64_t rank;
    int width = tdb_count_fields(first);
    if (width > 2 || second >= lines->end || tdb_take_index(lines, &first, &rank) ||
        rank > TDB_MAX_RANK || rank != tdb_count_fields(second) ||
        (third < lines->end ? rank + 1 != tdb_count_fields(third) : rank == width))
        return TDB_OK;
    if (width == 2)
        TDB_TRY(tdb_take_index(lines, &first, &t->promised));
    for (int axis = 0; axis < rank; axis++)
        TDB_TRY(tdb_take_index(lines, &second, &t->shape[axis]));
    t->rank = (int)rank;
    t->sized = true;
    *at = third;
    return TDB_OK;
}

static tdb_status find_entries(tensor *t)
{
    tdb_lines *lines = &t->lines;
    const char *at = tdb_next_fields(lines->start, lines->end);
    while (at < lines->end && is_heading(at))
        at = tdb_next_fields(tdb_next_line(at), lines->end);
    if (at >= lines->end)
        return TDB_FAIL(TDB_EFORMAT, "it has no entries, and so no shape");
    TDB_TRY(take_header(t, &at));
    if (!t->sized && (t->rank = tdb_count_fields(at) - 1) < 1)
        return tdb_lines_fail(lines, at, TDB_EFORMAT,
                              "an entry needs indices and a value, with spaces between them");
    if (t->rank > TDB_MAX_RANK)
        return tdb_lines_fail(lines, at, TDB_ELIMIT, "an entry has over %d indices", TDB_MAX_RANK);
    return tdb_lines_split(lines, at);
}

static tdb_status read_piece(void *context, tdb_piece *piece)
{
    tensor *t = context;
    tdb_entry_batch batch;
    int64_t count = 0;
    TDB_TRY(tdb_entry_batch_begin(&batch, &t->collector));
    for (const char *at = piece->start; (at = tdb_next_fields(at, piece->end)) < piece->end;
         count++) {
        for (int axis = 0; axis < t->rank; axis++) {
            int64_t *index = &batch.coordinates[axis][batch.count];
            TDB_TRY(tdb_take_index(&t->lines, &at, index));
            if (*index > t->shape[axis] || *index == TDB_MAX_LENGTH)
                return tdb_lines_fail(&t->lines, at, TDB_EFORMAT,
                                      "index %" PRId64 " is beyond the end of axis %d", *index,
                                      axis);
        }
        TDB_TRY(tdb_take_number(&t->lines, &at, tdb_entry_batch_value(&batch)));
        TDB_TRY(tdb_take_line_end(&t->lines, &at));
        TDB_TRY(tdb_entry_batch_push(&batch));
    }
    piece->count = count;
    return tdb_entry_batch_flush(&batch);
}

static tdb_status apply_header(tensor *t)
{
    tdb_collector *c = &t->collector;
    int64_t found = tdb_lines_number(&t->lines);
    if (t->promised >= 0 && found != t->promised)
        return TDB_FAIL(TDB_EFORMAT, "its header promises %" PRId64 " entries, and it has %" PRId64,
                        t->promised, found);
    for (int axis = 0; axis < t->rank; axis++) {
        int64_t last = t->shape[axis] - c->has_zero;
        if (c->highest[axis] > last)
            return TDB_FAIL(TDB_EFORMAT, "it has both the index 0 and the length of axis %d", axis);
        c->highest[axis] = tdb_min(last, TDB_MAX_LENGTH - 1);
    }
    return TDB_OK;
}

static tdb_expr *read_entries(void *context)
{
    tensor *t = context;
    tdb_txn *txn = t->lines.importer->txn;
    TDB_BUILD(txn, tdb_collector_begin(&t->collector, txn, t->lines.dtype, t->rank, NULL));
    tdb_status status = tdb_lines_run(&t->lines, read_piece, t);
    return tdb_collector_end(&t->collector, 1, status || !t->sized ? status : apply_header(t));
}

static tdb_status read_tns(tdb_importer *importer)
{
    tensor t = {.promised = -1};
    for (int axis = 0; axis < TDB_MAX_RANK; axis++)
        t.shape[axis] = TDB_MAX_LENGTH;
    TDB_TRY(tdb_lines_open(importer, &t.lines));
    TDB_TRY(find_entries(&t));
    return tdb_importer_store(
        importer, &(tdb_item){.value = tdb_lines_read(&t.lines, TDB_FLOAT64, read_entries, &t)});
}

static tdb_status write_tns(tdb_output *output, const tdb_exported *exported)
{
    tdb_expr *x = exported->values[0];
    if (tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX)
        return TDB_FAIL(TDB_ETYPE, "a .tns file cannot hold complex numbers; use .npz or .mtx");
    return tdb_write_entries(output, x, 1, ' ', true);
}

const tdb_format tdb_tns_format = {"tns", ".tns", read_tns, write_tns, TDB_IS_TEXT};
