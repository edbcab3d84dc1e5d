/* Importing NetCDF-3 and NetCDF-4. */
#include "format/hdf5/read.h"

static tdb_status read_variable(tdb_importer *importer, tdb_member *variable)
{
    tdb_attributes *attributes = &variable->item.attributes;
    if (!tdb_importer_wants(importer, variable->item.name))
        return TDB_OK;
    tdb_expr *x = tdb_member_value(variable);
    const char *true_dtype = tdb_attributes_text(attributes, "dtype"); /* xarray's custom */
    if (true_dtype && !strcmp(true_dtype, "bool") && !importer->options->raw) {
        tdb_attributes_remove(attributes, "dtype");
        x = tdb_cast(x, TDB_BOOL);
    }
    return tdb_member_store(variable, x);
}

static tdb_status import(tdb_outline *outline)
{
    tdb_importer *importer = outline->importer;
    tdb_member *const first = outline->members.items, *const end = first + outline->members.count;
    if (!outline->is_netcdf)
        return tdb_h5_import(outline);
    TDB_TRY(tdb_outline_bring_companions(outline));
    const size_t mark = tdb_mark(importer->txn);
    tdb_status status = TDB_OK;
    for (tdb_member *m = first; !status && m < end; m++) {
        status = m->facts.is_group ? tdb_member_annotate(m) : read_variable(importer, m);
        tdb_rewind(importer->txn, mark);
    }
    return status;
}

tdb_status tdb_netcdf_read(tdb_importer *importer)
{
    return tdb_with_outline(importer, TDB_ASK_NETCDF_OUTLINE, import);
}
