"""The report on leaks: one finding for each cause, and a verdict only on what was seen."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..runtime.model import leaks
from ..runtime.model.balances import counts_native
from ..runtime.model.caveats import is_incomplete
from ..runtime.model.findings import Finding, combined
from ..runtime.model.grouping import limited
from ..runtime.model.holders import BOUNDED_CACHE_STEP, GARBAGE_GROUP, UNREFERENCED_GROUP, Holder, summed
from ..runtime.model.leaks import RESIDENT_NOISE
from ..runtime.model.naming import size_text
from ..runtime.model.notes import Code
from ..runtime.model.profile import Profile
from .holder_words import (
    MEANINGS,
    also_words,
    cycle_text,
    heaviest,
    holder_words,
    main_origins,
    main_type,
    origin_words,
    other_holder,
    path_text,
    types_text,
)
from .holders import coverage
from .page import ALERT, DIM, GOOD, NAME, PLAIN, TYPE, Line, Page, Size, Word
from .words import more_line

DEFAULT_FINDINGS = 6
_MAX_OTHERS = 3
#: A recording with fewer blocks a second than this saw only timers tick.
_IDLE_BLOCKS = 1000
#: What a group is, given that it keeps growing.
_MEANINGS = MEANINGS | {
    UNREFERENCED_GROUP: "no Python object refers to these: C code has lost a reference, or keeps them",
    GARBAGE_GROUP: "garbage that is never freed, because the collector is switched off",
}


def _rate_text(per_second: float) -> str:
    unit, seconds = next((u for u in (("s", 1), ("min", 60)) if per_second * u[1] >= 100e3), ("h", 3600))
    return f"{size_text(per_second * seconds)}/{unit}"


def _detail_words(profile: Profile, finding: Finding) -> Iterator[list[Word]]:
    held, path = finding.held, finding.path
    if finding.is_one_container and path[1:]:
        yield [(f"in one {path[1].lstrip()} that a running call is building, or C code keeps", NAME)]
        roots = [holder for holder in finding.changes if len(holder.path) == 2]
        yield from origin_words(profile, roots) if len(roots) < len(finding.changes) else ()
    else:
        yield from holder_words(path, _MEANINGS)
    yield from also_words(finding.changes, path[: len(finding.cause.path) + 1])
    yield from origin_words(profile, held)
    for name, size in heaviest(finding.companions, lambda holder: holder.type)[:1]:
        if 5 * size >= finding.growth:
            mark = "~" * any(h.estimated for h in finding.companions if h.type == name)
            yield [(f"with {mark}{size_text(size)} of {name} from the same calls", PLAIN)]
    if BOUNDED_CACHE_STEP in "".join(path):
        yield [("this cache has a maxsize, and had not reached it", DIM)]
    if finding.is_freed_at_exit:
        yield [("it was freed as the program ended, so this matters only if a run can go on", DIM)]


def finding_lines(profile: Profile, finding: Finding) -> Iterator[Line]:
    rate = f"growing by {_rate_text(finding.bytes_per_second)}" * (finding.bytes_per_second > 0)
    processes = f"in {finding.processes:,} processes" * (finding.processes > 1)
    growth = Size(finding.growth, finding.is_estimate, "+")
    yield Line([growth], [(types_text(finding.held), TYPE), (rate, DIM), (processes, DIM)], NAME)
    yield from (Line([""], words) for words in _detail_words(profile, finding))


class Report:
    def __init__(self, profile: Profile, is_wanted: Callable[[Holder], bool], is_filtered: bool) -> None:
        self._profile, self._is_filtered = profile, is_filtered
        self._verdicts = verdicts = leaks.judge_program([heap for heap in profile.heaps if heap.is_watched])
        self.findings, self._settled, self._recent = (
            combined((finding for verdict in verdicts for finding in getattr(verdict, name)), is_wanted)
            for name in ("findings", "settled", "recent")
        )
        self._garbage = [
            h for h in summed(h for verdict in verdicts for h in verdict.garbage) if is_wanted(h)
        ]
        self._resident, self._later_resident = self._total("resident"), self._total("later_resident")
        self._explained = sum(finding.growth for finding in self.findings)
        #: Steady growth of resident memory that is in no holder.
        self._unexplained = sum(
            verdict.later_unexplained
            for verdict in verdicts
            if verdict.is_resident_rising
            and verdict.later_unexplained > max(RESIDENT_NOISE, verdict.later_resident / 4)
        )
        self._unseen = profile.processes - len(verdicts)
        self._has_failed_walks = any(note.code == Code.WALK_FAILED for note in profile.notes)
        judged = [verdict.work for verdict in verdicts if not verdict.is_too_short]
        #: Of processes that had too few walks, and did enough for that to matter.
        self._unjudged = sum(
            verdict.is_too_short and verdict.work >= leaks.MINOR_SHARE * max(judged, default=0)
            for verdict in verdicts
        )
        self._is_too_short = bool(self._unjudged) or not judged
        blocks = sum(row.count for row in profile.rows if not row.estimated)
        self._was_idle = (
            not is_filtered
            and 0 < blocks < _IDLE_BLOCKS * profile.elapsed * len(verdicts)
            and self._resident < RESIDENT_NOISE
        )

    def _total(self, name: str) -> int:
        return sum(getattr(verdict, name) for verdict in self._verdicts)

    def _longest(self, name: str) -> str:
        seconds = max(getattr(verdict, name) for verdict in self._verdicts)
        return f"{seconds:,.{0 if seconds >= 10 else 1 if seconds >= 1 else 2}f} s"

    @property
    def verdict(self) -> str:
        """As JSON has it."""
        if self.findings or (self._unexplained and not self._is_filtered):
            return "leak"
        if self._is_too_short and self._has_failed_walks:
            return "unknown"
        if self._recent or self._is_too_short or self._was_idle:
            return "too short"
        is_partial = self._unseen > 0 or self._is_filtered or is_incomplete(self._profile.notes)
        # A process that did next to nothing is no reason to doubt the others.
        has_grown = any(
            (one.unjudged_growth if one.is_too_short else max(one.later_resident, one.later_held))
            > RESIDENT_NOISE
            for one in self._verdicts
        )
        return "unknown" if is_partial or has_grown else "no leak"

    @property
    def listed(self) -> list[Finding]:
        """The leaks, or without any, what is most worth a look."""
        return self.findings or self._recent or self._settled * (self.verdict == "unknown")

    def _opening(self) -> str:
        verb = "grew" if self._resident >= 0 else "fell"
        over = f", over {len(self._verdicts):,} processes" * (len(self._verdicts) > 1)
        text = f"Resident memory {verb} {size_text(abs(self._resident))} in {self._longest('seconds')}{over}."
        if not self.findings:
            return text
        subject, size = "These" if self.findings[1:] else "This", size_text(self._explained)
        if self._explained > max(self._resident, 0) * 1.1:
            return f"{text} {subject} grew by {size}, in memory that was free or is not yet touched:"
        return f"{text} {subject} explain{'s' * (subject == 'This')} {size}:"

    def _conclusion(self) -> str:
        later = f"the last {self._longest('later_seconds')}"
        if self.verdict == "no leak":
            return (
                f"No leak: in {later}, no holder kept growing by {leaks.LEAST_GROWTH // 1000} kB or more, "
                f"and resident memory grew {size_text(max(self._later_resident, 0))}."
            )
        if self._is_too_short and self._has_failed_walks:
            return "No verdict: too few walks of the heap succeeded, for the reason below."
        if self.verdict == "too short":
            reason = "what is below grew only at the end" if self._recent else "the program was nearly idle"
            if self._is_too_short:
                reason = f"it takes {leaks.LEAST_STEPS + 1} walks of the heap while the program works"
            if self._unjudged and len(self._verdicts) > 1:
                reason += f", and {self._unjudged:,} of its processes had fewer"
            return f"Too short to tell: {reason}. Run it for longer, or give it more work."
        if self._is_filtered:
            return "Nothing that matches the filters keeps growing."
        if (growth := max(self._later_resident, self._total("later_held"))) > RESIDENT_NOISE:
            return (
                f"No holder grew steadily, but memory grew {size_text(growth)} in "
                f"{later}, so a leak is not ruled out. Run it for longer."
            )
        if any(one.is_too_short and one.unjudged_growth > RESIDENT_NOISE for one in self._verdicts):
            return "No holder keeps growing, but a process with too few walks grew. Run it for longer."
        return "No holder keeps growing in what was seen. The rest may have a leak."

    def _unexplained_lines(self) -> Iterator[Line]:
        cause = (
            "allocators are keeping freed memory that they cannot reuse, or a C library maps its own"
            if counts_native(self._profile)
            else "C libraries' memory was not counted. Record with --native"
            if self._profile.rows
            else "counting was off, so lost objects and C libraries' memory were not seen. Add --enable"
        )
        words = [
            ("resident memory in no holder", TYPE),
            (f"in the last {self._longest('later_seconds')}", DIM),
        ]
        yield Line([Size(self._unexplained, True, "+")], words, NAME)
        yield Line([""], [(cause, PLAIN)])

    def _rest(self) -> Iterator[str]:
        if self.findings and self._unjudged:
            yield f"{self._unjudged:,} of its processes had too few walks to judge, and may leak too."
        if (settled := self._settled[:_MAX_OTHERS]) and (self.verdict != "unknown" or self._recent):
            names = (
                f"{short_name(finding)} {'~' * finding.is_estimate}{size_text(finding.growth, '+')}"
                for finding in settled
            )
            yield f"Grew, but not steadily: {', '.join(names)}."
        garbage = sum(holder.bytes for holder in self._garbage)
        if garbage >= RESIDENT_NOISE:
            cycle = other_holder(self._garbage, (GARBAGE_GROUP,))
            how = f", because {cycle_text(cycle)}" if cycle else ""
            yield f"{size_text(garbage)} is garbage that awaits the collector{how}."
        for name, whose in (("imports", "from imports"), ("own", "the profiler's")):
            if (size := self._total(name)) >= RESIDENT_NOISE and not self._is_filtered:
                yield f"{size_text(size)} is {whose}."

    def write(self, page: Page, top: int | None) -> None:
        page.alerts(coverage(self._profile))
        page.blank()
        page.paragraph(self._opening(), NAME)
        if self.verdict != "leak":
            page.paragraph(self._conclusion(), GOOD if self.verdict == "no leak" else ALERT)
        listed = self.listed
        shown = limited(listed, DEFAULT_FINDINGS if top is None else top)
        blocks = [(finding.growth, list(finding_lines(self._profile, finding))) for finding in shown]
        if self._unexplained and not self._is_filtered:
            blocks.append((self._unexplained, list(self._unexplained_lines())))
        lines = [line for _, block in sorted(blocks, key=lambda block: -block[0]) for line in block]
        if hidden := listed[len(shown) :]:
            more = Size(sum(one.growth for one in hidden), any(one.is_estimate for one in hidden), "+")
            lines.append(more_line([more], len(hidden)))
        if lines:
            page.table(["", ""], lines, has_heading=False)
        page.blank()
        late = [
            f"{short_name(f)} {size_text(f.growth, '+')}" for f in self._recent[:_MAX_OTHERS] if self.findings
        ]
        page.paragraph(" ".join((*[f"Grew only at the end: {', '.join(late)}."] * bool(late), *self._rest())))

    def to_document(
        self, origin_fields: Callable[[Holder], dict[str, Any] | None], top: int | None = None
    ) -> dict[str, Any]:
        def described(findings: Sequence[Finding]) -> list[dict[str, Any]]:
            return [_finding_fields(finding, origin_fields) for finding in findings[: top or None]]

        return {
            "verdict": self.verdict,
            "seconds": max(verdict.seconds for verdict in self._verdicts),
            "resident_growth": self._resident,
            "explained_bytes": self._explained,
            "unexplained_bytes": self._unexplained,
            "garbage_bytes": sum(holder.bytes for holder in self._garbage),
            "findings": described(self.findings),
            "recent": described(self._recent),
            "settled": described(self._settled),
        }


def short_name(finding: Finding) -> str:
    if finding.cause.path[0] not in MEANINGS:
        return path_text(finding.path[: len(finding.cause.path)])
    where = "".join(
        f" at {place.function}:{place.line}" for place, _ in list(main_origins(finding.changes))[:1]
    )
    return f"{finding.cause.type or path_text(finding.cause.path)}{where}"


def _finding_fields(
    finding: Finding, origin_fields: Callable[[Holder], dict[str, Any] | None]
) -> dict[str, Any]:
    held = finding.held
    name, count = main_type(held)
    origins = (max(made, key=lambda holder: holder.bytes) for _, made in main_origins(held))
    return {
        "growth": finding.growth,
        "bytes_per_second": round(finding.bytes_per_second),
        "bytes": finding.size,
        "estimated": finding.is_estimate,
        "type": name,
        "count": count,
        "holder": "".join(finding.path),
        "container": "".join(finding.path[: len(finding.cause.path)]),
        "also": "".join(other_holder(finding.changes, finding.path[: len(finding.cause.path) + 1])) or None,
        "origins": list(map(origin_fields, origins)),
        "freed_at_exit": finding.is_freed_at_exit,
        "processes": finding.processes,
    }
