#include "cpython/jit_loops.h"
#include "cpython/compat_heap.h"
#include "cpython/interpreter.h"

static void
reset_in(PyCodeObject *code)
{
    for (Py_ssize_t i = 0; i < Py_SIZE(code); i++) {
        _Py_CODEUNIT *unit = _PyCode_CODE(code) + i;
        if (!looks_like_warm_loop(unit)) {
            continue;
        }
        PyObject *bytecode = PyCode_GetCode(code); /* cached, and with zeros for the inline caches */
        if (!bytecode) {
            return PyErr_Clear();
        }
        if ((uint8_t)PyBytes_AS_STRING(bytecode)[2 * i] == JUMP_BACKWARD) {
            *(uint8_t *)unit = JUMP_BACKWARD;
        }
        Py_DECREF(bytecode);
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(code->co_consts); i++) {
        if (PyCode_Check(PyTuple_GET_ITEM(code->co_consts, i))) {
            reset_in((PyCodeObject *)PyTuple_GET_ITEM(code->co_consts, i));
        }
    }
}

static void
reset_in_object(PyObject *object)
{
    int references;
    if (PyFunction_Check(object)) {
        reset_in((PyCodeObject *)PyFunction_GET_CODE(object));
    }
    else if (is_any_generator(object) && generator_code((PyGenObject *)object, &references)) {
        reset_in(generator_code((PyGenObject *)object, &references));
    }
}

void
jit_loops_reset(void)
{
    if (!warm_loops_ignore_jit_pause()) {
        return;
    }
    each_tracked_object(interpreter.main, reset_in_object);
    PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter.main);
    for (; thread; thread = PyThreadState_Next(thread)) {
        for (Frame *frame = *current_frame_slot(thread); frame; frame = frame->previous) {
            if (frame_runs_program(frame)) {
                reset_in(frame_code(frame));
            }
        }
    }
}
