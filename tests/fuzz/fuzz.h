/* What the fuzz targets share. */
#pragma once

#include <tensordb.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whether the library has taken an input for sound, by which a seed is known to be a real one. */
extern bool fuzz_accepted;

/* Long work is canceled, so only work that cannot be counts as a hang. */
extern const tdb_options fuzz_options;

/* Make a store in the working directory by `setup`, with the snapshot "old". Returns its path. */
const char *fuzz_store(const char *setup);

/* A write transaction, to be aborted, on such a store, which is made once. */
tdb_txn *fuzz_begin(const char *setup);

/* A tdb_text_fn that stops after a while. `total` is a size_t. */
bool fuzz_discard(void *total, const char *text);

void fuzz_require(bool condition);

/* Abort unless `status` is one that bad input may cause. Returns whether it is TDB_OK. */
bool fuzz_judge(tdb_status status);
