/* Whether two texts spell one unit. No value is ever converted by this, so it knows only other
 * names for a unit and other ways to write a product. Whatever else differs is another unit. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "dataset/dataset.h"

/* Symbols must match exactly, as "S" is not "s". Names may be in any case, and in the plural. */
static const struct {
    const char *symbols, *names;
} known[] = {
    {"K °K", "kelvin degK deg_K degreeK degree_K degreesK degrees_K degree_kelvin degrees_kelvin"},
    {"°C", "celsius degC deg_C degreeC degree_C degreesC degrees_C degree_celsius degrees_celsius"},
    {"", "degree_north degrees_north degree_N degrees_N degreeN degreesN"},
    {"", "degree_east degrees_east degree_E degrees_E degreeE degreesE"},
    {"°", "degree"},
    {"%", "percent"},
    {"mm", "millimeter millimetre"},
    {"cm", "centimeter centimetre"},
    {"m", "meter metre"},
    {"km", "kilometer kilometre"},
    {"g", "gram"},
    {"kg", "kilogram"},
    {"s", "second sec"},
    {"h", "hour hr"},
    {"d", "day"},
    {"Pa", "pascal"},
    {"hPa mbar", "hectopascal millibar"},
    {"N", "newton"},
    {"J", "joule"},
    {"W", "watt"},
    {"mol", "mole"},
};

typedef struct factor {
    const char *name;
    size_t length;
    long power;
} factor;

static bool is_listed(const char *list, const char *name, size_t length,
                      int (*compare)(const char *, const char *, size_t))
{
    for (size_t own; *(list += *list == ' '); list += own)
        if ((own = strcspn(list, " ")) == length && !compare(list, name, length))
            return true;
    return false;
}

static bool same_name(factor a, factor b)
{
    for (size_t row = 0; row < TDB_COUNT_OF(known); row++) {
        int found = 0;
        for (int i = 0; i < 2; i++) {
            const factor f = i ? b : a;
            const bool is_plural = tolower((unsigned char)f.name[f.length - 1]) == 's';
            found += is_listed(known[row].symbols, f.name, f.length, strncmp) ||
                     is_listed(known[row].names, f.name, f.length, strncasecmp) ||
                     is_listed(known[row].names, f.name, f.length - is_plural, strncasecmp);
        }
        if (found == 2)
            return true;
    }
    return a.length == b.length && !strncmp(a.name, b.name, a.length);
}

/* Take a name, its power and what follows. *divides is whether a '/' comes before it, and then
 * after it. False for anything else, and for "a/b c", which people read in two ways. */
static bool take_factor(const char **at, bool *divides, factor *f)
{
    *f = (factor){*at, strcspn(*at, " .*/^()+-0123456789"), 1};
    const char *rest = *at + f->length;
    const char *digits = rest + (*rest == '^' ? 1 : strncmp(rest, "**", 2) ? 0 : 2);
    if (isdigit((unsigned char)digits[*digits == '-'])) {
        char *end;
        f->power = strtol(digits, &end, 10);
        rest = end;
    }
    if (!f->length || f->power < -9 || f->power > 9)
        return false;
    const bool is_divisor = *divides;
    f->power = is_divisor ? -f->power : f->power;
    rest += strspn(rest, " ");
    *divides = *rest == '/';
    rest += *divides || *rest == '.' || *rest == '*';
    *at = rest + strspn(rest, " ");
    return **at ? *divides || !is_divisor : !*divides;
}

bool tdb_units_are_alike(const char *a, const char *b)
{
    bool divides[2] = {false, false};
    factor x, y;
    if (!strcmp(a, b))
        return true;
    while (*a && *b)
        if (!take_factor(&a, &divides[0], &x) || !take_factor(&b, &divides[1], &y) ||
            x.power != y.power || !same_name(x, y))
            return false;
    return !*a && !*b;
}
