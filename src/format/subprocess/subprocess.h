/* The library's side of the subprocess that protocol.h describes. */
#pragma once

#include "base/text.h"
#include "format/input.h"
#include "format/subprocess/protocol.h"

typedef struct tdb_subprocess tdb_subprocess;

/* The conversation about one file. Any thread may ask, and they take turns. */
typedef struct tdb_conversation {
    tdb_subprocess **process; /* the transaction's */
    tdb_job *job;
    pthread_t caller;
    pthread_mutex_t turn;
    char *window;
    bool owes_reply; /* to a request, which may be one that was canceled */
} tdb_conversation;

/* Start *process unless it runs, and have it answer the first `question` about `input`. End the
 * conversation also after a failure. */
tdb_status tdb_conversation_begin(tdb_conversation *c, tdb_subprocess **process, tdb_job *job,
                                  const tdb_input *input, tdb_question question, tdb_text *answer);
tdb_status tdb_conversation_end(tdb_conversation *c, tdb_status status);

/* For an answer of any length, and for one of exactly `size` bytes. */
tdb_status tdb_ask(tdb_conversation *c, const tdb_request *request, tdb_text *answer);
tdb_status tdb_ask_exactly(tdb_conversation *c, const tdb_request *request, void *out, size_t size);

/* For one that is handed over in parts. Each lies in the window, so copy it before checking it. */
typedef tdb_status tdb_part_fn(void *context, const char *part, size_t size);
tdb_status tdb_ask_in_parts(tdb_conversation *c, const tdb_request *request, tdb_part_fn *take,
                            void *context);

/* The failure for an answer that makes no sense. */
tdb_status tdb_garbled(void);

/* spawn.c */
struct tdb_subprocess {
    pid_t id;
    int socket;
};

tdb_status tdb_subprocess_start(tdb_subprocess **process);

/* Whatever it is doing. Accepts NULL. */
void tdb_subprocess_stop(tdb_subprocess *process);
