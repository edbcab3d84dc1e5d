/* The files are described in cgroups(7) and proc_pid_mountinfo(5). */
#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/shape.h"

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* A number in a file's first line, counted from 0. It is 0 if there is none, as for "max". */
static int64_t number_in(const char *folder, const char *name, int place)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char line[64], *at = fgets(line, sizeof line, file);
    fclose(file);
    int64_t number = 0;
    for (int i = 0; at && i <= place; i++)
        number = strtoll(at, &at, 10);
    return number;
}

static int64_t cores_of_group(const char *folder, bool unified)
{
    const int64_t quota = number_in(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0)
        return INT_MAX;
    const int64_t period =
        unified ? number_in(folder, "cpu.max", 1) : number_in(folder, "cpu.cfs_period_us", 0);
    return period > 0 ? tdb_ceil_div(quota, period) : INT_MAX;
}

static bool lists_cpu(char *names)
{
    while (names)
        if (!strcmp(strsep(&names, ","), "cpu"))
            return true;
    return false;
}

/* Where the process is in the hierarchy that has the cpu controller. */
typedef struct membership {
    bool unified; /* version 2 */
    char path[PATH_MAX];
} membership;

/* Lines are "number:controllers:path". Version 2 has only the controllers that version 1 lacks. */
static bool find_membership(FILE *groups, membership *group)
{
    char line[PATH_MAX];
    bool found = false;
    while ((!found || group->unified) && fgets(line, sizeof line, groups)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest || (*controllers && !lists_cpu(controllers)))
            continue;
        found = true;
        group->unified = !*controllers;
        snprintf(group->path, sizeof group->path, "%s", strsep(&rest, "\n"));
    }
    return found;
}

/* Spaces and the like are written as a backslash and three octal digits. */
static char *unescaped(char *path)
{
    char *to = path;
    for (const char *at = path; *at; to++) {
        const bool escape = *at == '\\' && strspn(at + 1, "01234567") >= 3;
        *to = (char)(escape ? (at[1] & 7) << 6 | (at[2] & 7) << 3 | (at[3] & 7) : *at);
        at += escape ? 4 : 1;
    }
    *to = '\0';
    return path;
}

/* A mount shows the groups from `root` down, which in a container is not all of them. */
static int64_t cores_under_mount(const membership *group, const char *root, const char *mount)
{
    const size_t hidden = strcmp(root, "/") != 0 ? strlen(root) : 0, top = strlen(mount);
    char folder[PATH_MAX];
    if (strncmp(group->path, root, hidden) != 0 ||
        (group->path[hidden] && group->path[hidden] != '/') ||
        snprintf(folder, sizeof folder, "%s%s", mount, group->path + hidden) >= PATH_MAX)
        return INT_MAX;
    int64_t cores = cores_of_group(folder, group->unified);
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        cores = tdb_min(cores, cores_of_group(folder, group->unified));
    }
    return cores;
}

/* "id parent device root mount-point options [tags] - type source options" */
static int64_t cores_by_line(const membership *group, char *line)
{
    char *tail = strstr(line, group->unified ? " - cgroup2 " : " - cgroup "), *fields[5];
    if (!tail)
        return INT_MAX;
    tail[strcspn(tail, "\n")] = '\0';
    if (!group->unified && !lists_cpu(strrchr(tail, ' ') + 1))
        return INT_MAX;
    for (int i = 0; i < 5; i++)
        fields[i] = strsep(&line, " ");
    return line ? cores_under_mount(group, unescaped(fields[3]), unescaped(fields[4])) : INT_MAX;
}

int tdb_cgroup_cores(const char *process)
{
    membership group;
    FILE *file = open_in(process, "cgroup");
    if (!file)
        return INT_MAX;
    const bool found = find_membership(file, &group);
    fclose(file);
    if (!found || !(file = open_in(process, "mountinfo")))
        return INT_MAX;
    int64_t cores = INT_MAX;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
        cores = tdb_min(cores, cores_by_line(&group, line));
    free(line);
    fclose(file);
    return (int)cores;
}
