"""Finds the allocation sites of a code object, and the point at which each result is complete."""

from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import CodeType
from typing import NamedTuple

from . import opcodes as op
from .side_tables import read_handlers

_SITES = op.CALLS | op.CONTAINERS | op.FORMATS | op.OTHER_SITES
_CANDIDATES = op.finder(_SITES | op.INTRINSICS | op.SUBSCRIPTS)
_NEEDS_FLOW = op.finder(op.BUILDERS | op.FORMATS)
_FOLLOWED = op.CONTAINERS | op.FORMATS
_OF_INTEREST = _FOLLOWED | op.BUILDERS | op.CALLS | op.LOOP_ENDS | {op.SWAP, op.BUILD_STRING}
#: By slot of the stack, the instruction that made what is in it.
_Makers = dict[int, int]


class Probe(NamedTuple):
    #: It goes in before this code unit.
    position: int
    site: int
    #: Whether it belongs to the instruction after it: has its source position, and is run by jumps to it.
    leads: bool = False


class _Flow:
    """Follows, along every path, the stack's depth and which instruction made each open container."""

    def __init__(self, code: CodeType, instructions: op.Instructions) -> None:
        self._instructions = instructions
        self._names = code.co_names
        #: The stack's depth on arriving at each code unit that can be reached.
        self.depths: dict[int, int] = {}
        #: By container: its last builder; or, for a comprehension, the end of its loop.
        self.last_builder: dict[int, int] = {}
        self.comprehensions: set[int] = set()
        self.loop_ends: dict[int, Probe] = {}
        #: Pieces of a longer f-string, and `append` calls that the interpreter fuses with their POP_TOP.
        self.not_sites: set[int] = set()
        self._targets: set[int] = set()
        self._handlers = {handler.start: handler for handler in read_handlers(code.co_exceptiontable)}
        self._paths: list[tuple[int, int, _Makers]] = [(0, 0, {})]
        while self._paths:
            self._walk(*self._paths.pop())

    def _walk(self, unit: int, depth: int, makers: _Makers) -> None:
        instructions, depths, handlers = self._instructions, self.depths, self._handlers
        opcodes, low_bytes = instructions.opcodes, instructions.low_bytes
        interesting = _OF_INTEREST | op.METHOD_LOADS if "append" in self._names else _OF_INTEREST
        top = max(makers, default=0)
        while unit not in depths:
            depths[unit] = depth
            if unit in handlers:
                handler = handlers[unit]
                kept = {slot: maker for slot, maker in makers.items() if slot <= handler.depth}
                self._paths.append((handler.target, handler.depth + handler.pushes_offset + 1, kept))
            opcode = opcodes[unit]
            is_extended = opcodes[unit - 1] == op.EXTENDED_ARG
            argument = instructions.argument(unit) if is_extended else low_bytes[unit]
            if opcode in op.BRANCHES:
                self._branch(unit, depth + op.stack_effect(opcode, argument, True), makers)
            if opcode in op.NO_FALL_THROUGH:
                return
            depth += op.stack_effect(opcode, argument)
            if opcode in interesting:
                makers = self._step(unit, opcode, argument, depth, makers)
                top = max(makers) if makers else 0
            if top > depth:
                makers = {slot: maker for slot, maker in makers.items() if slot <= depth}
                top = max(makers, default=0)
            unit += op.UNITS[opcode]

    def _branch(self, unit: int, depth: int, makers: _Makers) -> None:
        target = self._instructions.target_of(unit)
        if op.FOR_ITER_ENDS_LOOP and self._instructions.opcodes[unit] == op.FOR_ITER and depth in makers:
            self.loop_ends.setdefault(makers[depth], Probe(target, makers[depth], leads=True))
        self._targets.add(target)
        self._paths.append((target, depth, makers))

    def _step(self, unit: int, opcode: int, argument: int, depth: int, makers: _Makers) -> _Makers:
        """Returns `makers` after an instruction that leaves this `depth`. Paths share it, so it is copied."""
        opcodes = self._instructions.opcodes
        end = unit + op.UNITS[opcode]
        if opcode in _FOLLOWED:
            return {**makers, depth: unit}
        if opcode in op.METHOD_LOADS:
            is_append = self._names[op.name_index(opcode, argument)] == "append"
            return {**makers, depth: unit} if is_append and op.stack_effect(opcode, argument) else makers
        if not makers:
            return makers
        if opcode in op.CALLS:
            method = makers.get(depth + 1)
            if method is not None and opcodes[method] in op.METHOD_LOADS and opcodes[end] == op.POP_TOP:
                self.not_sites.add(unit)
        elif opcode == op.BUILD_STRING:
            pieces = (maker for slot, maker in makers.items() if slot >= depth)
            self.not_sites.update(maker for maker in pieces if opcodes[maker] in op.FORMATS)
        elif opcode == op.SWAP:
            other = depth - argument + 1
            return {{depth: other, other: depth}.get(slot, slot): maker for slot, maker in makers.items()}
        elif opcode in op.BUILDERS:
            if (container := makers.get(depth - argument + 1)) is not None:
                self.last_builder[container] = max(unit, self.last_builder.get(container, 0))
                if argument > 1:
                    self.comprehensions.add(container)
        else:
            unfinished = opcode in op.UNFINISHED_LOOP_ENDS
            if (container := makers.get(depth - unfinished)) is not None:
                self.loop_ends.setdefault(container, Probe(end + unfinished, container))
        return makers

    def probe_for(self, site: int) -> Probe | None:
        if site in self.not_sites or site not in self.depths:
            return None
        if site in self.comprehensions:
            probe = self.loop_ends.get(site)
            if probe and self._instructions.opcodes[probe.position - 1] in op.LINELESS_LOOP_ENDS:
                # This keeps line events as they were.
                return probe._replace(leads=probe.position not in self._targets)
            return probe
        return Probe(self._instructions.end_of(self.last_builder.get(site, site)), site)


def _is_site(code: CodeType, instructions: op.Instructions, unit: int) -> bool:
    """Whether an intrinsic or a subscript is a site. That depends on its operands."""
    if instructions.opcodes[unit] in op.INTRINSICS:
        return instructions.low_bytes[unit] == op.LIST_TO_TUPLE_INTRINSIC
    before = instructions.opcodes[unit - 1]
    if before == op.LOAD_CONST:
        return type(code.co_consts[instructions.argument(unit - 1)]) is slice
    return before in op.SLICE_MAKERS


def find_probes(code: CodeType) -> tuple[list[Probe], int]:
    """Returns the probes that a code object needs, and the stack size that it needs with them."""
    instructions = op.Instructions(code.co_code)
    opcodes = instructions.opcodes
    candidates = (match.start() for match in _CANDIDATES.finditer(opcodes))
    sites = [unit for unit in candidates if opcodes[unit] in _SITES or _is_site(code, instructions, unit)]
    # A generator holds its stack, so a slot too many would show in the bytes that are reported.
    is_generator = code.co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)
    if not sites or not (is_generator or "append" in code.co_names or _NEEDS_FLOW.search(opcodes)):
        probes = [Probe(unit + op.UNITS[opcodes[unit]], unit) for unit in sites]
        return probes, code.co_stacksize + op.PROBE_STACK
    flow = _Flow(code, instructions)
    by_position = {probe[::2]: probe for probe in map(flow.probe_for, sites) if probe}
    deepest = max((flow.depths[position] for position, _ in by_position), default=0)
    return list(by_position.values()), max(code.co_stacksize, deepest + op.PROBE_STACK)
