STORAGE_TESTS = tests/storage/basics tests/storage/concurrency tests/storage/damage \
	tests/storage/failures tests/storage/kills tests/storage/lmdb tests/storage/lmdb_neighbours \
	tests/storage/power_loss
check_PROGRAMS += $(STORAGE_TESTS)
TESTS += $(STORAGE_TESTS)
TESTS += tests/storage/system.sh
EXTRA_DIST += tests/storage/extended.sh tests/storage/packages tests/storage/system.sh

check_LTLIBRARIES += tests/storage/libstores.la
tests_storage_libstores_la_SOURCES = tests/storage/disk.c tests/storage/disk.h \
	tests/storage/script.c tests/storage/script.h tests/storage/stores.c tests/storage/stores.h
tests_storage_libstores_la_CFLAGS = $(TEST_CFLAGS)
STORAGE_LDADD = tests/storage/libstores.la $(TEST_LDADD)

tests_storage_basics_CFLAGS = $(TEST_CFLAGS)
tests_storage_basics_LDADD = $(STORAGE_LDADD)

tests_storage_concurrency_CFLAGS = $(TEST_CFLAGS)
tests_storage_concurrency_LDADD = $(STORAGE_LDADD)

tests_storage_damage_CFLAGS = $(TEST_CFLAGS)
tests_storage_damage_LDADD = $(STORAGE_LDADD)

tests_storage_failures_CFLAGS = $(TEST_CFLAGS)
tests_storage_failures_LDADD = $(STORAGE_LDADD)
tests_storage_failures_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup \
	-Wl,--wrap=strndup,--wrap=realpath,--wrap=mmap

tests_storage_kills_CFLAGS = $(TEST_CFLAGS)
tests_storage_kills_LDADD = $(STORAGE_LDADD)

tests_storage_lmdb_CFLAGS = $(TEST_CFLAGS)
tests_storage_lmdb_LDADD = $(STORAGE_LDADD)

tests_storage_lmdb_neighbours_CFLAGS = $(TEST_CFLAGS)
tests_storage_lmdb_neighbours_LDADD = $(STORAGE_LDADD)
tests_storage_lmdb_neighbours_LDFLAGS = -Wl,--wrap=mdb_version

tests_storage_power_loss_CFLAGS = $(TEST_CFLAGS)
tests_storage_power_loss_LDADD = $(STORAGE_LDADD)
