# Every test prints TAP, so that "make check" counts single cases.
TEST_EXTENSIONS = .sh
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
SH_LOG_DRIVER = $(LOG_DRIVER)
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = export CK_TAP_LOG_FILE_NAME=- CK_VERBOSITY=silent \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	EVB_SRCDIR='$(abs_srcdir)' EVB_BUILDDIR='$(abs_builddir)' PATH='$(abs_builddir)/tools':"$$PATH";

EXTRA_DIST += tests/support/lib.sh tests/support/reports.sh

# What the C tests share.
check_LTLIBRARIES += tests/libsupport.la
tests_libsupport_la_SOURCES = tests/support.c tests/support.h
tests_libsupport_la_CFLAGS = $(TEST_CFLAGS)
TEST_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) $(XXHASH_CFLAGS) $(LMDB_CFLAGS)
TEST_LDADD = tests/libsupport.la libinternal.la $(CHECK_LIBS)

TESTS += tests/storage/access.sh
EXTRA_DIST += tests/storage/access.sh

include tests/library/local.mk
include tests/storage/local.mk
include tests/tools/local.mk
include tests/format/local.mk
include tests/fuzz/local.mk
