/* Interpreter structs are private, and can move in a patch release. This tests, by reading alone, that they
 * are as the headers that the core was built with say. */
#ifndef APROF_CPYTHON_LAYOUT_H
#define APROF_CPYTHON_LAYOUT_H

#include "cpython/compat.h"

void layout_check(void); /* fills in `interpreter`; call it as the core loads */

#endif
