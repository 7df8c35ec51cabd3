tools_libcli_la_SOURCES += \
	tools/common/cli.c tools/common/cli.h \
	tools/common/creation.c tools/common/creation.h \
	tools/common/format.c tools/common/format.h \
	tools/common/messages.c tools/common/messages.h \
	tools/common/quantities.c tools/common/quantities.h \
	tools/common/piped.c tools/common/piped.h \
	tools/common/spool.c tools/common/spool.h
