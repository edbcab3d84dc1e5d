/* Criterion runs each test by executing this program again, which under qemu needs qemu again. */
#include <unistd.h>

#ifdef TDB_QEMU
#include <sys/syscall.h>

__attribute__((visibility("default"))) int execve(const char *path, char *const arguments[],
                                                  char *const environment[])
{
    (void)arguments; /* a test learns its name through the environment */
    return (int)syscall(SYS_execve, TDB_QEMU, (const char *[]){TDB_QEMU, path, NULL}, environment);
}
#endif
