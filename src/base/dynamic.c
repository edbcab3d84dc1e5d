#include "base/dynamic.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/host.h"

#ifndef TDB_LIBRARY_PREFIX
#define TDB_LIBRARY_PREFIX ""
#endif

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static const char *library_prefix = "";

/* At the start, since a relative name would mean something else after a change of folder. */
__attribute__((constructor)) static void find_prefix(void)
{
    static char path[PATH_MAX + sizeof TDB_LIBRARY_PREFIX];
    Dl_info unused;
    struct link_map *self;
    if (!*TDB_LIBRARY_PREFIX || !dladdr1(path, &unused, (void **)&self, RTLD_DL_LINKMAP) ||
        !realpath(*self->l_name ? self->l_name : "/proc/self/exe", path))
        return;
    memcpy(strrchr(path, '/') + 1, TDB_LIBRARY_PREFIX, sizeof TDB_LIBRARY_PREFIX);
    library_prefix = path;
}

const char *tdb_library_prefix(void)
{
    return library_prefix;
}

void tdb_library_inherit_prefix(const char *prefix)
{
    library_prefix = prefix;
}

static void *open_library(tdb_library *library)
{
    char file[PATH_MAX];
    void *handle = NULL;
    snprintf(file, sizeof file, "%s%s", library_prefix, library->file);
#ifdef LM_ID_NEWLM
    if (library->isolated)
        handle = dlmopen(LM_ID_NEWLM, file, RTLD_LAZY | RTLD_LOCAL);
#endif
    if (!handle && (handle = dlopen(file, RTLD_LAZY | RTLD_LOCAL)))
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
