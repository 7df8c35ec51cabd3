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
	variants/tiers/bits.c \
	variants/tiers/chunks.c variants/tiers/chunks.h \
	variants/tiers/config.c variants/tiers/config.h \
	variants/tiers/counters.c \
	variants/tiers/describe.c \
	variants/tiers/estimate.c variants/tiers/estimate.h \
	variants/tiers/fold.c \
	variants/tiers/growth.c variants/tiers/growth.h \
	variants/tiers/merge_plan.c variants/tiers/merge_plan.h \
	variants/tiers/ops.h \
	variants/tiers/picks.h \
	variants/tiers/removal.c variants/tiers/removal.h \
	variants/tiers/replay.c \
	variants/tiers/search.c variants/tiers/search.h \
	variants/tiers/stack.c variants/tiers/stack.h \
	variants/tiers/survey.c variants/tiers/survey.h \
	variants/tiers/table.c variants/tiers/table.h \
	variants/tiers/upkeep.c
