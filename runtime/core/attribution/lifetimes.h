/* Decides how long the records in this folder live. A Code is freed with its code object, and the shared
 * functions, sites, stacks and texts are freed when the last profiler that uses them stops. */
#ifndef APROF_ATTRIBUTION_LIFETIMES_H
#define APROF_ATTRIBUTION_LIFETIMES_H

#include "attribution/code_objects.h"

/* The ledger, the sampler and the tracer share the tables of sites, stacks and texts. Each retains the tables
 * while it runs, and the last release frees them. */
void tables_retain(void);
void tables_release(void);

void codes_forget(void);  /* closes every probe, and drops verdicts and cached contexts */
size_t codes_check(void); /* only in a checking build; returns the number of code units examined */

#endif
