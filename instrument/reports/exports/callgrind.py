"""The Callgrind format, for KCachegrind, callgrind_annotate and gprof2dot."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from operator import add, attrgetter

from ...analysis.grouping import kind_of
from ...analysis.view import View
from ...runtime.profile import OncePerStack, Place, Profile, Row
from ...runtime.profile.stacks import by_stack
from ..caveats import headlines
from ..formatting import frame_name, printable, type_frame
from . import preamble


class _Names:
    """Numbers every name, as the format allows, so that a name which starts with `(1)` is not misread."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, name: str) -> str:
        if name in self._numbers:
            return f"({self._numbers[name]})"
        self._numbers[name] = len(self._numbers) + 1
        return f"({self._numbers[name]}) {printable(name) or '???'}"


def _position(place: Place) -> str:
    return f"{max(place.pc or 0, 0):#x} {max(place.line, 0)}"


def _with_native_callees(rows: Iterable[Row]) -> Iterator[Row]:
    """Turns native memory into a function that its line calls, since the format has no types."""
    called_from = OncePerStack(lambda stack: cache(lambda place: (place, *stack)))
    for row in rows:
        if row.is_native:
            row = row._replace(place=type_frame(row), stack=called_from(row.stack)(row.place))
        yield row


def render(profile: Profile, view: View) -> str:
    quantities = (quantity for metric in kind_of(profile).metrics for quantity in metric)
    events = {quantity.callgrind_event: quantity.field for quantity in quantities if quantity.callgrind_event}
    costs_of, nothing = attrgetter(*events.values()), (0,) * len(events)
    whole = cache(Place.whole_function)
    own: defaultdict[Place, dict[Place, tuple[int, ...]]] = defaultdict(dict)
    inclusive: defaultdict[Place, dict[tuple[Place, Place], tuple[int, ...]]] = defaultdict(dict)
    calls: defaultdict[tuple[Place, Place], int] = defaultdict(int)
    total = nothing

    def add_call(site: Place, callee: Place, costs: tuple[int, ...]) -> None:
        edges = inclusive[whole(site)]
        edges[site, callee] = tuple(map(add, edges.get((site, callee), nothing), costs))

    for stack, rows in by_stack(list(_with_native_callees(profile.rows))):
        below = tuple(map(sum, zip(*map(costs_of, rows), strict=True)))
        total = tuple(map(add, total, below))
        # Only a function's outermost call carries the cost, so recursion stays within 100%.
        entered = set(map(whole, stack[-1:]))
        for site, next_site in dict.fromkeys(pairwise(reversed(stack))):
            add_call(site, whole(next_site), nothing if whole(next_site) in entered else below)
            entered.add(whole(next_site))
        for row in rows:
            function, costs = whole(row.place), costs_of(row)
            own[function][row.place] = tuple(map(add, own[function].get(row.place, nothing), costs))
            if stack:
                calls[stack[0], function] += row.calls
                add_call(stack[0], function, nothing if function in entered else costs)

    def numbers(costs: tuple[int, ...]) -> str:
        return " ".join(map(str, costs))

    files, functions, name = _Names(), _Names(), cache(frame_name)
    out = [
        "# callgrind format", "version: 1", "creator: aprof",
        f"cmd: {printable(profile.command) or 'python'}",
        *(f"desc: {text}" for text in headlines(profile.notes, "`aprof report --notes`")),
        *(f"desc: {text}" for text in preamble.sentences(profile, view)),
        "positions: instr line", f"events: {' '.join(events)}", f"summary: {numbers(total)}",
    ]  # fmt: skip
    for function in dict.fromkeys([*own, *inclusive]):
        out += ["", f"fl={files(function.file)}", f"fn={functions(name(function))}"]
        out += (f"{_position(place)} {numbers(costs)}" for place, costs in own[function].items())
        for (site, callee), costs in inclusive[function].items():
            out += [
                f"cfl={files(callee.file)}",
                f"cfn={functions(name(callee))}",
                # Only a trace knows the count, and readers take 0 to mean that there was no call.
                f"calls={calls[site, callee] or 1} {_position(callee)}",
                f"{_position(site)} {numbers(costs)}",
            ]
    return "\n".join([*out, "", f"totals: {numbers(total)}", ""])
