/* Functions and their instructions, described by content so that they outlive the code objects.
 * Code that is defined and dropped again and again shares one description. */
#ifndef APROF_ATTRIBUTION_SITES_H
#define APROF_ATTRIBUTION_SITES_H

#include "attribution/request_forwarding.h"
#include "cpython/texts.h"
#include "base/schema.h"
#include "base/vector.h"
#include "attribution/marker.h"
#include "attribution/line_table.h"

typedef struct Site Site;

enum { MARKER_FLAGS(AS_ENUMERATOR_WITH_VALUE) };

typedef struct {
    Text module, name, file;
    Text package; /* the top-level package; 0 for generated code that belongs to no module */
    int first_line, first_column;
    int flags;
    bool instrumented;
    bool is_testable; /* it was in scope when its code was last looked up, and is not of __main__ */
    RequestRole requests;
    uint32_t unit_count;
    Unit *units;
    Site *whole; /* stands for the function itself, in call traces */
    LineCursor cursor;
    uint32_t user_count; /* live code objects, and traced calls under way */
    NameUsage usage;
} Function;

struct Site {
    uint32_t id;
    Function *function;
    int pc; /* in the original bytecode; -1 if there is no instruction */
    int opcode;
    SourceRange source;
    uint32_t probe; /* index of the code unit that jumps over its probe, or 0 */
    /* For a display, which makes nothing but one object and its storage, that object's type. NULL for
     * other instructions, and in code that was not rewritten. */
    PyTypeObject *displayed_type;
    bool displays_items; /* it is a list display with at least one item */
};

/* Always present, with these ids. Two read <overflow>: one stands for a stack or a path that
 * was not stored, and the other for one function whose name was forgotten. The last stands for frames that
 * were left out of the middle of a stack. */
enum { SITE_NO_FRAME, SITE_OVERFLOW, SITE_EVICTED, SITE_OMITTED, FIRST_STORED_SITE };

void sites_init(void);
void sites_clear(void);

Site *site_with_id(uint32_t id);
Site *site_named(const char *name); /* a site with no code, which reads <name> */
uint32_t site_count(void);          /* every id is below this, and so is the number of functions */

/* `bytecode` is the code's co_code. `path` receives the file that decides its scope. If memory has run out,
 * the first returns NULL and the second the function's whole site. */
Function *function_describe(Frame *frame, PyObject *bytecode, Text *path);
Site *site_at(Function *function, PyCodeObject *code, PyObject *bytecode, uint32_t unit);

/* ---- Folding ---- */

void functions_mark_alive(void);
NameUsage **functions_list_usages(NameUsage **next); /* returns the end of what it wrote */
void functions_sweep(void);                          /* before texts_sweep() */

HOT Site *
site_after_eviction(Site *site)
{
    return site->function->usage.is_evicted ? site_with_id(SITE_EVICTED) : site;
}

#endif
