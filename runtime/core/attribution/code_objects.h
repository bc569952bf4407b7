/* Live code objects: from a frame to its site, and the one-byte patch that opens a probe. */
#ifndef APROF_ATTRIBUTION_CODE_OBJECTS_H
#define APROF_ATTRIBUTION_CODE_OBJECTS_H

#include "attribution/scope.h"
#include "attribution/sites.h"

typedef struct {
    PyCodeObject *code; /* borrowed: its deallocator removes this record */
    PyObject *bytecode; /* co_code, read before any patch, so that programs never see one */
    Function *function;
    Verdict verdict;
    bool module_decides;         /* all code with the same globals has this verdict */
    uint64_t prediction_regions; /* where predictions may name its instructions */
    VECTOR(uint32_t) opened;
} Code;

/* The ledger, the sampler and the tracer share the sites; the last to release them clears them. */
void codes_retain(void);
void codes_release(void);

Code *code_of(Frame *frame);       /* NULL if the frame has no code of its own */
Code *code_find(PyObject *object); /* NULL if code_of() has not met it */
void codes_forget(void);           /* closes every probe, and drops verdicts and cached contexts */

EXTERN bool some_function_opted_in;

#endif
