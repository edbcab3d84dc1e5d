/* An HDF5 file in memory, and the list of what is in it. Links and datasets may name other files;
 * those are found here, before anything could follow them. */
#include <stdio.h>
#include <stdlib.h>

#include "format/subprocess/program/program.h"

/* ELSEWHERE is a link or a dataset that points away: never read it. A dataset of RECORDS is shown
 * as a group, with an array for each FIELD. */
typedef enum object_kind { GROUP, DATASET, RECORDS, FIELD, ELSEWHERE, OTHER } object_kind;

typedef struct object {
    const char *name;
    uint64_t address;
    object_kind kind;
    const char *records; /* that a field belongs to */
    int64_t bytes;       /* of a dataset that points away */
} object;

hid_t hdf5_file;
static tdb_arena names;
static TDB_LIST(object) objects; /* by name; the root comes first, as "" */

/* These have the library use our bytes in place of copies of them. */
static void *lend_image(size_t size, H5FD_file_image_op_t op, void *image)
{
    (void)size, (void)op;
    return image;
}

static void *copy_image(void *to, const void *from, size_t size, H5FD_file_image_op_t op,
                        void *image)
{
    (void)from, (void)size, (void)op, (void)image;
    return to;
}

static herr_t free_image(void *bytes, H5FD_file_image_op_t op, void *image)
{
    (void)bytes, (void)op, (void)image;
    return 0;
}

static void *copy_context(void *image)
{
    return image;
}

static herr_t free_context(void *image)
{
    (void)image;
    return 0;
}

static tdb_status open_image(void)
{
    static unsigned long serial;
    char name[48]; /* which must be new to the library, and no file's */
    snprintf(name, sizeof name, "/dev/null/%lu", serial++);
    void *image = (void *)input.data;
    H5FD_file_image_callbacks_t calls = {lend_image,   copy_image,   NULL, free_image,
                                         copy_context, free_context, image};
    const hid_t access = tdb_h5.H5Pcreate(*tdb_h5.file_access);
    if (tdb_h5.H5Pset_fapl_core(access, 1 << 16, false) < 0 ||
        tdb_h5.H5Pset_file_image_callbacks(access, &calls) < 0 ||
        tdb_h5.H5Pset_file_image(access, image, input.size) < 0 ||
        (hdf5_file = tdb_h5.H5Fopen(name, H5F_ACC_RDONLY, access)) < 0)
        return tdb_h5_explain(tdb_fail(TDB_EFORMAT, "it is not a sound HDF5 or NetCDF-4 file"));
    tdb_h5.H5Idec_ref(access);
    return TDB_OK;
}

static tdb_status add_object(object found)
{
    if (strlen(found.name) > TDB_MAX_NAME)
        return TDB_FAIL(TDB_ELIMIT, "the name '%.60s...' is over %d bytes", found.name,
                        TDB_MAX_NAME);
    found.name = tdb_arena_text(&names, found.name, strlen(found.name));
    return found.name && TDB_LIST_PUSH(&objects, found) ? TDB_OK : TDB_ENOMEM;
}

static hid_t open_object(tdb_h5_scope *scope, const char *name)
{
    return tdb_h5_keep(scope, tdb_h5.H5Oopen(hdf5_file, *name ? name : "/", H5P_DEFAULT));
}

static bool holds_records(hid_t handle, tdb_h5_scope *scope)
{
    const hid_t type = tdb_h5_keep(scope, tdb_h5.H5Dget_type(handle));
    return tdb_h5.H5Tget_class(type) == H5T_COMPOUND &&
           !tdb_h5_dtype(scope, type, &(hid_t){0}, &(const char *){NULL});
}

static tdb_status add_linked(const char *name, uint64_t address, tdb_h5_scope *scope)
{
    const hid_t handle = open_object(scope, name);
    if (handle < 0)
        return tdb_h5_explain(tdb_fail(TDB_EFORMAT, "'%s' is damaged", name));
    const H5I_type_t type = tdb_h5.H5Iget_type(handle);
    if (type != H5I_DATASET)
        return add_object((object){name, address, type == H5I_GROUP ? GROUP : OTHER});
    const hid_t creation = tdb_h5_keep(scope, tdb_h5.H5Dget_create_plist(handle));
    const bool inside = tdb_h5.H5Pget_external_count(creation) == 0 &&
                        tdb_h5.H5Pget_layout(creation) != H5D_VIRTUAL;
    if (inside)
        return add_object(
            (object){name, address, holds_records(handle, scope) ? RECORDS : DATASET});
    /* Asking a virtual dataset for its extent may open its sources, so its first part stands in. */
    const hid_t space = tdb_h5.H5Pget_layout(creation) == H5D_VIRTUAL
                            ? tdb_h5.H5Pget_virtual_vspace(creation, 0)
                            : tdb_h5.H5Dget_space(handle);
    const hssize_t cells = tdb_h5.H5Sget_simple_extent_npoints(tdb_h5_keep(scope, space));
    const size_t size = tdb_h5.H5Tget_size(tdb_h5_keep(scope, tdb_h5.H5Dget_type(handle)));
    return add_object(
        (object){name, address, ELSEWHERE, .bytes = tdb_times(tdb_max(cells, 0), (int64_t)size)});
}

/* A positive result stops the visit and is returned from it. */
static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *unused)
{
    tdb_h5_scope scope = {0};
    (void)group, (void)unused;
    if (link->type != H5L_TYPE_HARD)
        return (herr_t)add_object((object){name, 0, ELSEWHERE});
    return (herr_t)tdb_h5_release(&scope, add_linked(name, tdb_load_le(&link->u, 8), &scope));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const object *)a)->name, ((const object *)b)->name);
}

tdb_status hdf5_open(void)
{
    hobj_ref_t root = 0;
    TDB_TRY(open_image());
    tdb_h5.H5Rcreate(&root, hdf5_file, "/", H5R_OBJECT, -1);
    TDB_TRY(add_object((object){"", root, GROUP}));
    const herr_t result =
        tdb_h5.H5Lvisit(hdf5_file, H5_INDEX_NAME, H5_ITER_NATIVE, visit_link, NULL);
    if (result < 0)
        return tdb_h5_explain(tdb_fail(TDB_EFORMAT, "its groups are damaged"));
    qsort(objects.items, objects.count, sizeof(object), compare_names);
    return (tdb_status)result;
}

void hdf5_close(void)
{
    if (hdf5_file)
        tdb_h5.H5Fclose(hdf5_file);
    hdf5_file = 0;
    objects.count = 0;
    tdb_arena_free(&names);
    names = (tdb_arena){0};
}

const char *hdf5_find_dataset(const char *start, const char *rest)
{
    char name[2 * TDB_MAX_NAME];
    snprintf(name, sizeof name, "%s%s", start, rest);
    const object *found = objects.count ? bsearch(&(object){name}, objects.items, objects.count,
                                                  sizeof(object), compare_names)
                                        : NULL;
    return found && found->kind == DATASET ? found->name : NULL;
}

static int compare_addresses(const void *a, const void *b)
{
    const uint64_t x = ((const object *)a)->address, y = ((const object *)b)->address;
    return (x > y) - (x < y);
}

bool hdf5_is_tree(void)
{
    bool tree = true;
    qsort(objects.items, objects.count, sizeof(object), compare_addresses);
    for (size_t i = 0; i < objects.count; i++)
        tree &= objects.items[i].kind != ELSEWHERE &&
                (!i || objects.items[i].address != objects.items[i - 1].address);
    qsort(objects.items, objects.count, sizeof(object), compare_names);
    return tree;
}

/* An axis may have a list of datasets attached, its scales; it is named after the first. */
static void put_scales(hid_t handle, int rank, tdb_h5_scope *scope)
{
    hvl_t scales[TDB_MAX_RANK] = {{0}};
    if (tdb_h5.H5Aexists(handle, "DIMENSION_LIST") <= 0)
        return;
    hid_t list = tdb_h5_keep(scope, tdb_h5.H5Aopen(handle, "DIMENSION_LIST", H5P_DEFAULT));
    hid_t space = tdb_h5_keep(scope, tdb_h5.H5Aget_space(list));
    hid_t type = tdb_h5_keep(scope, tdb_h5.H5Tvlen_create(*tdb_h5.reference));
    if (tdb_h5.H5Sget_simple_extent_npoints(space) != rank ||
        tdb_h5.H5Aread(list, type, scales) < 0)
        return;
    for (int axis = 0; axis < rank; axis++)
        for (size_t i = 1; scales[axis].len && i < objects.count; i++)
            if (objects.items[i].kind == DATASET &&
                objects.items[i].address == tdb_load_le(scales[axis].p, 8)) {
                put_dim(axis, basename(objects.items[i].name));
                break;
            }
}

static hid_t open_type(tdb_h5_scope *scope, const char *name)
{
    return tdb_h5_keep(scope, tdb_h5.H5Dget_type(open_object(scope, name)));
}

static tdb_status add_fields(const char *records, tdb_h5_scope *scope)
{
    const hid_t type = open_type(scope, records);
    for (int i = 0, count = tdb_h5.H5Tget_nmembers(type); i < count; i++) {
        char name[2 * TDB_MAX_NAME], *field = tdb_h5.H5Tget_member_name(type, (unsigned)i);
        snprintf(name, sizeof name, "%s/%s", records, field ? field : "");
        tdb_h5.H5free_memory(field);
        TDB_TRY(add_object((object){name, 0, FIELD, records}));
    }
    return TDB_OK;
}

/* Under the name that AnnData has for that of a data frame. */
static void put_field_order(const char *records, tdb_h5_scope *scope)
{
    const hid_t type = open_type(scope, records);
    const size_t count = (size_t)tdb_max(tdb_h5.H5Tget_nmembers(type), 0);
    put_attribute("column-order", TDB_AUTO, true, count);
    for (size_t i = 0; i < count; i++) {
        char *field = tdb_h5.H5Tget_member_name(type, (unsigned)i);
        put_text(field, field ? strlen(field) : 0);
        tdb_h5.H5free_memory(field);
    }
}

static tdb_status describe(const object *o, member *m)
{
    *m = (member){{o->kind == GROUP || o->kind == RECORDS, o->kind == RECORDS},
                  .address = o->address};
    if (o->kind == ELSEWHERE) {
        m->facts.bytes = o->bytes;
        return TDB_FAIL(TDB_ETYPE, "only points to data elsewhere");
    }
    if (m->facts.is_group)
        return TDB_OK;
    m->dataset = o->records ? o->records : o->name;
    m->field = o->records ? o->name + strlen(o->records) + 1 : NULL;
    return hdf5_examine(m);
}

static tdb_status put_object(const object *o, tdb_h5_scope *scope)
{
    member m;
    const tdb_status fault = describe(o, &m);
    TDB_TRY(put_member(&m, o->name));
    put_fault(fault);
    if ((fault && fault != TDB_ETYPE) || o->kind == FIELD || o->kind == ELSEWHERE)
        return TDB_OK;
    const hid_t handle = open_object(scope, o->name);
    if (o->kind == RECORDS)
        put_field_order(o->name, scope);
    put_scales(handle, (int)m.facts.rank, scope);
    put_fault(hdf5_put_attributes(handle, o->name));
    return TDB_OK;
}

tdb_status hdf5_outline(void)
{
    tdb_h5_scope scope = {0};
    for (size_t i = 0, count = objects.count; i < count; i++)
        if (objects.items[i].kind == RECORDS)
            TDB_TRY(tdb_h5_release(&scope, add_fields(objects.items[i].name, &scope)));
    qsort(objects.items, objects.count, sizeof(object), compare_names);
    for (const object *o = objects.items; o < objects.items + objects.count; o++)
        if (o->kind != OTHER)
            TDB_TRY(tdb_h5_release(&scope, put_object(o, &scope)));
    return TDB_OK;
}
