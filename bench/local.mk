# make bench                                  the default groups
# make bench BENCH='dedup classic:url-1M'     some groups, or some of their cases
# make bench BENCH=--help
EXTRA_DIST += bench/boost.cpp bench/install-peers bench/packages bench/run.py bench/session.py \
	bench/library_cases.py bench/pacing_cases.py bench/record_cases.py bench/tool_cases.py \
	bench/python_calls.py
EXTRA_PROGRAMS += bench/filters bench/lines
CLEANFILES += bench/filters bench/lines bench/boost bench/boost.o

bench_lines_SOURCES = bench/lines.c bench/keys.c bench/keys.h
bench_filters_SOURCES = bench/filters.c bench/measure.c bench/measure.h bench/keys.c
bench_filters_LDADD = libinternal.la -lbloom -lm

PYTHON = /usr/bin/python3
BENCH_CXX = g++

bench/boost.o: bench/boost.cpp bench/measure.h bench/keys.h
	$(AM_V_GEN)$(BENCH_CXX) -std=c++17 -O3 -march=native -DNDEBUG $(XXHASH_CFLAGS) \
		-I$(srcdir)/include -isystem bench/peers/include -c -o $@ $(srcdir)/bench/boost.cpp
bench/boost: bench/boost.o bench/measure.o bench/keys.o
	$(AM_V_GEN)$(BENCH_CXX) $(CFLAGS) $(LDFLAGS) -o $@ bench/boost.o bench/measure.o bench/keys.o

.PHONY: bench bench-clean
bench:
	@$(srcdir)/bench/install-peers '$(abs_builddir)/bench/peers' >&2
	@$(MAKE) -s $(AM_MAKEFLAGS) $(bin_PROGRAMS) bench/filters bench/lines bench/boost >&2
	@$(PYTHON) -B $(srcdir)/bench/run.py $(BENCH)

# The peers, and gigabytes of generated input.
bench-clean:
	rm -rf bench/peers bench/work
distclean-local: bench-clean
