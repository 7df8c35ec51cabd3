# What the tools share. It is static, so each tool takes only the objects it uses.
noinst_LTLIBRARIES += tools/libcli.la
tools_libcli_la_SOURCES = tools/cli.c tools/cli.h tools/numbers.c \
	tools/feed.c tools/feed.h tools/options.c tools/options.h tools/output.c tools/output.h \
	tools/reader.c tools/reader.h tools/source.c tools/source.h tools/writer.c tools/writer.h
tools_libcli_la_LIBTOOLFLAGS = --tag=disable-shared

# Tools carry their own copy of the library: they start sooner, and run from the build tree with no
# wrapper script.
TOOL_LDADD = tools/libcli.la libinternal.la

include tools/reports.mk
