/* Asking the subprocess, and waiting for it. */
#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "format/subprocess/subprocess.h"

enum { PATIENCE_MS = 50 }; /* between looks at whether the caller wants to stop */

tdb_status tdb_garbled(void)
{
    return TDB_FAIL(TDB_EFORMAT, "it is damaged, and the library that reads it gave nonsense");
}

static tdb_status crashed(void)
{
    return TDB_FAIL(TDB_EFORMAT, "the library that reads it crashed, so it is probably damaged");
}

static tdb_status check_canceled(const tdb_conversation *c)
{
    TDB_TRY(tdb_job_poll());
    return pthread_equal(c->caller, pthread_self()) ? tdb_job_report(c->job, "reading", 0, 0)
                                                    : TDB_OK;
}

static tdb_status take_turn(tdb_conversation *c)
{
    for (;;) {
        const struct timespec until = tdb_next_report_time();
        if (!pthread_mutex_timedlock(&c->turn, &until))
            return TDB_OK;
        TDB_TRY(check_canceled(c));
    }
}

/* `descriptors` are the file's and the window's, or NULL. */
static tdb_status send_request(tdb_conversation *c, const tdb_request *request,
                               const int *descriptors)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)request, sizeof *request},
                             .msg_iovlen = 1};
    if (descriptors) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(2 * sizeof(int)),
                                   .cmsg_level = SOL_SOCKET,
                                   .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), descriptors, 2 * sizeof(int));
    }
    c->owes_reply = true;
    if (sendmsg((*c->process)->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0)
        return TDB_OK;
    return errno == EPIPE || errno == ECONNRESET
               ? crashed()
               : tdb_fail_errno(errno, "cannot ask the process that reads it");
}

static tdb_status await_reply(tdb_conversation *c, tdb_reply *reply)
{
    struct pollfd watch = {(*c->process)->socket, POLLIN};
    while (poll(&watch, 1, PATIENCE_MS) < 1)
        TDB_TRY(check_canceled(c));
    if (recv(watch.fd, reply, sizeof *reply, MSG_DONTWAIT) != sizeof *reply)
        return crashed();
    return reply->size > TDB_WINDOW_SIZE || reply->status > TDB_EIO ? tdb_garbled() : TDB_OK;
}

/* Without `take`, the answer is dropped, even if it is a failure. */
static tdb_status receive(tdb_conversation *c, tdb_part_fn *take, void *context)
{
    tdb_reply reply;
    do {
        TDB_TRY(await_reply(c, &reply));
        const tdb_status taken =
            take && !reply.status ? take(context, c->window, reply.size) : TDB_OK;
        c->owes_reply = false;
        if (reply.continues)
            TDB_TRY(send_request(c, &(tdb_request){TDB_ASK_NEXT_PART}, NULL));
        TDB_TRY(taken);
    } while (reply.continues);
    return take && reply.status
               ? tdb_fail((tdb_status)reply.status, "%.*s", (int)reply.size, c->window)
               : TDB_OK;
}

tdb_status tdb_ask_in_parts(tdb_conversation *c, const tdb_request *request, tdb_part_fn *take,
                            void *context)
{
    TDB_TRY(take_turn(c));
    tdb_status status = c->owes_reply ? receive(c, NULL, NULL) : TDB_OK;
    if (!status)
        status = send_request(c, request, NULL);
    if (!status)
        status = receive(c, take, context);
    pthread_mutex_unlock(&c->turn);
    return status;
}

static tdb_status take_any(void *context, const char *part, size_t size)
{
    tdb_text *answer = context;
    tdb_text_add(answer, part, size);
    return answer->failed ? TDB_ENOMEM : TDB_OK;
}

tdb_status tdb_ask(tdb_conversation *c, const tdb_request *request, tdb_text *answer)
{
    return tdb_ask_in_parts(c, request, take_any, answer);
}

typedef struct room {
    char *at;
    size_t left;
} room;

static tdb_status take_what_fits(void *context, const char *part, size_t size)
{
    room *r = context;
    if (size > r->left)
        return tdb_garbled();
    *r = (room){mempcpy(r->at, part, size), r->left - size};
    return TDB_OK;
}

tdb_status tdb_ask_exactly(tdb_conversation *c, const tdb_request *request, void *out, size_t size)
{
    room r = {out, size};
    TDB_TRY(tdb_ask_in_parts(c, request, take_what_fits, &r));
    return r.left ? tdb_garbled() : TDB_OK;
}

static tdb_status hand_over(tdb_conversation *c, tdb_question question, int file, int window)
{
    void *shared = window < 0 || ftruncate(window, TDB_WINDOW_SIZE)
                       ? MAP_FAILED
                       : mmap(NULL, TDB_WINDOW_SIZE, PROT_READ, MAP_SHARED, window, 0);
    if (shared == MAP_FAILED)
        return tdb_fail_errno(errno, "cannot share memory with the process that reads it");
    c->window = shared;
    return send_request(c, &(tdb_request){question}, (int[]){file, window});
}

tdb_status tdb_conversation_begin(tdb_conversation *c, tdb_subprocess **process, tdb_job *job,
                                  const tdb_input *input, tdb_question question, tdb_text *answer)
{
    *c = (tdb_conversation){process, job, pthread_self(), PTHREAD_MUTEX_INITIALIZER};
    if (!*process)
        TDB_TRY(tdb_subprocess_start(process));
    const int window = memfd_create("window", MFD_CLOEXEC);
    const tdb_status status = hand_over(c, question, input->descriptor, window);
    if (window >= 0)
        close(window);
    return status ? status : receive(c, take_any, answer);
}

tdb_status tdb_conversation_end(tdb_conversation *c, tdb_status status)
{
    if (!status)
        status = tdb_ask_exactly(c, &(tdb_request){TDB_ASK_TO_CLOSE}, &(char){0}, 0);
    if (status) {
        tdb_subprocess_stop(*c->process);
        *c->process = NULL;
    }
    if (c->window)
        munmap(c->window, TDB_WINDOW_SIZE);
    return status;
}
