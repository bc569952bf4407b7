"""Decides which source files of several profiles are the same file, wherever each was installed."""

import os
import re
from itertools import chain, count

from ..profile import Profile, Source
from ..profile.relocation import Relocation

#: Every script runs under these names, so they do not say which script it is.
_SCRIPTS = ("__main__", "__mp_main__")


def without_version(path: str) -> str:
    """Returns the real path of a file that a sum has in several versions."""
    return re.sub(r" \(version \d+\)$", "", path)


class SourceFiles:
    """Two files are the same if they have the same module, base name and text. A sum uses the first path."""

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        #: By module and base name: the path of each distinct file.
        self._paths: dict[tuple[str, str], tuple[str, ...]] = {}

    def copy(self) -> "SourceFiles":
        twin = SourceFiles()
        twin.sources, twin._paths = dict(self.sources), dict(self._paths)
        return twin

    def _is_same(self, known: str, module: str, file: str, source: Source | None) -> bool:
        if source and known in self.sources:
            return source.checksum == self.sources[known].checksum
        return known == file or module not in _SCRIPTS  # without the text, only the names can tell

    def _path_in_sum(self, module: str, file: str, source: Source | None, is_same_process: bool) -> str:
        name = module, os.path.basename(file)
        known = self._paths.get(name, ())
        # A file that was edited between two runs needs a second name, or one version would show the other's
        # lines. Within one process the loaded code has not changed, whatever happened to its file.
        versions = chain([file], (f"{file} (version {number})" for number in count(2)))
        same = (path for path in known if self._is_same(path, module, file, source))
        free = (p for p in versions if not source or self.sources.get(p, source).checksum == source.checksum)
        path = file if is_same_process else next(chain(same, free))
        if path not in known:
            self._paths[name] = (*known, path)
        if source:
            kept = self.sources.setdefault(path, source)
            if kept.checksum == source.checksum and not source.lines.keys() <= kept.lines.keys():
                self.sources[path] = Source(kept.checksum, {**kept.lines, **source.lines})
        return path

    def relocation(self, profile: Profile, is_same_process: bool = False) -> Relocation:
        """Returns what gives a profile the sum's paths. Using it also takes in the source for them."""

        def new_path(module: str, file: str) -> str | None:
            path = self._path_in_sum(module, file, profile.sources.get(file), is_same_process)
            return None if path == file else path

        return Relocation(new_path)
