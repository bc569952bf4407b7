"""Names the files of a recording that is repeated, and removes the oldest."""

import os
import re
import socket
import time

from ..runtime.system import debug
from ..runtime.system.errors import OptionError

FIELDS = ("host", "pid", "time")
_TIME = r"\d{8}T\d{6}(?:\.\d{3})?Z"


class Template:
    """A path that may hold {host}, {pid} and {time}. Any other braces are plain text."""

    def __init__(self, text: str, pid: int) -> None:
        if "{time}" in os.path.dirname(text):
            raise OptionError(f"{{time}} belongs in the file's name, not in its directory: {text}.")
        self._text = text
        self._host, self._pid = socket.gethostname().replace(os.sep, "_"), str(pid)

    @classmethod
    def repeating(cls, text: str, pid: int) -> "Template":
        """Returns a template that has {time}. If the text lacks it, it goes before the extension."""
        if unknown := [name for name in re.findall(r"\{(\w*)\}", text) if name not in FIELDS]:
            raise OptionError(f"-o knows {{host}}, {{pid}} and {{time}}, and not {{{unknown[0]}}}.")
        if text.endswith(os.sep) or os.path.isdir(text):
            raise OptionError(f"-o names a file, such as {os.path.join(text, '{host}-{time}.aprof')}.")
        directory, name = os.path.split(text)
        stem, extension = re.fullmatch(r"(?s)(.+?)((?:\.pb)?\.\w+|)", name).groups()  # type: ignore[union-attr]
        return cls(text if "{time}" in text else os.path.join(directory, f"{stem}-{{time}}{extension}"), pid)

    def _filled(self, text: str) -> str:
        return text.replace("{host}", self._host).replace("{pid}", self._pid)

    def path_at(self, seconds: float, is_precise: bool = False) -> str:
        """Returns the name for a moment. It is in UTC, so that names sort by time whatever the clocks do."""
        fraction = f".{int(seconds % 1 * 1000):03d}" if is_precise else ""
        stamp = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(seconds))}{fraction}Z"
        return self._filled(self._text.replace("{time}", stamp))

    def remove_all_but(self, count: int | None, newest: str) -> None:
        """Removes the oldest files that this template gives for this host and PID, also of earlier runs."""
        if count is None:
            return
        directory, name = os.path.split(self._filled(self._text))
        pattern = re.compile(f"({_TIME})".join(map(re.escape, name.split("{time}"))))
        with debug.swallow(OSError), os.scandir(directory or ".") as entries:
            found = [
                (match[1].rstrip("Z"), entry.path)
                for entry in entries
                if (match := pattern.fullmatch(entry.name))
                and entry.name != os.path.basename(newest)
                and entry.is_file(follow_symlinks=False)
            ]
            for _, path in sorted(found, reverse=True)[count - 1 :]:
                with debug.swallow(OSError):
                    os.unlink(path)
