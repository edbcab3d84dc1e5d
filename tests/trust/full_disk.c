/* Runs each step on a file system with no room, then with more and more until it succeeds.
 * usage: proof_full_disk [PAGES_AT_A_TIME] */
#include "small_disk.h"
#include "workload.h"

int main(int argc, char **argv)
{
    static model m;
    const tdb_options options = workload_options();
    const off_t stride = argument(argc, argv, 1, 7) * getpagesize();
    long refusals = 0;
    enter_folder();
    if (!mount_disk("tmpfs", 4))
        return leave_folder() ? EXIT_FAILURE : SKIPPED;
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
    unmount_disk();
    return leave_folder();
}
