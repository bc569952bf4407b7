"""When the core's own memory runs out, counting stops with a note and the program goes on."""

import pytest

pytestmark = pytest.mark.core


def test_every_request_of_the_core_can_fail(check):
    check("""
        import time
        from _aprof.runtime._core import _refuse_memory_after as refuse_after, ran_out_of_memory
        def leaf(n): return [{n}, bytearray(600), "é" * n, [m for m in range(40)], type("Ü", (), {})()]
        def work(): return [len(leaf(n)) for n in range(3)], gc.collect(0)
        def wait():
            while not ran_out_of_memory(): time.sleep(0.001)
            time.sleep(0.01)
        measures = {
            "rows": (lambda: profiling(stack_depth=3, threads=True, timeline=1, heap_at_gc=True, native=False), work, 10**6),
            "sampled rows": (lambda: profiling(stack_depth="sampled", native=False), work, 10**6),
            "calls": (instrument.tracing, work, 10**6),
            "samples": (lambda: instrument.sampling(interval=1), wait, 4),
        }
        for name, (measure, action, most) in measures.items():
            with measure(): work()
            for limit in range(most):
                with measure() as run:
                    refuse_after(limit)
                    result = action()
                    was_refused = refuse_after(-1)
                assert action is wait or result[0] == [5, 5, 5]
                assert any(note.code == "out-of-memory" for note in run.profile.notes) == bool(was_refused), (name, limit)
                if not was_refused: break
            assert limit >= min(most - 1, 50), (name, limit)
        with profiling() as run: work()
        assert count("set", run.profile) == 3
        """)
