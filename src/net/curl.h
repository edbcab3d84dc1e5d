/* libcurl, which is opened at first use. */
#pragma once

#include <curl/curl.h>

#include "tensordb.h"

/* clang-format off */
#define TDB_CURL_FUNCTIONS(X)                                                          \
    X(curl_global_init) X(curl_version_info) X(curl_free) X(curl_easy_escape)          \
    X(curl_easy_init) X(curl_easy_setopt) X(curl_easy_getinfo) X(curl_easy_strerror)   \
    X(curl_easy_cleanup) X(curl_slist_append) X(curl_slist_free_all)                   \
    X(curl_multi_init) X(curl_multi_setopt) X(curl_multi_add_handle)                   \
    X(curl_multi_remove_handle) X(curl_multi_perform) X(curl_multi_info_read)          \
    X(curl_multi_poll) X(curl_multi_wakeup) X(curl_multi_cleanup)
/* clang-format on */

/* The header also has these as macros that check their arguments. */
#undef curl_easy_setopt
#undef curl_easy_getinfo
#undef curl_multi_setopt

#define TDB_CURL_POINTER(name) __typeof__(name) *name;

extern struct tdb_libcurl {
    TDB_CURL_FUNCTIONS(TDB_CURL_POINTER)
} tdb_libcurl;

tdb_status tdb_libcurl_load(void);

/* The system's file of certificates, or NULL to leave that to libcurl, which must be loaded. One
 * that a wheel carries knows only the place that the system which built it has. */
const char *tdb_system_certificates(void);
