"""Another process's memory, and the ELF files that are loaded in it.

Symbols are read from memory, since the files may be in a container, or have been replaced by an upgrade.
"""

import contextlib
import os
import random
import struct
from collections.abc import Iterator
from functools import cached_property
from itertools import count, pairwise
from typing import NamedTuple

PAGE = 4096
_ELF64 = b"\x7fELF\x02"
_PT_LOAD, _PT_DYNAMIC, _PF_X = 1, 2, 1
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_GNU_HASH = 4, 5, 6, 0x6FFFFEF5
#: A damaged table must not keep a search going for ever.
_MAX_CHAIN = 1000


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int
    path: str


class _Segment(NamedTuple):
    type: int
    flags: int
    address: int
    size: int


def unused_address(mappings: list[Mapping], size: int) -> int:
    """Returns a random place in the largest gap, which the program is least likely to want."""
    low = (one for one in mappings if one.end < 2**47)
    start, end = max(((a.end, b.start) for a, b in pairwise(low)), key=lambda gap: gap[1] - gap[0])
    margin = (end - start - size) // 4
    return random.SystemRandom().randrange(start + margin + PAGE, end - size - margin) // PAGE * PAGE


class Memory:
    """It stays with the program that the process ran at first: after an exec, every access fails."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._descriptor = os.open(f"/proc/{pid}/mem", os.O_RDWR | os.O_CLOEXEC)

    def close(self) -> None:
        os.close(self._descriptor)

    def read(self, address: int, size: int) -> bytes:
        if not 0 <= address < 2**63 or len(data := os.pread(self._descriptor, size, address)) < size:
            raise OSError(f"{size} bytes at {address:#x} cannot be read")
        return data

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def write(self, address: int, data: bytes) -> None:
        if os.pwrite(self._descriptor, data, address) < len(data):
            raise OSError(f"{len(data)} bytes at {address:#x} cannot be written")

    def mappings(self) -> list[Mapping]:
        found = []
        with open(f"/proc/{self.pid}/maps", "rb") as lines:
            for line in lines:
                span, permissions, offset, _, _, *path = os.fsdecode(line).rstrip("\n").split(maxsplit=5)
                start, end = (int(number, 16) for number in span.split("-"))
                found.append(Mapping(start, end, permissions, int(offset, 16), "".join(path)))
        if len(found) < 2:
            raise ProcessLookupError(f"process {self.pid} is ending")
        return found

    def libraries(self) -> list["Library"]:
        """Returns the executable, and then the other files that have code in memory."""
        mappings, found = self.mappings(), []
        with_code = {one.path for one in mappings if "x" in one.permissions and one.path.startswith("/")}
        for one in mappings:
            if one.path in with_code and one.offset == 0:
                with contextlib.suppress(OSError):  # it is no ELF file, or has just been unloaded
                    library = Library(self, one)
                    code = (
                        other for other in mappings if "x" in other.permissions and other.path == one.path
                    )
                    if any(library.has_code_at(other.end - PAGE) for other in code):
                        found.append(library)
        executable = os.readlink(f"/proc/{self.pid}/exe")
        return sorted(found, key=lambda library: library.path != executable)


class Library:
    """An executable or a shared library, as it is loaded."""

    def __init__(self, memory: Memory, first: Mapping) -> None:
        self._memory, self._start, self.path = memory, first.start, first.path
        self.name = os.path.basename(first.path).removesuffix(" (deleted)")
        if memory.read(first.start, len(_ELF64)) != _ELF64:
            raise OSError(f"{first.path} is no 64-bit ELF file")
        table, number = memory.unpack("32xQ16xH", first.start)
        headers = struct.iter_unpack("II8xQ16xQ8x", memory.read(first.start + table, 56 * number))
        segments = list(map(_Segment._make, headers))
        lowest = min((one.address for one in segments if one.type == _PT_LOAD), default=0)
        self._bias = first.start - lowest // PAGE * PAGE
        self._segments = [one._replace(address=one.address + self._bias) for one in segments]
        self._code = [one for one in self._segments if one.type == _PT_LOAD and one.flags & _PF_X]

    def has_code_at(self, address: int) -> bool:
        return any(one.address // PAGE * PAGE <= address < one.address + one.size for one in self._code)

    def room_for_code(self, size: int) -> int | None:
        """Returns an address for so much code, in the unused rest of the last page of the library's own."""
        for one in self._code:
            end = one.address + one.size
            page_end = -(-end // PAGE) * PAGE
            if page_end - size >= end and not any(
                end <= other.address < page_end for other in self._segments
            ):
                return page_end - size
        return None

    @cached_property
    def _tables(self) -> dict[int, int]:
        dynamic = (one for one in self._segments if one.type == _PT_DYNAMIC)
        data = b"".join(self._memory.read(one.address, min(one.size, PAGE) // 16 * 16) for one in dynamic)
        # glibc adds the bias to these addresses as it loads a file, and musl does not.
        entries = struct.iter_unpack("QQ", data)
        return {tag: value if value >= self._start else value + self._bias for tag, value in entries}

    def symbol(self, name: str) -> int | None:
        """Returns the address of something that the library defines and exports."""
        wanted = name.encode()
        with contextlib.suppress(OSError, KeyError, ZeroDivisionError):
            indexes = self._gnu_chain(wanted) if _DT_GNU_HASH in self._tables else self._sysv_chain(wanted)
            for _, index in zip(range(_MAX_CHAIN), indexes, strict=False):
                text, section, value = self._memory.unpack("I2xHQ", self._tables[_DT_SYMTAB] + 24 * index)
                if (
                    section
                    and self._memory.read(self._tables[_DT_STRTAB] + text, len(name) + 1) == wanted + b"\0"
                ):
                    return self._bias + value
        return None

    def _gnu_chain(self, name: bytes) -> Iterator[int]:
        hashed = 5381
        for byte in name:
            hashed = (hashed * 33 + byte) % 2**32
        buckets, first, filter_words = self._memory.unpack("3I", table := self._tables[_DT_GNU_HASH])
        table += 16 + 8 * filter_words
        (start,) = self._memory.unpack("I", table + 4 * (hashed % buckets))
        for index in count(start) if start else ():
            yield index
            if self._memory.unpack("I", table + 4 * (buckets + index - first))[0] & 1:  # the chain's last
                return

    def _sysv_chain(self, name: bytes) -> Iterator[int]:
        hashed = 0
        for byte in name:
            hashed = (hashed << 4) + byte
            hashed = (hashed ^ (hashed >> 24 & 0xF0)) & 0x0FFFFFFF
        (buckets,) = self._memory.unpack("I", table := self._tables[_DT_HASH])
        (index,) = self._memory.unpack("I", table + 8 + 4 * (hashed % buckets))
        while index:
            yield index
            (index,) = self._memory.unpack("I", table + 8 + 4 * (buckets + index))
