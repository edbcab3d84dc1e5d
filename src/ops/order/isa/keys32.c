#include <stdint.h>

typedef int32_t key;
#define LAST_KEY INT32_MAX
#define INFINITY_BITS 0x7f800000
#define KERNELS tdb_key_kernels32

#include "ops/order/isa/keys.h"
