/* The groups and arrays of a store that is being written, and where their objects go. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "format/zarr/writer.h"

static const char metadata_name[] = "zarr.json";

static bool has_path(const void *node, const void *path)
{
    return !strcmp(((const tdb_zarr_node *)node)->path, path);
}

tdb_zarr_node *tdb_zarr_node_find(const tdb_zarr_writer *w, const char *path)
{
    return tdb_table_find(&w->by_path, tdb_hash(path, strlen(path), 0), has_path, path);
}

/* Paths also come from attributes, as AnnData's keys do, so every one is checked here. */
static tdb_status add_parent(tdb_zarr_writer *w, const char *path)
{
    const size_t group = tdb_group_length(path);
    const char *step = path + group, *above = tdb_arena_text(w->arena, path, group - (group > 0));
    tdb_zarr_node *parent;
    if (*path == '/' || !step[strspn(step, ".")] || !strcmp(step, metadata_name) ||
        strlen(path) >= 2 * (size_t)TDB_MAX_NAME)
        return TDB_FAIL(TDB_EINVAL, "Zarr cannot have the name '%s'; rename it", path);
    TDB_TRY(above ? tdb_zarr_node_at(w, above, &parent) : TDB_ENOMEM);
    return parent->form ? TDB_FAIL(TDB_EINVAL, "'%s' would lie within an array", path) : TDB_OK;
}

tdb_status tdb_zarr_node_at(tdb_zarr_writer *w, const char *path, tdb_zarr_node **node)
{
    const size_t length = strlen(path);
    if ((*node = tdb_zarr_node_find(w, path)))
        return TDB_OK;
    TDB_TRY(length ? add_parent(w, path) : TDB_OK);
    if (!(*node = tdb_arena_alloc(w->arena, sizeof **node)))
        return TDB_ENOMEM;
    **node = (tdb_zarr_node){tdb_arena_text(w->arena, path, length), .attributes = {w->arena}};
    return (*node)->path && TDB_LIST_PUSH(&w->nodes, *node) &&
                   tdb_table_add(&w->by_path, tdb_hash(path, length, 0), *node)
               ? TDB_OK
               : TDB_ENOMEM;
}

/* Each is kept as its JSON, since its values may not last. */
tdb_status tdb_zarr_annotate(tdb_zarr_writer *w, const char *path, const tdb_attributes *list)
{
    tdb_zarr_node *node;
    tdb_status status = tdb_zarr_node_at(w, path, &node);
    for (const tdb_attribute *a = list->first; a && !status; a = a->next) {
        tdb_text text = {0};
        if (tdb_attributes_find(&node->attributes, a->name))
            continue;
        if (a->json)
            tdb_text_collect(&text, a->json);
        else
            tdb_attribute_json(a, &text);
        status = text.failed ? TDB_ENOMEM
                             : tdb_attributes_add_text(&node->attributes, a->name, text.chars.items,
                                                       text.chars.count);
        tdb_text_free(&text);
    }
    return status;
}

tdb_status tdb_zarr_mark(tdb_zarr_writer *w, const char *path, const char *type,
                         const char *version)
{
    tdb_attribute second = {"encoding-version", .count = 1, .strings = &version},
                  first = {"encoding-type", .count = 1, .strings = &type, .next = &second};
    return tdb_zarr_annotate(w, path, &(tdb_attributes){.first = &first});
}

static int create_file(int folder, char *key)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    const int descriptor = openat(folder, key, flags, 0666);
    if (descriptor >= 0 || errno != ENOENT)
        return descriptor;
    for (char *slash = key; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdirat(folder, key, 0777) && errno != EEXIST)
            return -1;
    }
    return openat(folder, key, flags, 0666);
}

static tdb_status put_file(const tdb_output *output, char *key, tdb_bytes bytes)
{
    const int descriptor = create_file(output->descriptor, key);
    if (descriptor < 0)
        return tdb_fail_errno(errno, "cannot write %s", output->path);
    const tdb_status status = tdb_write_all(descriptor, bytes.data, bytes.size, output->path);
    return close(descriptor) && !status ? tdb_fail_errno(errno, "cannot write %s", output->path)
                                        : status;
}

tdb_status tdb_zarr_put(tdb_zarr_writer *w, const char *path, const char *name, tdb_bytes bytes)
{
    char key[TDB_ZARR_LONGEST_KEY + 8];
    const int length = snprintf(key, sizeof key, "%s%s%s", path, *path ? "/" : "", name);
    if (w->output->is_folder)
        return put_file(w->output, key, bytes);
    const tdb_zip_part part = {tdb_arena_text(w->arena, key, (size_t)length), {NULL, bytes.size}};
    TDB_TRY(tdb_spill_reserve(w->output->job, &w->waiting, w->used, w->used + bytes.size));
    memcpy(w->waiting.data + w->used, bytes.data, bytes.size);
    w->used += bytes.size;
    return part.name && TDB_LIST_PUSH(&w->parts, part) ? TDB_OK : TDB_ENOMEM;
}

/* All but the closing brace. */
static void describe(const tdb_zarr_node *node, tdb_text *out)
{
    tdb_text_format(out, "{\"zarr_format\": 3, \"node_type\": \"%s\", %s\"attributes\": {",
                    node->form ? "array" : "group", node->form ? node->form : "");
    for (const tdb_attribute *a = node->attributes.first; a; a = a->next) {
        tdb_text_quote(out, a->name);
        tdb_text_format(out, ": %s%s", a->strings[0], a->next ? ", " : "");
    }
    tdb_text_collect(out, "}");
}

static void consolidate(const tdb_zarr_writer *w, tdb_text *out)
{
    tdb_text_collect(out, ",\n\"consolidated_metadata\": {\"kind\": \"inline\", "
                          "\"must_understand\": false, \"metadata\": {");
    for (size_t i = 1; i < w->nodes.count; i++) {
        tdb_text_collect(out, i > 1 ? ",\n" : "\n");
        tdb_text_quote(out, w->nodes.items[i]->path);
        tdb_text_collect(out, ": ");
        describe(w->nodes.items[i], out);
        tdb_text_collect(out, "}");
    }
    tdb_text_collect(out, "}}");
}

static tdb_status put_metadata(tdb_zarr_writer *w, const tdb_zarr_node *node)
{
    tdb_text text = {0};
    describe(node, &text);
    if (!*node->path)
        consolidate(w, &text);
    tdb_text_collect(&text, "}\n");
    const tdb_bytes bytes = {(const uint8_t *)text.chars.items, text.chars.count};
    const tdb_status status =
        text.failed ? TDB_ENOMEM : tdb_zarr_put(w, node->path, metadata_name, bytes);
    tdb_text_free(&text);
    return status;
}

static tdb_status write_archive(tdb_zarr_writer *w)
{
    const uint8_t *next = (const uint8_t *)w->waiting.data;
    for (size_t i = 0; i < w->parts.count; next += w->parts.items[i++].head.size)
        w->parts.items[i].head.data = next;
    return tdb_zip_write(w->output, w->parts.count, w->parts.items);
}

static int compare_nodes(const void *a, const void *b)
{
    return strcmp((*(tdb_zarr_node *const *)a)->path, (*(tdb_zarr_node *const *)b)->path);
}

tdb_status tdb_zarr_finish(tdb_zarr_writer *w, tdb_status status)
{
    if (!status) /* zarr-python needs a group's members together in the consolidated metadata */
        qsort(w->nodes.items, w->nodes.count, sizeof(tdb_zarr_node *), compare_nodes);
    for (size_t i = 0; !status && i < w->nodes.count; i++)
        status = put_metadata(w, w->nodes.items[i]);
    if (!status && !w->output->is_folder)
        status = write_archive(w);
    tdb_spill_free(&w->waiting);
    tdb_free(w->parts.items);
    tdb_free(w->nodes.items);
    tdb_table_free(&w->by_path);
    return status;
}
