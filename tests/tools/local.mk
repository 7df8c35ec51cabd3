EXTRA_DIST += tests/tools/lib.sh $(STREAM_TESTS)
STREAM_TESTS = tests/tools/costs.sh \
	tests/tools/jobs.sh tests/tools/keys.sh tests/tools/options.sh tests/tools/streams.sh
TESTS += $(STREAM_TESTS) tests/tools/reader

check_PROGRAMS += tests/tools/reader
tests_tools_reader_SOURCES = tests/tools/reader.c
tests_tools_reader_CFLAGS = $(TEST_CFLAGS)
tests_tools_reader_LDADD = tools/libcli.la $(TEST_LDADD)

include tests/tools/reports.mk
