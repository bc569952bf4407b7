"""What grew and what shrank between two profiles: by site, for each request, or by holder."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..runtime.merge.sums import why_not_comparable
from ..runtime.profile import Holder, Profile, Row, Walk, is_incomplete
from ..runtime.profile.holders import BLOCK_GROUPS, GARBAGE_GROUP, LOST_GROUP, OWN_GROUP
from ..runtime.system.errors import OptionError
from .balance import counts_native, footprint_when_walked, moment
from .compare import Change, compare, growth_percent
from .dimensions import dimension
from .grouping import metric_of, split_imports, total
from .growth import Cause, cause_finder, changes, seen_from
from .leak_findings import LeakFinding
from .per_request import Cost, costs, usual_key
from .selection import has_walks, holder_filter
from .sites import SiteKey, site_key
from .view import View

#: A holder's change is listed if it is over this part of the heap. A walk lists only the larger paths, so a
#: smaller change may be no more than a path that one walk listed and the other did not.
_HEAP_RESOLUTION = 0.001


class Totals(NamedTuple):
    """The figures of one side."""

    weight: int
    tally: int
    #: These are in neither of the above.
    imports: int = 0
    estimated: int = 0
    resident: int = 0
    #: For a view of one moment, or of heaps: that of the whole program, whatever the filters.
    footprint: int = 0


def sides_without_native(old: Profile, new: Profile) -> list[str]:
    """Names the sides that did not count all native memory, if the other has any to be compared with."""
    has_any = any(r.native for r in old.memory + new.memory) or any(r.is_native for r in old.rows + new.rows)
    return [side for side, profile in (("old", old), ("new", new)) if has_any and not counts_native(profile)]


def _how_recorded(profile: Profile) -> tuple[object, ...]:
    """Returns all that changes a run's time, besides the program."""
    details = profile.stack_depth, bool(profile.timeline_step_ns), bool(profile.heap_step), has_walks(profile)
    return profile.python, profile.host, profile.processes, counts_native(profile), details


class RequestChange(NamedTuple):
    """One value of a label, such as a route, that both profiles entered."""

    value: str
    old: Cost
    new: Cost

    def per_entry(self, figure: str) -> float:
        return self.new.per_entry(figure) - self.old.per_entry(figure)

    @property
    def percent(self) -> float:
        return growth_percent(self.old.per_entry("bytes"), self.new.per_entry("bytes"))


class Difference:
    """Compares rows. Its totals are of what both sides measured, and only the peak's have estimates."""

    def __init__(self, old: Profile, new: Profile, view: View) -> None:
        if mismatch := why_not_comparable(old, new):
            raise OptionError(f"{mismatch} cannot be compared. Record both in the same way.")
        self.without_native = sides_without_native(old, new)
        if self.without_native:
            old, new = (replace(p, rows=tuple(r for r in p.rows if not r.is_native)) for p in (old, new))
        self.old, self.new, self.view, self.metric = old, new, view, metric_of(new)
        self._site_keys = [site_key(side, bool(old.sources and new.sources)) for side in (new, old)]
        self.totals = self._totals(old), self._totals(new)
        by, _, label = (view.by or "").partition(":")
        #: Whether the view asks for the cost of each entry of a label, rather than for totals.
        self.is_by_request = by == "label" and view.measure == "allocated"
        label = label or usual_key(old, new) or ""
        has_entries = view.measure == "allocated" and old.entries(label) and new.entries(label)
        #: The label whose entries both profiles counted, if there is one, and each side's costs by its value.
        self.label = label if has_entries else ""
        self.costs = [costs(side, label, view.imports) if self.label else {} for side in (old, new)]

    def _totals(self, profile: Profile) -> Totals:
        shown, imports = split_imports(profile.rows, self.view.imports)
        weight, measure = self.metric.weight, self.view.measure
        # A peak is measured as a whole. Only which line an estimate belongs to is uncertain.
        is_in_total = measure == "peak"
        return Totals(
            sum(weight(row) for row in shown if is_in_total or not row.estimated),
            sum(map(self.metric.tally, shown)),
            sum(weight(row) for row in imports if is_in_total or not row.estimated),
            0 if is_in_total else sum(weight(row) for row in shown if row.estimated),
            footprint=0 if measure == "allocated" else moment(profile, measure).balance.footprint,
        )

    def size(self, change: Change[Any, Row]) -> int:
        """Returns the growth in the figure that the view sorts by."""
        return change.growth((self.metric.tallies if self.view.sort == "count" else self.metric.weighs).field)

    def ranked(self, found: list[Change[Any, Row]]) -> list[Change[Any, Row]]:
        changed = (one for one in found if any(one.growth(quantity.field) for quantity in self.metric))
        return sorted(changed, key=lambda change: -abs(self.size(change)))

    def changes(self, with_types: bool = True) -> list[Change[SiteKey, Row]]:
        """Returns the groups that changed, largest first. Without types, a site's types are one change."""
        by = dimension(self.view.by)

        def key_with(site: Callable[[Row], SiteKey]) -> Callable[[Row], SiteKey]:
            if self.view.by == "function":
                return lambda row: SiteKey(function=row.place.name, estimated=row.estimated)
            if not by.is_place:
                return lambda row: SiteKey(type=str(by.key(row)), estimated=row.estimated)
            return site if with_types else lambda row: site(row)._replace(type="")

        old, new = (split_imports(side.rows, self.view.imports).shown for side in (self.old, self.new))
        return self.ranked(compare(old, new, *map(key_with, self._site_keys)))

    def requests(self) -> list[RequestChange]:
        """Returns the label's values that both profiles have, in order of their change for each entry."""
        (old, new), figure = self.costs, "objects" if self.view.sort == "count" else "bytes"
        found = (RequestChange(value, old[value], new[value]) for value in new if value in old)
        return sorted(found, key=lambda change: -abs(change.per_entry(figure)))

    def sites_of(self, request: RequestChange) -> list[tuple[Change[SiteKey, Row], float]]:
        """Returns the request's sites, each with its change in bytes for one entry, largest first."""
        _, old, new = request
        found = [
            (site, total(site.new, "bytes") / new.entries - total(site.old, "bytes") / old.entries)
            for site in compare(old.rows, new.rows, *self._site_keys)
        ]
        return sorted((pair for pair in found if pair[1]), key=lambda pair: -abs(pair[1]))

    @property
    def has_comparable_times(self) -> bool:
        """Whether both are whole runs of the same work, recorded alike. A window's length means nothing."""
        old, new = self.old, self.new
        if any(p.is_window or p.is_cumulative or is_incomplete(p.notes) or not p.elapsed for p in (old, new)):
            return False
        key = usual_key(old, new)
        return _how_recorded(old) == _how_recorded(new) and (not key or old.entries(key) == new.entries(key))


def compared_holders(old: Profile, new: Profile) -> list[tuple[Holder, ...]]:
    """Returns what the program holds on each side, and what it has lost if both sides could see that."""
    left_out = {OWN_GROUP, GARBAGE_GROUP, *BLOCK_GROUPS}
    were_counting = all(heap.walks[-1].counting_since_ns for heap in old.heaps + new.heaps)
    if were_counting and not sides_without_native(old, new):
        left_out.remove(LOST_GROUP)
    return [tuple(one for one in side.holders if one.path[0] not in left_out) for side in (old, new)]


class HeapDifference:
    """Compares holders. Its totals are of what the program holds or has lost."""

    def __init__(self, old: Profile, new: Profile, view: View) -> None:
        self.old, self.new, self.view = old, new, view
        walks = [Walk(holders=holders) for holders in compared_holders(old, new)]
        cause_of, shrunk_cause_of = cause_finder(*walks), cause_finder(*walks[::-1])
        before, after = (list(filter(holder_filter(view), walk.holders)) for walk in walks)
        self.totals = self._totals(old, before), self._totals(new, after)
        alike = defaultdict[Cause, list[Holder]](list)
        for change in changes(before, after):
            if view.by == "type":
                alike[Cause((), change.type)].append(change)
            else:
                grown, shrunk = cause_of(change).path, shrunk_cause_of(change).path
                cause = Cause(shrunk if grown[: len(shrunk)] == shrunk else grown)
                alike[cause].append(seen_from(cause, change))
        smaller = min(side.weight for side in self.totals)
        self.resolution = 0 if view.top == 0 or view.by else int(smaller * _HEAP_RESOLUTION)
        found = [LeakFinding(cause, holders) for cause, holders in alike.items()]
        found.sort(key=lambda one: -abs(one.count if view.sort == "count" else one.growth))
        #: Together these two add up to the change in the totals.
        self.changes = [one for one in found if abs(one.growth) > self.resolution]
        self.small_changes = [one for one in found if abs(one.growth) <= self.resolution]

    @staticmethod
    def _totals(profile: Profile, held: list[Holder]) -> Totals:
        resident = sum(heap.walks[-1].resident for heap in profile.heaps)
        sizes = total(held, "bytes"), total(held, "count")
        return Totals(*sizes, resident=resident, footprint=footprint_when_walked(profile))
