check_PROGRAMS += tests/format/recipes
tests_format_recipes_LDADD = libinternal.la
TESTS += tests/format/golden.sh
EXTRA_DIST += tests/format/cross.sh tests/format/golden tests/format/golden.sh \
	tests/format/lib.sh tests/format/packages tests/format/reader.py
