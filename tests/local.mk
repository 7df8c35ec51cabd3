# A new test needs one line in one of these two lists.
# EVB_TEST_LARGE=1 adds the runs that take minutes and gigabytes.
C_TESTS = \
	tests/core/kernels \
	tests/core/pieces \
	tests/core/sizing \
	tests/filter/allocator \
	tests/filter/calls \
	tests/filter/columns \
	tests/filter/copies \
	tests/filter/exact \
	tests/filter/leases \
	tests/filter/loading \
	tests/filter/merge_memory \
	tests/filter/options \
	tests/filter/threads \
	tests/filter/urls \
	tests/fuzz/absurd \
	tests/storage/basics \
	tests/storage/concurrency \
	tests/storage/damage \
	tests/storage/failures \
	tests/storage/kills \
	tests/storage/lmdb \
	tests/storage/lmdb_neighbours \
	tests/storage/power_loss \
	tests/storage/refresh \
	tests/storage/runs \
	tests/tools/json \
	tests/tools/reader \
	tests/variants/combine \
	tests/variants/conversion \
	tests/variants/deletion \
	tests/variants/expiry \
	tests/variants/fleet \
	tests/variants/growth \
	tests/variants/merge \
	tests/variants/model \
	tests/variants/notices \
	tests/variants/quotient \
	tests/variants/rates \
	tests/variants/shards

SHELL_TESTS = \
	tests/storage/access.sh \
	tests/storage/format/convert.sh \
	tests/storage/format/golden.sh \
	tests/storage/system.sh \
	tests/tools/compressed.sh \
	tests/tools/ack.sh \
	tests/tools/costs.sh \
	tests/tools/create.sh \
	tests/tools/drop.sh \
	tests/tools/fleet.sh \
	tests/tools/inspect.sh \
	tests/tools/jobs.sh \
	tests/tools/jsonl.sh \
	tests/tools/keyless.sh \
	tests/tools/keys.sh \
	tests/tools/leases.sh \
	tests/tools/large.sh \
	tests/tools/lmdb.sh \
	tests/tools/logs.sh \
	tests/tools/merge.sh \
	tests/tools/options.sh \
	tests/tools/pacing.sh \
	tests/tools/piped.sh \
	tests/tools/remove.sh \
	tests/tools/route.sh \
	tests/tools/sets.sh \
	tests/tools/stats.sh \
	tests/tools/streams.sh \
	tests/tools/tables.sh \
	tests/tools/threads.sh \
	tests/tools/urls.sh

TESTS += $(C_TESTS) $(SHELL_TESTS)
check_PROGRAMS += $(C_TESTS) tests/storage/format/recipes
EXTRA_DIST += $(SHELL_TESTS)

# Every test prints TAP, so that "make check" counts single cases.
TEST_EXTENSIONS = .sh
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
SH_LOG_DRIVER = $(LOG_DRIVER)
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = export CK_TAP_LOG_FILE_NAME=- CK_VERBOSITY=silent \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	EVB_SRCDIR='$(abs_srcdir)' EVB_BUILDDIR='$(abs_builddir)' PATH='$(abs_builddir)/tools':"$$PATH";

# What the tests share. A C test takes from the library only the files that it uses.
EXTRA_DIST += \
	tests/support/assertions.sh \
	tests/support/filters.sh \
	tests/support/lib.sh \
	tests/support/pipes.sh \
	tests/support/runner.sh \
	tests/support/system.sh \
	tests/tools/records.bash
check_LTLIBRARIES += tests/libsupport.la
tests_libsupport_la_SOURCES = tests/support.h tests/support/clock.h \
	tests/support/disk.c tests/support/disk.h \
	tests/support/filters.c tests/support/filters.h \
	tests/support/generations.c tests/support/generations.h \
	tests/support/keys.c tests/support/keys.h \
	tests/support/locations.c tests/support/locations.h \
	tests/support/rates.c tests/support/rates.h \
	tests/support/runner.c tests/support/runner.h \
	tests/support/script.c tests/support/script.h \
	tests/support/system.c tests/support/system.h

tests/%.o: AM_CFLAGS += $(TEST_CFLAGS)
tests/%.lo: AM_CFLAGS += $(TEST_CFLAGS)
TEST_CFLAGS = $(CHECK_CFLAGS) $(XXHASH_CFLAGS) $(LMDB_CFLAGS) $(JSON_CFLAGS)

# Automake links this into every program that has no _LDADD of its own, as these two do.
LDADD = tests/libsupport.la libinternal.la $(CHECK_LIBS)
tests_storage_format_recipes_LDADD = libinternal.la
bench_lines_LDADD =

# The tests that need more.
tests_filter_threads_LDFLAGS = -Wl,--wrap=pthread_create,--wrap=pthread_join,--wrap=evb_random
tests_fuzz_absurd_SOURCES = tests/fuzz/absurd.c tests/fuzz/fuzz.h \
	tests/fuzz/sketch.c tests/fuzz/sketch.h tests/fuzz/sketch_parts.c tests/fuzz/sketch_runs.c
tests_fuzz_absurd_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=mmap
tests_storage_failures_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup \
	-Wl,--wrap=strndup,--wrap=realpath,--wrap=mmap,--wrap=mremap
tests_storage_lmdb_neighbours_LDFLAGS = -Wl,--wrap=mdb_version
tests_storage_refresh_LDFLAGS = -Wl,--wrap=evb_stat_without_times
tests_tools_json_SOURCES = tests/tools/json.c tests/tools/beside_json_c.h
tests_tools_json_LDADD = tools/libcli.la $(LDADD) $(JSON_LIBS)
tests_tools_reader_LDADD = tools/libcli.la $(LDADD)

# The golden files, and the checks that make builds of their own.
EXTRA_DIST += tests/storage/format/golden tests/storage/format/lib.sh \
	tests/storage/format/cross.sh tests/storage/format/packages tests/storage/format/reader.py \
	tests/storage/threads.sh \
	tests/fuzz/file.c tests/fuzz/file_seeds.c tests/fuzz/input.h tests/fuzz/lines.c \
	tests/fuzz/records.c tests/fuzz/urls.c tests/fuzz/packages tests/fuzz/run.sh
