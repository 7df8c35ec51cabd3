libinternal_la_SOURCES += \
	variants/classic.c \
	variants/conversion.c \
	variants/counting.c \
	variants/defaults.c \
	variants/expiry.c variants/expiry.h \
	variants/merge.c variants/merge.h \
	variants/quotient.c \
	variants/registry.c \
	variants/scalable.c \
	variants/variant.h \
	variants/quotient/census.c \
	variants/quotient/combine.c \
	variants/quotient/contents.h \
	variants/quotient/format_2.c \
	variants/quotient/image.c \
	variants/quotient/inspect.c \
	variants/quotient/manifest.c \
	variants/quotient/members.c \
	variants/quotient/notices.c \
	variants/quotient/spill.c \
	variants/quotient/table.c \
	variants/quotient/times.c \
	variants/quotient/upkeep.c \
	variants/tiers/config.c \
	variants/tiers/inspect.c \
	variants/tiers/load.c \
	variants/tiers/merge.c \
	variants/tiers/replay.c \
	variants/tiers/room.c \
	variants/tiers/search.c variants/tiers/search.h \
	variants/tiers/stack.c variants/tiers/stack.h \
	variants/tiers/survey.c \
	variants/tiers/table.c variants/tiers/table.h \
	variants/tiers/upkeep.c
