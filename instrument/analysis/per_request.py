"""What each value of a label cost, for each time that it was entered."""

from typing import NamedTuple

from ..runtime.profile import Profile, Row, statistics
from .grouping import sorted_into, split_imports, total


class Cost(NamedTuple):
    """The totals under one value of a label. They are exact: estimates of resident memory are left out."""

    entries: int
    bytes: int
    objects: int
    live_bytes: int
    gc_ns: int
    rows: list[Row]

    def per_entry(self, figure: str) -> float:
        return float(getattr(self, figure) / self.entries)

    def to_document(self) -> dict[str, object]:
        totals = {figure: getattr(self, figure) for figure in FIGURES}
        averages = {figure: self.per_entry(figure) for figure in FIGURES}
        return {"entries": self.entries, **totals, "per_entry": averages}


FIGURES = ("bytes", "objects", "live_bytes", "gc_ns")


def costs(profile: Profile, key: str, with_imports: bool = False) -> dict[str, Cost]:
    """Returns each value's cost, heaviest first. Imports are left out, since only the first request pays."""
    labelled = (r for r in split_imports(profile.rows, with_imports).shown if r.labels and not r.estimated)
    rows = sorted_into(labelled, lambda row: dict(row.labels).get(key))
    paused = statistics.by_label(profile.statistics, statistics.PAUSED, key)

    def cost(value: str, entries: int) -> Cost:
        size, objects, live = (total(rows[value], name) for name in FIGURES[:3])
        return Cost(entries, size, objects, live, paused[value], rows[value])

    found = {value: cost(value, entries) for value, entries in profile.entries(key).items() if entries}
    return dict(sorted(found.items(), key=lambda item: -item[1].bytes))


def usual_key(*profiles: Profile) -> str | None:
    """Returns the label that stands for a request in all these profiles, if that is clear."""
    keys = set.intersection(*(set(statistics.entered_keys(profile.statistics)) for profile in profiles))
    only = min(keys) if len(keys) == 1 else None
    return next((key for key in ("route", "task") if key in keys), only)
