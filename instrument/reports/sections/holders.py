"""The report on who holds the heap."""

from collections.abc import Iterator, Sequence

from ...analysis.balance import footprint_when_walked, is_large
from ...analysis.first_screen import BACKGROUND, first_screen, joined
from ...analysis.grouping import limited, total
from ...analysis.growth import main_path
from ...analysis.holders import LARGE_SHARE, REST_STEP, Branch, branches, heaviest, selected_holders
from ...analysis.kept_memory import kept_by_allocators
from ...analysis.notebook_variables import Variable, notebook_variables
from ...analysis.view import View
from ...runtime.profile import Balance, Profile
from ...runtime.profile import holders as groups
from ...runtime.profile.holders import ANONYMOUS_GROUPS, BLOCK_GROUPS, under
from ..formatting import counted, listed, percent, size_text
from ..writer import DIM, NAME, PLAIN, TYPE, Cell, Line, Size, Writer
from . import kept_memory
from .holder_words import MEANINGS, also_words, origin_words, path_text, types_text

#: Without --top, this many variables and types fit a screen.
_DEFAULT_VARIABLES, _DEFAULT_TYPES = 8, 4
#: The footprint outside the holders is pointed out if it is most of it, and more than this for each process,
#: which is well above the interpreter's own data.
_LARGE_REST = 30_000_000
#: A walk has missed part of the peak if it saw less than this share of it, and at least this much less.
_NEAR_SHARE, _LEAST_MISSED = 0.85, 4_000_000
_DETAIL_INDENT = 8


def _details(profile: Profile, branch: Branch) -> Iterator[Line]:
    if branch.path[0] in MEANINGS:
        yield Line((), [(MEANINGS[branch.path[0]], DIM)], indent=_DETAIL_INDENT)
    inner = main_path(branch.holders, len(branch.path))
    holders = under(branch.holders, inner)
    is_native = branch.path[0] in BLOCK_GROUPS or any(holder.is_native for holder in holders)
    words = [(types_text(holders), TYPE)] if branch.count > 1 or is_native else []
    if len(inner) > len(branch.path):
        words.append((f"at {path_text(inner[len(branch.path) :]).lstrip()}", PLAIN))
    also, origins = also_words(branch.holders, branch.path), origin_words(profile, holders, is_brief=True)
    words = words or [(holders[0].type, TYPE)]
    untouched = total(branch.holders, "untouched")
    unwritten = [[(f"{size_text(untouched)} of it was never written, and takes no memory", PLAIN)]]
    lines = [words] * (words[0][0] != branch.path[0]) + unwritten * is_large(untouched, branch.bytes)
    for line in (*lines, *also, *origins):
        yield Line((), line, indent=_DETAIL_INDENT)


def _numbers(branch: Branch, whole: int) -> list[Cell]:
    has_retained = branch.path and branch.path[-1] != REST_STEP and branch.path[0] not in MEANINGS
    retained = Size(branch.retained, branch.is_retained_estimate) if has_retained else ""
    count = f"{branch.count:,}" if branch.count else ""
    return [percent(branch.bytes, whole), Size(branch.bytes, branch.is_estimate), retained, count]


def is_of_peak(profile: Profile) -> bool:
    return bool(profile.heaps) and all(heap.walks[-1].is_at_peak for heap in profile.heaps)


def footprint_text(profile: Profile) -> str:
    processes = f"{len(profile.heaps):,} processes, together " if len(profile.heaps) > 1 else ""
    is_known = all(heap.walks[-1].resident for heap in profile.heaps)  # not where /proc is out of reach
    size = size_text(footprint_when_walked(profile)) if is_known else "unknown size"
    return f"{processes}a footprint of {size}"


def coverage(profile: Profile) -> Iterator[str]:
    """Yields a warning if some processes were not walked."""
    if (missing := profile.processes - len(profile.heaps)) > 0:
        pids = sorted({record.pid for record in profile.memory} - {0, *(heap.pid for heap in profile.heaps)})
        named = f" ({listed(list(map(str, pids)))})" if pids else ""
        yield f"The heaps of {missing:,} of the {profile.processes:,} processes{named} were not walked."


def _nearness_to_peak(profile: Profile) -> Iterator[str]:
    """Yields how much of the peak the walks saw. A peak can come and go between two of them."""
    peaks = {record.pid: record.peak for record in profile.memory}
    walks = [(heap.walks[-1], peaks[heap.pid]) for heap in profile.heaps if heap.pid in peaks]
    seen = sum(min(walk.explained, _in_rows(peak)) for walk, peak in walks)
    whole = sum(_in_rows(peak) for _, peak in walks)
    whose = "Each process was walked near its own peak, when" if walks[1:] else "The heap was walked when"
    if not is_of_peak(profile):
        yield "These are the holders at the end. Record with --peak --holders for those at the peak."
    elif whole and whole - seen > max(_LEAST_MISSED, (1 - _NEAR_SHARE) * whole):
        yield (
            f"{whose} {seen / whole:.0%} as much was alive as at the peak, so {size_text(whole - seen)} "
            "came and went unseen. --peak alone shows the lines that made it."
        )
    elif whole:
        yield f"{whose} {seen / whole:.0%} as much was alive as at the peak."


def _in_rows(balance: Balance) -> int:
    return balance.python + balance.malloc + balance.other


def _outside(profile: Profile, explained: int) -> Iterator[str]:
    """Yields sentences on the rest of the difference between the footprint and the holders."""
    footprint = footprint_when_walked(profile)
    held = [holder for holder in profile.holders if holder.path[0] != groups.OWN_GROUP]
    untouched = total(held, "untouched")
    rest = footprint - total(held, "bytes") + untouched - explained
    if is_large(untouched, total(held, "bytes")):
        yield f"{size_text(untouched)} of these bytes were never written, so they are not in the footprint."
    if rest > max(footprint / 2, _LARGE_REST * len(profile.heaps)):
        was_counting = any(holder.origin for holder in held)
        record = "`aprof record PID --leaks`, or `aprof --enable --peak`,"
        remedy = "`aprof report --live`" if was_counting else record
        yield (
            f"{size_text(rest)} of the footprint is not in these, and is most likely C libraries'. "
            f"{remedy} shows more."
        )


def _variable_lines(variables: Sequence[Variable], whole: int) -> Iterator[Line]:
    for variable in variables:
        words = [(variable.name, NAME), (variable.type, TYPE)]
        yield Line(_numbers(variable.branch, whole), words)
        if variable.others:
            first, *rest = (name if isinstance(name, str) else path_text(name) for name in variable.others)
            words = [(f"also held by {first}", PLAIN), *((f"and {name}", PLAIN) for name in rest)]
            remedy = f"%xdel {variable.name} frees it" if variable.has_only_aliases else ""
            yield Line((), [*words, (remedy, DIM)], indent=_DETAIL_INDENT)


def _holder_lines(
    out: Writer, profile: Profile, view: View, ranked: Sequence[Branch], whole: int
) -> Iterator[Line]:
    """Yields the large holders and the small ones' packages, and last what is Python's or aprof's."""
    screen = first_screen(ranked, whole, view)
    blocks = []
    for branch in screen.holders:
        is_heavy = branch.bytes >= LARGE_SHARE * whole and branch.path[0] not in BACKGROUND
        has_details = (
            is_heavy or view.top is not None or branch.path[0] in (*ANONYMOUS_GROUPS, groups.LOST_GROUP)
        )
        line = Line(_numbers(branch, whole), [(path_text(branch.path), NAME)])
        blocks.append((branch, [line, *(_details(profile, branch) if has_details else ())]))
    for package, some in screen.packages.items():
        words = [(package, PLAIN), (f"({counted(len(some), 'small holder')})", DIM)]
        blocks.append((branch := joined(some), [Line(_numbers(branch, whole), words)]))
    for _, lines in sorted(
        blocks, key=lambda block: -(block[0].count if view.sort == "count" else block[0].bytes)
    ):
        yield from lines
    if screen.rest:
        yield out.more_line(_numbers(joined(screen.rest), whole), len(screen.rest))
    if screen.background:
        names = ", ".join(dict.fromkeys(branch.path[0] for branch in screen.background))
        yield Line(_numbers(joined(screen.background), whole), [(names, DIM)])


def write(out: Writer, profile: Profile, view: View) -> None:
    causes = kept_memory.causes(profile)
    kept = sum(kept_by_allocators(heap.walks[-1]) for heap in profile.heaps)
    out.alerts((*coverage(profile), *(() if view.is_filtered else _outside(profile, kept))))
    if view.measure == "peak" or is_of_peak(profile):
        out.paragraph(" ".join(_nearness_to_peak(profile)), PLAIN)
    kept_memory.write(out, causes)
    whole = Branch((), selected_holders(profile, view))
    ranked = branches(whole.holders, view.sort)
    if variables := notebook_variables(ranked):
        shown = limited(variables, view.top, _DEFAULT_VARIABLES)
        out.table(
            ["%", "Bytes", "Retained", "Objects", "Variable"], list(_variable_lines(shown, whole.bytes))
        )
        taken = {variable.branch.path for variable in shown}
        ranked = [branch for branch in ranked if branch.path[:2] not in taken]
    lines = list(_holder_lines(out, profile, view, ranked, whole.bytes))
    lines.append(Line(["", *_numbers(whole, whole.bytes)[1:]], [("total", NAME)], NAME))
    out.table(["%", "Bytes", "Retained", "Objects", "Holder"], lines)

    lines = []
    for name, _bytes in heaviest(whole.holders, lambda holder: holder.type)[:_DEFAULT_TYPES]:
        of_type = Branch((), [holder for holder in whole.holders if holder.type == name])
        share, size, _, count = _numbers(of_type, whole.bytes)
        lines.append(Line([share, size, count], [(name, TYPE)]))
    out.table(["%", "Bytes", "Objects", f"Type{out.advice(' (--by type lists them all)')}"], lines)
