# What the tools share. It is static, so each tool takes only the objects it uses.
noinst_LTLIBRARIES += tools/libcli.la
tools_libcli_la_SOURCES = tools/cli.c tools/cli.h tools/numbers.c \
	tools/feed.c tools/feed.h tools/options.c tools/options.h tools/output.c tools/output.h \
	tools/reader.c tools/reader.h tools/source.c tools/source.h tools/writer.c tools/writer.h
tools_libcli_la_LIBTOOLFLAGS = --tag=disable-shared

# Tools carry their own copy of the library: they start sooner, and run from the build tree with no
# wrapper script.
TOOL_LDADD = tools/libcli.la libinternal.la

bin_PROGRAMS += tools/bloom-add tools/bloom-check tools/bloom-create tools/bloom-dedup \
	tools/bloom-remove

tools_bloom_add_SOURCES = tools/bloom-add.c
tools_bloom_add_LDADD = $(TOOL_LDADD)

tools_bloom_check_SOURCES = tools/bloom-check.c
tools_bloom_check_LDADD = $(TOOL_LDADD)

tools_bloom_create_SOURCES = tools/bloom-create.c
tools_bloom_create_CFLAGS = $(REPORT_CFLAGS)
tools_bloom_create_LDADD = $(REPORT_LDADD)

tools_bloom_dedup_SOURCES = tools/bloom-dedup.c
tools_bloom_dedup_LDADD = $(TOOL_LDADD)

tools_bloom_remove_SOURCES = tools/bloom-remove.c
tools_bloom_remove_LDADD = $(TOOL_LDADD)

include tools/reports.mk
