#include <stdio.h>

#include "format/import.h"

typedef struct tdb_request_for {
    const char *place; /* in options->only */
    tdb_suggestion near;
    bool met;
} request;

typedef struct tdb_companion {
    const char *name;
    struct tdb_companion *next;
} companion;

tdb_status tdb_choice_begin(tdb_importer *importer)
{
    tdb_choice *c = &importer->choice;
    const char *at = importer->options->only;
    if (!at)
        return TDB_OK;
    c->count = 1;
    for (const char *comma = at; (comma = strchr(comma, ',')); comma++)
        c->count++;
    if (!(c->requests = tdb_arena_zero(&importer->arena, c->count * sizeof *c->requests)))
        return TDB_ENOMEM;
    for (request *r = c->requests; r < c->requests + c->count; r++) {
        const size_t length = strcspn(r->place = at += *at == '/', ",");
        if (!(r->near.wanted = tdb_arena_text(&importer->arena, at, length)))
            return TDB_ENOMEM;
        at += length + (at[length] == ',');
    }
    return TDB_OK;
}

/* A name may have commas in it, and then takes up several requests. */
static bool meet_by_name(const tdb_choice *c, request *r, const char *name)
{
    const size_t length = strlen(name);
    const char *const start = r->place;
    if (strncmp(start, name, length) != 0 || (start[length] && start[length] != ','))
        return false;
    for (; r < c->requests + c->count && r->place <= start + length; r++)
        r->met = true;
    return true;
}

/* A group may go without its '/', unless just one array is expected. */
static bool meet_by_group(const tdb_importer *importer, request *r, const char *name)
{
    const size_t length = strlen(r->near.wanted);
    const bool inside =
        length && !strncmp(name, r->near.wanted, length) &&
        (name[length - 1] == '/' || (name[length] == '/' && !importer->options->name));
    r->met |= inside;
    return inside;
}

bool tdb_importer_was_asked(tdb_importer *importer, const char *name)
{
    const tdb_choice *c = &importer->choice;
    bool asked = !c->count;
    for (size_t i = 0; i < c->count; i++) {
        request *r = &c->requests[i];
        asked |= meet_by_name(c, r, name) || meet_by_group(importer, r, name);
        if (!r->met)
            tdb_suggestion_offer(&r->near, name);
    }
    return asked;
}

bool tdb_importer_wants(tdb_importer *importer, const char *name)
{
    bool wanted = tdb_importer_was_asked(importer, name);
    for (const companion *c = importer->choice.companions; c && !wanted; c = c->next)
        wanted = !strcmp(c->name, name);
    return wanted;
}

tdb_status tdb_importer_bring(tdb_importer *importer, const char *name)
{
    if (tdb_importer_wants(importer, name))
        return TDB_OK;
    const companion c = {tdb_arena_text(&importer->arena, name, strlen(name)),
                         importer->choice.companions};
    companion *kept = c.name ? tdb_arena_copy(&importer->arena, &c, sizeof c) : NULL;
    if (!kept)
        return TDB_ENOMEM;
    importer->choice.companions = kept;
    return TDB_OK;
}

tdb_status tdb_importer_lose(tdb_importer *importer, const char *name, int64_t bytes)
{
    tdb_choice *c = &importer->choice;
    char loss[TDB_MESSAGE_SIZE];
    snprintf(loss, sizeof loss, "'%s' %s", name, tdb_errmsg());
    for (size_t i = 0; i < c->count; i++)
        if (meet_by_name(c, &c->requests[i], name))
            return TDB_FAIL(TDB_ETYPE, "%s, so it cannot be stored", loss);
    if (bytes > c->most_lost) {
        c->most_lost = bytes;
        if (!(c->loss = tdb_arena_text(&importer->arena, loss, strlen(loss))))
            return TDB_ENOMEM;
    }
    return tdb_importer_skip(importer, "%s", loss);
}

tdb_status tdb_choice_check(const tdb_importer *importer)
{
    const tdb_choice *c = &importer->choice;
    for (size_t i = 0; i < c->count; i++) {
        const request *r = &c->requests[i];
        if (r->met)
            continue;
        tdb_fail(TDB_ENOTFOUND, "it has no array named '%s'", r->near.wanted);
        return r->near.distance ? tdb_suggestion_add(&r->near, TDB_ENOTFOUND) : TDB_ENOTFOUND;
    }
    if (c->most_lost <= c->most_taken)
        return TDB_OK;
    if (!importer->stored)
        return TDB_FAIL(TDB_ETYPE, "its main array cannot be stored: %s", c->loss);
    return tdb_detailed(TDB_DETAIL_NEEDS_NAMES,
                        tdb_fail(TDB_ETYPE,
                                 "its main array cannot be stored: %s; to take the others without "
                                 "it, name them",
                                 c->loss));
}
