tools_libcli_la_SOURCES += \
	tools/output/acks.c tools/output/acks.h \
	tools/output/channel.c tools/output/channel.h \
	tools/output/output.c tools/output/output.h \
	tools/output/pace.c tools/output/pace.h \
	tools/output/writer.c tools/output/writer.h
