#include "attribution/imports.h"
#include "attribution/frames.h"
#include "base/map.h"
#include "base/schema.h"
#include "cpython/interpreter.h"
#include "cpython/lookups.h"
#include "cpython/texts.h"

/* An import that would make a longer chain stays part of the one around it. */
enum { LONGEST_CHAIN = 2000 };

static Map chains;
static uint32_t started;

const char *
import_chain(ImportId import)
{
    return (const char *)map_get(&chains, import) ?: "<overflow>";
}

const char *
last_link(const char *chain)
{
    for (const char *next; (next = strstr(chain, IMPORT_LINK));) {
        chain = next + strlen(IMPORT_LINK);
    }
    return chain;
}

static bool
share_package(const char *module, const char *other)
{
    size_t length = strcspn(module, ".");
    return length == strcspn(other, ".") && !strncmp(module, other, length);
}

static bool
only_passes_imports_on(const char *module)
{
    return !*module || share_package(module, "importlib") || !strncmp(module, "_frozen_importlib", 17) ||
           share_package(module, "runpy") || share_package(module, MODULE_NAME);
}

/* Returns the name of the module whose code asked for the import, for own_free(), or NULL for the script. */
static char *
name_of_importer(void)
{
    for (Frames at = frames_of(attached_thread()); at.frame; at = frames_next(at)) {
        char *name = frame_runs_program(at.frame)
                         ? utf8_copy(lookup_item(at.frame->f_globals, module_name_key))
                         : NULL;
        bool is_script = name && (!strcmp(name, "__main__") || !strcmp(name, "__mp_main__"));
        if (name && !is_script && !only_passes_imports_on(name)) {
            return name;
        }
        own_free(name);
        if (is_script) {
            break;
        }
    }
    return NULL;
}

static char *
longer_chain(const char *outer, const char *module)
{
    char *importer = name_of_importer();
    bool is_link = importer && !share_package(importer, last_link(outer)) && !share_package(importer, module);
    size_t size =
        strlen(outer) + strlen(importer ?: "") + strlen(module) + 2 * sizeof IMPORT_LINK + sizeof CALL_LINK;
    char *chain = size <= LONGEST_CHAIN || !*outer ? pool_alloc(NULL, size) : NULL;
    if (chain) {
        snprintf(chain, size, "%s%s%s%s%s", outer, *outer ? IMPORT_LINK : "", is_link ? importer : "",
                 is_link ? CALL_LINK IMPORT_LINK : "", module);
    }
    own_free(importer);
    return chain;
}

ImportId
import_begin(PyObject *module_name, ImportId outer)
{
    const char *outer_chain = outer ? import_chain(outer) : "";
    char *module = utf8_copy(module_name);
    bool is_link = module && *module && !share_package(module, last_link(outer_chain));
    char *chain = is_link ? longer_chain(outer_chain, module) : NULL;
    own_free(module);
    if (!chain && outer) {
        return outer;
    }
    ImportId import = started++ % INT32_MAX + 1;
    if (chain && !map_put(&chains, import, (uint64_t)chain)) {
        own_free(chain);
    }
    return import;
}

void
import_end(ImportId import, ImportId outer)
{
    if (import != outer) {
        own_free((void *)map_pop(&chains, import));
    }
}
