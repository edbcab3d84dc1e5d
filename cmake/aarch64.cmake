# A toolchain file: build for aarch64 against CMAKE_SYSROOT, and run the tests under qemu.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)

# The oldest kind of processor, in 16 GiB of address space: qemu keeps a record of each page that is
# mapped, and a store would map terabytes.
find_program(TDB_QEMU qemu-aarch64-static REQUIRED)
set(CMAKE_CROSSCOMPILING_EMULATOR prlimit --as=17179869184 env QEMU_CPU=cortex-a53
                                  QEMU_LD_PREFIX=${CMAKE_SYSROOT} ${TDB_QEMU})
