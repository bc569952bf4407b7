"""`freed-but-kept`: freed memory that malloc has not returned, or that a few survivors pin in pymalloc.

Returning it cannot lower the peak of the burst that used it. It lowers a later peak that was built on top of
it, or else the size that the process stays at.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from ...analysis.balance import moment
from ...analysis.grouping import sorted_into, sums_by_key, total
from ...analysis.holders import Branch, branches
from ...analysis.kept_memory import least_notable, malloc_keeps_in, pinning
from ...reports.formatting import size_text
from ...reports.sections.holder_words import types_text
from ...runtime.profile import Heap, Path, Place, Profile, Row, Walk
from ...runtime.profile.holders import under
from ..case import Case
from ..course import Curve
from ..proposal import Proposal
from ..wording import and_listed, container_of, holder_name, inside

#: Memory has stayed if the first share of it was unused for this long, and for the second share of the run.
_MOST_OF_IT, _STAY_NS, _STAY_SHARE = 0.8, 400_000_000, 0.2
#: Survivors are named if they pin this share of all that is pinned.
_NAMED_SHARE = 0.15
#: Python's allocator takes blocks of up to this size, and leaves larger ones to malloc.
_LARGEST_SMALL = 512
_PLAIN_TYPES = {"str", "bytes", "int", "float", "tuple", "list", "dict", "set", "frozenset"}


def _trimmable(walks: Sequence[Walk]) -> int:
    kept = malloc_keeps_in(walks)
    return kept.trimmable + kept.at_ends * kept.needs_one_arena


def _steps_until(case: Case, walks: Sequence[Walk], rows: Iterable[Row]) -> list[tuple[int, int, int]]:
    """Returns the points of these rows' timelines in order, up to the step of the last walk."""
    until = max(walk.at_ns for walk in walks) + case.profile.timeline_step_ns
    return sorted(point for row in rows for point in row.timeline if point[0] <= until)


def _place_of_burst(case: Case, walks: Sequence[Walk], size: int) -> Place | None:
    """Returns the line of the program that had fallen most, of those that freed enough large blocks."""
    ranks = {}
    for place, rows in sorted_into(case.profile.rows, lambda row: row.place).items():
        large = total([row for row in rows if row.bytes > _LARGEST_SMALL * row.count], "bytes")
        if 4 * large >= size and case.is_programs(place) and case.source.has(place):
            points = _steps_until(case, walks, rows)
            levels = list(accumulate((change for _, _, change in points), initial=0))
            fall, freed = max(levels) - levels[-1], sum(made - change for _, made, change in points)
            if 4 * freed >= size:
                ranks[place] = fall * (4 * fall >= size), freed
    return max(ranks, key=ranks.__getitem__, default=None)


def _of_malloc(case: Case, walks: Sequence[Walk]) -> Proposal:
    size = _trimmable(walks)
    processes = f" in {len(walks):,} processes" * (len(walks) > 1)
    call = "Run with `MALLOC_ARENA_MAX=1`, and call" if malloc_keeps_in(walks).needs_one_arena else "Call"
    return Proposal(
        subject="malloc",
        path=(),
        place=_place_of_burst(case, walks, size),
        evidence=f"malloc keeps {size_text(size)} that was freed{processes}",
        change=f"{call} `ctypes.CDLL(None).malloc_trim(0)` after the work that freed it.",
        gain=None,
    )


def _main_survivors(walks: Sequence[Walk]) -> list[Branch]:
    """Their `bytes` are what they pin."""
    found = branches(pinning(walks))
    return found[:1] + [one for one in found[1:] if one.bytes >= _NAMED_SHARE * total(found, "bytes")]


def _pinned(walks: Sequence[Walk]) -> int:
    return total(_main_survivors(walks), "bytes")


def _variable_to_copy(walks: Sequence[Walk], path: Path) -> str:
    """Returns the variable at a path, if it alone holds plain data, so that a copy can take its place."""
    name = path[0].partition("(): ")[2] if len(path) == 1 else path[1].lstrip(".") * (len(path) == 2)
    held = under((holder for walk in walks for holder in walk.holders), path)
    is_plain = all(holder.type in _PLAIN_TYPES for holder in held)
    is_alone = all(holder.is_retained_by(len(path)) for holder in held if holder.pinned)
    return name if name.isidentifier() and is_plain and is_alone else ""


def _unpinning(case: Case, walks: Sequence[Walk], paths: Sequence[Path]) -> str:
    if paths[0][0].startswith("<"):
        return "Do that work in a process that ends, as `ProcessPoolExecutor(1).submit(work).result()` does."
    library, variables = case.library_holding(paths[0]), [_variable_to_copy(walks, path) for path in paths]
    if all(variables) and not library:
        names = ", ".join(variables)
        copied = f"({names})" if variables[1:] else names
        anew = f"packed = pickle.dumps({copied}); del {names}; {names} = pickle.loads(packed)"
        return f"Make them anew once the rest is dropped: `{anew}`."
    return inside(
        library, "Make them before the objects that are dropped, or do that work in another process."
    )


def _of_pymalloc(case: Case, walks: Sequence[Walk]) -> Proposal:
    survivors = _main_survivors(walks)
    paths = list(dict.fromkeys(container_of(one.path) for one in survivors))
    held = [f"{types_text(one.holders)} in {holder_name(container_of(one.path))}" for one in survivors]
    size = size_text(total(survivors, "bytes"))
    return Proposal(
        subject=", ".join(sorted(map(holder_name, paths))),
        path=paths[0],
        place=case.place_of([holder for one in survivors for holder in one.holders]),
        evidence=f"Python keeps {size} that was freed, because {and_listed(held)} are scattered through it",
        change=_unpinning(case, walks, paths),
        gain=None,
    )


class _Allocator(NamedTuple):
    #: What the change returns, in the processes of these walks.
    size: Callable[[Sequence[Walk]], int]
    #: The change, without its gain and without the end of its evidence.
    proposal: Callable[[Case, Sequence[Walk]], Proposal]


def _running_at_peak(profile: Profile) -> list[Heap]:
    absent = {record.pid for record in profile.memory if not record.is_in_peak}
    return [heap for heap in profile.heaps if heap.pid not in absent]


def _freeing_step(points: Sequence[tuple[int, int, int]], size: int) -> int | None:
    """Returns the end of the last step from which on half of so many bytes were freed."""
    fallen = sums_by_key((at, max(-change, 0)) for at, _, change in points)
    # A burst that came and went within one step left no fall. It comes second, since any churn looks like it.
    for sizes in (fallen, sums_by_key((at, made - change) for at, made, change in points)):
        times = sorted(sizes, reverse=True)
        sums = accumulate(sizes[at] for at in times)
        if found := next((at for at, so_far in zip(times, sums, strict=True) if 2 * so_far >= size), None):
            return found
    return None


def _gain_on_top(case: Case, walks: Sequence[Walk], size: int) -> Curve:
    """Returning it lowers a moment by what lies idle then, and by no more than was made after the burst."""
    course = case.course
    if (freed_at := _freeing_step(_steps_until(case, walks, case.profile.rows), size)) is None:
        return course.constant(0)
    grown = Counter[Place]()
    for row in case.profile.rows:
        grown[row.place] += row.peak_resident - sum(change for at, _, change in row.timeline if at < freed_at)
    most, first = min(size, (+grown).total()), course.moment_of(freed_at)
    beyond_rows = [demand - alive for demand, alive in zip(course.demand, course.alive, strict=True)]
    return [
        min(max(size + beyond - beyond_rows[0], 0), most) * (not 0 < at < first)
        for at, beyond in enumerate(beyond_rows)
    ]


def _under_the_peak(case: Case, allocator: _Allocator, least: float) -> Proposal | None:
    walks = [heap.walks[-1] for heap in _running_at_peak(case.peak)]
    # The nearest walk may have come after the freeing, when the peak itself was the burst.
    size = min(allocator.size(walks), moment(case.profile, "peak").balance.kept)
    if (
        size < least
        or case.footprint - case.course.peak_after(gain := _gain_on_top(case, walks, size)) < least
    ):
        return None
    found = allocator.proposal(case, walks)
    return replace(found, gain=gain, evidence=f"{found.evidence}, and the peak was built on top of that.")


def _lasting_walk(case: Case, heap: Heap, allocator: _Allocator, least: float) -> Walk | None:
    """Returns the walk with most freed memory that then lay unused for a while, and was not needed again."""
    # A walk at exit may have waited for its turn, and finds the locals freed that the program had used.
    sized = [(allocator.size([walk]), walk) for walk in heap.walks if not walk.is_at_exit]
    watched_ns = heap.walks[-1].at_ns - heap.walks[0].at_ns
    # A process that goes on may have been seen too briefly for that time.
    long_enough = max(_STAY_SHARE * watched_ns, _STAY_NS if case.has_ended else min(_STAY_NS, watched_ns))
    for at, (size, walk) in sorted(enumerate(sized), key=lambda one: -one[1][0]):
        later = (one.explained - walk.explained for one in heap.walks if one.at_ns > walk.at_ns)
        if size < least or 2 * max(later, default=0) > size:
            continue
        last = walk
        for later_size, later_walk in sized[at:]:
            if later_size < _MOST_OF_IT * size:
                break
            last = later_walk
        freed_at = _freeing_step(_steps_until(case, [walk], case.profile.rows), size) or walk.at_ns
        if last.at_ns - min(freed_at, walk.at_ns) >= long_enough:
            return walk
    return None


def _after_the_burst(case: Case, allocator: _Allocator, least: float) -> Proposal | None:
    if case.is_job:  # only its peak matters
        return None
    heaps = _running_at_peak(case.profile)
    walks = [walk for heap in heaps if (walk := _lasting_walk(case, heap, allocator, least / len(heaps)))]
    if (size := allocator.size(walks)) < least:
        return None
    found = allocator.proposal(case, walks)
    evidence = f"{found.evidence}. The saving is of the size that the process stays at, and not of its peak."
    # It is settled last, so that the changes which do lower the peak get all of their savings.
    gain = case.course.constant(size)
    return replace(found, gain=gain, evidence=evidence, is_unconditional=True, gives_way=True)


def find(case: Case) -> Iterator[Proposal]:
    least = least_notable(case.footprint)
    for allocator in (_Allocator(_trimmable, _of_malloc), _Allocator(_pinned, _of_pymalloc)):
        if found := _under_the_peak(case, allocator, least) or _after_the_burst(case, allocator, least):
            yield found
