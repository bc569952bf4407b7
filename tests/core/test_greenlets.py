"""Greenlets share a thread, and each keeps what belongs to its own stack."""

import pytest
from support import need_module

# Not under the sanitizers: a switch copies the C stack, which AddressSanitizer takes for an overflow.
pytestmark = [pytest.mark.core, pytest.mark.heavy]


@pytest.fixture(autouse=True)
def _greenlet():
    need_module("greenlet")


def test_only_the_greenlet_that_imports_is_importing(project, check):
    project.write("slow.py", "import __main__\nfor n in range(3):\n    made = {n}; __main__.main.switch()")
    check("""
        from greenlet import getcurrent, greenlet
        def deep(depth): return deep(depth - 1) if depth else [{n} for n in range(100)]
        main, importer = getcurrent(), greenlet(__import__)  # it starts in C, with no frame of its own
        aprof_start()
        importer.switch("slow")
        while not importer.dead: deep(500); importer.switch()
        assert (count("set", importing=False), count("set", module="slow", importing=True)) == (300, 3)
        """)


def test_a_greenlet_suspended_in_the_profiler_hides_no_other(check):
    check("""
        from greenlet import getcurrent, greenlet
        class Value:
            def __str__(self):
                for n in range(2): hidden = frozenset([n]); main.switch()
                return "value"
        main, labeller = getcurrent(), greenlet(instrument.label)
        aprof_start()
        labeller.switch(name=Value())
        while not labeller.dead: made = [{n} for n in range(100)]; labeller.switch()
        assert (count("set"), count("frozenset")) == (200, 0)
        """)


def test_what_another_greenlet_frees_is_not_the_collectors_work(check):
    check("""
        from greenlet import getcurrent, greenlet
        class Cycle:
            def __del__(self): main.switch()
        def collect(): cycle = Cycle(); cycle.me = cycle; del cycle; gc.collect()
        main, collector = getcurrent(), greenlet(collect)
        aprof_start(); collector.switch()
        for n in range(100): made = {n}
        collector.switch()
        rows = aprof_snapshot().rows
        assert [sum(r.collected for r in rows if r.type == name) for name in ("set", "__main__.Cycle")] == [0, 1]
        """)


def test_each_of_gevents_greenlets_has_its_own_call_path(check):
    need_module("gevent")
    check("""
        import gevent
        def leaf(size): gevent.sleep(0); return bytearray(size)
        def small():
            for _ in range(3): leaf(100_000)
        def large():
            for _ in range(2): gevent.sleep(0); bytearray(5_000_000); leaf(1_000_000)
        with instrument.tracing() as run: gevent.joinall([gevent.spawn(small), gevent.spawn(large)])
        found = {(r.function, *(p.function for p in r.stack)): (r.calls, r.bytes // 100_000)
                 for r in run.profile.rows if r.module == "__main__" and r.calls}
        assert found == {("small",): (1, 0), ("leaf", "small"): (3, 3), ("large",): (1, 100), ("leaf", "large"): (2, 20)}, found
        """)
