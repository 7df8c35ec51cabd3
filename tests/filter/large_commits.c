/* A quotient filter's large commits have an index, by which a reader skips most of them. */
#include "filter/filter.h"
#include "tests/support/disk.h"
#include "tests/support/filters.h"
#include "tests/support/keys.h"

enum { IMAGED = 1200000, ADDED = IMAGED + 200000, REMOVED = 100000, BULK = 1000000 };

static void remove_range(evb_filter *filter, uint64_t first, uint64_t end)
{
    for (uint64_t key = first; key < end; key++)
        remove_key(filter, key);
}

/* Each key gets a new handle, which has read nothing yet. */
static void require_cold_answers(const char *location, evb_filter *writer, uint64_t end)
{
    for (uint64_t key = 0; key < end + end / 8; key += end / 150) {
        evb_filter *reader = open_reader(location);
        REQUIRE(has_key(reader, key) == has_key(writer, key));
        REQUIRE(!evb_is_loaded(reader));
        OK(evb_close(reader));
    }
    evb_filter *reader = open_reader(location);
    ck_assert(stats_of(reader).keys == stats_of(writer).keys);
    require_same_cells(reader, writer);
    OK(evb_verify(reader, NULL, NULL));
    OK(evb_close(reader));
}

/* One commit adds keys, removes some of those and of the image's, and adds a few of them again. */
START_TEST(keys_get_the_same_answers_through_an_index)
{
    const char *location = location_in(_i % STORES, SEEN);
    create_with_range(location, OPTIONS(.ttl = _i / STORES * 86400), 0, IMAGED);
    evb_filter *writer = reopen(location, NULL), *follower = open_reader(location);
    require_range(follower, 0, IMAGED);
    add_range(writer, IMAGED, ADDED);
    remove_range(writer, IMAGED - REMOVED / 2, IMAGED + REMOVED / 2);
    add_range(writer, IMAGED - 10000, IMAGED + 10000);
    OK(evb_commit(writer));
    ck_assert_uint_eq(info_of(writer).journal_commits, 1);
    ck_assert(stats_of(writer).keys == ADDED - REMOVED + 20000);
    require_cold_answers(location, writer, ADDED);
    OK(evb_refresh(follower));
    require_same_cells(follower, writer);
    OK(evb_close(follower));
    OK(evb_close(writer));
}

START_TEST(a_commit_that_failed_takes_more_keys_and_is_indexed_anew)
{
    evb_filter *writer = create("seen", NULL);
    for (uint64_t round = 0; round < 3; round++) {
        add_range(writer, round * REMOVED, (round + 1) * REMOVED);
        before_disk_call = round < 2 ? fail_writes : NULL;
        ck_assert_int_eq(evb_commit(writer), round < 2 ? -ENOSPC : 0);
    }
    ck_assert_uint_lt(info_of(writer).journal_bytes, 3 * REMOVED * 8 + 300);
    require_cold_answers("seen", writer, 3 * REMOVED);
    OK(evb_close(writer));
}

/* Its handle stays open, so the journal is as a kill would leave it. */
static evb_filter *bulk_load(void)
{
    evb_filter *writer;
    OK(evb_create("seen", NULL, &writer));
    add_range(writer, 0, BULK);
    OK(evb_sync(writer));
    return writer;
}

START_TEST(one_key_reads_little_of_a_bulk_load_and_leaves_it_unfolded)
{
    evb_filter *killed = bulk_load();
    uint64_t journal = info_of(killed).journal_bytes;
    bytes_read = 0;
    evb_filter *filter = reopen("seen", NULL);
    ck_assert(add_key(filter, BULK));
    OK(evb_tidy(filter));
    ck_assert_uint_lt(bytes_read, journal / 10);
    ck_assert_uint_gt(info_of(filter).journal_bytes, journal);

    add_range(filter, BULK, BULK + 100);
    OK(evb_tidy(filter));
    ck_assert_uint_eq(info_of(filter).journal_bytes, 0);
    require_range(filter, 0, BULK + 100);
    OK(evb_close(filter));
    OK(evb_close(killed));
}

/* Every byte of the index and of the next record's header, and one byte of each record. */
START_TEST(damage_to_a_skipped_record_or_its_index_hides_no_key)
{
    evb_filter *writer = bulk_load(), *reader;
    uint64_t start = writer->position.stored.header.image_bytes, refusals = 0;
    for (uint64_t at = 0; at < info_of(writer).journal_bytes; at += at < 290 ? 1 : 250000) {
        flip("seen", start + at);
        for (uint64_t key = at; key < at + 4; key++) {
            int result = evb_open("seen", OPTIONS(.flags = EVB_READ_ONLY), &reader);
            uint64_t held = key % BULK;
            if (result == 0)
                result = evb_contains(reader, &held, sizeof held);
            REQUIRE(result == 1 || result == EVB_EDAMAGED);
            refusals += result < 0;
            REQUIRE(!reader || key > at || evb_verify(reader, NULL, NULL) == EVB_EDAMAGED);
            OK(evb_close(reader));
        }
        flip("seen", start + at);
    }
    ck_assert_uint_gt(refusals, 0);
    OK(evb_close(writer));
}

/* A commit with sound checksums, whose index lists one add record of a digest in part 7. */
START_TEST(an_untrue_index_is_damage)
{
    static const struct {
        struct evb_listing listing;
        enum evb_record_kind kind;
    } cases[] = {
        {{7, 7, 0, EVB_RECORD_ADD, 8}, EVB_RECORD_ADD}, /* the true one */
        {{8, 9, 0, EVB_RECORD_ADD, 8}, EVB_RECORD_ADD},
        {{9, 0, 0, EVB_RECORD_ADD, 8}, EVB_RECORD_ADD},
        {{7, 7, 0, EVB_RECORD_ADD, 8}, EVB_RECORD_REMOVE},
        {{7, 7, 0, EVB_RECORD_ADD, 8}, EVB_RECORD_TIME},
        {{7, 7, 0, EVB_RECORD_TIME, 8}, EVB_RECORD_TIME},
        {{7, 7, 0, EVB_RECORD_ADD, 16}, EVB_RECORD_ADD},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        evb_filter *writer = create("seen", OPTIONS(.flags = EVB_REPLACE)), *reader;
        struct evb_changes *changes = &writer->contents->changes;
        uint64_t digest = UINT64_C(7) << 56;
        OK(evb_begin(writer));
        OK(evb_changes_reserve(changes, 0, 2));
        evb_changes_note(changes, EVB_RECORD_INDEX, 0, &cases[i].listing, sizeof cases[i].listing);
        evb_changes_note(changes, cases[i].kind, 0, &digest, sizeof digest);
        OK(evb_close(writer));

        int result = evb_open("seen", NULL, &reader);
        int verified = result < 0 ? result : evb_verify(reader, NULL, NULL);
        int saved = result < 0 ? result : evb_save(reader, "copy", OPTIONS(.flags = EVB_REPLACE));
        EXPECT(verified == (i ? EVB_EDAMAGED : 0) && saved == verified, "case %zu", i);
        OK(evb_close(reader));
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, keys_get_the_same_answers_through_an_index, 0, 2 * STORES);
    tcase_add_test(tests, a_commit_that_failed_takes_more_keys_and_is_indexed_anew);
    tcase_add_test(tests, one_key_reads_little_of_a_bulk_load_and_leaves_it_unfolded);
    tcase_add_test(tests, an_untrue_index_is_damage);
    tcase_add_test(tests, damage_to_a_skipped_record_or_its_index_hides_no_key);
}
