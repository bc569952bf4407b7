#include "waste/clues.h"

static size_t end; /* of the clue that is being written. It passes the buffer's size if that does not fit */
static bool is_in_list, has_items;

static void
put(const char *text)
{
    for (; *text; text++, end++) {
        if (end < MAX_RESULT_CLUES) {
            result->clues[end] = *text;
        }
    }
}

/* A byte of UTF-8 stands for itself. */
static void
put_character(Py_UCS4 point, bool is_byte)
{
    char text[16] = {(char)point};
    if (point > 0xffff) {
        snprintf(text, sizeof text, "\\u%04x\\u%04x", 0xd7c0 + (point >> 10), 0xdc00 + point % 0x400);
    }
    else if (point < ' ' || point == '"' || point == '\\' || (point > '~' && !is_byte)) {
        snprintf(text, sizeof text, "\\u%04x", point);
    }
    put(text);
}

static void
begin_member(const char *name)
{
    put(is_in_list ? "],\"" : ",\"");
    put(name);
    put("\":");
    is_in_list = false;
}

void
clue_list(const char *name)
{
    begin_member(name);
    put("[");
    is_in_list = true, has_items = false;
}

static void
begin_item(void)
{
    put(has_items ? ",\"" : "\"");
    has_items = true;
}

void
clue_item(StringId text)
{
    begin_item();
    for (const char *at = string_text(text); *at; at++) {
        put_character((unsigned char)*at, true);
    }
    put("\"");
}

void
clue_item_str(PyObject *text)
{
    begin_item();
    for (Py_ssize_t i = 0; text && i < PyUnicode_GET_LENGTH(text); i++) {
        put_character(PyUnicode_READ_CHAR(text, i), false);
    }
    put("\"");
}

void
clue_text(const char *name, StringId text)
{
    clue_list(name);
    clue_item(text);
}

void
clue_str(const char *name, PyObject *text)
{
    clue_list(name);
    clue_item_str(text);
}

void
clue_number(const char *name, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%lld", (long long)Py_MAX(value, 0));
    begin_member(name);
    put(text);
}

static void
put_steps(PathId path)
{
    if (path != EMPTY_PATH) {
        put_steps(PATH(path)->parent);
        clue_item(last_step(path));
    }
}

void
clue_begin(const char *kind, PathId path)
{
    end = result->clue_size, is_in_list = true;
    put("{\"kind\":[\"");
    put(kind);
    put("\"");
    clue_list("path");
    put_steps(path);
}

void
clue_end(void)
{
    put(is_in_list ? "]}\n" : "}\n");
    result->clue_size = end <= MAX_RESULT_CLUES ? end : result->clue_size;
    progress++;
}
