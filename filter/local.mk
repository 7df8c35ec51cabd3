libinternal_la_SOURCES += \
	filter/commit.c \
	filter/copy.c \
	filter/filter.h \
	filter/follow.c \
	filter/handover.c \
	filter/inspect.c \
	filter/keys.c \
	filter/lease_file.c \
	filter/lease_file.h \
	filter/lease_table.h \
	filter/leases.c \
	filter/load.c \
	filter/look_ahead.c \
	filter/merge.c \
	filter/open.c \
	filter/options.c \
	filter/pipeline.c filter/pipeline.h \
	filter/staging.c \
	filter/upkeep.c \
	filter/verify.c \
	filter/writing.c
