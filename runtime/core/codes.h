/* Live code objects: from a frame to its site, and the one-byte patch that opens a probe. */
#ifndef APROF_CODES_H
#define APROF_CODES_H

#include "scope.h"
#include "sites.h"

typedef struct Context Context;

typedef struct {
    PyCodeObject *code; /* borrowed: its deallocator removes this record */
    PyObject *bytecode; /* co_code, read before any patch, so that programs never see one */
    Function *function;
    Verdict verdict;
    bool module_decides;  /* all code with the same globals has this verdict */
    uint64_t guess_zones; /* where guesses may name its instructions */
    VECTOR(uint32_t) opened;
} Code;

/* What was running, whichever site is charged. runtime/readout.py has the same list. */
typedef enum { BY_CALL, BY_OPERATOR, BY_OTHER_INSTRUCTION, BY_DISPLAY, BY_TRACE_FUNCTION } Cause;

/* A direct-mapped cache entry for one address inside live bytecode. */
typedef struct {
    const _Py_CODEUNIT *instruction;
    Context *context; /* for allocations made right here with nothing else to record, or NULL */
    Site *site;
    Text package; /* 0 if hidden */
    uint8_t verdict, cause;
    bool module_decides;
    bool opened;
} Spot;

enum { SPOT_COUNT = 1 << 13 };
extern Spot spots[SPOT_COUNT];

HOT Spot *
spot_for(const _Py_CODEUNIT *instruction)
{
    return &spots[(uintptr_t)instruction / sizeof *instruction % SPOT_COUNT];
}

Spot *spot_fill(Frame *frame);
void spots_forget(void);

HOT Spot *
cached_spot(const Frame *frame)
{
    Spot *spot = spot_for(frame_instruction(frame));
    return LIKELY(spot->instruction == frame_instruction(frame)) ? spot : NULL;
}

/* Valid until the next call: two frames may share an entry. */
HOT Spot *
spot_of(Frame *frame)
{
    Spot *spot = cached_spot(frame);
    return spot ? spot : spot_fill(frame);
}

/* The ledger, the sampler and the tracer share the sites; the last to release them clears them. */
void codes_retain(void);
void codes_release(void);

Code *code_of(Frame *frame); /* NULL if the frame has no code of its own */
void probe_open(Frame *frame, Spot *spot);
void codes_forget(void); /* closes every probe, and drops verdicts and cached contexts */

extern bool some_function_opted_in;

#endif
