/* The walker's texts. Equal ones have the same Word. They are made only of names: of modules, types,
 * functions, variables and attributes. */
#ifndef APROF_HEAP_WORDS_H
#define APROF_HEAP_WORDS_H

#include "heap/shapes.h"

typedef uint32_t Word;

/* A word is built from pieces, and is cut short if it gets very long. */
void add_text(const char *utf8);
void add_str(PyObject *text);
Word end_word(void);

Word word_of(const char *utf8);
const char *text_of(Word word); /* valid until the next word ends */

Word type_word(PyTypeObject *type); /* the name that the ledger has for it */

/* The value under a key that is a str, if it is a str too; or NULL. */
PyObject *str_in(PyObject *dict, const char *key);
bool str_starts_with(PyObject *text, const char *prefix);
bool looks_like_identifier(PyObject *object);

#endif
