/* Runs each step on a file system with no room, then with more and more until it succeeds.
 * usage: proof_full_disk [PAGES_AT_A_TIME] */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "workload.h"

enum { SKIPPED = 77 };

/* In a namespace of our own, so that it goes when we do. */
static bool mount_small_disk(void)
{
    return !mkdir("disk", 0700) && !unshare(CLONE_NEWNS) &&
           !mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) &&
           !mount("tmpfs", "disk", "tmpfs", 0, "size=4m");
}

static void leave_room(off_t room)
{
    static const char block[4096];
    int ballast = open("disk/ballast", O_WRONLY | O_CREAT | O_APPEND, 0600);
    while (write(ballast, block, sizeof block) > 0)
        continue;
    REQUIRE(errno == ENOSPC && !ftruncate(ballast, (off_t)file_size("disk/ballast") - room),
            "cannot fill the disk");
    close(ballast);
}

int main(int argc, char **argv)
{
    static model m;
    const tdb_options options = workload_options();
    const off_t stride = argument(argc, argv, 1, 7) * getpagesize();
    long refusals = 0;
    enter_folder();
    if (!mount_small_disk()) {
        printf("skipped: mounting a small file system is not allowed here (%s)\n", strerror(errno));
        return leave_folder() ? EXIT_FAILURE : SKIPPED;
    }
    for (off_t room = 0; m.step <= 2 * STEP_KINDS;) {
        if (m.step % 3 == 0)
            unlink("disk/x.tdb-lock");
        leave_room(room);
        tdb_status status = perform("disk/x.tdb", m.step + 1, &options);
        REQUIRE(!status || status == TDB_EFULL, "status %d: %s", status, tdb_errmsg());
        REQUIRE(count_files("disk") <= 3, "a file was left behind");
        if (!status)
            model_advance(&m);
        refusals += status != TDB_OK;
        room = status ? room + stride : 0;
        leave_room(0);
        if (m.step)
            require_state("disk/x.tdb", &m, false);
    }
    REQUIRE(refusals > STEP_KINDS, "the disk was hardly ever full");
    printf("%ld refusals on the way to %" PRIu64 " commits\n", refusals, m.step);
    REQUIRE(!umount("disk"), "cannot unmount");
    return leave_folder();
}
