#include "heap/steps.h"
#include "heap/blocks.h"
#include "heap/references.h"

/* An instance with more attributes than this is assumed to fill its __dict__ from data. Its keys are then not
 * shown, since each would make a path of its own. */
enum { MAX_NAMED_ATTRIBUTES = 200 };

#define LITERAL(text) ((Step){.kind = LITERAL_STEP, .name = text})
#define LAST_RESORT(text) ((Step){.kind = LITERAL_STEP, .name = text, .is_last_resort = true})
#define INSIDE_WITH(keys) ((Step){.kind = NO_STEP, .keys_of_target = keys})
#define ITEM LITERAL("[*]")
#define INSIDE_HOLDER INSIDE_WITH(DATA_KEYS)

/* An interactive shell keeps its last results in `_`, `__` and `___`, and IPython's `_oh` is its `Out`. */
static bool
is_shells_alias(PyObject *name)
{
    Py_ssize_t length = PyUnicode_GET_LENGTH(name);
    return length <= 3 && (str_starts_with(name, &"___"[3 - length]) || str_starts_with(name, "_oh"));
}

static Step
attribute_step(PyObject *name, KeyUse keys)
{
    /* Only names from source code are shown, never keys from data. Python interns the names that code uses,
     * whereas a key that was parsed from data is seldom interned. */
    bool is_name = looks_like_identifier(name) && (keys == DECLARED_NAMES || PyUnicode_CHECK_INTERNED(name));
    return is_name ? (Step){ATTRIBUTE_STEP, name,
                            .is_last_resort = keys == DECLARED_NAMES && is_shells_alias(name)}
                   : LITERAL(".__dict__[*]");
}

static PyObject *
key_of(PyObject *dict, PyObject *target)
{
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);) {
        if (value == target) {
            return key;
        }
    }
    return NULL;
}

static Step
step_from_dict(PyObject *dict, KeyUse keys, PyObject *target, PyObject *key)
{
    if (keys == DATA_KEYS) {
        return key == AS_KEY ? LITERAL(".keys()") : ITEM;
    }
    key = key ?: key_of(dict, target);
    if (!key || key == AS_KEY) {
        return (Step){.kind = NO_STEP, .is_last_resort = true};
    }
    if (keys == THREAD_KEYS) {
        return INSIDE_WITH(ATTRIBUTE_NAMES);
    }
    bool is_data = keys == ATTRIBUTE_NAMES && PyDict_GET_SIZE(dict) > MAX_NAMED_ATTRIBUTES;
    return is_data ? LITERAL(".__dict__[*]") : attribute_step(key, keys);
}

Step
step_from_frame(Frame *frame, PyObject *target)
{
    Step step = {.kind = LOCAL_STEP, .code = frame_code(frame)};
    for (int i = 0; step.code && !step.name && i < step.code->co_nlocalsplus; i++) {
        if (frame_local(frame, i) == target) {
            step.name = PyTuple_GET_ITEM(step.code->co_localsplusnames, i);
        }
    }
    /* An operand, as the list in `self.items.append(load())`, is better named by way of a variable. */
    step.is_last_resort = !step.name;
    if (target == frame->f_locals) { /* a class body's variables, or what locals() returned */
        step.keys_of_target = ATTRIBUTE_NAMES;
        step.is_last_resort = true;
    }
    return step;
}

Step
step_to_function_part(PyFunctionObject *function, PyObject *tuple, Py_ssize_t index)
{
    PyCodeObject *code = (PyCodeObject *)function->func_code;
    bool is_cell = tuple == function->func_closure;
    index += (is_cell ? code->co_nlocalsplus : code->co_argcount) - PyTuple_GET_SIZE(tuple);
    PyObject *name = index >= 0 ? PyTuple_GET_ITEM(code->co_localsplusnames, index) : NULL;
    return (Step){.kind = is_cell ? CLOSURE_STEP : DEFAULT_STEP, .name = name, .code = code};
}

static Step
step_from_context_node(PyObject *node, PyObject *target)
{
    /* Nodes that vary in size end in an array of variables and their values. */
    PyObject **pairs = (PyObject **)((char *)node + Py_TYPE(node)->tp_basicsize);
    for (Py_ssize_t i = 0; Py_TYPE(node)->tp_itemsize && i + 1 < Py_SIZE(node); i += 2) {
        if (pairs[i] && pairs[i + 1] == target && PyContextVar_CheckExact(pairs[i])) {
            return (Step){.kind = CONTEXT_STEP, .name = ((PyContextVar *)pairs[i])->var_name};
        }
    }
    return INSIDE_HOLDER;
}

static Step
step_from_cache(PyObject *wrapper, PyObject *target)
{
    if (PyFunction_Check(target)) {
        return LITERAL(".__wrapped__");
    }
    if (((CacheLink *)wrapper)->next == (void *)wrapper) {
        return PyDict_CheckExact(target) ? LITERAL(".<cache>") : INSIDE_HOLDER;
    }
    /* A bounded cache's tp_traverse reports each key and result directly, as well as the dict that holds
     * them. */
    for (PyObject **field = (PyObject **)(wrapper + 1);
         (char *)field < (char *)wrapper + Py_TYPE(wrapper)->tp_basicsize; field++) {
        if (*field == target && PyDict_CheckExact(target)) {
            return LITERAL(BOUNDED_CACHE_STEP);
        }
    }
    return LITERAL(BOUNDED_CACHE_STEP "[*]");
}

/* Names the fields that Python code reads through a getter. If `target` is in none of them, the step's `name`
 * is NULL. */
static Step
known_field(PyObject *holder, PyObject *target)
{
#define FIELD(Struct, field, step)                         \
    if ((PyObject *)((Struct *)holder)->field == target) { \
        return step;                                       \
    }
    if (PyExceptionInstance_Check(holder)) {
        FIELD(PyBaseExceptionObject, args, LITERAL(".args"))
        FIELD(PyBaseExceptionObject, traceback, LITERAL(".__traceback__"))
        FIELD(PyBaseExceptionObject, cause, LITERAL(".__cause__"))
        FIELD(PyBaseExceptionObject, context, LITERAL(".__context__"))
    }
    else if (PyTraceBack_Check(holder)) {
        FIELD(PyTracebackObject, tb_next, LITERAL(".tb_next"))
    }
    else if (PyFunction_Check(holder)) {
        FIELD(PyFunctionObject, func_code, LITERAL(".__code__"))
        FIELD(PyFunctionObject, func_globals,
              ((Step){LITERAL_STEP, ".__globals__", NULL, DECLARED_NAMES, true, false}))
        FIELD(PyFunctionObject, func_kwdefaults,
              ((Step){LITERAL_STEP, ".__kwdefaults__", NULL, DECLARED_NAMES, false, false}))
        FIELD(PyFunctionObject, func_annotations, LITERAL(".__annotations__"))
    }
    else if (PyType_Check(holder)) {
        FIELD(PyTypeObject, tp_mro, LAST_RESORT(".__mro__"))
        FIELD(PyTypeObject, tp_bases, LAST_RESORT(".__bases__"))
        FIELD(PyTypeObject, tp_base, LAST_RESORT(".__base__"))
        FIELD(PyTypeObject, tp_subclasses, LITERAL(".__subclasses__()"))
    }
    else if (PyCFunction_Check(holder)) {
        FIELD(PyCFunctionObject, m_self, LITERAL(".__self__"))
    }
    else if (shape_of(holder) == NDARRAY_SHAPE) {
        FIELD(Ndarray, base, LITERAL(".base"))
        FIELD(Ndarray, data_type, LAST_RESORT(".dtype"))
    }
    else if (shape_of(holder) == FUTURE_SHAPE) {
        FIELD(Future, loop, LAST_RESORT("._loop"))
        FIELD(Future, first_callback, LITERAL("._callbacks[*]"))
        FIELD(Future, callbacks, LITERAL("._callbacks"))
        FIELD(Future, exception, LITERAL(".exception()"))
        FIELD(Future, traceback, LITERAL(".exception().__traceback__"))
        FIELD(Future, result, LITERAL(".result()"))
    }
    return INSIDE_HOLDER;
}

/* Finds the target among the holder's __slots__, or the members that its C type declares. */
static const char *
member_name(PyObject *holder, PyObject *target)
{
    for (PyTypeObject *type = Py_TYPE(holder); type; type = type->tp_base) {
        for (PyMemberDef *member = type->tp_members; member && member->name; member++) {
            if ((member->type == T_OBJECT || member->type == T_OBJECT_EX) &&
                *(PyObject **)((char *)holder + member->offset) == target) {
                return member->name;
            }
        }
    }
    return NULL;
}

static PyObject *
attribute_name(PyObject *holder, PyObject *target)
{
    PyDictValues *values = instance_values(holder);
    PyDictKeysObject *keys = values ? ((PyHeapTypeObject *)Py_TYPE(holder))->ht_cached_keys : NULL;
    for (Py_ssize_t i = 0; keys && i < keys->dk_nentries; i++) {
        if (values->values[i] == target) {
            return shared_key_entries(keys)[i].me_key;
        }
    }
    return NULL;
}

static Step
unnamed_step(PyObject *holder, PyObject *target, PyObject *key)
{
    switch (shape_of(holder)) {
    case DICT_SHAPE:
    case ORDERED_DICT_SHAPE:
        return step_from_dict(holder, DATA_KEYS, target, key);
    case TUPLE_SHAPE:
    case LIST_SHAPE:
    case SET_SHAPE:
    case DEQUE_SHAPE:
    case NDARRAY_SHAPE:
        return ITEM;
    case FRAME_SHAPE:
        if (target == (PyObject *)((PyFrameObject *)holder)->f_back) {
            return LAST_RESORT(".f_back");
        }
        return step_from_frame(((PyFrameObject *)holder)->f_frame, target);
    case GENERATOR_SHAPE:
        return step_from_frame(generator_frame(holder), target);
    case CACHE_SHAPE:
        return step_from_cache(holder, target);
    case CONTEXT_NODE_SHAPE:
        return step_from_context_node(holder, target);
    case THREAD_LOCAL_SHAPE:
        return INSIDE_WITH(THREAD_KEYS);
    case FUTURE_SHAPE:
        if (is_any_generator(target)) {
            return (Step){
                .kind = LITERAL_STEP, .name = TASK_STEP, .is_last_resort = true, .enters_task = true};
        }
        return (Step){.kind = FIELD_STEP};
    case UNKNOWN_SHAPE:
        return Py_IS_TYPE(holder, &PyDictProxy_Type) ? INSIDE_HOLDER : (Step){.kind = FIELD_STEP};
    default:
        return INSIDE_HOLDER;
    }
}

Step
step_between(PyObject *holder, KeyUse keys, PyObject *target, PyObject *key)
{
    if (is_block(holder) || is_block(target)) {
        /* A model's weights are the model's, although a loss's graph reaches them in fewer steps. */
        bool is_anothers = is_block(holder) && (!is_block(target) || ((Block *)target)->is_front);
        return (Step){.kind = is_block(target) ? NO_STEP : FIELD_STEP, .is_last_resort = is_anothers};
    }
    if (PyList_CheckExact(holder) || PyTuple_CheckExact(holder)) {
        return ITEM;
    }
    if (PyDict_CheckExact(holder)) {
        return step_from_dict(holder, keys, target, key);
    }
    PyObject *attribute = attribute_name(holder, target);
    if (attribute) {
        return attribute_step(attribute, ATTRIBUTE_NAMES);
    }
    if (target == (PyObject *)Py_TYPE(holder)) {
        return LAST_RESORT(".__class__");
    }
    if (PyDict_Check(target) && target == instance_dict(holder)) {
        return INSIDE_WITH(PyType_Check(holder) || PyModule_Check(holder) ? DECLARED_NAMES : ATTRIBUTE_NAMES);
    }
    Step step = known_field(holder, target);
    if (step.name) {
        return step;
    }
    const char *member = PyTraceBack_Check(holder) ? NULL : member_name(holder, target);
    return member ? (Step){.kind = MEMBER_STEP, .name = member} : unnamed_step(holder, target, key);
}

void
append_function_and_variable(Step step)
{
    append_str(step.code ? step.code->co_qualname : NULL);
    append_utf8(step.name ? "(): " : "()");
    append_str((PyObject *)step.name);
}

StringId
step_string(Step step, PyTypeObject *target_type)
{
    StringId type = step.kind == FIELD_STEP ? type_name_id(target_type) : 0;
    switch (step.kind) {
    case NO_STEP:
        break;
    case LITERAL_STEP:
        append_utf8(step.name);
        break;
    case MEMBER_STEP:
        append_utf8(".");
        append_utf8(step.name);
        break;
    case ATTRIBUTE_STEP:
        append_utf8(".");
        append_str((PyObject *)step.name);
        break;
    case FIELD_STEP:
        append_utf8(".<");
        append_utf8(strrchr(string_text(type), '.') ? strrchr(string_text(type), '.') + 1
                                                    : string_text(type));
        append_utf8(">");
        break;
    case CONTEXT_STEP:
        append_utf8(" -> ContextVar ");
        append_str((PyObject *)step.name);
        break;
    case LOCAL_STEP:
    case CLOSURE_STEP:
    case DEFAULT_STEP:
        append_utf8(step.kind == CLOSURE_STEP   ? " -> closure of "
                    : step.kind == DEFAULT_STEP ? " -> default of "
                                                : " -> ");
        append_function_and_variable(step);
        break;
    }
    return end_string();
}
