"""A nested OpenCensus span for each traced call."""

from _aprof.integrations.opencensus import OpenCensusSpans

__all__ = ["OpenCensusSpans"]
