#include "gil_turns.h"
#include "cpython/interpreter.h"
#include "platform/clock.h"
#include "platform/process.h"
#include "platform/threads.h"

/* A waiter gets this long to wake up and take the GIL, before the thread that let go may have it back. */
enum { WAKING_NS = 100000, STACK_SIZE = 64 << 10 };

static OwnThread asker;
static int period_us;
static const PyThreadState *favoured; /* only compared, never dereferenced */

static void
ask_for_turns(void)
{
    for (int period; (period = PEEK(period_us));) {
        wait_while_equal(&period_us, period, period * INT64_C(1000));
        unsigned long switches;
        if (request_gil_drop_unless(interpreter.main, PEEK(favoured), &switches)) {
            while (PEEK(period_us) && gil_is_kept_since(interpreter.main, switches)) {
                pause_for(WAKING_NS);
            }
            pause_for(WAKING_NS);
        }
        gil_end_wait_for_taker(interpreter.main);
    }
}

void
gil_turns_every(int64_t period_ns)
{
    bool is_running = asker.process == process_id(); /* a fork's child has no such thread */
    POKE(favoured, attached_thread());
    POKE(period_us, period_ns / 1000);
    if (is_running) {
        wake_waiter(&period_us);
    }
    else if (period_ns) {
        own_thread_start(&asker, ask_for_turns, STACK_SIZE); /* if it fails, turns are only slower */
    }
    /* The caller keeps the GIL meanwhile, so no request is left over that no one would follow up. */
    if (is_running && !period_ns) {
        own_thread_join(&asker);
        asker.process = 0;
    }
}
