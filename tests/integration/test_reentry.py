"""Signal handlers, finalizers and fork hooks may call the API, and may raise inside it."""

import asyncio
import ctypes
import functools
import os
import signal
import sys

import pytest
from support import ROOT, core, count

from instrument import aprof_snapshot, label, profiling

pytestmark = pytest.mark.core


@pytest.mark.slow
@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(int(os.environ.get("APROF_TESTS_SEEDS", 2))))
def test_random_calls_from_everywhere(project, seed):
    assert project.python(ROOT / "tests/integration/api_fuzzer.py", seed).stdout == "held\n"


class Timeout(BaseException):
    pass


@pytest.fixture
def raise_timeout():
    """Sends a signal whose handler raises. Unlike `signal.raise_signal`, it leaves the handler pending."""

    def expire(*arguments):
        raise Timeout

    before = signal.signal(signal.SIGUSR1, expire)
    yield functools.partial(ctypes.PyDLL(None)["raise"], signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, before)


def test_a_handler_waits_for_an_uninterrupted_call_and_no_longer(raise_timeout):
    done = []

    @core.uninterrupted
    def change():
        raise_timeout()
        for step in range(1000):
            done.append(step)

    with pytest.raises(Timeout):
        change()
        for _ in range(1000):
            done.append("late")
    assert done[:1000] == list(range(1000)) and len(done) <= 1001


def test_a_block_ends_if_a_signal_comes_as_it_is_entered(raise_timeout):
    class Signalling:
        """The scope's paths are read during entry."""

        def __str__(self):
            while unsent:
                unsent.pop()()
            return "nowhere"

    run, unsent = profiling(), [raise_timeout]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Timeout):
        patch.setattr("sys.path", [*sys.path, Signalling()])
        with run:
            for _ in range(10):
                pass
    made = [{n} for n in range(7)]
    assert count(aprof_snapshot(), "set", file=__file__) == 0 < len(made)


def test_tasks_that_share_a_label_keep_their_own_outer_labels():
    shared = label(layer="db")

    async def request(route, first, second, rounds):
        with label(route=route):
            with shared:
                first.set()
                await second.wait()
            for number in range(rounds):
                bytearray(number)

    async def main():
        a, b, c = asyncio.Event(), asyncio.Event(), asyncio.Event()
        tasks = [asyncio.create_task(request("/a", a, b, 100)), asyncio.create_task(request("/b", b, c, 7))]
        await tasks[0]
        c.set()
        await tasks[1]

    with profiling() as run:
        asyncio.run(main())
    assert [count(run.profile, "bytearray", labels=(("route", route),)) for route in ("/a", "/b")] == [100, 7]


def test_a_traced_program_does_not_hang_when_it_is_alerted_as_it_switches(project):
    """On 3.11, an alert that a traced thread cannot act on has it repeat one instruction for ever."""
    project.check(
        """
        import aprof, signal, sys
        sys.settrace(lambda *event: None)
        signal.signal(signal.SIGALRM, lambda *caught: aprof.aprof_stop())
        for _ in range(60):
            aprof.aprof_start(native=True)
            data = b"x" * 3_000_000
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            aprof.aprof_snapshot()
            aprof.aprof_stop()
        signal.setitimer(signal.ITIMER_REAL, 0)
        """
    )


def test_a_fork_during_another_threads_first_start_can_profile(project):
    """That start imports the rewriter, and the child has the import's lock but not its thread."""
    project.write(
        "app.py",
        """
        import os, signal, sys, threading, warnings, aprof
        warnings.simplefilter("ignore")
        importing, forked = threading.Event(), threading.Event()
        def stall(event, arguments):
            if event == "open" and "splice" in str(arguments[0]) and threading.current_thread() is thread:
                importing.set()
                forked.wait()
        def work():
            return {1}
        thread = threading.Thread(target=aprof.aprof_start)
        sys.addaudithook(stall)
        thread.start()
        assert importing.wait(20)
        if not os.fork():
            signal.alarm(20)
            with aprof.profiling() as run:
                work()
            os._exit(sum(row.count for row in run.profile.rows if row.type == "set"))
        forked.set()
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        """,
    )
    assert project.python("app.py").stdout == "1\n"
