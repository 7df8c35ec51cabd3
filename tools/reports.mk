noinst_LTLIBRARIES += tools/libreport.la
tools_libreport_la_SOURCES = tools/report.c tools/report.h
tools_libreport_la_CFLAGS = $(REPORT_CFLAGS)
tools_libreport_la_LIBADD = $(JSON_LIBS)
tools_libreport_la_LIBTOOLFLAGS = --tag=disable-shared
REPORT_CFLAGS = $(AM_CFLAGS) $(JSON_CFLAGS)
REPORT_LDADD = tools/libreport.la $(TOOL_LDADD)
