/* Long work: its progress bar, and the signals that stop it. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tool.h"

#define QUIET_SECONDS 0.3 /* work that ends sooner shows nothing */
enum { BAR_WIDTH = 24 };

static volatile sig_atomic_t caught;

/* The stage that was last reported, and when and how far on it was first seen. */
static struct {
    tdb_progress last;
    uint64_t done_at_start;
    double start, work_start;
    bool drawn, told_of_wait;
} meter;

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static words time_words(double seconds)
{
    words out;
    if (seconds < 100)
        snprintf(out.text, sizeof out.text, "%.0f s", seconds + 0.5);
    else if (seconds < 6000)
        snprintf(out.text, sizeof out.text, "%.0f min", seconds / 60);
    else
        snprintf(out.text, sizeof out.text, "%.1f h", seconds / 3600);
    return out;
}

static void draw(const tdb_progress *p, double elapsed)
{
    char *line = NULL, bar[BAR_WIDTH + 1] = "";
    size_t length;
    FILE *text = open_memstream(&line, &length);
    if (!text)
        return;
    fputs(p->stage, text);
    if (p->total) {
        double fraction = p->done < p->total ? (double)p->done / (double)p->total : 1;
        memset(bar, '#', (size_t)(fraction * BAR_WIDTH));
        fprintf(text, " [%-*s] %3d%%", BAR_WIDTH, bar, (int)(100 * fraction));
    } else if (p->done) {
        fprintf(text, "  %s", size_words((double)p->done).text);
    }
    double rate = elapsed > 0 ? (double)(p->done - meter.done_at_start) / elapsed : 0;
    if (rate > 0)
        fprintf(text, "  %s/s", size_words(rate).text);
    if (rate > 0 && p->total > p->done)
        fprintf(text, "  %s left", time_words((double)(p->total - p->done) / rate).text);
    fclose(text);

    int columns, rows;
    screen_size(stderr, &columns, &rows);
    fprintf(stderr, "\r%.*s\033[K\r", columns - 1, line ? line : "");
    fflush(stderr);
    meter.drawn = true;
    free(line);
}

/* Not from a background job, nor over a result that is being printed. */
static bool may_draw(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return is_screen(stderr) && (foreground < 0 || foreground == getpgrp()) &&
           !(in_mid_line() && is_screen(stdout));
}

static bool on_progress(void *unused, const tdb_progress *p)
{
    (void)unused;
    double now = seconds_now();
    if (meter.work_start == 0)
        meter.work_start = now;
    if (p->stage != meter.last.stage || p->done < meter.last.done) {
        meter.start = now;
        meter.done_at_start = p->done;
    }
    meter.last = *p;
    if (now - meter.work_start < QUIET_SECONDS)
        return !caught;
    if (!p->waiting) {
        if (may_draw())
            draw(p, now - meter.start);
    } else if (!meter.told_of_wait) {
        note("%s; --timeout SECONDS limits the wait", p->stage);
        meter.told_of_wait = true;
    }
    return !caught;
}

void clear_progress(void)
{
    if (!meter.drawn)
        return;
    fputs("\r\033[K", stderr);
    fflush(stderr);
    meter.drawn = false;
}

static void on_signal(int number)
{
    caught = number;
}

/* Nothing that is unfinished has been committed, so leaving at once is safe. */
static void on_bus_error(int number)
{
    static const char message[] =
        "tensordb: a file was cut short while in use, or could not be read\n";
    (void)number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

/* The first signal rolls back in good order. A second one kills, which is just as safe. */
void watch_signals(tdb_options *options)
{
    static const int stopping[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction stop = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND}, before;
    for (size_t i = 0; i < sizeof stopping / sizeof *stopping; i++)
        if (!sigaction(stopping[i], NULL, &before) && before.sa_handler != SIG_IGN) /* nohup */
            sigaction(stopping[i], &stop, NULL);
    signal(SIGPIPE, SIG_DFL); /* a reader that has seen enough ends the command quietly */
    signal(SIGXFSZ, SIG_IGN); /* past a file size limit, let the write fail */
    signal(SIGBUS, on_bus_error);
    clear_progress();
    memset(&meter, 0, sizeof meter);
    options->progress = on_progress;
}

void forget_signal(void)
{
    caught = 0;
}

int caught_signal(void)
{
    return caught;
}

tdb_status check_interrupt(void)
{
    return caught ? tdb_fail(TDB_ECANCELED, "canceled") : TDB_OK;
}
