#include "same_bits.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void record(const char *name, uint64_t digest)
{
    const char *path = getenv("TENSORDB_DIGESTS");
    if (!path)
        return;
    FILE *file = fopen(path, "a");
    cr_assert(file && fprintf(file, "%s: %016" PRIx64 "\n", name, digest) > 0 && !fclose(file));
}

void expect_same_bits(const char *name, tdb_isa_level least, digest_of *digest, const void *subject)
{
    const tdb_isa_level best = tdb_isa_in_use;
    const uint64_t wanted = digest(subject);
    record(name, wanted);
    while (tdb_isa_in_use > least) {
        tdb_isa_in_use--;
        cr_expect_eq(digest(subject), wanted, "%s differs with %s", name, tdb_isa());
    }
    tdb_isa_in_use = best;
}
