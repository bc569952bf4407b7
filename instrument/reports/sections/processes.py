"""`--by process`: which process holds the memory, and which of its lines."""

from collections.abc import Sequence
from operator import attrgetter

from ...analysis.grouping import grouped, has_estimate, kind_of, limited, metric_of, split_imports, total
from ...analysis.processes import Outlier, ProcessPart, outlier, processes_of
from ...analysis.view import View
from ...runtime.merge.parts import is_in_peak
from ...runtime.profile import Balance, Code, Profile, Row
from ..formatting import location, percent, size_text
from ..writer import ALERT, DIM, NAME, TYPE, Cell, Line, Size, Writer, amount
from .words import imports_line

_SHARED = "Shared pages are on the line of each process that maps them."


def _outlier_text(found: Outlier, view: View) -> str:
    name, pid = found.part.name, found.part.profile.pid
    if found.is_live:
        what = "still alive" if view.imports else "still alive outside imports"
        advice = f"--process {pid} --live shows its lines."
    else:
        what, advice = "in memory", f"`aprof heap {pid}` shows who holds that, if it is still running."
    return (
        f"{name[0].upper()}{name[1:]} stands out: {size_text(found.size)} {what}, against at most "
        f"{size_text(found.usual)} for the usual process. {advice if pid else ''}"
    )


def write(out: Writer, profile: Profile, view: View) -> None:
    metric, has_lifetimes = metric_of(profile), kind_of(profile).has_lifetimes
    view = view._replace(imports=view.imports or all(row.importing for row in profile.rows))
    parts, is_peak = processes_of(profile), view.measure == "peak"
    # --peak drops the rows that came after the peak, so the rest do not add up to what is alive.
    has_live = has_lifetimes and view.measure == "allocated"
    found = outlier(parts, view.imports) if has_live and not view.is_filtered else None
    knows_sharing = has_lifetimes and not profile.has_note(Code.ROUGH_FOOTPRINT)
    further = ["Live"] * has_live + ["Private", "Shared"] * knows_sharing
    # Beside an alert about what a process keeps alive, the lines to name are those that made that.
    line_metric = kind_of(profile).metrics[-1] if found else metric
    whole = total(profile.rows, metric.weighs.field)

    def rows_of(*parts: ProcessPart) -> list[Row]:
        return [row for part in parts for row in split_imports(part.profile.rows, view.imports).shown]

    def numbers(rows: Sequence[Row], memory: Balance | None = None) -> list[Cell]:
        weight = total(rows, metric.weighs.field)
        live = Size(total(rows, "live_bytes"), has_estimate(rows, "live_bytes"))
        size, tally = amount(metric, weight, has_estimate(rows)), f"{total(rows, metric.tallies.field):,}"
        cells: dict[str, Cell] = {"Live": live, "Private": "", "Shared": ""}
        if memory and memory.resident:
            cells |= {"Private": size_text(memory.private), "Shared": size_text(memory.shared)}
        return [percent(weight, whole), size, tally, *(cells[title] for title in further)]

    def is_in_total(part: ProcessPart) -> bool:
        return is_in_peak(part.profile) or not is_peak

    def line(part: ProcessPart) -> Line:
        rows = rows_of(part)
        sites = grouped(rows, attrgetter("place"), line_metric)
        words = [(part.name, TYPE), (location(sites[0].key) if sites and sites[0].weight else "", DIM)]
        cells = numbers(rows, part.peak if is_peak else part.end)
        if is_peak and any(record.is_joint for record in part.profile.memory):
            cells[0] = percent(total(rows, "joint_resident"), whole)
        return Line(cells if is_in_total(part) else ["", *cells[1:]], words)

    order = (metric.tallies if view.sort == "count" else metric.weighs).field
    parts.sort(key=lambda part: -total(rows_of(part), order))
    if found:
        out.blank()
        out.paragraph(_outlier_text(found, view), ALERT)
        if view.sort != "count":
            parts.sort(key=lambda part: part is not found.part)
    lines = list(map(line, limited(parts, view.top)))
    if hidden := parts[len(lines) :]:
        lines.append(out.more_line(numbers(rows_of(*filter(is_in_total, hidden))), len(hidden)))
    if imports := split_imports(profile.rows, view.imports).imports:
        lines.append(imports_line(out, numbers(imports)))
    lines.append(Line(["", *numbers(profile.rows)[1:]], [("total", NAME)], NAME))
    title = "Process, top live line" if found else "Process, its top line"
    out.table(["%", metric.weighs.title, metric.tallies.title, *further, title], lines)
    if has_live:
        out.paragraph(f"Live, Private and Shared are what each process had at its end. {_SHARED}")
    elif has_lifetimes and is_peak:
        text = "Each line is of that process's own peak, and its % of the program's."
        out.paragraph(f"{text} {_SHARED}" if knows_sharing else text)
    elif knows_sharing:
        out.paragraph(f"Private and Shared are what each process had at its end. {_SHARED}")
    if not all(map(is_in_total, parts)):
        out.paragraph("A process without a percentage had its peak at another time, and is not in the total.")
