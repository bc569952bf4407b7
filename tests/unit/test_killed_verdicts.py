"""What is concluded from the walks of a program that was killed, or of only some of its processes."""

from _aprof.analysis.kept_memory import copies
from _aprof.analysis.leaks import Leaks
from _aprof.analysis.view import View
from _aprof.runtime.processes.recovery import UNFINISHED
from _aprof.runtime.profile.holders import Heap, Holder, Walk
from aprof import Profile

MB = 1_000_000


def heap(pid, first_second, sizes, **fields):
    """It has a walk for each size, a second apart."""
    held = [(Holder(("shop", ".DATA", "[*]"), "dict", 7, count=size // 100, bytes=size),) for size in sizes]
    walks = [
        Walk((first_second + n) * 10**9, 100 * n + 1, 50 * MB + size, holders=held[n], **fields)
        for n, size in enumerate(sizes)
    ]
    return Heap(pid, True, tuple(walks), 1)


def test_what_a_killed_master_loaded_before_its_worker_began_is_no_leak():
    loading = heap(1, 0, [n * MB for n in range(13)])
    idle = loading.walks[-1]._replace(at_ns=30 * 10**9)
    heaps = loading._replace(walks=(*loading.walks, idle)), heap(2, 13, [12 * MB] * 20)
    assert not Leaks(Profile(heaps=heaps, notes=(UNFINISHED,)), View()).findings
    assert Leaks(Profile(heaps=heaps, notes=(UNFINISHED,), is_window=True), View()).findings


def test_a_worker_has_not_copied_what_only_its_sibling_has_too():
    workers = [heap(pid, 0, [50 * MB], is_fork=True) for pid in (2, 3)]
    assert not copies(workers).holders
    assert copies([heap(1, 0, [50 * MB]), *workers]).workers == 2
