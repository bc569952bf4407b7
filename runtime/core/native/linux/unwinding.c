/* The unwinder is the compiler's own, which setup.py links in statically. The process's shared copy also
 * knows the code that JIT compilers register, and calls malloc while it holds the lock of that registry. A
 * hook that used it could then wait for its own thread. */
#include "native/unwinding.h"
#include <link.h>
#include <unwind.h>

typedef struct {
    NativeCall first, *calls;
    uintptr_t limit;
    size_t count, room;
} Unwinding;

/* For each frame, the unwinder gives the canonical frame address of the function that it called, which is the
 * frame's own stack pointer. */
static _Unwind_Reason_Code
note_frame(struct _Unwind_Context *frame, void *argument)
{
    Unwinding *state = argument;
    NativeCall call = {_Unwind_GetIP(frame), _Unwind_GetCFA(frame)};
    if (!state->count && call.stack_pointer < state->first.stack_pointer) {
        return _URC_NO_REASON;
    }
    bool is_in_order = state->count ? call.stack_pointer > state->calls[state->count - 1].stack_pointer
                                    : call.stack_pointer == state->first.stack_pointer;
    if (!is_in_order || !call.return_address || call.stack_pointer > state->limit) {
        return _URC_END_OF_STACK;
    }
    state->calls[state->count++] = call;
    return state->count < state->room ? _URC_NO_REASON : _URC_END_OF_STACK;
}

size_t
unwind(NativeCall first, uintptr_t limit, NativeCall *calls, size_t room)
{
    Unwinding state = {first, calls, limit, 0, room};
    _Unwind_Backtrace(note_frame, &state);
    return state.count;
}

uintptr_t
start_of_function(uintptr_t return_address)
{
    return (uintptr_t)_Unwind_FindEnclosingFunction((void *)return_address) ?: return_address - 1;
}

/* ---- Images ---- */

typedef struct {
    uintptr_t address;
    Image *image;
} Search;

static void
append(Image *image, const char *format, unsigned value)
{
    size_t length = strlen(image->text);
    snprintf(image->text + length, sizeof image->text - length, format, value);
}

/* A path can have any bytes, and the text is ASCII with spaces between its fields. */
static void
append_escaped(Image *image, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        append(image, *at <= ' ' || *at > '~' || *at == '\\' ? "\\x%02x" : "%c", *at);
    }
}

static void
append_build_id(Image *image, const char *notes, size_t size, size_t alignment)
{
    for (const char *at = notes, *next; at + sizeof(ElfW(Nhdr)) <= notes + size; at = next) {
        const ElfW(Nhdr) *note = (const void *)at;
        const char *value = at + _Py_SIZE_ROUND_UP(sizeof *note + note->n_namesz, alignment);
        next = value + _Py_SIZE_ROUND_UP(note->n_descsz, alignment);
        bool is_build_id = value + note->n_descsz <= notes + size && note->n_type == NT_GNU_BUILD_ID &&
                           note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4);
        for (size_t i = 0; is_build_id && i < note->n_descsz; i++) {
            append(image, "%02x", (unsigned char)value[i]);
        }
    }
}

static bool
has_address(const Image *image, uintptr_t address)
{
    return address >= image->start && address < image->end;
}

static int
describe_if_sought(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *argument)
{
    Search *search = argument;
    Image *image = search->image;
    const ElfW(Phdr) *headers = info->dlpi_phdr;
    image->base = info->dlpi_addr, image->start = UINTPTR_MAX, image->end = 0;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        if (headers[i].p_type == PT_LOAD) {
            image->start = Py_MIN(image->start, image->base + headers[i].p_vaddr);
            image->end = Py_MAX(image->end, image->base + headers[i].p_vaddr + headers[i].p_memsz);
        }
    }
    const Library *library = has_address(image, search->address) ? library_at(info->dlpi_name ?: "") : NULL;
    if (!library) {
        return 0;
    }
    image->is_hidden = library->sort == INTERPRETER || has_address(image, (uintptr_t)note_frame);
    image->text[0] = '\0';
    append_escaped(image, library->name);
    append(image, "%c", ' ');
    for (int i = 0; i < info->dlpi_phnum; i++) {
        if (headers[i].p_type == PT_NOTE) {
            append_build_id(image, (const char *)image->base + headers[i].p_vaddr, headers[i].p_memsz,
                            headers[i].p_align == 8 ? 8 : 4);
        }
    }
    append(image, "%c", ' ');
    append_escaped(image, info->dlpi_name ?: "");
    return 1;
}

bool
describe_image(uintptr_t address, Image *image)
{
    return dl_iterate_phdr(describe_if_sought, &(Search){address, image});
}
