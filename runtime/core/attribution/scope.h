/* Decides which code is the user's. scope.py writes the rules, and this file applies them without running
 * Python code, for both the import hook and the allocator hooks. */
#ifndef APROF_ATTRIBUTION_SCOPE_H
#define APROF_ATTRIBUTION_SCOPE_H

#include "cpython/compat.h"
#include "base/schema.h"

typedef enum { VERDICTS(AS_ENUMERATOR_WITH_VALUE) } Verdict;

int scope_set_rules(PyObject *rules);
Verdict scope_verdict(const char *module, const char *path);

#endif
