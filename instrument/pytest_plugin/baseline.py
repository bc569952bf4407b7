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
from .baseline_lines import BaselineLine, Version1Line, parse_line

VERSION = 2
Document = dict[str, Any]
Tests = dict[str, BaselineLine | Version1Line]


def _sum(sites: Document, figure: str) -> int:
    if any(type(site[figure]) is not int for site in sites.values()):
        raise TypeError("counts and bytes must be whole numbers")
    return sum(site[figure] for site in sites.values())


def _from_version_1(tests: Document) -> Tests:
    return {test: Version1Line(_sum(its, "count"), _sum(its, "bytes"), its) for test, its in tests.items()}


def _from_version_2(files: Document) -> Tests:
    tests: Tests = {}
    for file, lines in files.items():
        for name, document in lines.items():
            try:
                tests[f"{file}::{name}" if name else file] = parse_line(document)
            except MALFORMED as error:
                raise ValueError(f"in {name or file}: {error}") from error
    return tests


def _by_file(tests: Tests) -> Document:
    files = defaultdict[str, dict[str, str]](dict)
    for test, line in tests.items():
        file, _, name = test.partition("::")
        files[file][name] = line.to_text()
    return files


class Baseline:
    """Counts differ between Python versions, so the file has a section for each."""

    def __init__(self, path: Path, may_be_missing: bool, has_noise: bool) -> None:
        self.path = path
        self._sections = self._read() if path.exists() or not may_be_missing else {}
        self.section = "{}.{}".format(*sys.version_info) + (" with noise" if has_noise else "")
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
            message = f"cannot read {self.path}: {error.strerror}. Create it with --aprof-update."
            raise OptionError(message) from error
        except MALFORMED as error:
            remedy = "Restore it, or delete it and use --aprof-update."
            raise OptionError(f"{self.path} is not a valid baseline ({error}). {remedy}") from error

    def update(self, measured: Mapping[str, BaselineLine]) -> None:
        """Writes these lines. A test once seen to vary stays marked, since it need not vary each time."""
        for test, line in measured.items():
            known = self.tests.get(test)
            if isinstance(known, BaselineLine) and known.varies:
                line = BaselineLine(known.fingerprint and line.fingerprint, bytes_vary=True)
            elif isinstance(known, BaselineLine) and line.is_like(known):
                continue  # a few bytes are not worth a change to a committed file
            self.tests[test] = line
        sections = {name: _by_file(tests) for name, tests in self._sections.items() if tests}
        listed = json.dumps(sections, ensure_ascii=False, indent=1, sort_keys=True)
        text = f'{{"version": {VERSION}, "python": {listed}}}\n'  # the layout that users have committed
        write_output(self.path, text.encode(errors="backslashreplace"))
