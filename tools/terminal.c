/* What the user sees. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tool.h"

static bool mid_line;

void put_safely(FILE *out, const char *text)
{
    clear_progress();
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
    mid_line = *text ? text[strlen(text) - 1] != '\n' : mid_line;
    return !ferror(stdout) && !caught_signal();
}

bool in_mid_line(void)
{
    return mid_line;
}

static void say(const char *colour, const char *text)
{
    if (mid_line && is_screen(stdout))
        print_result(NULL, "\n");
    fflush(stdout);
    clear_progress();
    fprintf(stderr, has_colour(stderr) ? "\033[%smtensordb:\033[0m " : "tensordb: ", colour);
    put_safely(stderr, text);
    fputc('\n', stderr);
}

void note(const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    say("1", text);
}

/* The library names the cause; where to look next is the tool's to say. */
static const char *advice_on(tdb_detail detail)
{
    switch (detail) {
    case TDB_DETAIL_NO_TENSOR: return "The ls command lists the tensors.";
    case TDB_DETAIL_NO_SNAPSHOT: return "The snapshot command, given no name, lists them.";
    case TDB_DETAIL_NO_FUNCTION: return "In the shell, help functions lists them.";
    case TDB_DETAIL_NO_OPERATOR:
        return "Write it as in Python with NumPy, such as mean(a[0, :5], axis=0).";
    default: return NULL;
    }
}

void complain(void)
{
    const char *advice = advice_on(tdb_errdetail());
    say("1;31", tdb_errmsg());
    if (advice)
        fprintf(stderr, "%s\n", advice);
}

int report(tdb_status status)
{
    clear_progress();
    if ((fflush(stdout) || ferror(stdout)) && !caught_signal())
        status = tdb_fail(TDB_EIO, "cannot write standard output: %s", strerror(errno));
    if (status && caught_signal()) {
        note("interrupted; the unfinished work was rolled back");
        signal(caught_signal(), SIG_DFL);
        raise(caught_signal()); /* so that a loop in the calling shell stops too */
    }
    if (!status)
        return EXIT_SUCCESS;
    complain();
    return status == WRONG_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}

bool is_screen(FILE *stream)
{
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && !strcmp(kind, "dumb"));
}

bool has_colour(FILE *stream)
{
    const char *refusal = getenv("NO_COLOR");
    return is_screen(stream) && !(refusal && *refusal);
}

void screen_size(FILE *stream, int *columns, int *rows)
{
    struct winsize size = {0};
    ioctl(fileno(stream), TIOCGWINSZ, &size);
    *columns = size.ws_col ? size.ws_col : 80;
    *rows = size.ws_row ? size.ws_row : 24;
}

int count_letters(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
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

words path_words(const char *path)
{
    words out;
    snprintf(out.text, sizeof out.text, "%.*s", (int)strcspn(path, tdb_is_url(path) ? "?" : ""),
             path);
    return out;
}
