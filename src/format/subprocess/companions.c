/* What goes with an array when only some are taken: the coordinates of its dimensions, and the
 * variables that its CF attributes name. */
#include <stdio.h>

#include "format/subprocess/outline.h"

static const tdb_member *find_array(const tdb_outline *outline, const char *name)
{
    for (const tdb_member *m = outline->members.items;
         m < outline->members.items + outline->members.count; m++)
        if (!m->facts.is_group && !strcmp(m->item.name, name))
            return m;
    return NULL;
}

/* In the group of `user`, or the nearest above it that has one. */
static const tdb_member *find_near(const tdb_member *user, const char *step, size_t length)
{
    const char *path = user->item.name;
    for (size_t group = tdb_group_length(path);; group = tdb_group_above(path, group)) {
        char name[2 * TDB_MAX_NAME + 2];
        snprintf(name, sizeof name, "%.*s%.*s", (int)group, path, (int)length, step);
        const tdb_member *found = find_array(user->outline, name);
        if (found || !group)
            return found;
    }
}

static tdb_status bring_for(const tdb_member *m);

static tdb_status bring(const tdb_member *m)
{
    if (!m || tdb_importer_wants(m->outline->importer, m->item.name))
        return TDB_OK;
    TDB_TRY(tdb_importer_bring(m->outline->importer, m->item.name));
    return bring_for(m);
}

static tdb_status bring_for(const tdb_member *m)
{
    for (int axis = 0; axis < TDB_MAX_RANK; axis++) {
        const char *dim = m->item.dims[axis];
        const tdb_member *vector = dim ? find_near(m, dim, strlen(dim)) : NULL;
        if (vector &&
            (vector->item.dims[0] ? !strcmp(vector->item.dims[0], dim) : vector->facts.rank == 1))
            TDB_TRY(bring(vector));
    }
    for (const char *const *key = tdb_naming_attributes; *key; key++)
        for (const char *word = tdb_attributes_text(&m->item.attributes, *key);
             word && *(word += strspn(word, " :")); word += strcspn(word, " :"))
            TDB_TRY(bring(find_near(m, word, strcspn(word, " :"))));
    return TDB_OK;
}

tdb_status tdb_outline_bring_companions(tdb_outline *outline)
{
    for (size_t i = 0; outline->importer->options->only && i < outline->members.count; i++) {
        const tdb_member *m = &outline->members.items[i];
        if ((!m->facts.is_group || m->item.dims[0]) &&
            tdb_importer_was_asked(outline->importer, m->item.name))
            TDB_TRY(bring_for(m));
    }
    return TDB_OK;
}
