/* The machine code that `aprof heap PID` and its like copy into a process that did not opt in. It never runs
 * in the process that this core is loaded in. instrument/attach/ has the rest. */
#ifndef APROF_PLATFORM_ATTACH_STUB_H
#define APROF_PLATFORM_ATTACH_STUB_H

#include "platform/compiler.h"

/* The code is entered at its first byte, and runs at any address. It is empty on a platform that has none. */
EXTERN const char attach_stub[], attach_stub_end[];

/* The names of the 64-bit words of the request that the code is given, in order, with spaces between. */
EXTERN const char attach_request_fields[];

#endif
