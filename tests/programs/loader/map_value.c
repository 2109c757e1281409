/* Global data that is one byte past what kmalloc() gives. */
#include "common.h"

char large[(4 << 20) + 1];

PROGRAM any(void *ctx) { return 0; }
