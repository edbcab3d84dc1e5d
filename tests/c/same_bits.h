/* Comparing the instruction sets of one processor, and those of two architectures. */
#pragma once

#include "kernel/isa.h"
#include "support.h"

typedef uint64_t digest_of(const void *subject);

/* `digest` must give the same on each instruction set that this processor has, from `least` up. It
 * is also added under `name` to the file that TENSORDB_DIGESTS names, for ./dev aarch64. */
void expect_same_bits(const char *name, tdb_isa_level least, digest_of *digest,
                      const void *subject);
