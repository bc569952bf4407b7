"""Answers Go's /debug/pprof URLs for a process and its workers, from a process of its own."""

import contextlib
import ipaddress
import socket
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from ..analysis.view import View
from ..reports.formatting import printable
from ..reports.output import render
from ..runtime.control.channel import Message
from ..runtime.counting import parameters
from ..runtime.profile import Profile
from ..runtime.system.errors import AprofError, ControlError, OptionError, warn
from .process_tree import ProcessTree
from .recorder import RemoteRecorder

_INDEX = """\
/debug/pprof/allocs?seconds=N   what is allocated in the next N seconds
/debug/pprof/allocs             what has been counted since `aprof start`
/debug/pprof/heap               what is in the heap now, by what holds it
/debug/pprof/profile?seconds=N  processor time in the next N seconds
"""
#: Each connection has a thread, so beyond the requests under way only this many may be open.
_MAX_CONNECTIONS = 32
_DEFAULT_CPU_SECONDS = 30.0  # as in Go


class ServeOptions(NamedTuple):
    pid: int
    #: What each window records.
    request: Message
    view: View
    max_seconds: float
    max_requests: int


class _Refusal(Exception):
    """Its arguments are the status and the text of the reply."""


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


class PprofServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, settings: ServeOptions) -> None:
        self.settings = settings
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.requests = threading.Semaphore(settings.max_requests)
        #: A process has one sampler, and each walk of its heap needs memory.
        self.walk, self.sampler = threading.Semaphore(), threading.Semaphore()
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


@contextlib.contextmanager
def _one_of(places: threading.Semaphore, what: str) -> Iterator[None]:
    if not places.acquire(blocking=False):
        raise _Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"{what} Try again when that has ended.")
    try:
        yield
    finally:
        places.release()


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
        routes: dict[str, Callable[[float | None], Profile]] = {
            "/debug/pprof/allocs": self._allocations,
            "/debug/pprof/heap": self._heap,
            "/debug/pprof/profile": self._processor_time,
        }
        try:
            url = urlsplit(self.path)
            self._check_host()
            if url.path.rstrip("/") in ("", "/debug/pprof"):
                return self._send(HTTPStatus.OK, _INDEX)
            if url.path not in routes:
                raise _Refusal(HTTPStatus.NOT_FOUND, f"There is no such profile. There are:\n{_INDEX}")
            seconds = self._seconds(url.query)
            with _one_of(self.server.requests, "As many requests as --max-requests allows are under way."):
                profile, view = routes[url.path](seconds), self.server.settings.view
                view = view._replace(section="holders") if profile.heaps else view
                body = render(profile.without_sources(), view)
            for note in profile.notes:
                if note.is_incomplete:
                    warn(note.text)
            self._send(HTTPStatus.OK, body)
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
        return float(given[-1]) if given else None

    def _record(self, action: str, seconds: float, request: Message) -> Profile:
        with contextlib.closing(
            RemoteRecorder(self.server.settings.pid, action, seconds, request)
        ) as recorder:
            recorder.begin()
            recorder.follow()
            return recorder.finish()

    def _allocations(self, seconds: float | None) -> Profile:
        if seconds:
            return self._record("record", seconds, self.server.settings.request)
        tree = ProcessTree(self.server.settings.pid).fetch("dump")
        if not tree.has_counted:
            raise OptionError("Nothing has been counted. Add ?seconds=N, or run `aprof start` first.")
        return tree.profile()

    def _heap(self, seconds: float | None) -> Profile:
        """As in Go, with `seconds` it is about those seconds: what they allocated and left alive."""
        if seconds:
            return self._allocations(seconds)
        with _one_of(self.server.walk, "The heap is being walked for another request."):
            profile = ProcessTree(self.server.settings.pid).fetch("heap", holders=True).profile()
        if not profile.heaps:
            raise ControlError(f"process {self.server.settings.pid} could not walk its heap.")
        return profile

    def _processor_time(self, seconds: float | None) -> Profile:
        seconds = seconds or min(_DEFAULT_CPU_SECONDS, self.server.settings.max_seconds)
        with _one_of(self.server.sampler, "Another request is sampling."):
            return self._record("sample", seconds, {"interval": parameters.DEFAULT_INTERVAL_MS, "cpu": True})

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
