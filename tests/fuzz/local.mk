# run.sh builds the fuzz targets itself, with clang.
EXTRA_DIST += tests/fuzz/file.c tests/fuzz/file_seeds.c tests/fuzz/lines.c tests/fuzz/packages \
	tests/fuzz/run.sh

check_PROGRAMS += tests/fuzz/absurd
TESTS += tests/fuzz/absurd
tests_fuzz_absurd_SOURCES = tests/fuzz/absurd.c tests/fuzz/fuzz.h \
	tests/fuzz/sketch.c tests/fuzz/sketch.h
tests_fuzz_absurd_CFLAGS = $(TEST_CFLAGS)
tests_fuzz_absurd_LDADD = $(TEST_LDADD)
tests_fuzz_absurd_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=mmap
