/* Filters with EVB_KEYS_URL. tests/storage/format/golden/urls has the rule's cases one by one. */
#include "tests/support/filters.h"

#define PAGE "https://a.example/b~?x=1&y=2"
#define SPELLING "HTTPS://A.example:443/a/../b%7e?y=2&utm_id=7&x=1#top"
#define OTHER_PAGE "https://a.example/B~?x=1&y=2"
#define TEXT(text) text, strlen(text)

enum { LONGEST = 8192 };

static const evb_options kinds[] = {
    {.variant = EVB_QUOTIENT},
    {.variant = EVB_QUOTIENT, .seed = 7, .ttl = 600},
    {.variant = EVB_CLASSIC, .capacity = 100},
    {.variant = EVB_COUNTING, .cells = 9999, .hashes = 3},
    {.variant = EVB_SCALABLE, .capacity = 100},
    {.variant = EVB_SCALABLE_COUNTING, .capacity = 100, .fpr = 1e-12},
};

static evb_filter *create_kind(const char *location, int kind, enum evb_key_rule rule)
{
    evb_options options = kinds[kind];
    options.size = sizeof options;
    options.key_rule = rule;
    return create(location, &options);
}

static void require_the_page_and_close(evb_filter *filter)
{
    ck_assert_uint_eq(info_of(filter).key_rule, EVB_KEYS_URL);
    ck_assert_int_eq(evb_contains(filter, TEXT(PAGE)), 1);
    ck_assert_int_eq(evb_contains(filter, TEXT(SPELLING)), 1);
    ck_assert_int_eq(evb_contains(filter, TEXT(OTHER_PAGE)), 0);
    OK(evb_close(filter));
}

START_TEST(every_call_hashes_the_normal_form)
{
    evb_filter *urls = create_kind(NULL, _i, EVB_KEYS_URL), *bytes = create_kind(NULL, _i, 0);
    evb_key keys[200];
    evb_digest wanted, digests[COUNT(keys) + 1];
    uint8_t results[COUNT(keys)];
    for (size_t i = 0; i < COUNT(keys); i++)
        keys[i] = (evb_key){TEXT(SPELLING)};
    evb_hash(bytes, &(evb_key){TEXT(PAGE)}, 1, &wanted);
    evb_hash(urls, keys, COUNT(keys), digests);
    OK(evb_hash_column(urls, &(evb_column){sizeof(evb_column), SPELLING, 1, strlen(SPELLING), NULL},
                       digests + COUNT(keys)));
    for (size_t i = 0; i < COUNT(digests); i++)
        REQUIRE(digests[i].low == wanted.low && digests[i].high == wanted.high);
    ck_assert_int_eq(evb_add_new(urls, TEXT("https://a.example/./b~?x=1&y=2")), 1);
    OK(evb_add_new_batch(urls, keys, COUNT(keys), results));
    ck_assert(!memchr(results, 1, sizeof results) && evb_count(urls, TEXT(SPELLING)) == 1);
    require_the_page_and_close(urls);
    OK(evb_add(bytes, TEXT(PAGE)));
    ck_assert(info_of(bytes).key_rule == EVB_KEYS_BYTES && !evb_contains(bytes, TEXT(SPELLING)));
    OK(evb_close(bytes));
}

/* Columns of 16 bytes have code of their own. */
START_TEST(a_narrow_column_holds_urls_too)
{
    char data[64][16];
    uint8_t results[COUNT(data)];
    for (size_t i = 0; i < COUNT(data); i++)
        memcpy(data[i], "http://A.example", sizeof *data);
    evb_filter *filter = create_kind(NULL, 0, EVB_KEYS_URL);
    OK(evb_add(filter, TEXT("http://a.example/")));
    evb_column column = {sizeof column, data, COUNT(data), sizeof *data, NULL};
    OK(evb_apply_column(filter, EVB_OP_CONTAINS, &column, results));
    ck_assert(!memchr(results, 0, sizeof results));
    OK(evb_close(filter));
}

START_TEST(the_rule_lasts_through_checkpoints_and_copies)
{
    void *bytes;
    size_t size;
    evb_filter *filter = create_kind("urls", _i, EVB_KEYS_URL), *copy;
    OK(evb_add(filter, TEXT(SPELLING)));
    OK(evb_commit(filter));
    require_the_page_and_close(open_reader("urls"));
    OK(evb_checkpoint(filter));
    OK(evb_save(filter, "lmdb:env#copy", OPTIONS(.flags = EVB_NO_SYNC)));
    OK(evb_export(filter, &bytes, &size));
    OK(evb_import(bytes, size, NULL, &copy));
    free(bytes);
    require_the_page_and_close(filter);
    require_the_page_and_close(copy);
    require_the_page_and_close(open_reader("urls"));
    require_the_page_and_close(open_reader("lmdb:env#copy"));
}

START_TEST(an_open_filter_keeps_its_rule)
{
    evb_filter *filter = create_kind("seen", _i, EVB_KEYS_URL), *other;
    REFUSED(evb_open("seen", OPTIONS(.key_rule = EVB_KEYS_BYTES), &other), EVB_ECONFLICT,
            "key rule url, not bytes");
    REFUSED(evb_open("seen", OPTIONS(.key_rule = 3), &other), EVB_EOPTION, "key rule");
    OK(evb_close(create_kind("plain", _i, 0)));
    REFUSED(evb_open("plain", OPTIONS(.key_rule = EVB_KEYS_URL), &other), EVB_ECONFLICT,
            "key rule bytes, not url");
    ck_assert(rename("plain", "seen") == 0);
    REFUSED(evb_begin(filter), EVB_EREPLACED, "key rule");
    evb_close(filter);
}

START_TEST(filters_merge_only_with_those_of_their_rule)
{
    evb_filter *filter = create_kind("urls", _i, EVB_KEYS_URL);
    OK(evb_add(filter, TEXT(SPELLING)));
    OK(evb_close(filter));
    OK(evb_close(create_kind("empty", _i, EVB_KEYS_URL)));
    OK(evb_close(create_kind("bytes", _i, EVB_KEYS_BYTES)));
    merge("merged", INPUTS("empty", "urls"), OPTIONS());
    require_the_page_and_close(open_reader("merged"));
    REFUSED(evb_merge("mixed", INPUTS("urls", "bytes"), NULL, NULL), EVB_EMISMATCH,
            "key rules differ, url and bytes");
    REFUSED(evb_merge("bytes", INPUTS("bytes", "urls"), NULL, NULL), EVB_EMISMATCH,
            "key rules differ, bytes and url");
    REFUSED(evb_merge("other", INPUTS("urls"), OPTIONS(.key_rule = EVB_KEYS_BYTES), NULL),
            EVB_EOPTION, "key rule is url");
}

static bool same(evb_key a, evb_key b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

/* Each kernel has short cuts of its own. Where the processor lacks one, another is tested again. */
static const char *const kernels[] = {"baseline", "avx2", "avx512"};

static void require_hashed_as(evb_filter *urls, evb_filter *bytes, evb_key key, evb_key normal)
{
    evb_digest digest, wanted;
    evb_hash(urls, &key, 1, &digest);
    evb_hash(bytes, &normal, 1, &wanted);
    EXPECT(digest.low == wanted.low, "hashed in another form: %.*s", (int)key.size,
           (const char *)key.data);
}

/* Every pair of bytes follows a "%", at the end of the key or not, and at each place in a vector.
 */
START_TEST(short_cuts_know_every_escape)
{
    static char buffer[EVB_NORMAL_URL_MAX];
    setenv("EVERBLOOM_KERNEL", kernels[_i], 1);
    evb_filter *urls = create_kind(NULL, 0, EVB_KEYS_URL), *bytes = create_kind(NULL, 0, 0);
    for (unsigned pair = 0; pair < 2 << 16; pair++) {
        char text[128];
        int size = sprintf(text, "http://a.example/?z&%0*d%%%c%c%s", (int)(pair % 67), 0,
                           pair & 255, pair >> 8 & 255, pair >> 16 ? "=1" : "");
        evb_key key = {text, (size_t)size};
        require_hashed_as(urls, bytes, key, evb_normalize_url(key, buffer));
    }
    OK(evb_close(urls));
    OK(evb_close(bytes));
}

/* These are mostly normal but for their queries, whose names are near one another. */
START_TEST(short_cuts_know_which_queries_change)
{
    static const char *const hosts[] = {
        "a", "a-1.example", "a.rather.long.name.of.a.host.example", "", "a|b", "a_b", "a,b"};
    static const char *const pieces[] = {"&",        "&",
                                         "&",        "&",
                                         "&",        "=",
                                         "=",        "a",
                                         "b",        "!",
                                         "?",        "#",
                                         "%5B",      "%",
                                         "utm",      "_",
                                         "gclid",    "fbclid",
                                         "msclkid",  "seven77",
                                         "eight888", "=some-long-value-of-a-parameter"};
    static char buffer[EVB_NORMAL_URL_MAX];
    setenv("EVERBLOOM_KERNEL", kernels[_i], 1);
    evb_filter *urls = create_kind(NULL, 0, EVB_KEYS_URL), *bytes = create_kind(NULL, 0, 0);
    uint64_t random = 2;
    for (unsigned trial = 0; trial < 200000; trial++) {
        char text[512], *end = stpcpy(stpcpy(text, "http://"), hosts[trial % COUNT(hosts)]);
        end = stpcpy(end, "/?");
        for (uint64_t left = next_random(&random) % 9; left > 0; left--)
            end = stpcpy(end, pieces[next_random(&random) % COUNT(pieces)]);
        evb_key key = {text, (size_t)(end - text)};
        require_hashed_as(urls, bytes, key, evb_normalize_url(key, buffer));
    }
    OK(evb_close(urls));
    OK(evb_close(bytes));
}

START_TEST(the_rule_is_idempotent)
{
    setenv("EVERBLOOM_KERNEL", kernels[_i], 1);
    static const char *const pieces[] = {
        "/",   "/", "/",   ".",   "..",  "%2e", "%2E", "%2f",  "%25",   "%41",     "%7e",
        "?",   "&", "&",   "=",   "#",   "!",   "@",   ":",    ":80",   "0",       "[",
        "]",   "a", "b.c", "Z",   " ",   ";",   "\\",  "\xc3", "utm_",  "%75tm_",  "%3D",
        "%26", "%", "\t",  "443", "%00", "%3f", "+",   "-",    "gclid", "example", "long-name"};
    static char once[EVB_NORMAL_URL_MAX], twice[EVB_NORMAL_URL_MAX];
    uint64_t random = (uint64_t)_i, changed = 0, trials = 150000;
    evb_filter *urls = create_kind(NULL, 0, EVB_KEYS_URL), *bytes = create_kind(NULL, 0, 0);
    for (uint64_t trial = 0; trial < trials; trial++) {
        char text[512], *end = stpcpy(text, trial % 2 ? "http://" : "https://");
        for (uint64_t left = next_random(&random) % 64; trial % 5 < 2 && left > 0; left--)
            *end++ = 'h';
        end = stpcpy(end, trial % 3 ? "a.example/" : "");
        for (uint64_t left = next_random(&random) % 16; left > 0; left--)
            end = stpcpy(end, pieces[next_random(&random) % COUNT(pieces)]);
        evb_key key = {text, (size_t)(end - text)}, normal = evb_normalize_url(key, once);
        EXPECT(same(evb_normalize_url(normal, twice), normal), "not idempotent: %s", text);
        require_hashed_as(urls, bytes, key, normal);
        changed += !same(key, normal);
        text[0] = 'H';
        evb_key shouted = evb_normalize_url(key, twice);
        text[0] = 'h';
        EXPECT(same(shouted, normal), "the scheme's case matters: %s", text);
    }
    ck_assert(changed > trials / 4 && changed < trials * 3 / 4);
    OK(evb_close(urls));
    OK(evb_close(bytes));
}

/* The first triples in length, and the second has as many parameters as there can be. */
START_TEST(the_longest_urls_fit_and_longer_ones_stay_as_they_are)
{
    static char text[LONGEST + 1], buffer[EVB_NORMAL_URL_MAX];
    size_t start = strlen(strcpy(text, "http://a?"));
    memset(text + start, 0xe9, sizeof text - start);
    ck_assert_uint_eq(evb_normalize_url((evb_key){text, LONGEST}, buffer).size,
                      start + 1 + 3 * (LONGEST - start));
    for (size_t i = start; i < sizeof text; i++)
        text[i] = (char)(i % 2 ? 'z' - i / 2 % 26 : '&');
    ck_assert_uint_eq(evb_normalize_url((evb_key){text, LONGEST}, buffer).size, LONGEST + 1);
    for (size_t i = start + 3; i <= LONGEST; i += 2)
        REQUIRE(buffer[i - 2] <= buffer[i] && buffer[i - 1] == '&');
    evb_key longer = evb_normalize_url((evb_key){text, LONGEST + 1}, buffer);
    ck_assert(longer.data == text && longer.size == LONGEST + 1);
    ck_assert_uint_eq(evb_normalize_url((evb_key){NULL, 0}, buffer).size, 0);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_call_hashes_the_normal_form, 0, COUNT(kinds));
    tcase_add_test(tests, a_narrow_column_holds_urls_too);
    tcase_add_loop_test(tests, the_rule_lasts_through_checkpoints_and_copies, 0, COUNT(kinds));
    tcase_add_loop_test(tests, an_open_filter_keeps_its_rule, 0, COUNT(kinds));
    tcase_add_loop_test(tests, filters_merge_only_with_those_of_their_rule, 0, COUNT(kinds));
    tcase_add_loop_test(tests, short_cuts_know_every_escape, 0, COUNT(kernels));
    tcase_add_loop_test(tests, short_cuts_know_which_queries_change, 0, COUNT(kernels));
    tcase_add_loop_test(tests, the_rule_is_idempotent, 0, COUNT(kernels));
    tcase_add_test(tests, the_longest_urls_fit_and_longer_ones_stay_as_they_are);
}
