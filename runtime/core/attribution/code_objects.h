/* What the core knows about each live code object that it has seen running: its function, its scope
 * verdict and its open probes. */
#ifndef APROF_ATTRIBUTION_CODE_OBJECTS_H
#define APROF_ATTRIBUTION_CODE_OBJECTS_H

#include "attribution/scope.h"
#include "attribution/sites.h"
#include "cpython/bytecode.h"

typedef struct {
    PyCodeObject *code; /* borrowed: its deallocator removes this record */
    Bytecode bytecode;  /* as it was before any probe opened */
    Function *function;
    Verdict verdict;
    bool module_decides; /* all code with the same globals has this verdict */
    /* The parts of the ledger's prediction table that may name its instructions. */
    uint64_t prediction_regions;
    int closed_for_now;      /* hashes and comparisons under way; only a checking build counts */
    VECTOR(uint32_t) opened; /* the code units of its open probes */
} Code;

/* The ledger, the sampler and the tracer share the sites, stacks and texts. Each retains them while it
 * runs, and the last to release them frees them. */
void codes_retain(void);
void codes_release(void);

Code *code_of(Frame *frame);       /* NULL if the frame has no code or is dying, or memory has run out */
Code *code_find(PyObject *object); /* NULL if code_of() has not met it */
void codes_forget(void);           /* closes every probe, and drops verdicts and cached contexts */

/* Once a single function has opted in, code that shares its globals no longer shares a verdict. */
EXTERN bool some_function_opted_in;

size_t codes_check(void); /* only in a checking build; returns the number of code units examined */

#endif
