#include "attribution/code_objects.h"
#include "attribution/activity.h"

bool some_function_opted_in;

Map live_codes, functions_by_code;
int table_users;

Code *
code_find(PyObject *object)
{
    return (Code *)map_get(&live_codes, (uint64_t)object);
}

void
code_release_function(PyObject *object)
{
    Function *function = (Function *)map_pop(&functions_by_code, (uint64_t)object);
    if (function) {
        function->user_count--;
        usage_touch(&function->usage);
    }
}

Code *
code_of(Frame *frame)
{
    ASSERT(table_users > 0);
    PyCodeObject *object = frame_code(frame);
    Code *code = object ? (Code *)map_get(&live_codes, (uint64_t)object) : NULL;
    if (code || !object || memory_exhausted || frame_is_dying(frame)) {
        return code;
    }
    PyObject *bytecode = bytecode_copy(object);
    if (!bytecode) {
        return NULL;
    }
    Text path;
    Function *function = function_describe(frame, bytecode, &path);
    code = function && map_make_room(&functions_by_code)
               ? map_put_new(&live_codes, (uint64_t)object, sizeof *code)
               : NULL;
    if (!code) {
        own_free(bytecode);
        return NULL;
    }
    code_release_function((PyObject *)object);
    map_put(&functions_by_code, (uint64_t)object, (uint64_t)function);
    function->user_count++;
    code->code = object;
    code->bytecode.bytes = bytecode;
    code->function = function;
    code->verdict = function->flags & OPTED_IN ? INSIDE
                    : function->flags & OPTED_OUT
                        ? OUTSIDE
                        : scope_verdict(text_utf8(function->module), text_utf8(path ? path : function->file));
    function->is_testable = code->verdict == INSIDE && strcmp(text_utf8(function->module), "__main__");
    code->module_shares_verdict = path && !function->flags && !some_function_opted_in;
    if (eviction_is_due()) { /* only the general path evicts, and new code alone might never reach it */
        fast_path.thread = NO_FAST_THREAD;
    }
    return code;
}
