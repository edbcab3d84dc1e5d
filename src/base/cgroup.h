/* The share of the processors that control groups, of version 1 or 2, leave to a process. */
#pragma once

/* The tightest quota on its group or any above, in cores and rounded up; INT_MAX if there is none.
 * `process` is its folder in /proc. */
int tdb_cgroup_cores(const char *process);
