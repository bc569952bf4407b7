#include "attribution/line_table.h"

static int
read_varint(const uint8_t **bytes)
{
    unsigned value = 0, shift = 0;
    do {
        value |= (**bytes & 63u) << shift;
        shift += 6;
    } while (*(*bytes)++ & 64 && shift < 32);
    return (int)value;
}

static int
read_signed_varint(const uint8_t **bytes)
{
    int value = read_varint(bytes);
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* Continues through co_linetable from the cursor. PyCode_Addr2Location() starts over on each call, which
 * takes quadratic time in a long module body. */
void
line_table_locate(LineCursor *cursor, PyCodeObject *code, int unit, SourceRange *range)
{

    if (unit < cursor->offset || !cursor->byte) {
        *cursor = (LineCursor){0, code->co_firstlineno, 0};
    }
    const uint8_t *table = (const uint8_t *)PyBytes_AS_STRING(code->co_linetable);
    while (cursor->byte < PyBytes_GET_SIZE(code->co_linetable)) {
        const uint8_t *bytes = table + cursor->byte;
        int form = *bytes >> 3 & 15, length = (*bytes & 7) + 1;
        int line = cursor->line, lines = 0, column = -1, end_column = -1;
        bytes++;
        if (form == PY_CODE_LOCATION_INFO_LONG) {
            line += read_signed_varint(&bytes);
            lines = read_varint(&bytes);
            column = read_varint(&bytes) - 1;
            end_column = read_varint(&bytes) - 1;
        }
        else if (form == PY_CODE_LOCATION_INFO_NO_COLUMNS) {
            line += read_signed_varint(&bytes);
        }
        else if (form < PY_CODE_LOCATION_INFO_ONE_LINE0) {
            column = form << 3 | *bytes >> 4;
            end_column = column + (*bytes++ & 15);
        }
        else if (form != PY_CODE_LOCATION_INFO_NONE) {
            line += form - PY_CODE_LOCATION_INFO_ONE_LINE0;
            column = *bytes++;
            end_column = *bytes++;
        }
        if (unit < cursor->offset + length) {
            *range = (SourceRange){line, column, line + lines, end_column};
            return;
        }
        *cursor = (LineCursor){cursor->offset + length, line, bytes - table};
    }
}

/* Returns the column of the first instruction that spans any text. That tells two lambdas on one line
 * apart. */
int
line_table_first_column(LineCursor *cursor, PyCodeObject *code)
{
    SourceRange range = {0};
    for (int unit = 0; unit < Py_SIZE(code) && range.end_column <= range.column; unit++) {
        line_table_locate(cursor, code, unit, &range);
    }
    return Py_MAX(range.column, 0);
}
