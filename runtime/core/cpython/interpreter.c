#include "cpython/interpreter.h"

Interpreter interpreter;

void
interpreter_init(void)
{
    interpreter.main = PyInterpreterState_Main();
    interpreter.running_thread = running_thread_slot(interpreter.main);
}
