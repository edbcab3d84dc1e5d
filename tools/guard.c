/* The last line of defence. The library checks what it reads, but LMDB follows a few pointers
 * before they can be checked, and a mapped file may be cut short or fail while in use. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tool.h"

static char last_words[1024];

static void on_crash(int number)
{
    static atomic_flag speaking = ATOMIC_FLAG_INIT;
    (void)number;
    while (atomic_flag_test_and_set(&speaking))
        pause();
    ssize_t written = write(STDERR_FILENO, last_words, strlen(last_words));
    (void)written;
    _exit(EXIT_FAILURE);
}

void guard_against_damage(const char *store)
{
    FILE *out = fmemopen(last_words, sizeof last_words - 1, "w");
    if (!out)
        return;
    fputs("tensordb: cannot go on: ", out);
    put_safely(out, store);
    fputs(" seems to be damaged or cut short. If `tensordb verify` finds nothing, an input file "
          "changed while in use, or this is a bug in tensordb.\n",
          out);
    fclose(out);

    struct sigaction action = {.sa_handler = on_crash};
    sigfillset(&action.sa_mask);
    sigaction(SIGBUS, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGFPE, &action, NULL);
#ifndef __SANITIZE_ADDRESS__ /* whose findings must not pass for damage */
    sigaction(SIGABRT, &action, NULL);
#endif
    signal(SIGXFSZ, SIG_IGN); /* past a file size limit, let the write fail */
}
