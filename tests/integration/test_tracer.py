import asyncio
import cProfile
import functools
import pstats
import re
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass

import pytest
from support import count, need_module, need_tool, slow

from _aprof.analysis.grouping import inclusive
from _aprof.analysis.sites import function_of
from instrument import (
    Annotator,
    PprofLabels,
    docstring_label,
    profiling,
    sampling,
    skip_unless_marked,
    tracing,
)


def fibonacci(n):
    return [n][0] if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def numbers():
    yield from ({n} for n in range(5))


def failing():
    raise KeyError(bytearray(100))


async def task():
    for _ in range(3):
        await asyncio.sleep(0)
        fibonacci(3)


async def tasks():
    await asyncio.gather(task(), task())


class Box:
    def __init__(self, value):
        self.value = value

    def __getitem__(self, index):
        return self.held

    @property
    def held(self):
        return self.value


def mixture():
    for n in range(200):  # enough for the interpreter to inline each of these calls
        Box(n)[0]
        for _ in numbers():
            pass
    fibonacci(12)
    list(numbers())
    next(numbers())
    with pytest.raises(KeyError):
        failing()
    asyncio.run(tasks())


def by_function(profile, field):
    sums = Counter()
    for row in profile.rows:
        if row.file == __file__ and not row.function.startswith("test_"):
            sums[row.place.first_line, row.function.rpartition(".")[2]] += getattr(row, field)
    return sums


@pytest.mark.core
def test_call_counts_equal_cprofiles():
    mixture()
    with cProfile.Profile() as reference:
        mixture()
    expected = {
        (line, name): calls
        for (file, line, name), (_, calls, *_) in pstats.Stats(reference).stats.items()
        if file == __file__
    }
    with tracing() as run:
        mixture()
    found = by_function(run.profile, "calls")
    # Whether closing an unfinished generator runs it depends on whether a tool is watching.
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=sys.version_info >= (3, 12))
    assert found[fibonacci.__code__.co_firstlineno, "fibonacci"] == 465 + 6 * 5


def test_subscripts_of_a_class_that_is_made_while_tracing():
    with tracing() as run:

        class Table:
            def __getitem__(self, index):
                return index

        for n in range(200):
            Table()[n]
    assert sum(row.calls for row in run.profile.rows if row.function.endswith("Table.__getitem__")) == 200


@pytest.mark.core
def test_bytes_equal_the_allocation_profiles_in_every_thread():
    with profiling() as allocations, tracing() as calls:
        threads = [threading.Thread(target=lambda: (fibonacci(15), list(numbers()))) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    for field, other in (("bytes", "bytes"), ("count", "objects")):
        assert by_function(calls.profile, field) == by_function(allocations.profile, other)
    assert count(calls.profile, field="calls", function="fibonacci") == 3 * 1973
    assert len(calls.profile.rows) < 100


@pytest.mark.core
def test_time_is_own_and_inclusive():
    def inner():
        time.sleep(0.03)

    def outer():
        inner()

    with tracing() as run:
        outer()
    own = {row.function.rpartition(".")[2]: row for row in run.profile.rows}
    below = inclusive(run.profile.rows, lambda row: row.nanoseconds)
    assert own["inner"].nanoseconds >= 30e6
    assert below[own["outer"].place] >= own["outer"].nanoseconds + own["inner"].nanoseconds


@slow
@pytest.mark.core
def test_deep_recursion_survives(project):
    source = """
        import sys, instrument
        def down(n): return n and 1 + up(n - 1)
        def up(n): return n and 1 + down(n - 1)
        with instrument.tracing() as run: assert down(900) == 900
        assert sum(row.calls for row in run.profile.rows) == 901
        sys.setrecursionlimit(300_000)
        with instrument.tracing() as run: assert down(200_000) == 200_000
        assert any("C stack" in note for note in run.profile.not_measured)
        """
    project.check(source)


def test_callgrind_holds_real_call_counts(project):
    project.write("app.py", "def leaf(): pass\ndef twice(): leaf(); leaf()\nfor _ in range(21): twice()")
    project.aprof("trace", "--format", "callgrind", "-o", "callgrind.out", "app.py")
    shown = project.command(
        need_tool("callgrind_annotate"), "--tree=calling", "--threshold=100", "--auto=no", "callgrind.out"
    ).stdout
    assert re.search(r"leaf \(app.py:1\) \(42x\)", shown)
    assert re.search(r"42 .*__main__.leaf", project.aprof("trace", "app.py").stderr)


@pytest.mark.parametrize("measure", [profiling, tracing, functools.partial(sampling, 1)])
def test_shared_code_does_not_hide_who_ran(measure):
    def work():
        return time.sleep(0.02) or [work]

    @functools.singledispatch
    def dispatch(value): ...

    @dispatch.register
    def _(value: int):
        return work(), value

    @dispatch.register
    def _(value: str):
        return work(), value

    def decorated(function):
        return functools.wraps(function)(lambda: function())

    @dataclass
    class First:
        __post_init__ = lambda self: work()  # noqa: E731

    @dataclass
    class Second:
        __post_init__ = First.__post_init__

    pair = [decorated(lambda: (work(), 1)), decorated(lambda: (work(), 2))]
    with measure(stack_depth=4) if measure is profiling else measure() as run:
        dispatch(1), dispatch("a"), First(), Second(), [function() for function in pair]
    functions = {place.whole_function() for row in run.profile.rows for place in row.stack}
    names = Counter(".".join(place.function.split(".")[-2:]) for place in functions)
    assert (names["<locals>._"], names["First.__init__"], names["Second.__init__"]) == (2, 1, 1)
    assert sum(place.first_line == pair[0].__wrapped__.__code__.co_firstlineno for place in functions) == 2
    assert all(function_of(row).pc is None for row in run.profile.rows)


# ---- Annotators ----


def leaf():
    """@trace{ the leaf }"""
    return bytearray(10_000)


async def handler():
    """@trace"""
    await asyncio.sleep(0)
    return leaf()


async def serve():
    await asyncio.gather(handler(), handler())


def check_spans(spans, root):
    """`spans` has (name, id, parent id, attributes)."""
    handlers = {span[1]: span for span in spans if span[0] == f"{__name__}.handler"}
    leaves = [span for span in spans if span[0] == "the leaf"]
    assert ([span[2] for span in handlers.values()], len(spans)) == ([root, root], 5)
    assert sorted(span[2] for span in leaves) == sorted(handlers)
    for *_, attributes in leaves:
        assert (attributes["code.file.path"], attributes["code.line.number"]) == (
            __file__,
            leaf.__code__.co_firstlineno,
        )
        # A collection may fall inside the call, and run Hypothesis's callback there.
        assert 10_000 < attributes["aprof.allocated.bytes"] < 12_000
        assert 1 <= attributes["aprof.allocated.objects"] < 20


def test_opentelemetry_spans_nest_across_await():
    need_module("opentelemetry")
    from opentelemetry.sdk.trace import TracerProvider, export
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    from instrument.integrations.opentelemetry import OpenTelemetrySpans

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(export.SimpleSpanProcessor(exporter))
    annotator = OpenTelemetrySpans(skip_unless_marked, docstring_label, tracer_provider=provider)
    with provider.get_tracer("test").start_as_current_span("request") as root, tracing([annotator]):
        asyncio.run(serve())
    spans = [
        (s.name, s.context.span_id, s.parent and s.parent.span_id, s.attributes)
        for s in exporter.get_finished_spans()
    ]
    check_spans(spans, root.context.span_id)


def test_opencensus_spans_nest_across_await():
    need_module("opencensus")
    from opencensus.trace import samplers, tracer

    from instrument.integrations.opencensus import OpenCensusSpans

    class Exporter(list):
        export = list.extend

    exported = Exporter()
    census = tracer.Tracer(sampler=samplers.AlwaysOnSampler(), exporter=exported)
    with census.span("request") as root, tracing([OpenCensusSpans(skip_unless_marked, docstring_label)]):
        asyncio.run(serve())
    check_spans(
        list({s.span_id: (s.name, s.span_id, s.parent_span_id, s.attributes) for s in exported}.values()),
        root.span_id,
    )


def test_pprof_labels_reach_both_profiles(project):
    def slow():
        """@trace{slow one}"""
        time.sleep(0.05)
        leaf()
        return bytearray(5000)

    with (
        profiling() as allocations,
        sampling(2) as samples,
        tracing([PprofLabels(skip_unless_marked, docstring_label)]),
    ):
        slow()
    assert [
        count(allocations.profile, "bytearray", labels=(("function", name),))
        for name in ("slow one", "the leaf")
    ] == [1, 1]
    for run in (allocations, samples):
        run.profile.save(project.path / "out.aprof")
        project.report("--format", "pprof", "-o", "out.pb.gz")
        assert re.search(
            r"function:.*slow one",
            project.command(need_tool("go"), "tool", "pprof", "-tags", "out.pb.gz").stdout,
            re.S,
        )


@pytest.mark.core
def test_annotators_that_raise_never_break_the_program(capfd):
    def broken(function):
        raise RuntimeError("boom")

    with tracing([PprofLabels(skip=broken), PprofLabels(labeler=broken), Annotator()]) as run:
        assert fibonacci(10) == 55
        with pytest.raises(KeyError):
            failing()
    assert sum("boom" in note for note in run.profile.not_measured) == 2
    assert capfd.readouterr().err.count("aprof:") == 3
