#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/shown.h"

#include "base/host.h"

static _Thread_local char message[TDB_MESSAGE_SIZE];
static _Thread_local tdb_detail current_detail;

/* Formats apart from `message`, which the arguments may point into. Programs print messages as they
 * are, so what those quote from a file must be harmless. */
static void compose(const char *before, const char *after, const char *format, va_list args)
    __attribute__((format(printf, 3, 0)));

static void compose(const char *before, const char *after, const char *format, va_list args)
{
    char middle[TDB_MESSAGE_SIZE], whole[3 * TDB_MESSAGE_SIZE];
    vsnprintf(middle, sizeof middle, format, args);
    snprintf(whole, sizeof whole, "%s%s%s", before, middle, after);
    char *end = message;
    *end = '\0';
    for (const char *at = whole; *at && end + sizeof(tdb_shown) <= message + sizeof message;)
        end = stpcpy(end, tdb_show_next(&at).text);
}

#define COMPOSE(before, after, format)        \
    do {                                      \
        va_list args;                         \
        va_start(args, format);               \
        compose(before, after, format, args); \
        va_end(args);                         \
    } while (0)

const char *tdb_errmsg(void)
{
    return message;
}

tdb_detail tdb_errdetail(void)
{
    return current_detail;
}

tdb_status tdb_detailed(tdb_detail detail, tdb_status status)
{
    current_detail = detail;
    return status;
}

tdb_status tdb_fail(tdb_status status, const char *format, ...)
{
    COMPOSE("", "", format);
    return tdb_detailed(TDB_DETAIL_NONE, status);
}

tdb_status tdb_error_prefix(tdb_status status, const char *format, ...)
{
    COMPOSE("", message, format);
    return status;
}

tdb_status tdb_error_suffix(tdb_status status, const char *format, ...)
{
    COMPOSE(message, "", format);
    return status;
}

tdb_status tdb_fail_errno(int code, const char *format, ...)
{
    char buffer[128];
    COMPOSE("", ": ", format);
    current_detail = TDB_DETAIL_NONE;
    tdb_error_suffix(TDB_EIO, "%s", strerror_r(code, buffer, sizeof buffer));
    switch (code) {
    case ENOENT: return TDB_ENOTFOUND;
    case EEXIST: return TDB_EEXIST;
    case ENOMEM: return tdb_blame_address_space(TDB_ENOMEM);
    case EROFS: return TDB_EREADONLY;
    case ENOSPC:
    case EDQUOT:
    case EFBIG: return TDB_EFULL;
    default: return TDB_EIO;
    }
}

void tdb_error_save(tdb_error *error, tdb_status status)
{
    error->status = status;
    error->detail = current_detail;
    memcpy(error->message, message, strlen(message) + 1);
}

tdb_status tdb_error_raise(const tdb_error *error)
{
    return error->status
               ? tdb_detailed(error->detail, tdb_fail(error->status, "%s", error->message))
               : TDB_OK;
}

tdb_status tdb_emit(tdb_text_fn *receive, void *context, const char *text)
{
    return receive(context, text) ? TDB_OK : TDB_FAIL(TDB_ECANCELED, "stopped by the caller");
}
