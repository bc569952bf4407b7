"""Each format is read back by a reader that this project did not write."""

import csv
import io
import json
import re
import shutil
import sys
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt
from native_job import JOB
from support import ROOT, Project, count, missing, need_module, need_tool

from instrument import Note, Place, Profile, Row, Source

NASTY = "=</script><img src=x onerror=alert(1)>[red]\x1b[31m;|a\nb größe \udc80 12"
VISIBLE = "=</script><img src=x onerror=alert(1)>[red]\\x1b[31m;|a\\nb größe \\udc80 12"
PLACE = Place(NASTY, "", f"/{NASTY}".replace("</", "<"), 1, 0, 1, 0, 1, 9, 2, "CALL")
HOSTILE = Profile(
    (Row(PLACE, NASTY, labels=((NASTY, NASTY),), thread=NASTY, stack=(PLACE,), count=3, bytes=700),),
    notes=(Note("other", "info", NASTY),),
    command=NASTY,
    stack_depth=2,
    sources={PLACE.file: Source(0, {1: NASTY})},
)


@pytest.fixture(scope="module")
def queens(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("queens"))
    project.aprof(
        "--enable",
        "--stack",
        "all",
        "--timeline",
        "1",
        "-o",
        "out.aprof",
        ROOT / "benchmarks/nqueens.py",
        "7",
    )
    return project


@pytest.fixture(params=["queens", "hostile"])
def recorded(request, project, queens):
    (HOSTILE if request.param == "hostile" else queens.load()).save(project.path / "out.aprof")
    return project


def test_pprof(recorded):
    go, profile = need_tool("go"), recorded.load()
    recorded.report("--format", "pprof", "-o", "out.pb.gz")
    raw = recorded.command(go, "tool", "pprof", "-raw", "out.pb.gz").stdout
    assert "alloc_objects/count alloc_space/bytes[dflt] inuse_objects/count inuse_space/bytes" in raw
    samples = [list(map(int, values.split())) for values in re.findall(r"^((?: +\d+){4}): ", raw, re.M)]
    totals = [sum(column) for column in zip(*samples, strict=True)]
    live_objects = count(profile, field="live_count", kind="result") + count(
        profile, field="live_count", kind="implicit"
    )
    assert totals == [
        profile.total_count,
        profile.total_bytes,
        live_objects,
        count(profile, field="live_bytes"),
    ]
    assert "\x1b" not in raw
    assert VISIBLE in raw or ("__main__.<module>" in raw and "type:[list]" in raw)


def test_callgrind(recorded):
    profile = recorded.load()
    recorded.report("--format", "callgrind", "-o", "callgrind.out")
    done = recorded.command(need_tool("callgrind_annotate"), "--auto=no", "--threshold=100", "callgrind.out")
    assert re.search(rf"{profile.total_bytes:,} \(100.0%\) +{profile.total_count:,} .*TOTALS", done.stdout)
    own = re.findall(r"^ *([\d,]+) \(", done.stdout.partition("file:function")[2], re.M)
    assert (sum(int(size.replace(",", "")) for size in own), done.stderr) == (profile.total_bytes, "")
    need_module("gprof2dot")
    graph = recorded.python("-m", "gprof2dot", "-f", "callgrind", "-n0", "callgrind.out").stdout
    assert sum(map(float, re.findall(r"\\n\(([\d.]+)%\)", graph))) == pytest.approx(100, abs=0.1)


def test_speedscope(recorded):
    document = json.loads(recorded.report("--format", "speedscope"))
    assert sum(document["profiles"][0]["weights"]) == recorded.load().total_bytes
    viewer = shutil.which("speedscope") or missing("speedscope")
    schema = next(Path(viewer).resolve().parents[1].rglob("file-format-schema.json"))
    jsonschema.validate(document, json.loads(schema.read_text()))


def test_collapsed(recorded):
    stacks = [line.rsplit(" ", 1) for line in recorded.report("--format", "collapsed").splitlines()]
    assert sum(int(weight) for _, weight in stacks) == recorded.load().total_bytes
    assert {len(frames.split(";")) for frames, _ in stacks} <= {
        len(row.stack) + 2 for row in recorded.load().rows
    }
    assert not any(re.search(r" \d+$|\x1b", frames) for frames, _ in stacks)


def test_csv(recorded):
    rows = list(csv.DictReader(io.StringIO(recorded.report("--format", "csv"))))
    assert sum(int(row["bytes"]) for row in rows) == recorded.load().total_bytes
    assert not any(cell.startswith("=") or "\x1b" in cell for row in rows for cell in row.values())


def test_markdown(recorded):
    tokens = (
        MarkdownIt().enable("table").parse(recorded.report("--format", "markdown", "--top", "0", "--imports"))
    )
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    texts = ["".join(part.content for part in cell) for cell in cells]
    sizes = [int(text.replace(",", "")) for text in texts[7::6]]
    assert sum(sizes[:-1]) == sizes[-1] == recorded.load().total_bytes
    assert VISIBLE in texts or "__main__.appended" in texts


@pytest.mark.parametrize(
    "words", [["report"], ["report", "--by", "label"], ["report", "--tree"], ["annotate"]]
)
def test_terminal_output_keeps_text_as_text(project, words):
    HOSTILE.save(project.path / "out.aprof")
    for encoding in ("utf-8", "ascii"):
        shown = project.aprof(*words, "out.aprof", env={"PYTHONIOENCODING": encoding}).stdout
        assert "\x1b" not in shown
        assert "[red]\\x1b[31m" in re.sub(r"\s", "", shown)


def test_notebook_table_is_escaped():
    assert "&lt;img" in HOSTILE._repr_html_()
    assert "<img" not in HOSTILE._repr_html_()


def test_a_missing_extra_is_named_with_its_command(project):
    program = "import sys; sys.modules['opentelemetry'] = None; import instrument.integrations.opentelemetry"
    assert "pip install '.[opentelemetry]'" in project.command(sys.executable, "-c", program, status=1).stderr


def test_native_memory_in_pprof(project):
    go = need_tool("go")
    JOB.save(project.path / "out.aprof")
    project.report("--peak", "--format", "pprof", "-o", "out.pb.gz")

    def top(*options):
        return project.command(go, "tool", "pprof", "-top", "-unit=B", *options, "out.pb.gz").stdout

    assert "accounting for 93000000B" in top("-tagfocus=library=lxml.etree")
    estimated = top("-tagfocus=estimated=true")
    assert "accounting for 180000000B" in estimated
    assert "Peak footprint 395 MB" in estimated
    assert "~180,000,000 of these bytes" in estimated


def test_native_memory_in_callgrind(project):
    JOB.save(project.path / "out.aprof")
    project.report("--format", "callgrind", "-o", "out.callgrind")
    reader = need_tool("callgrind_annotate")
    own = project.command(reader, "--auto=no", "--threshold=100", "out.callgrind").stdout
    assert re.search(r"^ *93,000,000 .*<malloc> in lxml.etree$", own, re.M)
    assert re.search(r"^ *180,000,000 .*~<resident> \(estimated\)$", own, re.M)
    below = project.command(reader, "--auto=no", "--inclusive=yes", "out.callgrind").stdout
    assert re.search(r"^ *308,000,000 .*app.job ", below, re.M)
