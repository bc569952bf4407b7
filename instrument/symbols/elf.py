"""Finds functions in the symbol tables of an ELF file, or of its installed debug file."""

import os
import struct
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

DEBUG_DIRECTORY = "/usr/lib/debug"
#: An Elf64_Sym's name, type with binding, address and size. pyelftools would take a minute to parse the
#: half million symbols of a library such as PyTorch's.
_SYMBOL = struct.Struct("=IB3xQQ")
_FUNCTION, _LOCAL = 2, 0


def _sections(elf: Any, kind: str) -> Iterator[Any]:
    """Yields the sections of one type. `iter_sections` would also parse the others, such as hash tables."""
    for index in range(elf.num_sections()):
        try:
            section = elf.get_section(index, [kind])
        except ELFError:  # it has another type
            continue
        yield section


def _build_id(elf: Any) -> str:
    notes = (note for section in _sections(elf, "SHT_NOTE") for note in section.iter_notes())
    return next(
        (note["n_desc"][: 2 * note["n_descsz"]] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"), ""
    )


def _debug_files(elf: Any, path: str) -> Iterator[str]:
    """Yields where the debug file that a library names may be, as GDB's manual lists them."""
    if link := next((one for one in _sections(elf, "SHT_PROGBITS") if one.name == ".gnu_debuglink"), None):
        name, folder = os.fsdecode(link.data().partition(b"\0")[0]), os.path.dirname(os.path.realpath(path))
        yield from (f"{place}/{name}" for place in (folder, f"{folder}/.debug", DEBUG_DIRECTORY + folder))


def _functions_in(table: Any, offsets: Sequence[int]) -> dict[int, str]:
    """Returns the symbol whose extent has each offset. Of several, an exported one is the best known."""
    found: dict[int, int] = {}
    bounds = [*offsets, 1 << 65]
    for name, info, start, size in _SYMBOL.iter_unpack(table.data()):
        at = bisect_left(bounds, start)
        while bounds[at] < start + size and info & 0xF == _FUNCTION:
            if bounds[at] not in found or info >> 4 != _LOCAL:
                found[bounds[at]] = name
            at += 1
    return {offset: table.stringtable.get_string(name) for offset, name in found.items()}


def symbols_at(path: str, build_id: str, offsets: Sequence[int]) -> dict[int, str] | None:
    """Returns the symbols of those of the sorted offsets that have one, or None if no file has that build."""
    found: dict[int, str] | None = None
    candidates = [path, f"{DEBUG_DIRECTORY}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"]
    for candidate in candidates:
        if not os.path.isfile(candidate):
            continue
        try:
            with open(candidate, "rb") as file:
                elf: Any = ELFFile(file)
                if _build_id(elf) != build_id:
                    continue
                full = list(_sections(elf, "SHT_SYMTAB"))
                for table in full or _sections(elf, "SHT_DYNSYM"):
                    found = _functions_in(table, offsets) | (found or {})
                if full:
                    break
                candidates += _debug_files(elf, path) if candidate is path else ()
        except (OSError, ELFError, struct.error):
            continue
    return found
