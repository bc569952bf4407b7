#include "cpython/interpreter.h"

Interpreter interpreter;
