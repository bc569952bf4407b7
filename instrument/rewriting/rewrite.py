"""Adds a probe, with a jump around it, after each allocation site of a code object.

    CALL 1                CALL 1
                          JUMP_FORWARD 4      off: skips the probe. On: this argument byte is 0
                          COPY 1
                          BUILD_TUPLE 0
                          CONTAINS_OP 0       `result in ()`, which the C core listens for
                          POP_TOP
    STORE_FAST x          STORE_FAST x

`sites` chooses where, `splice` moves the bytes, and `opcodes` holds what both know of instructions.
"""

from types import CodeType

from ..runtime.system import debug, marker
from . import bytecode_readers, readers, splice
from .sites import find_probes

#: From the id of a code object to that object, which keeps the id from being reused, and its replacement.
Copies = dict[int, tuple[CodeType, CodeType]]


def _with_children(code: CodeType, children: dict[int, CodeType]) -> tuple[object, ...]:
    return tuple(children.get(index, constant) for index, constant in enumerate(code.co_consts))


def _children(code: CodeType) -> dict[int, CodeType]:
    return {index: constant for index, constant in enumerate(code.co_consts) if type(constant) is CodeType}


def _instrument(code: CodeType, flags: int, notes: list[str], copies: Copies) -> CodeType:
    if id(code) not in copies:
        copies[id(code)] = code, code if marker.is_marked(code) else _with_probes(code, flags, notes, copies)
    return copies[id(code)][1]


def _with_probes(code: CodeType, flags: int, notes: list[str], copies: Copies) -> CodeType:
    children = _children(code)
    opted_out = readers.opted_out_children(code) if children else set()
    read_by_library = readers.query_children(code) if children else set()
    rewritten = {
        index: opt_out(child) if index in opted_out else _instrument(child, flags, notes, copies)
        for index, child in children.items()
        if index not in read_by_library
    }
    for index in read_by_library:
        copies.setdefault(id(children[index]), (children[index], children[index]))
    name = f"{code.co_qualname} ({code.co_filename})"
    if read_by_library:
        notes.append(f"What may be Pony queries in {name} have no probes.")
    constants = _with_children(code, rewritten)
    try:
        probes, stack_size = find_probes(code)
        if probes:
            return splice.insert_probes(code, constants, probes, stack_size, flags)
    except Exception as error:  # bytecode from another tool; the function must still run
        notes.append(f"{name} has no probes: rewriting failed with {error!r}.")
    if flags:
        constants = (*constants, marker.pack(flags))
    unchanged = not flags and all(child is children[index] for index, child in rewritten.items())
    return code if unchanged else code.replace(co_consts=constants)


def has_sites(code: CodeType) -> bool:
    """Whether the code itself, leaving aside what is nested in it, would get a probe."""
    try:
        return bool(find_probes(code)[0])
    except Exception as error:  # bytecode from another tool
        debug.log_swallowed(error)
        return False


def instrument(code: CodeType, notes: list[str], copies: Copies | None = None) -> CodeType:
    """Returns the code with its probes. Whatever is left without any is explained in `notes`.

    Calls that share `copies` make one copy of each code object, wherever it is nested.
    """
    if library := readers.imported_reader(code):
        notes.append(bytecode_readers.note(code.co_filename, library))
        return code
    return _instrument(code, 0, notes, {} if copies is None else copies)


def restore(code: CodeType) -> CodeType:
    """Returns the code as it was compiled."""
    constants = _with_children(code, {index: restore(child) for index, child in _children(code).items()})
    if marker.is_marked(code):
        return splice.remove_probes(code, constants[:-1])
    return code.replace(co_consts=constants) if _children(code) else code


def opt_in(code: CodeType, notes: list[str]) -> CodeType:
    return _instrument(restore(code), marker.OPTED_IN, notes, {})


def opt_out(code: CodeType) -> CodeType:
    plain = restore(code)
    constants = _with_children(plain, {index: opt_out(child) for index, child in _children(plain).items()})
    return plain.replace(co_consts=(*constants, marker.pack(marker.OPTED_OUT)))
