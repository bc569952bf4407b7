"""The memory in another process through which the client and the thread that it started there talk."""

import struct
from collections.abc import Iterator

from ..bootstrap import arrival
from ..runtime._core import read_attach_stub
from .memory import Memory

_code, _names = read_attach_stub()
#: The machine code, in whole words. It is empty on a processor for which there is none.
STUB = _code + bytes(-len(_code) % 8)
FIELDS = _names.split()
#: Only the pages that are written take memory. An odd size lets a later client find it among the mappings.
SIZE = (16 << 20) + 0x7000
MAGIC = int.from_bytes(b"aprof-1\0", "little")
NOT_RUNNING = 2**32 - 1


def request(values: dict[str, int], text: bytes) -> bytes:
    """Returns what the stub is given. A field without a value is 0."""
    size = 8 * len(FIELDS) + len(text) + 1
    constants = {"globals_format": b"{sN}", "globals_key": b"mailbox"}
    values = values | {"magic": MAGIC, "mailbox_size": SIZE, "request_size": size}
    values |= {name: int.from_bytes(constant, "little") for name, constant in constants.items()}
    return struct.pack(f"{len(FIELDS)}Q", *(values.get(name, 0) for name in FIELDS)) + text + b"\0"


class Mailbox:
    """Each method raises OSError until the stub has made it, and once the process has ended or exec'd."""

    def __init__(self, memory: Memory, address: int) -> None:
        self._memory, self.address = memory, address

    @classmethod
    def all_in(cls, memory: Memory) -> Iterator["Mailbox"]:
        """Yields the process's own, which leaves out those that it inherited."""
        for one in memory.mappings():
            if one.end - one.start == SIZE and not one.path and one.permissions == "rw-p":
                found = cls(memory, one.start)
                if found["magic"] == MAGIC and found["owner"] == memory.pid:
                    yield found

    def __getitem__(self, field: str) -> int:
        return self._memory.unpack("Q", self.address + 8 * FIELDS.index(field))[0]

    @property
    def is_over(self) -> bool:
        """Whether the thread has ended, and what it began has too."""
        return self["state"] == arrival.ENDED and not self["owes_reply"]

    def deliver(self, contents: bytes, header: bytes) -> None:
        """Writes a parcel, and last the word that tells the thread where its header is."""
        self._memory.write(self.address + arrival.CONTENTS, contents + header)
        where = struct.pack("Q", arrival.CONTENTS + len(contents))
        self._memory.write(self.address + 8 * FIELDS.index("parcel"), where)

    def reply(self) -> str:
        data = self._memory.read(self.address + arrival.REPLY, arrival.CONTENTS - arrival.REPLY)
        return data.partition(b"\0")[0].decode(errors="replace")
