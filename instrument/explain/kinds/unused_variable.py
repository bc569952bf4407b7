"""`unused-variable`: a large variable that running code keeps, and will never read again."""

from collections.abc import Iterator, Sequence

from ...analysis.grouping import total
from ...reports.formatting import size_text
from ...runtime.profile import Clue, Holder, Place
from ..case import Case, Sighting, place_of_frame, room_of
from ..course import Curve
from ..indirect_reads import may_be_read_indirectly
from ..liveness import Release, release_of, scope_of
from ..program_source import place_of_statement
from ..proposal import Proposal
from ..wording import inside

#: Python's allocator takes blocks of up to this size.
_LARGEST_SMALL = 512
#: With this share of its bytes in cycles, a variable's memory comes back only in a collection.
_CYCLIC_SHARE = 0.1


def _is_in(place: Place, frame: Place, lines: range) -> bool:
    is_inside = place.function == frame.function or place.function.endswith(
        ("comp>", "<genexpr>", "<lambda>")
    )
    return place.line in lines and place.file == frame.file and is_inside


def _made_since(variable: Sighting, frame: Place, lines: range) -> list[Holder]:
    """Returns the objects that these lines made, themselves or by their calls."""
    own = set(map(id, variable.holders))
    return [
        holder
        for holder in variable.walk.holders
        if holder.origin and id(holder) not in own
        if any(
            _is_in(place, frame, lines)
            for place in (*holder.origin.callees, holder.origin.place, *holder.origin.stack)
        )
    ]


def _reusable(variable: Sighting, later: Sequence[Holder]) -> float:
    """Returns how much of the variable's memory the later objects could have had instead of new memory."""
    small = [holder for holder in later if holder.bytes <= _LARGEST_SMALL * holder.count]
    # A gap between survivors fits only a block of its own size, for which the same type stands here.
    types = {holder.type for holder in variable.holders}
    in_gaps = min(variable.figure("scattered"), room_of(holder for holder in small if holder.type in types))
    in_pools = min(variable.figure("in_pools"), room_of(small) - in_gaps)
    whole = variable.figure("bytes") - variable.figure("scattered") - variable.figure("in_pools")
    return whole + in_pools + in_gaps


def _gain(case: Case, variable: Sighting, frame: Place, release: Release) -> Curve:
    """Freeing it lowers a moment only by as much as has been allocated since."""
    course, later = case.course, _made_since(variable, frame, release.since)
    size = _reusable(variable, later)
    kept = [size * min(share, 1) for share in course.shares(variable.holders)]
    if not course.knows(variable.holders):
        return kept  # it is from before counting began, and so may be what has been allocated since
    sites = (row.place for row in case.profile.rows if _is_in(row.place, frame, release.since))
    rounding = room_of(later) / total(later, "bytes") if total(later, "bytes") else 1
    since = course.beyond_others(later, sites)
    return [min(own, max(rounding, 1) * grown) for own, grown in zip(kept, since, strict=True)]


def _callers_place(case: Case, frames: dict[int, Clue], frame: Clue) -> Place | None:
    outer = (frames[at] for at in sorted(frames, reverse=True) if at < frame.number("id"))
    places = (place_of_frame(one) for one in outer if one.number("thread") == frame.number("thread"))
    return next(filter(case.is_programs, places), None)


def _proposal(case: Case, variable: Sighting) -> Proposal | None:
    frames = {clue.number("id"): clue for clue in variable.walk.clues if clue.kind == "frame"}
    name, running = variable.clue.text("name"), frames.get(variable.clue.number("frame"))
    if not running or not name.isidentifier():
        return None
    frame = place_of_frame(running)
    is_global = frame.function == "<module>"
    # In a notebook, the next cell can read any global.
    if is_global and not (frame.file in case.source.files or frame.file == "<string>"):
        return None
    tree = case.source.tree(frame.file) if case.source.has(frame) else None
    if not tree or not (scope := scope_of(tree, frame)) or not (release := release_of(tree, frame, name)):
        return None
    if may_be_read_indirectly(case.source, frame.file, scope, name):
        return None
    statement = f"del {name}" if release.can_delete else f"{name} = None"
    if variable.figure("in_cycles") >= _CYCLIC_SHARE * variable.figure("bytes"):
        statement += "; gc.collect()"
    line = release.statement.end_lineno if release.is_after else release.statement.lineno
    change = f"Add `{statement}` {'after' if release.is_after else 'before'} line {line}"
    change += f", outside the block of line {release.statement.lineno}" * (
        release.is_after and hasattr(release.statement, "body")
    )
    subject = name if is_global else f"{frame.function.replace('.<locals>', '')}(): {name}"
    size = size_text(variable.figure("bytes"))
    library = "" if case.is_programs(frame) else frame.module.partition(".")[0]
    return Proposal(
        subject=subject,
        path=variable.clue.path,
        place=_callers_place(case, frames, running)
        if library
        else place_of_statement(release.statement, frame),
        evidence=f"{subject} still holds {size} at line {frame.line}, and nothing reads that again.",
        change=inside(library, f"{change} of {frame.module}.") if library else f"{change}.",
        gain=_gain(case, variable, frame, release),
        estimated=bool(variable.clue.number("has_estimate")),
        holders=variable.holders,
        frees=[variable.clue.path],
    )


def find(case: Case) -> Iterator[Proposal]:
    found: dict[str, Proposal] = {}
    for variable in case.sightings("variable"):
        is_candidate = variable.figure("bytes") >= case.least / len(case.walks) and not variable.clue.number(
            "is_watched"
        )
        if is_candidate and (one := _proposal(case, variable)):
            found[one.subject] = one.joined(found[one.subject]) if one.subject in found else one
    yield from found.values()
