/* Builds the templates of this folder for each lane size. */
#include <math.h>

#include "base/shape.h"
#include "codec/isa/widths.h"

#define BITS 8
#include "codec/isa/segment.h"
#undef BITS
#define BITS 16
#include "codec/isa/segment.h"
#undef BITS
#define BITS 32
#include "codec/isa/segment.h"
#undef BITS
#define BITS 64
#include "codec/isa/segment.h"

#define KERNELS(bits)                                                                         \
    {                                                                                         \
        cost_##bits, {pack_##bits, unpack_##bits}, find_nan_##bits, split_##bits, join_##bits \
    }
tdb_lane_table TDB_ISA_NAME(tdb_lanes) = {KERNELS(8), KERNELS(16), KERNELS(32), KERNELS(64)};
