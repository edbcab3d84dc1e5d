/* Dates as text. */
#include "expr/times.h"

typedef struct date_reader {
    tdb_time_units units;
    int64_t precision;
    tdb_text_fn *visit; /* NULL while the precision is being found */
    void *context;
} date_reader;

static tdb_status take_block(date_reader *r, const tdb_array *block)
{
    const int64_t count = tdb_cells(block->rank, block->shape), *numbers = block->data;
    for (int64_t i = 0; i < count; i++) {
        tdb_instant t;
        const bool known = tdb_time_decode(&r->units, block->dtype, numbers + i, &t);
        if (r->visit)
            TDB_TRY(
                tdb_emit(r->visit, r->context,
                         known ? tdb_date_format(r->units.calendar, t, r->precision).text : "NaT"));
        else if (known)
            r->precision = tdb_min(r->precision, tdb_date_precision(t));
    }
    return TDB_OK;
}

static tdb_status scan(date_reader *r, tdb_expr *numbers)
{
    tdb_cursor *cursor;
    const tdb_block *block;
    TDB_TRY(tdb_cursor_blocks(numbers, TDB_ORDER_ROW_MAJOR, &cursor));
    tdb_status status = TDB_OK;
    while (!status && !(status = tdb_cursor_next_block(cursor, &block)) && block)
        status = take_block(r, &block->array);
    tdb_cursor_close(cursor);
    return status;
}

tdb_status tdb_read_dates(tdb_expr *x, tdb_text_fn *visit, void *context)
{
    date_reader r = {.precision = TDB_DAY, .context = context};
    TDB_TRY(tdb_date_units_of(x, &r.units));
    const size_t mark = tdb_mark(x->txn);
    tdb_expr *numbers = tdb_convert(x, tdb_time_dtype(x->dtype));
    tdb_status status = scan(&r, numbers);
    r.visit = visit;
    if (!status)
        status = scan(&r, numbers);
    tdb_rewind(x->txn, mark);
    return status;
}
