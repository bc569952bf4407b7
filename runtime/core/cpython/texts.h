/* Interned copies of strings. The core names files, functions and types by these, so that it keeps no
 * Python object alive. */
#ifndef APROF_CPYTHON_TEXTS_H
#define APROF_CPYTHON_TEXTS_H

#include "cpython/compat.h"
#include "base/name_usage.h"

/* The number of an interned string. 0 is the empty string. */
typedef uint32_t Text;
enum { TEXT_OVERFLOW = 1, TEXT_INTERPRETER, TEXT_OMITTED, FIRST_STORED_TEXT };

/* These give TEXT_OVERFLOW if memory has run out. */
Text text_from_utf8(const char *utf8, size_t size);
Text text_from_object(PyObject *string); /* 0 for NULL and for anything but a str */
const char *text_utf8(Text text);
PyObject *text_to_object(Text text);
uint32_t text_count(void); /* every Text is below this */
void texts_clear(void);

/* ---- Eviction ---- */

NameUsage *text_usage(Text text);
NameUsage **texts_list_usages(NameUsage **next); /* appends at `next`, and returns the new end */
void texts_sweep(void);

HOT Text
text_after_eviction(Text text)
{
    return text_usage(text)->is_evicted ? TEXT_OVERFLOW : text;
}

/* Returns the string as UTF-8, in a block that the caller frees with own_free(). Anything but a str gives an
 * empty string. Returns NULL if memory has run out. */
char *utf8_copy(PyObject *string);
char *encode_code_point(char *end,
                        Py_UCS4 point); /* appends up to 4 bytes of UTF-8, and returns the new end */

#endif
