/* Loading libhdf5, and its errors and handles. */
#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "base/dynamic.h"
#include "format/hdf5/hdf5.h"

struct tdb_h5 tdb_h5;

/* The header turns some names into those of versions, so they are expanded before quoting. */
#define QUOTED(name) #name
#define SYMBOL(name) {QUOTED(name), &tdb_h5.name},

static const tdb_symbol symbols[] = {{"H5T_STD_I8LE_g", &tdb_h5.numbers[TDB_INT8]},
                                     {"H5T_STD_I16LE_g", &tdb_h5.numbers[TDB_INT16]},
                                     {"H5T_STD_I32LE_g", &tdb_h5.numbers[TDB_INT32]},
                                     {"H5T_STD_I64LE_g", &tdb_h5.numbers[TDB_INT64]},
                                     {"H5T_STD_U8LE_g", &tdb_h5.numbers[TDB_UINT8]},
                                     {"H5T_STD_U16LE_g", &tdb_h5.numbers[TDB_UINT16]},
                                     {"H5T_STD_U32LE_g", &tdb_h5.numbers[TDB_UINT32]},
                                     {"H5T_STD_U64LE_g", &tdb_h5.numbers[TDB_UINT64]},
                                     {"H5T_IEEE_F32LE_g", &tdb_h5.numbers[TDB_FLOAT32]},
                                     {"H5T_IEEE_F64LE_g", &tdb_h5.numbers[TDB_FLOAT64]},
                                     {"H5T_C_S1_g", &tdb_h5.string},
                                     {"H5T_STD_REF_OBJ_g", &tdb_h5.reference},
                                     {"H5P_CLS_FILE_ACCESS_ID_g", &tdb_h5.file_access},
                                     {"H5P_CLS_DATASET_ACCESS_ID_g", &tdb_h5.dataset_access},
                                     {"H5P_CLS_LINK_CREATE_ID_g", &tdb_h5.link_creation},
                                     TDB_H5_FUNCTIONS(SYMBOL){NULL}};

static tdb_status start(void)
{
    return tdb_h5.H5open() < 0 ? TDB_FAIL(TDB_EIO, "libhdf5 does not start") : TDB_OK;
}

static tdb_library library = {TDB_HDF5_SONAME, "libhdf5", symbols, start};

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

void tdb_h5_pause(void)
{
    pthread_mutex_unlock(&turn);
}

void tdb_h5_resume(void)
{
    pthread_mutex_lock(&turn);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(tdb_h5_resume, tdb_h5_pause, tdb_h5_pause);
}

tdb_status tdb_h5_enter(void)
{
    TDB_TRY(tdb_library_load(&library));
    tdb_h5_resume();
    tdb_h5.H5Eset_auto2(H5E_DEFAULT, NULL, NULL); /* so that it prints nothing on this thread */
    return TDB_OK;
}

tdb_status tdb_h5_leave(tdb_status status)
{
    tdb_h5_pause();
    return status;
}

static herr_t add_cause(unsigned depth, const H5E_error2_t *error, void *status)
{
    const char *system = error->desc ? strstr(error->desc, "error message = '") : NULL;
    const char *cause = system ? strchr(system, '\'') + 1 : error->desc;
    if (system && strstr(system, "No space"))
        *(tdb_status *)status = TDB_EFULL;
    if (depth == 0 && cause)
        tdb_error_suffix(TDB_OK, ": %.*s", (int)strcspn(cause, system ? "'" : "\n"), cause);
    return 0;
}

tdb_status tdb_h5_explain(tdb_status status)
{
    tdb_h5.H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, add_cause, &status);
    return status;
}

hid_t tdb_h5_keep(tdb_h5_scope *scope, hid_t handle)
{
    assert(scope->count < TDB_COUNT_OF(scope->handles));
    if (handle >= 0)
        scope->handles[scope->count++] = handle;
    return handle;
}

tdb_status tdb_h5_release(tdb_h5_scope *scope, tdb_status status)
{
    while (scope->count)
        tdb_h5.H5Idec_ref(scope->handles[--scope->count]);
    return status;
}
