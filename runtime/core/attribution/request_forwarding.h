/* Recognizes code that only passes requests on: a middleware, or the line that starts a server. It is the
 * nearest code in scope for all that a framework does, and the cause of none of it. */
#ifndef APROF_ATTRIBUTION_REQUEST_FORWARDING_H
#define APROF_ATTRIBUTION_REQUEST_FORWARDING_H

#include "cpython/compat.h"

/* Bits. A call passes requests on if the caller's `passes` and the callee's `takes` have one in common. */
enum { ONE_REQUEST = 1, ALL_REQUESTS = 2 };

typedef struct {
    uint8_t forwards, serves;
} RequestRole;

/* `table` is a dict from a package to the name of its function that serves until the process ends, or to
 * None. */
void requests_set_servers(PyObject *table);

RequestRole request_role(PyCodeObject *code, const char *module, const char *package);

#endif
