"""Calls the API at random from threads, signal handlers, finalizers and fork hooks, and then checks its state.

    python tests/integration/api_fuzzer.py SEED [STEPS]

The seed fixes each thread's calls. Where the interruptions fall is up to the scheduler.
"""

import contextlib
import faulthandler
import gc
import os
import random
import signal
import sys
import threading
import traceback
import warnings

seed, steps = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 150
interruptions = random.Random(seed)
failures = []
# Registered before aprof's own hooks, so the child's runs first.
os.register_at_fork(
    before=lambda: from_interruption(),
    after_in_parent=lambda: from_interruption(),
    after_in_child=lambda: (faulthandler.enable(), signal.alarm(0), from_interruption()),
)

import aprof  # noqa: E402

SHARED = aprof.label(shared="yes")


class Timeout(BaseException):
    pass


def work():
    for number in range(10):
        made = {number}
    return made


def sets_in(profile):
    return sum(row.count for row in profile.rows if (row.type, row.function) == ("set", "work"))


def block(choice):
    with choice.choice([aprof.profiling, aprof.profiling, aprof.tracing, aprof.sampling])(), SHARED:
        work()


CALLS = [
    lambda choice: aprof.aprof_start(
        stack_depth=choice.choice([1, 3, "sampled"]), threads=choice.random() < 0.3
    ),
    lambda choice: aprof.aprof_stop(),
    lambda choice: aprof.aprof_stop(),
    lambda choice: aprof.aprof_reset(),
    lambda choice: aprof.aprof_snapshot(),
    lambda choice: gc.collect(0),
    block,
    block,
]


def call(choice):
    try:
        choice.choice(CALLS)(choice)
    except Exception as error:
        if "already running" not in str(error):  # there is one sampler and one tracer
            failures.append(traceback.format_exc())


def from_interruption(*arguments):
    if not local.is_interrupted:  # or a slow handler would be interrupted without end
        local.is_interrupted = True
        try:
            call(interruptions)
        finally:
            local.is_interrupted = False


class Local(threading.local):
    is_interrupted = may_time_out = False


local = Local()


class Garbage:
    def __init__(self):
        self.itself = self

    def __del__(self):
        may_time_out, local.may_time_out = local.may_time_out, False
        from_interruption()
        local.may_time_out = may_time_out


def on_alarm(*arguments):
    if local.may_time_out and not local.is_interrupted and interruptions.random() < 0.5:
        local.may_time_out = False
        raise Timeout
    from_interruption()


def check_counts_exactly():
    aprof.aprof_reset()
    with aprof.profiling() as run:
        work()
    assert sets_in(run.profile) == 10, sets_in(run.profile)


def fork():
    if not (child := os.fork()):
        gc.disable()
        check_counts_exactly()
        os._exit(len(failures) > 0)
    assert os.waitpid(child, 0)[1] == 0


def drive(number):
    choice = random.Random(f"{seed} {number}")
    for _ in range(steps):
        if choice.random() < 0.2:
            Garbage()
        if number == 0 and choice.random() < 0.03:
            fork()
        with contextlib.suppress(Timeout):
            if number == 0:
                local.may_time_out = True
                signal.setitimer(signal.ITIMER_REAL, choice.uniform(1e-5, 3e-3))
            call(choice)
            local.may_time_out = False


faulthandler.dump_traceback_later(120, exit=True)
warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
sys.unraisablehook = lambda found: found.exc_type is Timeout or failures.append(repr(found.exc_value))
sys.setswitchinterval(1e-4)
gc.set_threshold(50)
signal.signal(signal.SIGALRM, on_alarm)
threads = [threading.Thread(target=drive, args=(number,)) for number in (1, 2)]
for thread in threads:
    thread.start()
drive(0)
signal.setitimer(signal.ITIMER_REAL, 0)
for thread in threads:
    thread.join()
gc.collect()

assert not failures, failures[0]
assert gc.isenabled() and min(gc.get_count()) >= 0
signal.signal(signal.SIGALRM, signal.SIG_DFL)  # which only the main thread may do
aprof.aprof_stop()
aprof.aprof_reset()
work()
assert not aprof.aprof_snapshot().rows, "a block stayed on"
with aprof.sampling(), aprof.tracing():  # neither is still running
    pass
check_counts_exactly()
assert not any(row.labels for row in aprof.aprof_snapshot().rows), "a label stayed on"
print("held")
