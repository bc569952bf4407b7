"""Gives up detail so that a profile fits a file or a format. Every total stays exact, and a note says so."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from heapq import nlargest
from operator import attrgetter

from ..profile import (
    OVERFLOW,
    PROFILE_KINDS,
    ROW_KINDS,
    Code,
    Memory,
    Note,
    Place,
    Profile,
    Row,
    replace,
    statistics,
)
from ..profile.holders import GARBAGE_GROUP, OWN_GROUP, RESIDENT_GROUP, Holder, Walk, summed
from ..profile.stacks import OncePerStack, Stack
from .memory_sums import side_by_side, thinned
from .row_table import merged, summed_into

_ELSEWHERE = Place(OVERFLOW)
#: A process's outline keeps a screenful of sites: a third each by allocated, live and collected bytes.
_OUTLINE_SITES = 24
#: Together these keep a profile's text far below the limit of a file, and still longer than anyone reads.
_KEPT_NOTES, _KEPT_CHARACTERS = 100, 1000


def _noted(profile: Profile, text: str) -> Profile:
    return profile.with_notes((*profile.notes, Code.OVERFLOW.note(text)))


def depth_that_fits(depths: Iterable[int], frames: int) -> int:
    """Returns the greatest depth to which these stacks can be cut, so as to have `frames` in all."""
    counts = Counter(depths)

    def total(limit: int) -> int:
        return sum(min(depth, limit) * count for depth, count in counts.items())

    return bisect_right(range(1, max(counts, default=0) + 1), frames, key=total)


def with_short_stacks(profile: Profile, depth: int, reason: str) -> Profile:
    """Drops the middle of deep stacks. The nearest callers explain a row, and the outermost join the tree."""
    if all(len(row.stack) <= depth for row in profile.rows):
        return profile
    nearest = depth // 2
    outermost = max(depth - nearest - 1, 0)

    @OncePerStack
    def shortened(stack: Stack) -> Stack:
        return (*stack[:nearest], _ELSEWHERE, *stack[len(stack) - outermost :])

    rows = (r._replace(stack=shortened(r.stack)) if len(r.stack) > depth else r for r in profile.rows)
    text = f"Stacks of more than {depth:,} callers have {OVERFLOW} in place of their middle, {reason}"
    return _noted(replace(profile, rows=merged(rows)), text)


def reduced_rows(
    ranked: Sequence[Row], whole: int, count: int, stack_depth: int, keeps_labels: bool = False
) -> tuple[Row, ...]:
    """Returns `count` rows with the same totals, and a few more, one for each kind.

    The first `whole` rows stay as they are, the next keep their site and type, and the rest only their kind.
    """
    site_of = attrgetter(
        "place", "type", "kind", "via", "importing", "temporary", "library", "package", "import_chain"
    )
    sites, kinds = defaultdict[object, list[Row]](list), defaultdict[object, list[Row]](list)
    for row in ranked[whole:]:
        labels = row.labels if keeps_labels else None
        if (site := (site_of(row), labels)) in sites or len(sites) < count - whole:
            sites[site].append(row)
        else:
            kinds[row.kind, row.importing, row.temporary, labels].append(row)

    def of_site(rows: list[Row]) -> Row:
        dropped_labels = ((OVERFLOW, OVERFLOW),) if any(row.labels for row in rows) else ()
        return summed_into(rows[0], rows)._replace(
            stack=(_ELSEWHERE,) if stack_depth > 1 else (),
            callees=(),
            sampled=False,
            labels=rows[0].labels if keeps_labels else dropped_labels,
            thread=OVERFLOW if any(row.thread for row in rows) else None,
        )

    def of_kind(rows: list[Row]) -> Row:
        row = of_site(rows)
        type_name = row.type and (ROW_KINDS[row.kind].placeholder or OVERFLOW)
        library = row.library and OVERFLOW
        return row._replace(
            place=_ELSEWHERE, type=type_name, via=None, library=library, package=None, import_chain=None
        )

    return (*ranked[:whole], *map(of_site, sites.values()), *map(of_kind, kinds.values()))


def with_fewer_rows(profile: Profile, count: int) -> Profile:
    ranked = sorted(profile.rows, key=PROFILE_KINDS[profile.kind].metrics[0].weight, reverse=True)
    whole = count * 3 // 4
    reduced = replace(profile, rows=reduced_rows(ranked, whole, count, profile.stack_depth))
    files = {place.file for place in reduced.places()}
    return _noted(
        replace(reduced, sources={file: lines for file, lines in profile.sources.items() if file in files}),
        f"The profile was too large for a file. Its {whole:,} heaviest rows are whole. The others have "
        f"{OVERFLOW} for their callers, labels and thread, and the lightest also for their site and type.",
    )


def in_outline(part: Profile) -> Profile:
    """Reduces one process of a sum to its totals and its heaviest sites."""
    if len(part.rows) <= _OUTLINE_SITES:
        return part
    weight = PROFILE_KINDS[part.kind].metrics[0].weight
    fields = (weight, attrgetter("live_bytes"), attrgetter("collected_bytes"))
    notable = {row.place for field in fields for row in nlargest(_OUTLINE_SITES // 3, part.rows, key=field)}
    rows = (row._replace(timeline=(), heap=()) if row.timeline or row.heap else row for row in part.rows)
    ranked = sorted(rows, key=lambda row: row.place not in notable)
    sites = {(row.place, row.type, row.kind, row.via, row.package) for row in ranked if row.place in notable}
    reduced = reduced_rows(ranked, 0, len(sites), part.stack_depth)
    unlabelled = tuple(s for s in part.statistics if not s.labels)
    outline = replace(part, rows=reduced, timeline_step_ns=0, heap_step=0, statistics=unlabelled)
    text = f"The sum has only this process's totals and heaviest sites. The rest read {OVERFLOW}."
    return outline.with_notes([Code.OUTLINE.note(text)])


def with_fewer_statistics(profile: Profile, count: int) -> Profile:
    if len(profile.statistics) <= count:
        return profile
    ranked = sorted(profile.statistics, key=lambda s: (bool(s.labels), -s.value))
    rest = (s._replace(labels=tuple((key, OVERFLOW) for key, _ in s.labels)) for s in ranked[count:])
    text = f"To fit a file, the entries of the rarest labels are counted under the value {OVERFLOW}."
    return _noted(replace(profile, statistics=statistics.summed((*ranked[:count], *rest))), text)


def with_fewer_processes(profile: Profile, count: int) -> Profile:
    """Leaves at most `count` records of resident memory. All but the largest are added up."""
    if len(profile.memory) <= count:
        return profile
    ranked = sorted(profile.memory, key=attrgetter("is_in_peak", "peak.footprint"), reverse=True)
    whole = count - 4  # the rest make up to four sums, by `native` and `is_in_peak`
    alike: defaultdict[tuple[bool, bool], list[Memory]] = defaultdict(list)
    for record in ranked[whole:]:
        alike[record.native, record.is_in_peak].append(record)
    sums = (side_by_side(records, profile.timeline_step_ns) for records in alike.values())
    text = f"A file holds the resident memory of {whole:,} processes one by one. The others' is added up."
    return _noted(replace(profile, memory=(*ranked[:whole], *sums)), text)


def with_coarser_memory(profile: Profile, points: int) -> Profile:
    """Leaves at most so many points in all the timelines of resident memory."""
    lengths = [len(record.timeline) for record in profile.memory]
    if sum(lengths) <= points:
        return profile
    most = max(points // len(lengths), 1)
    memory = tuple(record._replace(timeline=thinned(record.timeline, most)) for record in profile.memory)
    text = f"To fit a file, each process's timeline of resident memory has at most {most:,} points."
    return _noted(replace(profile, memory=memory), text)


def with_fewer_holders(profile: Profile, count: int) -> Profile:
    """Keeps the heaviest holders of each walk, and adds up the rest."""
    walks = [walk for heap in profile.heaps for walk in heap.walks]
    if sum(len(walk.holders) for walk in walks) <= count:
        return profile
    # Verdicts treat these groups differently, so their bytes must not join the others.
    apart = (OWN_GROUP, GARBAGE_GROUP, RESIDENT_GROUP)
    whole = max(count // len(walks) - len(apart) - 1, 0)

    def unnamed(holder: Holder) -> Holder:
        group = holder.path[0] if holder.path[0] in apart else OVERFLOW
        return Holder((group,), OVERFLOW, 1, count=holder.count, bytes=holder.bytes)

    def fewer(walk: Walk) -> Walk:
        ranked = sorted(walk.holders, key=attrgetter("bytes"), reverse=True)
        return walk._replace(holders=(*ranked[:whole], *summed(map(unnamed, ranked[whole:]))))

    heaps = tuple(heap._replace(walks=tuple(map(fewer, heap.walks))) for heap in profile.heaps)
    text = f"To fit a file, each walk of a heap lists its {whole:,} heaviest holders."
    return _noted(replace(profile, heaps=heaps), f"{text} The rest read {OVERFLOW}.")


def with_less_text(profile: Profile) -> Profile:
    """Drops the source, and keeps only the start of the command and of the most urgent notes."""
    urgent_first = sorted(profile.notes, key=attrgetter("is_incomplete", "is_urgent"), reverse=True)
    notes = [Note(*(part[:_KEPT_CHARACTERS] for part in note)) for note in urgent_first[:_KEPT_NOTES]]
    return _noted(
        replace(profile, sources={}, command=profile.command[:_KEPT_CHARACTERS]).with_notes(notes),
        f"The profile was too large for a file, so it has no source, and {len(notes):,} of its "
        f"{len(profile.notes):,} notes.",
    )
