"""`collector`: a garbage collector that takes much of the time, or makes long pauses."""

from collections.abc import Iterator

from ...analysis.collector import HARMLESS_PAUSE_NS, judge_collector, paused_ns, worst_ns
from ...analysis.collector import Outcome as Verdict
from ...analysis.grouping import sums_by_key
from ...reports.sections.collector import causes
from ...runtime.merge.parts import collecting_share
from ...runtime.profile import Profile
from ..case import Case
from ..proposal import Checked, LeftOut, Outcome, Proposal

#: Nobody waits for a job's single pause.
_LEAST_SHARE_OF_JOB = 0.15


def _is_trifling(case: Case, own: Profile) -> bool:
    is_brief = paused_ns(own) < 2 * HARMLESS_PAUSE_NS
    return case.has_ended and (is_brief or (case.is_job and collecting_share(own) < _LEAST_SHARE_OF_JOB))


def find(case: Case) -> Iterator[Outcome]:
    if not case.profile.pauses:
        return
    verdict = judge_collector(case.profile)
    own = verdict.worst.profile
    share = collecting_share(own)
    took = f"The collector took {f'{share:.0%}' if share >= 0.01 else 'under 1%'} of the time"
    if verdict.outcome in (Verdict.INCOMPLETE, Verdict.ONLY_AVERAGE):
        yield LeftOut("There is no verdict on the collector: --gc says why.")
    elif verdict.outcome is Verdict.HARMLESS or _is_trifling(case, own):
        yield Checked(f"{took}.")
    else:
        sites = sums_by_key(
            (row.place, row.collected if verdict.cycles else row.survived) for row in own.rows
        )
        places = (place for place, _ in (+sites).most_common() if case.is_programs(place))
        remedy = next(causes(verdict, "lines like this one"), "`--gc` shows the lines that set it off.")
        yield Proposal(
            subject="the collector",
            path=(),
            place=next(filter(case.source.has, places), None),
            evidence=f"{took}, and paused for up to {worst_ns(own) / 1e6:,.0f} ms.",
            change=remedy,
            gain=None,
        )
