/* Failures: a status that is passed up, and a per-thread message worded where the facts are. */
#pragma once

#include <stdarg.h>

#include "tensordb.h"

enum { TDB_MESSAGE_SIZE = 1024 };

#define TDB_DAMAGED(...) TDB_FAIL(TDB_ECORRUPT, "the store is damaged: " __VA_ARGS__)

/* Return early on failure. For use only while nothing is held. */
#define TDB_TRY(call)                   \
    do {                                \
        tdb_status try_status = (call); \
        if (try_status)                 \
            return try_status;          \
    } while (0)

/* tdb_fail() in a form whose value compilers and analysers can see. */
#define TDB_FAIL(status, ...) (tdb_fail(status, __VA_ARGS__), (status))

/* Give the current failure a detail, which words put before or after its message leave alone. */
tdb_status tdb_detailed(tdb_detail detail, tdb_status status);

/* A failure lifted off its thread, to be raised later or elsewhere. */
typedef struct tdb_error {
    tdb_status status;
    tdb_detail detail;
    char message[TDB_MESSAGE_SIZE];
} tdb_error;

void tdb_error_save(tdb_error *error, tdb_status status);
tdb_status tdb_error_raise(const tdb_error *error);

/* Run a clean-up whose own failure is not reported, and so must not replace the message. */
#define TDB_QUIETLY(statement)                                                 \
    do {                                                                       \
        tdb_error earlier;                                                     \
        tdb_error_save(&earlier, TDB_OK);                                      \
        statement;                                                             \
        tdb_detailed(earlier.detail, tdb_fail(TDB_OK, "%s", earlier.message)); \
    } while (0)

/* Fail with "<message>: <description of code>" and the status that fits an errno value. */
TDB_PRINTF(2) tdb_status tdb_fail_errno(int code, const char *format, ...);

/* Put words before or after the current message. */
TDB_PRINTF(2) tdb_status tdb_error_prefix(tdb_status status, const char *format, ...);
TDB_PRINTF(2) tdb_status tdb_error_suffix(tdb_status status, const char *format, ...);

/* Pass text to a caller's function, turning its refusal into TDB_ECANCELED. */
tdb_status tdb_emit(tdb_text_fn *receive, void *context, const char *text);
