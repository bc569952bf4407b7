"""Rewrites the standard library, and checks with `dis` that only probes were added.

python tests/conformance/round_trip.py [PATH IN THE LIBRARY]...
"""

import dis
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from instrument import rewriting
from instrument.rewriting.listing import code_objects

PROBE = ["JUMP_FORWARD", "COPY", "BUILD_TUPLE", "CONTAINS_OP", "POP_TOP"]
UNCHANGED = ["co_varnames", "co_cellvars", "co_freevars", "co_names", "co_nlocals", "co_flags", "co_qualname"]


def without_probes(code):
    """Each instruction with its argument, position and handler. Jump targets become instruction numbers."""
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    names = [i.opname for i in instructions]
    probes = {
        start + k
        for start, name in enumerate(names)
        if name == PROBE[0] and names[start : start + 5] == PROBE
        for k in range(5)
    }
    kept = [i for index, i in enumerate(instructions) if index not in probes]
    numbers = []  # by code unit: the number of the first kept instruction at or after it
    for number, instruction in enumerate(kept):
        numbers += [number] * (instruction.offset // 2 + 1 - len(numbers))
    handlers = {
        offset: (numbers[entry.target // 2], entry.depth, entry.lasti)
        for entry in dis.Bytecode(code).exception_entries
        for offset in range(entry.start, entry.end, 2)
    }
    return [
        (
            i.opname,
            numbers[i.argval // 2] if i.opcode in dis.hasjrel else i.arg,
            i.positions,
            handlers.get(i.offset),
        )
        for i in kept
    ]


def differences(plain, rewritten):
    trees = map(code_objects, (plain, rewritten, rewriting.restore(rewritten)))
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
    rewritten = rewriting.instrument(plain, notes := [])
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
