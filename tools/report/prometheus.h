/* The health of filters in Prometheus's text format. */
#pragma once

#include <json.h>

/* `filters` is an array of the objects that bloom-stats --json prints. */
void prometheus_print(json_object *filters);
