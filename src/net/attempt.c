#include "net/attempt.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/shape.h"

enum { RECEIVE_BUFFER = 64 << 10, MOST_REDIRECTS = 8, BRIEF_TIMEOUT = 2 };
enum { OK = 200, PARTIAL = 206, REDIRECTED = 300 };

/* ---- The reply ---- */

static void copy_header(const char *line, const char *name, char *value, size_t room)
{
    if (strncasecmp(line, name, strlen(name)) != 0)
        return;
    line += strlen(name);
    line += strspn(line, " \t");
    snprintf(value, room, "%.*s", (int)strcspn(line, "\r\n"), line);
}

/* "bytes FIRST-LAST/TOTAL". Some servers send it with 200 rather than 206. */
static void parse_range(const char *text, tdb_response *r)
{
    const char *slash = strchr(text, '/');
    const bool is_range = slash && !strncasecmp(text, "bytes ", 6);
    r->first = is_range ? strtoll(text + 6, NULL, 10) : -1;
    r->total = is_range ? strtoll(slash + 1, NULL, 10) : -1;
}

static size_t on_header(char *chars, size_t one, size_t size, void *context)
{
    tdb_response *r = &((tdb_attempt *)context)->response;
    char line[512], range[80] = "";
    snprintf(line, sizeof line, "%.*s", (int)(one * size), chars);
    if (!strncmp(line, "HTTP/", 5)) /* a redirect has headers too */
        *r = (tdb_response){strtol(line + strcspn(line, " "), NULL, 10), -1, -1};
    copy_header(line, "etag:", r->etag, sizeof r->etag);
    copy_header(line, "last-modified:", r->modified, sizeof r->modified);
    copy_header(line, "x-amz-bucket-region:", r->region, sizeof r->region);
    copy_header(line, "x-amz-meta-tensordb-upload:", r->upload, sizeof r->upload);
    copy_header(line, "content-range:", range, sizeof range);
    if (*range)
        parse_range(range, r);
    return size;
}

/* A server that ignores ranges will do for an object that lies within the first. */
static tdb_status check_range(tdb_attempt *a)
{
    const tdb_extent range = a->transfer->range;
    const int64_t first = range.offset + a->from;
    tdb_response *r = &a->response;
    if (r->code == OK && r->first < 0) {
        curl_off_t length = -1;
        tdb_libcurl.curl_easy_getinfo(a->handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
        if (first || length < 0 || length > range.size)
            return TDB_FAIL(TDB_EIO, "the server ignores Range requests; download the file, or "
                                     "use a server that honours them");
        r->first = 0;
        r->total = length;
    }
    return r->first == first && r->total > first
               ? TDB_OK
               : TDB_FAIL(TDB_EIO, "the server sent other bytes than those that were asked for");
}

static int64_t bytes_wanted(const tdb_attempt *a)
{
    const tdb_extent range = a->transfer->range;
    return a->response.total < 0 ? range.size
                                 : tdb_min(range.size, a->response.total - range.offset);
}

/* Takes less than `size`, which ends the request, if the server sends more than was asked. */
static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    tdb_attempt *a = context;
    tdb_transfer *t = a->transfer;
    tdb_response *r = &a->response;
    if (!t->take || r->code >= REDIRECTED) {
        const size_t used = strlen(r->text);
        snprintf(r->text + used, sizeof r->text - used, "%.*s", (int)(one * size), bytes);
        return size;
    }
    tdb_status status = t->arrived == a->from ? check_range(a) : TDB_OK;
    const int64_t taken = tdb_min((int64_t)size, bytes_wanted(a) - t->arrived);
    if (status || (status = t->take(t, r, (tdb_bytes){(uint8_t *)bytes, (size_t)taken}))) {
        tdb_error_save(&a->refusal, status);
        return 0;
    }
    t->arrived += taken;
    return (size_t)taken;
}

static double timeout_of(const tdb_transfer *t)
{
    return t->once ? BRIEF_TIMEOUT : t->location->timeout;
}

static int on_tick(void *context, curl_off_t in_total, curl_off_t in, curl_off_t out_total,
                   curl_off_t out)
{
    (void)in_total, (void)out_total;
    tdb_attempt *a = context;
    if (in + out != a->moved)
        a->last_moved = tdb_now();
    a->moved = in + out;
    return tdb_now() - a->last_moved > timeout_of(a->transfer);
}

static int on_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context, (void)purpose;
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

tdb_bytes tdb_response_element(const tdb_response *response, const char *name)
{
    char tag[32];
    const int length = snprintf(tag, sizeof tag, "<%s>", name);
    const char *start = strstr(response->text, tag), *text = start ? start + length : "";
    return (tdb_bytes){(const uint8_t *)text, strcspn(text, "<")};
}

/* ---- The request ---- */

#define SET(option, value) (failed |= tdb_libcurl.curl_easy_setopt(a->handle, option, value) != 0)

static bool add_header(tdb_attempt *a, const char *header)
{
    struct curl_slist *longer = header ? tdb_libcurl.curl_slist_append(a->headers, header) : NULL;
    a->headers = longer ? longer : a->headers;
    return longer != NULL;
}

/* libcurl copies each text that it is given, so one buffer serves them all. */
#define COMPOSE(text, ...) \
    ((text)->chars.count = 0, tdb_text_format(text, __VA_ARGS__), tdb_text_string(text))

static bool sign(tdb_attempt *a, const tdb_aws *aws, tdb_text *text)
{
    bool failed = !add_header(a, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
    if (aws->token)
        failed |= !add_header(a, COMPOSE(text, "x-amz-security-token: %s", aws->token));
    SET(CURLOPT_AWS_SIGV4, COMPOSE(text, "aws:amz:%s:s3", aws->region));
    SET(CURLOPT_USERNAME, aws->key);
    SET(CURLOPT_PASSWORD, aws->secret);
    return !failed;
}

/* Credentials go only to the endpoint, since S3 is never followed elsewhere. */
static bool aim(tdb_attempt *a, tdb_text *text)
{
    const tdb_transfer *t = a->transfer;
    const tdb_location *to = t->location;
    bool failed = to->aws.key && !sign(a, &to->aws, text);
    SET(CURLOPT_URL, t->query ? COMPOSE(text, "%s?%s", to->url, t->query) : to->url);
    SET(CURLOPT_FOLLOWLOCATION, (long)!to->in_s3);
    SET(CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    const bool is_secure = !strncasecmp(to->url, "https", 5);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    SET(CURLOPT_REDIR_PROTOCOLS_STR, is_secure ? "https" : "http,https");
#else
    SET(CURLOPT_REDIR_PROTOCOLS, (long)(CURLPROTO_HTTPS | (is_secure ? 0 : CURLPROTO_HTTP)));
#endif
    if (to->trusted)
        SET(CURLOPT_CAINFO, to->trusted);
    return !failed;
}

static bool describe(tdb_attempt *a, tdb_text *text)
{
    const tdb_transfer *t = a->transfer;
    bool failed = t->header && !add_header(a, t->header);
    if (t->range.size)
        failed |=
            !add_header(a, COMPOSE(text, "Range: bytes=%" PRId64 "-%" PRId64,
                                   t->range.offset + a->from, t->range.offset + t->range.size - 1));
    if (t->body.data) {
        failed |= !add_header(a, "Content-Type: application/octet-stream");
        SET(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)t->body.size);
        SET(CURLOPT_POSTFIELDS, t->body.data);
    }
    if (t->method && !strcmp(t->method, "HEAD"))
        SET(CURLOPT_NOBODY, 1L);
    SET(CURLOPT_CUSTOMREQUEST, t->method);
    SET(CURLOPT_USERAGENT, "tensordb/" TDB_VERSION);
    SET(CURLOPT_HTTPHEADER, a->headers);
    return !failed;
}

static bool listen_to(tdb_attempt *a)
{
    bool failed = false;
    SET(CURLOPT_PRIVATE, a->transfer);
    SET(CURLOPT_NOSIGNAL, 1L);
    SET(CURLOPT_ERRORBUFFER, a->complaint);
    SET(CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
    SET(CURLOPT_SOCKOPTFUNCTION, on_socket);
    SET(CURLOPT_HEADERFUNCTION, on_header);
    SET(CURLOPT_HEADERDATA, a);
    SET(CURLOPT_WRITEFUNCTION, on_body);
    SET(CURLOPT_WRITEDATA, a);
    SET(CURLOPT_XFERINFOFUNCTION, on_tick);
    SET(CURLOPT_XFERINFODATA, a);
    SET(CURLOPT_NOPROGRESS, 0L);
    return !failed;
}

tdb_status tdb_attempt_create(tdb_transfer *transfer)
{
    tdb_attempt *a = transfer->attempt = tdb_alloc(sizeof *a);
    if (!a)
        return TDB_ENOMEM;
    *a = (tdb_attempt){transfer, tdb_libcurl.curl_easy_init(), .response = {0, -1, -1},
                       .from = transfer->arrived, .last_moved = tdb_now()};
    tdb_text text = {0};
    const bool made = a->handle && aim(a, &text) && describe(a, &text) && listen_to(a);
    const bool failed = !made || text.failed;
    tdb_text_free(&text);
    return failed ? TDB_FAIL(TDB_ENOMEM, "libcurl cannot make a request") : TDB_OK;
}

void tdb_attempt_free(tdb_attempt *attempt)
{
    if (!attempt)
        return;
    tdb_libcurl.curl_easy_cleanup(attempt->handle);
    tdb_libcurl.curl_slist_free_all(attempt->headers);
    tdb_free(attempt);
}

/* ---- The outcome ---- */

static bool may_pass(CURLcode code)
{
    static const CURLcode passing[] = {
        CURLE_COULDNT_CONNECT, CURLE_PARTIAL_FILE,       CURLE_GOT_NOTHING,
        CURLE_SEND_ERROR,      CURLE_RECV_ERROR,         CURLE_HTTP2,
        CURLE_HTTP2_STREAM,    CURLE_OPERATION_TIMEDOUT, CURLE_SSL_CONNECT_ERROR};
    for (size_t i = 0; i < TDB_COUNT_OF(passing); i++)
        if (code == passing[i])
            return true;
    return false;
}

static tdb_status judge_connection(const tdb_attempt *a, CURLcode code, int *weight)
{
    if (code == CURLE_ABORTED_BY_CALLBACK) {
        *weight = TDB_TRIES / 3;
        return TDB_FAIL(TDB_EIO, "timed out: the server sent nothing for %g s",
                        timeout_of(a->transfer));
    }
    *weight = may_pass(code) ? 1 : TDB_TRIES;
    return TDB_FAIL(TDB_EIO, "%s",
                    *a->complaint ? a->complaint : tdb_libcurl.curl_easy_strerror(code));
}

/* Of S3's words only the code is shown: the others may repeat the credentials. */
static tdb_status judge_refusal(const tdb_attempt *a, int *weight)
{
    const tdb_location *to = a->transfer->location;
    const long code = a->response.code;
    const char *cause = (const char *)tdb_response_element(&a->response, "Code").data;
    const int length = (int)strspn(cause, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
    const bool is_busy = code == 408 || code == 429 || (code >= 500 && code != 501) || code == OK ||
                         !strncmp(cause, "RequestTimeout<", 15);
    *weight = is_busy ? 1 : TDB_TRIES;
    const char *meaning = code == 404 || code == 410   ? "there is no such object"
                          : code == 416                ? "the object is empty"
                          : code != 401 && code != 403 ? "the server refused"
                          : to->in_s3 && !to->aws.key
                              ? "access is denied, and no AWS credentials were found"
                              : "access is denied";
    return tdb_fail(code == 404 || code == 410 ? TDB_ENOTFOUND
                    : code == 416              ? TDB_EFORMAT
                    : code == 412              ? TDB_ESTALE
                                               : TDB_EIO,
                    "%s (HTTP %ld%s%.*s)", meaning, code, length ? ", " : "", length, cause);
}

tdb_status tdb_attempt_judge(const tdb_attempt *a, CURLcode code, int *weight)
{
    const tdb_transfer *t = a->transfer;
    *weight = TDB_TRIES;
    TDB_TRY(tdb_error_raise(&a->refusal));
    if (t->take && t->arrived > a->from && t->arrived == bytes_wanted(a))
        return TDB_OK;
    if (code && a->response.code < 400)
        return judge_connection(a, code, weight);
    /* S3 may fail after it has sent 200. */
    if (a->response.code >= REDIRECTED || strstr(a->response.text, "<Error>"))
        return judge_refusal(a, weight);
    if (t->take && a->response.code == OK && t->range.offset + t->arrived == 0)
        return TDB_FAIL(TDB_EFORMAT, "the object is empty");
    *weight = 1;
    return t->take ? TDB_FAIL(TDB_EIO, "the server's reply was cut short") : TDB_OK;
}
