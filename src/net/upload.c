#include "net/upload.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/shape.h"

enum { LEAST_PART = 8 << 20, MOST_PARTS = 10000, MOST_AT_ONCE = 16 };

typedef struct part {
    int64_t number; /* from 1; 0 unless it is being sent */
    uint8_t *data;
    size_t size;
    tdb_text query;
    tdb_transfer transfer;
    tdb_response response;
} part;

struct tdb_upload {
    tdb_location location;
    tdb_job *job;
    char mark[17]; /* random; the object carries it, so that it can be told for ours */
    tdb_text id;   /* as a query, while the server has an upload that is not finished */
    tdb_text list; /* of the parts that it has taken */
    int64_t part_size, at_once, sent;
    part parts[MOST_AT_ONCE];
};

static const tdb_bytes no_body = {(const uint8_t *)"", 0};

static tdb_status exists(const tdb_upload *u)
{
    return TDB_FAIL(TDB_EEXIST, "%s exists, and a backup never replaces an object",
                    u->location.name);
}

/* Someone who may only write is not told. */
static tdb_status look(tdb_upload *u, tdb_response *response)
{
    *response = (tdb_response){0};
    const tdb_status status =
        tdb_transfer_run(&(tdb_transfer){&u->location, "HEAD", .response = response}, u->job);
    return status != TDB_ECANCELED && response->code / 100 == 4 ? TDB_OK : status;
}

static tdb_status open_upload(tdb_upload *u)
{
    uint64_t mark;
    char header[64];
    tdb_response response;
    if (getentropy(&mark, sizeof mark))
        return tdb_fail_errno(errno, "cannot get a random number");
    snprintf(u->mark, sizeof u->mark, "%016" PRIx64, mark);
    snprintf(header, sizeof header, "x-amz-meta-tensordb-upload: %s", u->mark);
    TDB_TRY(tdb_transfer_run(
        &(tdb_transfer){&u->location, "POST", "uploads=", header, no_body, .response = &response},
        u->job));
    const tdb_bytes id = tdb_response_element(&response, "UploadId");
    if (!id.size)
        return TDB_FAIL(TDB_EIO, "%s: the server does not answer as S3 does", u->location.name);
    tdb_text_collect(&u->id, "uploadId=");
    tdb_text_escape_url(&u->id, (const char *)id.data, id.size);
    return u->id.failed ? TDB_ENOMEM : TDB_OK;
}

tdb_status tdb_upload_begin(const char *url, int64_t size, double timeout, tdb_job *job,
                            tdb_upload **upload)
{
    tdb_upload *u = *upload = tdb_alloc_zero(sizeof *u);
    if (!u)
        return TDB_ENOMEM;
    u->job = job;
    u->part_size = tdb_max(tdb_ceil_div(size, MOST_PARTS), LEAST_PART);
    u->at_once = tdb_min(tdb_max((int64_t)job->memory / 2 / u->part_size, 1), MOST_AT_ONCE);
    TDB_TRY(tdb_location_parse(url, timeout, &u->location));
    if (!u->location.in_s3)
        return TDB_FAIL(TDB_EINVAL, "cannot write %s: only an s3:// URL can be written",
                        u->location.name);
    tdb_response response;
    tdb_status status = look(u, &response);
    if (status != TDB_ECANCELED && tdb_location_move(&u->location, response.region))
        status = look(u, &response);
    TDB_TRY(status);
    return response.code / 100 == 2 ? exists(u) : open_upload(u);
}

/* Parts are awaited in order, as the list must have them. */
static tdb_status await_part(tdb_upload *u, part *p)
{
    if (!p->number)
        return TDB_OK;
    TDB_TRY(tdb_transfer_await(&p->transfer, u->job, INT64_MAX));
    tdb_text_format(&u->list, "<Part><PartNumber>%" PRId64 "</PartNumber><ETag>%s</ETag></Part>",
                    p->number, p->response.etag);
    tdb_transfer_end(&p->transfer);
    p->number = 0;
    p->size = p->query.chars.count = 0;
    return TDB_OK;
}

static tdb_status send_part(tdb_upload *u, part *p)
{
    tdb_text_format(&p->query, "partNumber=%" PRId64 "&%s", u->sent + 1, tdb_text_string(&u->id));
    if (p->query.failed)
        return TDB_ENOMEM;
    p->number = ++u->sent;
    p->transfer = (tdb_transfer){&u->location, "PUT", tdb_text_string(&p->query),
                                 .body = {p->data, p->size}, .response = &p->response};
    return tdb_transfer_start(&p->transfer);
}

tdb_status tdb_upload_write(tdb_upload *u, tdb_bytes bytes)
{
    while (bytes.size) {
        part *p = &u->parts[u->sent % u->at_once];
        TDB_TRY(await_part(u, p));
        if (!p->data && !(p->data = tdb_alloc_large((size_t)u->part_size)))
            return TDB_ENOMEM;
        const size_t size = tdb_min_size(bytes.size, (size_t)u->part_size - p->size);
        tdb_take_into(&bytes, p->data + p->size, size);
        if ((p->size += size) == (size_t)u->part_size)
            TDB_TRY(send_part(u, p));
    }
    return TDB_OK;
}

/* If the reply is lost, the next try finds the object there or the upload gone. */
static tdb_status complete(tdb_upload *u, const tdb_text *body)
{
    const tdb_status status =
        tdb_transfer_run(&(tdb_transfer){&u->location,
                                         "POST",
                                         tdb_text_string(&u->id),
                                         "If-None-Match: *",
                                         {(const uint8_t *)body->chars.items, body->chars.count}},
                         u->job);
    tdb_response found = {0};
    if (status && status != TDB_ECANCELED)
        TDB_QUIETLY(look(u, &found));
    if (found.code / 100 != 2)
        return status == TDB_ESTALE ? exists(u) : status;
    return strcmp(found.upload, u->mark) ? exists(u) : TDB_OK;
}

tdb_status tdb_upload_finish(tdb_upload *u)
{
    part *last = &u->parts[u->sent % u->at_once];
    if (!last->number && last->size)
        TDB_TRY(send_part(u, last));
    for (int64_t i = 0; i < u->at_once; i++)
        TDB_TRY(await_part(u, &u->parts[(u->sent + i) % u->at_once]));
    tdb_text body = {0};
    if (!u->list.failed)
        tdb_text_format(&body, "<CompleteMultipartUpload>%s</CompleteMultipartUpload>",
                        tdb_text_string(&u->list));
    const tdb_status status = u->list.failed || body.failed ? TDB_ENOMEM : complete(u, &body);
    tdb_text_free(&body);
    if (!status)
        tdb_text_free(&u->id);
    return status;
}

void tdb_upload_close(tdb_upload *u)
{
    if (!u)
        return;
    for (part *p = u->parts; p < u->parts + MOST_AT_ONCE; p++) {
        if (p->number)
            tdb_transfer_end(&p->transfer);
        tdb_text_free(&p->query);
        tdb_free(p->data);
    }
    if (u->id.chars.count && !u->id.failed) {
        tdb_transfer dropping = {&u->location, "DELETE", tdb_text_string(&u->id), .once = true};
        TDB_QUIETLY(tdb_transfer_run(&dropping, NULL));
    }
    tdb_text_free(&u->id);
    tdb_text_free(&u->list);
    tdb_location_free(&u->location);
    tdb_free(u);
}
