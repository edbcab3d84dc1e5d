/* Libraries that are opened at first use, so that a program that never needs one starts fast. */
#pragma once

#include <pthread.h>

#include "tensordb.h"

typedef struct tdb_symbol {
    const char *name;
    void *pointer; /* to the function or data pointer that gets its address */
} tdb_symbol;

/* A static object; leave the last member zero. */
typedef struct tdb_library {
    const char *file;          /* its soname, from the build */
    const char *package;       /* what to install, for the message */
    const tdb_symbol *symbols; /* ends with an empty one */
    tdb_status (*start)(void); /* runs once, after the symbols are found; may be NULL */
    /* A copy that shares nothing with the program's, even its C library, so neither may free what
     * the other allocated. Loading clears this where the system cannot make one. */
    bool isolated;
    bool ready;
} tdb_library;

/* What comes before a soname to make the file that is opened: empty but in a wheel, where it leads
 * into the package (cmake/wheel.cmake). */
const char *tdb_library_prefix(void);

/* For a program that has no file of its own to start from. Call it first; `prefix` must last. */
void tdb_library_inherit_prefix(const char *prefix);

/* Cheap after the first success. A library is never closed. */
tdb_status tdb_library_load(tdb_library *library);
