/* What a store by URL reads. The first byte says which:
 *   U  a URL on a line, then an AWS file
 *   R  a server's reply
 *   P  changes to the pages of a sealed store
 * Only the last makes requests, and only to the server here, whose replies are sound. So no input
 * can name a host that is then asked. */
#include "net/attempt.c" // NOLINT(bugprone-suspicious-include): libcurl's callbacks are static

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "store/lmdb_page.h"

/* None of the user's credentials or proxies. */
static void isolate(void)
{
    static bool done;
    if (!done)
        fuzz_require(!clearenv() && !setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", 1));
    done = true;
}

/* ---- Locations ---- */

static void parse_location(tdb_bytes in)
{
    char *url = strndup((const char *)in.data, in.size), path[32];
    url[strcspn(url, "\n")] = '\0';
    const int file = memfd_create("config", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    fuzz_require(write(file, in.data, in.size) == (ssize_t)in.size &&
                 !setenv("AWS_CONFIG_FILE", path, 1));
    if (tdb_is_url(url)) {
        tdb_location location;
        if (fuzz_judge(tdb_location_parse(url, 0, &location)))
            (void)tdb_location_move(&location, "cn-north-1");
        tdb_location_free(&location);
    }
    close(file);
    free(url);
}

/* ---- Replies ---- */

enum { RANGE_SIZE = 16 };

/* The promise of transfer.h: each byte of the range once, from a reply that has that range. */
static tdb_status take(tdb_transfer *t, const tdb_response *response, tdb_bytes bytes)
{
    const int64_t arrived = t->arrived + (int64_t)bytes.size;
    fuzz_require(response->first == t->range.offset && arrived <= RANGE_SIZE &&
                 t->range.offset + arrived <= response->total);
    return TDB_OK;
}

/* It is handed over line by line, and the request is never sent. */
static void parse_reply(tdb_bytes in)
{
    const tdb_location location = {"object", "http://127.0.0.1/object"};
    const uint64_t choice = tdb_take_le(&in, 1);
    tdb_transfer t = {&location, .range = {choice & 1 ? 100 : 0, RANGE_SIZE},
                      .take = choice & 2 ? NULL : take};
    fuzz_require(!tdb_libcurl_load() && !tdb_attempt_create(&t));
    CURLcode code = CURLE_OK;
    for (bool in_body = false; in.size && !code;) {
        const uint8_t *end = memchr(in.data, '\n', in.size);
        const size_t size = end ? (size_t)(end + 1 - in.data) : in.size;
        char *line = malloc(size);
        tdb_take_into(&in, line, size);
        if ((in_body ? on_body : on_header)(line, 1, size, t.attempt) != size)
            code = CURLE_WRITE_ERROR;
        in_body |= size <= 2;
        free(line);
    }
    int weight;
    (void)tdb_response_element(&t.attempt->response, "UploadId");
    fuzz_judge(tdb_attempt_judge(t.attempt, code, &weight));
    tdb_attempt_free(t.attempt);
}

/* ---- Pages ---- */

/* The index is longer than what the first request brings, and some values have pages to themselves.
 */
static const char setup[] = "a = arange(3000) + 1; rechunk(a, 2); b = uniform(0, 1, (3, 2000))\n"
                            "rechunk(b, (1, 2000)); s = tosparse(eye(9)); t = ['one', 'two']";

static const char *const queries[] = {"sum(a) + a[1500]", "a[::700] * b[2, 9]", "s @ s", "t",
                                      "at(a, 'old')[-1]"};

static int image; /* the descriptor of the object that is served */
static size_t image_size;

static void *answer_requests(void *connection)
{
    FILE *requests = connection;
    char line[256], *rest, bytes[1 << 14];
    size_t first = 0, end = 0;
    for (bool open = true; open && fgets(line, sizeof line, requests);) {
        if (!strncmp(line, "Range: bytes=", 13)) {
            first = strtoull(line + 13, &rest, 10);
            end = tdb_min_size(strtoull(rest + 1, NULL, 10) + 1, image_size);
        }
        if (*line != '\r')
            continue;
        fuzz_require(first < end);
        ssize_t size = snprintf(bytes, sizeof bytes,
                                "HTTP/1.1 206 Partial Content\r\nContent-Length: %zu\r\n"
                                "Content-Range: bytes %zu-%zu/%zu\r\n\r\n",
                                end - first, first, end - 1, image_size);
        while ((open = send(fileno(requests), bytes, (size_t)size, MSG_NOSIGNAL) == size) &&
               first < end) {
            size = pread(image, bytes, tdb_min_size(sizeof bytes, end - first), (off_t)first);
            first += (size_t)size;
        }
    }
    fclose(requests);
    return NULL;
}

static void start_thread(void *(*run)(void *), void *context)
{
    pthread_t thread;
    fuzz_require(context && !pthread_create(&thread, NULL, run, context) &&
                 !pthread_detach(thread));
}

static void *accept_connections(void *listener)
{
    for (int connection; (connection = accept(*(int *)listener, NULL, NULL)) >= 0;)
        start_thread(answer_requests, fdopen(connection, "r"));
    return NULL;
}

static const char *url_of_image(void)
{
    static char url[48];
    static int listener;
    if (*url)
        return url;
    char path[32];
    snprintf(path, sizeof path, "%d-sealed.tdb", (int)getpid());
    tdb_db *db;
    fuzz_require(!tdb_open(fuzz_store(setup), NULL, &db) && !tdb_backup(db, path, true) &&
                 (image = open(path, O_RDWR | O_CLOEXEC)) >= 0 && !unlink(path));
    tdb_close(db);
    image_size = (size_t)lseek(image, 0, SEEK_END);

    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    fuzz_require(!setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) &&
                 !bind(listener, (struct sockaddr *)&address, size) && !listen(listener, 64) &&
                 !getsockname(listener, (struct sockaddr *)&address, &size));
    start_thread(accept_connections, &listener);
    snprintf(url, sizeof url, "http://127.0.0.1:%d/x.tdb", ntohs(address.sin_port));
    return url;
}

/* Doing it again undoes it. A page's header and its table of nodes matter most. */
static void spoil(tdb_bytes in)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    while (in.size >= 5) {
        const size_t number = tdb_take_le(&in, 2) % (image_size / page);
        const size_t offset = tdb_take_le(&in, 2);
        const off_t at =
            (off_t)(number * page + offset % (offset >> 15 ? page : 10 * TDB_PAGE_HEADER));
        uint8_t byte;
        fuzz_require(pread(image, &byte, 1, at) == 1);
        byte ^= (uint8_t)tdb_take_le(&in, 1);
        fuzz_require(pwrite(image, &byte, 1, at) == 1);
    }
}

static void read_pages(tdb_bytes in)
{
    const char *url = url_of_image();
    const size_t choice = tdb_take_le(&in, 1) % (TDB_COUNT_OF(queries) + 1);
    size_t printed = 0;
    tdb_db *db = NULL;
    tdb_txn *txn;
    in.size = tdb_min_size(in.size, 40);
    spoil(in);
    tdb_status status = tdb_open(url, &fuzz_options, &db);
    if (!status && choice == TDB_COUNT_OF(queries)) {
        status = tdb_verify(db, fuzz_discard, &printed);
    } else if (!status && !(status = tdb_begin(db, TDB_READ, &txn))) {
        status = tdb_print_query(txn, queries[choice], TDB_STYLE_JSON, fuzz_discard, &printed);
        tdb_abort(txn);
    }
    if (status != TDB_ECORRUPT)
        fuzz_judge(status);
    tdb_close(db);
    spoil(in);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tdb_bytes in = {data, size};
    isolate();
    switch (tdb_take_le(&in, 1)) {
    case 'U': parse_location(in); break;
    case 'R': parse_reply(in); break;
    case 'P': read_pages(in); break;
    default: break;
    }
    return 0;
}
