"""The collector's figures, whether it is generational or, as in 3.14.0 to 3.14.4, incremental."""

import pytest

from _aprof.analysis.leaks import site_leaks

pytestmark = pytest.mark.core


def test_each_survivor_counts_once_and_each_generation_matches_gc_stats(check):
    check("""
        def stats(): return [generation["collections"] for generation in gc.get_stats()]
        def grow(): kept.append([[] for _ in range(1000)])
        kept = [[n] for n in range(100_000)]; gc.collect()
        with profiling() as run:
            before = stats()
            for n in range(300): grow()
            gc.collect(); gc.disable()
            after = stats()
        assert sum(r.survived for r in run.profile.rows if r.type == "list" and "grow" in r.function) == 300 * 1001
        assert [p.collections for p in run.profile.pauses] == [b - a for a, b in zip(before, after)]
        """)


def test_leaks_are_found_without_a_call_to_collect(project):
    source = """
        import gc
        gc.collect(); gc.freeze(); gc.collect(); gc.set_threshold(100, 2, 2)
        leaked = []
        class Receipt: pass
        for request in range(60_000): leaked.append(Receipt())
        """
    assert site_leaks(project.profile(source, "--heap-at-gc"))[0].type == "__main__.Receipt"


def test_a_cache_that_has_filled_is_no_leak_however_still_the_heap_is_afterwards(project):
    source = """
        import gc
        gc.collect(); gc.freeze(); gc.collect(); gc.set_threshold(100, 2, 2)
        cache = [[] for _ in range(20_000)]
        for _ in [None] * (gc.get_stats()[1]["collections"] // 2): gc.collect()
        """
    profile = project.profile(source, "--heap-at-gc")
    assert len({at for row in profile.rows for at, _, _ in row.heap}) > 3
    assert site_leaks(profile) == []
