/* Help and the manual page, both from the table of commands. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "tool.h"

enum { WIDTH = 80, OPTION_WIDTH = 22 };

static const char purpose[] = "dense and sparse tensors in one file, under transactions";

static const char first_steps[] = "  tensordb import x.tdb data.npy --as a\n"
                                  "  tensordb query x.tdb 'mean(a, axis=0)'\n"
                                  "  tensordb shell x.tdb\n";

/* Each line of `text` is a paragraph. The first starts at column `indent`, as the rest will. */
static void put_wrapped(const char *text, int indent)
{
    for (int column = indent; *text;) {
        int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length >= WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        if (*text && *text++ == '\n')
            column = printf("\n\n%*s", indent, "") - 2;
    }
    putchar('\n');
}

static words option_words(const option *o)
{
    words out;
    snprintf(out.text, sizeof out.text, "%s%s%s%s%s", o->letter ? o->letter : "",
             o->letter ? ", " : "", o->name, o->value && *o->value != '[' ? " " : "",
             o->value ? o->value : "");
    return out;
}

static void list_options(const option *options)
{
    for (const option *o = options; o && o->name; o++) {
        printf("  %-*s ", OPTION_WIDTH - 3, option_words(o).text);
        put_wrapped(o->help, OPTION_WIDTH);
    }
}

void show_overview(FILE *out)
{
    fprintf(out, "tensordb: %s.\n\nusage: tensordb COMMAND STORE ...\n\n", purpose);
    for (const command *const *c = commands; *c; c++)
        fprintf(out, "  %-9s %s\n", (*c)->name, (*c)->summary);
    fprintf(out, "\nTry:\n%s  tensordb query --help\n", first_steps);
}

void show_help(const command *c)
{
    printf("usage: tensordb %s STORE%s%s\n\n%s.\n\n", c->name, *c->arguments ? " " : "",
           c->arguments, c->summary);
    if (c->details) {
        put_wrapped(c->details, 0);
        putchar('\n');
    }
    list_options(c->options);
    list_options(common_options);
    printf("\nExamples:\n%s", c->examples);
}

/* `newline` stands for each one in the text. */
static void put_roff(const char *before, const char *text, const char *newline)
{
    static const char special[] = "\\-'`^~";
    static const char *const spelled[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(ha", "\\(ti"};
    printf("%s\\&", before);
    for (const char *at; *text; text++)
        if (*text == '\n')
            printf("%s\\&", newline);
        else if ((at = strchr(special, *text)))
            fputs(spelled[at - special], stdout);
        else
            putchar(*text);
    putchar('\n');
}

static void describe_options(const option *options)
{
    for (const option *o = options; o && o->name; o++) {
        put_roff(".TP\n.B ", option_words(o).text, "");
        put_roff("", o->help, "");
    }
}

static void describe_examples(const char *examples)
{
    put_roff(".PP\n.EX\n", examples, "\n");
    puts(".EE");
}

void show_manual(void)
{
    printf(".TH TENSORDB 1 \"\" \"tensordb %s\"\n.nh\n.ad l\n.SH NAME\ntensordb \\- %s\n",
           tdb_version(), purpose);
    puts(".SH SYNOPSIS\n.B tensordb\n.I COMMAND STORE\n[\\fIARGUMENT\\fP...] [\\fIOPTION\\fP...]\n"
         ".SH DESCRIPTION\nA store is one file of compressed tensors, and a lock file beside it.\n"
         "Each command is one transaction; Ctrl-C rolls it back.\n"
         "Only import, exec and shell create a store.\n"
         "Results go to standard output, and all else to standard error.\n"
         "As a file, \\- is standard input or output.");
    describe_examples(first_steps);
    puts(".SH COMMANDS");
    for (const command *const *c = commands; *c; c++) {
        printf(".SS %s STORE ", (*c)->name);
        put_roff("", (*c)->arguments, "");
        put_roff("", (*c)->summary, "");
        if ((*c)->details)
            put_roff(".PP\n", (*c)->details, "\n.PP\n");
        describe_options((*c)->options);
        describe_examples((*c)->examples);
    }
    puts(".SH OPTIONS\nEvery command takes these.");
    describe_options(common_options);
    puts(
        ".SH ENVIRONMENT\n"
        ".TP\n.B NO_COLOR\nUnless empty, turns colour off.\n"
        ".TP\n.B TENSORDB_HISTORY\nThe shell's history file, in place of \\(ti/.tensordb_history.\n"
        ".SH EXIT STATUS\n0 for success, 1 for a failure, 2 for wrong usage.");
}

/* What is left of the longer word once the start and the end that both share are taken off. */
static size_t difference(const char *a, const char *b)
{
    for (; *a && tolower((unsigned char)*a) == *b; a++)
        b++;
    size_t m = strlen(a), n = strlen(b);
    for (; m && n && tolower((unsigned char)a[m - 1]) == b[n - 1]; m--)
        n--;
    return m > n ? m : n;
}

const char *nearer(const char *typed, const char *best, const char *candidate)
{
    size_t length = strlen(typed), apart = difference(typed, candidate);
    bool shortened = length && !strncasecmp(typed, candidate, length);
    bool near = shortened || (apart <= 2 && 2 * apart <= length);
    return near && (!best || apart < difference(typed, best)) ? candidate : best;
}
