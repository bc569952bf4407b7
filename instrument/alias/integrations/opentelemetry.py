"""A nested OpenTelemetry span for each traced call."""

from _aprof.integrations.opentelemetry import OpenTelemetrySpans

__all__ = ["OpenTelemetrySpans"]
