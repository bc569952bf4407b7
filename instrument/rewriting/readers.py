"""Recognizes code that must keep its bytecode: what libraries decompile, and what users opt out."""

import dis
from collections.abc import Iterator
from types import CodeType

from . import bytecode_readers
from . import opcodes as op

#: Pony's query functions. Models are often star-imported, so a module can use them without naming Pony.
_QUERY_NAMES = frozenset(
    {"select", "left_join", "exists", "count", "avg", "group_concat", "delete", "order_by", "where"}
)
_QUERY_CODE = ("<genexpr>", "<lambda>")
_LOADS = op.finder(op.NAME_LOADS | {op.LOAD_CONST})


def _imported_packages(code: CodeType) -> Iterator[str]:
    """Yields the packages of its absolute imports. An import's level is loaded two instructions before it."""
    instructions = [each for each in dis.get_instructions(code) if each.opcode != op.EXTENDED_ARG]
    for level, instruction in zip(instructions, instructions[2:], strict=False):
        if instruction.opname == "IMPORT_NAME" and not level.argval:
            yield instruction.argval.partition(".")[0]


def imported_reader(code: CodeType) -> str | None:
    names = "\0" + "\0".join(code.co_names)
    for reader in bytecode_readers.LIBRARIES:
        if f"\0{reader}" in names and reader in _imported_packages(code):  # decoding is slow, and rare
            return reader
    children = (constant for constant in code.co_consts if type(constant) is CodeType)
    return next(filter(None, map(imported_reader, children)), None)


def query_children(code: CodeType) -> set[int]:
    """Indexes of the constants that may be Pony queries."""
    if _QUERY_NAMES.isdisjoint(code.co_names):
        return set()
    arguments = _children_after_names(code, _QUERY_NAMES, directly=True)
    return {index for index, _ in arguments if code.co_consts[index].co_name in _QUERY_CODE}


def opted_out_children(code: CodeType) -> set[int]:
    """Indexes of the functions under `@uninstrumented`. Marked now, they need no rewriter when they load."""
    if "uninstrumented" not in code.co_names:
        return set()
    lines = [line for line, *_ in code.co_positions()]
    return {
        index
        for index, name_unit in _children_after_names(code, frozenset({"uninstrumented"}), directly=False)
        if (lines[name_unit] or 0) >= code.co_consts[index].co_firstlineno
        and not code.co_consts[index].co_name.startswith("<")
    }


def _children_after_names(code: CodeType, names: frozenset[str], directly: bool) -> list[tuple[int, int]]:
    """For each load of one of `names`, the next code constant that is loaded, and the load's code unit.

    With `directly`, no other name may be loaded in between.
    """
    instructions = op.Instructions(code.co_code)
    found, name_unit = [], None
    for unit in (match.start() for match in _LOADS.finditer(instructions.opcodes)):
        opcode, argument = instructions.opcodes[unit], instructions.argument(unit)
        if opcode != op.LOAD_CONST:
            if code.co_names[op.name_index(opcode, argument)] in names:
                name_unit = unit
            elif directly:
                name_unit = None
        elif name_unit is not None and type(code.co_consts[argument]) is CodeType:
            found.append((argument, name_unit))
            name_unit = None
    return found
