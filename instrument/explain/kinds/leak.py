"""`leak`: what keeps growing, as `--leaks` judges it."""

import ast
from collections.abc import Iterator, Sequence

from ...analysis.grouping import sums_by_key, total
from ...analysis.holders import other_holder
from ...analysis.leak_findings import DAY, LeakFinding
from ...analysis.leaks import Leaks
from ...analysis.leaks import Outcome as Verdict
from ...analysis.selection import has_walks
from ...analysis.view import View
from ...reports.formatting import size_text
from ...reports.sections.holder_words import MEANINGS, types_text
from ...runtime.profile import Place
from ...runtime.profile.holders import BOUNDED_CACHE_STEP, CYCLE_GROUPS, RESIDENT_GROUP, under
from ..case import Case, place_of_frame, room_of
from ..liveness import called_name
from ..proposal import Checked, LeftOut, Outcome, Proposal
from ..wording import holder_name, inside

_ADDING = {"append", "appendleft", "add", "extend", "update", "insert", "setdefault", "len"}
_LONGEST_EXAMPLE = 60
_GAPS = {
    "too short": "It was too short a time to tell whether anything leaks.",
    "unknown": "A leak is not ruled out: `aprof report --leaks` on the profile says why.",
}


def _variable(leak: LeakFinding) -> str:
    """Returns the name of the script's global, or of the local, that the growth is under."""
    first, *rest = leak.cause.path
    return rest[0].lstrip(".") if first == "__main__" and rest else first.partition("(): ")[2]


def _is_read_after_loop(case: Case, name: str, place: Place) -> bool:
    """Whether a loop fills the variable, and a statement after that loop does more than count it."""
    tree = case.source.tree(place.file)
    for block in (getattr(node, "body", None) for node in (ast.walk(tree) if tree else ())):
        if not isinstance(block, list):
            continue
        loops = (
            at for at, one in enumerate(block) if isinstance(one, ast.For | ast.While | ast.With | ast.Assign)
        )
        for at in (at for at in loops if block[at].lineno <= place.line <= block[at].end_lineno):
            later = [node for one in block[at + 1 :] for node in ast.walk(one)]
            calls = (node for node in later if isinstance(node, ast.Call) and called_name(node) in _ADDING)
            counted = {
                id(one) for call in calls for one in (getattr(call.func, "value", None), *call.args[:1])
            }
            if any(getattr(node, "id", "") == name and id(node) not in counted for node in later):
                return True
    return False


def _change(case: Case, leak: LeakFinding) -> str:
    path = leak.cause.path
    if path[0] in MEANINGS:
        return f"No variable holds it ({MEANINGS[path[0]]}). `--leaks` names the code that made it."
    if _is_bounded(leak):
        return "This cache is still filling. Lower its `maxsize`."
    if "<cache>" in "".join(leak.path):
        return inside(
            case.library_holding(path), "Give the cache a limit, with `functools.lru_cache(maxsize=1024)`."
        )
    if leak.is_threads:
        return "Let these threads end, or use a pool of them."
    bound = "Remove each entry when its work is done, or keep only the newest, as `deque(maxlen=1000)` does."
    return inside(case.library_holding(path), bound, "call it less, or ")


def _is_in_hand(case: Case, leak: LeakFinding) -> bool:
    """Whether a running function's variable held most such objects, even if a global also leads to them."""
    made = {(one.origin and one.origin.place, one.type) for one in leak.changes if one.bytes > 0}
    for walk in (walk for heap in case.profile.heaps for walk in heap.walks if not walk.is_at_exit):
        alike = [one for one in walk.holders if (one.origin and one.origin.place, one.type) in made]
        in_hand = (one for one in alike if any("(): " in path[0] for path in (one.path, *one.other_paths)))
        if 2 * total(in_hand, "bytes") > max(total(alike, "bytes"), leak.growth / 2):
            return True
    return "()" in leak.cause.path[0]


def _is_result(case: Case, leak: LeakFinding) -> bool:
    """Whether it is what a program that ended by itself has built in order to use it."""
    if leak.is_result or not case.has_ended:
        return leak.is_result
    root, name = leak.cause.path[0], _variable(leak)
    if leak.is_one_container or root.endswith("()"):
        return True
    # Tasks and futures belong to a library until they are done.
    is_done = case.has_ended_by_itself and leak.is_freed_at_exit and "()" not in root
    if is_done or (case.is_job and _is_in_hand(case, leak)):
        return True
    made = ((holder.origin, holder.bytes) for holder in leak.changes if holder.origin and name)
    sizes = sums_by_key((one, size) for origin, size in made for one in {origin.place, *origin.stack})
    # The line that made the empty container is not where it is filled.
    places = {one for one, size in sizes.items() if 100 * size > leak.growth and case.is_programs(one)}
    frames = (clue for walk in case.running_walks for clue in walk.clues if clue.kind == "frame" and name)
    places |= set(filter(case.is_programs, map(place_of_frame, frames)))  # threads may do the loop's work
    return any(_is_read_after_loop(case, name, one) for one in places if case.source.has(one))


def _is_start_up(case: Case, leak: LeakFinding) -> bool:
    """Whether a program's imports made it, which look like steady growth if they are most of the run."""
    imported = (one for one in leak.holders if one.origin and one.origin.importing)
    was_importing = any(len({walk.modules for walk in heap.walks[-7:]}) > 2 for heap in case.profile.heaps)
    return case.has_ended_by_itself and was_importing and 2 * total(imported, "bytes") > leak.growth


def _is_bounded(leak: LeakFinding) -> bool:
    return BOUNDED_CACHE_STEP in "".join(leak.path)


def _saving(leak: LeakFinding) -> float:
    """A cache with a limit will stop growing, so what is shared with one is no leak."""
    steps = len(leak.cause.path)
    is_bounded = _is_bounded(leak) or BOUNDED_CACHE_STEP in "".join(
        other_holder(leak.changes, leak.cause.path)
    )
    return room_of(one for one in leak.holders if not is_bounded or one.is_retained_by(steps))


def _proposal(case: Case, leak: LeakFinding) -> Proposal:
    path, size = leak.cause.path, _saving(leak)
    place, subject, held = case.place_of(leak.held), holder_name(path), under(case.holders, path)
    until = "until it is full" if _is_bounded(leak) else "at this rate"
    rate = f"{size_text(leak.bytes_per_second * DAY)} a day {until}"
    also = other_holder(leak.changes, path)
    shares = case.course.shares(held)
    return Proposal(
        subject=subject,
        path=path,
        place=place,
        evidence=f"{subject} keeps growing, by {rate}. It gained {types_text(leak.held)}"
        + (f", which {holder_name(also)} holds too." if also else "."),
        change=_change(case, leak),
        gain=[size, *(size * share / (max(shares) or 1) for share in shares[1:])],
        estimated=leak.is_estimate,
        holders=held,
        frees=[path],
        is_unconditional=not case.is_job,
        # A script that fills a global of its own in a loop may well mean to.
        gives_way=bool(case.has_ended and _variable(leak) and place and place.function == "<module>"),
    )


def _left_from_later_half(case: Case) -> int | None:
    """Returns what the lines gained in the later half of a whole run and still had at its end, if known."""
    profile = case.profile
    if not (case.has_ended and profile.timeline_step_ns and profile.processes == 1):
        return None
    middle = profile.started_ns + profile.elapsed * 1e9 / 2
    points = ((row.place, point) for row in profile.rows if not row.importing for point in row.timeline)
    return (+sums_by_key((place, change) for place, (at, _, change) in points if at > middle)).total()


def _without_leak(case: Case, leaks: Leaks, small: int, results: Sequence[LeakFinding]) -> Outcome:
    if leaks.unexplained:
        return LeftOut(f"The footprint kept growing, by {size_text(leaks.unexplained)} that is in no holder.")
    if leaks.outcome.verdict not in _GAPS or leaks.outcome is Verdict.COPYING:
        if small:
            return Checked(f"What kept growing gained only {size_text(small)}.")
        if result := max(results, key=lambda one: one.growth, default=None):
            name = holder_name(result.cause.path)
            example = f", such as {name}" * (len(name) <= _LONGEST_EXAMPLE)
            return Checked(f"Only what it was building kept growing{example}.")
        return Checked("Nothing kept growing.")
    if (left := _left_from_later_half(case)) is not None and left < case.least:
        return Checked("Nothing kept growing that it did not free again.")
    return LeftOut(_GAPS[leaks.outcome.verdict])


def find(case: Case) -> Iterator[Outcome]:
    if not has_walks(case.profile):
        yield LeftOut("It has no series of walks, so nothing is known of leaks.")
        return
    leaks = Leaks(case.profile, View(section="leaks"))
    found = [one for one in leaks.findings if not _is_start_up(case, one)]
    growing = [one for one in found if one.cause.path[0] not in CYCLE_GROUPS and not _is_result(case, one)]
    # A library's own allocator keeps what is freed, so in a job nothing shows whether that was in use.
    if unowned := [one for one in growing if case.is_job and one.cause.path[0] == RESIDENT_GROUP]:
        growing = [one for one in growing if one not in unowned]
        size = size_text(total(unowned, "growth"))
        yield LeftOut(f"Libraries' own allocators kept growing, by ~{size} that is in no holder.")
    # A process that runs on is judged by what it would gain in a day.
    seconds = DAY * case.profile.is_window
    large = [
        one
        for one in growing
        if max(_saving(one), seconds * one.bytes_per_second * (not _is_bounded(one))) >= case.least
    ]
    yield from (_proposal(case, one) for one in large)
    if not large and not unowned:
        yield _without_leak(case, leaks, round(sum(map(_saving, growing))), found)
