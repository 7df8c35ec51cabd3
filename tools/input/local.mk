tools_libcli_la_SOURCES += \
	tools/input/batch.c tools/input/batch.h tools/input/block.h \
	tools/input/feed.c tools/input/feed.h \
	tools/input/options.c tools/input/options.h \
	tools/input/reader.c tools/input/reader.h \
	tools/input/source.c tools/input/source.h
