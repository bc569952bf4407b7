/* Finds a thread's name and its current label, without running Python code. */
#ifndef APROF_ATTRIBUTION_THREADS_H
#define APROF_ATTRIBUTION_THREADS_H

#include "cpython/texts.h"

int threads_init(void);
Text thread_name(PyThreadState *thread);
void threads_mark_alive(void); /* keeps the names of live threads from being evicted */

/* The context variable behind label(), or NULL until one is used. Its values are ids from labels.py. */
EXTERN PyObject *label_variable;
EXTERN PyObject *label_texts; /* a list that has the labels for each id, as JSON in a bytes object */
const char *label_as_json(uint32_t id);
uint32_t label_of_running_thread(PyThreadState *thread);
uint32_t label_of_paused_thread(PyThreadState *thread);

#endif
