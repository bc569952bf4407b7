"""Tells the processes of a sum apart, from its parts."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from .merging import added_up
from .parts import parts_of
from .profile import Profile


class Share(NamedTuple):
    """All that one process added, in however many windows."""

    name: str
    #: Its `elapsed` is the sum over the windows. It has several `processes` if they cannot be told apart.
    profile: Profile
    #: Bytes, at the end of its last window. 0 if that is not known.
    resident: int


def _share(name: str, windows: list[Profile]) -> Share:
    last = max(windows, key=lambda window: window.started_ns)
    resident = last.memory[0].end.resident if len(last.memory) == 1 == last.processes else 0
    if len(windows) == 1:
        return Share(name, last, resident)
    elapsed = sum(window.elapsed for window in windows)
    return Share(name, replace(added_up(windows), elapsed=elapsed, processes=1, pid=last.pid), resident)


def shares(profile: Profile) -> list[Share]:
    parts = parts_of(profile)
    names_hosts = len({part.host for part in parts if part.host}) > 1
    windows: defaultdict[tuple[str, str], list[Profile]] = defaultdict(list)
    for number, part in enumerate(parts, 1):
        if part.processes > 1:
            windows[f"{part.processes:,} processes together", str(number)].append(part)
        elif not part.pid:
            windows[f"profile {number}", ""].append(part)
        elif part.started_ns or part.rows:  # or else it never counted
            windows[f"process {part.pid}" + f" on {part.host}" * names_hosts, part.command].append(part)
    return [_share(name, its_windows) for (name, _), its_windows in windows.items()]
