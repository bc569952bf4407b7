#include "base/checks.h"
#include <stdio.h>
#include <stdlib.h>

#ifdef APROF_CHECKED
THREAD_LOCAL bool is_in_hook;

void
assertion_failed(const char *condition, const char *function, const char *file, int line)
{
    fprintf(stderr, "aprof: %s:%d: %s: assertion failed: %s\n", file, line, function, condition);
    abort();
}
#endif
