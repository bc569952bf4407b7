"""Writes a tree whose `.pyc` files are instrumented, for stock Python to load with no hook."""

import json
import marshal
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import Path
from typing import NamedTuple

from ..runtime.system import builds
from ..runtime.system.errors import AprofError, OptionError
from ..runtime.system.files import replace_atomically
from . import rewrite
from .splice import open_probes

#: A hash-based pyc that Python checks against its source (PEP 552): file times do not matter, and
#: an edited source wins over stale bytecode.
_CHECKED_HASH = (0b11).to_bytes(4, "little")
_NOT_COPIED = ("__pycache__", ".git", ".hg", ".svn", builds.MANIFEST)
_OWN_PACKAGES = ("_aprof", "aprof", "instrument")


class BuildSettings(NamedTuple):
    sourceless: bool = False
    prepatched: bool = False
    #: Package names, or paths relative to the tree.
    exclude: tuple[str, ...] = ()


class Built(NamedTuple):
    source: str
    #: The hash of each file written, by its path in the tree.
    outputs: dict[str, str]
    error: str | None = None
    notes: tuple[str, ...] = ()


Progress = Callable[[int, int], None]


def _compiled_path(source: str, optimize: int, sourceless: bool) -> str:
    path = Path(source)
    if sourceless:
        return str(path.with_suffix(".pyc"))
    level = f".opt-{optimize}" if optimize else ""
    return str(path.parent / "__pycache__" / f"{path.stem}.{sys.implementation.cache_tag}{level}.pyc")


def _is_excluded(root: Path, source: str, settings: BuildSettings) -> bool:
    parts = Path(source).with_suffix("").parts
    for depth, part in enumerate(parts):  # the profiler itself, in a virtualenv
        if part in _OWN_PACKAGES and root.joinpath(*parts[:depth], "_aprof", "public.py").exists():
            return True
    dotted = f".{'.'.join(parts)}."
    return any(f".{name}." in dotted or Path(source).is_relative_to(name) for name in settings.exclude)


def _prepare_worker() -> None:
    # marshal records whether a string is interned. For the shared one-character strings that would
    # depend on what a worker happened to compile before.
    for text in ("", *map(chr, range(256))):
        sys.intern(text)
    warnings.simplefilter("ignore", SyntaxWarning)


def _build_file(root: Path, settings: BuildSettings, source: str) -> Built:
    outputs, notes = {}, list[str]()
    try:
        text = (root / source).read_bytes()
        for optimize in [sys.flags.optimize] if settings.sourceless else range(3):
            # The relative name keeps the bytes the same anywhere. Python fills in the real one on import.
            code = compile(text, source, "exec", dont_inherit=True, optimize=optimize)
            if not _is_excluded(root, source, settings):
                code = rewrite.instrument(code, notes)
            code = open_probes(code) if settings.prepatched else code
            header = MAGIC_NUMBER + _CHECKED_HASH + source_hash(text)
            # The round trip makes marshal's back-references independent of stray reference counts.
            data = header + marshal.dumps(marshal.loads(marshal.dumps(code)))
            target = _compiled_path(source, optimize, settings.sourceless)
            (root / target).parent.mkdir(exist_ok=True)
            replace_atomically(root / target, data, (root / source).stat().st_mode & 0o666 | 0o200)
            outputs[target] = source_hash(data).hex()
        if settings.sourceless:
            (root / source).unlink()
    except SyntaxError as error:
        return Built(source, outputs, f"line {error.lineno}: {error.msg}")
    except (OSError, ValueError, RecursionError, MemoryError) as error:
        return Built(source, outputs, str(error))
    return Built(source, outputs, notes=tuple(dict.fromkeys(notes)))


def _sources(root: Path) -> Iterator[str]:
    for directory, subdirectories, files in os.walk(root):
        subdirectories[:] = sorted(set(subdirectories) - set(_NOT_COPIED))
        for name in sorted(files):
            if name.endswith(".py") and os.path.isfile(path := os.path.join(directory, name)):
                yield os.path.relpath(path, root)


def _instrument_tree(root: Path, settings: BuildSettings, in_place: bool, progress: Progress) -> list[Built]:
    sources = list(_sources(root))
    if not sources:
        raise OptionError("there is no Python source to build. Give the directory that holds the program.")
    results = []
    workers = min(os.cpu_count() or 1, len(sources) // 8 + 1)  # a few files do not repay a worker's start
    with ProcessPoolExecutor(workers, initializer=_prepare_worker) as pool:
        for built in pool.map(partial(_build_file, root, settings), sources, chunksize=4):
            results.append(built)
            progress(len(results), len(sources))
    manifest = {
        "version": builds.VERSION,
        "interpreter": builds.INTERPRETER,
        "in_place": in_place,
        **settings._asdict(),
        "files": {built.source: built.outputs for built in results if not built.error},
        "failed": [built.source for built in results if built.error],
    }
    text = json.dumps(manifest, indent=1, sort_keys=True)
    replace_atomically(root / builds.MANIFEST, text.encode() + b"\n")
    return results


def build_in_place(tree: Path, settings: BuildSettings, progress: Progress) -> list[Built]:
    if settings.sourceless:
        remedy = "Build with -o instead."
        raise OptionError(f"--sourceless with --in-place would delete the only sources. {remedy}")
    try:
        return _instrument_tree(tree, settings, True, progress)
    except OSError as error:
        raise AprofError(f"cannot write in {tree}: {error.strerror}. Build with -o instead.") from error


def _check_destination(source: Path, output: Path) -> None:
    if source.is_relative_to(output):
        raise OptionError(f"{output} holds the sources. Choose another directory, or use --in-place.")
    manifest = builds.read_manifest(str(output))
    is_ours = manifest is not None and not manifest.get("in_place")
    if output.exists() and not is_ours and (not output.is_dir() or any(output.iterdir())):
        remedy = "Remove it, or choose another directory."
        raise OptionError(f"{output} exists and `aprof build` did not make it. {remedy}")


def build_copy(source: Path, output: Path, settings: BuildSettings, progress: Progress) -> list[Built]:
    """Builds a copy of `source` at `output`. An earlier build there is replaced once the new one is whole."""
    source, output = source.resolve(), output.resolve()
    try:
        _check_destination(source, output)
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".aprof-", dir=output.parent) as staging:
            tree = Path(staging, "new")

            def left_out(directory: str, names: list[str]) -> list[str]:
                own = (name for name in names if Path(directory, name) in (output, tree.parent))
                return [*_NOT_COPIED, *own]

            if source.is_dir():  # links are followed, since their targets may not be deployed
                shutil.copytree(source, tree, ignore=left_out, ignore_dangling_symlinks=True)
            else:
                tree.mkdir()
                shutil.copy2(source, tree)
            for directory, _, _ in os.walk(tree):  # a read-only source tree still needs its __pycache__
                os.chmod(directory, os.stat(directory).st_mode | 0o700)
            results = _instrument_tree(tree, settings, False, progress)
            if output.exists():
                output.rename(Path(staging, "old"))
            tree.rename(output)
            return results
    except OSError as error:
        raise AprofError(f"cannot build {output}: {error}. Check the paths and their permissions.") from error


def check(tree: Path) -> list[str]:
    """Returns what keeps a tree from being instrumented, current and for this interpreter."""
    manifest = builds.read_manifest(str(tree))
    if manifest is None or not isinstance(manifest.get("files"), dict):
        return [f"it is not instrumented: it has no readable {builds.MANIFEST}"]
    if problem := builds.mismatch(manifest):
        return [f"it {problem}"]
    present = set(_sources(tree))
    failed = set(manifest.get("failed", ()))
    problems = [f"{source} did not compile" for source in sorted(failed)]
    added = present - manifest["files"].keys() - failed
    problems += (f"{source} was added after the build" for source in sorted(added))
    for source, outputs in manifest["files"].items():
        for target, expected in outputs.items():
            data = (tree / target).read_bytes() if (tree / target).is_file() else b""
            if source not in present and not manifest.get("sourceless"):
                problems.append(f"{source} was removed after the build")
            elif source_hash(data).hex() != expected:
                problems.append(f"{target} is missing, or is not the file that was built")
            elif source in present and data[8:16] != source_hash((tree / source).read_bytes()):
                problems.append(f"{source} has changed since the build")
    return list(dict.fromkeys(problems))
