tools_libcli_la_SOURCES += \
	tools/input/bytes.h \
	tools/input/batch.c tools/input/batch.h \
	tools/input/block.c tools/input/block.h \
	tools/input/cutter.c tools/input/cutter.h \
	tools/input/decoder.c tools/input/decoder.h \
	tools/input/feed.c tools/input/feed.h \
	tools/input/header.c tools/input/header.h \
	tools/input/json.c tools/input/json.h \
	tools/input/key.c tools/input/key.h \
	tools/input/layout.c tools/input/layout.h \
	tools/input/lines.c tools/input/lines.h \
	tools/input/note.c tools/input/note.h \
	tools/input/options.c tools/input/options.h \
	tools/input/parser.c tools/input/parser.h \
	tools/input/pool.c tools/input/pool.h \
	tools/input/reader.c tools/input/reader.h \
	tools/input/rules.c tools/input/rules.h \
	tools/input/source.c tools/input/source.h \
	tools/input/table.c tools/input/table.h
tools_libcli_la_CPPFLAGS = $(AM_CPPFLAGS) $(DECOMPRESS_CFLAGS)
tools_libcli_la_LIBADD = $(DECOMPRESS_LIBS)
