/* Checks that the interpreter's private structs match the headers that the core was built with, since their
 * fields can move in a patch release. The check never writes through those structs. */
#ifndef APROF_CPYTHON_LAYOUT_H
#define APROF_CPYTHON_LAYOUT_H

#include "cpython/compat.h"

void layout_check(void); /* fills in `interpreter`; call it as the core loads */

#endif
