/* Reads the source positions of instructions from a code object's co_linetable. */
#ifndef APROF_ATTRIBUTION_LINE_TABLE_H
#define APROF_ATTRIBUTION_LINE_TABLE_H

#include "cpython/compat.h"

typedef struct {
    int line, column, end_line, end_column; /* a column is -1 if it is unknown */
} SourceRange;

/* How far co_linetable has been read. */
typedef struct {
    int offset, line; /* the code unit and the line at which the entry at `byte` starts */
    Py_ssize_t byte;
} LineCursor;

/* Stores the source range of a code unit in *range. The cursor starts as all zeros, and is kept between
 * calls. */
void line_table_locate(LineCursor *cursor, PyCodeObject *code, int unit, SourceRange *range);
int line_table_first_column(LineCursor *cursor, PyCodeObject *code);

#endif
