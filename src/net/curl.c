#include "net/curl.h"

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
