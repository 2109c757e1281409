#include "common.h"

extern _Bool CONFIG_NO_SUCH_OPTION __kconfig;

PROGRAM uses(void *ctx) { return CONFIG_NO_SUCH_OPTION; }
PROGRAM bystander(void *ctx) { return 0; }
