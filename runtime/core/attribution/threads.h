/* What each thread is doing, and the gate that lets the common case skip asking. */
#ifndef APROF_ATTRIBUTION_THREADS_H
#define APROF_ATTRIBUTION_THREADS_H

#include "cpython/texts.h"

int threads_init(void);
Text thread_name(PyThreadState *thread);

/* The context variable behind label(). Its values are ids that runtime/labels.py explains. */
EXTERN PyObject *label_variable;
uint32_t label_of_running_thread(void);
uint32_t label_of_paused_thread(PyThreadState *thread);

#endif
