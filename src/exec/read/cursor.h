/* What the cursors over blocks and over entries share. */
#pragma once

#include "exec/plan/stream.h"

/* The first member of each kind's own struct. */
struct tdb_cursor {
    tdb_plan plan;
    tdb_expr *root;
    uint64_t clock;
    void (*release)(tdb_cursor *cursor); /* also tells the kinds apart */
};

/* Make a zeroed cursor of `bytes` bytes with its plan open, and have `start` do the rest. */
tdb_status tdb_cursor_open(tdb_expr *x, size_t bytes, void (*release)(tdb_cursor *),
                           tdb_status (*start)(tdb_cursor *, const void *), const void *context,
                           tdb_cursor **cursor);

/* The first step of reading from one. */
tdb_status tdb_cursor_check(tdb_cursor *cursor, void (*release)(tdb_cursor *));
