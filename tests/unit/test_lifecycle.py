"""The order of the steps at a fork and at exit, and the wrappers around the standard library's calls."""

import os
import textwrap

import pytest

from _aprof.runtime.counting import lifecycle

#: Each step prints its name. They are added last first, so that only `lifecycle` can put them in order.
PRELUDE = """
import atexit, ctypes, os, aprof
from _aprof.runtime.counting.lifecycle import *
def say(word): return lambda: os.write(1, f"{word} ".encode())
def announce(*kinds):
    for step in reversed([step for kind in kinds for step in kind]): at(step, say(step.name))
"""
AT_EXIT = ["END_MEASUREMENTS", "DELIVER_PROFILE", "CLOSE_CHANNEL", "STOP_THREAD", "STOP_COUNTING"]
BEFORE_FORK = ["LOAD_SERVER", "PAUSE_THREADS", "TAKE_LOCK"]
IN_CHILD = ["RELEASE_LOCK", "COUNT_FROM_ZERO", "FORGET_THREAD", "REOPEN_CHANNEL", "BECOME_WORKER"]


@pytest.fixture
def run(project):
    return lambda source: project.python("-c", PRELUDE + textwrap.dedent(source))


def test_the_exit_steps_run_in_order_after_the_programs_handlers(run):
    done = run("atexit.register(say('program')); announce(Exit)")
    assert done.stdout.split() == ["program", *AT_EXIT]


def test_one_steps_actions_run_as_they_were_added_and_one_may_cancel_itself(run):
    done = run("""
        def once(): cancel(Exit.STOP_THREAD, once); say("once")()
        for action in (say("first"), once, cancelled := say("cancelled"), say("last")): at(Exit.STOP_THREAD, action)
        cancel(Exit.STOP_THREAD, cancelled)
        """)
    assert done.stdout.split() == ["first", "once", "last"]


def test_an_action_that_fails_is_reported_and_the_rest_still_run(run):
    done = run("at(Exit.DELIVER_PROFILE, lambda: 1 / 0); announce(Exit)")
    assert done.stdout.split() == AT_EXIT
    assert "internal error in the step DELIVER_PROFILE: ZeroDivisionError" in done.stderr


def test_the_parents_steps_surround_a_fork(run):
    *before, first, second, third = run(
        "announce(BeforeFork, InParent); os.fork() or os._exit(0)"
    ).stdout.split()
    # Where Python counts threads after its hooks, they resume only once `fork` has returned.
    assert (before, first, {second, third}) == (BEFORE_FORK, "RELEASE_LOCK", {"RESUME_THREADS", "NOTE_CHILD"})


@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"], ids=["by Python", "by C"])
def test_the_childs_steps_run_once_in_order(run, fork):
    done = run(f"""
        announce(InChild)
        if not {fork}():
            notice_fork(); say("child")(); notice_fork(); os._exit(0)
        os.wait(); notice_fork()
        """)
    assert done.stdout.split() == [*IN_CHILD, "child"]


def test_a_fork_waits_for_the_lock_and_leaves_it_free_on_both_sides(run):
    done = run("""
        import threading, warnings
        warnings.simplefilter("ignore")
        held, forking, state = threading.Event(), threading.Event(), []
        def change():
            with lock:
                held.set(); forking.wait(); state.append("changed")
        def say_if_free():
            thread = threading.Thread(target=lambda: lock.acquire(blocking=False) and (lock.release(), say("free")()))
            thread.start(); thread.join()
        at(BeforeFork.PAUSE_THREADS, forking.set)
        threading.Thread(target=change).start()
        held.wait()
        if not os.fork():
            say(*state)(); say_if_free(); os._exit(0)
        os.wait(); say_if_free()
        """)
    assert done.stdout.split() == ["changed", "free", "free"]


def test_watchers_may_change_a_call_and_see_its_result_until_the_last_one_leaves():
    original, results = os.strerror, []

    def next_number(function, arguments):
        return (arguments[0] + 1,), results.append

    def only_watch(function, arguments):
        return arguments, None

    lifecycle.watch_calls(("strerror", "no_such_function"), next_number)
    lifecycle.watch_calls(("strerror",), only_watch)
    try:
        assert [os.strerror(1)] == results == [original(2)]
        with pytest.raises(TypeError, match="integer"):  # the function's own error, not the watcher's
            os.strerror("1")
        lifecycle.unwatch_calls(next_number)
        assert os.strerror is not original and os.strerror(1) == original(1)
    finally:
        lifecycle.unwatch_calls(next_number)
        lifecycle.unwatch_calls(only_watch)
    assert os.strerror is original
