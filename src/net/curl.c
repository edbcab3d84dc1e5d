#include "net/curl.h"

#include <unistd.h>

#include "base/dynamic.h"
#include "base/error.h"

struct tdb_libcurl tdb_libcurl;

static tdb_status start(void)
{
    const CURLcode code = tdb_libcurl.curl_global_init(CURL_GLOBAL_DEFAULT);
    return code
               ? TDB_FAIL(TDB_EIO, "libcurl cannot start: %s", tdb_libcurl.curl_easy_strerror(code))
               : TDB_OK;
}

#define SYMBOL(name) {#name, &tdb_libcurl.name},
static const tdb_symbol symbols[] = {TDB_CURL_FUNCTIONS(SYMBOL){NULL}};
static tdb_library library = {TDB_CURL_SONAME, "libcurl", symbols, start};

tdb_status tdb_libcurl_load(void)
{
    return tdb_library_load(&library);
}

const char *tdb_system_certificates(void)
{
    static const char *const places[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu and Gentoo */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora and Red Hat */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* older ones of those */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem",
        NULL};
    const char *built_in = tdb_libcurl.curl_version_info(CURLVERSION_NOW)->cainfo;
    if (!built_in || !access(built_in, R_OK))
        return NULL;
    const char *const *place = places;
    while (*place && access(*place, R_OK))
        place++;
    return *place;
}
