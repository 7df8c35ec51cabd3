ACLOCAL_AMFLAGS = -I build-aux/m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/include
AM_CFLAGS = -std=c23 -pthread $(WARNINGS)

# Each folder's local.mk adds to these.
bin_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
noinst_LTLIBRARIES =
EXTRA_PROGRAMS =
TESTS =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md LICENSE README.md autogen.sh everbloom.map

include_HEADERS = include/everbloom.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = everbloom.pc

# Tests link libinternal.la, in which the hidden functions can be reached.
noinst_LTLIBRARIES += libinternal.la
libinternal_la_SOURCES =
libinternal_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-semantic-interposition \
	$(XXHASH_CFLAGS) $(LMDB_CFLAGS)
libinternal_la_LIBADD = $(LMDB_LIBS) -lm

lib_LTLIBRARIES = libeverbloom.la
libeverbloom_la_SOURCES =
libeverbloom_la_LIBADD = libinternal.la
# Later releases have only added to the interface, so the library stays libeverbloom.so.1.
# With nodelete, dlclose() cannot pull the code from under a thread that is unmapping a large file.
libeverbloom_la_LDFLAGS = -version-info 3:0:2 -Wl,--version-script=$(srcdir)/everbloom.map \
	-Wl,-z,nodelete
EXTRA_libeverbloom_la_DEPENDENCIES = everbloom.map

include core/local.mk
include storage/local.mk
include variants/local.mk
include filter/local.mk
include tools/local.mk
include redis/local.mk
include tests/local.mk
include examples/local.mk
include bench/local.mk
include python/local.mk
include docs/local.mk
