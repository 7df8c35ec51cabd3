tools_libcli_la_SOURCES += \
	tools/output/output.c tools/output/output.h \
	tools/output/writer.c tools/output/writer.h
