/* Finds the call that a library's Python thread works for.
 *
 * A library may do its work in threads that have no frame in scope. Such a thread belongs to the package that
 * it was started in, or to the pool that runs it. If exactly one other thread is calling into that package
 * from code in scope, that call is waiting for the work, and is charged with it. */
#ifndef APROF_ATTRIBUTION_LIBRARY_THREADS_H
#define APROF_ATTRIBUTION_LIBRARY_THREADS_H

#include "attribution/frames.h"
#include "attribution/site_cache.h"
#include "cpython/interpreter.h"

/* A set of packages, with one bit for each. Several share a bit, so it can only show that one is absent. */
typedef uint64_t PackageBits;

/* The packages that the other threads are calling. No other thread has run since `gil_switches`. */
typedef struct {
    bool is_known;
    uint64_t gil_switches;
    PackageBits packages;
} Called;

EXTERN Called called;

/* Whether it is known that no other thread is calling any of these packages. It makes no call. */
HOT bool
none_is_called(PackageBits packages)
{
    return called.is_known && called.gil_switches == gil_switches(interpreter.main) &&
           !(called.packages & packages);
}

HOT PackageBits
bit_of_package(Text package)
{
    return (PackageBits)1 << package % 64;
}

PackageBits packages_served_by(PyThreadState *worker);

/* `worker` has no frame in scope. Returns the frame in scope that waits for it, or no frame. *via gets the
 * package that this frame is calling. */
Frames frame_waiting_for(PyThreadState *worker, Text *via);

#endif
