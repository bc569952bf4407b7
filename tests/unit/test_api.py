import gc
import inspect
import io
import pickle
import re
import threading

import pytest
from support import count

import instrument
from instrument import (
    OptionError,
    aprof_reset,
    aprof_run,
    aprof_show,
    aprof_snapshot,
    aprof_start,
    aprof_stop,
    profiling,
)

pytestmark = pytest.mark.core


class Thing:
    pass


THING = f"{__name__}.Thing"


def make(number):
    return [Thing() for _ in range(number)]


def test_windows_add_up_until_reset():
    for number in (10, 5):
        aprof_start()
        make(number)
        aprof_stop()
        make(100)
    assert count(aprof_snapshot(), THING, kind="result") == 15
    aprof_reset()
    assert aprof_snapshot().rows == ()


def test_snapshot_and_reset_work_while_on():
    aprof_start()
    try:
        make(3)
        before = aprof_snapshot()
        aprof_reset()
        make(4)
    finally:
        aprof_stop()
    assert (count(before, THING), count(aprof_snapshot(), THING)) == (3, 4)


def test_nested_blocks_hold_only_their_own_objects_live_ones_included():
    with profiling() as outer:
        early = make(10)
        with profiling() as inner:
            del early
            kept = make(3)
            make(2)
        make(100)
    assert (count(inner.profile, THING), count(inner.profile, THING, "live_count")) == (5, len(kept))
    assert (count(outer.profile, THING), count(outer.profile, THING, "live_count")) == (115, 3)
    assert count(aprof_snapshot(), THING) == 115


def test_reset_inside_a_block_leaves_the_block_whole():
    with profiling() as run:
        make(10)
        aprof_reset()
        make(1)
    assert (count(run.profile, THING), count(aprof_snapshot(), THING)) == (11, 1)


def test_run_reports_and_stops_on_an_error():
    stream = io.StringIO()
    assert count(aprof_run(make, arguments=(7,), stream=stream), THING) == 7
    assert THING in stream.getvalue()
    assert count(aprof_run(bytearray, (1000,), report=False), field="bytes") > 1000
    with pytest.raises(ZeroDivisionError):
        aprof_run(lambda: 1 / 0)
    make(50)
    assert count(aprof_snapshot(), THING) == 7


def test_show_has_its_levels(capsys):
    aprof_show()
    assert "Nothing was counted" in capsys.readouterr().out
    aprof_run(make, (1000,), report=False)
    aprof_show(detail=False)
    assert "Sum %" in capsys.readouterr().out
    aprof_show(collapse=False)
    assert "Thing()" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"stack_depth": 0}, "a stack depth is a whole number from 1 to 10,000, 'all' or 'sampled', not 0."),
        (
            {"stack_depth": "deep"},
            "a stack depth is a whole number from 1 to 10,000, 'all' or 'sampled', not 'deep'.",
        ),
        ({"timeline": -1}, "a timeline's step is a number of milliseconds from 1 to 3,600,000, not -1."),
        ({"include": [3]}, "include and exclude take package names or paths, such as ['shop'], not [3]."),
    ],
)
def test_bad_arguments_are_refused_and_leave_it_off(options, saying):
    with pytest.raises(OptionError, match=re.escape(saying)):
        aprof_start(**options)
    make(1)
    assert aprof_snapshot().rows == ()


def test_profiles_pickle_and_functions_introspect():
    profile = aprof_run(make, (3,), report=False)
    assert pickle.loads(pickle.dumps(profile)) == profile
    assert pickle.loads(pickle.dumps(aprof_start)) is aprof_start
    assert list(inspect.signature(aprof_show).parameters) == ["top_n", "detail", "collapse", "stream"]
    assert all(getattr(instrument, name).__doc__ for name in instrument.__all__ if name != "Profile")


def test_a_thread_may_stop_what_another_started():
    thread = threading.Thread(target=aprof_start)
    thread.start()
    thread.join()
    make(2)
    aprof_stop()
    make(2)
    assert count(aprof_snapshot(), THING) == 2


def test_gc_callbacks_stay_the_programs():
    phases = []
    before = list(gc.callbacks)
    with profiling():
        assert gc.callbacks == before
        gc.callbacks.append(lambda phase, info: phases.append(phase))
        gc.collect()
        gc.callbacks.pop()
    assert phases[-2:] == ["start", "stop"]


def test_toggling_reaches_running_frames_generators_threads_and_new_imports(project):
    project.write("late.py", "def make(): return {1: 2}")
    source = """
        import instrument, threading
        def generate():
            while True: yield {1}
        go, done = threading.Event(), threading.Event()
        def other():
            go.wait(); made = [(go, n) for n in range(5)]; done.set()
        suspended = generate(); next(suspended)
        threading.Thread(target=other).start()
        for i in range(3000):
            if i == 1000: instrument.aprof_start()
            if i == 1500: go.set(); done.wait(); import late; late.make()
            if i == 2000: instrument.aprof_stop()
            running = [i]
            next(suspended)
        """
    rows = [row for row in project.profile(source, enable=False).rows if row.kind == "result"]
    assert count(rows, "list", line=13) == count(rows, "set", function="generate") == 1000
    assert (count(rows, "tuple", line=6, opcode="BUILD_TUPLE"), count(rows, "dict", module="late")) == (5, 1)


def test_under_plain_python(project):
    project.write("late.py", "def make(): return {1: 2}")
    project.write(
        "app.py",
        """
        import gc, sys, instrument
        assert not {"bytecode", "click", "rich"} & sys.modules.keys()
        hidden = [lambda: {1}]
        gc.freeze()
        with instrument.profiling() as run:
            hidden[0]()
            import late; late.make()
            here = [run]
        def defined_later(): return (run, run)
        later = instrument.aprof_run(defined_later, report=False)
        print(sorted((r.type, r.kind) for r in run.profile.rows + later.rows if r.opcode.startswith("BUILD")
                     and not r.importing and r.kind != "buffer"))
        print([note for note in run.profile.not_measured if "without probes" in note])
        """,
    )
    found, notes = project.python("app.py").stdout.splitlines()
    assert found == str([("dict", "result"), ("list", "implicit"), ("set", "result"), ("tuple", "result")])
    assert "__main__" in notes


def test_decorators_opt_one_function_in_or_out(project):
    project.write(
        "library.py",
        """
        from instrument import instrumented
        @instrumented
        def chosen(): return {1}
        def entry(): return chosen(), {2: 3}
        """,
    )
    source = """
        import dis, library, instrument
        @instrument.uninstrumented
        def skipped(n): return [n]
        def later(n): return [n, n]
        instrument.uninstrumented(later)
        for function in (skipped, later):
            assert "JUMP_FORWARD" not in [i.opname for i in dis.get_instructions(function)]
        def main(): library.entry(), skipped(1), later(1)
        main()
        """
    profile = project.profile(source, "--exclude", "library")
    assert count(profile, "set", function="chosen", kind="result") == 1
    assert count(profile, "dict", function="main", via="library") == 1
    assert count(profile, "list", function="main") == 2
