"""Answers Go's /debug/pprof URLs for a process and its workers, from a process of its own."""

import contextlib
import ipaddress
import socket
import threading
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from ..analysis.selection import select
from ..analysis.view import View
from ..reports.exports import fitted, pprof
from ..reports.formatting import printable
from ..runtime.control.channel import Message
from ..runtime.counting import parameters
from ..runtime.profile import Code, Profile
from ..runtime.profile.kinds import Quantity
from ..runtime.system.errors import AprofError, ControlError, OptionError, warn
from .process_tree import ProcessTree
from .recorder import RemoteRecorder
from .running_total import RunningTotal
from .shared_sampler import SharedSampler

_INDEX = """\
/debug/pprof/allocs?seconds=N   what is allocated in the next N seconds
/debug/pprof/allocs             a running total: exact after `aprof start`, and otherwise estimated
/debug/pprof/heap               what is in the heap now, by what holds it
/debug/pprof/profile?seconds=N  processor time in the next N seconds
/debug/pprof/goroutine          each thread's stack now
/debug/pprof/block, mutex       nothing, for scrapers that ask by default
"""
#: Each connection has a thread, so beyond the requests under way only this many may be open.
_MAX_CONNECTIONS = 32
_DEFAULT_CPU_SECONDS = 30.0  # as in Go
_NO_WAITS = Code.METHOD.note(
    "aprof does not measure waits, so this is empty, as it is in a Go program that has not enabled it. "
    "/debug/pprof/goroutine shows where threads are."
)


class ServeOptions(NamedTuple):
    pid: int
    #: What each window records.
    request: Message
    view: View
    max_seconds: float
    max_requests: int


class _Refusal(Exception):
    """Its arguments are the status and the text of the reply."""


class _Shared:
    """Runs a function for one request at a time. Those that come meanwhile get the same reply."""

    def __init__(self, answer: Callable[[], bytes]) -> None:
        self._answer = answer
        self._lock = threading.Lock()
        self._reply, self._replied_at = b"", 0.0

    def __call__(self) -> bytes:
        asked_at = time.monotonic()
        with self._lock:
            if self._replied_at <= asked_at:
                self._reply, self._replied_at = self._answer(), time.monotonic()
            return self._reply


def _rendered(profile: Profile, view: View, types: Sequence[Quantity] = ()) -> bytes:
    for note in profile.notes:
        if note.is_incomplete:
            warn(note.text)
    return pprof.render(fitted(select(profile.without_sources(), view), view), view, types)


class _Profiles:
    """Has a method for each URL, which takes its `seconds` and returns its body."""

    def __init__(self, settings: ServeOptions) -> None:
        self._settings, self._view = settings, settings.view
        self._sampler = SharedSampler(settings.pid)
        self._total = RunningTotal(settings.pid, self._record, settings.view.imports)
        self._shared_total, self._shared_walk = _Shared(self._read_total), _Shared(self._walk)

    def _record(self, seconds: float) -> Profile:
        recorder = RemoteRecorder(self._settings.pid, "record", seconds, self._settings.request)
        with contextlib.closing(recorder):
            recorder.begin()
            recorder.follow()
            return recorder.finish()

    def _read_total(self) -> bytes:
        profile, knows_live = self._total.read()
        # The total keeps within the limits by itself. A reduction here would move bytes between samples.
        return _rendered(profile, self._view._replace(top=0), () if knows_live else pprof.ONLY_ALLOCATED)

    def _walk(self) -> bytes:
        profile = ProcessTree(self._settings.pid).fetch("heap", holders=True).profile()
        if not profile.heaps:
            raise ControlError(f"process {self._settings.pid} could not walk its heap.")
        return _rendered(profile, self._view._replace(section="holders"))

    def allocations(self, seconds: float | None) -> bytes:
        return _rendered(self._record(seconds), self._view) if seconds else self._shared_total()

    def heap(self, seconds: float | None) -> bytes:
        """As in Go, with `seconds` it is about those seconds: what they allocated and left alive."""
        return self.allocations(seconds) if seconds else self._shared_walk()

    def processor_time(self, seconds: float | None) -> bytes:
        seconds = seconds or min(_DEFAULT_CPU_SECONDS, self._settings.max_seconds)
        return _rendered(self._sampler.processor_time(seconds), self._view)

    def threads(self, seconds: float | None) -> bytes:
        if seconds:
            raise OptionError("This profile is of one moment. Drop ?seconds=N.")
        return _rendered(self._sampler.threads(), self._view, pprof.GOROUTINES)

    def waits(self, seconds: float | None) -> bytes:
        profile = Profile(kind="samples", notes=(_NO_WAITS,), started_ns=time.time_ns())
        return _rendered(profile, self._view, pprof.CONTENTIONS)


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


class PprofServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = _MAX_CONNECTIONS

    def __init__(self, host: str, port: int, settings: ServeOptions) -> None:
        self.settings = settings
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.requests = threading.Semaphore(settings.max_requests)
        profiles = _Profiles(settings)
        self.routes: dict[str, Callable[[float | None], bytes]] = {
            "/debug/pprof/allocs": profiles.allocations,
            "/debug/pprof/heap": profiles.heap,
            "/debug/pprof/profile": profiles.processor_time,
            "/debug/pprof/goroutine": profiles.threads,
            "/debug/pprof/block": profiles.waits,
            "/debug/pprof/mutex": profiles.waits,
        }
        self._connections = threading.Semaphore(_MAX_CONNECTIONS + settings.max_requests)
        super().__init__((host, port), _Handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        if self._connections.acquire(blocking=False):
            super().process_request(request, client_address)
        else:
            self.shutdown_request(request)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._connections.release()

    @property
    def url(self) -> str:
        host, port = map(str, self.server_address[:2])
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/debug/pprof/"


class _Handler(BaseHTTPRequestHandler):
    server: PprofServer
    server_version, sys_version = "aprof", ""
    timeout = 30  # for each read and write

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *arguments: object) -> None:
        """Scrapes are routine. Failures are logged where they happen."""

    def do_GET(self) -> None:
        try:
            url = urlsplit(self.path)
            self._check_host()
            if url.path.rstrip("/") in ("", "/debug/pprof"):
                return self._send(HTTPStatus.OK, _INDEX)
            if url.path not in self.server.routes:
                raise _Refusal(HTTPStatus.NOT_FOUND, f"There is no such profile. There are:\n{_INDEX}")
            self._send(HTTPStatus.OK, self._profile(url.path, self._seconds(url.query)))
        except _Refusal as refusal:
            self._send(*refusal.args)
        except (OptionError, ValueError) as error:
            self._send(HTTPStatus.BAD_REQUEST, str(error))
        except AprofError as error:
            warn(f"{printable(self.path)}: {error}")
            self._send(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    def _check_host(self) -> None:
        """Refuses other host names on loopback. A web page could point its own there, and read replies."""
        named = urlsplit("//" + self.headers.get("Host", "localhost")).hostname or ""
        if _is_loopback(str(self.server.server_address[0])) and not _is_loopback(named):
            remedy = "Use localhost or 127.0.0.1 in the URL, or serve with --host."
            raise _Refusal(HTTPStatus.FORBIDDEN, remedy)

    def _seconds(self, query: str) -> float | None:
        given = parse_qs(query, keep_blank_values=True).get("seconds")
        most = self.server.settings.max_seconds
        if given and parameters.seconds(given[-1]) > most:
            raise OptionError(f"seconds may be at most {most:g}. Ask for less, or raise --max-seconds.")
        return parameters.seconds(given[-1]) if given else None

    def _profile(self, path: str, seconds: float | None) -> bytes:
        if not self.server.requests.acquire(blocking=False):
            reason = "As many requests as --max-requests allows are under way. Try again when one has ended."
            raise _Refusal(HTTPStatus.TOO_MANY_REQUESTS, reason)
        try:
            return self.server.routes[path](seconds)
        finally:
            self.server.requests.release()

    def _send(self, status: HTTPStatus, body: bytes | str) -> None:
        self.send_response(status)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        if isinstance(body, str):
            body = body.rstrip("\n").encode(errors="backslashreplace") + b"\n"
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.send_header("X-Go-Pprof", "1")  # so that `go tool pprof` shows the text
        else:
            self.send_header("Content-Type", "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
