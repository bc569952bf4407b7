"""Runs `perf record` on a Python program, and reads the result as a Profile."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from ..launch.target import Program
from ..runtime.counting import perf_control
from ..runtime.platform.perf import make_fifos
from ..runtime.profile import Code, Place, Profile, Row, sources
from ..runtime.system import cpython, debug
from ..runtime.system.errors import AprofError

_FRAME = re.compile(r"\s*[0-9a-f]+ (?P<symbol>.*) \((?P<library>[^()]*(?:\([^()]*\))?)\)$")
#: The interpreter's own functions, which lie between any two Python frames and so are left out.
_EVALUATOR = re.compile(
    r"_PyEval_|_Py_\w*_StackRef|py_trampoline_evaluator|_Py(Function|Object)_(Vector|Fast)?[cC]all|PyObject_Vectorcall"
)
#: The most frames that Linux records: the default of kernel.perf_event_max_stack.
_MAX_STACK = 127
_NO_TREE = (
    "This profile is flat, because perf could not walk the stack: this Python was built without frame "
    "pointers. For a call tree with Python names, use one built with -fno-omit-frame-pointer."
)


def _check_requirements() -> str:
    if sys.platform != "linux" or not cpython.HAS_PERF_TRAMPOLINE:
        raise AprofError(
            "perf sees Python functions only on Linux with Python 3.12 or later. Use `aprof sample` here."
        )
    if not (perf := shutil.which("perf")):
        raise AprofError(
            "perf is not installed. Install it (on Debian, `apt install linux-perf`), or use `aprof sample`."
        )
    return perf


def _failure(message: str) -> AprofError:
    if re.search("paranoid|[Pp]ermission|not permitted", message):
        return AprofError(
            "perf was denied permission. Run `sudo sysctl kernel.perf_event_paranoid=1`; "
            "in a container, also grant CAP_PERFMON."
        )
    return AprofError(f"perf failed: {' '.join(message.split()[:40])}. Check --event with `perf list`.")


@cache
def _definition_line(file: str, function: str) -> int:
    """Finds a function's line, which perf's symbols lack. It is 0 unless the file has one such name."""
    pattern = re.compile(rf"\s*(async\s+)?def\s+{re.escape(function.rpartition('.')[2])}\b")
    found = [number for number, line in enumerate(sources.read_lines(file) or (), 1) if pattern.match(line)]
    return found[0] if len(found) == 1 else int(function == "<module>")


@cache
def _place(symbol: str, library: str) -> Place:
    if not symbol.startswith("py::"):
        return Place(f"[{os.path.basename(library.strip('[]'))}]" if symbol == "[unknown]" else symbol)
    function, _, file = symbol.removeprefix("py::").partition(":")
    line = _definition_line(file, function)
    module = Path(file).parent.name if Path(file).stem == "__init__" else Path(file).stem
    return Place(function, module.strip("<>").removeprefix("frozen "), file, line, 0, line, None, line)


def _samples(lines: Iterable[str]) -> Iterator[tuple[int, tuple[Place, ...]]]:
    """Parses `perf script`, which prints a sample's period, then a line per frame, innermost first."""
    period, frames = 0, list[Place]()
    for line in (*lines, ""):
        if found := _FRAME.match(line.rstrip("\n")):
            frames.append(_place(found["symbol"], found["library"]))
            continue
        if frames:
            callers = (frame for frame in frames[1:] if frame.file or not _EVALUATOR.match(frame.function))
            yield period, (frames[0], *callers)
        period, frames = int(line) if line.strip().isdecimal() else 0, []


def to_profile(lines: Iterable[str], event: str, header: dict[str, Any]) -> Profile:
    periods, counts = Counter[tuple[Place, ...]](), Counter[tuple[Place, ...]]()
    for period, frames in _samples(lines):
        periods[frames] += period
        counts[frames] += 1
    # With frame pointers, most stacks pass through Python code and go on to its caller. Without them few
    # do, so a quarter tells the two apart.
    walked = sum(count for frames, count in counts.items() if any(frame.file for frame in frames[:-1]))
    has_tree = 4 * walked > counts.total()
    rows = []
    for frames, count in counts.items():
        stack = frames[1:] if has_tree else ()
        rows.append(Row(frames[0], kind="sample", stack=stack, samples=count, nanoseconds=periods[frames]))
    notes = [] if has_tree or not rows else [_NO_TREE]
    if not event.startswith(("cpu-clock", "task-clock")):
        notes.append(f"The weights are counts of {event}, shown in millions where the heading says ms.")
    if not rows:
        notes.append("perf took no samples. With --regions, the program must enter `with perf_region():`.")
    profile = Profile(tuple(rows), "samples", stack_depth=_MAX_STACK if has_tree else 1, **header)
    return profile.with_notes(map(Code.METHOD.note, notes)).with_sources()


def record(program: Program, event: str, frequency: int, regions: bool) -> tuple[Profile, int]:
    """Returns the profile and the program's exit status."""
    perf = _check_requirements()
    with tempfile.TemporaryDirectory(prefix="aprof-") as directory:
        data = os.path.join(directory, "perf.data")
        command = [perf, "record", "-e", event, "-F", str(frequency), "-g", "--no-buildid", "-o", data]
        trial = subprocess.run([*command, "--", "true"], capture_output=True, text=True, errors="replace")
        if trial.returncode:  # the real run's stderr is the program's, so perf's complaints are found here
            raise _failure(trial.stderr)
        environment = dict(os.environ)
        if regions:
            command += ["-D", "-1", "--control", make_fifos(directory)]
            environment[perf_control.VARIABLE] = directory
        debug.log(f"running {' '.join(command)}")
        started_ns, began = time.time_ns(), time.monotonic()
        command += ["-q", "--", sys.executable, "-X", "perf", *program.words]
        with subprocess.Popen(command, env=environment) as run:
            previous = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the program
            status = run.wait()
            signal.signal(signal.SIGINT, previous)
        header = {"started_ns": started_ns, "elapsed": time.monotonic() - began, "command": program.name}
        header |= {"python": sys.version.split()[0], "host": os.uname().nodename, "pid": os.getpid()}
        script = [perf, "script", "-i", data, "--no-inline", "-F", "period,ip,sym,dso"]
        printed = subprocess.run(script, capture_output=True, text=True, errors="replace")
        debug.log(f"perf script ended with status {printed.returncode}: {printed.stderr.strip()}")
        for perf_map in set(re.findall(r"/tmp/perf-\d+\.map", printed.stdout)):  # Python leaves these behind
            Path(perf_map).unlink(missing_ok=True)
        return to_profile(printed.stdout.splitlines(), event, header), status if status >= 0 else 128 - status
