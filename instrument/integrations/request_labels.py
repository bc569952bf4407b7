"""The label of one request or task, whose value may become known only after it has begun."""

from contextvars import ContextVar

from ..runtime.counting import labels
from ..runtime.profile.statistics import ENTERED
from ..runtime.system.optional_core import count_entry, unprofiled


class RequestLabel:
    """Each method is `unprofiled`, so that a label adds nothing to the request's own figures."""

    def __init__(self, key: str) -> None:
        self._key, self._before = key, labels.current.get()
        self.label = self._before
        self.is_counted = self.is_over = False

    @unprofiled
    def set(self, value: str, is_final: bool = True) -> None:
        """Labels what follows. The request is counted once, under the first value that is final."""
        if self.is_counted:
            return
        self.label = labels.extended(labels.current.get(), {self._key: value})
        labels.current.set(self.label)
        if is_final:
            self.is_counted = True
            count_entry(ENTERED + self._key)

    @unprofiled
    def end(self, value: str) -> None:
        """Restores the earlier labels. A request that never got a final value is counted under `value`."""
        self.set(value)
        self.is_over = True
        labels.current.set(self._before)


#: A server's next request on a connection can inherit this, which is why each says when it is over.
_request: ContextVar[RequestLabel | None] = ContextVar("aprof request", default=None)


@unprofiled
def current_request() -> RequestLabel | None:
    request = _request.get()
    return request if request and not request.is_over else None


@unprofiled
def begin_request() -> RequestLabel | None:
    """Returns None inside another request, as when one labelled application is mounted in a second."""
    if current_request():
        return None
    _request.set(request := RequestLabel("route"))
    return request


@unprofiled
def switch_labels(label: int) -> int:
    """Makes these labels current, and returns those that were."""
    before = labels.current.get()
    labels.current.set(label)
    return before
