"""The switch's windows and totals, on the real core. Each test makes a known number of bytearrays."""

import json
import os

import pytest
from support import core, count

from _aprof.runtime.counting import lifecycle
from _aprof.runtime.counting.journaling import Journals
from _aprof.runtime.counting.parameters import Parameters
from _aprof.runtime.counting.patterns import Scope
from _aprof.runtime.counting.switch import Switch

pytestmark = pytest.mark.core
PLAIN = Scope(), Parameters(native=False)


class WithoutProbes:
    """The core counts code that has no probes too, so these tests need no rewriter."""

    def prepare(self, wanted, is_on, is_remote):
        return wanted

    def notes(self, is_on):
        return ()


@pytest.fixture
def switch(monkeypatch):
    """A switch of the test's own, whose steps at a fork and at exit go with it."""
    monkeypatch.setattr(lifecycle, "_actions", {step: [*its] for step, its in lifecycle._actions.items()})
    switch = Switch(WithoutProbes())
    yield switch
    switch.close_all()
    assert not core.is_on()


def make(number):
    for _ in range(number):
        bytearray(10)


def made(profile):
    return count(profile, "bytearray", function="make")


def with_depth(depth):
    return Scope(), Parameters(stack_depth=depth, native=False)


def test_a_nested_window_has_its_own_counts_and_the_outer_one_has_all(switch):
    outer = switch.open(*PLAIN)
    make(1)
    inner = switch.open(*PLAIN)
    make(20)
    switch.close(inner)
    make(300)
    assert made(switch.read(outer)) == 321  # while it is open
    switch.close(outer)
    make(4000)
    assert [made(switch.read(inner)), made(switch.read(outer)), made(switch.snapshot())] == [20, 321, 321]
    assert sum(row.type == "bytearray" for row in switch.read(outer).rows) == 1


def test_windows_may_close_in_the_order_in_which_they_opened(switch):
    first = switch.open(*PLAIN)
    make(1)
    second = switch.open(*PLAIN)
    make(20)
    switch.close(first)
    assert switch.is_on and core.is_on()
    make(300)
    switch.close(second)
    assert not switch.is_on and not core.is_on()
    assert [made(switch.read(first)), made(switch.read(second)), made(switch.snapshot())] == [21, 320, 321]


def test_the_totals_add_up_over_runs_and_starting_twice_needs_one_stop(switch):
    for number in (1, 20, 300):
        switch.start(*PLAIN)
        switch.start(*PLAIN)
        make(number)
        switch.stop()
        make(4000)
    switch.stop()
    assert made(switch.snapshot()) == 321


def test_stop_leaves_other_windows_open(switch):
    switch.start(*PLAIN)
    window = switch.open(*PLAIN)
    switch.stop()
    make(20)
    assert (made(switch.read(window)), switch.started) == (20, None)


def test_the_totals_leave_out_what_only_private_windows_saw(switch):
    private = switch.open(*PLAIN, is_private=True)
    make(1)
    assert (made(switch.snapshot()), switch.was_ever_on) == (0, False)
    for number in (20, 300):
        switch.start(*PLAIN)
        make(number)
        switch.stop()
        make(2000)
    assert (made(switch.snapshot()), switch.was_ever_on) == (320, True)
    switch.close(private)
    assert (made(switch.read(private)), made(switch.snapshot())) == (4321, 320)


def test_only_a_window_that_is_not_private_announces_a_start(switch):
    starts = []
    switch.call_after_each_start(lambda: starts.append(switch.is_on))
    switch.open(*PLAIN, is_private=True)
    assert starts == []
    switch.open(*PLAIN)
    assert starts == [True]


def test_a_child_is_not_told_to_count_for_a_remote_window(switch):
    switch.set_defaults(Scope(), Parameters(stack_depth=3))
    switch.open(*PLAIN, is_remote=True)
    assert switch.recording_for_child is None
    switch.open(Scope(), Parameters(stack_depth=9, native=True))
    assert switch.recording_for_child == Parameters(stack_depth=3, native=True)
    switch.start(*PLAIN)  # which outlasts a block, and so decides
    assert switch.recording_for_child == Parameters(stack_depth=3, native=False)


@pytest.mark.parametrize("default", [True, False])
def test_a_window_has_the_defaults_but_decides_on_native_memory_itself(switch, default):
    assert switch.native_by_default
    switch.set_defaults(Scope(), Parameters(stack_depth=3, threads=True, native=default))
    window = switch.open(Scope(), Parameters(native=not default))
    assert window.recording == Parameters(stack_depth=3, threads=True, native=not default)
    assert switch.native_by_default == default


@pytest.mark.parametrize("has_block", [False, True])
def test_a_reset_empties_the_totals_and_counting_goes_on(switch, has_block):
    switch.start(*PLAIN)
    make(4000)
    switch.stop()
    switch.start(*PLAIN)
    block = switch.open(*PLAIN) if has_block else None
    make(1)
    switch.reset()
    make(20)
    assert made(switch.snapshot()) == 20
    if block:
        switch.close(block)
        assert made(switch.read(block)) == 21
    switch.stop()
    assert made(switch.snapshot()) == 20
    switch.reset()
    assert switch.snapshot().rows == ()


def test_a_profile_knows_the_deepest_and_the_shallowest_stacks_that_it_has(switch):
    shallow = switch.open(*with_depth(2))
    make(1)
    deep = switch.open(*with_depth(4))
    make(20)
    switch.close(deep)
    make(300)
    switch.close(shallow)
    inner, totals = switch.read(deep), switch.snapshot()
    assert (inner.stack_depth, inner.least_stack_depth, made(inner)) == (4, 0, 20)
    assert (totals.stack_depth, totals.least_stack_depth) == (4, 2)
    assert [made([row for row in totals.rows if len(row.stack) == callers]) for callers in (1, 3)] == [
        301,
        20,
    ]


def test_a_timeline_cannot_be_added_while_counting_is_on(switch):
    assert switch.why_not_kept(Parameters(timeline=5, heap_at_gc=True)) is None
    switch.start(Scope(), Parameters(timeline=5, native=False))
    assert switch.why_not_kept(Parameters(timeline=5)) is None
    assert "with steps of 5 ms" in switch.why_not_kept(Parameters(timeline=7))
    assert "without the heap's history" in switch.why_not_kept(Parameters(heap_at_gc=True))


def during_next_start(switch, finalizer):
    """Frees an object in the middle of the switch's next step, as it asks for its journal's name."""
    garbage = [type("Garbage", (), {"__del__": lambda self: finalizer()})()]
    switch.keep_journals(Journals(garbage.clear))


def test_what_a_finalizer_asks_for_during_a_step_is_done_after_that_step(switch):
    seen = []
    during_next_start(switch, lambda: seen.extend([switch.stop(), core.is_on()]))
    switch.start(*PLAIN)
    assert seen == [None, True]
    assert (switch.is_on, core.is_on(), switch.was_ever_on) == (False, False, True)


def test_a_profile_that_a_finalizer_asks_for_during_a_step_says_that_it_is_incomplete(switch):
    profiles = []
    during_next_start(switch, lambda: profiles.append(switch.snapshot()))
    switch.start(*PLAIN)
    make(20)
    ((note,),) = (profile.notes for profile in profiles)
    assert note.is_incomplete and "finalizer" in note.text
    assert made(switch.snapshot()) == 20


def test_a_step_that_fails_does_not_hold_up_the_next(switch):
    with pytest.raises(ZeroDivisionError):
        switch.start(*PLAIN)
        switch.keep_journals(Journals(lambda: 1 / 0))
    make(20)
    switch.stop()
    assert (switch.is_on, made(switch.snapshot())) == (False, 20)


def in_a_fork(function):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, json.dumps(function()).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader) as stream:
        return json.load(stream)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("is_private", [False, True])
def test_a_fork_counts_from_zero_in_the_same_windows(switch, is_private):
    switch.start(*PLAIN)
    make(4000)
    switch.stop()
    windows = [switch.open(*PLAIN, is_private=is_private) for _ in range(2)]
    make(1)

    def counts_and_notes():
        profiles = [*map(switch.read, windows), switch.snapshot()]
        return [[made(one), any(note.code == "other-processes" for note in one.notes)] for one in profiles]

    in_child = in_a_fork(lambda: make(20) or counts_and_notes())
    make(300)
    assert in_child == [[20, False], [20, False], [0 if is_private else 20, False]]
    assert counts_and_notes() == [[301, True], [301, True], [4000 if is_private else 4301, True]]
