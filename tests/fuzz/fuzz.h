/* What the fuzz targets share. */
#pragma once

#include <tensordb.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A write transaction, to be aborted, on a store in the working directory that `setup` has filled.
 * Long work in it is canceled, so only work that cannot be counts as a hang. */
tdb_txn *fuzz_begin(const char *setup);

/* A tdb_text_fn that stops after a while. `total` is a size_t. */
bool fuzz_discard(void *total, const char *text);

/* Abort unless `status` is one that bad input may cause. */
void fuzz_judge(tdb_status status);
