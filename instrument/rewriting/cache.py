"""Instrumented code for a source file, from the disk cache when that is current.

An entry lies beside the ordinary `.pyc`, under a name that Python never loads. It starts with a hash
of all that the code depends on, and a checksum of the rest, so a stale or torn entry is just a miss.
"""

import contextlib
import marshal
import os
import sys
import zlib
from functools import cache
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash
from types import CodeType, ModuleType

from ..bootstrap import shadowing
from ..runtime.system import debug, marker
from ..runtime.system.files import replace_atomically
from . import bytecode_readers

#: Why some code has no probes, for the profile's notes.
notes: list[str] = []


@cache
def rewriter() -> ModuleType:
    """Imports the rewriter on first use, since `bytecode` loads slower than most programs' cached code."""
    from . import rewrite

    return rewrite


def with_probes(code: CodeType) -> CodeType:
    """Instruments code that has no source file, and so no entry in the cache."""
    return rewriter().instrument(code, notes)  # type: ignore[no-any-return]


def _bytecode_version() -> bytes:
    """Returns the text of the library's version file, from the copy that the profiler would import."""
    spec = PathFinder.find_spec("bytecode", shadowing.library_path())
    if spec and spec.origin:
        with debug.swallow(OSError), open(os.path.dirname(spec.origin) + "/version.py", "rb") as stream:
            return stream.read()
    return b""


@cache
def _rewriter_fingerprint() -> bytes:
    directory = os.path.dirname(__file__)
    files = [entry for entry in os.scandir(directory) if entry.is_file()] if os.path.isdir(directory) else []
    stamps = sorted((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns) for entry in files)
    return repr((stamps, marker.PREFIX, bytecode_readers.LIBRARIES, _bytecode_version())).encode()


def _key(source: bytes, path: str) -> bytes:
    settings = f"{path}\0{sys.flags.optimize}\0{'no_debug_ranges' in sys._xoptions}"
    return source_hash(source) + source_hash(MAGIC_NUMBER + _rewriter_fingerprint() + os.fsencode(settings))


def _checksum(payload: bytes | memoryview) -> bytes:
    return zlib.crc32(payload).to_bytes(4, "little")


def instrumented_code(source: bytes, path: str) -> CodeType:
    entry_path = cache_from_source(path).removesuffix(".pyc") + ".aprof-cache"
    key = _key(source, path)
    with contextlib.suppress(OSError), open(entry_path, "rb", buffering=0) as stream:
        entry = memoryview(stream.read())
        payload = entry[len(key) + 4 :]
        if entry[: len(key) + 4] == key + _checksum(payload):
            code, found_notes = marshal.loads(payload)
            notes.extend(found_notes)
            return code  # type: ignore[no-any-return]
    debug.log(f"adding probes to {path}, which is not in the cache")
    new_notes: list[str] = []
    # Not compile(): Python trims importlib from a SyntaxError's traceback only if it came from here.
    code = rewriter().instrument(SourceFileLoader("", path).source_to_code(source, path), new_notes)
    notes.extend(new_notes)
    if not sys.dont_write_bytecode:
        with debug.swallow(OSError):
            os.makedirs(os.path.dirname(entry_path), exist_ok=True)
            stored = marshal.dumps((code, new_notes))
            mode = os.stat(path).st_mode & 0o666 | 0o200
            replace_atomically(entry_path, key + _checksum(stored) + stored, mode)
    return code  # type: ignore[no-any-return]
