/* The command line. An expression may start with a minus, unless that spells one of the options. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tool.h"

const option common_options[] = {
    {"--threads", NULL, "N", "threads to use (default: every core)"},
    {"--memory", NULL, "SIZE", "memory budget, such as 64M or 2G (default: 256M)"},
    {"--timeout", NULL, "SECONDS", "for another writer (default: none), or a silent server (15)"},
    {"--help", "-h", NULL, "show this help"},
    {NULL},
};

const char *option_value(const invocation *call, const char *name)
{
    for (int i = call->given_count; i--;)
        if (!strcmp(call->given[i].option->name, name))
            return call->given[i].value;
    return NULL;
}

tdb_status option_list(const invocation *call, const char *name, char **list)
{
    *list = NULL;
    for (int i = 0; i < call->given_count; i++) {
        char *before = *list;
        if (strcmp(call->given[i].option->name, name) != 0)
            continue;
        if (asprintf(list, "%s%s%s", before ? before : "", before ? "," : "",
                     call->given[i].value) < 0)
            *list = NULL;
        free(before);
        if (!*list)
            return out_of_memory();
    }
    return TDB_OK;
}

static const option *find_among(const option *options, const char *arg)
{
    size_t length = strcspn(arg, "=");
    for (const option *o = options; o && o->name; o++)
        if ((!strncmp(arg, o->name, length) && !o->name[length]) ||
            (o->letter && !strcmp(arg, o->letter)))
            return o;
    return NULL;
}

const option *find_option(const command *c, const char *arg)
{
    const option *own = find_among(c->options, arg);
    return own ? own : find_among(common_options, arg);
}

static tdb_status take_option(invocation *call, const option *o, char ***next, char **end)
{
    const char *equals = strchr(**next, '='), *value = equals ? equals + 1 : "";
    if (equals && !o->value)
        return tdb_fail(WRONG_USAGE, "%s takes no value", o->name);
    if (!equals && needs_value(o)) {
        if (++*next == end)
            return tdb_fail(WRONG_USAGE, "%s needs a value: %s %s", o->name, o->name, o->value);
        value = **next;
    }
    if (call->given_count == MOST_OPTIONS)
        return tdb_fail(WRONG_USAGE, "there are too many options; put commas between names");
    if (option_value(call, o->name) && !(o->value && strstr(o->value, ",...")))
        return tdb_fail(WRONG_USAGE, "%s is given twice", o->name);
    call->given[call->given_count].option = o;
    call->given[call->given_count++].value = value;
    return TDB_OK;
}

static bool parse_size(const char *text, size_t *size)
{
    static const char units[] = "kmgt";
    char *end;
    double value = strtod(text, &end);
    end += *end == ' ';
    const char *unit = *end ? strchr(units, *end | 0x20) : NULL;
    if (unit) {
        value *= (double)(1ULL << 10 * (unit - units + 1));
        end += 1 + ((end[1] | 0x20) == 'i');
    }
    *size = value >= 1 && value < 0x1p62 ? (size_t)value : 0;
    return *size && (!*end || !strcasecmp(end, "b"));
}

static tdb_status apply_common_options(invocation *call)
{
    const char *threads = option_value(call, "--threads"), *memory = option_value(call, "--memory");
    const char *timeout = option_value(call, "--timeout");
    char *end = "";
    long count = threads ? strtol(threads, &end, 10) : 0;
    if (threads && (*end || count < 1 || count > INT32_MAX))
        return tdb_fail(WRONG_USAGE, "--threads takes a whole number from 1 up, not '%s'", threads);
    call->options.threads = threads ? (int)count : call->options.threads;
    if (memory && !parse_size(memory, &call->options.memory))
        return tdb_fail(WRONG_USAGE, "--memory takes a size such as 64M or 2G, not '%s'", memory);
    if (memory && call->options.memory < 1 << 16 && !memory[strspn(memory, "0123456789.")])
        return tdb_fail(WRONG_USAGE, "--memory %s is only that many bytes; add a unit, as in %sM",
                        memory, memory);
    double seconds = timeout ? strtod(timeout, &end) : 0;
    if (timeout && (*end || end == timeout || !(seconds >= 0)))
        return tdb_fail(WRONG_USAGE, "--timeout takes a number of seconds, not '%s'", timeout);
    if (timeout)
        call->options.timeout = seconds == 0 ? -1 : seconds;
    return TDB_OK;
}

static tdb_status refuse_option(const command *c, const char *arg)
{
    char typed[64];
    const char *name = arg + strspn(arg, "-"), *best = NULL;
    snprintf(typed, sizeof typed, "--%.*s", (int)strcspn(name, "="), name);
    for (const option *o = c->options; o && o->name; o++)
        best = nearer(typed + 2, best, o->name + 2);
    for (const option *o = common_options; o->name; o++)
        best = nearer(typed + 2, best, o->name + 2);
    return best ? tdb_fail(WRONG_USAGE, "%s has no option %s; did you mean --%s?", c->name, arg,
                           best)
                : tdb_fail(WRONG_USAGE, "%s has no option %s; see tensordb %s --help", c->name, arg,
                           c->name);
}

static tdb_status refuse_count(const command *c, int count, char **args)
{
    bool few = count < 1 + c->least;
    for (int i = 0; !few && i < count; i++)
        if (*args[i] == '-' && isalpha((unsigned char)args[i][1]))
            return refuse_option(c, args[i]);
    const char *fault = !count ? "the store is missing"
                        : few  ? "an argument is missing; the first is the store"
                        : c->takes == CODE
                            ? "too many arguments; put all the code in one pair of 'quotes'"
                            : "too many arguments";
    int length = (int)strcspn(c->examples, "\n");
    return tdb_fail(WRONG_USAGE, "%s\nusage: tensordb %s STORE %s\ne.g. %.*s", fault, c->name,
                    c->arguments, length, c->examples);
}

tdb_status parse_arguments(invocation *call, int count, char **args)
{
    const command *c = call->command;
    int plain = 0;
    bool options_ended = false;
    for (char **next = args, **end = args + count; next < end; next++) {
        const option *o = find_option(c, *next);
        bool may_be_code = plain && c->takes == CODE && strncmp(*next, "--", 2) != 0;
        if (options_ended || (!o && (**next != '-' || !(*next)[1] || may_be_code)))
            args[plain++] = *next;
        else if (o)
            TRY(take_option(call, o, &next, end));
        else if (!(options_ended = !strcmp(*next, "--")))
            return refuse_option(c, *next);
    }
    if (plain < 1 + c->least || (c->most != ANY_NUMBER && plain > 1 + c->most))
        return refuse_count(c, plain, args);
    call->store = args[0];
    call->args = args + 1;
    call->count = plain - 1;
    return apply_common_options(call);
}

tdb_status parse_lengths(const char *name, const char *text, int *count, int64_t *lengths)
{
    const char *at = text + strspn(text, "([ ");
    for (*count = 0; *at || !*count; ++*count) {
        char *end;
        errno = 0;
        long long length = strtoll(at, &end, 10);
        if (errno || length < 1 || *count == TDB_MAX_RANK)
            return tdb_fail(WRONG_USAGE,
                            "%s takes a length for each axis, such as 8,64,64, not '%s'", name,
                            text);
        lengths[*count] = length;
        at = end + strspn(end, ",x )]");
    }
    return TDB_OK;
}
