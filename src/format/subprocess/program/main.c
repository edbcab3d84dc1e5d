/* The loop over files and requests. Standard input is the socket, and the argument says where the
 * libraries are. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dynamic.h"
#include "format/subprocess/program/program.h"

tdb_bytes input;

enum { INPUT, WINDOW, DESCRIPTORS };
enum { TEXTS_AT_ONCE = 1024 };

static tdb_status load_libraries(tdb_question question)
{
    TDB_TRY(question == TDB_ASK_NETCDF_OUTLINE ? tdb_nc_enter() : tdb_h5_enter());
    return tdb_h5_leave(TDB_OK);
}

static tdb_status put_outline(tdb_question question, int descriptor)
{
    struct stat facts;
    TDB_TRY(load_libraries(question));
    void *data = fstat(descriptor, &facts)
                     ? MAP_FAILED
                     : mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return tdb_fail_errno(errno, "cannot map it");
    input = (tdb_bytes){data, (size_t)facts.st_size};
    if (question == TDB_ASK_NETCDF_OUTLINE)
        return netcdf_outline();
    TDB_TRY(hdf5_open());
    return hdf5_outline();
}

typedef tdb_status run_fn(const member *m, const tdb_box *run);

static tdb_status put_in_runs(const member *m, const tdb_box *box, int64_t cells, run_fn *put)
{
    int64_t run[TDB_MAX_RANK];
    tdb_region whole;
    tdb_grid runs;
    tdb_row_major_runs(box->rank, box->count, cells, run);
    tdb_region_whole(&whole, box->rank, box->count);
    tdb_grid_init(&runs, &whole, run);
    for (int64_t i = 0; i < runs.pieces; i++) {
        tdb_box part;
        tdb_grid_piece(&runs, i, &part, NULL);
        for (int axis = 0; axis < box->rank; axis++)
            part.start[axis] += box->start[axis];
        TDB_TRY(put(m, &part));
    }
    return TDB_OK;
}

static tdb_status put_number_run(const member *m, const tdb_box *run)
{
    void *out =
        answer_room((size_t)tdb_cells(run->rank, run->count) * tdb_dtype_size(m->facts.dtype));
    return m->by_netcdf ? netcdf_read(m, run, out) : hdf5_read(m, run, out);
}

static tdb_status put_cells(const member *m, const tdb_box *box)
{
    return put_in_runs(m, box, (int64_t)(TDB_LARGE_CHUNK / tdb_dtype_size(m->facts.dtype)),
                       put_number_run);
}

static tdb_status put_text_run(const member *m, const tdb_box *run)
{
    TDB_TRY(m->by_netcdf ? netcdf_put_texts(m, run) : hdf5_put_texts(m, run));
    send_part();
    return TDB_OK;
}

/* A run has whole records. */
static tdb_status put_texts(const member *m)
{
    const tdb_member_facts *f = &m->facts;
    tdb_box whole = {(int)f->rank};
    memcpy(whole.count, f->shape, sizeof f->shape);
    const int64_t least = m->field && f->rank > 1 ? f->shape[f->rank - 1] : 1;
    return put_in_runs(m, &whole, tdb_max(TEXTS_AT_ONCE, least), put_text_run);
}

static tdb_status answer(const tdb_request *request)
{
    const member *m = member_at(request->member);
    switch (request->question) {
    case TDB_ASK_CELLS: return put_cells(m, &request->box);
    case TDB_ASK_TEXTS: return put_texts(m);
    case TDB_ASK_OFFSETS: return hdf5_put_offsets(m);
    case TDB_ASK_CHUNKS: hdf5_put_chunks(m, request); return TDB_OK;
    case TDB_ASK_EXTENT: hdf5_put_extent(m, request->box.start); return TDB_OK;
    default: return m->dataset ? hdf5_put_written(m) : TDB_OK;
    }
}

/* Closing is part of the answer, since memory that was overwritten often shows only then. */
static void serve(tdb_request request, const int *descriptors)
{
    window =
        mmap(NULL, TDB_WINDOW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptors[WINDOW], 0);
    if (window == MAP_FAILED)
        _exit(EXIT_FAILURE);
    finish_answer(put_outline(request.question, descriptors[INPUT]));
    while ((request = next_request()).question != TDB_ASK_TO_CLOSE)
        finish_answer(answer(&request));
    netcdf_close();
    hdf5_close_dataset();
    hdf5_close();
    forget_members();
    finish_answer(TDB_OK);
    munmap((void *)input.data, input.size);
    munmap(window, TDB_WINDOW_SIZE);
    close(descriptors[INPUT]);
    close(descriptors[WINDOW]);
}

static bool receive_file(tdb_request *request, int *descriptors)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(DESCRIPTORS * sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){request, sizeof *request},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(STDIN_FILENO, &message, 0) != sizeof *request ||
        message.msg_controllen != sizeof control)
        return false;
    memcpy(descriptors, CMSG_DATA((struct cmsghdr *)control), DESCRIPTORS * sizeof(int));
    return true;
}

/* On a thread of its own, as the libraries may never return. */
static void *exit_at_hangup(void *unused)
{
    (void)unused;
    while (poll(&(struct pollfd){STDIN_FILENO, POLLRDHUP}, 1, -1) < 1)
        continue;
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    tdb_library_inherit_prefix(argc > 1 ? argv[1] : "");
    prctl(PR_SET_NAME, argv[0]);
    const int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});

    tdb_request request;
    int descriptors[DESCRIPTORS];
    if (pthread_create(&(pthread_t){0}, NULL, exit_at_hangup, NULL))
        _exit(EXIT_FAILURE);
    while (receive_file(&request, descriptors))
        serve(request, descriptors);
    _exit(EXIT_SUCCESS);
}
