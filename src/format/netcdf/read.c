/* Importing NetCDF-3 and NetCDF-4. */
#include <math.h>

#include "dataset/packing.h"
#include "exec/exec.h"
#include "expr/text.h"
#include "format/hdf5/read.h"
#include "format/netcdf/conventions.h"

/* The cells of a variable that only its valid range or the default fill value masks. They are
 * counted in a pass of their own, and for floats only if storing them met one. */
typedef struct masking {
    const tdb_member *variable;
    tdb_expr *mask;
    atomic_bool seen;
    int64_t cells; /* -1 until they are counted */
    struct masking *next;
} masking;

typedef struct reader {
    tdb_outline *outline;
    masking *first, **end;
} reader;

static tdb_status count_in_box(tdb_expr *mask, const int64_t *corner, const int64_t *size,
                               int64_t *count)
{
    const size_t mark = tdb_mark(mask->txn);
    tdb_expr *part = mask;
    for (int axis = 0; corner && axis < mask->rank; axis++)
        part = tdb_narrow(part, axis, corner[axis],
                          size ? tdb_min(size[axis], mask->shape[axis] - corner[axis]) : 1);
    const tdb_status status =
        tdb_read(tdb_reduce("count_nonzero", part, NULL), count, sizeof *count);
    tdb_rewind(mask->txn, mark);
    return status;
}

/* All cells that were never written are as the blank one is. */
static tdb_status count_cells(masking *m)
{
    const tdb_written *written = &m->variable->item.written;
    const int rank = m->mask->rank;
    int64_t unwritten = tdb_expr_cells(m->mask), count;
    if (!written->blank)
        return count_in_box(m->mask, NULL, NULL, &m->cells);
    m->cells = 0;
    for (size_t i = 0; i < written->count; i++) {
        const int64_t *corner = written->corners + i * (size_t)rank;
        int64_t cells = 1;
        for (int axis = 0; axis < rank; axis++)
            cells *= tdb_min(written->size[axis], m->mask->shape[axis] - corner[axis]);
        TDB_TRY(count_in_box(m->mask, corner, written->size, &count));
        m->cells += count;
        unwritten -= cells;
    }
    TDB_TRY(count_in_box(m->mask, written->blank, NULL, &count));
    m->cells += count * unwritten;
    return TDB_OK;
}

static void watch(void *context, size_t count, void *out, const void *mask, const void *unused)
{
    (void)unused;
    if (memchr(memmove(out, mask, count), true, count))
        ((masking *)context)->seen = true;
}

/* In the dtype that a fill value would have given it, which must keep every digit. */
static tdb_expr *masked(tdb_expr *x, tdb_expr *mask)
{
    const tdb_dtype dtype =
        tdb_is_inexact(x->dtype) ? x->dtype : tdb_promote(x->dtype, TDB_FLOAT32);
    tdb_expr *real = tdb_cast(x, dtype);
    if (!tdb_dtype_holds(dtype, x->dtype))
        real = tdb_require(
            real, TDB_DO(logical_or, mask, TDB_DO(equal, tdb_cast(real, x->dtype), x)), x,
            TDB_ERANGE, "",
            " would lose digits in the float64 that masking needs; give the raw option");
    return tdb_where(mask, tdb_number(x->txn, dtype, NAN), real);
}

/* Integers stay integers unless a cell is masked, so they are counted first. */
static tdb_status mask_invalid(reader *r, tdb_member *variable, tdb_expr *invalid)
{
    tdb_expr *x = variable->item.value;
    masking *m = tdb_arena_alloc(&r->outline->importer->arena, sizeof *m);
    TDB_TRY(m ? tdb_expr_status(x) : TDB_ENOMEM);
    const bool is_float = tdb_is_inexact(x->dtype);
    if (is_float) /* what a fill value has masked does not count */
        invalid = TDB_DO(logical_and, invalid, TDB_DO(equal, x, x));
    *m = (masking){variable, invalid, .cells = -1};
    TDB_TRY(tdb_expr_status(m->mask));
    if (!is_float)
        TDB_TRY(count_cells(m));
    if (!m->cells)
        return TDB_OK;
    *r->end = m;
    r->end = &m->next;
    tdb_retain(m->mask);
    tdb_expr *watched = tdb_map_pure(&(tdb_mapper){TDB_BOOL, TDB_BOOL, watch, m}, m->mask, NULL);
    variable->item.value = masked(x, watched);
    return TDB_OK;
}

static bool is_index(const tdb_member *variable)
{
    const tdb_item *item = &variable->item;
    return variable->facts.rank == 1 && item->dims[0] &&
           !strcmp(item->dims[0], item->name + tdb_group_length(item->name));
}

static tdb_status decode_numbers(reader *r, tdb_member *variable)
{
    tdb_item *item = &variable->item;
    if (tdb_nc_decode_bool(&item->value, &item->attributes))
        return TDB_OK;
    tdb_expr *invalid = tdb_nc_invalid(item->value, &item->attributes, is_index(variable));
    tdb_unpack(&item->value, &item->attributes);
    return invalid ? mask_invalid(r, variable, invalid) : TDB_OK;
}

/* An export makes time unlimited, so only other such dimensions are marked. */
static tdb_status note_unlimited(const tdb_outline *outline, tdb_item *item)
{
    const char *dim = item->dims[0];
    if (!tdb_has_axis(item->unlimited, 0) || !dim || tdb_is_time_dimension(dim, NULL))
        return TDB_OK;
    for (size_t i = 0; i < outline->members.count; i++) {
        const tdb_member *m = &outline->members.items[i];
        if (is_index(m) && !strcmp(m->item.dims[0], dim) &&
            tdb_is_time_dimension(dim, &m->item.attributes))
            return TDB_OK;
    }
    return tdb_attributes_add_json(&item->attributes, "original_unlimited", "true", TDB_AUTO);
}

static tdb_status read_variable(reader *r, tdb_member *variable)
{
    tdb_importer *importer = r->outline->importer;
    tdb_item *item = &variable->item;
    if (!tdb_importer_wants(importer, item->name))
        return TDB_OK;
    TDB_TRY(note_unlimited(r->outline, item));
    if (tdb_expr_status(item->value = tdb_member_value(variable)) || importer->options->raw)
        return tdb_member_store(variable, item->value);
    TDB_TRY(tdb_member_name_left_out(variable));
    TDB_TRY(tdb_member_find_written(variable));
    if (item->value->words)
        tdb_nc_decode_text(&item->value, &item->attributes);
    else
        TDB_TRY(decode_numbers(r, variable));
    return tdb_importer_store(importer, item);
}

static tdb_status report(tdb_importer *importer, masking *m)
{
    const tdb_import_options *options = importer->options;
    if (m->cells < 0 && m->seen)
        TDB_TRY(count_cells(m));
    return m->cells <= 0 || options->masked(options->context, m->variable->item.name, m->cells)
               ? TDB_OK
               : TDB_FAIL(TDB_ECANCELED, "stopped by the caller");
}

static tdb_status read_members(reader *r)
{
    tdb_importer *importer = r->outline->importer;
    const size_t mark = tdb_mark(importer->txn);
    for (size_t i = 0; i < r->outline->members.count; i++) {
        tdb_member *m = &r->outline->members.items[i];
        TDB_TRY(m->facts.is_group ? tdb_member_annotate(m) : read_variable(r, m));
        tdb_rewind(importer->txn, mark);
    }
    TDB_TRY(tdb_outline_flush(r->outline));
    for (masking *m = r->first; m && importer->options->masked; m = m->next)
        TDB_TRY(report(importer, m));
    return TDB_OK;
}

static tdb_status import(tdb_outline *outline)
{
    if (!outline->is_netcdf)
        return tdb_h5_import(outline);
    TDB_TRY(tdb_outline_bring_companions(outline));
    reader r = {outline, .end = &r.first};
    const tdb_status status = read_members(&r);
    for (const masking *m = r.first; m; m = m->next)
        tdb_release(m->mask);
    return status;
}

tdb_status tdb_netcdf_read(tdb_importer *importer)
{
    return tdb_with_outline(importer, TDB_ASK_NETCDF_OUTLINE, import);
}
