"""The frames of C, C++ and Rust functions, which come first in a row's `callees`.

A frame's module is its library. Until it has been named, its `pc` is the function's offset, and its `opcode`
has the library's build ID and path.
"""

from itertools import takewhile
from typing import NamedTuple

from .rows import NATIVE_FILE, Place, Row
from .stacks import Stack

#: Stands for the outer frames of a deep stack.
FURTHER_FRAMES = Place("...", file=NATIVE_FILE)


class File(NamedTuple):
    path: str
    build_id: str


def unnamed_frame(library: str, file: File, offset: int) -> Place:
    return Place(
        f"{library}+{offset:#x}", library, NATIVE_FILE, pc=offset, opcode=f"{file.build_id} {file.path}"
    )


def is_unnamed(place: Place) -> bool:
    return place.file == NATIVE_FILE and place.pc is not None


def file_of(unnamed: Place) -> File:
    build_id, _, path = unnamed.opcode.partition(" ")
    return File(path, build_id)


def named_frame(unnamed: Place, name: str | None) -> Place:
    """Without a name, as in a stripped library, the function goes by its offset for good."""
    return Place(name or unnamed.function, unnamed.module, NATIVE_FILE)


def has_symbol(place: Place) -> bool:
    return bool(place.module) and not place.function.startswith(f"{place.module}+0x")


def native_frames(row: Row) -> Stack:
    """Returns the row's native stack, innermost first."""
    return tuple(takewhile(lambda place: place.file == NATIVE_FILE, row.callees))
