"""Native rows, estimates and the balance, in reports and in gates."""

import csv
import io
import json
from dataclasses import replace

import pytest
from click.testing import CliRunner
from native_job import CALLER, JOB, MB, MEMORY, START, STEP

from _aprof.analysis.view import View
from _aprof.cli import files
from _aprof.pytest_plugin.budgets import Budget
from _aprof.reports.output import render
from _aprof.reports.sections.live import LiveTable
from _aprof.runtime.profile.memory import Balance
from instrument import OptionError, Pauses, merge

#: The same job, recorded without native counting.
BLIND = replace(
    JOB,
    rows=tuple(row for row in JOB.rows if not row.is_native),
    memory=(MEMORY._replace(native=False, peak=Balance(62 * MB, 35 * MB, other=303 * MB)),),
)


def squeezed(text):
    return " ".join(text.split())


def shown(profile=JOB, **view):
    return squeezed(render(profile, View(**view)).decode())


@pytest.fixture
def run(tmp_path):
    def run(command, *profiles, options=()):
        paths = [str(tmp_path / str(index)) for index in range(len(profiles))]
        for profile, path in zip(profiles, paths, strict=True):
            profile.save(path)
        done = CliRunner().invoke(command, [*paths, *options], catch_exceptions=False)
        return done.exit_code, squeezed(done.output)

    return run


def test_the_default_view_gives_each_native_line_and_marks_estimates():
    assert (
        "97.8 ~308,000,000 1,000 app.job "
        "31.7 ~100,000,000 app.py:2 repeat(7) <resident> "
        "29.5 93,000,000 (800) app.py:4 parse(XML) <malloc> in lxml.etree "
        "25.4 ~80,000,000 app.py:3 add(a, 1) <resident> "
        "11.1 35,000,000 1,000 app.py:5 load() str "
        "2.2 7,000,000 (2) <libgomp> <malloc> in libgomp "
        "~315,000,000 1,000 total"
    ) in shown()


def test_callers_of_an_estimate_are_marked():
    rows = (JOB.rows[0]._replace(stack=(CALLER,)), JOB.rows[3])
    stacked = replace(JOB, rows=rows, stack_depth=2)
    assert "74.1 ~100,000,000 app.main" in shown(stacked, section="tree")
    assert "25.9 35,000,000 1,000 app.job" in shown(stacked, section="tree")
    assert "0 0.0 ~100,000,000 74.1 app.main" in shown(stacked, sort="stack")


def test_the_balance_adds_up():
    assert (
        "Peak footprint 395 MB: 62 before the start, 35 Python, 100 malloc, ~186 other native, "
        "12 freed but kept Not in it: 5 MB of aprof's own. % Bytes"
    ) in shown(measure="peak")
    assert "Footprint at the end 200 MB: 62 before" in shown(measure="live")
    assert "35 Python, ~303 unexplained" in shown(BLIND, measure="peak")
    assert "filters do not apply to the footprint" in shown(measure="peak", type=("str",))
    untouched = replace(JOB, memory=(MEMORY._replace(end=Balance(MB, untouched=800 * MB)),))
    assert "~800 MB is in the lines below, but was never written" in shown(untouched, measure="live")
    assert "footprint" not in shown(replace(JOB, memory=()), measure="peak")


def test_many_processes_are_called_a_sum():
    later = MEMORY._replace(started_ns=START + 5 * STEP, ended_ns=START + 6 * STEP)
    three = merge([JOB, JOB, replace(JOB, rows=(), memory=(later._replace(is_in_peak=False),))])
    text = shown(three, measure="peak")
    assert "The peak footprints add up to 790 MB" in text
    assert (
        "over 2 processes that ran at the same time, with each page once. The other 1 ran at other times."
        in text
    )
    assert "The footprints at the end add up to 600 MB" in shown(three, measure="live")
    assert "same time" not in shown(merge([JOB, replace(JOB, memory=(later,))]), measure="peak")
    assert "lacks 1 of the processes" in shown(merge([JOB, replace(JOB, memory=())]), measure="peak")


def test_the_timeline_adds_processes_only_while_they_run():
    assert "footprint 400,000,000 ▂█▄▄ " in shown(section="timeline")
    later = MEMORY._replace(
        started_ns=START + 3 * STEP,
        ended_ns=START + 5 * STEP,
        timeline=((START + 4 * STEP, 100 * MB), (START + 5 * STEP, 50 * MB)),
    )
    assert "footprint 400,000,000 ▂█▄▆▁ " in shown(replace(JOB, memory=(MEMORY, later)), section="timeline")


@pytest.mark.parametrize("format", ["text", "markdown", "json", "callgrind", "speedscope"])
def test_unexplained_memory_is_said_once_before_the_rows(format):
    text = shown(BLIND, format=format)
    assert text.index("303 MB of the footprint is unexplained at the peak") < text.index("job")
    assert text.count("native=True") == 1 + (format in ("json", "speedscope"))  # each has two keys for it
    assert "unexplained" not in shown(format=format)


@pytest.mark.parametrize(("python", "other", "is_large"), [(0, 19, False), (80, 20, True), (81, 20, False)])
def test_what_counts_as_much_unexplained_memory(python, other, is_large):
    peak = Balance(62 * MB, python * MB, other=other * MB)
    profile = replace(BLIND, memory=(MEMORY._replace(native=False, peak=peak),))
    assert ("native=True" in profile.html_table()) == is_large


def test_leaks():
    def leaks(profile, growing):
        heap = tuple((n, 1, MB) for n in range(1, 9))
        rows = tuple(row._replace(heap=heap) if row.line in growing else row for row in profile.rows)
        return shown(replace(profile, rows=rows, heap_step=1, pauses=(Pauses(8),)), section="leaks")

    assert "~+4,000,000 ~8,000,000 <resident>" in leaks(JOB, [2])
    assert " +4,000,000 +4 8,000,000 <malloc> in lxml.etree" in leaks(JOB, [4])
    assert "The rest may have a leak" in leaks(BLIND, [])


@pytest.mark.parametrize(
    ("name", "size"), [("<malloc>", 100), ("lxml", 93), ("<malloc> in lxml.etree", 93), ("libg*", 7)]
)
def test_filters(name, size):
    assert json.loads(shown(format="json", type=(name,)))["total_bytes"] == size * MB


def test_a_filter_for_what_was_not_counted_is_refused():
    with pytest.raises(OptionError, match="--native"):
        shown(BLIND, type=("<malloc>",))


def test_tables_and_stacks_for_other_tools():
    document = json.loads(shown(format="json"))
    assert [(row["library"], row["estimated"]) for row in document["rows"][:2]] == [
        (None, True),
        ("lxml.etree", False),
    ]
    assert document["memory"][0]["peak"]["resident"] == 400 * MB
    table = list(csv.DictReader(io.StringIO(render(JOB, View("csv")).decode())))
    assert [[line["library"], line["estimated"]] for line in table[:2]] == [
        ["", "True"],
        ["lxml.etree", "False"],
    ]
    assert ";~<resident> (estimated) 180000000" in shown(format="collapsed")
    assert "| ~100,000,000 | | app.job | app.py\\:2 |" in shown(format="markdown")


def test_annotate_and_top(run):
    _, text = run(files.annotate, JOB)
    assert "~100,000,000 2 repeat(7) # <resident>" in text
    assert "7,000,000 bytes of native memory belong to no line, but to <libgomp>" in text
    LiveTable(View(), stream := io.StringIO(), in_place=False).update(JOB)
    assert "~308,000,000 1,000 ~308,000,000 app.job app.py:1 <resident>" in squeezed(stream.getvalue())


def test_gates_use_exact_figures_that_both_sides_measured(run):
    def doubled(kind):
        return replace(JOB, rows=tuple(r._replace(bytes=r.bytes * (1 + (r.kind == kind))) for r in JOB.rows))

    def gate(old, new, *options):
        return run(files.diff, old, new, options=("--fail-over", "0%", *options))

    _, text = run(files.diff, JOB, doubled("resident"))
    assert "~+100,000,000 ~200,000,000 app.job app.py:2 repeat(7) <resident>" in text
    with pytest.raises(
        OptionError, match=r"cannot judge: the estimates.* from ~180,000,000 to ~360,000,000 "
    ):
        gate(JOB, doubled("resident"))
    assert run(files.diff, JOB, doubled("resident"), options=("--fail-over", "58%"))[0] == 0  # 180 of 315
    assert gate(JOB, doubled("native"))[0] == 1
    for old in (BLIND, replace(BLIND, memory=())):
        status, text = gate(old, JOB)
        assert (status, "Native memory is left out, since the old profile" in text) == (0, True)
        assert "Nothing grew" not in text
        assert gate(old, doubled("result"))[0] == 1
    with pytest.raises(OptionError, match="only estimates"):
        gate(JOB, JOB, "--type", "<resident>")


def test_budgets_count_malloc_unless_told_not_to_and_never_estimates(monkeypatch):
    monkeypatch.setattr("_aprof.runtime.counting.scope.contains", lambda module, file: True)
    assert Budget().counted(JOB.rows) == [row for row in JOB.rows if row.kind != "resident"]
    assert Budget(native=False).counted(JOB.rows) == [JOB.rows[3]]


@pytest.mark.parametrize(
    ("old", "filters", "saying"),
    [
        (JOB, "--module ap", "--module ap matches nothing"),
        (JOB, "--module app --module shop", "--module shop matches nothing"),
        (JOB, "--function jobs --live", "--function jobs matches nothing"),
        (JOB, "--label route", "--label route matches nothing"),
        (BLIND, "--module app --type lxml", "did not count native|only native memory"),
    ],
)
def test_a_gate_whose_filter_leaves_nothing_does_not_pass(run, old, filters, saying):
    with pytest.raises(OptionError, match=saying):
        run(files.diff, old, JOB, options=("--fail-over", "5%", *filters.split()))
    assert run(files.diff, JOB, JOB, options=("--fail-over", "5%", "--module", "app"))[0] == 0
