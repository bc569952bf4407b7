"""`autograd-graph`: PyTorch tensors that are kept with graphs which nothing will back-propagate."""

import ast
import copy
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...analysis.balance import moment
from ...analysis.grouping import sorted_into, sums_by_key
from ...reports.formatting import size_text
from ...runtime.profile import Clue, Holder, Path, Place, Walk
from ...runtime.profile.holders import under
from ..case import Case, Sighting, place_of_frame, room_of
from ..gradient_flow import Flows, Keeper
from ..program_source import place_of_statement
from ..proposal import Proposal
from ..wording import and_listed, field_name

#: A longer statement is not quoted whole.
_LONGEST_LINE = 90
#: Freed memory of this share of the footprint is more than importing PyTorch leaves.
_NOTABLE_GAPS = 0.2


class _Field(NamedTuple):
    """Tensors with graphs, and the statement that gave them those."""

    seen: Sighting
    keeper: Keeper
    #: The steps from the statement's key to the tensors. None if they are made from what it keeps.
    steps: Path | None

    @property
    def bit(self) -> int:
        return self.seen.clue.number("bit")


def _keys(path: Path) -> Iterator[tuple[str, Path]]:
    """Yields the last name in a path and the containers' before it, each with the steps that follow it."""
    is_first = True
    for at in reversed(range(len(path))):
        if local := re.search(r"(\w+)(\(\): \w+)$", path[at]):
            key = local[0]
        elif building := re.search(r"(\w+)\.<locals>\.<\w+comp>\(\)$", path[at]):
            key = f"{building[1]}()"
        elif re.fullmatch(r"\.\w+", path[at]):
            key = path[at][1:] if at == 1 and "()" not in path[0] and path[0][0] != "<" else path[at]
        else:
            continue
        if is_first or path[at + 1].startswith("["):
            yield key, path[at + 1 :]
        is_first = False


def _holders(seen: Sighting) -> list[Holder]:
    """Returns the tensors with their native memory."""
    paths = {seen.clue.path, *(one.path for one in seen.holders if one.path[-1:] == seen.clue.path[-1:])}
    paths = paths if seen.clue.text("owner") else {seen.clue.path}
    return [holder for path in paths for holder in under(seen.walk.holders, path)]


def _nearest(case: Case, seen: Sighting, keepers: Sequence[Keeper]) -> Keeper:
    """Returns the statement that comes soonest after the one that made the graphs."""
    made = case.place_of(_holders(seen))
    file, line = (made.file, made.line) if made else ("", 0)

    def distance(one: Keeper) -> tuple[bool, bool, bool, int]:
        last = one.statement.end_lineno or 0
        return not one.accumulates, one.file != file, last < line, abs(last - line)

    return min(keepers, key=distance)


def _kept_directly(case: Case, flows: Flows, seen: Sighting) -> _Field | None:
    for key, steps in _keys(seen.clue.path):
        keepers = [
            one
            for one in flows.keepers
            if one.key == key and (one.depth == len(steps) or 0 < one.depth < len(steps))
            if one.accumulates or seen.clue.number("count") > 1
        ]
        if keepers:
            return _Field(seen, _nearest(case, seen, keepers), steps)
    return None


def _fields(case: Case, flows: Flows, sightings: Sequence[Sighting]) -> list[_Field]:
    """Returns the fields that would lose their graphs, if statements were changed that safely can be."""
    spare = [one for one in sightings if not any(flows.is_needed(key) for key, _ in _keys(one.clue.path))]
    found = [(one, _kept_directly(case, flows, one)) for one in spare]
    fields = [field for _, field in found if field]
    sure = [field.keeper for field in fields]
    possible = [one for one in flows.keepers if one.accumulates or one.depth]
    for seen in (one for one, field in found if not field):
        keys = {key for key, _ in _keys(seen.clue.path)}
        known, others = ([k for k in some if keys & flows.derived_from(k.key)] for some in (sure, possible))
        if known or len(others) == 1:
            fields.append(_Field(seen, (known or others)[0], None))
    return fields


def _groups(fields: Sequence[_Field], graphs: Sequence[Clue]) -> list[int]:
    """Returns sets of fields, as bits. Those that share a statement or a graph are in one set."""
    groups = [sum(one.bit for one in some) for some in sorted_into(fields, lambda one: one.keeper).values()]
    everything = sum(groups)
    for shared in (bits for clue in graphs if not (bits := clue.number("fields")) & ~everything):
        groups = [sum(one for one in groups if one & shared), *(one for one in groups if not one & shared)]
    return groups


def _one_step(field: _Field, any_accumulates: bool) -> float:
    """Returns the size of the graph of one step, which has to be alive in any case."""
    clue = field.seen.clue
    if field.keeper.accumulates or (field.steps is None and clue.number("count") == 1):
        return clue.number("largest") / max(clue.number("passes"), 1)
    # Tensors that are in each other's graphs are from one step, unless something carries a graph on.
    whole = 0 if any_accumulates else clue.number("bytes") / max(clue.number("graphs"), 1)
    return max(clue.number("largest"), whole)


def _in_flight(walk: Walk, holders: Sequence[Holder], kept: float) -> float:
    """Returns what the sites of these graphs have made for a step whose result is not yet kept."""
    sites = {one.origin.place for one in holders if one.origin}
    made = room_of(one for one in walk.holders if one.origin and one.origin.place in sites)
    return max(made - max(room_of(holders), kept), 0)


def _statement(field: _Field) -> str:
    """Returns the statement with `.detach()` in it, or "" if there is no telling which part is the tensor."""
    keeper, steps = field.keeper, field.steps
    inner = () if steps is None else steps[keeper.depth :]
    parts = [keeper.value]
    if len(inner) == 1 and isinstance(keeper.value, ast.Dict):
        pairs = zip(keeper.value.keys, keeper.value.values, strict=True)
        parts = [value for key, value in pairs if key and f"[{ast.unparse(key)}]" == inner[0]]
    elif len(inner) == 1 and isinstance(keeper.value, ast.Call):
        parts = [one.value for one in keeper.value.keywords if f".{one.arg}" == inner[0]]
    elif inner or isinstance(keeper.value, ast.Dict | ast.Tuple | ast.List):
        parts = []
    if len(parts) != 1:
        return ""
    detached = ast.Call(ast.Attribute(parts[0], "detach", ast.Load()), [], [])
    text = ast.unparse(copy.deepcopy(keeper.statement, {id(parts[0]): detached}))
    return text if len(text) <= _LONGEST_LINE else ""


def _change(fields: Sequence[_Field]) -> str:
    edits = []
    in_order = sorted(fields, key=lambda one: (one.keeper.file, one.keeper.statement.lineno))
    for keeper, some in sorted_into(in_order, lambda one: one.keeper).items():
        direct = [one for one in some if one.steps is not None] or some
        texts = {_statement(one) for one in direct}
        edit = (
            f"`{text}`" if len(texts) == 1 and (text := texts.pop()) else "`tensor.detach()` for each tensor"
        )
        where = f"line {keeper.statement.lineno}"
        where += f" of {os.path.basename(keeper.file)}" * (keeper.file != fields[0].keeper.file)
        arguments = {one.arg for one in keeper.function.args.args[1:]} if keeper.function else set()
        is_given = any(getattr(node, "id", "") in arguments for node in ast.walk(keeper.value))
        is_meter = is_given and keeper.accumulates
        edits.append(f"{edit} at {where}" + " (or in its callers, if some pass plain numbers)" * is_meter)
    return f"Detach what is kept, with {and_listed(edits, len(edits))}."


def _place(keeper: Keeper, made: Place | None) -> Place:
    function, module = keeper.function, made.module if made and made.file == keeper.file else ""
    name, first_line = (function.name, function.lineno) if function else ("<module>", 1)
    return place_of_statement(keeper.statement, Place(name, module, keeper.file, first_line))


def _evidence(names: Sequence[str], main: Clue, scale: float) -> str:
    """Takes how many times as much there was at the peak as the walk found."""
    is_list = main.number("count") > 1
    count = main.number("count" if is_list else "passes")
    is_exact = is_list and (abs(scale - 1) * count < 2 or not scale)
    many = f"{count:,}" if is_exact else f"about {float(f'{count * (scale or 1):.2g}'):,.0f}"
    what = f"{many} tensors with their autograd graphs" if is_list else f"the autograd graphs of {many} steps"
    others = f" {and_listed(names[1:])} keep{'' if names[2:] else 's'} them too." if names[1:] else ""
    return f"{names[0]} keeps {what}, and no `backward()` uses them.{others}"


def _proposal(case: Case, fields: Sequence[_Field], graphs: Sequence[Clue], shared: int) -> Proposal:
    """Takes the graphs that only these fields keep, and the size of those that others keep too."""
    fields = sorted(fields, key=lambda one: (one.steps is None, -one.seen.clue.number("bytes")))
    main, weight = fields[0].seen.clue, fields[0].seen.weight
    named = [one for one in fields if one.steps is not None] or fields[:1]
    holders = list({id(holder): holder for one in fields for holder in _holders(one.seen)}.values())
    size, estimated = (weight * sum(one.number(name) for one in graphs) for name in ("bytes", "estimated"))
    step = max(_one_step(one, any(other.keeper.accumulates for other in fields)) for one in named)
    in_flight = weight * _in_flight(fields[0].seen.walk, holders, size + shared)
    gain = [max(made - max(step, in_flight), 0) for made in case.course.following(holders, size + in_flight)]
    by_path = sums_by_key((holder.path, holder.bytes) for holder in holders)
    names = list(dict.fromkeys(field_name(one.seen.clue) for one in named))
    evidence = _evidence(names, main, case.course.shares(holders)[0])
    # Before 2.38, glibc seldom puts a tensor where one was freed, if small blocks have come to lie around it.
    gaps = moment(case.profile, "peak").balance.kept
    has_gaps = gaps > _NOTABLE_GAPS * case.footprint
    return Proposal(
        subject=", ".join(sorted(names)),
        path=main.path,
        place=_place(fields[0].keeper, case.place_of(holders)),
        evidence=evidence + f" Some of {size_text(gaps)} in freed gaps may go with them." * has_gaps,
        change=_change(fields),
        gain=gain,
        estimated=has_gaps or 2 * estimated > size,
        holders=holders,
        shrinks={path: gain[0] * part / by_path.total() for path, part in by_path.items() if part},
        goes_first=True,
    )


def _flows(case: Case) -> Flows | None:
    """Returns None unless all the source is there, since any file could call `backward()`."""
    running = (place_of_frame(clue) for clue in case.all_clues["frame"])
    places = (*running, *(row.place for row in case.profile.rows))
    files = {one.file for one in places if case.is_programs(one) and case.source.has(one)}
    files = {file for file in files if file.startswith("<") or file.endswith(".py")} - case.source.files
    trees = dict(case.source.mentioning("")) | {file: case.source.tree(file) for file in sorted(files)}
    found = {file: tree for file, tree in trees.items() if tree}
    try:
        return Flows(found) if len(found) == len(trees) else None
    except RecursionError:
        return None


def _proposals(case: Case, flows: Flows, walk: Walk, sightings: Sequence[Sighting]) -> Iterator[Proposal]:
    graphs = [clue for clue in walk.clues if clue.kind == "graphs"]
    fields = _fields(case, flows, sightings)
    for group in _groups(fields, graphs):
        reached = [clue for clue in graphs if clue.number("fields") & group]
        shared = sum(clue.number("bytes") for clue in reached if clue.number("fields") & ~group)
        if freed := [clue for clue in reached if not clue.number("fields") & ~group]:
            yield _proposal(case, [one for one in fields if one.bit & group], freed, shared)


def find(case: Case) -> Iterator[Proposal]:
    size = sum(clue.number("bytes") for walk in case.walks for clue in walk.clues if clue.kind == "graphs")
    if size < case.least / 2 or not (flows := _flows(case)):
        return
    found: dict[str, Proposal] = {}
    for some in sorted_into(case.sightings("tensors"), lambda one: id(one.walk)).values():
        for one in _proposals(case, flows, some[0].walk, some):
            found[one.subject] = one.joined(found[one.subject]) if one.subject in found else one
    yield from found.values()
