"""Each format is read back by a reader that this project did not write."""

import csv
import io
import json
import os
import re
import shutil
import sys
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt
from native_job import JOB
from support import ROOT, Project, count, missing, need_module, need_tool, slow

from instrument import Place, Profile, Row, Source

NASTY = "=</script><img src=x onerror=alert(1)>[red]\x1b[31m;|a\nb größe \udc80 12"
VISIBLE = "=</script><img src=x onerror=alert(1)>[red]\\x1b[31m;|a\\nb größe \\udc80 12"
PLACE = Place(NASTY, "", f"/{NASTY}".replace("</", "<"), 1, 0, 1, 0, 1, 9, 2, "CALL")
HOSTILE = Profile(
    (Row(PLACE, NASTY, labels=((NASTY, NASTY),), thread=NASTY, stack=(PLACE,), count=3, bytes=700),),
    not_measured=(NASTY,),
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


@pytest.fixture
def open_page():
    need_module("playwright")
    from playwright.sync_api import sync_playwright

    problems = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=need_tool("chromium"), args=["--disable-background-networking"]
        ).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url),
        )

        def opened(project):
            project.report("--format", "html", "-o", "out.html")
            page.goto((project.path / "out.html").as_uri())
            page.wait_for_selector("#table tbody tr")
            return page

        yield opened
    assert problems == []


@slow
def test_html_in_a_browser(queens, open_page):
    page, profile = open_page(queens), queens.load()
    assert f"{profile.total_bytes:,} bytes" in page.inner_text("#total")
    assert page.inner_text("mark") == "[*items, item]"
    assert page.locator("#timeline path").count() == 2 + any(record.timeline for record in profile.memory)

    frame = page.locator("#flame .frame", has_text="is_safe").last
    frame.click()
    page.wait_for_function("document.querySelectorAll('#flame .fade').length > 0")
    page.click("#reset")
    page.wait_for_function("document.querySelectorAll('#flame .fade').length === 0")
    page.fill("#search", "range_iter")
    page.wait_for_function("document.querySelector('#flame rect[fill=\"#e879f9\"]')")
    page.click("#by >> text=Type")
    assert page.locator("#table tbody tr").count() == 1
    page.fill("#search", "")

    page.click("#table th >> text=Type")
    types = page.locator("#table td.type").all_inner_texts()
    assert types.index("function") < types.index("list") < types.index("range")
    page.click("#measure >> text=Live")
    page.click("#unit >> text=Count")
    assert f"{count(profile, field='live_bytes'):,} bytes" in page.inner_text("#total")


@slow
def test_html_keeps_text_as_text(project, open_page):
    HOSTILE.save(project.path / "out.aprof")
    page = open_page(project)
    assert VISIBLE in page.inner_text("#table")
    assert page.locator("img").count() == 0


@slow
def test_html_for_pygments_is_small(project):
    project.aprof(
        "--enable",
        "--stack",
        "16",
        "--format",
        "html",
        "-o",
        "out.html",
        "-m",
        "pygments",
        "-f",
        "html",
        os.__file__,
    )
    assert (project.path / "out.html").stat().st_size < 1_000_000


def test_a_missing_extra_is_named_with_its_command(project):
    program = "import sys; sys.modules['opentelemetry'] = None; import instrument.integrations.opentelemetry"
    assert "pip install '.[opentelemetry]'" in project.command(sys.executable, "-c", program, status=1).stderr


def test_html_shows_gaps_on_the_first_screen(project, open_page):
    notes = tuple(f"Incomplete: {NASTY} {n}" for n in range(300))
    Profile(HOSTILE.rows, not_measured=notes).save(project.path / "out.aprof")
    page = open_page(project)
    assert f"Incomplete: {VISIBLE} 0" in page.inner_text("#alerts")
    assert page.locator("#alerts").bounding_box()["y"] < page.locator("#flame").bounding_box()["y"] < 360
    assert (page.locator("#notes li").count(), page.locator("img").count()) == (300, 0)


def test_native_memory_in_pprof(project):
    go = need_tool("go")
    JOB.save(project.path / "out.aprof")
    project.report("--peak", "--format", "pprof", "-o", "out.pb.gz")

    def top(*options):
        return project.command(go, "tool", "pprof", "-top", "-unit=B", *options, "out.pb.gz").stdout

    assert "accounting for 93000000B" in top("-tagfocus=library=lxml.etree")
    estimated = top("-tagfocus=estimated=true")
    assert "accounting for 180000000B" in estimated
    assert "Peak 400 MB resident" in estimated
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


def test_native_memory_in_html(project, open_page):
    JOB.save(project.path / "out.aprof")
    page = open_page(project)
    assert "Peak 400 MB resident: 62 before the start" in page.inner_text("#balance")
    assert page.locator("#balance").bounding_box()["y"] < 200
    assert page.inner_text("#total").startswith("~315,000,000 bytes · 1,000 objects")
    assert page.locator("#source .margin").all_inner_texts() == [
        "~100,000,000",
        "~80,000,000",
        "93,000,000",
        "35,000,000",
    ]
    assert page.locator("#timeline path.resident").count() == 1
    page.click("#by >> text=Type")
    lines = [line.split("\t")[1::2] for line in page.locator("#table tbody tr").all_inner_texts()]
    assert lines[:2] == [["~180,000,000", "<resident>"], ["93,000,000", "<malloc> in lxml.etree"]]
