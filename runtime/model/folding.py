"""Gives up detail so that a profile fits a file or a format. Every total stays exact, and a note says so."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from .holders import GARBAGE_GROUP, OWN_GROUP, RESIDENT_GROUP, Holder, Walk, summed
from .kinds import PROFILE_KINDS, ROW_KINDS
from .memory import Memory
from .memory_sums import side_by_side, thinned
from .notes import Code, Note
from .row_table import RowTable, add_series
from .rows import OVERFLOW, VALUES, Place, Row
from .stacks import OncePerStack, Stack

if TYPE_CHECKING:
    from .profile import Profile

_ELSEWHERE = Place(OVERFLOW)
_NO_CALLERS = (_ELSEWHERE,)
_KEPT_NOTES = 100
_KEPT_CHARACTERS = 1000


def _noted(profile: "Profile", text: str) -> "Profile":
    return profile.with_notes((*profile.notes, Code.OVERFLOW.note(text)))


def depth_that_fits(depths: Iterable[int], frames: int) -> int:
    """The greatest depth at which stacks of these depths have no more than so many frames in all."""
    counts = Counter(depths)

    def total(limit: int) -> int:
        return sum(min(depth, limit) * count for depth, count in counts.items())

    return bisect_right(range(1, max(counts, default=0) + 1), frames, key=total)


def with_short_stacks(profile: "Profile", depth: int, reason: str) -> "Profile":
    """Deeper stacks keep both ends: the nearest callers say why, and the outermost hold the tree together."""
    if all(len(row.stack) <= depth for row in profile.rows):
        return profile
    nearest = depth // 2
    outermost = max(depth - nearest - 1, 0)

    @OncePerStack
    def shortened(stack: Stack) -> Stack:
        return (*stack[:nearest], _ELSEWHERE, *stack[len(stack) - outermost :])

    rows = (
        row._replace(stack=shortened(row.stack)) if len(row.stack) > depth else row for row in profile.rows
    )
    return _noted(
        replace(profile, rows=RowTable().plus(rows, len(profile.rows)).rows),
        f"Stacks of more than {depth:,} callers have {OVERFLOW} in place of their middle, {reason}",
    )


def with_fewer_rows(profile: "Profile", count: int) -> "Profile":
    """The heaviest rows stay whole, the next keep their site and type, and the rest only their kind.

    That leaves `count` rows, and a few for the kinds.
    """
    weight = PROFILE_KINDS[profile.kind].metrics[0].weight
    ranked = sorted(profile.rows, key=weight, reverse=True)
    whole = count * 3 // 4
    callers = _NO_CALLERS if profile.stack_depth > 1 else ()
    site_of = attrgetter("place", "type", "kind", "via", "importing", "temporary", "library")
    sites: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    kinds: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in ranked[whole:]:
        if (site := site_of(row)) in sites or len(sites) < count - whole:
            sites[site].append(row)
        else:
            type_name = row.type and (ROW_KINDS[row.kind].placeholder or OVERFLOW)
            library = row.library and OVERFLOW
            kinds[_ELSEWHERE, type_name, row.kind, None, row.importing, row.temporary, library].append(row)

    def sums() -> Iterator[Row]:
        for (*site, temporary, library), rows in (*sites.items(), *kinds.items()):
            labels = ((OVERFLOW, OVERFLOW),) if any(row.labels for row in rows) else ()
            thread = OVERFLOW if any(row.thread for row in rows) else None
            values = (sum(map(attrgetter(name), rows)) for name in Row._fields[VALUES])
            series = (add_series(*map(attrgetter(name), rows)) for name in ("timeline", "heap"))
            yield Row._make((*site, callers, labels, thread, temporary, *values, *series, library))

    folded = replace(profile, rows=(*ranked[:whole], *sums()))
    files = {place.file for place in folded.places()}
    return _noted(
        replace(folded, sources={file: lines for file, lines in profile.sources.items() if file in files}),
        f"The profile was too large for a file. Its {whole:,} heaviest rows are whole. The others have "
        f"{OVERFLOW} for their callers, labels and thread, and the lightest also for their site and type.",
    )


def with_fewer_processes(profile: "Profile", count: int) -> "Profile":
    """At most `count` records of resident memory. The largest stay whole, and the rest are added up."""
    if len(profile.memory) <= count:
        return profile
    ranked = sorted(profile.memory, key=attrgetter("is_in_peak", "peak.resident"), reverse=True)
    whole = count - 4  # leaves room for a sum for each value of the two flags
    alike: defaultdict[tuple[bool, bool], list[Memory]] = defaultdict(list)
    for record in ranked[whole:]:
        alike[record.native, record.is_in_peak].append(record)
    sums = (side_by_side(records, profile.timeline_step_ns) for records in alike.values())
    return _noted(
        replace(profile, memory=(*ranked[:whole], *sums)),
        f"A file holds the resident memory of {whole:,} processes one by one. The others' is added up.",
    )


def with_coarser_memory(profile: "Profile", points: int) -> "Profile":
    """At most so many points in all the timelines of resident memory."""
    lengths = [len(record.timeline) for record in profile.memory]
    if sum(lengths) <= points:
        return profile
    most = max(points // len(lengths), 1)
    memory = tuple(record._replace(timeline=thinned(record.timeline, most)) for record in profile.memory)
    return _noted(
        replace(profile, memory=memory),
        f"To fit a file, each process's timeline of resident memory has at most {most:,} points.",
    )


def with_fewer_holders(profile: "Profile", count: int) -> "Profile":
    """Each walk keeps its heaviest holders. The rest keep only what says how to count them."""
    walks = [walk for heap in profile.heaps for walk in heap.walks]
    if sum(len(walk.holders) for walk in walks) <= count:
        return profile
    apart = (OWN_GROUP, GARBAGE_GROUP, RESIDENT_GROUP)
    whole = max(count // len(walks) - len(apart) - 1, 0)

    def fewer(walk: Walk) -> Walk:
        ranked = sorted(walk.holders, key=attrgetter("bytes"), reverse=True)
        rest = (
            Holder(
                h.path[:1] if h.path[0] in apart else (OVERFLOW,), OVERFLOW, 1, count=h.count, bytes=h.bytes
            )
            for h in ranked[whole:]
        )
        return walk._replace(holders=(*ranked[:whole], *summed(rest)))

    return _noted(
        replace(
            profile, heaps=tuple(heap._replace(walks=tuple(map(fewer, heap.walks))) for heap in profile.heaps)
        ),
        f"To fit a file, each walk of a heap lists its {whole:,} heaviest holders. The rest read {OVERFLOW}.",
    )


def with_less_text(profile: "Profile") -> "Profile":
    """Without its source, and with only the start of its command and of its most urgent notes."""
    urgent_first = sorted(profile.notes, key=attrgetter("is_incomplete", "is_urgent"), reverse=True)
    notes = [Note(*(part[:_KEPT_CHARACTERS] for part in note)) for note in urgent_first[:_KEPT_NOTES]]
    return _noted(
        replace(profile, sources={}, command=profile.command[:_KEPT_CHARACTERS]).with_notes(notes),
        f"The profile was too large for a file, so it has no source, and {len(notes):,} of its "
        f"{len(profile.notes):,} notes.",
    )
