"""A nested OpenTelemetry span for each traced call. It uses the API alone; the program sets up an SDK."""

from collections.abc import Callable
from typing import Any

from ..runtime.counting.annotators import Annotator, TracedFunction
from . import needs_extra

with needs_extra("opentelemetry"):
    from opentelemetry import context, trace


class OpenTelemetrySpans(Annotator):
    def __init__(
        self,
        skip: Callable[[TracedFunction], bool] | None = None,
        labeler: Callable[[TracedFunction], str | None] | None = None,
        *,
        tracer_provider: trace.TracerProvider | None = None,
    ) -> None:
        super().__init__(skip, labeler)
        self._tracer = trace.get_tracer("aprof", tracer_provider=tracer_provider)

    def begin(self, function: TracedFunction, name: str) -> tuple[trace.Span, context.Context]:
        attributes: dict[str, str | int] = {
            "code.function.name": function.name,
            "code.file.path": function.file,
            "code.line.number": function.line,
        }
        span = self._tracer.start_span(name, attributes=attributes)
        return span, trace.set_span_in_context(span)

    def swap(self, ambient: context.Context) -> context.Context:
        # Attached and never detached: a generator may be resumed where its token is not valid.
        outer = context.get_current()
        context.attach(ambient)
        return outer

    def end(self, call: Any, size: int, count: int, error: type[BaseException] | None) -> None:
        call.set_attributes({"aprof.allocated.bytes": size, "aprof.allocated.objects": count})
        if error:
            call.set_attribute("error.type", error.__qualname__)
            call.set_status(trace.StatusCode.ERROR)
        call.end()
