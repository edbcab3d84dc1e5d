/* Importing NetCDF-3 and NetCDF-4. */
#include "format/hdf5/read.h"
#include "format/append.h"

static bool is_beside(const char *name, const char *other, const char *last_step)
{
    const size_t group = (size_t)(basename(other) - other);
    return !strncmp(name, other, group) && !strcmp(name + group, last_step);
}

static void link_bounds(tdb_outline *outline, const tdb_item *coordinate)
{
    const char *name = tdb_attributes_text(&coordinate->attributes, "bounds");
    name = name ? name : tdb_attributes_text(&coordinate->attributes, "climatology");
    for (size_t i = 0; name && i < outline->members.count; i++)
        if (is_beside(outline->members.items[i].item.name, coordinate->name, name))
            outline->members.items[i].item.bounded = coordinate;
}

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
    for (const tdb_member *m = first; m < end; m++) {
        if (m->facts.is_group || m->fault)
            continue;
        link_bounds(outline, &m->item);
        if (m->facts.rank)
            tdb_append_consider(importer, &m->item, (int)m->facts.rank, m->facts.shape);
    }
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
