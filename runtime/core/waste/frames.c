#include "waste/frames.h"
#include "platform/process.h"
#include "attribution/scope.h"
#include "heap/naming.h"
#include "waste/clues.h"

/* Of a deeper stack only this many frames at each end get a clue, and only so many of all threads do. */
enum { FRAMES_AT_AN_END = 64, MOST_FRAMES = 4096 };

typedef struct {
    Frame *frame;
    uint32_t thread, depth;
} Running;

static STACK(Running) running;

static bool
is_in_scope(PyObject *module_name, PyObject *file)
{
    append_str(module_name);
    StringId name = end_string();
    append_str(file);
    StringId path = end_string();
    return scope_verdict(string_text(name), string_text(path)) == INSIDE;
}

static Frame *
caller_of(Frame *frame)
{
    do {
        frame = frame->previous;
    } while (frame && !frame_code(frame));
    return frame;
}

static void
add_frame(Frame *frame)
{
    Running last = running.count ? running.items[running.count - 1] : (Running){0};
    bool is_outermost = !caller_of(frame);
    PUSH(running, ((Running){frame, last.thread + is_outermost, is_outermost ? 0 : last.depth + 1}));
}

static void
write_frame(const Running *one, uint32_t id)
{
    PyCodeObject *code = frame_code(one->frame);
    PyObject *module = str_in(one->frame->f_globals, "__name__");
    int offset = (const char *)frame_instruction(one->frame) - (const char *)_PyCode_CODE(code);
    int line, column, end_line, end_column;
    PyCode_Addr2Location(code, offset, &line, &column, &end_line, &end_column);
    clue_begin("frame", EMPTY_PATH);
    clue_number("id", id);
    clue_number("thread", one->thread);
    clue_number("is_in_scope", is_in_scope(module, code->co_filename));
    clue_str("function", code->co_qualname);
    clue_str("module", module);
    clue_str("file", code->co_filename);
    clue_number("first_line", code->co_firstlineno);
    clue_number("line", line);
    clue_number("column", column);
    clue_number("end_line", end_line);
    clue_number("end_column", end_column);
    clue_end();
}

void
write_frames(void (*each)(Frame *frame, uint32_t id))
{
    each_running_frame(add_frame);
    size_t written = 0, innermost = 0;
    for (size_t id = running.count; id-- && written < MOST_FRAMES; progress++) {
        const Running *one = &running.items[id];
        innermost = id + 1 == running.count || one[1].thread != one->thread ? id : innermost;
        if ((one->depth < FRAMES_AT_AN_END || innermost - id < FRAMES_AT_AN_END) &&
            frame_runs_program(one->frame) && !is_own_module(str_in(one->frame->f_globals, "__name__"))) {
            write_frame(one, id);
            each(one->frame, id);
            written++;
        }
    }
}

static bool wants_files;

static void
write_if_in_scope(PyObject *module, PyObject *key)
{
    PyObject *file = str_in(((PyModuleObject *)module)->md_dict, "__file__");
    if (file && !is_own_module(key) && is_in_scope(key, file)) {
        clue_item_str(wants_files ? file : key);
    }
}

void
write_modules(void)
{
    clue_begin("modules", EMPTY_PATH);
    clue_number("handles_termination", process_handles_termination());
    for (int pass = 0; pass < 2; pass++) {
        wants_files = pass;
        clue_list(wants_files ? "files" : "names");
        each_module(write_if_in_scope);
    }
    clue_end();
}
