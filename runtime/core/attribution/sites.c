#include "attribution/sites.h"
#include "attribution/line_table.h"
#include "attribution/marker.h"
#include "base/hash.h"
#include "base/map.h"

SiteVector sites;
static Map functions;
static PyObject *name_key, *file_key;

int
sites_init(void)
{
    name_key = PyUnicode_InternFromString("__name__");
    file_key = PyUnicode_InternFromString("__file__");
    return name_key && file_key ? 0 : -1;
}

static Site *
site_new(Function *function)
{
    Site *site = alloc_zeroed(sizeof *site);
    int line = function->first_line;
    *site = (Site){sites.count,  function,         .pc = -1,        .line = line,
                   .column = -1, .end_line = line, .end_column = -1};
    VECTOR_PUSH(sites, site);
    return site;
}

static Function *
function_new(uint64_t hash, Function description)
{
    Function *function = alloc_zeroed(sizeof *function);
    *function = description;
    function->whole = site_new(function);
    map_put(&functions, hash, (uint64_t)function);
    return function;
}

void
sites_begin(void)
{
    const char *names[] = {[SITE_NO_FRAME] = "<interpreter>", [SITE_OVERFLOW] = "<overflow>"};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(names); i++) {
        Text name = text_from_utf8(names[i], strlen(names[i]));
        /* Even keys, since the hashes of real functions are odd. */
        function_new(2 * (i + 1), (Function){.name = name});
    }
}

void
sites_clear(void)
{
    for (uint32_t i = 0; i < sites.count; i++) {
        free(sites.items[i]);
    }
    VECTOR_CLEAR(sites);
    MAP_EACH(item, &functions) {
        free(((Function *)item->value)->units);
    }
    map_free_values(&functions);
}

static Text
package_of(Text module)
{
    const char *name = text_utf8(module);
    return strncmp(name, "_frozen_importlib", 17) ? text_from_utf8(name, strcspn(name, "."))
                                                  : text_from_utf8("importlib", 9);
}

Function *
function_describe(Frame *frame, PyObject *bytecode, Text *path)
{
    PyCodeObject *code = frame_code(frame);
    Function found = {
        .module = text_from_object(PyDict_GetItem(frame->f_globals, name_key)),
        .name = text_from_object(code->co_qualname),
        .file = text_from_object(code->co_filename),
        .first_line = code->co_firstlineno,
        .unit_count = PyBytes_GET_SIZE(bytecode) / 2,
    };
    if (!strcmp(text_utf8(found.module), "__mp_main__")) { /* __main__, in a spawned worker */
        found.module = text_from_utf8("__main__", 8);
    }
    *path = text_from_object(PyDict_GetItem(frame->f_globals, file_key));
    const char *file = text_utf8(found.file);
    bool generated = *file == '<' && strncmp(file, "<frozen ", 8);
    if (*path || !generated) {
        found.package = package_of(found.module);
    }
    /* All dataclasses share one code name for __init__; only the function tells them apart. */
    if (generated && frame_function(frame)) {
        found.name = text_from_object(frame_function(frame)->func_qualname);
    }

    PyObject *marker = marker_of(code);
    found.flags = marker_flags(marker);
    uint64_t hash =
        hash_mix(hash_mix(hash_mix(found.module, (uint64_t)found.name << 32), found.file), found.first_line);
    hash = hash_bytes(hash_mix(hash, found.flags), PyBytes_AS_STRING(bytecode), PyBytes_GET_SIZE(bytecode));
    hash = hash_bytes(hash, PyBytes_AS_STRING(code->co_linetable), PyBytes_GET_SIZE(code->co_linetable)) | 1;
    Function *function = (Function *)map_get(&functions, hash);
    if (function) {
        return function;
    }

    function = function_new(hash, found);
    function->units = alloc_zeroed(found.unit_count * sizeof(Unit));
    const uint8_t *bytes = (const uint8_t *)PyBytes_AS_STRING(bytecode);
    function->instrumented = marker && marker_read(function, marker, bytes);
    if (!function->instrumented) {
        memset(function->units, 0, found.unit_count * sizeof(Unit));
        marker_read(function, NULL, bytes);
    }
    if (!PyUnicode_CompareWithASCIIString(code->co_name, "<lambda>") ||
        !PyUnicode_CompareWithASCIIString(code->co_name, "<genexpr>")) {
        function->first_column = line_table_first_column(function, code);
    }
    return function;
}

/* Only an empty dict counts as a display, and no set: inserting calls the keys' __hash__ and __eq__, which
 * can allocate anything. */
static PyTypeObject *
type_displayed_by(int opcode, bool is_empty)
{
    switch (opcode) {
    case BUILD_TUPLE:
        return &PyTuple_Type;
    case BUILD_LIST:
        return &PyList_Type;
    case BUILD_STRING:
        return &PyUnicode_Type;
    case MAKE_FUNCTION:
        return &PyFunction_Type;
    case BUILD_MAP:
        return is_empty ? &PyDict_Type : NULL;
    default:
        return NULL;
    }
}

Site *
site_at(Function *function, PyCodeObject *code, PyObject *bytecode, uint32_t unit)
{
    ASSERT(unit < function->unit_count);
    const uint8_t *bytes = (const uint8_t *)PyBytes_AS_STRING(bytecode);
    Unit *units = function->units;
    if (units[unit].partner && units[unit].partner < unit) {
        unit = units[unit].partner;
    }
    while (unit && bytes[2 * unit] == CACHE) {
        unit--;
    }
    while (unit + 1 < function->unit_count && (opcode_precedes_call(bytes[2 * unit]) ||
                                               bytes[2 * unit] == EXTENDED_ARG || bytes[2 * unit] == CACHE)) {
        unit++;
    }
    if (!units[unit].site) {
        Site *site = units[unit].site = site_new(function);
        site->pc = 2 * units[unit].original;
        site->opcode = bytes[2 * unit];
        site->probe = units[unit].partner;
        if (unit && site->probe == unit + 1) {
            bool is_empty = !bytes[2 * unit + 1] && bytes[2 * unit - 2] != EXTENDED_ARG;
            site->displayed_type = type_displayed_by(site->opcode, is_empty);
            site->displays_items = site->opcode == BUILD_LIST && !is_empty;
        }
        line_table_locate(site, code, unit);
    }
    return units[unit].site;
}
