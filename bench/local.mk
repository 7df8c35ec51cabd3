# In the build folder:
#   make bench                             the figures of docs/performance.md
#   make bench BENCH=sets                  one group
#   make bench BENCH='tools:dedup boost:1M'  the cases of a group whose names match a pattern
#   make bench BENCH='--list all'          the names of all groups and cases
#   make bench BENCH='--scale 0.002 all'   a quick trial of the benchmark itself
#   make bench BENCH='--baseline OLD/build/tools --turns 2 disk large'  beside release 2.0
# Peers from conda-forge go into bench/peers, which may be a link to a folder that has them.
# Generated input stays in bench/work for the next run; the group `large` makes 12 GB of it.
EXTRA_DIST += bench/boost.cpp bench/sets.cpp bench/install-peers bench/packages bench/run.py \
	bench/disk_cases.py bench/stores.py bench/python_lookups.py bench/rocks.cpp \
	bench/dask_cases.py bench/dask_dedup.py \
	bench/session.py bench/library_cases.py bench/pacing_cases.py bench/python_cases.py \
	bench/redis_cases.py \
	bench/record_cases.py bench/space_cases.py bench/tool_cases.py bench/python_calls.py
BENCH_BINARIES = bench/filters bench/growth bench/lines bench/boost bench/sets bench/rocks
EXTRA_PROGRAMS += bench/filters bench/growth bench/lines
CLEANFILES += $(BENCH_BINARIES) bench/boost.o bench/sets.o

bench_growth_SOURCES = bench/growth.c bench/keys.c
bench_growth_LDADD = libinternal.la -lm
bench_lines_SOURCES = bench/lines.c bench/keys.c bench/keys.h
bench_filters_SOURCES = bench/filters.c bench/measure.c bench/measure.h bench/keys.c
bench_filters_LDADD = libinternal.la -lbloom -lm

PYTHON = /usr/bin/python3
BENCH_CXX = g++
BENCH_COMPILE = $(BENCH_CXX) -std=c++23 -O3 -march=native -DNDEBUG $(XXHASH_CFLAGS) \
	-I$(srcdir)/include -isystem bench/peers/include -c
BENCH_LINK = $(BENCH_CXX) $(CFLAGS) $(LDFLAGS) bench/measure.o bench/keys.o

bench/boost.o: bench/boost.cpp bench/measure.h bench/keys.h
	$(AM_V_GEN)$(BENCH_COMPILE) -o $@ $(srcdir)/bench/boost.cpp
bench/sets.o: bench/sets.cpp bench/measure.h bench/keys.h
	$(AM_V_GEN)$(BENCH_COMPILE) -o $@ $(srcdir)/bench/sets.cpp
bench/boost: bench/boost.o bench/measure.o bench/keys.o
	$(AM_V_GEN)$(BENCH_LINK) -o $@ bench/boost.o
bench/sets: bench/sets.o bench/measure.o bench/keys.o
	$(AM_V_GEN)$(BENCH_LINK) -o $@ bench/sets.o $$(pkg-config --libs absl_flat_hash_set)
bench/rocks: bench/rocks.cpp bench/$(am__dirstamp)
	$(AM_V_GEN)$(BENCH_CXX) -std=c++23 -O3 -march=native -DNDEBUG $(XXHASH_CFLAGS) -pthread \
		-o $@ $(srcdir)/bench/rocks.cpp $$(pkg-config --libs rocksdb)

.PHONY: bench bench-clean
bench:
	@$(srcdir)/bench/install-peers '$(abs_builddir)/bench/peers' >&2
	@$(MAKE) -s $(AM_MAKEFLAGS) $(bin_PROGRAMS) $(pkglib_LTLIBRARIES) $(BENCH_BINARIES) >&2
	@$(PYTHON) -B $(srcdir)/bench/run.py $(BENCH)

# The peers, and gigabytes of generated input.
bench-clean:
	rm -rf bench/peers bench/work
distclean-local: bench-clean
