"""A nested OpenCensus span for each traced call, under the tracer that is current when it starts."""

from typing import Any

from ..runtime.counting.annotators import Annotator, TracedFunction
from . import needs_extra

with needs_extra("opencensus"):
    from opencensus.trace import execution_context, status


class OpenCensusSpans(Annotator):
    def begin(self, function: TracedFunction, name: str) -> tuple[Any, Any]:
        tracer = execution_context.get_opencensus_tracer()
        outer = execution_context.get_current_span()
        span = tracer.start_span(name)
        self.swap(outer)  # starting it made it current, which is `swap`'s job
        span.add_annotation("source", file=function.file, line=function.line)
        span.add_attribute("code.function.name", function.name)
        span.add_attribute("code.file.path", function.file)
        span.add_attribute("code.line.number", function.line)
        return (tracer, span), span

    def swap(self, ambient: Any) -> Any:
        outer = execution_context.get_current_span()
        execution_context.set_current_span(ambient)
        return outer

    def end(self, call: Any, size: int, count: int, error: type[BaseException] | None) -> None:
        tracer, span = call
        span.add_attribute("aprof.allocated.bytes", size)
        span.add_attribute("aprof.allocated.objects", count)
        if error:
            span.set_status(status.Status(2, error.__qualname__))  # 2 is UNKNOWN
        outer = self.swap(span)  # a tracer can only end the current span
        try:
            tracer.end_span()
        finally:
            self.swap(outer)
