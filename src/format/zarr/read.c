/* Importing Zarr 2 and 3: the walk over groups and arrays. Consolidated metadata is only a copy,
 * which may be stale, so it is passed over. */
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "format/anndata/anndata.h"
#include "format/zarr/array.h"
#include "format/zarr/zarr.h"

enum { LONGEST_METADATA = 256 << 20 };

typedef struct reader {
    tdb_outline outline;
    tdb_zarr_store store;
    TDB_LIST(tdb_zarr_array *) arrays;
} reader;

/* A folder, and what it says of itself. A root of NULL stands for a file that is not there. */
typedef struct node {
    reader *reader;
    const char *folder;
    int version;
    bool is_array;
    bool has_chunks; /* by their names, though it is no array */
    tdb_json metadata, attributes;
} node;

static tdb_status parse_object(tdb_zarr_object *object, tdb_json *json)
{
    tdb_bytes bytes;
    uint8_t *text;
    if (object->bytes.size > LONGEST_METADATA)
        return TDB_FAIL(TDB_EFORMAT, "it is too long for metadata");
    TDB_TRY(tdb_zarr_object_read(object, 0, object->bytes.size, &object->room, &bytes));
    TDB_TRY(tdb_zarr_room_take(&object->room, bytes.size + 1, &text));
    *tdb_put(text, bytes.data, bytes.size) = '\0';
    const tdb_status status = tdb_json_read((const char *)text, json);
    return status == TDB_EINVAL ? tdb_error_prefix(TDB_EFORMAT, "it is not JSON: ") : status;
}

static tdb_status load_json(const node *n, const char *name, tdb_json *json)
{
    char key[TDB_ZARR_LONGEST_KEY];
    tdb_zarr_object object;
    snprintf(key, sizeof key, "%s%s", n->folder, name);
    tdb_status status = tdb_zarr_object_open(&n->reader->store, key, true, &object);
    if (!status && object.exists)
        status = parse_object(&object, json);
    return tdb_zarr_object_close(&object, status ? tdb_error_prefix(status, "%s: ", name) : TDB_OK);
}

static tdb_status load_node(node *n)
{
    static const char *const names[] = {"zarr.json", ".zarray", ".zgroup"};
    size_t tried = 0;
    while (!n->metadata.root && tried < TDB_COUNT_OF(names))
        TDB_TRY(load_json(n, names[tried++], &n->metadata));
    if (!n->metadata.root)
        return TDB_OK;
    const char *type = tdb_zarr_string(n->metadata.root, "node_type");
    n->version = tried == 1 ? 3 : 2;
    n->is_array = n->version == 3 ? !strcmp(type, "array") : tried == 2;
    if (json_integer_value(json_object_get(n->metadata.root, "zarr_format")) != n->version ||
        (n->version == 3 && !n->is_array && strcmp(type, "group") != 0))
        return TDB_FAIL(TDB_EFORMAT, "%s is not that of an array or a group of Zarr %d",
                        names[tried - 1], n->version);
    return n->version == 2 ? load_json(n, ".zattrs", &n->attributes) : TDB_OK;
}

static tdb_member new_member(reader *r, const char *name)
{
    tdb_arena *arena = &r->outline.importer->arena;
    return (tdb_member){&r->outline, .item = {name, .attributes = {arena}}, .left_out = {arena}};
}

static tdb_status add_member(reader *r, const tdb_member *m)
{
    return m->item.name && TDB_LIST_PUSH(&r->outline.members, *m) ? TDB_OK : TDB_ENOMEM;
}

static const char *joined(reader *r, const char *first, const char *second, const char *third)
{
    const size_t size = strlen(first) + strlen(second) + strlen(third) + 1;
    char *text = tdb_arena_alloc(&r->outline.importer->arena, size);
    if (text)
        snprintf(text, size, "%s%s%s", first, second, third);
    return text;
}

static void set_field(tdb_member *m, const tdb_zarr_field *field)
{
    const tdb_zarr_array *a = field->array;
    m->own = field;
    m->facts.dtype = field->type.dtype;
    m->facts.rank = a->rank;
    memcpy(m->facts.shape, a->shape, sizeof a->shape);
    memcpy(m->facts.chunks, tdb_zarr_chunks(a)->shape, sizeof a->shape);
}

/* Records are a group, with an array for each field. */
static tdb_status add_fields(reader *r, tdb_member *group, const tdb_zarr_array *a)
{
    tdb_attributes_remove(&group->item.attributes, "column-order");
    tdb_attribute *order =
        tdb_attributes_add(&group->item.attributes, "column-order", TDB_AUTO, a->field_count);
    if (!order)
        return TDB_ENOMEM;
    order->list = true;
    group->facts.is_group = group->facts.is_records = true;
    for (size_t i = 0; i < a->field_count; i++) {
        order->strings[i] = a->fields[i].name;
        tdb_member m = new_member(r, joined(r, group->item.name, "/", a->fields[i].name));
        set_field(&m, &a->fields[i]);
        m.facts.storage = TDB_STORAGE_FIELD;
        memcpy(m.item.dims, group->item.dims, sizeof m.item.dims);
        TDB_TRY(add_member(r, &m));
    }
    return TDB_OK;
}

static tdb_status describe_array(const node *n, tdb_member *m)
{
    reader *r = n->reader;
    tdb_arena *arena = &r->outline.importer->arena;
    tdb_zarr_array *a = tdb_arena_alloc(arena, sizeof *a);
    if (!a)
        return TDB_ENOMEM;
    *a = (tdb_zarr_array){&r->store, n->folder, n->version};
    if (!TDB_LIST_PUSH(&r->arrays, a))
        return TDB_ENOMEM;
    const tdb_status status = tdb_zarr_describe(a, &n->metadata, arena);
    m->facts.bytes = tdb_times(tdb_cells(a->rank, a->shape), tdb_max((int64_t)a->cell_size, 4));
    TDB_TRY(status);
    set_field(m, a->fields);
    TDB_TRY(tdb_zarr_settle(m, json_object_get(n->metadata.root, "dimension_names")));
    return a->fields->name ? add_fields(r, m, a) : TDB_OK;
}

static size_t without_ending(const char *path, size_t length, const char *ending)
{
    const size_t size = strlen(ending);
    return length > size && !strncasecmp(path + length - size, ending, size) ? length - size
                                                                             : length;
}

/* A store that is one array gives it its own name. */
static tdb_status name_lone_array(tdb_importer *importer, const char **name)
{
    char real[PATH_MAX];
    const char *path = importer->input.path, *unused;
    const char *base = basename(importer->input.is_folder && realpath(path, real) ? real : path);
    const size_t length = without_ending(base, tdb_length_without_gz(base), ".zip");
    TDB_TRY(importer->input.standard ? tdb_importer_name(importer, NULL, &unused) : TDB_OK);
    *name = tdb_arena_text(&importer->arena, base, without_ending(base, length, ".zarr"));
    return *name ? TDB_OK : TDB_ENOMEM;
}

static tdb_status describe_node(node *n, tdb_member *m)
{
    TDB_TRY(load_node(n));
    m->facts.is_group = !n->is_array;
    if (n->is_array && !*n->folder)
        TDB_TRY(name_lone_array(n->reader->outline.importer, &m->item.name));
    TDB_TRY(n->version == 2 ? tdb_zarr_attributes(m, &n->attributes, n->attributes.root)
                            : tdb_zarr_attributes(m, &n->metadata,
                                                  json_object_get(n->metadata.root, "attributes")));
    return n->is_array ? describe_array(n, m) : TDB_OK;
}

/* Such as "c", "0.1" or "c.0.1". */
static bool is_step_of_key(const char *name)
{
    name += *name == 'c';
    return strspn(name, "0123456789.") == strcspn(name, "/");
}

static tdb_status add_node(reader *r, const char *folder, bool *is_of_chunks);

static tdb_status visit_child(void *context, const char *name, bool is_folder)
{
    node *parent = context;
    const bool may_be_key = !parent->version && is_step_of_key(name);
    if (!is_folder) {
        parent->has_chunks |= may_be_key;
        return TDB_OK;
    }
    if (strlen(parent->folder) + strlen(name) > TDB_MAX_NAME)
        return TDB_FAIL(TDB_ELIMIT, "the name '%s%s' is over %d bytes", parent->folder, name,
                        TDB_MAX_NAME);
    const char *folder = joined(parent->reader, parent->folder, name, "/");
    return folder ? add_node(parent->reader, folder, may_be_key ? &parent->has_chunks : NULL)
                  : TDB_ENOMEM;
}

/* What is wrong with an array matters only if it is wanted. A folder without metadata is a group if
 * there is anything in it. If that is chunks, it is an array that has lost its metadata, or part of
 * one, which only `is_of_chunks` is told. */
static tdb_status add_node(reader *r, const char *folder, bool *is_of_chunks)
{
    const size_t length = strlen(folder), before = r->outline.members.count;
    node n = {r, folder};
    tdb_member m =
        new_member(r, tdb_arena_text(&r->outline.importer->arena, folder, length - (length > 0)));
    m.fault = m.item.name ? describe_node(&n, &m) : TDB_ENOMEM;
    tdb_json_free(&n.metadata);
    tdb_json_free(&n.attributes);
    if (m.fault == TDB_ENOMEM || (m.fault && !length))
        return m.fault == TDB_ETYPE ? tdb_error_prefix(m.fault, "it ") : m.fault;
    if (m.fault && !(m.message = joined(r, tdb_errmsg(), "", "")))
        return TDB_ENOMEM;
    if (m.fault && m.facts.is_group)
        return tdb_error_prefix(m.fault, "'%s': ", m.item.name);
    if (!m.fault && !n.is_array)
        TDB_TRY(tdb_zarr_list(&r->store, folder, visit_child, &n));
    if (n.has_chunks && is_of_chunks) {
        *is_of_chunks = true;
    } else if (n.has_chunks && length) {
        m.facts.is_group = false;
        m.fault = TDB_EFORMAT;
        m.message = "it has chunks but no zarr.json or .zarray";
    }
    return n.version || m.fault || r->outline.members.count > before ? add_member(r, &m) : TDB_OK;
}

static tdb_status import(reader *r)
{
    tdb_outline *outline = &r->outline;
    TDB_TRY(add_node(r, "", NULL));
    if (!outline->members.count)
        return TDB_FAIL(TDB_EFORMAT, "it has no zarr.json, .zarray or .zgroup, so it is not Zarr");
    TDB_TRY(tdb_outline_sort(outline));
    TDB_TRY(tdb_is_marked_anndata(outline) ? tdb_anndata_import(outline) : tdb_h5_import(outline));
    return tdb_outline_flush(outline);
}

tdb_status tdb_zarr_read(tdb_importer *importer)
{
    tdb_job *job = &importer->txn->job;
    reader r = {{importer, {.job = job}, .value_of = tdb_zarr_value}};
    tdb_status status = tdb_zarr_store_open(job, &importer->input, &r.store);
    if (!status)
        status = import(&r);
    for (size_t i = 0; i < r.arrays.count; i++)
        tdb_spill_free(&r.arrays.items[i]->table);
    tdb_free(r.arrays.items);
    tdb_free(r.outline.members.items);
    tdb_zarr_store_close(&r.store);
    return status;
}

bool tdb_is_zarr_folder(const char *path)
{
    static const char *const names[] = {"zarr.json", ".zgroup", ".zarray"};
    const size_t length = without_ending(path, strlen(path), "/");
    bool found = without_ending(path, length, ".zarr") < length;
    for (size_t i = 0; !found && i < TDB_COUNT_OF(names); i++) {
        char file[PATH_MAX + 16];
        snprintf(file, sizeof file, "%s/%s", path, names[i]);
        found = !access(file, F_OK);
    }
    return found;
}
