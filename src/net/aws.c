/* The settings that AWS's own tools read: variables first, then the two files of a profile. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "net/location.h"

/* `group` is the key that an indented line stands under, such as s3, or else empty. */
typedef struct setting {
    const char *section, *group, *key, *value;
} setting;

typedef struct settings {
    tdb_arena *arena;
    TDB_LIST(setting) list;
} settings;

static char *trim(char *text)
{
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

/* `last` is the setting of the line before. A section's heading is a setting without a key. */
static bool add_line(settings *s, char *line, setting *last)
{
    const bool indented = *line == ' ' || *line == '\t';
    line = trim(line);
    const bool is_heading = *line == '[';
    char *end = strchr(line, is_heading ? ']' : '=');
    if (!end || *line == '#' || *line == ';')
        return true;
    *end = '\0';
    if (is_heading) {
        *last = (setting){trim(line + 1), "", "", ""};
    } else {
        const char *group = !indented ? "" : *last->group || *last->value ? last->group : last->key;
        *last = (setting){last->section, group, trim(line), trim(end + 1)};
    }
    return TDB_LIST_PUSH(&s->list, *last);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static tdb_status read_file(settings *s, const char *named_by, const char *usual)
{
    const char *name = variable(named_by) ? variable(named_by) : usual, *home = variable("HOME");
    char path[PATH_MAX], *line = NULL;
    snprintf(path, sizeof path, "%s%s", *name == '~' && home ? home : "", name + (*name == '~'));
    if (access(path, F_OK)) /* also where HOME is another user's, as it may be in a container */
        return TDB_OK;
    FILE *file = fopen(path, "re");
    if (!file)
        return tdb_fail_errno(errno, "cannot read %s", path);
    setting last = {"", "", "", ""};
    size_t room = 0;
    bool fits = true;
    for (ssize_t length; fits && (length = getline(&line, &room, file)) > 0;) {
        char *kept = tdb_arena_text(s->arena, line, (size_t)length);
        fits = kept && add_line(s, kept, &last);
    }
    free(line);
    fclose(file);
    return fits ? TDB_OK : TDB_ENOMEM;
}

/* The heading is [kind name] in the file of settings, and [name] in that of credentials. */
static const setting *find(const settings *s, const char *kind, const char *name, const char *group,
                           const char *key)
{
    for (size_t i = 0; name && i < s->list.count; i++) {
        const setting *item = &s->list.items[i];
        const char *section = item->section;
        const size_t length = strlen(kind);
        if (!strncmp(section, kind, length) && section[length] == ' ')
            section += length + strspn(section + length, " ");
        if (!strcmp(section, name) && !strcmp(item->group, group) && !strcasecmp(item->key, key))
            return item;
    }
    return NULL;
}

static const char *value_of(const setting *item)
{
    return item && *item->value ? item->value : NULL;
}

static const char *first_of(size_t count, const char *const *values)
{
    while (--count && !*values)
        values++;
    return *values;
}

#define FIRST_OF(...) \
    first_of(TDB_COUNT_OF(((const char *[]){__VA_ARGS__})), (const char *[]){__VA_ARGS__})

static const char *of_profile(const settings *s, const char *profile, const char *key)
{
    return value_of(find(s, "profile", profile, "", key));
}

static tdb_status choose(const settings *s, tdb_aws *aws)
{
    const char *named = FIRST_OF(variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"));
    const char *profile = named ? named : "default";
    if (named && !find(s, "profile", named, "", ""))
        return TDB_FAIL(TDB_ENOTFOUND, "the AWS files have no profile '%s'", named);
    *aws = (tdb_aws){variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                     variable("AWS_SESSION_TOKEN")};
    if (!aws->key && !aws->secret)
        *aws = (tdb_aws){of_profile(s, profile, "aws_access_key_id"),
                         of_profile(s, profile, "aws_secret_access_key"),
                         of_profile(s, profile, "aws_session_token")};
    if (!aws->key != !aws->secret)
        return TDB_FAIL(TDB_EINVAL, "the AWS credentials lack the %s",
                        aws->key ? "secret access key" : "access key id");
    aws->region = FIRST_OF(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"),
                           of_profile(s, profile, "region"));
    aws->certificates = FIRST_OF(variable("AWS_CA_BUNDLE"), of_profile(s, profile, "ca_bundle"));
    const char *services = of_profile(s, profile, "services");
    aws->endpoint = FIRST_OF(variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"),
                             value_of(find(s, "services", services, "s3", "endpoint_url")),
                             value_of(find(s, "profile", profile, "s3", "endpoint_url")),
                             of_profile(s, profile, "endpoint_url"));
    return TDB_OK;
}

/* The environment may change while a store is open. A line break would start another header. */
static tdb_status keep(tdb_arena *arena, const char **value)
{
    if (*value && strpbrk(*value, "\r\n"))
        return TDB_FAIL(TDB_EINVAL, "one of the AWS variables has a line break in it");
    return !*value || (*value = tdb_arena_text(arena, *value, strlen(*value))) ? TDB_OK
                                                                               : TDB_ENOMEM;
}

tdb_status tdb_aws_read(tdb_arena *arena, tdb_aws *aws)
{
    settings s = {arena};
    tdb_status status = read_file(&s, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
    if (!status && !(status = read_file(&s, "AWS_CONFIG_FILE", "~/.aws/config")))
        status = choose(&s, aws);
    tdb_free(s.list.items);
    const char **values[] = {&aws->key,    &aws->secret,   &aws->token,
                             &aws->region, &aws->endpoint, &aws->certificates};
    for (size_t i = 0; i < TDB_COUNT_OF(values) && !status; i++)
        status = keep(arena, values[i]);
    return status;
}
