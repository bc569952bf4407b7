#include "attribution/sites.h"
#include "cpython/lookups.h"
#include "base/hash.h"
#include "base/id_table.h"
#include "base/map.h"

static IdTable sites;
static Map functions;
static Map sites_by_unit; /* the keys are from site_key() */
static Site fixed_sites[FIRST_STORED_SITE];
static Function fixed_functions[FIRST_STORED_SITE];

static Site
whole_site(uint32_t id, Function *function)
{
    int line = function->first_line;
    return (Site){id, .pc = -1, .function = function, .source = {line, -1, line, -1}};
}

void
sites_init(void)
{
    for (uint32_t id = 0; id < FIRST_STORED_SITE; id++) {
        Text name = id == SITE_NO_FRAME  ? TEXT_INTERPRETER
                    : id == SITE_OMITTED ? TEXT_OMITTED
                                         : TEXT_OVERFLOW;
        fixed_functions[id] = (Function){.name = name, .whole = &fixed_sites[id]};
        fixed_sites[id] = whole_site(id, &fixed_functions[id]);
    }
}

Site *
site_with_id(uint32_t id)
{
    ASSERT(id < FIRST_STORED_SITE || (id < site_count() && sites.slots.items[id - FIRST_STORED_SITE]));
    return id < FIRST_STORED_SITE ? &fixed_sites[id] : sites.slots.items[id - FIRST_STORED_SITE];
}

uint32_t
site_count(void)
{
    return sites.slots.count + FIRST_STORED_SITE;
}

static Site *
site_new(Function *function)
{
    uint32_t id;
    Site *site = id_table_new(&sites, sizeof *site, &id);
    if (site) {
        *site = whole_site(id + FIRST_STORED_SITE, function);
    }
    return site;
}

static void
site_free(Site *site)
{
    id_table_free(&sites, site->id - FIRST_STORED_SITE);
}

static uint64_t
site_key(const Function *function, uint32_t unit)
{
    return (uint64_t)function->whole->id << 32 | unit;
}

/* The function's insertions follow it in the same block. */
static Function *
function_new(uint64_t hash, Function description, uint32_t insertions)
{
    Function *function = map_put_new(&functions, hash, sizeof *function + insertions * sizeof(Insertion));
    if (!function) {
        return NULL;
    }
    *function = description;
    function->insertions.items = (Insertion *)(function + 1);
    if (!(function->whole = site_new(function))) {
        own_free((void *)map_pop(&functions, hash));
        return NULL;
    }
    eviction.new_names++;
    return function;
}

void
sites_clear(void)
{
    id_table_clear(&sites);
    map_clear(&functions);
    map_clear(&sites_by_unit);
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
        .module = text_from_object(lookup_item(frame->f_globals, module_name_key)),
        .name = text_from_object(code->co_qualname),
        .file = text_from_object(code->co_filename),
        .first_line = code->co_firstlineno,
        .unit_count = PyBytes_GET_SIZE(bytecode) / 2,
    };
    if (!strcmp(text_utf8(found.module), "__mp_main__")) { /* __main__, in a spawned worker */
        found.module = text_from_utf8("__main__", 8);
    }
    *path = text_from_object(lookup_item(frame->f_globals, module_file_key));
    PyObject *marker = marker_of(code);
    /* cloudpickle renames the file of a function that it sends to a worker. Only code that was compiled from
     * the module's own file has a marker. */
    if (marker && *path && !strcmp(text_utf8(found.file), "<dynamic-code>")) {
        found.file = *path;
    }
    const char *file = text_utf8(found.file);
    bool generated = *file == '<' && strncmp(file, "<frozen ", 8);
    if (*path || !generated) {
        found.package = package_of(found.module);
    }
    /* The generated __init__ of every dataclass has the same code name, so the function's __qualname__ is
     * used instead. */
    if (generated && frame_function(frame)) {
        found.name = text_from_object(frame_function(frame)->func_qualname);
    }

    found.flags = marker_flags(marker);
    uint64_t hash =
        hash_mix(hash_mix(hash_mix(found.module, (uint64_t)found.name << 32), found.file), found.first_line);
    hash = hash_bytes(hash_mix(hash, found.flags), PyBytes_AS_STRING(bytecode), PyBytes_GET_SIZE(bytecode));
    hash = hash_bytes(hash, PyBytes_AS_STRING(code->co_linetable), PyBytes_GET_SIZE(code->co_linetable)) | 1;
    Function *function = (Function *)map_get(&functions, hash);
    if (function || !(function = function_new(hash, found, marker_length(marker)))) {
        return function;
    }

    function->requests = request_role(code, text_utf8(found.module), text_utf8(found.package));
    function->instrumented = marker && marker_read(&function->insertions, marker, bytecode);
    if (!PyUnicode_CompareWithASCIIString(code->co_name, "<lambda>") ||
        !PyUnicode_CompareWithASCIIString(code->co_name, "<genexpr>")) {
        function->first_column = line_table_first_column(&function->cursor, code);
    }
    return function;
}

/* Returns the type that a display instruction builds, or NULL. Sets and non-empty dicts do not count as
 * displays, because inserting calls the keys' __hash__ and __eq__, which can allocate anything. */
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
    unit = unit_outside_probe(&function->insertions, unit);
    while (unit && bytes[2 * unit] == CACHE) {
        unit--;
    }
    while (unit + 1 < function->unit_count && (opcode_precedes_call(bytes[2 * unit]) ||
                                               bytes[2 * unit] == EXTENDED_ARG || bytes[2 * unit] == CACHE)) {
        unit++;
    }
    Site *site = (Site *)map_get(&sites_by_unit, site_key(function, unit));
    if (site || !map_make_room(&sites_by_unit) || !(site = site_new(function))) {
        return site ?: function->whole;
    }
    map_put(&sites_by_unit, site_key(function, unit), (uint64_t)site);
    site->pc = 2 * unit_before_rewriting(&function->insertions, unit);
    site->opcode = bytes[2 * unit];
    site->probe = probe_of_unit(&function->insertions, unit);
    if (unit && site->probe == unit + 1) {
        bool is_empty = !bytes[2 * unit + 1] && bytes[2 * unit - 2] != EXTENDED_ARG;
        site->displayed_type = type_displayed_by(site->opcode, is_empty);
        site->displays_items = site->opcode == BUILD_LIST && !is_empty;
    }
    line_table_locate(&function->cursor, code, unit, &site->source);
    return site;
}

Site *
site_without_code(const char *module, const char *name)
{
    uint64_t hash = hash_bytes(hash_bytes(0, module, strlen(module)), name, strlen(name)) | 1;
    Function *function = (Function *)map_get(&functions, hash);
    if (!function) {
        function = function_new(hash,
                                (Function){.module = text_from_utf8(module, strlen(module)),
                                           .name = text_from_utf8(name, strlen(name)),
                                           .user_count = !*module},
                                0);
    }
    return function ? function->whole : site_with_id(SITE_NO_FRAME);
}

Site *
site_named(const char *name)
{
    char bracketed[256];
    snprintf(bracketed, sizeof bracketed, "<%s>", name);
    return site_without_code("", bracketed);
}

void
functions_mark_alive(void)
{
    MAP_EACH(item, &functions) {
        Function *function = (Function *)item->value;
        if (function->user_count) {
            function->usage.is_alive = text_usage(function->package)->is_alive = true;
        }
    }
}

NameUsage **
functions_list_usages(NameUsage **next)
{
    MAP_EACH(item, &functions) {
        *next++ = &((Function *)item->value)->usage;
    }
    return next;
}

static bool
free_site_if_evicted(uint64_t value)
{
    Site *site = (Site *)value;
    bool is_evicted = site->function->usage.is_evicted;
    if (is_evicted) {
        site_free(site);
    }
    return is_evicted;
}

static bool
free_if_evicted(uint64_t value)
{
    Function *function = (Function *)value;
    if (!function->usage.is_evicted) {
        const Text texts[] = {function->module, function->name, function->file, function->package};
        for (size_t i = 0; i < Py_ARRAY_LENGTH(texts); i++) {
            text_usage(texts[i])->is_needed = true;
        }
        usage_reset(&function->usage);
        return false;
    }
    ASSERT(!function->user_count);
    site_free(function->whole);
    own_free(function);
    return true;
}

void
functions_sweep(void)
{
    map_remove_if(&sites_by_unit, free_site_if_evicted);
    map_remove_if(&functions, free_if_evicted);
}
