/* Reads the source positions of instructions from a code object's co_linetable. */
#ifndef APROF_ATTRIBUTION_LINE_TABLE_H
#define APROF_ATTRIBUTION_LINE_TABLE_H

#include "attribution/sites.h"

/* Fills in the site's lines and columns with those of the code unit. */
void line_table_locate(Site *site, PyCodeObject *code, int unit);
int line_table_first_column(Function *function, PyCodeObject *code);

#endif
