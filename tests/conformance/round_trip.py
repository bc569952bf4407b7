"""Rewrites the standard library, and checks that only probes were added.

The rewriter splices bytes itself, so the `bytecode` library's decoder is an independent reader.

python tests/conformance/round_trip.py [PATH IN THE LIBRARY]...
"""

import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bytecode import ConcreteBytecode

from _aprof.rewriting import rewrite
from _aprof.rewriting.listing import code_objects

PROBE = ["JUMP_FORWARD", "COPY", "BUILD_TUPLE", "CONTAINS_OP", "POP_TOP"]
UNCHANGED = ["co_varnames", "co_cellvars", "co_freevars", "co_names", "co_nlocals", "co_flags", "co_qualname"]


def without_probes(code):
    """Each instruction with its argument, position and handler. Jump targets become instruction numbers."""
    decoded = ConcreteBytecode.from_code(code, extended_arg=True)
    instructions, argument = [], 0  # (code unit, instruction with its whole argument)
    for unit, instruction in enumerate(decoded):
        argument = argument << 8 | (instruction.arg if instruction.require_arg() else 0)
        if instruction.name != "EXTENDED_ARG":
            if instruction.name != "CACHE":
                instructions.append((unit, instruction, argument))
            argument = 0
    names = [instruction.name for _, instruction, _ in instructions]
    probes = {
        start + k
        for start, name in enumerate(names)
        if name == PROBE[0] and names[start : start + 5] == PROBE
        for k in range(5)
    }
    kept = [found for index, found in enumerate(instructions) if index not in probes]
    numbers = []  # by code unit: the number of the first kept instruction at or after it
    for number, (unit, _, _) in enumerate(kept):
        numbers += [number] * (unit + 1 - len(numbers))
    handlers = {
        unit: (numbers[entry.target], entry.stack_depth, entry.push_lasti)
        for entry in decoded.exception_table
        for unit in range(entry.start_offset, entry.stop_offset + 1)
    }

    def operand(unit, instruction, argument):
        if not instruction.has_jump():
            return argument
        backwards = instruction.is_backward_rel_jump() or instruction.name == "END_ASYNC_FOR"
        return numbers[unit + 1 + instruction.use_cache_opcodes() + (-argument if backwards else argument)]

    return [
        (i.name, operand(unit, i, argument), i.location, handlers.get(unit)) for unit, i, argument in kept
    ]


def differences(plain, rewritten):
    trees = map(code_objects, (plain, rewritten, rewrite.restore(rewritten)))
    for original, changed, restored in zip(*trees, strict=True):
        name = f"{original.co_filename}: {original.co_qualname}"
        if without_probes(changed) != without_probes(original):
            yield f"{name}: instructions, handlers or positions differ"
        yield from (
            f"{name}: {field} differs"
            for field in UNCHANGED
            if getattr(changed, field) != getattr(original, field)
        )
        for field in ("co_code", "co_linetable", "co_exceptiontable"):
            if getattr(restored, field) != getattr(original, field):
                yield f"{name}: restoring does not give back {field}"


def check(path):
    warnings.simplefilter("ignore")
    try:
        plain = compile(path.read_bytes(), str(path), "exec")
    except (SyntaxError, ValueError):  # the library's tests include broken files
        return []
    rewritten = rewrite.instrument(plain, notes := [])
    return [*(note for note in notes if "failed" in note), *differences(plain, rewritten)]


if __name__ == "__main__":
    library = Path(os.__file__).parent
    roots = [library / name for name in sys.argv[1:]] or [library]
    paths = [path for root in roots for path in ([root] if root.is_file() else root.rglob("*.py"))]
    paths = [path for path in paths if "site-packages" not in path.parts]
    with ProcessPoolExecutor() as pool:
        problems = [problem for found in pool.map(check, paths, chunksize=8) for problem in found]
    print(*problems, f"{len(paths)} files, {len(problems)} problems", sep="\n")
    sys.exit(bool(problems) or not paths)
