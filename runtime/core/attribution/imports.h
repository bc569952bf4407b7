/* Names the imports that are under way, so that what they allocate is charged to the module being imported.
 *
 * An import's chain lists the modules that led to it, outermost first, as in "pandas > dateutil.tz > six".
 * What a package imports of its own modules adds no link. So a link is an import that someone could drop or
 * put off, and a library of a thousand modules does not take a thousand sets of rows. A module
 * whose function imports when it is called is a link too, as in "app > pickle() > numpy". */
#ifndef APROF_ATTRIBUTION_IMPORTS_H
#define APROF_ATTRIBUTION_IMPORTS_H

#include "cpython/compat.h"

typedef int32_t ImportId; /* 0 stands for none */

/* `outer` is the import that the running stack is in already. Neither is tied to the core's tables, so an
 * import may outlast counting. */
ImportId import_begin(PyObject *module_name, ImportId outer);
void import_end(ImportId import, ImportId outer);

const char *import_chain(ImportId import);
const char *last_link(const char *chain);

#endif
