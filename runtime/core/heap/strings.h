/* The walker's interned strings. Equal strings have the same StringId. They are built only from names (of
 * modules, types, functions, variables and attributes), never from the program's data. */
#ifndef APROF_HEAP_STRINGS_H
#define APROF_HEAP_STRINGS_H

#include "heap/shapes.h"

typedef uint32_t StringId;

/* A string is built by appending pieces and then calling end_string(). A very long one is truncated. */
void append_utf8(const char *utf8);
void append_str(PyObject *text);
StringId end_string(void);

StringId intern_string(const char *utf8);
const char *string_text(StringId id); /* valid until the next end_string() */

StringId type_name_id(PyTypeObject *type); /* the same name that the ledger uses */

/* These look a key up without allocating. The second returns NULL unless the value is a str. */
PyObject *value_in(PyObject *dict, const char *key);
PyObject *str_in(PyObject *dict, const char *key);
bool str_starts_with(PyObject *text, const char *prefix);
bool looks_like_identifier(PyObject *object);

#endif
