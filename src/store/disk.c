/* The file system around a store. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "store/internal.h"

static int directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

tdb_path tdb_path_beside(const char *path, const char *prefix, const char *suffix)
{
    tdb_path beside;
    int length = directory_length(path);
    snprintf(beside.text, sizeof beside.text, "%.*s%s%s%s", length, path, prefix, path + length,
             suffix);
    return beside;
}

/* A directory that may be written but not read, or that has no sync, is left as it is. */
tdb_status tdb_sync_directory(const char *path)
{
    tdb_path name;
    snprintf(name.text, sizeof name.text, "%.*s.", directory_length(path), path);
    int directory = open(name.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int code = directory < 0 || fsync(directory) ? errno : 0;
    if (directory >= 0)
        close(directory);
    return code && code != EINVAL && code != EACCES
               ? tdb_fail_errno(code, "cannot sync the directory of %s", path)
               : TDB_OK;
}

/* As far as this user may. A group that could not be kept does not get the old one's rights. */
void tdb_copy_ownership(int descriptor, const struct stat *from, mode_t mode)
{
    bool same_group = !fchown(descriptor, from->st_uid, from->st_gid) ||
                      !fchown(descriptor, (uid_t)-1, from->st_gid);
    fchmod(descriptor, same_group ? mode : (mode & ~(mode_t)S_IRWXG) | (mode & S_IRWXO) << 3);
}

/* FUSE serves local disks too, so its mounts are told apart by name. */
static const char *remote_fuse(dev_t device)
{
    static const char *const remote[] = {"sshfs",     "s3fs",      "gcsfuse", "rclone",
                                         "glusterfs", "ceph-fuse", "juicefs"};
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    const char *found = NULL;
    char ours[32], mounted[32], type[64], *line = NULL;
    snprintf(ours, sizeof ours, "%u:%u", major(device), minor(device));
    for (size_t room = 0; mounts && getline(&line, &room, mounts) > 0;) {
        const char *tail = strstr(line, " - fuse.");
        if (!tail || sscanf(line, "%*s %*s %31s", mounted) != 1 || strcmp(mounted, ours) != 0 ||
            sscanf(tail, " - fuse.%63s", type) != 1)
            continue;
        for (size_t i = 0; i < TDB_COUNT_OF(remote); i++)
            found = strcmp(type, remote[i]) ? found : remote[i];
    }
    free(line);
    if (mounts)
        fclose(mounts);
    return found;
}

static const char *network_file_system(const tdb_file *file)
{
    struct statfs facts;
    switch (fstatfs(file->descriptor, &facts) ? 0 : (uint32_t)facts.f_type) {
    case NFS_SUPER_MAGIC: return "NFS";
    case SMB_SUPER_MAGIC:
    case 0xfe534d42:
    case 0xff534d42: return "SMB";
    case AFS_SUPER_MAGIC:
    case AFS_FS_MAGIC: return "AFS";
    case OCFS2_SUPER_MAGIC: return "OCFS2";
    case 0x00c36400: return "Ceph";
    case 0x01161970: return "GFS2";
    case 0x0bd00bd0: return "Lustre";
    case 0x19830326: return "BeeGFS";
    case 0x47504653: return "GPFS";
    case 0xaad7aaea: return "PanFS";
    case 0x65735546: return remote_fuse(file->device);
    default: return NULL;
    }
}

/* LMDB's readers and writers meet in shared memory, which other hosts do not see. */
tdb_status tdb_refuse_network(const tdb_file *file)
{
    const char *kind = network_file_system(file);
    if (!kind)
        return TDB_OK;
    return TDB_FAIL(TDB_EINVAL,
                    "%s is on a network file system (%s), where a store's locks do not work. Keep "
                    "the store on a local disk; to read it from several hosts, put a sealed copy "
                    "here with `tensordb backup --sealed STORE COPY`",
                    file->path, kind);
}
