/* Recognizes code that only forwards requests: a middleware, or the line that starts a server. Such code is
 * the nearest frame in scope for everything that the framework does, but causes none of it, and so must not
 * be charged. */
#ifndef APROF_ATTRIBUTION_REQUEST_FORWARDING_H
#define APROF_ATTRIBUTION_REQUEST_FORWARDING_H

#include "cpython/compat.h"

/* Bit flags: a middleware forwards one request, and a main program forwards all. A call forwards requests if
 * the caller's `forwards` and the callee's `serves` have a bit in common. */
enum { ONE_REQUEST = 1, ALL_REQUESTS = 2 };

typedef struct {
    uint8_t forwards, serves;
} RequestRole;

/* `table` is a dict from a package to the name of its function that serves until the process ends, or to
 * None. */
void requests_set_servers(PyObject *table);

bool is_server_package(const char *package);

RequestRole request_role(PyCodeObject *code, const char *module, const char *package);

#endif
