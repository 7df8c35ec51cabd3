#include "tests/support/runner.h"
