/* Numbers, text, records and sparse tensors as arrays of Zarr. */
#include <math.h>
#include <stdio.h>

#include "exec/text.h"
#include "format/binary/npy.h"
#include "format/entry_arrays.h"
#include "format/zarr/writer.h"
#include "kernel/kernel.h"

typedef struct type_text {
    char text[128];
} type_text;

static type_text type_of_numbers(tdb_dtype dtype)
{
    type_text type;
    snprintf(type.text, sizeof type.text, "\"%s\"", tdb_dtype_name(dtype));
    return type;
}

static type_text type_of_length(const char *name, size_t bytes)
{
    type_text type;
    snprintf(type.text, sizeof type.text,
             "{\"name\": \"%s\", \"configuration\": {\"length_bytes\": %zu}}", name, bytes);
    return type;
}

/* zarr-python has no bfloat16. */
static tdb_expr *as_written(tdb_expr *x)
{
    TDB_PASS(x);
    return x->dtype == TDB_BFLOAT16 ? tdb_cast(x, TDB_FLOAT32) : x;
}

static tdb_status add_texts(tdb_zarr_writer *w, const char *path, tdb_zarr_cells_out *cells)
{
    tdb_expr *x =
        tdb_text_in_memory(cells->value->fill ? tdb_todense(cells->value) : cells->value, false);
    TDB_TRY(tdb_expr_status(x));
    TDB_TRY(tdb_text_longest(x, false, &cells->longest));
    cells->longest += !cells->longest;
    const type_text bytes = type_of_length("null_terminated_bytes", cells->longest);
    cells->value = tdb_text_codes(x);
    cells->words = &x->words->words;
    cells->type = cells->is_padded ? bytes.text : "\"string\"";
    cells->fill = "\"\"";
    cells->blank.i32 = TDB_MISSING_TEXT;
    return tdb_zarr_add_cells(w, path, cells);
}

tdb_status tdb_zarr_add_array(tdb_zarr_writer *w, const char *path, tdb_expr *x,
                              const char *const *dims, bool as_bytes)
{
    static const char *const fills[] = {"false", "0", "\"NaN\"", "[0.0, 0.0]"};
    TDB_TRY(tdb_expr_status(x = as_written(x)));
    if (x->dtype == TDB_STR)
        return add_texts(w, path, &(tdb_zarr_cells_out){x, .is_padded = as_bytes, .dims = dims});
    const tdb_kind kind = tdb_dtype_kind(x->dtype);
    const type_text type = type_of_numbers(x->dtype);
    const tdb_scalar blank =
        tdb_scalar_cast(x->dtype, TDB_FLOAT64, &(double){kind == TDB_KIND_FLOAT ? NAN : 0});
    return tdb_zarr_add_cells(
        w, path, &(tdb_zarr_cells_out){x, type.text, fills[kind], blank, .dims = dims});
}

/* ---- Sparse tensors ---- */

static tdb_status add_part(tdb_zarr_writer *w, const char *group, const char *part, tdb_expr *x)
{
    char path[TDB_ZARR_LONGEST_KEY];
    snprintf(path, sizeof path, "%s/%s", group, part);
    return tdb_zarr_add_array(w, path, x, NULL, false);
}

/* The first entry of each row, and their count. */
static tdb_expr *pointers_of(const tdb_expr *coordinates, int64_t height)
{
    tdb_txn *txn = coordinates->txn;
    const int64_t *rows = (const int64_t *)coordinates->array.data, length = height + 1;
    tdb_spill spill;
    TDB_BUILD(txn, tdb_spill_create(&txn->job, tdb_times(length, sizeof *rows), &spill));
    for (int64_t row = 0, entry = 0; row < length; row++) {
        while (entry < coordinates->shape[1] && rows[entry] < row)
            entry++;
        ((int64_t *)spill.data)[row] = entry;
    }
    return tdb_spilled_node(txn, TDB_INT64, 1, &length, &spill);
}

tdb_status tdb_zarr_add_sparse(tdb_zarr_writer *w, const char *path, tdb_expr *x,
                               tdb_h5_sparse_form form)
{
    tdb_attribute shape = {"shape", TDB_INT64, true, .count = (size_t)x->rank, .values = x->shape};
    tdb_expr *stored =
        tdb_cast(form == TDB_H5_CSC ? tdb_swapaxes(x, 0, 1) : x, tdb_working_dtype(x->dtype));
    tdb_expr *coordinates, *values;
    TDB_TRY(tdb_entry_arrays_of(stored, &coordinates, &values));
    const tdb_h5_sparse_layout layout = tdb_h5_lay_out_sparse(x, values->shape[0], form);
    TDB_TRY(tdb_zarr_mark(w, path, layout.encoding, "0.1.0"));
    TDB_TRY(tdb_zarr_annotate(w, path, &(tdb_attributes){.first = &shape}));
    TDB_TRY(add_part(w, path, "data", values));
    if (layout.form == TDB_H5_COO)
        return add_part(w, path, "coords", coordinates);
    TDB_TRY(add_part(w, path, "indices",
                     tdb_cast(tdb_entry_arrays_row(coordinates, 1), layout.index_dtype)));
    return add_part(w, path, "indptr",
                    tdb_cast(pointers_of(coordinates, stored->shape[0]), layout.index_dtype));
}

/* ---- Records ---- */

typedef struct records {
    int64_t count;
    size_t size;
    tdb_expr **columns; /* in memory; text has a row of code points for each record */
    tdb_text type, fill;
} records;

static size_t width_of(const tdb_expr *column)
{
    return tdb_dtype_size(column->dtype) * (size_t)(column->rank > 1 ? column->shape[1] : 1);
}

static tdb_status describe_fields(records *r, const tdb_attribute *names, tdb_expr *const *fields)
{
    tdb_text_collect(&r->type, "{\"name\": \"structured\", \"configuration\": {\"fields\": [");
    for (size_t i = 0; i < names->count; i++) {
        const bool is_text = fields[i]->dtype == TDB_STR;
        tdb_expr *x = is_text ? tdb_npy_text_cells(fields[i]) : as_written(tdb_todense(fields[i]));
        TDB_TRY(tdb_expr_status(r->columns[i] = tdb_compute(x)));
        tdb_text_collect(&r->type, i ? ", [" : "[");
        tdb_text_quote(&r->type, names->strings[i]);
        const type_text type =
            is_text ? type_of_length("fixed_length_utf32", width_of(x)) : type_of_numbers(x->dtype);
        tdb_text_format(&r->type, ", %s]", type.text);
        r->size += width_of(x);
    }
    tdb_text_collect(&r->type, "]}}");
    tdb_text_collect(&r->fill, "\"");
    for (size_t at = 0; at < r->size; at += 3)
        tdb_base64_add(&r->fill, "\0\0", tdb_min_size(r->size - at, 3));
    tdb_text_collect(&r->fill, "\"");
    return r->type.failed || r->fill.failed ? TDB_ENOMEM : TDB_OK;
}

static tdb_expr *interleave(tdb_txn *txn, const records *r)
{
    const int64_t bytes = tdb_times(r->count, (int64_t)r->size);
    tdb_spill spill;
    TDB_BUILD(txn, tdb_spill_create(&txn->job, bytes, &spill));
    for (size_t i = 0, offset = 0, width; offset < r->size; i++, offset += width) {
        width = width_of(r->columns[i]);
        for (size_t row = 0; row < (size_t)r->count; row++)
            memcpy(spill.data + row * r->size + offset, r->columns[i]->array.data + row * width,
                   width);
    }
    return tdb_spilled_node(txn, TDB_UINT8, 1, &bytes, &spill);
}

tdb_status tdb_zarr_add_records(tdb_zarr_writer *w, const char *path, const tdb_attribute *names,
                                tdb_expr *const *fields)
{
    records r = {fields[0]->shape[0], 0,
                 tdb_arena_alloc(w->arena, names->count * sizeof(tdb_expr *))};
    tdb_status status = r.columns ? describe_fields(&r, names, fields) : TDB_ENOMEM;
    if (!status)
        status = tdb_zarr_add_cells(w, path,
                                    &(tdb_zarr_cells_out){interleave(fields[0]->txn, &r),
                                                          r.type.chars.items, r.fill.chars.items,
                                                          .record = r.size});
    tdb_text_free(&r.type);
    tdb_text_free(&r.fill);
    return status;
}
