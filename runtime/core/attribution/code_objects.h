/* What the core knows about each live code object that it has seen running: its function, its scope
 * verdict and its open probes. */
#ifndef APROF_ATTRIBUTION_CODE_OBJECTS_H
#define APROF_ATTRIBUTION_CODE_OBJECTS_H

#include "attribution/scope.h"
#include "attribution/sites.h"
#include "cpython/bytecode.h"
#include "base/map.h"

typedef struct {
    PyCodeObject *code; /* borrowed: the code's deallocator removes this record */
    Bytecode bytecode;  /* as it was before any probe opened */
    Function *function;
    Verdict verdict;
    bool module_shares_verdict; /* all code with the same globals has this verdict */
    /* A bit for each region of the ledger's prediction table that may refer to this code's instructions. */
    uint64_t prediction_regions;
    int temporary_closings;  /* calls of hash or compare under way; counted only in a checking build */
    VECTOR(uint32_t) opened; /* the code units of its open probes */
} Code;

EXTERN Map live_codes; /* from a live code object to its Code */
/* From a live code object to its Function. Unlike `live_codes`, this outlasts a change of scope. */
EXTERN Map functions_by_code;
EXTERN int table_users; /* see tables_retain(). code_of() may be called only while there is one */

void code_release_function(PyObject *object); /* removes a code object from `functions_by_code` */
Code *code_of(Frame *frame);       /* NULL if the frame has no code or is dying, or memory has run out */
Code *code_find(PyObject *object); /* NULL if code_of() has not seen the object */

/* Set once any single function has opted in to profiling. From then on, two code objects with the same
 * globals can have different verdicts. */
EXTERN bool some_function_opted_in;

#endif
