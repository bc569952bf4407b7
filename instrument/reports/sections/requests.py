"""`--by label:KEY`: the cost of one request, for each value of the label."""

from ...analysis.grouping import limited
from ...analysis.per_request import Cost, costs, usual_key
from ...analysis.view import View
from ...runtime.profile import Profile
from ..writer import TYPE, Cell, Line, Size, Writer

#: By the attribute of `Cost`.
TITLES = {"bytes": "Bytes", "objects": "Objects", "live_bytes": "Live", "gc_ns": "GC ms"}


def noun(key: str) -> str:
    return {"route": "request", "task": "task"}.get(key, "entry")


def plural(key: str) -> str:
    return "Entries" if noun(key) == "entry" else f"{noun(key).capitalize()}s"


def figure_cell(figure: str, value: float, sign: str = "") -> Cell:
    """Returns an average for each entry. Below 100 it keeps its fraction, which may be over 1% of it."""
    if figure == "gc_ns":
        return f"{value / 1e6:{sign},.3f}"
    if figure.endswith("bytes") and (abs(value) >= 100 or value.is_integer()):
        return Size(round(value), sign=sign)
    return f"{value:{sign},.{0 if abs(value) >= 100 or value.is_integer() else 2}f}"


def _line(value: str, cost: Cost) -> Line:
    figures = (figure_cell(name, cost.per_entry(name)) for name in TITLES)
    return Line([f"{cost.entries:,}", *figures], [(value, TYPE)])


def write(out: Writer, profile: Profile, view: View, key: str | None) -> None:
    """Writes the cost of each value of the label, or nothing if the profile has no entries of it."""
    key = key or usual_key(profile)
    found = costs(profile, key, view.imports) if key else {}
    ranked = [(value, cost) for value, cost in found.items() if cost.rows or not view.is_filtered]
    if not key or not ranked:
        return
    if view.sort == "count":
        ranked.sort(key=lambda item: -item[1].objects)
    lines = [_line(*item) for item in limited(ranked, view.top)]
    if len(lines) < len(ranked):
        lines.append(out.more_line([""] * 5, len(ranked) - len(lines)))
    out.table([plural(key), *TITLES.values(), f"Per {noun(key)}, by {key}"], lines)
