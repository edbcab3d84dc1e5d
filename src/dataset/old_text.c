/* Release 0.1.0 had no text, so its Python package kept the bytes along one more axis, padded with
 * NULs, and marked the tensor with the attribute `_Text`. To add to such a dataset, its labels must
 * be compared as text. A tensor that is written to is rewritten as text. */
#include "dataset/dataset.h"

enum { BATCH_BYTES = 1 << 20 };

static tdb_status load_rows(tdb_text_loader *loader, tdb_expr *rows, char *bytes)
{
    const size_t count = (size_t)rows->shape[0], width = (size_t)rows->shape[1];
    TDB_TRY(tdb_read(rows, bytes, count * width));
    for (size_t i = 0; i < count; i++) {
        const char *text = bytes + i * width;
        TDB_TRY(tdb_text_loader_add(loader, 1, &text, &(size_t){strnlen(text, width)}));
    }
    return TDB_OK;
}

static tdb_expr *text_of(tdb_expr *x)
{
    const int64_t width = x->shape[x->rank - 1], count = tdb_cells(x->rank - 1, x->shape);
    const int64_t batch = tdb_ceil_div(BATCH_BYTES, width);
    tdb_expr *rows = tdb_reshape(x, 2, (int64_t[]){count, width});
    tdb_text_loader *loader;
    TDB_PASS(rows);
    TDB_BUILD(x->txn, tdb_text_loader_begin(x->txn, &loader));
    char *bytes = tdb_alloc((size_t)(batch * width));
    tdb_status status = bytes ? TDB_OK : TDB_ENOMEM;
    for (int64_t at = 0; !status && at < count; at += batch)
        status = load_rows(loader, tdb_narrow(rows, 0, at, tdb_min(batch, count - at)), bytes);
    tdb_free(bytes);
    tdb_expr *failure = status ? tdb_expr_error(x->txn, status) : NULL;
    tdb_expr *text = tdb_text_loader_end(loader, x->rank - 1, x->shape);
    return failure ? failure : text;
}

tdb_status tdb_old_text_load(tdb_dataset *dataset, tdb_var *m)
{
    tdb_part *part = &m->parts[TDB_STORED];
    const tdb_expr *x = part->value;
    m->old_text = x->dtype == TDB_UINT8 && x->rank && x->shape[x->rank - 1] &&
                  tdb_attributes_find(&part->attributes, "_Text");
    if (!m->old_text)
        return TDB_OK;
    part->value = text_of(part->value);
    return tdb_dataset_hold(dataset, &part->value);
}
