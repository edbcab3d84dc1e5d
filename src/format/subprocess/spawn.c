/* Starting and stopping the subprocess. Its program is inside the library, so that there is no
 * second file to install, and to find again. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/dynamic.h"
#include "base/error.h"
#include "base/file.h"
#include "format/subprocess/subprocess.h"

#define PROGRAM_NAME "tensordb-hdf5"

/* From cmake/embed.cmake. */
extern const unsigned char tdb_program[];
extern const unsigned long tdb_program_size;

static tdb_status cannot_start(int code)
{
    tdb_fail_errno(code, "cannot start the process that reads HDF5 and NetCDF");
    return TDB_EIO;
}

/* It blocks every signal, since what Ctrl-C means is for the caller to decide. */
static int spawn(int program, int socket, pid_t *id)
{
    char path[32], *arguments[] = {PROGRAM_NAME, (char *)tdb_library_prefix(), NULL};
    sigset_t all;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    snprintf(path, sizeof path, "/proc/self/fd/%d", program);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    int code = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (!code)
        code = posix_spawn(id, path, &actions, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code;
}

static tdb_status launch(int program, tdb_subprocess *process)
{
    int ends[2];
    TDB_TRY(tdb_write_all(program, tdb_program, tdb_program_size, "a program in memory"));
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return cannot_start(errno);
    const int code = spawn(program, ends[1], &process->id);
    close(ends[1]);
    process->socket = ends[0];
    if (code)
        close(ends[0]);
    return code ? cannot_start(code) : TDB_OK;
}

tdb_status tdb_subprocess_start(tdb_subprocess **process)
{
    const int program = memfd_create(PROGRAM_NAME, MFD_CLOEXEC);
    if (program < 0)
        return cannot_start(errno);
    tdb_subprocess *started = tdb_alloc(sizeof *started);
    const tdb_status status = started ? launch(program, started) : TDB_ENOMEM;
    close(program);
    if (status)
        tdb_free(started);
    else
        *process = started;
    return status;
}

/* Unlike closing, a shutdown gets through although a forked child holds the socket too. */
void tdb_subprocess_stop(tdb_subprocess *process)
{
    if (!process)
        return;
    shutdown(process->socket, SHUT_RDWR);
    close(process->socket);
    while (waitpid(process->id, NULL, 0) < 0 && errno == EINTR)
        continue;
    tdb_free(process);
}
