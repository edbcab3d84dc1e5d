#include "net/location.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "net/curl.h"

enum { DEFAULT_TIMEOUT = 15, FIRST_CURL_TO_SIGN_FOR_S3 = 0x075700 };

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

static const char *after_scheme(const char *url, const char *scheme)
{
    return strncasecmp(url, scheme, strlen(scheme)) ? NULL : url + strlen(scheme);
}

static const char *after_http(const char *url)
{
    const char *rest = after_scheme(url, "https://");
    return rest ? rest : after_scheme(url, "http://");
}

bool tdb_is_url(const char *path)
{
    const size_t scheme = path ? strspn(path, HOST_CHARACTERS "+") : 0;
    return scheme && !strncmp(path + scheme, "://", 3);
}

void tdb_text_escape_url(tdb_text *text, const char *chars, size_t size)
{
    char *escaped = size ? tdb_libcurl.curl_easy_escape(NULL, chars, (int)size) : NULL;
    if (escaped)
        tdb_text_collect(text, escaped);
    text->failed |= size && !escaped;
    tdb_libcurl.curl_free(escaped);
}

static bool is_region(const char *name)
{
    return *name && !name[strspn(name, HOST_CHARACTERS)];
}

static bool has_password(const char *authority)
{
    return authority[strcspn(authority, "@/?#")] == '@';
}

/* A bucket with a dot in its name would not match AWS's certificate as a host. */
static tdb_status find_s3_url(tdb_location *location)
{
    const tdb_aws *aws = &location->aws;
    const char *path = location->in_s3;
    const int bucket = (int)strcspn(path, "/");
    tdb_text url = {0};
    if (aws->endpoint) {
        const size_t length = strlen(aws->endpoint);
        tdb_text_add(&url, aws->endpoint, length - (aws->endpoint[length - 1] == '/'));
    } else {
        const bool in_host = !memchr(path, '.', (size_t)bucket);
        tdb_text_format(&url, "https://%.*s%ss3.%s.amazonaws.com%s", in_host ? bucket : 0, path,
                        in_host ? "." : "", aws->region,
                        strncmp(aws->region, "cn-", 3) ? "" : ".cn");
        path += in_host ? bucket + 1 : 0;
    }
    do {
        const size_t step = strcspn(path, "/");
        tdb_text_collect(&url, "/");
        tdb_text_escape_url(&url, path, step);
        path += step;
    } while (*path++);
    location->url =
        url.failed ? NULL : tdb_arena_text(&location->arena, url.chars.items, url.chars.count);
    tdb_text_free(&url);
    return location->url ? TDB_OK : TDB_ENOMEM;
}

/* libcurl would resolve those, and so ask for another object. It signs no path that keeps them. */
static bool has_dots_as_step(const char *path)
{
    for (const char *step = path; (step = strstr(step, "/.")); step++)
        if (strchr("/", step[2 + (step[2] == '.')]))
            return true;
    return false;
}

static tdb_status parse_s3(const char *path, tdb_location *location)
{
    tdb_aws *aws = &location->aws;
    const size_t bucket = strspn(path, HOST_CHARACTERS ".");
    if (!bucket || path[bucket] != '/' || !path[bucket + 1] || path[strlen(path) - 1] == '/')
        return TDB_FAIL(TDB_EINVAL, "%s names no object; write s3://BUCKET/KEY", location->name);
    if (has_dots_as_step(path))
        return TDB_FAIL(TDB_EINVAL, "%s has . or .. as a part of its key", location->name);
    location->in_s3 = path;
    TDB_TRY(tdb_aws_read(&location->arena, aws));
    aws->region = aws->region ? aws->region : "us-east-1";
    if (!is_region(aws->region))
        return TDB_FAIL(TDB_EINVAL, "'%s' is not the name of an AWS region", aws->region);
    if (aws->endpoint && (!after_http(aws->endpoint) || has_password(after_http(aws->endpoint))))
        return TDB_FAIL(TDB_EINVAL, "the AWS endpoint must be http://HOST or https://HOST");
    if (aws->key &&
        tdb_libcurl.curl_version_info(CURLVERSION_NOW)->version_num < FIRST_CURL_TO_SIGN_FOR_S3)
        return TDB_FAIL(TDB_ENOTFOUND, "signing for S3 needs libcurl 7.87 or later");
    location->trusted = aws->certificates ? aws->certificates : location->trusted;
    return find_s3_url(location);
}

tdb_status tdb_location_parse(const char *url, double timeout, tdb_location *location)
{
    *location = (tdb_location){.timeout = timeout > 0 ? timeout : DEFAULT_TIMEOUT};
    if (has_password(strstr(url, "://") + 3))
        return TDB_FAIL(TDB_EINVAL, "a URL cannot hold a user or password; for S3, set "
                                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    tdb_arena *arena = &location->arena;
    const bool is_s3 = after_scheme(url, "s3://");
    const char *trusted = getenv("SSL_CERT_FILE");
    if (!(location->url = tdb_arena_text(arena, url, strlen(url))) ||
        !(location->name = tdb_arena_text(arena, url, strcspn(url, is_s3 ? "" : "?#"))) ||
        (trusted && *trusted &&
         !(location->trusted = tdb_arena_text(arena, trusted, strlen(trusted)))))
        return TDB_ENOMEM;
    if (!is_s3 && !after_http(url))
        return TDB_FAIL(TDB_EINVAL, "%s: a URL must start with http://, https:// or s3://",
                        location->name);
    TDB_TRY(tdb_libcurl_load());
    if (!location->trusted)
        location->trusted = tdb_system_certificates();
    return is_s3 ? parse_s3(after_scheme(location->url, "s3://"), location) : TDB_OK;
}

void tdb_location_free(tdb_location *location)
{
    tdb_arena_free(&location->arena);
}

bool tdb_location_move(tdb_location *location, const char *region)
{
    if (!location->in_s3 || !is_region(region) || !strcmp(region, location->aws.region))
        return false;
    location->aws.region = tdb_arena_text(&location->arena, region, strlen(region));
    return location->aws.region && !find_s3_url(location);
}
