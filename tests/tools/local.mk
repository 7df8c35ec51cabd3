TOOL_TESTS = \
	tests/tools/costs.sh \
	tests/tools/drop.sh \
	tests/tools/inspect.sh \
	tests/tools/jobs.sh \
	tests/tools/keyless.sh \
	tests/tools/keys.sh \
	tests/tools/lmdb.sh \
	tests/tools/merge.sh \
	tests/tools/options.sh \
	tests/tools/stats.sh \
	tests/tools/streams.sh
EXTRA_DIST += $(TOOL_TESTS)
TESTS += $(TOOL_TESTS) tests/tools/reader

check_PROGRAMS += tests/tools/reader
tests_tools_reader_CFLAGS = $(TEST_CFLAGS)
tests_tools_reader_LDADD = tools/libcli.la $(TEST_LDADD)
