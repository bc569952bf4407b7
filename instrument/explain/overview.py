"""What an explanation says beside its findings: how big the program was, and what fills the rest."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping

from ..analysis.balance import footprint_of, moment
from ..analysis.grouping import has_estimate, sorted_into, sums_by_key, total
from ..analysis.holders import REST_STEP, branches
from ..reports.formatting import counted, listed, location, size_text
from ..reports.sections.words import types_text
from ..runtime.profile import Code, Place
from ..runtime.profile.explanation import Remainder
from ..runtime.profile.holders import OWN_GROUP
from .case import Case, place_of_frame, room_of
from .course import is_from_start
from .proposal import LeftOut, Proposal
from .wording import holder_name

#: The rest names this many parts at most, each with this share of the footprint at least.
_MOST_PARTS, _LEAST_SHARE = 4, 0.04
#: A walk stands for the peak if this share of what was alive then was alive, or all but a few megabytes.
_NEAR_SHARE, _NEAR_BYTES = 0.7, 4_000_000


def _unseen(case: Case) -> int:
    """Returns how much more was alive at the peak than at the walks, if that is notable."""
    alive, seen = total(case.profile.rows, "peak_resident"), total(case.walks, "explained")
    return alive - seen if seen < _NEAR_SHARE * alive and alive - seen > _NEAR_BYTES else 0


def _place_at_peak(case: Case) -> Place | None:
    """Returns where the largest process was: in the thread whose function had made most, or the main one."""
    walk = max(case.walks, key=lambda one: one.footprint, default=None)
    frames = [clue for clue in walk.clues if clue.kind == "frame"] if walk and not _unseen(case) else []
    # A walk from before the program's first line finds only the launcher, which has no rows.
    files, innermost = {place.file for place in case.profile.columns.places()}, {}
    for frame in sorted(frames, key=lambda clue: clue.number("id")):
        place = place_of_frame(frame)
        if place.file in files and case.is_programs(place) and case.source.has(place):
            innermost[frame.number("thread")] = place
    made = sums_by_key(((row.file, row.function), row.peak_resident) for row in case.profile.rows)
    return max(reversed(innermost.values()), key=lambda one: made[one.file, one.function], default=None)


def opening(case: Case, name: str) -> str:
    """Takes what to call the program, if that is not its command or its PID."""
    profile, sizes = case.profile, footprint_of(case.profile)
    pid = profile.pid or min((heap.pid for heap in profile.heaps), default=0)
    start = "was there before" if name else "is Python's start"
    name = name or profile.command or (f"Process {pid}" if pid else "The program")
    if not case.footprint:
        return f"{name} has no footprint on record."
    verb = "peaked at" if sizes.peak else "took"
    text = f"{name} {verb} {size_text(case.footprint)}"
    count = moment(profile, "peak").processes if sizes.peak else len(profile.heaps)
    text += f" in {counted(count, 'process', 'processes')}" * (count > 1)
    if profile.is_window and sizes.peak:
        text += f" while it was watched for {profile.elapsed:.0f} s"
    elif sizes.peak and (place := _place_at_peak(case)):
        function = place.function.replace(".<locals>", "").split(".<")[0]
        text += f", {'' if function.startswith('<') else f'in {function}() '}at {location(place)}"
    elif sizes.peak and not _unseen(case) and case.walks and all(walk.is_at_exit for walk in case.walks):
        text += ", as it ended"
    if not sizes.start or not is_from_start(profile):
        return f"{text}."
    return f"{text}. {size_text(min(sizes.start, case.footprint))} of it {start}."


def _by_line(case: Case, savings: Mapping[Proposal, int]) -> Iterator[Remainder]:
    saved = Counter[object]()
    for proposal, saving in savings.items():
        room = max(room_of(proposal.holders), total(proposal.holders, "bytes"), 1)
        for holder in proposal.holders:
            if origin := holder.origin:
                line = None if origin.importing else (origin.file, origin.line)
                saved[line] += round(saving * holder.bytes / room)
    # What the lines do not give of the savings is their rounding, or was in no object.
    elsewhere = sum(savings.values())
    held = sorted_into(
        case.holders, lambda holder: holder.origin and (holder.origin.file, holder.origin.line)
    )
    rows = (row for row in case.profile.rows if row.peak_resident)
    for line, some in sorted_into(rows, lambda r: None if r.importing else (r.file, r.line)).items():
        size, is_estimate = total(some, "peak_resident") - saved[line], has_estimate(some, "peak_resident")
        elsewhere -= saved[line] + min(size, 0)
        # A holder knows whose a buffer is, and a row does not.
        types = sums_by_key((holder.type, holder.bytes) for holder in held[line])
        if 2 * types.total() < total(some, "peak_resident"):
            types = sums_by_key((row.type, row.peak_resident) for row in some)
        places = sums_by_key((row.place, row.peak_resident) for row in some)
        name, place = types_text(types.most_common()), places.most_common(1)[0][0]
        yield Remainder(size, is_estimate, *((str(name), place) if line else ("what imports keep", None)))
    balance = moment(case.profile, "peak").balance
    yield Remainder(
        balance.kept + balance.copied - elsewhere,
        False,
        "allocators' rounding, and freed or copied pages",
        None,
    )


def _by_holder(case: Case, savings: Mapping[Proposal, int]) -> Iterator[Remainder]:
    for branch in branches([holder for holder in case.holders if holder.path[0] != OWN_GROUP]):
        path = branch.path[:-1] if branch.path[-1] == REST_STEP else branch.path
        saved = sum(saving for one, saving in savings.items() if one.path[: len(path)] == path)
        size = branch.bytes - total(branch.holders, "untouched") - saved
        yield Remainder(size, branch.is_estimate, holder_name(branch.path), case.place_of(branch.holders))


def rest(case: Case, savings: Mapping[Proposal, int]) -> tuple[Remainder, ...]:
    """Returns the largest parts that the changes leave: by line, or by holder if counting began late."""
    uncounted = sum(
        holder.bytes for holder in case.holders if not holder.origin and holder.path[0] != OWN_GROUP
    )
    is_late = not is_from_start(case.profile) and uncounted > total(case.profile.rows, "peak_resident")
    parts = (_by_holder if is_late or not case.profile.rows else _by_line)(case, savings)
    large = (part for part in parts if part.bytes >= max(_LEAST_SHARE * case.footprint, case.least))
    return tuple(sorted(large, key=lambda part: -part.bytes)[:_MOST_PARTS])


def gaps(case: Case) -> Iterator[LeftOut]:
    """Yields what no kind of finding could see."""
    profile, inspected = case.profile, sum(bool(walk.clues) for walk in case.walks)
    if not inspected and profile.has_note(Code.WALK_FAILED):
        yield LeftOut("The heap could not be walked, so variables and waste among its objects were left out.")
    elif not inspected:
        what = "This profile has no search for waste among the objects"
        what += "" if case.walks else ", and no holders"
        yield LeftOut(f"{what}. `aprof explain` on the program or on its PID records all of it.")
    elif unseen := _unseen(case):
        reason = (
            "no later walk fitted into memory" if profile.has_note(Code.WALK_FAILED) else "it was too brief"
        )
        yield LeftOut(f"{size_text(unseen)} of the peak was not searched for waste, since {reason}.")
    elif (missing := profile.processes - inspected) > 0:
        yield LeftOut(f"{missing:,} of the {profile.processes:,} processes were not searched for waste.")
    for note in (note for note in profile.notes if note.code == Code.PROGRAM_FAILED):
        yield LeftOut(f"{note.text} What it would have done after that was not seen.")
    if files := sorted(map(os.path.basename, case.source.unreadable)):
        yield LeftOut(
            f"Advice that needs {listed(files, 2)} is left out: that source is gone or has changed."
        )
