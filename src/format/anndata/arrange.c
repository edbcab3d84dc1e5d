/* Where each exported value goes. A name that AnnData has a place for keeps it, and must fit there.
 * Any other goes by its dimensions, or else into uns. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "expr/labels.h"
#include "format/anndata/write.h"
#include "format/text_cells.h"

const char *tdb_arranged_text(const tdb_arrangement *a, const char *format, ...)
{
    char text[3 * TDB_MAX_NAME];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return tdb_arena_text(a->arena, text, strlen(text));
}

static tdb_status element_of(const tdb_arrangement *a, const char *path, tdb_expr *x,
                             tdb_element *e)
{
    *e = (tdb_element){path, x, .attributes = {a->arena}};
    if (!x->origin)
        return TDB_OK;
    const tdb_stored *stored = &x->origin->tensor->now.stored;
    e->stored = stored->name;
    return tdb_attributes_load_in(a->txn, stored->view, stored->name, &e->attributes);
}

/* The value whose group is the dataset's: the shallowest X, or else obs. *root is that group. */
static tdb_status find_root(const tdb_exported *exported, const char **root, size_t *length)
{
    static const char *const anchors[] = {"X", "obs"};
    *root = NULL;
    *length = 0;
    for (size_t k = 0; k < TDB_COUNT_OF(anchors) && !*root; k++) {
        const char *rival = NULL;
        for (size_t i = 0; i < exported->count; i++) {
            const char *name = exported->names[i];
            const size_t group = tdb_group_length(name);
            if (strcmp(name + group, anchors[k]) != 0 || !strcmp(name, "raw/X"))
                continue;
            const bool deeper = *root && !strncmp(name, *root, *length);
            if (*root && !deeper && strncmp(name, *root, group) != 0)
                rival = name;
            else if (!deeper) {
                rival = rival && !strncmp(rival, name, group) ? NULL : rival;
                *root = name;
                *length = group;
            }
        }
        if (rival)
            return TDB_FAIL(TDB_EINVAL,
                            "an .h5ad file holds one dataset, and '%s' and '%s' are of two; export "
                            "the group of one",
                            *root, rival);
    }
    return TDB_OK;
}

static bool has_place(const char *path)
{
    return tdb_slot_of(path) || !strncmp(path, "uns/", 4);
}

static bool has_dims(const tdb_expr *x, const char *first, const char *second)
{
    return x->dims[0] && x->dims[1] && !strcmp(x->dims[0], first) && !strcmp(x->dims[1], second);
}

static tdb_element *find(const tdb_arrangement *a, const char *path)
{
    for (size_t i = 0; i < a->elements.count; i++)
        if (!strcmp(a->elements.items[i].path, path))
            return &a->elements.items[i];
    return NULL;
}

/* Without one of that name: the only value, or the largest matrix that has no other place. */
static void choose_x(tdb_arrangement *a)
{
    const bool has_cells = find(a, "obs");
    tdb_element *best = NULL;
    for (tdb_element *e = a->elements.items; e < a->elements.items + a->elements.count; e++)
        if (e->value->rank == 2 && (a->elements.count == 1 || !has_place(e->path)) &&
            (!has_cells || has_dims(e->value, "obs", "var")) &&
            (!best || tdb_expr_cells(e->value) > tdb_expr_cells(best->value)))
            best = e;
    if (best && !find(a, "X"))
        best->path = "X";
}

static tdb_status labels_agree(tdb_expr *ours, tdb_expr *theirs, bool *agree)
{
    *agree = !ours || !theirs;
    if (*agree || (ours->dtype == TDB_STR) != (theirs->dtype == TDB_STR))
        return TDB_OK;
    return tdb_read(tdb_labels_equal(ours, theirs), agree, sizeof *agree);
}

/* TDB_ESHAPE unless the axis of `x` is that of the file, or can become it. */
static tdb_status check_axis(const tdb_arrangement *a, tdb_anndata_axis which, const tdb_expr *x,
                             int axis)
{
    const struct tdb_arranged_axis *ours = &a->axes[which];
    tdb_expr *labels;
    bool agree;
    if (ours->length >= 0 && x->shape[axis] != ours->length)
        return TDB_FAIL(TDB_ESHAPE, "it has length %" PRId64 " where '%s' has %" PRId64,
                        x->shape[axis], tdb_anndata_frames[which], ours->length);
    TDB_TRY(tdb_labels_of(x, axis, &labels));
    TDB_TRY(labels_agree(ours->labels, labels, &agree));
    return agree ? TDB_OK
                 : TDB_FAIL(TDB_ESHAPE, "its labels are not those of '%s'",
                            tdb_anndata_frames[which]);
}

static tdb_status check_slot(const tdb_arrangement *a, const tdb_slot *slot, const tdb_expr *x)
{
    if (x->rank < slot->aligned || (x->rank > slot->aligned && !slot->has_more_axes))
        return TDB_FAIL(TDB_ESHAPE, "AnnData has %d axes there, not the shape %s", slot->aligned,
                        tdb_shape_format(x->rank, x->shape).text);
    for (int axis = 0; axis < slot->aligned; axis++)
        TDB_TRY(check_axis(a, slot->axes[axis], x, axis));
    return TDB_OK;
}

static tdb_status occupy(tdb_arrangement *a, const tdb_element *e)
{
    const tdb_slot *slot = tdb_slot_of(e->path);
    const tdb_status status = check_slot(a, slot, e->value);
    if (status)
        return tdb_error_prefix(status, "'%s': ", e->path);
    for (int axis = 0; axis < slot->aligned; axis++) {
        struct tdb_arranged_axis *ours = &a->axes[slot->axes[axis]];
        ours->length = e->value->shape[axis];
        ours->dim = ours->dim ? ours->dim : e->value->dims[axis];
        if (!ours->labels)
            TDB_TRY(tdb_labels_of(e->value, axis, &ours->labels));
    }
    return TDB_OK;
}

static bool is_along(const tdb_arrangement *a, tdb_anndata_axis which, const tdb_expr *x, int axis)
{
    const struct tdb_arranged_axis *ours = &a->axes[which];
    const char *dim = ours->length < 0 ? tdb_anndata_frames[which] : ours->dim;
    return axis < x->rank && x->dims[axis] && dim && !strcmp(x->dims[axis], dim);
}

static const char *slot_by_dims(const tdb_arrangement *a, const tdb_expr *x)
{
    const bool cells = is_along(a, TDB_OBS, x, 0);
    if (!cells && !is_along(a, TDB_VAR, x, 0))
        return NULL;
    if (x->rank == 1)
        return cells ? "obs/" : "var/";
    if (x->rank == 2 && cells && is_along(a, TDB_VAR, x, 1))
        return "layers/";
    if (x->rank == 2 && is_along(a, cells ? TDB_OBS : TDB_VAR, x, 1))
        return cells ? "obsp/" : "varp/";
    return cells ? "obsm/" : "varm/";
}

static tdb_status place(tdb_arrangement *a, tdb_element *e)
{
    const char *name = e->path, *slot = strchr(name, '/') ? NULL : slot_by_dims(a, e->value);
    for (int axis = TDB_OBS; axis <= TDB_VAR; axis++)
        if (slot && e->value->rank == 1 && is_along(a, axis, e->value, 0) &&
            !strcmp(name, e->value->dims[0]) && !find(a, tdb_anndata_frames[axis]) &&
            !check_axis(a, axis, e->value, 0)) {
            e->path = tdb_anndata_frames[axis];
            return occupy(a, e);
        }
    const char *path = slot ? tdb_arranged_text(a, "%s%s", slot, name) : "";
    if (!path)
        return TDB_ENOMEM;
    const tdb_status status =
        slot && !find(a, path) ? check_slot(a, tdb_slot_of(path), e->value) : TDB_ESHAPE;
    if (status && status != TDB_ESHAPE)
        return status;
    if (!(e->path = status ? tdb_arranged_text(a, "uns/%s", name) : path))
        return TDB_ENOMEM;
    return status ? TDB_OK : occupy(a, e);
}

static bool has_columns(const tdb_arrangement *a, const char *frame)
{
    const size_t length = strlen(frame);
    for (size_t i = 0; i < a->elements.count; i++) {
        const char *path = a->elements.items[i].path;
        if (!strncmp(path, frame, length) && path[length] == '/')
            return true;
    }
    return false;
}

/* Cells without labels are numbered, as AnnData does it. */
static tdb_status make_index(tdb_arrangement *a, tdb_anndata_axis which)
{
    struct tdb_arranged_axis *axis = &a->axes[which];
    const char *frame = tdb_anndata_frames[which];
    tdb_element *given = find(a, frame);
    if ((axis->given = given != NULL)) {
        axis->index = *given;
        *given = a->elements.items[--a->elements.count];
    } else {
        TDB_TRY(element_of(a, frame,
                           axis->labels ? axis->labels
                                        : tdb_positions(a->txn, 1, 0, tdb_max(axis->length, 0)),
                           &axis->index));
        if (axis->labels && !has_columns(a, frame))
            TDB_TRY(tdb_bring_columns(a, which));
    }
    if (axis->index.value->dtype != TDB_STR)
        axis->index.attributes = (tdb_attributes){a->arena};
    return tdb_expr_status(axis->index.value = tdb_labels_spelled(axis->index.value));
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const tdb_element *)a)->path, ((const tdb_element *)b)->path);
}

static tdb_status gather(const tdb_exported *exported, tdb_arrangement *a)
{
    const char *root;
    size_t length;
    TDB_TRY(find_root(exported, &root, &length));
    if (!TDB_LIST_RESERVE(&a->elements, exported->count))
        return TDB_ENOMEM;
    for (size_t i = 0; i < exported->count; i++) {
        const char *name = exported->names[i];
        const char *path = !length                        ? name
                           : !strncmp(name, root, length) ? name + length
                                                          : tdb_arranged_text(a, "uns/%s", name);
        TDB_TRY(path ? element_of(a, path, exported->values[i], &a->elements.items[i])
                     : TDB_ENOMEM);
        a->elements.count++;
    }
    choose_x(a);
    return TDB_OK;
}

tdb_status tdb_arrange(const tdb_exported *exported, tdb_arrangement *a)
{
    *a = (tdb_arrangement){exported->values[0]->txn, exported->arena};
    for (int axis = 0; axis < TDB_ANNDATA_AXES; axis++)
        a->axes[axis].length = -1;
    TDB_TRY(gather(exported, a));
    tdb_element *const first = a->elements.items, *const end = first + a->elements.count;
    const tdb_element *x = find(a, "X");
    const bool has_raw = find(a, "raw/X");
    TDB_TRY(x ? occupy(a, x) : TDB_OK);
    for (tdb_element *e = first; e < end; e++) {
        if (!has_raw && !strncmp(e->path, "raw/", 4) &&
            !(e->path = tdb_arranged_text(a, "uns/%s", e->path)))
            return TDB_ENOMEM;
        if (e != x && tdb_slot_of(e->path))
            TDB_TRY(occupy(a, e));
    }
    for (tdb_element *e = first; e < end; e++)
        if (!has_place(e->path))
            TDB_TRY(place(a, e));
    for (int axis = 0; axis < TDB_ANNDATA_AXES; axis++)
        TDB_TRY(make_index(a, axis));
    qsort(a->elements.items, a->elements.count, sizeof *first, compare_paths);
    return TDB_OK;
}
