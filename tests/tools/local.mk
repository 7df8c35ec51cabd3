EXTRA_DIST += tests/tools/lib.sh

include tests/tools/reports.mk
