"""The label of one request or task, whose value may become known only after it has begun."""

import gc
from _thread import get_ident
from contextlib import suppress
from contextvars import Context

from ..runtime.counting import labels
from ..runtime.profile.statistics import ENTERED
from ..runtime.system.optional_core import count_entry, unprofiled


class RequestLabel:
    """Call its methods from `unprofiled` code, so that a label adds nothing to the request's own figures."""

    def __init__(self, key: str) -> None:
        self._key, self._before = key, labels.current.get()
        self._first_task: tuple[int, Context] | None = None
        self.value: str | None = None
        self.is_counted = False

    def remember_task(self) -> None:
        """Has this task get each later value too, since middleware may route in another task."""
        # Before Python 3.12, only a token leads to the running context.
        token = labels.current.set(labels.current.get())
        contexts = (held for held in gc.get_referents(token) if isinstance(held, Context))
        self._first_task = next(((get_ident(), context) for context in contexts), None)

    def show(self) -> None:
        """Gives the value to the running thread or task, which keeps its other labels."""
        now, key, value = labels.current.get(), self._key, self.value
        labels.current.set(labels.without(now, key) if value is None else labels.extended(now, {key: value}))

    def expect(self, value: str | None) -> None:
        """Labels what follows with a value that may yet change."""
        if self.is_counted:
            return
        is_new, self.value = value != self.value, value
        self.show()
        # From another thread, entering the context could keep the event loop out of it.
        if is_new and self._first_task and self._first_task[0] == get_ident():
            with suppress(RuntimeError):  # it is the running one
                self._first_task[1].run(self.show)

    def settle(self, value: str) -> None:
        """Labels what follows, and counts the request. Only the first call has an effect."""
        if not self.is_counted:
            self.expect(value)
            self.is_counted = True
            count_entry(ENTERED + self._key)

    @unprofiled
    def leave(self) -> None:
        """Restores the earlier labels."""
        self._first_task = None
        labels.current.set(self._before)
