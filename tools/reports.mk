# The tools that work on whole filters.
bin_PROGRAMS += tools/bloom-drop tools/bloom-inspect tools/bloom-merge tools/bloom-stats

noinst_LTLIBRARIES += tools/libreport.la
tools_libreport_la_SOURCES = tools/report.c tools/report.h
tools_libreport_la_CFLAGS = $(REPORT_CFLAGS)
tools_libreport_la_LIBADD = $(JSON_LIBS)
tools_libreport_la_LIBTOOLFLAGS = --tag=disable-shared
REPORT_CFLAGS = $(AM_CFLAGS) $(JSON_CFLAGS)
REPORT_LDADD = tools/libreport.la $(TOOL_LDADD)

tools_bloom_drop_SOURCES = tools/bloom-drop.c
tools_bloom_drop_LDADD = $(TOOL_LDADD)

tools_bloom_inspect_SOURCES = tools/bloom-inspect.c tools/picture.c tools/picture.h \
	tools/inspection.c tools/inspection.h tools/inspection-json.c tools/inspection-text.c
tools_bloom_inspect_CFLAGS = $(REPORT_CFLAGS) $(PNG_CFLAGS)
tools_bloom_inspect_LDADD = $(REPORT_LDADD) $(PNG_LIBS)

tools_bloom_merge_SOURCES = tools/bloom-merge.c
tools_bloom_merge_CFLAGS = $(REPORT_CFLAGS)
tools_bloom_merge_LDADD = $(REPORT_LDADD)

tools_bloom_stats_SOURCES = tools/bloom-stats.c tools/prometheus.c tools/prometheus.h
tools_bloom_stats_CFLAGS = $(REPORT_CFLAGS)
tools_bloom_stats_LDADD = $(REPORT_LDADD)
