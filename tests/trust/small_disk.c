#include "small_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

static bool run(char *const *words)
{
    pid_t child;
    int outcome;
    return !posix_spawnp(&child, words[0], NULL, NULL, words, environ) &&
           waitpid(child, &outcome, 0) == child && outcome == 0;
}

static bool mount_tmpfs(int mebibytes)
{
    char size[32];
    snprintf(size, sizeof size, "size=%dm", mebibytes);
    return !mount("tmpfs", "disk", "tmpfs", 0, size);
}

static bool mount_ext4(int mebibytes)
{
    write_file("image", (contents){0});
    return !truncate("image", (off_t)mebibytes << 20) &&
           run((char *[]){"mkfs.ext4", "-q", "-b4096", "-m0", "image", NULL}) &&
           run((char *[]){"mount", "-n", "-oloop", "image", "disk", NULL});
}

bool mount_disk(const char *kind, int mebibytes)
{
    REQUIRE(!mkdir("disk", 0700) || errno == EEXIST, "cannot make the mount point");
    if (!unshare(CLONE_NEWNS) && !mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) &&
        (strcmp(kind, "ext4") ? mount_tmpfs : mount_ext4)(mebibytes))
        return true;
    printf("skipped: mounting a small %s is not allowed here\n", kind);
    return false;
}

void unmount_disk(void)
{
    REQUIRE(!umount("disk"), "cannot unmount");
}

/* ext4 finds a little more room after each sync. */
void leave_room(off_t room)
{
    static const char block[4096];
    const int ballast = open("disk/ballast", O_WRONLY | O_CREAT | O_APPEND, 0600);
    while (!syncfs(ballast) && write(ballast, block, sizeof block) > 0)
        while (write(ballast, block, sizeof block) > 0)
            continue;
    REQUIRE(errno == ENOSPC && !ftruncate(ballast, (off_t)file_size("disk/ballast") - room),
            "cannot fill the disk");
    close(ballast);
}
