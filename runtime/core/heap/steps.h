/* Describes a step: how a person would get from one object to another that it refers to, such as `.name` or
 * `[*]`. */
#ifndef APROF_HEAP_STEPS_H
#define APROF_HEAP_STEPS_H

#include "heap/strings.h"

typedef enum {
    NO_STEP,        /* the target is part of its holder, as an instance's dict is */
    LITERAL_STEP,   /* `name` is the text */
    MEMBER_STEP,    /* `name` is a C string */
    ATTRIBUTE_STEP, /* `name` is a str */
    FIELD_STEP,     /* an unnamed field, shown by the target's type */
    LOCAL_STEP,     /* `name` is a variable of `code`, or NULL for the rest of its frame */
    CLOSURE_STEP,
    DEFAULT_STEP,
    CONTEXT_STEP, /* `name` is that of a context variable */
} StepKind;

/* What the keys of a dict are. */
typedef enum {
    DATA_KEYS,
    DECLARED_NAMES,  /* of a module or class */
    ATTRIBUTE_NAMES, /* of an instance, which a program may also fill from its data */
    THREAD_KEYS,     /* of a threading.local: each value holds one thread's attributes */
} KeyUse;

typedef struct {
    StepKind kind;
    const void *name;
    PyCodeObject *code;
    KeyUse keys_of_target;
    bool is_last_resort; /* like `__class__`: any other route to the target gives a better name */
    bool enters_task;
} Step;

/* `key` is as in EachReference. If the holder is a dict, `keys` says what its keys are. */
Step step_between(PyObject *holder, KeyUse keys, PyObject *target, PyObject *key);
Step step_from_frame(Frame *frame, PyObject *target);

/* For an item of a function's tuple of cells or of defaults. */
Step step_to_function_part(PyFunctionObject *function, PyObject *tuple, Py_ssize_t index);

StringId step_string(Step step, PyTypeObject *target_type);
void append_function_and_variable(Step step); /* `flaky(): rows` */

#endif
