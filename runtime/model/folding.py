"""Gives up detail so that a profile fits a file or a format. Every total stays exact, and a note says so."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from heapq import nlargest
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from . import statistics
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
_OUTLINE_SITES = 24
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


def folded_rows(
    ranked: Sequence[Row], whole: int, count: int, stack_depth: int, keeps_labels: bool = False
) -> tuple[Row, ...]:
    """The first rows stay whole, the next keep their site and type, and the rest only their kind.

    That leaves `count` rows, and a few for the kinds.
    """
    callers = _NO_CALLERS if stack_depth > 1 else ()
    site_of = attrgetter("place", "type", "kind", "via", "importing", "temporary", "library", "package")
    sites: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    kinds: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in ranked[whole:]:
        labels = row.labels if keeps_labels else None
        if (site := (*site_of(row), labels)) in sites or len(sites) < count - whole:
            sites[site].append(row)
        else:
            type_name = row.type and (ROW_KINDS[row.kind].placeholder or OVERFLOW)
            later = row.library and OVERFLOW, None, labels
            kinds[_ELSEWHERE, type_name, row.kind, None, row.importing, row.temporary, *later].append(row)

    def sums() -> Iterator[Row]:
        for (*site, temporary, library, package, labels), rows in (*sites.items(), *kinds.items()):
            if labels is None:
                labels = ((OVERFLOW, OVERFLOW),) if any(row.labels for row in rows) else ()
            thread = OVERFLOW if any(row.thread for row in rows) else None
            values = (sum(map(attrgetter(name), rows)) for name in Row._fields[VALUES])
            series = (add_series(*map(attrgetter(name), rows)) for name in ("timeline", "heap"))
            later = library, package, (), sum(row.collected_bytes for row in rows)
            yield Row._make((*site, callers, labels, thread, temporary, *values, *series, *later))

    return (*ranked[:whole], *sums())


def with_fewer_rows(profile: "Profile", count: int) -> "Profile":
    ranked = sorted(profile.rows, key=PROFILE_KINDS[profile.kind].metrics[0].weight, reverse=True)
    whole = count * 3 // 4
    folded = replace(profile, rows=folded_rows(ranked, whole, count, profile.stack_depth))
    files = {place.file for place in folded.places()}
    return _noted(
        replace(folded, sources={file: lines for file, lines in profile.sources.items() if file in files}),
        f"The profile was too large for a file. Its {whole:,} heaviest rows are whole. The others have "
        f"{OVERFLOW} for their callers, labels and thread, and the lightest also for their site and type.",
    )


def in_outline(part: "Profile") -> "Profile":
    """One process of a sum, with only its totals and the sites that stand out."""
    if len(part.rows) <= _OUTLINE_SITES:
        return part
    weight = PROFILE_KINDS[part.kind].metrics[0].weight
    fields = (weight, attrgetter("live_bytes"), attrgetter("collected_bytes"))
    notable = {row.place for field in fields for row in nlargest(_OUTLINE_SITES // 3, part.rows, key=field)}
    rows = (row._replace(timeline=(), heap=()) if row.timeline or row.heap else row for row in part.rows)
    ranked = sorted(rows, key=lambda row: row.place not in notable)
    sites = {(row.place, row.type, row.kind, row.via, row.package) for row in ranked if row.place in notable}
    note = Code.OUTLINE.note(
        f"The sum has only this process's totals and heaviest sites. The rest read {OVERFLOW}."
    )
    return replace(
        part,
        rows=folded_rows(ranked, 0, len(sites), part.stack_depth),
        timeline_step_ns=0,
        heap_step=0,
        statistics=tuple(s for s in part.statistics if not s.labels),
    ).with_notes([note])


def with_fewer_statistics(profile: "Profile", count: int) -> "Profile":
    if len(profile.statistics) <= count:
        return profile
    ranked = sorted(profile.statistics, key=lambda s: (bool(s.labels), -s.value))
    rest = (s._replace(labels=tuple((key, OVERFLOW) for key, _ in s.labels)) for s in ranked[count:])
    return _noted(
        replace(profile, statistics=statistics.summed((*ranked[:count], *rest))),
        f"To fit a file, the entries of the rarest labels are counted under the value {OVERFLOW}.",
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
