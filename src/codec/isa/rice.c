/* Segments of 16-bit lanes in Rice codes, which take about a bit less for each lane than packing
 * to the width of a group's largest. The low bits of the residuals are packed as usual. What is
 * above them is in unary, in a stream of its own, which a table decodes a byte at a time.
 *
 * A lane is predicted as the one to its left plus a slope, which follows the differences in the
 * rows above. A hole takes the value that is predicted for it, so it costs no bits, and the lanes
 * around it are predicted as well as any. */
#include "codec/isa/widths.h"

#define BITS 16
#include "codec/isa/vector.h"

typedef NAME(vector) V;
typedef NAME(signed_vector) Signed;

enum {
    HOLE = UINT16_MAX,
    BATCH = TDB_STRIDE, /* residuals that share a number of low bits */
    VECTORS = BATCH / STEP,
    BATCHES = TDB_SEGMENT / BATCH,
    MOST_ZEROS = 2 * BATCH, /* in the unary codes of a batch */
    UNARY_BYTES = BATCHES * (MOST_ZEROS + BATCH) / 8,
    LONG_RUN = UINT8_MAX,
    ROOM = TDB_SEGMENT + 2 * BATCH
};

/* A slope moves by 2^-inertia of each residual: 0 is left + above - diagonal, and more averages the
 * noise out. The last value means no slope at all. */
enum { NO_SLOPE = 4 };

static size_t batches_in(size_t count)
{
    return (count + BATCH - 1) / BATCH;
}

/* How many lanes have no slope. */
static size_t head_of(unsigned inertia, size_t lag)
{
    return inertia == NO_SLOPE ? TDB_SEGMENT : HEAD(lag);
}

#include "codec/isa/rice_pack.h"
#include "codec/isa/rice_unpack.h"

const tdb_segment_kernels TDB_ISA_NAME(tdb_rice) = {pack, unpack};
