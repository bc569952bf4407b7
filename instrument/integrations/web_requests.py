"""A request to a labelled application: which one is running, and the mounts that it has passed."""

from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..runtime.counting import labels
from .request_labels import RequestLabel

UNMATCHED = "(unmatched)"


class Position(NamedTuple):
    """How a request's path is divided at one layer of an application."""

    #: `SCRIPT_NAME` or `root_path`.
    root: str
    #: What is left to route.
    rest: str


def _decoded(text: str) -> str:
    """Undoes WSGI's Latin-1, unless a framework already has."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


def below(root: str, path: str) -> str:
    """Returns `path` without `root`, if it begins with those whole segments."""
    return path[len(root) :] if f"{path}/".startswith(f"{root}/") else path


def position_of(given: dict[str, Any]) -> Position:
    """Reads an ASGI scope, whose path may or may not include its root, or a WSGI environ."""
    if "type" in given and "path" in given:
        root = (given.get("root_path") or "").rstrip("/")
        return Position(root, below(root, given["path"]))
    return Position(_decoded(given.get("SCRIPT_NAME", "")).rstrip("/"), _decoded(given.get("PATH_INFO", "")))


class Request(RequestLabel):
    def __init__(self, owner: object, given: dict[str, Any]) -> None:
        super().__init__("route")
        self._owner, self._given_id, self._outer = owner, id(given), _running.get()
        self._position: Position | None = None
        #: The templates of the mounts so far.
        self.prefix = ""
        #: By the id of a router of Channels, the patterns that led to it.
        self.patterns: dict[int, str] = {}
        #: Whether a framework has said what it matched, or that nothing did.
        self.is_routed = False
        self.is_over = False
        _running.set(self)
        if self._outer:  # it has inherited that request's label
            self.show()

    def includes(self, owner: object, given: dict[str, Any]) -> bool:
        """Whether this call of a labelled application is a part of the request, as that of a mounted one is.

        A server's next request on a connection can inherit this one while its background tasks still run.
        """
        return owner is not self._owner or id(given) == self._given_id

    def move_to(self, given: dict[str, Any]) -> str:
        """Returns what mounts have moved from the path to its root since the last call.

        A proxy's prefix only adds to the root, and a rewrite only changes the path, so neither is in it.
        Nor is the `root_path` that a FastAPI application has been told that it is deployed at.
        """
        old, new = self._position, position_of(given)
        self._position = new
        if old is None:
            return ""
        own_root = getattr(given.get("app"), "root_path", None) or ""
        added = min(below(old.root, new.root), below(own_root.rstrip("/"), new.root), key=len)
        removed = old.rest.removesuffix(new.rest).rstrip("/") + "/"
        endings = (added[at:] for at, character in enumerate(added) if character == "/")
        return next((ending for ending in endings if f"{ending}/" in removed), "")

    def matched(self, template: str | None) -> None:
        """Takes a framework's answer. None is not final, since middleware may try another application."""
        self.is_routed = True
        if template is None:
            self.expect(UNMATCHED)
        else:
            self.settle(self.prefix + template)

    def count(self) -> None:
        """Counts the request under what is known by now, unless it has been counted."""
        self.settle(UNMATCHED if self.value is None else self.value)

    def suspend(self) -> None:
        """Returns to the server, which may come back for the response's body."""
        self.leave()
        self.is_over = self.is_counted
        _running.set(self._outer)
        self._outer = None

    def resume(self, label: int | None) -> None:
        """Goes on in the running thread, with the labels that the body last had."""
        self._before, self._outer = labels.current.get(), _running.get()
        self.is_over = False
        _running.set(self)
        if label is not None:
            labels.current.set(label)
        self.show()


_running: ContextVar[Request | None] = ContextVar("aprof request", default=None)


def running_request() -> Request | None:
    request = _running.get()
    return request if request and not request.is_over else None
