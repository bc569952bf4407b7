"""How a request on the control channel says what to count."""

from ..counting.patterns import Scope, patterns
from ..counting.recording import Recording
from ..system.errors import ControlError
from .channel import Message

_RECORDING_KEYS = ("stack", "threads", "timeline", "heap_at_gc", "native")


def request_for(scope: Scope, wanted: Recording) -> Message:
    values = dict(zip(_RECORDING_KEYS, wanted, strict=True)) | {"timeline": wanted.timeline or None}
    return {**values, "include": scope.include, "exclude": scope.exclude, "all": scope.everything}


def settings_in(request: Message) -> tuple[Scope, Recording]:
    given = [request.get(key, []) for key in ("include", "exclude")]
    if not all(type(items) is list and "\0" not in "".join(map(str, items)) for items in given):
        raise ControlError("include and exclude are lists of package names or paths.")
    scope = Scope(patterns(given[0]), patterns(given[1]), bool(request.get("all")))
    return scope, Recording.checked(*map(request.get, _RECORDING_KEYS))


def token_in(request: Message) -> str:
    """Empty from a client of release 0.1.0, which knows nothing of workers that come and go."""
    token = request.get("token")
    return token if type(token) is str and token.isalnum() and len(token) <= 32 else ""
