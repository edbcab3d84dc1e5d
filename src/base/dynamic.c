#include "base/dynamic.h"

#include <dlfcn.h>
#include <string.h>

#include "base/error.h"
#include "base/host.h"

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static void *open_library(tdb_library *library)
{
    void *handle = NULL;
#ifdef LM_ID_NEWLM
    if (library->isolated)
        handle = dlmopen(LM_ID_NEWLM, library->file, RTLD_LAZY | RTLD_LOCAL);
#endif
    if (!handle && (handle = dlopen(library->file, RTLD_LAZY | RTLD_LOCAL)))
        library->isolated = false;
    return handle;
}

static tdb_status load(tdb_library *library)
{
    void *handle = open_library(library);
    if (!handle)
        return tdb_blame_address_space(TDB_FAIL(TDB_ENOTFOUND,
                                                "this needs %s, which cannot be loaded: %s",
                                                library->package, dlerror()));
    for (const tdb_symbol *symbol = library->symbols; symbol->name; symbol++) {
        void *address = dlsym(handle, symbol->name);
        if (!address)
            return TDB_FAIL(TDB_ENOTFOUND, "%s lacks %s; upgrade %s", library->file, symbol->name,
                            library->package);
        memcpy(symbol->pointer, &address, sizeof address);
    }
    return library->start ? library->start() : TDB_OK;
}

tdb_status tdb_library_load(tdb_library *library)
{
    pthread_mutex_lock(&loading);
    tdb_status status = library->ready ? TDB_OK : load(library);
    library->ready = !status;
    pthread_mutex_unlock(&loading);
    return status;
}
