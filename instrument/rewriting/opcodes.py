"""Opcodes by what they do. A name that this Python lacks is simply absent from its set."""

import dis
import re
from functools import cache

from bytecode import ConcreteInstr
from bytecode.instr import opcode_has_argument

from ..runtime.system import cpython


def named(*names: str) -> frozenset[int]:
    """Leaves out pseudo-instructions, which are numbered from 256."""
    return frozenset(dis.opmap[name] for name in names if dis.opmap.get(name, 256) < 256)


def finder(opcodes: frozenset[int]) -> re.Pattern[bytes]:
    """Finds these opcodes in `co_code[::2]`, without a Python step per instruction."""
    return re.compile(b"[" + b"".join(b"\\x%02x" % opcode for opcode in sorted(opcodes)) + b"]")


def _instruction(name: str, argument: int = 0) -> ConcreteInstr:
    return ConcreteInstr(name, argument) if opcode_has_argument(dis.opmap[name]) else ConcreteInstr(name)


_INSTRUCTIONS = {
    opcode: _instruction(name)
    for name, opcode in dis.opmap.items()
    if 0 < opcode < 256
    and not name.startswith(("INSTRUMENTED_", "ENTER_EXECUTOR", "RESERVED", "TRACE_RECORD"))
}
#: Code units per instruction, with its inline cache.
UNITS = [1 + (_INSTRUCTIONS[op].use_cache_opcodes() if op in _INSTRUCTIONS else 0) for op in range(256)]
JUMPS = frozenset(op for op in dis.hasjrel if op in _INSTRUCTIONS)
#: END_ASYNC_FOR's argument only points monitoring tools back at the loop; it never jumps.
BRANCHES = JUMPS - named("END_ASYNC_FOR")
BACKWARD_JUMPS = {op for op in JUMPS if op not in BRANCHES or _INSTRUCTIONS[op].is_backward_rel_jump()}
NO_FALL_THROUGH = frozenset(op for op, instruction in _INSTRUCTIONS.items() if instruction.is_final())

EXTENDED_ARG, POP_TOP, SWAP = (dis.opmap[name] for name in ("EXTENDED_ARG", "POP_TOP", "SWAP"))
BUILD_STRING, FOR_ITER, LOAD_CONST = (dis.opmap[name] for name in ("BUILD_STRING", "FOR_ITER", "LOAD_CONST"))

CALLS = named("CALL", "CALL_KW", "CALL_FUNCTION_EX")
CONTAINERS = named("BUILD_LIST", "BUILD_SET", "BUILD_MAP", "BUILD_CONST_KEY_MAP")
#: Each adds to the container that its argument counts down the stack to.
BUILDERS = named(
    "LIST_APPEND", "LIST_EXTEND", "SET_ADD", "SET_UPDATE", "MAP_ADD", "DICT_UPDATE", "DICT_MERGE"
)
FORMATS = named("FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC")
OTHER_SITES = named(
    "BUILD_TUPLE", "BUILD_STRING", "BUILD_TEMPLATE", "BINARY_SLICE", "LIST_TO_TUPLE", "MAKE_FUNCTION"
)
INTRINSICS = named("CALL_INTRINSIC_1")
LIST_TO_TUPLE_INTRINSIC = 6
#: A subscript is a slice if one of SLICE_MAKERS, or a constant slice, comes right before it.
SUBSCRIPTS = named("BINARY_SUBSCR") or named("BINARY_OP")
SLICE_MAKERS = named("BUILD_SLICE")
METHOD_LOADS = named("LOAD_METHOD") or named("LOAD_ATTR")
NAME_LOADS = named("LOAD_NAME", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD")
#: After one of these a loop's iterator is off the stack. 3.11 has none for `for`: FOR_ITER drops it.
LOOP_ENDS = named("END_ASYNC_FOR") | (named("POP_ITER") or named("END_FOR"))
#: These never start a line for tracing, so what follows one is compared with the instruction before it.
LINELESS_LOOP_ENDS = named("POP_ITER", "END_ASYNC_FOR")
FOR_ITER_ENDS_LOOP = not named("END_FOR")
#: In 3.13 END_FOR leaves the iterator to a POP_TOP, and the two must stay together.
UNFINISHED_LOOP_ENDS = frozenset(op for op in LOOP_ENDS & named("END_FOR") if dis.stack_effect(op) == -1)


def _assemble(name: str, argument: int = 0) -> bytes:
    return _instruction(name, argument).assemble().ljust(2 * UNITS[dis.opmap[name]], b"\0")


_PROBE_BODY = _assemble("COPY", 1) + b"".join(map(_assemble, ("BUILD_TUPLE", "CONTAINS_OP", "POP_TOP")))
SHUT_PROBE = _assemble("JUMP_FORWARD", len(_PROBE_BODY) // 2) + _PROBE_BODY
PROBE_UNITS = len(SHUT_PROBE) // 2
PROBE_STACK = 2


@cache
def stack_effect(opcode: int, argument: int, jump: bool = False) -> int:
    if opcode in named("RETURN_GENERATOR") and not cpython.RETURN_GENERATOR_PUSHES:
        return 1
    return dis.stack_effect(opcode, argument if opcode_has_argument(opcode) else None, jump=jump)


def name_index(opcode: int, argument: int) -> int:
    """The index into `co_names` of a load's argument."""
    name = dis.opname[opcode]
    return argument >> (1 if name == "LOAD_GLOBAL" else cpython.LOAD_ATTR_SHIFT if name == "LOAD_ATTR" else 0)


class Instructions:
    """Bytecode as two byte strings, indexed by code unit. No object is made per instruction."""

    def __init__(self, bytecode: bytes) -> None:
        self.opcodes = bytecode[::2]
        self.low_bytes = bytecode[1::2]

    def start_of(self, unit: int) -> int:
        """Where an instruction begins, with its EXTENDED_ARGs."""
        while unit and self.opcodes[unit - 1] == EXTENDED_ARG:
            unit -= 1
        return unit

    def end_of(self, unit: int) -> int:
        return unit + UNITS[self.opcodes[unit]]

    def argument(self, unit: int) -> int:
        if self.opcodes[unit - 1] != EXTENDED_ARG:
            return self.low_bytes[unit]
        return int.from_bytes(self.low_bytes[self.start_of(unit) : unit + 1], "big")

    def target_of(self, unit: int) -> int:
        distance = self.argument(unit)
        return self.end_of(unit) + (-distance if self.opcodes[unit] in BACKWARD_JUMPS else distance)
