#include "attribution/request_forwarding.h"

static PyObject *servers; /* NULL until Python has given the table */

void
requests_set_servers(PyObject *table)
{
    Py_XSETREF(servers, Py_NewRef(table));
}

static bool
is_named(PyObject *name, const char *wanted)
{
    return !PyUnicode_CompareWithASCIIString(name, wanted);
}

/* Whether the last parameters have these names. Only `self` may come before them. */
static bool
has_parameters(PyCodeObject *code, const char *const *names, int count)
{
    int first = code->co_argcount - count;
    bool matches = first == 0 || first == 1;
    for (int i = 0; matches && i < count; i++) {
        matches = is_named(PyTuple_GET_ITEM(code->co_localsplusnames, first + i), names[i]);
    }
    return matches;
}

#define HAS_PARAMETERS(code, ...)                       \
    has_parameters(code, (const char *[]){__VA_ARGS__}, \
                   sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))

/* Whether the code is a WSGI or ASGI application, or the callable that Django, Starlette and aiohttp give a
 * middleware. A plain function that takes a request, such as Django's get_user(), is only a helper and does
 * not count. */
static bool
is_handler(PyCodeObject *code)
{
    bool is_callable_object = code->co_flags & CO_NESTED || is_named(code->co_name, "__call__");
    return HAS_PARAMETERS(code, "environ", "start_response") ||
           HAS_PARAMETERS(code, "scope", "receive", "send") ||
           (is_callable_object && HAS_PARAMETERS(code, "request"));
}

static bool
is_given_request(PyCodeObject *code)
{
    static const char *const names[] = {"request", "req", "environ", "env", "scope"};
    for (int i = 0; i < code->co_argcount; i++) {
        for (size_t n = 0; n < Py_ARRAY_LENGTH(names); n++) {
            if (is_named(PyTuple_GET_ITEM(code->co_localsplusnames, i), names[n])) {
                return true;
            }
        }
    }
    return false;
}

/* Returns the package's item of the table, or NULL. */
static PyObject *
serving_function_of(const char *package)
{
    /* A lookup would need the package's name as a str, and a hook may not allocate one. */
    PyObject *name, *function;
    for (Py_ssize_t at = 0; servers && PyDict_Next(servers, &at, &name, &function);) {
        if (PyUnicode_Check(name) && is_named(name, package)) {
            return function;
        }
    }
    return NULL;
}

bool
is_server_package(const char *package)
{
    return serving_function_of(package);
}

static bool
is_server(PyCodeObject *code, const char *package)
{
    PyObject *function = serving_function_of(package);
    return function && PyUnicode_Check(function) && !PyUnicode_Compare(function, code->co_name);
}

RequestRole
request_role(PyCodeObject *code, const char *module, const char *package)
{
    bool is_main = is_named(code->co_name, "main") ||
                   (is_named(code->co_name, "<module>") && !strcmp(module, "__main__"));
    return (RequestRole){
        .forwards = ONE_REQUEST * is_given_request(code) | ALL_REQUESTS * is_main,
        .serves = ONE_REQUEST * is_handler(code) | ALL_REQUESTS * is_server(code, package),
    };
}
