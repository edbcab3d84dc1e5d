/* Quotas, read from mock files that follow cgroups(7) and proc_pid_mountinfo(5). */
#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "support.h"

STORE_SUITE(cgroup);

/* An @ in the text stands for the test's folder. */
static void put(const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", test_folder, name);
    for (char *slash = path + strlen(test_folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    cr_assert(file);
    for (; *text; text++)
        cr_assert_geq(*text == '@' ? fputs(test_folder, file) : fputc(*text, file), 0);
    cr_assert_eq(fclose(file), 0);
}

static int cores(void)
{
    return tdb_cgroup_cores(test_folder);
}

Test(cgroup, version_2_takes_the_tightest_quota_above)
{
    cr_assert_eq(cores(), INT_MAX);
    put("cgroup", "0::/pods/a:b/job\n");
    put("mountinfo", "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                     "30 20 0:26 / @/the\\040groups rw shared:4 master:1 - cgroup2 cgroup2 rw\n");
    put("the groups/pods/a:b/job/cpu.max", "max 100000\n");
    cr_assert_eq(cores(), INT_MAX);
    put("the groups/pods/cpu.max", "250000 100000\n");
    put("the groups/pods/a:b/cpu.max", "800000 100000\n");
    put("the groups/other/cpu.max", "1000 100000\n");
    put("cpu.max", "1000 100000\n");
    cr_assert_eq(cores(), 3);
    put("the groups/pods/a:b/job/cpu.max", "1000 50000\n");
    cr_assert_eq(cores(), 1);
}

Test(cgroup, version_2_in_a_namespace)
{
    put("cgroup", "0::/\n");
    put("mountinfo", "30 20 0:26 / @/fs ro - cgroup2 cgroup rw\n");
    put("fs/cpu.max", "400000 100000\n");
    cr_assert_eq(cores(), 4);
}

Test(cgroup, version_1_mounted_from_inside_the_hierarchy)
{
    put("cgroup", "0::/\n5:cpuset:/elsewhere\n4:cpuacct,cpu:/docker/abc/job\n1:name=systemd:/\n");
    put("mountinfo", "31 20 0:27 / @/unified rw - cgroup2 cgroup2 rw\n"
                     "32 20 0:28 /docker/abc @/cpuset rw - cgroup cgroup rw,cpuset\n"
                     "33 20 0:29 /docker/ab @/cpuset rw - cgroup cgroup rw,cpu,cpuacct\n"
                     "34 20 0:29 /docker/abc @/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
    put("cpuset/cpu.cfs_quota_us", "1000\n");
    put("cpuset/cpu.cfs_period_us", "1000\n");
    put("cpu/job/cpu.cfs_quota_us", "-1\n");
    put("cpu/job/cpu.cfs_period_us", "100000\n");
    cr_assert_eq(cores(), INT_MAX);
    put("cpu/cpu.cfs_quota_us", "300000\n");
    put("cpu/cpu.cfs_period_us", "50000\n");
    cr_assert_eq(cores(), 6);
}

Test(cgroup, nonsense_is_no_quota)
{
    put("cgroup", "\n::\nwords\n0::/a");
    put("mountinfo", " - cgroup2 \n\n1 2 3 / @/fs rw - cgroup2 cgroup2 rw");
    put("fs/a/cpu.max", "100000\n");
    put("fs/cpu.max", "");
    cr_assert_eq(cores(), INT_MAX);
}
