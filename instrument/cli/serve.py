"""The command that answers pprof's URLs for a running process."""

from typing import Any

from ..analysis.view import View
from ..remote.pprof_server import PprofServer, ServeOptions
from ..remote.process_tree import ProcessTree
from ..runtime.platform.processes import Process
from ..runtime.system.errors import ControlError
from . import options, remote
from .command import command
from .options import duration, number, option
from .remote import pid_argument, show_progress
from .stopping import Stopping


@command(
    option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen; loopback by default."),
    number("--port", "6060 by default; 0 for any.", least=0, most=65535, default=6060),
    duration("--max-seconds", "The longest window; 120 by default.", default=120),
    number("--max-requests", "Requests at once; 12 by default.", least=1, most=12, default=12),
    *options.scope_options(),
    options.native_option(),
    options.stack_option(default="sampled"),
    options.flag("--imports", "Expand what imports allocated."),
)
@pid_argument
def serve(host: str, port: int, **values: Any) -> None:
    """Answer Go's /debug/pprof URLs for a process and its workers, for Alloy or Parca, until Ctrl-C."""
    root = Process.of(values["pid"])
    ProcessTree(root.pid).attach().tell("status")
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
