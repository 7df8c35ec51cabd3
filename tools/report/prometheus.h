/* The health of filters in Prometheus's text format. */
#ifndef TOOLS_REPORT_PROMETHEUS_H
#define TOOLS_REPORT_PROMETHEUS_H

#include <json.h>

/* `filters` is an array of the objects that bloom-stats --json prints. */
void prometheus_print(json_object *filters);

#endif
