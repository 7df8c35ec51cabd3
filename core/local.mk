libinternal_la_SOURCES += \
	core/digest.h \
	core/error.c core/error.h \
	core/kernel.c core/kernel.h core/kernel_template.h \
	core/kernel_block.h core/kernel_hash.h core/kernel_line.h core/kernel_scan.h \
	core/kernel_avx2.c core/kernel_avx512.c core/kernel_baseline.c \
	core/pages.c core/pages.h \
	core/sizing.c core/sizing.h \
	core/textbook.c \
	core/tier.c core/tier.h
