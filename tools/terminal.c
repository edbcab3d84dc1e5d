/* What the user sees, and signals. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tool.h"

static volatile sig_atomic_t interrupted;

void put_safely(FILE *out, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if ((*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f)
            fprintf(out, "\\u%04x", *c);
        else if (*c == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
            fprintf(out, "\\u%04x", *++c);
        else
            putc_unlocked(*c, out);
}

bool print_result(void *unused, const char *text)
{
    (void)unused;
    put_safely(stdout, text);
    return !ferror(stdout) && !interrupted;
}

static void on_signal(int number)
{
    interrupted = number;
}

static bool on_progress(void *unused, const tdb_progress *progress)
{
    (void)unused, (void)progress;
    return !interrupted;
}

/* The first signal rolls back in good order. A second one kills, which is just as safe. */
void watch_signals(tdb_options *options)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    options->progress = on_progress;
}

tdb_status check_interrupt(void)
{
    return interrupted ? tdb_fail(TDB_ECANCELED, "canceled") : TDB_OK;
}

int report(tdb_status status)
{
    if (fflush(stdout) || ferror(stdout))
        status = tdb_fail(TDB_EIO, "cannot write standard output: %s", strerror(errno));
    if (!status)
        return EXIT_SUCCESS;
    fputs("tensordb: ", stderr);
    put_safely(stderr, interrupted ? "interrupted; nothing was changed" : tdb_errmsg());
    fputs("\n", stderr);
    return status == WRONG_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}

words shape_words(int rank, const int64_t *shape)
{
    words out = {"("};
    size_t used = 1;
    for (int axis = 0; axis < rank; axis++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
    snprintf(out.text + used, sizeof out.text - used, rank == 1 ? ",)" : ")");
    return out;
}

words size_words(double bytes)
{
    const char *unit = " kMGTPE";
    for (; bytes >= 999.5 && unit[1]; unit++)
        bytes /= 1000;
    words out;
    snprintf(out.text, sizeof out.text, "%.3g %.*sB", bytes, *unit != ' ', unit);
    return out;
}
