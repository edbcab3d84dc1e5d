/* A small file system at `disk`, in a mount namespace of our own, so that it goes when we do. */
#pragma once

#include "proof.h"

enum { SKIPPED = 77 };

/* `kind` is tmpfs or ext4. Says so, and returns false, where that is not allowed. */
bool mount_disk(const char *kind, int mebibytes);
void unmount_disk(void);

/* Fill it with the file `disk/ballast`, but for so many bytes. */
void leave_room(off_t room);
