"""Which files the kernel can run, and which one a process is running."""

import contextlib
import os
import re
from collections.abc import Iterable

#: What `os.system` runs.
SHELL = "/bin/sh"
#: The kernel reads this much of a file to tell its format: BINPRM_BUF_SIZE.
_HEADER_BYTES = 256


def first_executable(paths: Iterable[str]) -> str | None:
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def path_of_descriptor(number: int) -> str:
    return os.path.realpath(f"/proc/self/fd/{number}")


def has_runnable_format(path: str) -> bool:
    """Returns False if exec is bound to fail, because the kernel has no way to run this executable file."""
    try:
        with open(path, "rb") as stream:
            header = stream.readline(_HEADER_BYTES)
    except OSError:  # a program need not be readable
        return True
    if header.startswith(b"#!"):
        interpreter = re.findall(rb"[^ \t\n\0]+", header[2:])[:1]
        return bool(first_executable(map(os.fsdecode, interpreter)))
    with contextlib.suppress(OSError):
        if set(os.listdir("/proc/sys/fs/binfmt_misc")) - {"register", "status"}:  # formats that were added
            return True
    return header.startswith(b"\x7fELF")


def command_line_of(pid: int) -> tuple[str, tuple[str, ...]]:
    """Returns the file that a process is running, and its arguments. Raises OSError."""
    with open(f"/proc/{pid}/cmdline", "rb") as stream:
        return os.readlink(f"/proc/{pid}/exe"), tuple(os.fsdecode(stream.read()).rstrip("\0").split("\0"))
