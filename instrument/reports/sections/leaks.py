"""The report on leaks: a verdict, and one finding for each cause."""

from collections.abc import Iterator

from ...analysis.balance import counts_native, footprint_when_walked
from ...analysis.grouping import limited, total
from ...analysis.holders import heaviest, main_origins, other_holder
from ...analysis.leak_findings import DAY, LeakFinding, Share
from ...analysis.leak_judge import LEAST_STEPS, RESIDENT_NOISE
from ...analysis.leaks import Leaks, Outcome
from ...analysis.selection import series_of
from ...analysis.series_judge import LEAST_POOLED_STEPS
from ...runtime.profile import Profile
from ...runtime.profile.holders import (
    BOUNDED_CACHE_STEP,
    C_CODE_GROUP,
    GARBAGE_GROUP,
    LIBRARY_GROUP,
    UNREFERENCED_GROUP,
    UNTRAVERSABLE_GROUP,
    WALKS_FOR_VERDICT,
)
from ..formatting import counted, listed, marked, size_text
from ..writer import ALERT, DIM, GOOD, NAME, PLAIN, TYPE, Line, Size, Word, Writer
from . import kept_memory
from .holder_words import MEANINGS, also_words, cycle_text, origin_words, path_text, types_text
from .holders import coverage

#: Without --top, this many findings fit a screen, with a sentence that names this many of what else grew.
_DEFAULT_FINDINGS, _MAX_OTHERS = 6, 3
_LOST_OBJECTS = (UNREFERENCED_GROUP, C_CODE_GROUP)
_FAST = 100_000
#: A finding names its processes if it has no more than this.
_MAX_PIDS = 4
#: What these groups mean when they keep growing.
_MEANINGS = MEANINGS | {
    UNREFERENCED_GROUP: "no Python object refers to these: C code has lost a reference, or keeps them",
    GARBAGE_GROUP: "garbage that is never freed, because the collector is switched off",
}


def _rate_text(per_second: float) -> str:
    """Gives a slow rate by the day, which shows whether it matters."""
    return f"{size_text(per_second)}/s" if per_second >= _FAST else f"{size_text(per_second * DAY)} a day"


def _megabytes_a_day(per_second: float) -> str:
    """To about three figures."""
    size = per_second * DAY / 1e6
    return f"{size:,.{sum(size < limit for limit in (99.95, 0.995, 0.0995))}f} MB"


def _time_text(seconds: float) -> str:
    for unit, length in (("days", DAY), ("h", 3600), ("min", 60)):
        if seconds >= 3 * length:
            return f"{seconds / length:,.{int(seconds < 10 * length)}f} {unit}"
    return f"{seconds:,.{0 if seconds >= 10 else 1 if seconds >= 1 else 2}f} s"


def _pid_text(share: Share) -> str:
    return f"{share.pid} (ended)" if share.has_ended else str(share.pid)


def _processes_text(finding: LeakFinding) -> str:
    shares = finding.shares
    if len(shares) > _MAX_PIDS:
        return f"in {len(shares):,} processes, most in {_pid_text(shares[0])}"
    return f"in process{'es' * (len(shares) > 1)} {listed(list(map(_pid_text, shares)))}"


def _daily_text(finding: LeakFinding) -> str:
    return f"{_megabytes_a_day(finding.bytes_per_second)} a day{' in all' * (len(finding.shares) > 1)}"


def _detail_words(profile: Profile, finding: LeakFinding) -> Iterator[list[Word]]:
    held, path = finding.held, finding.path
    if finding.is_one_container and path[1:]:
        yield [(f"in one {path[1].lstrip()} that a running call is building, or C code keeps", NAME)]
        roots = [holder for holder in finding.changes if len(holder.path) == 2]
        lines = [{(place.file, place.line) for place, _ in main_origins(some)} for some in (roots, held)]
        yield from origin_words(profile, roots) if lines[0].isdisjoint(lines[1]) else ()
    elif path[0] == UNTRAVERSABLE_GROUP and path[1:]:
        yield [
            (f"never freed: a cycle through {path[1].lstrip()}, which the collector cannot traverse", NAME)
        ]
    elif path[0] == LIBRARY_GROUP:
        yield [(f"held by {path_text(path)}", NAME)]
        yield [(_MEANINGS[path[0]], PLAIN)]
    elif path[0] in _MEANINGS:
        yield [(_MEANINGS[path[0]], NAME)]
        if len(path) > 2:
            yield [(f"through {path_text(path[1:]).lstrip()}", PLAIN)]
    else:
        yield [(f"held by {path_text(path)}", NAME)]
    outside = list(also_words(finding.changes, finding.cause.path))
    yield from outside or also_words(finding.changes, path[: len(finding.cause.path) + 1], most=1)
    # What C code lost a reference to is the first object of the path, however small it is.
    lost = [h for h in finding.changes if h.path == path[:2] != path and path[0] in _LOST_OBJECTS]
    yield from origin_words(profile, held + lost * (not finding.is_one_container))
    for name, size in heaviest(finding.companions, lambda holder: holder.type)[:1]:
        if 5 * size >= finding.growth:
            is_estimate = any(h.estimated for h in finding.companions if h.type == name)
            yield [(f"with {marked(size_text(size), is_estimate)} of {name} that comes with them", PLAIN)]
    if finding.is_threads:
        yield [("these threads have not ended, and each also has a stack", DIM)]
    if BOUNDED_CACHE_STEP in "".join(path):
        yield [("this cache has a maxsize, and had not reached it", DIM)]
    if finding.is_result:
        yield [("a result that was built and then dropped, which is no leak", DIM)]
    elif finding.is_freed_at_exit:
        yield [("it was freed as the program ended: a result, unless a run can go on and on", DIM)]


def finding_lines(profile: Profile, finding: LeakFinding) -> Iterator[Line]:
    is_daily, has_rate = bool(series_of(profile)), finding.bytes_per_second > 0
    rate = _daily_text(finding) if is_daily else _rate_text(finding.bytes_per_second)
    growth = Size(finding.growth, finding.is_estimate, "+")
    yield Line([growth], [(types_text(finding.held), TYPE), (f"growing by {rate}" * has_rate, DIM)], NAME)
    yield from (Line([""], words) for words in _detail_words(profile, finding))
    if finding.shares and (is_daily or len(profile.heaps) > 1):
        each = f"{_megabytes_a_day(finding.bytes_per_second_each)} a day per process"
        has_each = is_daily and has_rate and len(finding.shares) > 1
        yield Line([""], [(_processes_text(finding), PLAIN), (each * has_each, DIM)])


def _longest(leaks: Leaks, name: str) -> str:
    return _time_text(max(getattr(verdict, name) for verdict in leaks.verdicts))


def _opening_of_rounds(leaks: Leaks) -> str:
    rounds = counted(max(series.rounds for series in leaks.series), "round")
    processes = counted(leaks.processes, "process", "processes")
    text = f"Walked {processes} in {rounds} over {_longest(leaks, 'seconds')}."
    if footprint := footprint_when_walked(leaks.profile):
        text += f" The last footprint was {size_text(footprint)}."
    return (
        f"{text} {'These keep' if leaks.findings[1:] else 'This keeps'} growing:" if leaks.findings else text
    )


def _conclusion_of_rounds(leaks: Leaks) -> str | None:
    """Returns None where it is the same as for a single run."""
    if leaks.outcome is Outcome.NO_LEAK:
        return (
            "No leak: once a process was past its start-up, no holder kept growing under the traffic that it "
            f"had. One that comes in bursts, at under {_megabytes_a_day(leaks.least_rate_seen)} a day, is "
            "not ruled out."
        )
    if leaks.outcome is Outcome.TOO_FEW_WALKS:
        return (
            f"Too short to tell: it takes {WALKS_FOR_VERDICT} rounds of a process, or of replaced workers "
            f"{LEAST_POOLED_STEPS} pairs of walks after their start-up. Watch for longer, or lower --every."
        )
    return None


def _opening(leaks: Leaks) -> str:
    if leaks.series:
        return _opening_of_rounds(leaks)
    verb = "grew" if leaks.growth >= 0 else "fell"
    over = f", over {len(leaks.verdicts):,} processes" if len(leaks.verdicts) > 1 else ""
    text = f"The footprint {verb} {size_text(abs(leaks.growth))} in {_longest(leaks, 'seconds')}{over}."
    if not leaks.findings or leaks.outcome is not Outcome.LEAK:
        return text
    subject, explain = ("These", "explain") if leaks.findings[1:] else ("This", "explains")
    size = size_text(leaks.explained)
    if leaks.explained > max(leaks.growth, 0) * 1.1:  # more than rounding and allocators account for
        return f"{text} {subject} grew by {size}, in memory that was free or is not yet touched:"
    return f"{text} {subject} {explain} {size}:"


def _conclusion(leaks: Leaks) -> str:
    if leaks.series and (text := _conclusion_of_rounds(leaks)):
        return text
    later = f"the last {_longest(leaks, 'later_seconds')}"
    too_short = "Too short to tell: {}. Run it for longer, or give it more work."
    walks = f"it takes {LEAST_STEPS + 1} walks of the heap while the program works"
    if len(leaks.verdicts) > 1:
        walks += f", and {leaks.unjudged:,} of its processes had fewer"
    grew, filling = size_text(max(total(leaks.verdicts, "later_resident"), 0)), ""
    if (filled := total(leaks.verdicts, "later_filled")) > RESIDENT_NOISE / 2:
        filling = f", besides {size_text(filled)} for filling arrays that it already had"
    return {
        Outcome.LEAK: "",
        Outcome.NO_LEAK: (
            f"No leak: in {later}, no holder kept growing, and the footprint grew {grew}{filling}. "
            f"One that comes in bursts, at under {_rate_text(leaks.least_rate_seen)}, is not ruled out."
        ),
        Outcome.RESULT: "What kept growing is a result that the job built and then dropped, and not a leak.",
        Outcome.COPYING: (
            f"No holder keeps growing, but in {later} the workers copied "
            f"{size_text(total(leaks.verdicts, 'later_copied'))} that they had shared."
        ),
        Outcome.WALKS_FAILED: "No verdict: too few walks of the heap succeeded, for the reason below.",
        Outcome.TOO_FEW_WALKS: too_short.format(walks),
        Outcome.GREW_AT_END: too_short.format("what is below grew only at the end"),
        Outcome.IDLE: too_short.format("the program was nearly idle"),
        Outcome.FILTERED: "Nothing that matches the filters keeps growing.",
        Outcome.GREW_UNSTEADILY: (
            f"No holder grew steadily, but memory grew {size_text(leaks.later_growth)} in {later}, so a leak "
            "is not ruled out. Run it for longer."
        ),
        Outcome.UNJUDGED_PROCESS_GREW: (
            "No holder keeps growing, but a process with too few walks grew. Run it for longer."
        ),
        Outcome.PARTLY_SEEN: "No holder keeps growing in what was seen. The rest may have a leak.",
    }[leaks.outcome]


def _unexplained_lines(leaks: Leaks) -> list[Line]:
    if any(finding.is_threads for finding in leaks.findings):
        cause = "most likely the stacks of the threads that do not end"
    elif counts_native(leaks.profile):
        cause = "allocators are keeping freed memory that they cannot reuse, or a C library maps its own"
    elif leaks.profile.rows:
        cause = "C libraries' memory was not counted. Record with --native"
    else:
        remedy = "Try `aprof record PID --leaks`" if leaks.series else "Add --enable"
        cause = f"counting was off, so lost objects and C libraries' memory were not seen. {remedy}"
    words = [
        ("of the footprint, in no holder", TYPE),
        (f"in the last {_longest(leaks, 'later_seconds')}", DIM),
    ]
    return [Line([Size(leaks.unexplained, True, "+")], words, NAME), Line([""], [(cause, PLAIN)])]


def _closing(leaks: Leaks) -> Iterator[str]:
    """Yields sentences on the growth that is in no finding."""

    def named(findings: list[LeakFinding]) -> str:
        sizes = ((short_name(one), Size(one.growth, one.is_estimate, "+")) for one in findings[:_MAX_OTHERS])
        return ", ".join(f"{name} {size.text(is_exact=False)}" for name, size in sizes)

    if leaks.findings and leaks.recent:
        yield f"Grew only at the end: {named(leaks.recent)}."
    if leaks.findings and leaks.unjudged:
        some = "Some" if leaks.series else f"{leaks.unjudged:,}"
        yield f"{some} of its processes had too few walks to judge, and may leak too."
    if leaks.stopped and leaks.listed is not leaks.stopped:
        yield f"Grew, but not steadily: {named(leaks.stopped)}."
    if (garbage := total(leaks.garbage, "bytes")) >= RESIDENT_NOISE:
        cycle = other_holder(leaks.garbage, (GARBAGE_GROUP,))
        how = f", because {cycle_text(cycle)}" if cycle else ""
        yield f"{size_text(garbage)} is garbage that awaits the collector{how}."
    if (size := total(leaks.verdicts, "imports")) >= RESIDENT_NOISE and not leaks.view.is_filtered:
        yield f"{size_text(size)} is from imports."


def write(out: Writer, leaks: Leaks) -> None:
    out.alerts(coverage(leaks.profile))
    out.blank()
    out.paragraph(_opening(leaks), NAME)
    out.paragraph(_conclusion(leaks), GOOD if leaks.outcome.verdict == "no leak" else ALERT)
    shown = limited(leaks.listed, leaks.view.top, _DEFAULT_FINDINGS)
    blocks = [(finding.growth, list(finding_lines(leaks.profile, finding))) for finding in shown]
    if leaks.unexplained and not leaks.view.is_filtered:
        blocks.append((leaks.unexplained, _unexplained_lines(leaks)))
    if not leaks.series:  # whose findings are in order of their rates
        blocks.sort(key=lambda block: -block[0])
    lines = [line for _, block in blocks for line in block]
    if hidden := leaks.listed[len(shown) :]:
        more = Size(total(hidden, "growth"), any(one.is_estimate for one in hidden), "+")
        lines.append(out.more_line([more], len(hidden)))
    if lines:
        out.table(["", ""], lines, has_heading=False)
    # After many rounds, much of what allocators keep is from sending the walks.
    if not leaks.series or leaks.outcome is Outcome.COPYING:
        kept_memory.write(out, kept_memory.causes(leaks.profile, only_copies=bool(leaks.series)))
    out.blank()
    out.paragraph(" ".join(_closing(leaks)))


def write_processes(out: Writer, leaks: Leaks) -> None:
    """Writes each process's own rate. There is no total, since they did not all run at the same time."""
    found = [(share, finding) for finding in leaks.findings for share in finding.shares]
    found.sort(
        key=lambda pair: -(total(pair[0].holders, "count") if leaks.view.sort == "count" else pair[0].growth)
    )
    lines = [
        Line(
            [Size(share.growth, finding.is_estimate, "+"), _megabytes_a_day(share.bytes_per_second)],
            [(f"process {_pid_text(share)}", TYPE), (short_name(finding), NAME)],
        )
        for share, finding in limited(found, leaks.view.top)
    ]
    if hidden := len(found) - len(lines):
        lines.append(out.more_line(["", ""], hidden))
    if lines:
        out.table(["Gained", "A day", "Process, and holder"], lines)


def one_line(leaks: Leaks) -> str:
    """Returns the verdict so far, in a few words."""
    if leaks.findings:
        top = leaks.findings[0]
        return f"{short_name(top)} grows by {_daily_text(top)}, {_processes_text(top)}"
    if leaks.outcome is Outcome.LEAK:
        return f"{size_text(leaks.unexplained)} of growth is in no holder"
    words = {"no leak": "no leak so far", "too short": "too short to tell"}
    return words.get(leaks.outcome.verdict, "a leak is not ruled out")


def short_name(finding: LeakFinding) -> str:
    if finding.cause.path[0] not in MEANINGS.keys() - {LIBRARY_GROUP}:
        return path_text(finding.path[: len(finding.cause.path)])
    where = next((f" at {place.function}:{place.line}" for place, _ in main_origins(finding.changes)), "")
    return f"{finding.cause.type or path_text(finding.cause.path)}{where}"
