report_tests = tests/tools/drop.sh tests/tools/inspect.sh tests/tools/lmdb.sh \
	tests/tools/merge.sh tests/tools/stats.sh
TESTS += $(report_tests)
EXTRA_DIST += $(report_tests) tests/tools/reports-lib.sh
