/* Functions that allocate through wrappers, for ctypes. It is built optimized, and without frame pointers. */
#include <Python.h>
#include <alloca.h>
#include <thread>
#include <vector>

#define KEPT_APART __attribute__((noinline, noipa))
#ifndef NAME
#define NAME from_left
#endif

static void *volatile last;

static KEPT_APART void
checked_malloc(size_t size)
{
    last = malloc(size);
}

/* The two sides have frames of one size, and differ only far from the allocator. */
#define LINK(name, next)                     \
    static KEPT_APART void name(size_t size) \
    {                                        \
        next(size);                          \
        last = nullptr;                      \
    }
LINK(make_node, checked_malloc)
LINK(pass_on, make_node)
LINK(NAME, pass_on)
LINK(from_right, pass_on)

namespace shop {
template <typename Item> struct Cart {
    KEPT_APART void
    fill(size_t count)
    {
        last = new std::vector<Item>(count);
    }
};
} // namespace shop

static KEPT_APART void
with_room(size_t room)
{
    last = alloca(room);
    make_node(48);
    last = nullptr;
}

extern "C" {
void
both_sides(long left, long right)
{
    for (long n = 0; n < left || n < right; n++) {
        n < left ? NAME(96) : (void)0;
        n < right ? from_right(96) : (void)0;
    }
}

void
fill_cart(long count)
{
    shop::Cart<double>().fill(count);
    last = nullptr;
}

void
in_thread(long count)
{
    std::thread(both_sides, count, 0).join();
}

void
with_any_room(long count)
{
    for (long n = 0; n < count; n++) {
        with_room(16 + n % 50 * 400);
    }
}

/* It makes two objects of one type and size, and loses one. */
static KEPT_APART PyObject *
make_scratch()
{
    PyObject *bytes = PyBytes_FromStringAndSize(nullptr, 400);
    last = nullptr;
    return bytes;
}

static KEPT_APART PyObject *
make_label()
{
    PyObject *bytes = PyBytes_FromStringAndSize(nullptr, 400);
    last = nullptr;
    return bytes;
}

void
lose_label()
{
    for (int n = 0; n < 5; n++) {
        Py_DECREF(make_scratch());
    }
    make_label();
    last = nullptr;
}
}

/* Runs while the dynamic linker holds its locks. libc's call of malloc is hooked by then. */
__attribute__((constructor)) static void
on_load()
{
    last = strdup("a copy that is made while the library loads");
}
