"""How the profile of a run that has not finished names the directory that has its latest counts."""

import os
from typing import NamedTuple

#: The pointer comes first in the JSON, so it is within this many bytes, before and after compression.
POINTER_BYTES = 1 << 15


class Pointer(NamedTuple):
    #: Relative to the profile's own directory, or absolute.
    directory: str
    #: When the run began. A source file that is newer may not be the one that ran.
    launched_ns: int
    #: False after --no-source.
    with_source: bool

    def seen_from(self, file: str) -> str:
        return os.path.join(os.path.dirname(os.path.realpath(file)), self.directory)
