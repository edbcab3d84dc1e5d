#include <stdint.h>

typedef int64_t key;
#define LAST_KEY INT64_MAX
#define INFINITY_BITS 0x7ff0000000000000
#define KERNELS tdb_key_kernels64

#include "ops/order/isa/keys.h"
