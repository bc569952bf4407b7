"""The commands that record a running process for a while: once, repeatedly, live, or on request."""

import contextlib
import sys
import time
from typing import Any

import click

from ..analysis.view import View
from ..remote.process_tree import ProcessTree
from ..remote.recorder import Recorder
from ..remote.rotation import Template
from ..reports.output import STANDARD_STREAM, deliver
from ..reports.sections.live import LiveTable
from ..runtime.control.channel import Message
from ..runtime.counting.parameters import MAX_SECONDS
from ..runtime.platform.processes import Process
from ..runtime.profile import Profile
from ..runtime.system.errors import AprofError, ControlError, OptionError, warn
from . import options, remote
from .command import GroupedCommand
from .options import Values, option
from .remote import pid_argument, show_progress
from .stopping import Stopping

_DEFAULT_SECONDS = 30.0


def _outcome(reply: Message) -> str:
    return "exited, and handed over its counts" if reply.get("is_exiting") else "answered"


def _recorded(
    values: Values, action: str, request: Message, stopping: Stopping, is_quiet: bool = False
) -> Profile:
    with contextlib.closing(Recorder(values["pid"], action, values["seconds"], request)) as recorder:
        count = recorder.begin()
        if not is_quiet:
            processes = "1 process" if count == 1 else f"{count} processes"
            show_progress(f"Recording {processes} for {values['seconds']:g} s; Ctrl-C ends early.")
        with stopping.wait():
            if not stopping.is_asked:
                recorder.follow()
        profile = recorder.finish()
    if not is_quiet:
        show_progress("\n".join(recorder.tree.describe(_outcome)))
    notes = remote.unmatched_notes(options.scope_of(values), recorder.tree.unmatched)
    for note in notes:
        warn(note.text)
    return profile.with_notes((*profile.notes, *notes))


def record_for(values: Values, action: str, **request: object) -> None:
    output = values["output"] and Template(values["output"], values["pid"]).path_at(time.time())
    options.check_output({**values, "output": output})
    deliver(_recorded(values, action, request, Stopping()), options.view_of(values), output, sys.stdout)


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
    ProcessTree(root.pid).tell("status")
    stopping = Stopping()
    show_progress(f"Recording for {values['seconds']:g} s in every {every:g} s, until Ctrl-C.")
    due = time.monotonic()
    while not stopping.is_asked:
        path = (
            template.path_at(time.time(), is_precise=every < 2) if template else None
        )  # or names could clash
        try:
            deliver(_recorded(values, "record", request, stopping, is_quiet=True), view, path, sys.stdout)
        except AprofError as error:
            if root.is_running:
                warn(f"{error} The next window is tried all the same.")
        else:
            if template and path:
                template.remove_all_but(values["keep"], path)
                show_progress(f"Wrote {path}")
        due = max(due + every, time.monotonic())
        with stopping.wait():
            while not stopping.is_asked and root.is_running and (remaining := due - time.monotonic()) > 0:
                time.sleep(min(remaining, 1))
        if not root.is_running:
            show_progress(f"Process {root.pid} has ended.")
            return


@click.command(
    cls=GroupedCommand,
    params=[
        option(
            "--seconds",
            type=options.SECONDS,
            help=f"How long to record for; {_DEFAULT_SECONDS:g} by default.",
        ),
        option("--every", type=options.SECONDS, help="Start a recording this often, until Ctrl-C."),
        option(
            "--keep", type=click.IntRange(min=1), metavar="N", help="With --every, keep the newest N files."
        ),
        options.output_option(
            "Write to FILE, whose name may hold {host}, {pid} and {time}, or to stdout for -."
        ),
        *options.scope_options(),
        *options.recording_options(),
        *options.view_options(),
    ],
)
@pid_argument
def record(**values: Any) -> None:
    """Count for a while in a process and its workers, and fetch one profile."""
    every = values["every"]
    values["seconds"] = values["seconds"] or min(_DEFAULT_SECONDS, every or MAX_SECONDS)
    if values["keep"] and not every:
        raise OptionError("--keep limits the files that --every makes. Add --every SECONDS.")
    if every and every < values["seconds"]:
        raise OptionError(
            f"windows of {values['seconds']:g} s do not fit --every {every:g}. Lower --seconds."
        )
    request = {"holders": values["holders"], "leaks": values["leaks"], **remote.counting_request(values)}
    if every:
        _record_repeatedly(values, {**request, "private": True})
    else:
        record_for(values, "record", **request)


@click.command(
    cls=GroupedCommand,
    params=[
        option("--interval", type=options.SECONDS, default=1, help="Seconds between updates."),
        option("--seconds", type=options.SECONDS, default=MAX_SECONDS, help="Stop after this long."),
        *options.scope_options(),
        options.native_option(),
        *options.selection_options(),
    ],
)
@pid_argument
def top(interval: float, seconds: float, **values: Any) -> None:
    """Show a live table of what a process allocates, until Ctrl-C."""
    table = LiveTable(options.view_of(values, "top"), sys.stdout, in_place=True)
    run = Recorder(values["pid"], "record", seconds, remote.counting_request(values))
    with contextlib.closing(run), contextlib.suppress(KeyboardInterrupt):
        run.begin()
        while run.follow(interval, takes_readings=False):
            table.update(run.so_far())
        table.update(run.finish())


@click.command(
    cls=GroupedCommand,
    params=[
        option(
            "--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen; loopback by default."
        ),
        option(
            "--port",
            type=click.IntRange(0, 65535),
            default=6060,
            metavar="N",
            help="6060 by default; 0 for any.",
        ),
        option(
            "--max-seconds", type=options.SECONDS, default=120, help="The longest window; 120 by default."
        ),
        option(
            "--max-requests",
            type=click.IntRange(1, 12),
            default=4,
            metavar="N",
            help="Requests at once; 4 by default.",
        ),
        *options.scope_options(),
        options.native_option(),
        options.stack_option(default=16),
        options.flag("--imports", "Expand what imports allocated."),
    ],
)
@pid_argument
def serve(host: str, port: int, **values: Any) -> None:
    """Answer /debug/pprof/allocs and /debug/pprof/heap for a process and its workers, until Ctrl-C."""
    from ..remote.pprof_server import PprofServer, ServeOptions

    root = Process.of(values["pid"])
    ProcessTree(root.pid).tell("status")
    request = {**remote.counting_request(values), "private": True}
    view = View(format="pprof", imports=values["imports"], source=False)
    settings = ServeOptions(root.pid, request, view, values["max_seconds"], values["max_requests"])
    try:
        server = PprofServer(host, port, settings)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ControlError(
            f"cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        ) from None
    with server, Stopping().wait():
        show_progress(f"Serving process {root.pid} at {server.url}")
        server.timeout = 1
        while root.is_running:
            server.handle_request()
        show_progress(f"Process {root.pid} has ended.")
