# EVB_TEST_LARGE=1 adds the runs that take minutes and gigabytes.
check_LTLIBRARIES += tests/library/libcommon.la
tests_library_libcommon_la_SOURCES = tests/library/common.c tests/library/common.h
tests_library_libcommon_la_CFLAGS = $(TEST_CFLAGS)
LIBRARY_TEST_LDADD = tests/library/libcommon.la $(TEST_LDADD)

LIBRARY_TESTS = \
	tests/library/calls \
	tests/library/copies \
	tests/library/deletion \
	tests/library/expiry \
	tests/library/growth \
	tests/library/kernels \
	tests/library/loading \
	tests/library/merge \
	tests/library/merge_memory \
	tests/library/model \
	tests/library/options \
	tests/library/rates \
	tests/library/shards \
	tests/library/sizing
check_PROGRAMS += $(LIBRARY_TESTS)
TESTS += $(LIBRARY_TESTS)

tests_library_calls_CFLAGS = $(TEST_CFLAGS)
tests_library_calls_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_copies_CFLAGS = $(TEST_CFLAGS)
tests_library_copies_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_deletion_CFLAGS = $(TEST_CFLAGS)
tests_library_deletion_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_expiry_CFLAGS = $(TEST_CFLAGS)
tests_library_expiry_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_growth_CFLAGS = $(TEST_CFLAGS)
tests_library_growth_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_kernels_CFLAGS = $(TEST_CFLAGS)
tests_library_kernels_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_loading_CFLAGS = $(TEST_CFLAGS)
tests_library_loading_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_merge_CFLAGS = $(TEST_CFLAGS)
tests_library_merge_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_merge_memory_CFLAGS = $(TEST_CFLAGS)
tests_library_merge_memory_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_model_CFLAGS = $(TEST_CFLAGS)
tests_library_model_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_options_CFLAGS = $(TEST_CFLAGS)
tests_library_options_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_rates_CFLAGS = $(TEST_CFLAGS)
tests_library_rates_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_shards_CFLAGS = $(TEST_CFLAGS)
tests_library_shards_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_sizing_CFLAGS = $(TEST_CFLAGS)
tests_library_sizing_LDADD = $(LIBRARY_TEST_LDADD)
