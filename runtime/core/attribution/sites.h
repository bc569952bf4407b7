/* Describes functions and their instructions (sites). A description is keyed by the code's contents, not its
 * address, so it outlives the code object, and code that is defined and dropped repeatedly shares one
 * description. */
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
    bool is_testable; /* was in scope at the last lookup, and is not in __main__ */
    RequestRole requests;
    uint32_t unit_count;
    Insertions insertions; /* empty unless it is `instrumented` */
    Site *whole;           /* stands for the function itself, in call traces */
    LineCursor cursor;
    uint32_t user_count; /* the live code objects and running traced calls that refer to it */
    NameUsage usage;
} Function;

struct Site {
    uint32_t id;
    int pc; /* in the original bytecode; -1 if there is no instruction */
    Function *function;
    SourceRange source;
    uint32_t probe; /* the code unit of the jump over the site's probe, or 0 */
    uint8_t opcode;
    bool displays_items; /* true for a list display with at least one item */
    /* For a display, which makes nothing but one object and its storage, that object's type. NULL for
     * other instructions, and in code that was not rewritten. */
    PyTypeObject *displayed_type;
};

/* Sites that always exist, with these ids:
 *
 * - SITE_NO_FRAME reads <interpreter>, and is charged when no Python code is running.
 * - SITE_OVERFLOW reads <overflow>, and stands for a stack or a call path that there was no room to store.
 * - SITE_EVICTED also reads <overflow>, and stands for a function whose name was evicted.
 * - SITE_OMITTED stands for frames that were left out of the middle of a stack. */
enum { SITE_NO_FRAME, SITE_OVERFLOW, SITE_EVICTED, SITE_OMITTED, FIRST_STORED_SITE };

void sites_init(void);
void sites_clear(void);

Site *site_with_id(uint32_t id);
Site *site_without_code(const char *module, const char *name);
Site *site_named(const char *name); /* a site with no code, which reads <name> */
uint32_t site_count(void);          /* an upper bound on ids, and on the number of functions */

/* `bytecode` is the code's co_code. *path receives the module's __file__, which decides its scope. If memory
 * has run out, function_describe() returns NULL, and site_at() returns the site for the whole function. */
Function *function_describe(Frame *frame, PyObject *bytecode, Text *path);
Site *site_at(Function *function, PyCodeObject *code, PyObject *bytecode, uint32_t unit);

/* ---- Eviction ---- */

void functions_mark_alive(void);
NameUsage **functions_list_usages(NameUsage **next); /* appends at `next`, and returns the new end */
void functions_sweep(void);                          /* call it before texts_sweep() */

HOT Site *
site_after_eviction(Site *site)
{
    return site->function->usage.is_evicted ? site_with_id(SITE_EVICTED) : site;
}

#endif
