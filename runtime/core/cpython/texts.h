/* Interned copies of strings. The core names files, functions and types by these, so that it keeps no
 * Python object alive. */
#ifndef APROF_CPYTHON_TEXTS_H
#define APROF_CPYTHON_TEXTS_H

#include "cpython/compat.h"

/* The number of an interned string. 0 is the empty string. */
typedef uint32_t Text;

Text text_from_utf8(const char *utf8, size_t size);
Text text_from_object(PyObject *string); /* 0 for NULL and for anything but a str */
const char *text_utf8(Text text);
PyObject *text_to_object(Text text);
uint32_t text_count(void);
void texts_clear(void);

#endif
