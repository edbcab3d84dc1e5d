/* Files in an isa/ folder are compiled once per instruction set, with TDB_ISA naming it. On aarch64
 * there is one build, the portable one, since every such processor has NEON. */
#pragma once

#include <stdbool.h>

/* For a function whose constant arguments make a different loop of it at each call. */
#define TDB_INLINE static inline __attribute__((always_inline))

#define TDB_PASTE_(a, b) a##_##b
#define TDB_PASTE(a, b) TDB_PASTE_(a, b)

/* The name under which such a file defines `name`. */
#define TDB_ISA_NAME(name) TDB_PASTE(name, TDB_ISA)

/* A processor that has one has those before it. */
typedef enum tdb_isa_level { TDB_PORTABLE, TDB_AVX2, TDB_AVX512 } tdb_isa_level;
extern tdb_isa_level tdb_isa_in_use;

/* Declare every build of `name`. WIDE is for the files that cmake/library.cmake builds for AVX-512
 * too. */
#ifdef __x86_64__
#define TDB_ISA_DECLARE(type, name) TDB_ISA_BUILDS(type, name, avx2, avx2)
#define TDB_ISA_DECLARE_WIDE(type, name) TDB_ISA_BUILDS(type, name, avx2, avx512)
#else
#define TDB_ISA_DECLARE(type, name) TDB_ISA_BUILDS(type, name, portable, portable)
#define TDB_ISA_DECLARE_WIDE TDB_ISA_DECLARE
#endif

/* The build for this machine. */
#define TDB_ISA_PICK(name) (name##_picked())

#define TDB_ISA_BUILDS(type, name, for_avx2, for_avx512)                     \
    extern type name##_portable, name##_##for_avx2, name##_##for_avx512;     \
    static inline type *name##_picked(void)                                  \
    {                                                                        \
        static type *const builds[] = {&name##_portable, &name##_##for_avx2, \
                                       &name##_##for_avx512};                \
        return builds[tdb_isa_in_use];                                       \
    }                                                                        \
    extern type name##_portable
