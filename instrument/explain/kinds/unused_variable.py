"""`unused-variable`: large variables that running code keeps, and will never read again."""

from collections.abc import Iterator, Sequence
from operator import add
from typing import NamedTuple

from ...analysis.grouping import sorted_into, total
from ...reports.formatting import size_text
from ...runtime.profile import Clue, Holder, Place, Walk
from ..case import Case, Sighting, holders_of, place_of_frame, room_of, sum_of
from ..course import Curve
from ..indirect_reads import may_be_read_indirectly
from ..liveness import Release, release_of, scope_of
from ..program_source import place_of_statement
from ..proposal import Proposal
from ..wording import and_listed, inside

#: Python's allocator takes blocks of up to this size.
_LARGEST_SMALL = 512
#: With this share of its bytes in cycles, a variable's memory comes back only in a collection.
_CYCLIC_SHARE = 0.1


class _Unused(NamedTuple):
    variable: Sighting
    release: Release
    #: At each moment: what deleting it would free for later use, and what has been allocated since it could
    #: have been deleted. The latter is None if that is not known.
    freed: Curve
    since: Curve | None

    @property
    def name(self) -> str:
        return self.variable.clue.text("name")


def _is_in(place: Place, frame: Place, lines: range) -> bool:
    is_own = place.function == frame.function or place.function.endswith(("comp>", "<genexpr>", "<lambda>"))
    return place.line in lines and place.file == frame.file and is_own


def _made_since(case: Case, variable: Sighting, frame: Place, release: Release) -> list[Holder]:
    """Returns what was alive at the peak of all that was made since, by those lines or by their calls."""
    rows = [
        row
        for row in case.profile.rows
        if any(_is_in(place, frame, release.since) for place in (*row.callees, row.place, *row.stack))
    ]
    # The statement that is replacing the variable also made its old value.
    whole = total(rows, "peak_resident")
    old = total(variable.holders, "bytes") - total(variable.holders, "untouched")
    new = max(1 - old / whole, 0) if release.is_being_replaced and whole else 1
    return [
        Holder(
            (),
            row.type,
            origin=row,
            count=round(new * row.peak_resident_count),
            bytes=round(new * row.peak_resident),
        )
        for row in rows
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


def _unused(case: Case, variable: Sighting, frame: Place) -> _Unused | None:
    name, tree = variable.clue.text("name"), case.source.tree(frame.file)
    if not (name.isidentifier() and tree and (scope := scope_of(tree, frame))):
        return None
    if may_be_read_indirectly(case.source, frame.file, scope, name):
        return None
    if not (release := release_of(tree, frame, name)):
        return None
    course, later = case.course, _made_since(case, variable, frame, release)
    size = _reusable(variable, later)
    freed = [size * min(share, 1) for share in course.shares(variable.holders)]
    if not course.knows(variable.holders):
        return _Unused(variable, release, freed, None)
    rounding = max(room_of(later) / max(total(later, "bytes"), 1), 1)
    return _Unused(variable, release, freed, [rounding * one for one in course.beyond_others_at_peak(later)])


def _gain(case: Case, found: Sequence[_Unused]) -> Curve:
    """Takes variables in the order in which they fall out of use.

    No moment falls below the one at which a variable was last used, less the variables freed before that.
    """
    freed, limits = case.course.constant(0), []
    for one in found:
        limits += [list(map(add, freed, one.since))] if one.since else []
        freed = list(map(add, freed, one.freed))
    return list(map(min, zip(freed, *limits, strict=True)))


def _edits(found: Sequence[_Unused]) -> Iterator[str]:
    for (statement, is_after, can_delete), some in sorted_into(found, lambda one: one.release[:3]).items():
        names = [one.name for one in some]
        code = f"del {', '.join(names)}" if can_delete else f"{' = '.join(names)} = None"
        variables = [one.variable for one in some]
        code += "; gc.collect()" * (
            sum_of(variables, "in_cycles") >= _CYCLIC_SHARE * sum_of(variables, "bytes")
        )
        if not is_after:
            yield f"`{code}` before line {statement.lineno}"
        elif hasattr(statement, "body") or hasattr(statement, "cases"):
            yield f"`{code}` after the block of lines {statement.lineno} to {statement.end_lineno}"
        else:
            yield f"`{code}` after line {statement.end_lineno}"


def _callers_place(case: Case, walk: Walk, frame: Clue) -> Place | None:
    frames = (clue for clue in walk.clues if clue.kind == "frame" and clue.number("id") < frame.number("id"))
    outer = sorted(
        (one for one in frames if one.number("thread") == frame.number("thread")),
        key=lambda c: -c.number("id"),
    )
    return next(filter(case.is_programs, map(place_of_frame, outer)), None)


def _proposal(case: Case, running: Clue, variables: Sequence[Sighting]) -> Proposal | None:
    frame = place_of_frame(running)
    is_global = frame.function == "<module>"
    # In a notebook, the next cell can read any global.
    if not case.source.has(frame) or (is_global and frame.file not in (*case.source.files, "<string>")):
        return None
    found: list[_Unused] = []
    candidates = filter(None, (_unused(case, one, frame) for one in variables))
    for one in sorted(candidates, key=lambda one: (one.release.since.start, -one.freed[0])):
        found += [one] * (
            _gain(case, [*found, one])[0] - _gain(case, found)[0] >= case.least / 4 / len(case.walks)
        )
    if not found:
        return None
    largest = max(found, key=lambda one: one.freed[0])
    names = [one.name for one in sorted(found, key=lambda one: -one.freed[0])]
    function = "" if is_global else f"{frame.function.replace('.<locals>', '')}(): "
    size = size_text(sum_of((one.variable for one in found), "bytes"))
    holds = f"still hold {size}" if names[1:] else f"still holds {size}"
    library = "" if case.is_programs(frame) else frame.module.partition(".")[0]
    edits = and_listed(list(_edits(found)), 3 if library else len(found))
    return Proposal(
        subject=", ".join(function + name for name in names),
        path=largest.variable.clue.path,
        place=_callers_place(case, largest.variable.walk, running)
        if library
        else place_of_statement(largest.release.statement, frame),
        evidence=f"{function}{and_listed(names)} {holds} at line {frame.line}, and nothing reads that again.",
        change=inside(library, f"Add {edits}, in {frame.module}.", "") if library else f"Add {edits}.",
        gain=_gain(case, found),
        estimated=any(one.variable.clue.number("has_estimate") for one in found),
        holders=holders_of(one.variable for one in found),
        frees=[one.variable.clue.path for one in found],
    )


def find(case: Case) -> Iterator[Proposal]:
    large = (
        one
        for one in case.sightings("variable", while_running=True)
        if one.figure("bytes") >= case.least / 4 / len(case.walks) and not one.clue.number("is_watched")
    )
    found: dict[str, Proposal] = {}
    for (_, number), variables in sorted_into(large, lambda s: (id(s.walk), s.clue.number("frame"))).items():
        frames = (c for c in variables[0].walk.clues if c.kind == "frame" and c.number("id") == number)
        is_worthwhile = sum_of(variables, "bytes") >= case.least / len(case.walks)
        if is_worthwhile and (running := next(frames, None)) and (one := _proposal(case, running, variables)):
            found[one.subject] = one.joined(found[one.subject]) if one.subject in found else one
    yield from found.values()
