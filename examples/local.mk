# Linked to the shared library, as a user's program would be.
check_PROGRAMS += examples/frontier examples/lookup
examples_frontier_CFLAGS = $(AM_CFLAGS) $(LMDB_CFLAGS)
examples_frontier_LDADD = libeverbloom.la $(LMDB_LIBS)
examples_lookup_LDADD = libeverbloom.la

TESTS += examples/test.sh examples/test-crawl.sh
EXTRA_DIST += examples/test.sh examples/test-crawl.sh examples/crawl.sh examples/loopback_site.py
