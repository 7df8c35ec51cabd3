/* A reader that refreshes all the time, and so watches the end of its file without system calls. */
#include "tests/support/disk.h"
#include "tests/support/filters.h"
#include "tests/support/keys.h"
#include "tests/support/system.h"

#include <sched.h>
#include <signal.h>
#include <sys/mount.h>

static evb_filter *writer, *reader;
static unsigned stats;

/* The linker sends the library's calls here. */
int real_stat(const char *path, struct stat *status) __asm__("__real_evb_stat_without_times");
int wrap_stat(const char *path, struct stat *status) __asm__("__wrap_evb_stat_without_times");
int wrap_stat(const char *path, struct stat *status)
{
    stats++;
    return real_stat(path, status);
}

static void commit_key(evb_filter *filter, uint64_t key)
{
    add_key(filter, key);
    OK(evb_commit(filter));
}

static void set_up(void)
{
    writer = create("seen", NULL);
    commit_key(writer, 0);
    reader = reopen("seen", OPTIONS(.flags = EVB_READ_ONLY));
}

static void tear_down(void)
{
    OK(evb_close(reader));
    OK(evb_close(writer));
}

/* Refreshes until that needs no stat(), and returns whether it came to that. */
static bool settle(void)
{
    for (int tries = 0; tries < 10000; tries++) {
        stats = 0;
        OK(evb_refresh(reader));
        if (!stats)
            return true;
    }
    return false;
}

static bool sees(uint64_t key)
{
    OK(evb_refresh(reader));
    return has_key(reader, key);
}

/* So many commits end at every place in a page, its very end included. */
START_TEST(each_commit_is_seen_at_once)
{
    int settled = 0;
    set_up();
    for (uint64_t key = 1; key <= 600; key++) {
        settled += settle();
        commit_key(writer, key);
        REQUIRE(sees(key));
    }
    REQUIRE(settled >= 590);
    tear_down();
}
END_TEST

START_TEST(a_checkpoint_or_a_merge_is_seen_at_once)
{
    set_up();
    for (uint64_t key = 1; key < 30; key += 3) {
        REQUIRE(settle());
        add_key(writer, key);
        OK(evb_checkpoint(writer));
        REQUIRE(sees(key));

        commit_key(writer, NEVER_ADDED - key);
        unlink("other");
        create_with_range("other", NULL, key + 1, key + 2);
        REQUIRE(settle());
        OK(evb_save(writer, "copy", OPTIONS(.flags = EVB_REPLACE)));
        OK(evb_merge("seen", INPUTS("copy", "other"), OPTIONS(.flags = EVB_REPLACE), NULL));
        REQUIRE(sees(key + 1));
        commit_key(writer, key + 2);
    }
    tear_down();
}
END_TEST

START_TEST(a_drop_is_seen_at_once)
{
    set_up();
    REQUIRE(settle());
    OK(evb_drop("seen"));
    REQUIRE(evb_refresh(reader) == -ENOENT);
    tear_down();
}
END_TEST

START_TEST(another_programs_rename_is_seen_within_10_ms)
{
    set_up();
    create_with_range("other", NULL, 1, 2);
    REQUIRE(settle());
    REQUIRE(rename("other", "seen") == 0);
    usleep(10000);
    REQUIRE(sees(1) && !sees(0));
    tear_down();
}
END_TEST

START_TEST(a_missing_file_stays_an_error)
{
    set_up();
    REQUIRE(settle());
    REQUIRE(unlink("seen") == 0);
    usleep(10000);
    for (int i = 0; i < 1000; i++)
        REQUIRE(evb_refresh(reader) == -ENOENT);
    tear_down();
}
END_TEST

/* It must not wait 10 ms, or the key would go into a file that has no name. */
START_TEST(a_writer_sees_a_rename_at_once)
{
    set_up();
    OK(evb_close(reader));
    reader = reopen("seen", NULL);
    create_with_range("other", NULL, 1, 2);
    REQUIRE(settle());
    REQUIRE(rename("other", "seen") == 0);
    commit_key(reader, 2);
    OK(evb_refresh(writer));
    REQUIRE(has_key(writer, 1) && has_key(writer, 2));
    tear_down();
}
END_TEST

static int die_at_rename(enum disk_call call, int)
{
    return call == DISK_RENAME ? raise(SIGKILL) : 0;
}

START_TEST(a_writer_killed_after_warning_readers_harms_nothing)
{
    set_up();
    REQUIRE(settle());
    pid_t child = start_child();
    if (!child) {
        before_disk_call = die_at_rename;
        _exit(evb_checkpoint(reopen("seen", NULL)) < 0);
    }
    REQUIRE(was_killed(child));
    REQUIRE(sees(0) && info_of(reader).torn_bytes == 1);
    commit_key(writer, 1);
    REQUIRE(sees(1) && info_of(reader).torn_bytes == 0 && settle());
    OK(evb_verify(reader, NULL, NULL));
    tear_down();
}
END_TEST

static int fail_renames(enum disk_call call, int)
{
    return call == DISK_RENAME ? EIO : 0;
}

START_TEST(a_failed_rename_takes_the_warning_back)
{
    set_up();
    uint64_t size = file_size("seen");
    before_disk_call = fail_renames;
    REFUSED(evb_checkpoint(writer), -EIO, "rename");
    before_disk_call = NULL;
    REQUIRE(file_size("seen") == size && settle());
    tear_down();
}
END_TEST

START_TEST(a_tail_of_zeros_hides_nothing)
{
    set_up();
    REQUIRE(truncate("seen", (off_t)file_size("seen") + 100) == 0);
    settle();
    add_key(writer, 1);
    OK(evb_checkpoint(writer));
    REQUIRE(sees(1));
    tear_down();
}
END_TEST

static void write_line(const char *path, const char *line)
{
    FILE *file = fopen(path, "we");
    REQUIRE(file && fputs(line, file) >= 0 && fclose(file) == 0);
}

/* Makes the folder "lower" the lower layer of an overlay at "merged", for this process alone. */
static bool mount_overlay(void)
{
    char users[32], groups[32];
    snprintf(users, sizeof users, "0 %u 1", geteuid());
    snprintf(groups, sizeof groups, "0 %u 1", getegid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return false;
    write_line("/proc/self/setgroups", "deny");
    write_line("/proc/self/uid_map", users);
    write_line("/proc/self/gid_map", groups);
    REQUIRE(mkdir("upper", 0700) == 0 && mkdir("work", 0700) == 0 && mkdir("merged", 0700) == 0);
    return mount("none", "merged", "overlay", 0,
                 "lowerdir=lower,upperdir=upper,workdir=work,userxattr") == 0;
}

START_TEST(a_reader_in_the_lower_layer_of_an_overlay_sees_each_commit_at_once)
{
    REQUIRE(mkdir("lower", 0700) == 0);
    create_with_range("lower/seen", NULL, 0, 1);
    if (!mount_overlay()) {
        note("skipped: no overlay can be mounted here");
        return;
    }
    reader = reopen("merged/seen", OPTIONS(.flags = EVB_READ_ONLY));
    settle();
    writer = reopen("merged/seen", NULL);
    for (uint64_t key = 1; key <= 20; key++) {
        settle();
        commit_key(writer, key);
        REQUIRE(sees(key));
    }
    REQUIRE(settle());
    tear_down();
    REQUIRE(umount("merged") == 0 && rmdir("work/work") == 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_commit_is_seen_at_once);
    tcase_add_test(tests, a_checkpoint_or_a_merge_is_seen_at_once);
    tcase_add_test(tests, a_drop_is_seen_at_once);
    tcase_add_test(tests, another_programs_rename_is_seen_within_10_ms);
    tcase_add_test(tests, a_missing_file_stays_an_error);
    tcase_add_test(tests, a_writer_sees_a_rename_at_once);
    tcase_add_test(tests, a_writer_killed_after_warning_readers_harms_nothing);
    tcase_add_test(tests, a_failed_rename_takes_the_warning_back);
    tcase_add_test(tests, a_tail_of_zeros_hides_nothing);
    tcase_add_test(tests, a_reader_in_the_lower_layer_of_an_overlay_sees_each_commit_at_once);
}
