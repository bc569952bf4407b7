/* The walker's texts. Equal ones have the same Word. They are made only of names: of modules, types,
 * functions, variables and attributes. */
#ifndef APROF_HEAP_STRINGS_H
#define APROF_HEAP_STRINGS_H

#include "heap/shapes.h"

typedef uint32_t StringId;

/* A word is built from pieces, and is cut short if it gets very long. */
void append_utf8(const char *utf8);
void append_str(PyObject *text);
StringId end_string(void);

StringId intern_string(const char *utf8);
const char *string_text(StringId id); /* valid until the next word ends */

StringId type_name_id(PyTypeObject *type); /* the name that the ledger has for it */

/* The value under a key that is a str, if it is a str too; or NULL. */
PyObject *str_in(PyObject *dict, const char *key);
bool str_starts_with(PyObject *text, const char *prefix);
bool looks_like_identifier(PyObject *object);

#endif
