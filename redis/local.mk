# The module for Redis and Valkey. Like the tools, it carries its own copy of the library.
if SHARED
pkglib_LTLIBRARIES = redis/everbloom.la
endif
redis_everbloom_la_SOURCES = redis/api.h redis/module.c redis/module.h redis/value.c \
	redis/create.c redis/items.c redis/dump.c redis/snapshot.c tools/common/quantities.c
redis_everbloom_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition
redis_everbloom_la_LIBADD = libinternal.la
redis_everbloom_la_LDFLAGS = -module -avoid-version -shared \
	-export-symbols-regex '^RedisModule_OnLoad$$'

EXTRA_DIST += $(wildcard $(srcdir)/tests/redis/*.py) tests/redis/packages

# REDIS_SERVER names another server than the one on the PATH. PYTEST has arguments for pytest.
.PHONY: check-redis
check-redis: redis/everbloom.la $(bin_PROGRAMS)
	PATH='$(abs_builddir)/tools':"$$PATH" REDIS_MODULE='$(abs_builddir)/redis/.libs/everbloom.so' \
	    $(PYTHON) -B -m pytest --quiet -p no:cacheprovider $(srcdir)/tests/redis $(PYTEST)
