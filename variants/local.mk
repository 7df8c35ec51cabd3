libinternal_la_SOURCES += \
	variants/changes.c variants/changes.h \
	variants/config.c variants/config.h \
	variants/expiry.c variants/expiry.h \
	variants/growth.c variants/growth.h \
	variants/keys.c variants/keys.h variants/picks.h variants/removal.c variants/staging.c \
	variants/merge.c variants/merge.h \
	variants/stack.c variants/stack.h
