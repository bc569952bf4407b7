"""Instrumented bytecode as text, with its sites and their original PCs marked."""

import dis
from collections.abc import Iterator
from types import CodeType

from ..runtime.system import marker
from . import opcodes as op
from .splice import OriginalUnits


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from code_objects(constant)


def listing(code: CodeType) -> Iterator[str]:
    original_of = OriginalUnits(code)
    probes = {position: site for position, site in marker.insertions_of(code) if site != marker.NO_SITE}
    added = {unit for start, size in original_of.insertions for unit in range(start, start + size)}
    sites = set(probes.values())
    noun = "site" if len(sites) == 1 else "sites"
    yield f"{code.co_qualname}  line {code.co_firstlineno}, {len(sites)} {noun}"
    yield " Line Offset    PC"
    last_line = None
    for instruction in dis.get_instructions(code):
        unit = instruction.offset // 2
        line = instruction.positions.lineno if instruction.positions else None
        operand = "" if instruction.arg is None else str(instruction.arg)
        if instruction.opcode in op.JUMPS:
            operand += f" (to {instruction.argval})"
        elif isinstance(instruction.argval, CodeType):
            operand += f" (code of {instruction.argval.co_name})"
        elif instruction.argrepr:
            operand += f" ({instruction.argrepr[:30]})"
        text = f"{'| ' if unit in added else ''}{instruction.opname} {operand}"
        if unit in sites:
            text = f"{text:<36} <- site, PC {2 * original_of(unit)}"
        elif unit in probes:
            text = f"{text:<36} probe for PC {2 * original_of(probes[unit])}"
        pc = "" if unit in added else 2 * original_of(unit)
        new_line = line if line and line != last_line else ""
        yield f"{new_line:>5} {instruction.offset:>6} {pc:>5}  {text}".rstrip()
        last_line = line
