/* Which of a file's arrays an import takes, and whether that is what the user was after. */
#pragma once

#include "base/error.h"
#include "base/text.h"

typedef struct tdb_importer tdb_importer;

typedef struct tdb_choice {
    struct tdb_request_for *requests; /* one for each name in options->only */
    size_t count;
    struct tdb_companion *companions;
    int64_t most_taken, most_lost; /* bytes in an array */
    const char *loss;              /* what was said of the largest that was lost */
} tdb_choice;

tdb_status tdb_choice_begin(tdb_importer *importer);

/* Fails if a name met nothing, or if the file's main array, its largest, was left out. */
tdb_status tdb_choice_check(const tdb_importer *importer);

/* Whether the user asked for the array of this name, or for all. */
bool tdb_importer_was_asked(tdb_importer *importer, const char *name);

/* Have an array taken because it goes with one that was asked for, as a coordinate does. */
tdb_status tdb_importer_bring(tdb_importer *importer, const char *name);

/* Whether either is so. A reader of several asks before it reads one. */
bool tdb_importer_wants(tdb_importer *importer, const char *name);

/* Tell of a wanted array of about `bytes` that cannot be held. The current message says why, in
 * words to follow its name. */
tdb_status tdb_importer_lose(tdb_importer *importer, const char *name, int64_t bytes);
