"""Keeps a request's label on its WSGI body, which the server reads and closes after the call has returned."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

from ..runtime.counting import labels
from ..runtime.system.optional_core import unprofiled
from .web_requests import UNMATCHED, Request

_END = object()


class _Turns:
    """The times that a server comes back to a request."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._label: int | None = None

    @unprofiled
    def begin(self) -> None:
        self._request.resume(self._label)

    @unprofiled
    def end(self, chunk: object) -> None:
        """A generator routes as it is read, but has done so by its first bytes or by its end."""
        if type(chunk) is not bytes or chunk:
            self._request.count()
        self._label = labels.current.get()
        self._request.suspend()


class _Chunks:
    def __init__(self, chunks: Iterator[bytes], turns: _Turns) -> None:
        self._chunks, self._turns = chunks, turns

    def __iter__(self) -> "_Chunks":
        return self

    def __next__(self) -> bytes:
        chunk = _END
        self._turns.begin()
        try:
            chunk = next(self._chunks, _END)  # a StopIteration would gain a traceback here, under the label
        finally:
            self._turns.end(chunk)
        if chunk is _END:
            raise StopIteration
        return cast(bytes, chunk)


class _Body:
    def __init__(self, body: Any, turns: _Turns) -> None:
        self._body, self._turns = body, turns

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_body"), name)

    def __iter__(self) -> Iterator[bytes]:
        self._turns.begin()
        try:
            chunks = iter(self._body)
        finally:
            self._turns.end(b"")
        return (
            self if chunks is self._body and isinstance(self, _IteratorBody) else _Chunks(chunks, self._turns)
        )

    def close(self) -> None:
        close = getattr(self._body, "close", None)
        self._turns.begin()
        try:
            if close is not None:
                close()
        finally:
            self._turns.end(None)


class _IteratorBody(_Body):
    def __next__(self) -> bytes:
        return next(_Chunks(self._body, self._turns))


class _SizedBody(_Body):
    def __len__(self) -> int:
        return len(self._body)

    def __getitem__(self, index: Any) -> Any:
        return self._body[index]


class _SizedIteratorBody(_SizedBody, _IteratorBody):
    pass


def _label_close(body: Any, turns: _Turns) -> None:
    """Gives the body itself a `close` that has the label, until it is called."""
    close = body.close
    own = {"close": close} if "close" in vars(body) else {}

    @unprofiled
    def put_back() -> None:
        if vars(body).get("close") is labelled_close:
            del vars(body)["close"]
            vars(body).update(own)

    def labelled_close() -> Any:
        put_back()
        turns.begin()
        try:
            return close()
        finally:
            turns.end(None)

    vars(body)["close"] = labelled_close


def labelled_body(body: Any, environ: dict[str, Any], request: Request) -> Any:
    """Returns what to give the server, and counts the request unless reading the body may still route it."""
    kind, file_wrapper, turns = type(body), environ.get("wsgi.file_wrapper"), _Turns(request)
    is_file = hasattr(body, "read") or (isinstance(file_wrapper, type) and isinstance(body, file_wrapper))
    is_ready = isinstance(body, list | tuple | bytes | str) or getattr(body, "streaming", None) is False
    is_iterable = hasattr(kind, "__iter__") or hasattr(kind, "__getitem__")
    if is_file or is_ready or not is_iterable:  # servers and middleware test for these, so each stays itself
        request.count()
        with suppress(AttributeError, TypeError):  # it has no `close`, or no room for another
            _label_close(body, turns)
        if is_file or not hasattr(body, "close") or hasattr(body, "__dict__"):
            return body
    if request.value == UNMATCHED:
        request.count()
    if hasattr(kind, "__len__"):
        return (_SizedIteratorBody if hasattr(kind, "__next__") else _SizedBody)(body, turns)
    return (_IteratorBody if hasattr(kind, "__next__") else _Body)(body, turns)
