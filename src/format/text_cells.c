#include "format/text_cells.h"

#include "base/decimal.h"
#include "expr/times.h"

tdb_status tdb_text_cells_of(tdb_expr *x, tdb_text_cells *cells)
{
    TDB_TRY(tdb_expect_text(x));
    TDB_TRY(tdb_expr_status(x = tdb_text_in_memory(x->fill ? tdb_todense(x) : x, false)));
    tdb_expr *codes = tdb_compute(tdb_flatten(tdb_text_codes(x)));
    TDB_TRY(tdb_expr_status(codes));
    *cells =
        (tdb_text_cells){&x->words->words, (const int32_t *)codes->array.data, tdb_expr_cells(x)};
    return TDB_OK;
}

tdb_expr *tdb_text_array(tdb_txn *txn, tdb_text_loader *loader, int rank, const int64_t *shape,
                         tdb_status status)
{
    tdb_expr *failure = status ? tdb_expr_error(txn, status) : NULL;
    tdb_expr *x = tdb_text_loader_end(loader, rank, shape);
    return failure ? failure : x;
}

tdb_expr *tdb_text_vector(tdb_txn *txn, tdb_text_loader *loader, tdb_status status)
{
    return tdb_text_array(txn, loader, 1, &(int64_t){-1}, status);
}

static tdb_status spell_numbers(const tdb_expr *x, tdb_text_loader *loader)
{
    for (int64_t i = 0; i < x->shape[0]; i++) {
        char text[TDB_LONGEST_NUMERAL + 1];
        tdb_scalar n;
        memcpy(&n, x->array.data + i * 8, 8);
        *(x->dtype == TDB_INT64    ? tdb_put_signed(text, n.i64)
          : x->dtype == TDB_UINT64 ? tdb_put_unsigned(text, n.u64)
                                   : tdb_put_double(text, n.f64)) = '\0';
        TDB_TRY(tdb_text_loader_add(loader, 1, (const char *[]){text}, NULL));
    }
    return TDB_OK;
}

/* All have the same precision, which is the least that shows each. */
static tdb_status spell_dates(const tdb_expr *x, const tdb_time_units *units,
                              tdb_text_loader *loader)
{
    int64_t precision = TDB_DAY;
    tdb_instant t;
    for (int64_t i = 0; i < x->shape[0]; i++)
        if (tdb_time_decode(units, x->dtype, x->array.data + i * 8, &t))
            while (t % precision)
                precision = tdb_time_unit_below(precision);
    for (int64_t i = 0; i < x->shape[0]; i++) {
        const bool known = tdb_time_decode(units, x->dtype, x->array.data + i * 8, &t);
        const tdb_date_text date = tdb_date_format(units->calendar, known ? t : 0, precision);
        TDB_TRY(tdb_text_loader_add(loader, 1, (const char *[]){known ? date.text : NULL}, NULL));
    }
    return TDB_OK;
}

tdb_expr *tdb_labels_spelled(tdb_expr *labels)
{
    TDB_PASS(labels);
    tdb_txn *txn = labels->txn;
    tdb_time_units units;
    tdb_text_loader *loader;
    if (labels->dtype == TDB_STR)
        return labels;
    if (tdb_dtype_kind(labels->dtype) == TDB_KIND_COMPLEX)
        return TDB_REFUSE(txn, TDB_ETYPE, "complex numbers cannot be written as labels");
    const bool dated = !tdb_date_units_of(labels, &units);
    const tdb_dtype dtype = dated ? tdb_time_dtype(labels->dtype) : tdb_widest_dtype(labels->dtype);
    tdb_expr *x = tdb_compute(tdb_cast(labels->fill ? tdb_todense(labels) : labels, dtype));
    TDB_PASS(x);
    TDB_BUILD(txn, tdb_text_loader_begin(txn, &loader));
    return tdb_text_vector(txn, loader,
                           dated ? spell_dates(x, &units, loader) : spell_numbers(x, loader));
}
