#include "cpython/interpreter.h"
#include "cpython/layout.h"

Interpreter interpreter;

void
interpreter_init(void)
{
    if (interpreter.layout_is_known) { /* the module was loaded again, perhaps with the free lists closed */
        return;
    }
    interpreter.main = PyInterpreterState_Main();
    interpreter.layout_is_known = layout_matches_headers();
    if (interpreter.layout_is_known) {
        interpreter.running_thread = running_thread_slot(interpreter.main);
    }
}
