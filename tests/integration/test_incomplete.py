"""An incomplete profile says so, once, wherever it goes."""

import csv
import io
import json
import sys
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from support import need_module, need_tool

from _aprof.analysis.view import FORMATS, SECTIONS, View
from _aprof.reports.output import deliver, render
from _aprof.reports.sections.live import LiveTable
from _aprof.runtime.profile.holders import Heap, Holder, Walk
from instrument import Note, Pauses, Place, Profile, Row

MAKE = Place("make", "app", "app.py", 1, 0, 2, 4, 2, 9, 2, "CALL")
WHOLE = Profile(
    (Row(MAKE, "set", stack=(Place("main", "app", "app.py"),), count=3, bytes=648),),
    started_ns=1, elapsed=1.0, stack_depth=2, heap_step=1, timeline_step_ns=1, pauses=(Pauses(9, 1, 1),),
    heaps=(Heap(walks=(Walk(holders=(Holder(("app", ".KEPT"), "set", 3, bytes=648),)),)),),
)  # fmt: skip
TEXT = "Incomplete: <b>7</b> *died*\x1b\n|."
VISIBLE = "Incomplete: <b>7</b> *died*\\x1b\\n|."
SHORT = WHOLE.with_notes([Note("worker-missing", "incomplete", TEXT)])
MANY = WHOLE.with_notes(
    [
        *(Note("worker-missing", "incomplete", f"Incomplete: worker {n} is missing.") for n in range(300)),
        Note("out-of-memory", "incomplete", "Incomplete: no memory."),
    ]
)


def text(profile, **view):
    return render(profile, View(**view)).decode()


@pytest.mark.parametrize("section", [None, *SECTIONS])
def test_text_views_start_with_it_and_give_no_verdict(section):
    shown = text(SHORT, section=section)
    assert (shown.splitlines()[1], shown.count("Incomplete")) == (VISIBLE, 1)
    if verdict := {"leaks": "No site keeps growing", "gc": "not the problem"}.get(section):
        assert verdict in text(WHOLE, section=section)
        assert verdict not in shown


def test_an_empty_one_does_not_blame_the_options():
    assert "--enable" not in text(replace(SHORT, rows=(), started_ns=0))


def test_hundreds_of_notes_leave_the_first_screen_to_the_report():
    stream = io.StringIO()
    LiveTable(View(), stream, in_place=False).update(MANY)
    for shown in (text(MANY), text(MANY, format="markdown"), stream.getvalue()):
        screen = "\n".join(shown.splitlines()[:12])
        assert all(part in screen for part in ("worker 0 ", "no memory", "298 more", "app.make"))
    assert text(MANY, notes=True).count("Incomplete") == 301


@pytest.mark.parametrize("name", [None, *FORMATS])
def test_stderr_has_it_unless_the_user_reads_it_in_the_output(name, tmp_path, capfd):
    def warnings(profile, *destination, **options):
        deliver(profile, View(name), *destination, **options)
        return capfd.readouterr().err

    path, said = str(tmp_path / "out"), f"aprof: {VISIBLE}\n"
    assert warnings(SHORT, path, None) == said
    assert warnings(SHORT, path, None, quiet=True) == warnings(WHOLE, path, None) == ""
    assert len(warnings(MANY, path, None).splitlines()) == 4
    is_read = name in (None, "text", "markdown")
    assert warnings(SHORT, None, io.TextIOWrapper(io.BytesIO())) == ("" if is_read else said)


def test_json_on_stderr_stays_json_and_csv_stays_csv(capfd):
    deliver(SHORT, View("json"), None, sys.__stderr__)
    document = json.loads(capfd.readouterr().err)
    assert (document["incomplete"], document["notes"][0]["text"]) == (True, TEXT)
    assert [row["bytes"] for row in csv.DictReader(io.StringIO(text(SHORT, format="csv")))] == ["648"]


def test_markdown_the_notebook_and_speedscope():
    page = MarkdownIt().enable("table").render(text(SHORT, format="markdown"))
    for shown in (page, SHORT._repr_html_()):
        assert VISIBLE.replace("<", "&lt;").replace(">", "&gt;") in shown.partition("<table>")[0]
        assert ">648</td>" in shown
    document = json.loads(text(SHORT, format="speedscope"))
    assert document["name"].startswith(VISIBLE)
    assert document["profiles"][0]["name"].startswith(VISIBLE)


def test_pprof_and_callgrind_readers_print_it(project):
    need_module("gprof2dot")
    profile = MANY.with_notes(SHORT.notes + MANY.notes)
    for name, reader in (("pprof", ["go", "tool", "pprof", "-top"]), ("callgrind", ["callgrind_annotate"])):
        project.write(name, render(profile, View(name)))
        shown = project.command(need_tool(reader[0]), *reader[1:], name).stdout
        screen = "\n".join(shown.splitlines()[:24])
        assert all(part in screen for part in (VISIBLE, "299 more", "648"))
    assert "app.make" in project.python("-m", "gprof2dot", "-f", "callgrind", "callgrind").stdout


def test_the_commands_that_read_files(project):
    SHORT.save(project.path / "short")
    for words in (["annotate", "short"], ["merge", "short", "short", "-o", "sum"]):
        done = project.aprof(*words)
        assert (done.stdout + done.stderr).count(VISIBLE) == 1


@pytest.mark.parametrize(("side", "files"), [("old", ["short", "whole"]), ("new", ["whole", "short"])])
def test_diff(project, side, files):
    SHORT.save(project.path / "short")
    WHOLE.save(project.path / "whole")
    done = project.refuses("diff", *files, "--fail-over", "5", saying="--allow-incomplete")
    assert "short is incomplete: <b>7</b>" in done.stderr
    assert done.stdout.splitlines()[1] == f"{VISIBLE} (In the {side} profile.)"
    assert "Nothing grew" not in done.stdout
    done = project.aprof("diff", *files, "--fail-over", "5", "--allow-incomplete", "--format", "json")
    document = json.loads(done.stdout)
    assert [name for name in ("old", "new") if document[name]["incomplete"]] == [side]
    assert (document[side]["notes"][0]["text"], done.stderr.count(VISIBLE)) == (TEXT, 1)
