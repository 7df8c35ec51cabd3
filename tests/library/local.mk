# EVB_TEST_LARGE=1 adds the runs that take minutes and gigabytes.
check_LTLIBRARIES += tests/library/libcommon.la
tests_library_libcommon_la_SOURCES = tests/library/common.c tests/library/common.h
tests_library_libcommon_la_CFLAGS = $(TEST_CFLAGS)
LIBRARY_TEST_LDADD = tests/library/libcommon.la $(TEST_LDADD)

LIBRARY_TESTS = \
	tests/library/kernels \
	tests/library/rates \
	tests/library/shards \
	tests/library/sizing
check_PROGRAMS += $(LIBRARY_TESTS)
TESTS += $(LIBRARY_TESTS)

tests_library_kernels_CFLAGS = $(TEST_CFLAGS)
tests_library_kernels_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_rates_CFLAGS = $(TEST_CFLAGS)
tests_library_rates_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_shards_CFLAGS = $(TEST_CFLAGS)
tests_library_shards_LDADD = $(LIBRARY_TEST_LDADD)
tests_library_sizing_CFLAGS = $(TEST_CFLAGS)
tests_library_sizing_LDADD = $(LIBRARY_TEST_LDADD)
