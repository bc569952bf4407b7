"""Puts probes into bytecode and takes them out, mending jumps, handlers and positions."""

from bisect import bisect_left, bisect_right
from itertools import accumulate
from types import CodeType

from ..runtime.system import marker
from . import opcodes as op
from . import side_tables
from .sites import Probe

_JUMPS = op.finder(op.JUMPS)
_PREFIX = bytes((op.EXTENDED_ARG, 0))


def _size_of(site: int) -> int:
    """Returns the code units of an insertion: an EXTENDED_ARG, or the probe for a site."""
    return 1 if site == marker.NO_SITE else op.PROBE_UNITS


class _Layout:
    """Where code units move to. An insertion's key is twice its position, plus one if jumps land on it."""

    def __init__(self, insertions: list[tuple[int, int]]) -> None:
        insertions.sort()
        self.insertions = insertions
        self._keys = [key for key, _ in insertions]
        self.shifts = [0, *accumulate(_size_of(site) for _, site in insertions)]

    def target(self, position: int) -> int:
        return position + self.shifts[bisect_right(self._keys, 2 * position)]

    def instruction(self, unit: int) -> int:
        return unit + self.shifts[bisect_right(self._keys, 2 * unit + 1)]


def _write_argument(bytecode: bytearray, unit: int, argument: int) -> None:
    bytecode[2 * unit + 1] = argument & 255
    while unit and bytecode[2 * unit - 2] == op.EXTENDED_ARG:
        unit, argument = unit - 1, argument >> 8
        bytecode[2 * unit + 1] = argument & 255


def _jump_arguments(instructions: op.Instructions, probes: list[Probe]) -> tuple[_Layout, dict[int, int]]:
    """Returns the new layout, and each jump's argument in it.

    A jump that outgrows its argument gets an EXTENDED_ARG, which may lengthen others in turn.
    """
    insertions = [(2 * position + leads, site) for position, site, leads in probes]
    jumps = [match.start() for match in _JUMPS.finditer(instructions.opcodes)]
    targets = list(map(instructions.target_of, jumps))
    widths: dict[int, int] = {}
    while True:
        layout = _Layout(insertions)
        arguments = {}
        settled = len(insertions)
        for unit, target in zip(jumps, targets, strict=True):
            moved = layout.instruction(unit)
            end = moved + op.UNITS[instructions.opcodes[unit]]
            distance = arguments[moved] = abs(layout.target(target) - end)
            if distance > 255:
                start = instructions.start_of(unit)
                width = widths.get(unit, unit - start + 1)
                if distance >> 8 * width:
                    widths[unit] = width + 1
                    insertions.append((2 * start + 1, marker.NO_SITE))
        if len(insertions) == settled:
            return layout, arguments


def insert_probes(
    code: CodeType, constants: tuple[object, ...], probes: list[Probe], stack_size: int, flags: int
) -> CodeType:
    original = code.co_code
    layout, arguments = _jump_arguments(op.Instructions(original), probes)
    bytecode = bytearray()
    table, growth = [], []
    copied = 0
    for (key, site), shift in zip(layout.insertions, layout.shifts, strict=False):
        position, is_prefix = key >> 1, site == marker.NO_SITE
        bytecode += original[2 * copied : 2 * position]
        bytecode += _PREFIX if is_prefix else op.SHUT_PROBE
        copied = position
        table.append((position + shift, site if is_prefix else layout.instruction(site)))
        growth.append(((key - 1) >> 1, _size_of(site)))
    bytecode += original[2 * copied :]
    for unit, argument in arguments.items():
        _write_argument(bytecode, unit, argument)
    return code.replace(
        co_code=bytes(bytecode),
        co_consts=(*constants, marker.pack(flags, table)),
        co_stacksize=stack_size,
        co_linetable=side_tables.widen_positions(code.co_linetable, growth),
        co_exceptiontable=side_tables.move_handlers(code.co_exceptiontable, layout.target),
    )


class OriginalUnits:
    """Maps the code units of instrumented bytecode back to those that were compiled."""

    def __init__(self, code: CodeType) -> None:
        #: The start and size of each.
        self.insertions = [(start, _size_of(site)) for start, site in marker.insertions_of(code)]
        self.starts = [start for start, _ in self.insertions]
        self._shifts = [0, *accumulate(size for _, size in self.insertions)]

    def __call__(self, unit: int) -> int:
        return unit - self._shifts[bisect_left(self.starts, unit)]


def remove_probes(code: CodeType, constants: tuple[object, ...]) -> CodeType:
    original_of = OriginalUnits(code)
    instructions = op.Instructions(code.co_code)
    bytecode = bytearray(code.co_code)
    for start, size in reversed(original_of.insertions):
        del bytecode[2 * start : 2 * (start + size)]
    probes = set(original_of.starts)
    targets = set()
    for unit in (match.start() for match in _JUMPS.finditer(instructions.opcodes)):
        if unit not in probes:
            targets.add(target := instructions.target_of(unit))
            distance = abs(original_of(target) - original_of(instructions.end_of(unit)))
            _write_argument(bytecode, original_of(unit), distance)

    def leads(start: int, size: int) -> bool:
        """Whether an insertion belongs to the instruction after it, as an EXTENDED_ARG always does."""
        after_loop = instructions.opcodes[start - 1] in op.LINELESS_LOOP_ENDS
        return size == 1 or start in targets or (after_loop and start + size not in targets)

    growth = [(original_of(start) - (not leads(start, size)), size) for start, size in original_of.insertions]
    return code.replace(
        co_code=bytes(bytecode),
        co_consts=constants,
        co_linetable=side_tables.narrow_positions(code.co_linetable, growth),
        co_exceptiontable=side_tables.move_handlers(code.co_exceptiontable, original_of),
    )


def open_probes(code: CodeType) -> CodeType:
    """Returns the code with every probe open, so that the core never writes to it: `build --prepatched`."""
    bytecode = bytearray(code.co_code)
    for position, site in marker.insertions_of(code):
        if site != marker.NO_SITE:
            bytecode[2 * position + 1] = 0
    constants = tuple(open_probes(item) if type(item) is CodeType else item for item in code.co_consts)
    return code.replace(co_code=bytes(bytecode), co_consts=constants)
