"""The call tracer's Python side; core/time/tracer.c counts and times the calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .. import _core
from ..profile import Code, Columns, Place, Profile, Row
from ..readout.ledger import gaps, overflow_notes
from ..system import debug
from ..system.errors import AprofError, warn
from .annotators import Annotator, TracedFunction
from .parameters import Parameters
from .patterns import Scope
from .start_state import StartState
from .switch import Switch
from .until_exit import UntilExit

#: As MAX_NODE_DEPTH in core/time/call_tree.c.
MAX_DEPTH = 256
_WALL_TIME = Code.METHOD.note("Times are wall time, and include the tracer's own cost per call.")
_TOO_DEEP = Code.TRACE_TOO_DEEP.note("calls were not traced while a thread had used half of its C stack.")
_T = TypeVar("_T")
#: A function, and the annotators that want it with the name that each gives it.
_Choice = tuple[TracedFunction, list[tuple[Annotator, str]]]


@dataclass
class _Annotation:
    """One annotator's share of a call."""

    annotator: Annotator
    #: What its `end` needs.
    begun: Any
    #: The ambient value that is not current: the caller's while the call runs, and otherwise the call's.
    set_aside: Any


class _Call:
    def __init__(self, generator: int) -> None:
        self.generator = generator
        self.size = self.count = 0
        self.annotations: list[_Annotation] = []


class CallListener:
    """Receives the C tracer's events and drives the annotators. Their failures stop here."""

    def __init__(self, annotators: Sequence[Annotator]) -> None:
        self._annotators = annotators
        self._suspended: dict[int, _Call] = {}
        self.failures: dict[str, str] = {}

    def _guarded(self, step: Callable[..., _T], *arguments: object) -> _T | None:
        try:
            return step(*arguments)
        except Exception as error:
            debug.log_swallowed(error)
            name = getattr(step, "__qualname__", type(step).__name__)
            if name not in self.failures:
                self.failures[name] = f"{name} raised {error!r}, so some calls are not annotated."
                warn(self.failures[name])
            return None

    def choose(self, place: Place, doc: object, in_scope: int) -> _Choice | None:
        text = doc if isinstance(doc, str) else ""
        function = TracedFunction(place.name, place.module, place.file, place.line, text, bool(in_scope))
        wanted = []
        for annotator in self._annotators:
            if self._guarded(_wants, annotator, function):
                name = self._guarded(annotator.labeler, function) if annotator.labeler else None
                wanted.append((annotator, str(name or function.name)))
        return (function, wanted) if wanted else None

    def enter(self, choice: _Choice, generator: int, is_first: int) -> _Call:
        call = self._suspended.pop(generator, None)
        if call and is_first:  # the last generator at this address was dropped without running again
            self._end(call, None)
        if call is None or is_first:
            call = _Call(generator)
            function, wanted = choice
            for annotator, name in wanted:
                if begun := self._guarded(annotator.begin, function, name):
                    call.annotations.append(_Annotation(annotator, *begun))
        self._swap(call.annotations)
        return call

    def leave(
        self, call: _Call, suspended: int, size: int, count: int, error: type[BaseException] | None
    ) -> None:
        self._swap(call.annotations[::-1])
        call.size += size
        call.count += count
        if suspended:
            self._suspended[call.generator] = call
        else:
            self._end(call, error if error and issubclass(error, Exception) else None)

    def close(self) -> None:
        while self._suspended:
            self._end(self._suspended.popitem()[1], None)

    def _swap(self, annotations: list[_Annotation]) -> None:
        for each in annotations:
            each.set_aside = self._guarded(each.annotator.swap, each.set_aside)

    def _end(self, call: _Call, error: type[BaseException] | None) -> None:
        for each in call.annotations:
            self._guarded(each.annotator.end, each.begun, call.size, call.count, error)


def _wants(annotator: Annotator, function: TracedFunction) -> bool:
    return not annotator.skip(function)


class Tracer(UntilExit):
    def __init__(self, switch: Switch, scope: Scope, annotators: Sequence[Annotator] = ()) -> None:
        self._switch = switch
        self._listener = CallListener(annotators) if annotators else None
        self._window = switch.open(scope, Parameters(native=False))  # its rows give each call's bytes
        self._clock = StartState.now()
        try:
            _core.start_tracer(self._listener)
        except RuntimeError:
            switch.close(self._window)
            problem = "the call tracer is already running in this process. Wait for it to end."
            raise AprofError(problem) from None
        super().__init__()

    def _read_core(self) -> Profile:
        traced = _core.read_tracer()
        header = self._clock.header()
        rows = tuple(
            Row(
                row.place,
                kind="call",
                stack=row.stack,
                count=max(row.objects, 0),
                bytes=max(row.bytes, 0),
                calls=row.calls,
                nanoseconds=row.nanoseconds,
            )
            for row in traced.rows
        )
        readout = _core.read_ledger(2**31)  # from past the last row, since only the gaps are wanted
        failures = self._listener.failures.values() if self._listener else ()
        notes = [_WALL_TIME, *overflow_notes(Columns.of(rows)), *(gaps(readout) if readout else ())]
        notes += map(Code.ANNOTATOR_FAILED.note, failures)
        if traced.too_deep:
            notes.append(_TOO_DEEP)
        return Profile(rows, "calls", stack_depth=MAX_DEPTH, **header).with_notes(notes).with_sources()

    def _stop_core(self) -> None:
        _core.stop_tracer()
        self._switch.close(self._window)

    def _after_stop(self) -> None:
        if self._listener:
            self._listener.close()
