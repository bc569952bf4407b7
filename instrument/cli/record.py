"""The commands that record a running process for a while: once, repeatedly, or live."""

import contextlib
import sys
import time
from typing import Any

from ..remote.process_tree import ProcessTree
from ..remote.recorder import RemoteRecorder
from ..remote.rotation import Template
from ..reports.output import STANDARD_STREAM, deliver
from ..reports.sections.live import LiveTable
from ..runtime.control.channel import Message
from ..runtime.counting.parameters import MAX_SECONDS
from ..runtime.platform.processes import Process
from ..runtime.profile import Profile
from ..runtime.system.errors import AprofError, OptionError, warn
from . import options, remote
from .command import command
from .options import Values, duration, number
from .remote import pid_argument, show_progress
from .stopping import Stopping

_DEFAULT_SECONDS = 30.0
_BAR_SECONDS = 0.1


def _outcome(reply: Message) -> str:
    return "exited, and handed over its counts" if reply.get("is_exiting") else "answered with its profile"


def _follow_with_bar(recorder: RemoteRecorder, seconds: float) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    console, began = Console(stderr=True), time.monotonic()
    columns = BarColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=seconds)
        while recorder.follow(_BAR_SECONDS):
            bar.update(task, completed=time.monotonic() - began, refresh=True)


def recorded(
    values: Values,
    action: str,
    request: Message,
    stopping: Stopping,
    is_quiet: bool = False,
    has_bar: bool = False,
) -> Profile:
    with contextlib.closing(RemoteRecorder(values["pid"], action, values["seconds"], request)) as recorder:
        count = recorder.begin()
        if not is_quiet:
            processes = "1 process" if count == 1 else f"{count} processes"
            show_progress(f"Recording {processes} for {values['seconds']:g} s; Ctrl-C ends early.")
        with stopping.wait():
            if not stopping.is_asked:
                _follow_with_bar(recorder, values["seconds"]) if has_bar else recorder.follow()
        profile = recorder.finish()
    if not (is_quiet or has_bar):
        show_progress("\n".join(recorder.tree.describe(_outcome)))
    notes = remote.unmatched_notes(options.scope_of(values), recorder.tree.unmatched)
    for note in notes:
        warn(note.text)
    return profile.with_notes((*profile.notes, *notes))


def record_for(values: Values, action: str, **request: object) -> None:
    output = values["output"] and Template(values["output"], values["pid"]).path_at(time.time())
    options.check_output({**values, "output": output})
    deliver(recorded(values, action, request, Stopping()), options.view_of(values), output, sys.stdout)


def _record_repeatedly(values: Values, request: Message) -> None:
    """Records until Ctrl-C or the process ends. A window that fails is reported, and the next is tried."""
    view, every, output = options.view_of(values), values["every"], values["output"]
    template = Template.repeating(output, values["pid"]) if output not in (None, STANDARD_STREAM) else None
    if not template and (values["keep"] or view.format in ("pprof", "html") or (output and not view.format)):
        raise OptionError(
            "--every makes one file for each window. Name them, as in -o 'profiles/{time}.aprof'."
        )
    options.check_output({**values, "output": template and template.path_at(time.time())})
    root = Process.of(values["pid"])
    ProcessTree(root.pid).attach().tell("status")
    stopping = Stopping()
    show_progress(f"Recording for {values['seconds']:g} s in every {every:g} s, until Ctrl-C.")
    for _ in stopping.rounds(every, root):
        # Names could clash if they had only whole seconds.
        path = template.path_at(time.time(), is_precise=every < 2) if template else None
        try:
            deliver(recorded(values, "record", request, stopping, is_quiet=True), view, path, sys.stdout)
        except AprofError as error:
            if root.is_running:
                warn(f"{error} The next window is tried all the same.")
        else:
            if template and path:
                template.remove_all_but(values["keep"], path)
                show_progress(f"Wrote {path}")
    if not root.is_running:
        show_progress(f"Process {root.pid} has ended.")


@command(
    duration("--seconds", f"How long to record for; {_DEFAULT_SECONDS:g} by default."),
    duration("--every", "Start a recording this often, until Ctrl-C."),
    number("--keep", "With --every, keep the newest N files.", least=1),
    options.output_option("Write to FILE, whose name may hold {host}, {pid} and {time}, or to stdout for -."),
    *options.scope_options(),
    *options.recording_options(),
    *options.view_options(),
)
@pid_argument
def record(**values: Any) -> None:
    """Count for a while in a process and its workers, and fetch one profile."""
    every = values["every"]
    values["seconds"] = seconds = values["seconds"] or min(_DEFAULT_SECONDS, every or MAX_SECONDS)
    if values["keep"] and not every:
        raise OptionError("--keep limits the files that --every makes. Add --every SECONDS.")
    if every and every < seconds:
        raise OptionError(f"windows of {seconds:g} s do not fit --every {every:g}. Lower --seconds.")
    request = {"holders": values["holders"], "leaks": values["leaks"], **remote.counting_request(values)}
    request["measure"] = options.view_of(values).measure
    if every:
        _record_repeatedly(values, {**request, "private": True})
    else:
        record_for(values, "record", **request)


@command(
    duration("--interval", "Seconds between updates.", default=1),
    duration("--seconds", "Stop after this long.", default=MAX_SECONDS),
    *options.scope_options(),
    options.native_option(),
    *options.selection_options(),
)
@pid_argument
def top(interval: float, seconds: float, **values: Any) -> None:
    """Show a live table of what a process allocates, until Ctrl-C."""
    table = LiveTable(options.view_of(values, "top"), sys.stdout, in_place=True)
    run = RemoteRecorder(values["pid"], "record", seconds, remote.counting_request(values))
    with contextlib.closing(run), contextlib.suppress(KeyboardInterrupt):
        run.begin()
        while run.follow(interval, takes_readings=False):
            table.update(run.so_far())
        table.update(run.finish())
