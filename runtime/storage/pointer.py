"""How the profile of a run that has not finished names the directory that has its latest counts."""

import json
import os
import zlib
from typing import NamedTuple

from .layout import MALFORMED

_OPENING = '{"spool":'
#: The pointer comes first in the JSON, so it is within this many bytes, before and after compression.
POINTER_BYTES = 1 << 15


class Pointer(NamedTuple):
    #: Relative to the profile's own directory, or absolute.
    directory: str
    #: When the run began. A source file that is newer may not be the one that ran.
    launched_ns: int
    #: False after --no-source.
    with_source: bool

    @classmethod
    def in_packed(cls, packed: bytes) -> "Pointer | None":
        """Reads the pointer from the start of a file's compressed JSON, without inflating the rows."""
        try:
            text = zlib.decompressobj().decompress(packed, POINTER_BYTES).decode("ascii")
            if not text.startswith(_OPENING):
                return None
            found = json.JSONDecoder().raw_decode(text, len(_OPENING))[0]
            pointer = cls(*(found[key] for key in cls._fields))
            is_path = b"\0" not in os.fsencode(pointer.directory)
        except (*MALFORMED, zlib.error):
            return None
        return pointer if is_path and tuple(map(type, pointer)) == (str, int, bool) else None

    def seen_from(self, file: str) -> str:
        return os.path.join(os.path.dirname(os.path.realpath(file)), self.directory)
