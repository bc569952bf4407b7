"""Packs aprof for another process, which may be unable to see or to read this installation."""

import json
import marshal
import os
import shlex
import struct
import sys
import zlib
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.metadata import distribution, distributions
from pathlib import Path
from types import CodeType
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ..bootstrap import arrival, delivered, shadowing
from ..runtime import core_folders
from . import obstacles

_PACKAGE = __name__.partition(".")[0]
_FINAL = 0xF0


class Version(NamedTuple):
    major: int
    minor: int
    micro: int
    #: The release level and its number, as in `sys.hexversion`.
    level: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


class Parcel(NamedTuple):
    contents: bytes
    #: What `delivered.receive` takes, with places in the contents.
    header: bytes


@cache
def first_text() -> bytes:
    """Returns the code that the new thread begins with."""
    return Path(arrival.__file__).read_bytes() + b"\narrive(mailbox)"


def core_for(version: Version) -> Path | None:
    name = f"_core.cpython-{version.major}{version.minor}-{os.uname().machine}-linux-*.so"
    return next((file for folder in core_folders(version.micro) for file in Path(folder).glob(name)), None)


def _loaded_part(library: bytes) -> bytes:
    """Drops what follows an ELF file's last segment, which is mostly debugging information."""
    table, number = struct.unpack_from("32xQ16xH", library)
    segments = struct.iter_unpack("8xQ16xQ16x", library[table : table + 56 * number])
    return library[: max(offset + size for offset, size in segments)]


def _modules_in(package: str, folder: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.iterdir()):
        if path.suffix == ".py":
            yield package if path.stem == "__init__" else f"{package}.{path.stem}", path
        elif (path / "__init__.py").exists() and path.name not in ("alias", "runtime"):
            yield from _modules_in(f"{package}.{path.name}", path)


def _modules() -> Iterator[tuple[str, Path]]:
    """Yields all of aprof, since the program may yet import it, and the one library that counting needs."""
    for package in (_PACKAGE, f"{_PACKAGE}.runtime"):
        yield from _modules_in(package, Path(str(sys.modules[package].__file__)).parent)
    if (spec := PathFinder.find_spec("bytecode", shadowing.library_path())) and spec.origin:
        yield from _modules_in(f"{_PACKAGE}.private.bytecode", Path(spec.origin).parent)


@cache
def for_python(version: Version) -> Parcel:
    """Without a core for that version, the parcel only has the process look for an aprof of its own."""
    own = Version(*sys.hexversion.to_bytes(4))
    is_compatible = version == own or (version[:2] == own[:2] and version.level == own.level == _FINAL)
    contents = bytearray()

    def place(data: bytes) -> tuple[int, int]:
        contents.extend(data)
        return (end := arrival.CONTENTS + len(contents)) - len(data), end

    def code_of(name: str, path: Path) -> CodeType | bytes | None:
        return SourceFileLoader(name, str(path)).get_code(name) if is_compatible else path.read_bytes()

    modules, core = {}, None
    if file := core_for(version):
        for name, path in _modules():
            modules[name] = str(path), *place(zlib.compress(marshal.dumps(code_of(name, path)), 1))
        status = file.stat()
        identity = status.st_ino, status.st_size, status.st_mtime_ns
        core = str(file), identity, *place(_loaded_part(file.read_bytes()))
    receiver = code_of(delivered.__name__, Path(delivered.__file__))
    return Parcel(bytes(contents), marshal.dumps((receiver, modules, core)))


def _requirement() -> str | None:
    """Returns what has pip install this aprof for another Python, or None if its source is not at hand.

    It is the name only if pip found it by name. Otherwise an index might give someone else's package.
    """
    # A checkout that is on the path has metadata too, which says nothing of where it was installed from.
    records = (installed.read_text("direct_url.json") for installed in distributions(name="aprof"))
    if not (origin := json.loads(next(filter(None, records), "{}"))):
        return f"aprof=={distribution('aprof').version}"
    if "vcs_info" in origin:
        return "{vcs}+{url}@{commit_id}".format(url=origin["url"], **origin["vcs_info"])
    parts = urlsplit(str(origin["url"]))
    if parts.path.endswith(".whl"):  # a wheel is for one Python
        return None
    if parts.scheme != "file":
        return parts.geturl()
    return path if os.path.exists(path := unquote(parts.path)) else None


def remedy(pid: int, version: Version, has_tried: bool) -> str:
    """Says how to get a core for the process: with a command that installs aprof apart, and runs again."""
    try:
        python = os.readlink(link := f"/proc/{pid}/exe")
        is_here = os.path.samefile(python, link) and "python" in os.path.basename(python)
    except OSError:
        is_here = False
    source = _requirement()
    install = "install", "-q", source or "SOURCE"
    legend = "" if source else f", where SOURCE is aprof's checkout, or its wheel for Python {version}"
    if has_tried and not is_here:  # so another Python of this machine would give a core like this one
        command = shlex.join(["python", "-m", "pip", *install])
        copying = " Copy aprof's source there first." if os.path.isabs(source or "") else ""
        return f"It needs no restart. In its own environment or container, run `{command}`{legend}.{copying}"
    folder = os.path.expanduser(f"~/.cache/aprof/python-{version}.{version.micro}")
    steps = (
        shlex.join([python if is_here else f"python{version}", "-m", "venv", folder]),
        shlex.join([f"{folder}/bin/pip", *install]),
        obstacles.same_command(pid, f"{folder}/bin/aprof"),
    )
    return f"It needs no restart. Run `{' && '.join(steps)}`{legend}"
