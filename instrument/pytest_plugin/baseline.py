"""The baseline file: JSON with one line for each test. docs/formats.md describes it."""

import json
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..runtime.storage.layout import MALFORMED
from ..runtime.system.errors import OptionError
from ..runtime.system.files import write_output
from .entries import Entry, Version1Entry, entry_from

VERSION = 2
Document = dict[str, Any]
Tests = dict[str, Entry | Version1Entry]


def _whole_number(value: object) -> int:
    if type(value) is not int:
        raise TypeError("counts and bytes must be whole numbers")
    return value


def _from_version_1(tests: Document) -> Tests:
    def entry(sites: Document) -> Version1Entry:
        count, size = (
            sum(_whole_number(site[name]) for site in sites.values()) for name in ("count", "bytes")
        )
        return Version1Entry(count, size, sites)

    return {test: entry(sites) for test, sites in tests.items()}


def _from_version_2(files: Document) -> Tests:
    tests: Tests = {}
    for file, entries in files.items():
        for name, document in entries.items():
            try:
                tests[f"{file}::{name}" if name else file] = entry_from(document)
            except MALFORMED as error:
                raise ValueError(f"in {name or file}: {error}") from error
    return tests


def _nested(items: Mapping[str, str], depth: int) -> str:
    margin = " " * depth
    lines = (f"{margin} {_text(key)}: {items[key]}" for key in sorted(items))
    return "{\n" + ",\n".join(lines) + f"\n{margin}}}"


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _section_text(tests: Tests) -> str:
    files = defaultdict[str, dict[str, str]](dict)
    for test, entry in tests.items():
        file, _, name = test.partition("::")
        files[file][name] = _text(entry.to_text())
    return _nested({file: _nested(entries, 2) for file, entries in files.items()}, 1)


class Baseline:
    """Counts differ between Python versions, so the file has a section for each."""

    def __init__(self, path: Path, may_be_missing: bool, has_noise: bool) -> None:
        self.path = path
        self._sections = self._read() if path.exists() or not may_be_missing else {}
        self.section = "{}.{}".format(*sys.version_info) + " with noise" * has_noise
        self.tests = self._sections.setdefault(self.section, {})

    def _read(self) -> dict[str, Tests]:
        try:
            document = json.loads(self.path.read_bytes())  # bytes, so that a BOM or UTF-16 is recognized
            if document["version"] > VERSION:
                raise OptionError(f"{self.path} is from a newer aprof. Upgrade aprof.")
            read = _from_version_1 if document["version"] == 1 else _from_version_2
            return {name: read(section) for name, section in document["python"].items()}
        except OptionError:
            raise
        except OSError as error:
            raise OptionError(
                f"cannot read {self.path}: {error.strerror}. Create it with --aprof-update."
            ) from error
        except MALFORMED as error:
            raise OptionError(
                f"{self.path} is not a valid baseline ({error}). "
                "Restore it, or delete it and use --aprof-update."
            ) from error

    def update(self, measured: Mapping[str, Entry]) -> None:
        """A test that was once seen to vary stays marked, since it need not show that at each update."""
        for test, entry in measured.items():
            known = self.tests.get(test)
            if isinstance(known, Entry) and known.varies:
                entry = Entry(known.figures and entry.figures, do_bytes_vary=True)
            elif isinstance(known, Entry) and entry.is_like(known):  # so that the line stays out of the diff
                continue
            self.tests[test] = entry
        sections = _nested({name: _section_text(tests) for name, tests in self._sections.items() if tests}, 0)
        text = f'{{"version": {VERSION}, "python": {sections}}}\n'
        write_output(self.path, text.encode(errors="backslashreplace"))
