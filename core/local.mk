libinternal_la_SOURCES += \
	core/cgroup.c core/cgroup.h core/compiler.h \
	core/digest.h \
	core/error.c core/error.h \
	core/kernel.c core/kernel.h \
	core/kernel_avx2.c \
	core/kernel_avx512.c \
	core/kernel_baseline.c \
	core/kernel_hash.h \
	core/kernel_target.h \
	core/kernel_template.h \
	core/kernel_url.h \
	core/list.c core/list.h \
	core/heap.c core/heap.h \
	core/pages.c core/pages.h \
	core/thread.c core/thread.h \
	core/url.c core/url.h \
	core/bloom/cells.h \
	core/bloom/kernel.h \
	core/bloom/kernel_aim.h \
	core/bloom/kernel_block.h \
	core/bloom/kernel_line.h \
	core/bloom/kernel_scan.h \
	core/bloom/sizing.c core/bloom/sizing.h \
	core/bloom/textbook.c \
	core/bloom/tier.c core/bloom/tier.h \
	core/quotient/arena.c core/quotient/arena.h \
	core/quotient/kernel.h \
	core/quotient/line.c core/quotient/line.h \
	core/quotient/part.c core/quotient/part.h \
	core/quotient/set.c core/quotient/set.h \
	core/runs/kernel.h \
	core/runs/probe.h \
	core/runs/piece.c core/runs/piece.h \
	core/runs/sort.c core/runs/sort.h
