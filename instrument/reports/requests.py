"""`--by label:KEY`: the cost of one request, for each value of the label."""

from ..runtime.model.grouping import limited
from ..runtime.model.per_request import Cost, costs, usual_key
from ..runtime.model.profile import Profile
from .page import TYPE, Cell, Line, Page, Size
from .selection import is_filtered
from .view import View
from .words import more_line

#: By the attribute of `Cost`.
TITLES = {"bytes": "Bytes", "objects": "Objects", "live_bytes": "Live", "gc_ns": "GC ms"}


def noun(key: str) -> str:
    return {"route": "request", "task": "task"}.get(key, "entry")


def plural(key: str) -> str:
    return "Entries" if noun(key) == "entry" else f"{noun(key).capitalize()}s"


def figure_cell(figure: str, value: float, sign: str = "") -> Cell:
    """An average for each entry. Below 100, its fraction matters."""
    if figure == "gc_ns":
        return f"{value / 1e6:{sign},.3f}"
    if figure.endswith("bytes") and (abs(value) >= 100 or value.is_integer()):
        return Size(round(value), sign=sign)
    return f"{value:{sign},.{0 if abs(value) >= 100 or value.is_integer() else 2}f}"


def _line(value: str, cost: Cost) -> Line:
    return Line(
        [f"{cost.entries:,}", *(figure_cell(name, cost.per_entry(name)) for name in TITLES)], [(value, TYPE)]
    )


def write(page: Page, profile: Profile, view: View, key: str | None) -> None:
    """Writes nothing unless the profile has entries of the label."""
    key = key or usual_key(profile)
    found = costs(profile, key, view.imports) if key else {}
    ranked = [(value, cost) for value, cost in found.items() if cost.rows or not is_filtered(view)]
    if not key or not ranked:
        return
    if view.sort == "count":
        ranked.sort(key=lambda item: -item[1].objects)
    lines = [_line(*item) for item in limited(ranked, view.top)]
    if len(lines) < len(ranked):
        lines.append(more_line([""] * 5, len(ranked) - len(lines)))
    page.table([plural(key), *TITLES.values(), f"Per {noun(key)}, by {key}"], lines)
