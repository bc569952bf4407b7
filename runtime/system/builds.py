"""Recognizes pre-instrumented trees at run time, by the manifest at their root."""

import json
import os
import sys
from collections.abc import Iterator
from importlib.util import MAGIC_NUMBER
from typing import Any

from . import debug

MANIFEST = ".aprof-build.json"
VERSION = 1
INTERPRETER = f"{sys.implementation.cache_tag} ({MAGIC_NUMBER.hex()})"


def read_manifest(root: str) -> dict[str, Any] | None:
    try:
        with open(os.path.join(root, MANIFEST), "rb") as stream:
            manifest = json.load(stream)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError) as error:
        debug.log_swallowed(error)
        return None
    return manifest if isinstance(manifest, dict) and isinstance(manifest.get("version"), int) else None


def mismatch(manifest: dict[str, Any]) -> str | None:
    """Returns why this interpreter cannot use a build's probes, if it cannot."""
    if manifest["version"] > VERSION:
        return "was built by a newer aprof"
    if manifest.get("interpreter") != INTERPRETER:
        return f"was built for {manifest.get('interpreter')}, and this is {INTERPRETER}"
    return None


def _ancestors(directory: str) -> Iterator[str]:
    while directory != os.path.dirname(directory):
        yield directory
        directory = os.path.dirname(directory)


def builds_on_path() -> dict[str, dict[str, Any]]:
    """The manifests of the trees that modules can be imported from, by root."""
    entries = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
    candidates = {directory for entry in entries for directory in _ancestors(entry)}
    for module in list(sys.modules.values()):  # a tree may be one package, below its path entry
        names = getattr(module, "__dict__", {}) if type(module) is type(sys) else {}
        if "." not in str(names.get("__name__")) and "__path__" in names and names.get("__file__"):
            candidates.add(os.path.dirname(str(names["__file__"])))
    return {root: manifest for root in sorted(candidates) if (manifest := read_manifest(root))}
