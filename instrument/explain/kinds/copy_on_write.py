"""`copy-on-write`: pages that forked workers shared with their parent, until they read or collected them."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ...analysis.balance import moment
from ...analysis.grouping import sums_by_key, total
from ...analysis.holders import Branch, branches
from ...analysis.kept_memory import copied_by, kept_by_allocators, least_notable, written_bytes
from ...reports.formatting import size_text
from ...runtime.merge.memory_sums import levels
from ...runtime.profile import Heap, Holder, Memory, Path, Place, Walk
from ...runtime.profile.holders import OVERHEAD, OWN_GROUP, summed, under
from ..case import Case, place_of_frame
from ..course import Curve
from ..liveness import called_name
from ..program_source import place_of_statement
from ..proposal import Proposal
from ..wording import container_of, holder_name, inside

#: The collector leaves objects of these types alone, so their pages show whether workers read a holder.
_LEAVES = ("str", "bytes", "int", "float")
#: A holder was read if the first share of such pages was copied, making the second share of its copies.
_READ_SHARE, _TELLING_SHARE = 0.25, 0.02
#: Any worker copies up to the first size of one module. The second is well above what the collector copies
#: of the modules that aprof itself has loaded.
_LEAST_DATA, _LEAST_SWEPT = 1_000_000, 8_000_000
#: The standard library forks in these.
_FORKING_MODULES = ("multiprocessing.", "concurrent.futures.", "socketserver")


class _Worker(NamedTuple):
    walk: Walk
    record: Memory | None
    #: Their `bytes` are the copies, with the allocator's rounding.
    copied: list[Holder]


def _with_rounding(copied: Sequence[Holder], walk: Walk) -> list[Holder]:
    """Whole pages are copied, so the bytes are scaled to what the kernel says that the worker has."""
    own = sum(h.bytes - h.shared - h.untouched for h in walk.holders if h.path[0] != OWN_GROUP)
    share = min(max((walk.footprint - kept_by_allocators(walk)) / max(own, 1), 1), OVERHEAD)
    return [h._replace(bytes=round(h.bytes * share), swept=round(h.swept * share)) for h in copied]


def _telling_walks(case: Case, heap: Heap, nearest: Walk) -> tuple[Walk, ...]:
    """A worker often has its turn to walk only as it exits, and then it has copied all that it will.

    In a process that was already running, the profiler's own objects may soon set off a full collection.
    """
    return heap.walks[:1] if case.profile.is_window else (nearest, heap.walks[-1])


def _worker(walks: Sequence[Walk], parent: Walk | None, record: Memory | None) -> _Worker:
    seen = ((walk, copied_by(walk, parent)) for walk in walks)
    walk, copied = max(seen, key=lambda one: total(one[1], "bytes"))
    return _Worker(walk, record, _with_rounding(copied, walk))


def _workers(case: Case) -> list[_Worker]:
    records = {record.pid: record for record in case.profile.memory}
    heaps = list(zip(case.profile.heaps, case.walks, strict=True))
    parents = {heap.family: walk for heap, walk in heaps if not walk.is_fork}
    return [
        _worker(_telling_walks(case, heap, walk), parents.get(heap.family), records.get(heap.pid))
        for heap, walk in heaps
        if walk.is_fork
    ]


def _gain(case: Case, copies: Sequence[tuple[_Worker, int]]) -> Curve:
    """A worker's copies count while it runs, and are never more than its footprint."""
    course, profile = case.course, case.profile
    if profile.is_window or not profile.timeline_step_ns:
        return course.constant(sum(size for _, size in copies))
    gain = course.constant(0)
    for record, size in ((worker.record, size) for worker, size in copies if worker.record):
        own = course.constant(0)
        own[0] = size * record.is_in_peak
        for (since, level), (until, _) in pairwise(levels([record], profile.timeline_step_ns)):
            for at in range(course.moment_of(since + 1), min(course.moment_of(until) + 2, len(own))):
                own[at] = max(own[at], min(size, level))
        gain = [before + more for before, more in zip(gain, own, strict=True)]
    # Pages that are a worker's alone because its parent has dropped them are no copies.
    gain[0] = min(gain[0], moment(profile, "peak").balance.copied)
    return gain


def _copies(workers: Sequence[_Worker], holders: Sequence[Holder], field: str) -> list[tuple[_Worker, int]]:
    paths = {holder.path for holder in holders}
    sizes = [total([holder for holder in one.copied if holder.path in paths], field) for one in workers]
    return [(one, size) for one, size in zip(workers, sizes, strict=True) if size]


def _have_copied(copies: Sequence[tuple[_Worker, int]]) -> str:
    """Tells of the workers that ran at the peak."""
    sizes = [size for one, size in copies if not one.record or one.record.is_in_peak] or [copies[0][1]]
    count = sum(10 * size > max(sizes) for size in sizes)
    who = f"{count:,} forked workers have each" if count > 1 else "A forked worker has"
    return f"{who} copied {size_text(sum(sizes) / count)}"


def _place_of_fork(case: Case, workers: Sequence[_Worker]) -> Place | None:
    """A worker still has its parent's frames, so one of the program's may be in the call that forked."""
    for one in workers:
        clues = sorted(
            (clue for clue in one.walk.clues if clue.kind == "frame"), key=lambda c: c.number("id")
        )
        for outer, inner in pairwise(map(place_of_frame, clues)):
            if case.is_programs(outer) and inner.module.startswith(_FORKING_MODULES):
                return outer
    for file, tree in case.source.mentioning("fork("):
        for node in ast.walk(tree) if tree else ():
            if isinstance(node, ast.Call) and called_name(node) == "fork":
                return place_of_statement(ast.copy_location(ast.Expr(node), node), Place("", file=file))
    return None


def _place_of_data(case: Case, path: Path) -> Place | None:
    return case.place_of(under((h for walk in case.walks if not walk.is_fork for h in walk.holders), path))


def _by_path(holders: Sequence[Holder], field: str, size: float) -> dict[Path, float]:
    sizes = sums_by_key((holder.path, getattr(holder, field)) for holder in holders)
    return {path: size * part / sizes.total() for path, part in sizes.items()}


def _of_reading(case: Case, workers: Sequence[_Worker], branch: Branch) -> Proposal:
    path, copies = container_of(branch.path), _copies(workers, branch.holders, "bytes")
    gain, name = _gain(case, copies), holder_name(path)
    change = 'Keep it in a few large objects, such as `numpy.array(items)` or `b"".join(items)` with offsets.'
    return Proposal(
        subject=name,
        path=path,
        place=_place_of_data(case, path),
        evidence=f"{_have_copied(copies)} of {name} by reading it, which writes its reference counts.",
        change=inside(case.library_holding(path), f"{change} What that saves in the parent comes on top."),
        gain=gain,
        shrinks=_by_path(branch.holders, "bytes", gain[0]),
    )


def _of_collecting(case: Case, workers: Sequence[_Worker], swept: Sequence[Branch]) -> Proposal:
    holders = [holder for branch in swept for holder in branch.holders]
    copies, largest = _copies(workers, holders, "swept"), max(swept, key=lambda b: total(b.holders, "swept"))
    gain, fork = _gain(case, copies), _place_of_fork(case, workers)
    is_main = 2 * total(largest.holders, "swept") > total(holders, "swept")
    path = container_of(largest.path) if is_main else ()
    what = f", mostly of {holder_name(path)}," if is_main else ""
    return Proposal(
        subject="the collector in forked workers",
        path=path,
        place=fork or (_place_of_data(case, path) if path else None),
        evidence=f"{_have_copied(copies)}{what} since the collector writes to each object that it examines.",
        change="Call `gc.freeze()` just before the fork"
        + ("" if fork else ", or at the end of the module that a server preloads")
        + ". What the workers also use is still copied.",
        gain=gain,
        shrinks=_by_path(holders, "swept", gain[0]),
    )


def _unswept(holders: Sequence[Holder]) -> int:
    return total(holders, "bytes") - total(holders, "swept")


def _has_read_leaves(branch: Branch, shared: Mapping[tuple[Path, str], int]) -> bool:
    leaves = ((h, _unswept([h])) for h in branch.holders if h.type in _LEAVES)
    read = sum(size for h, size in leaves if size >= _READ_SHARE * (size + shared[h.path, h.type]))
    return read >= _TELLING_SHARE * branch.bytes


def find(case: Case) -> Iterator[Proposal]:
    workers, least = _workers(case), least_notable(case.footprint)
    shared = sums_by_key(((h.path, h.type), h.shared) for one in workers for h in one.walk.holders)
    proposals, swept = [], []
    for branch in branches(summed(holder for one in workers for holder in one.copied)):
        is_data = branch.bytes >= _LEAST_DATA * len(workers) and not branch.path[0].startswith("<")
        unswept = _unswept(branch.holders)
        # What the workers read is copied even if the collector leaves it alone.
        if unswept < _READ_SHARE * branch.bytes and not (is_data and _has_read_leaves(branch, shared)):
            swept.append(branch)
        elif is_data and 2 * written_bytes(branch.holders) < unswept:
            proposals.append(_of_reading(case, workers, branch))
    copies = _copies(workers, [holder for branch in swept for holder in branch.holders], "swept")
    if any(size >= _LEAST_SWEPT for _, size in copies):
        proposals.append(_of_collecting(case, workers, swept))
    return (one for one in proposals if one.gain and one.gain[0] >= least)
