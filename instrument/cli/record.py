"""The commands that record a running process for a while: once, repeatedly, live, or on request."""

import contextlib
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

from ..analysis.view import View
from ..remote.process_tree import ProcessTree
from ..remote.recorder import RemoteRecorder
from ..remote.rotation import Template
from ..reports.output import STANDARD_STREAM, deliver
from ..reports.sections.live import LiveTable
from ..runtime.control.channel import Message
from ..runtime.counting.parameters import MAX_SECONDS
from ..runtime.platform.processes import Process
from ..runtime.profile import Profile
from ..runtime.system.errors import AprofError, ControlError, OptionError, warn
from . import options, remote
from .command import command
from .options import Values, duration, number, option
from .remote import pid_argument, show_progress

_DEFAULT_SECONDS = 30.0


class Stopping:
    """Lets Ctrl-C or SIGTERM end a wait, and not the fetching and saving of what was waited for."""

    def __init__(self) -> None:
        self.is_asked = self._is_waiting = False
        for signum in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(signum) != signal.SIG_IGN:
                signal.signal(signum, self._on_signal)

    def _on_signal(self, signum: int, frame: object) -> None:
        """The first signal interrupts only a wait. A later Ctrl-C interrupts whatever is under way."""
        interrupts = signum == signal.SIGINT if self.is_asked else self._is_waiting
        self.is_asked = True
        # `timeout` sends SIGTERM twice. Unlike a handler, ignoring it also holds while Python shuts down.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if interrupts:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def wait(self) -> Iterator[None]:
        """Lets a signal end the block. The block must check `is_asked`, for one that came before it."""
        with contextlib.suppress(KeyboardInterrupt):
            self._is_waiting = True
            try:
                yield
            finally:
                self._is_waiting = False


def _outcome(reply: Message) -> str:
    return "exited, and handed over its counts" if reply.get("is_exiting") else "answered with its profile"


def _recorded(
    values: Values, action: str, request: Message, stopping: Stopping, is_quiet: bool = False
) -> Profile:
    with contextlib.closing(RemoteRecorder(values["pid"], action, values["seconds"], request)) as recorder:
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
        # Names could clash if they had only whole seconds.
        path = template.path_at(time.time(), is_precise=every < 2) if template else None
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


@command(
    option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen; loopback by default."),
    number("--port", "6060 by default; 0 for any.", least=0, most=65535, default=6060),
    duration("--max-seconds", "The longest window; 120 by default.", default=120),
    number("--max-requests", "Requests at once; 4 by default.", least=1, most=12, default=4),
    *options.scope_options(),
    options.native_option(),
    options.stack_option(default="sampled"),
    options.flag("--imports", "Expand what imports allocated."),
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
        message = f"cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        raise ControlError(message) from None
    with server, Stopping().wait():
        show_progress(f"Serving process {root.pid} at {server.url}")
        server.timeout = 1
        while root.is_running:
            server.handle_request()
        show_progress(f"Process {root.pid} has ended.")
