"""`leak`: what keeps growing, as `--leaks` judges it."""

import ast
from collections.abc import Iterator

from ...analysis.leak_findings import DAY, LeakFinding
from ...analysis.leaks import Leaks
from ...analysis.leaks import Outcome as Verdict
from ...analysis.selection import has_walks
from ...analysis.view import View
from ...reports.formatting import size_text
from ...reports.sections.holder_words import MEANINGS, types_text
from ...runtime.profile import Code, Place
from ...runtime.profile.holders import BOUNDED_CACHE_STEP, CYCLE_GROUPS, under
from ..case import Case, room_of
from ..liveness import called_name
from ..proposal import Checked, LeftOut, Outcome, Proposal
from ..wording import holder_name, inside

_ADDING = {"append", "appendleft", "add", "extend", "update", "insert", "setdefault", "len"}
_GAPS = {
    "too short": "It was too short a time to tell whether anything leaks.",
    "unknown": "A leak is not ruled out, as `--leaks` explains.",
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
        loops = (at for at, one in enumerate(block) if isinstance(one, ast.For | ast.While | ast.With))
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
    if BOUNDED_CACHE_STEP in "".join(leak.path):
        return "This cache is still filling. Lower its `maxsize`."
    if "<cache>" in "".join(leak.path):
        return inside(
            case.library_holding(path), "Give the cache a limit, with `functools.lru_cache(maxsize=1024)`."
        )
    if leak.is_threads:
        return "Let these threads end, or use a pool of them."
    bound = "Remove each entry when its work is done, or keep only the newest, as `deque(maxlen=1000)` does."
    return inside(case.library_holding(path), bound)


def _proposal(case: Case, leak: LeakFinding) -> Proposal | None:
    """Returns None for what a job that ended by itself has built in order to use it."""
    place, name, has_ended = case.place_of(leak.held), _variable(leak), not case.profile.is_window
    has_ended &= not case.profile.has_note(Code.UNFINISHED)
    if has_ended and (leak.is_one_container or leak.cause.path[0].endswith("()")):
        return None  # a call or a comprehension was building it
    origins = [h.origin for h in leak.changes if h.origin and h.bytes > 0] if name and has_ended else []
    places = {one for origin in origins for one in (origin.place, *origin.stack) if case.is_programs(one)}
    if any(_is_read_after_loop(case, name, one) for one in places if case.source.has(one)):
        return None
    subject, size = holder_name(leak.cause.path), room_of(leak.holders)
    rate = f"{size_text(leak.bytes_per_second * DAY)} a day"
    held = under(case.holders, leak.cause.path)
    shares = case.course.shares(held)
    return Proposal(
        subject=subject,
        path=leak.cause.path,
        place=place,
        evidence=f"{subject} keeps growing, at {rate} if this goes on. It gained {types_text(leak.held)}.",
        change=_change(case, leak),
        gain=[size, *(size * share / (max(shares) or 1) for share in shares[1:])],
        estimated=leak.is_estimate,
        holders=held,
        frees=[leak.cause.path],
        is_unconditional=True,
        # A script that fills a global of its own in a loop may well mean to.
        gives_way=bool(origins and place and place.function == "<module>"),
    )


def find(case: Case) -> Iterator[Outcome]:
    if not has_walks(case.profile):
        yield LeftOut("It has no series of walks, so nothing is known of leaks.")
        return
    leaks = Leaks(case.profile, View(section="leaks"))
    growing = [one for one in leaks.findings if not one.is_result and one.cause.path[0] not in CYCLE_GROUPS]
    # A process that runs on is judged by what it would gain in a day.
    days = DAY if case.profile.is_window else 0
    large = [one for one in growing if max(room_of(one.holders), days * one.bytes_per_second) >= case.least]
    proposals = [proposal for one in large if (proposal := _proposal(case, one))]
    yield from proposals
    if proposals:
        return
    if leaks.unexplained:
        yield LeftOut(f"The footprint kept growing, by {size_text(leaks.unexplained)} that is in no holder.")
    elif leaks.outcome.verdict in _GAPS and leaks.outcome is not Verdict.COPYING:
        yield LeftOut(_GAPS[leaks.outcome.verdict])
    elif small := [one for one in growing if one not in large]:
        yield Checked(f"What kept growing gained only {size_text(sum(one.growth for one in small))}.")
    else:
        yield Checked("Only its results kept growing." if leaks.findings else "Nothing kept growing.")
