#include "attribution/scope.h"
#include "base/vector.h"

typedef struct {
    char *prefix;
    bool is_path;
    Verdict verdict;
} Rule;

static VECTOR(Rule) rules;

/* Takes a list of (prefix in UTF-8, is_path, verdict). The first rule that matches decides. */
int
scope_set_rules(PyObject *list)
{
    while (rules.count) {
        free(rules.items[--rules.count].prefix);
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++) {
        const char *prefix;
        int is_path, verdict;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(list, i), "ypi", &prefix, &is_path, &verdict)) {
            return -1;
        }
        Rule rule = {strcpy(alloc_zeroed(strlen(prefix) + 1), prefix), is_path, verdict};
        VECTOR_PUSH(rules, rule);
    }
    return 0;
}

/* An empty prefix covers everything; any other must end where a part of the name ends. */
static bool
covers(const char *prefix, const char *name, char separator)
{
    size_t length = strlen(prefix);
    return !length || (!strncmp(prefix, name, length) && (!name[length] || name[length] == separator));
}

Verdict
scope_verdict(const char *module, const char *path)
{
    bool has_file = *path && *path != '<';
    for (Rule *rule = rules.items; rule < rules.items + rules.count; rule++) {
        if (rule->is_path ? has_file && covers(rule->prefix, path, '/') : covers(rule->prefix, module, '.')) {
            return rule->verdict;
        }
    }
    return has_file ? INSIDE : OUTSIDE;
}
