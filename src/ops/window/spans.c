/* Long running quantiles: lanes are cut into spans, and each is given to the kernel with its rows
 * adjacent. */
#include "base/error.h"
#include "base/job.h"
#include "base/memory.h"
#include "ops/window/quantile.h"

enum {
    LENGTHS_IN_SPAN = 8,      /* so that few rows are sorted twice */
    CACHED_WINDOWS = 1 << 15, /* in a span that stays in the cache */
    TURNED_BYTES = 128        /* of a row */
};

static int64_t most_windows(const tdb_running *run)
{
    return tdb_max(tdb_min(LENGTHS_IN_SPAN * run->length, CACHED_WINDOWS), run->length);
}

static int64_t turned_lanes(const tdb_running *run, int64_t lanes)
{
    return tdb_min(lanes, TURNED_BYTES / (int64_t)tdb_row_size(run->from));
}

/* The bytes for turning so many windows and the rows that they have. */
static int64_t turned_bytes(const tdb_running *run, int64_t windows, int64_t lanes)
{
    return (2 * windows + run->length) * turned_lanes(run, lanes) *
           (int64_t)tdb_row_size(run->from);
}

/* Some adjacent lanes, of which `x` and `out` have the first. */
static void run_turned(const tdb_running *run, tdb_rows x, tdb_rows out, int64_t lanes,
                       char *buffer, void *work)
{
    const int64_t size = (int64_t)tdb_row_size(run->from);
    tdb_rows cells = tdb_rows_packed(buffer, run->from, lanes, 1, x.first, x.end);
    tdb_rows results = tdb_rows_packed(buffer + cells.plane, run->to, lanes, 1, out.first, out.end);
    const tdb_window all_results = {results.data, {size, results.outer}};
    tdb_copy(2, (int64_t[]){lanes, x.end - x.first}, (size_t)size,
             &(tdb_window){cells.data, {cells.outer, size}}, &(tdb_window){x.data, {size, x.row}});
    for (int64_t lane = 0; lane < lanes; lane++) {
        TDB_ISA_PICK(tdb_ranked_windows)(run, cells, results, work);
        cells.data += cells.outer;
        results.data += results.outer;
    }
    tdb_copy(2, (int64_t[]){out.end - out.first, lanes}, (size_t)size,
             &(tdb_window){out.data, {out.row, size}}, &all_results);
}

tdb_status tdb_spans_run(const tdb_running *run, const tdb_slide *s)
{
    const int64_t size = (int64_t)tdb_row_size(run->from), rows = s->out.end - s->out.first;
    const int64_t windows = tdb_ceil_div(rows, tdb_ceil_div(rows, most_windows(run)));
    const int64_t lanes = turned_lanes(run, s->inner);
    void *work = tdb_scratch((size_t)tdb_ranked_bytes(windows + run->length));
    char *buffer = tdb_scratch((size_t)turned_bytes(run, windows, lanes));
    if (!work || !buffer)
        return TDB_ENOMEM;
    for (int64_t outer = 0; outer < s->outer; outer++)
        for (int64_t first = s->out.first; first < s->out.end; first += windows)
            for (int64_t inner = 0; inner < s->inner; inner += lanes) {
                tdb_rows out = tdb_rows_part(s->out, first, first + windows);
                tdb_rows x = tdb_rows_part(s->tail, first, out.end + run->length - 1);
                x.data += outer * x.outer + inner * size;
                out.data += outer * out.outer + inner * size;
                run_turned(run, x, out, tdb_min(lanes, s->inner - inner), buffer, work);
                TDB_TRY(tdb_job_poll());
            }
    return TDB_OK;
}

int64_t tdb_spans_memory(const tdb_running *run, int64_t rows, int64_t lanes)
{
    const int64_t windows = tdb_min(rows, most_windows(run));
    return tdb_ranked_bytes(windows + run->length) + turned_bytes(run, windows, lanes);
}
