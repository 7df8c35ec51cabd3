REPORT_CFLAGS = $(AM_CFLAGS) $(JSON_CFLAGS)
tools_libreport_la_CFLAGS = $(REPORT_CFLAGS) $(PNG_CFLAGS)
tools_libreport_la_LIBADD = $(JSON_LIBS)
tools_libreport_la_LIBTOOLFLAGS = --tag=disable-shared
tools_libreport_la_SOURCES = \
	tools/report/inspection.c tools/report/inspection.h \
	tools/report/picture.c tools/report/picture.h \
	tools/report/prometheus.c tools/report/prometheus.h \
	tools/report/report.c tools/report/report.h
