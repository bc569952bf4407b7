import base64
import io
import json
import os
import pty
import re
import subprocess
import sys
import zlib
from array import array
from dataclasses import replace

import pytest
from support import ROOT, slow

from _aprof.analysis.difference import Difference
from _aprof.analysis.grouping import inclusive
from _aprof.analysis.view import View
from _aprof.reports.output import render
from _aprof.reports.sections import diff
from _aprof.reports.terminal import TextWriter
from _aprof.runtime.profile.memory import Balance, Memory
from _aprof.runtime.profile.series import PackedSeries
from instrument import Place, Profile, Row, Source

TOTAL = Place("total", "shop.cart", "/srv/shop/cart.py", 41, 0, 42, 11, 42, 17, 8, "CALL")
LOAD = Place("load", "shop.api", "/srv/shop/api.py", 12, 0, 13, 4, 13, 9, 2, "CALL")
SHOP = Profile(
    (
        Row(TOTAL, "shop.cart.Line", count=100_000, bytes=8_800_000, live_count=1, live_bytes=88),
        Row(TOTAL._replace(pc=20), "list", count=100_000, bytes=7_200_000),
        Row(LOAD, "str", "implicit", via="json", count=90_000, bytes=6_000_000),
        Row(LOAD, "dict", importing=True, count=31_000, bytes=4_000_000),
    ),
    sources={TOTAL.file: Source(0, {42: "    return Line()"})},
)


def lines(profile=SHOP, **view):
    return [" ".join(line.split()) for line in render(profile, View(**view)).decode().splitlines()]


def test_the_default_report():
    assert lines()[2:9] == [
        "% Bytes Count Function, and its lines",
        "61.5 16,000,000 200,000 shop.cart.total cart.py:42 Line()",
        "33.8 8,800,000 100,000 shop.cart.Line",
        "27.7 7,200,000 100,000 list",
        "23.1 6,000,000 90,000 shop.api.load api.py:13 str (via json)",
        "15.4 4,000,000 31,000 (imports: --imports expands them)",
        "26,000,000 321,000 total",
    ]


def test_a_figure_stands_only_beside_the_line_that_made_it(project):
    project.write(
        "app.py", "def main():\n" + "".join(f"    {n} = [0] * 4_000_000\n" for n in "abc") + "main()"
    )
    report = project.aprof("--enable", "--peak", "app.py").stderr
    beside = re.findall(r"^ *[\d.]+ +([\d,]+) .*app.py:(\d)  \[0\] \* 4_000_000", report, re.M)
    assert sorted(beside) == [(f"{sys.getsizeof([0] * 4_000_000):,}", line) for line in "234"]
    assert not re.search(r"96,\d+,\d+ .*app.py", report)


@pytest.mark.parametrize(("resident", "is_hinted"), [(50_000_000, True), (700_000_000, False)])
def test_a_wider_scope_is_suggested_only_for_a_real_share_of_the_process(resident, is_hinted):
    sized = replace(SHOP, memory=(Memory(native=True, peak=Balance(other=resident)),))
    assert ("--include json" in " ".join(lines(sized))) == is_hinted


def test_trifles_and_the_interpreter_do_not_crowd_out_the_answer():
    trifles = (Row(LOAD._replace(function=f"trifle{n}"), "int", count=1, bytes=900) for n in range(5))
    shown = lines(
        replace(SHOP, rows=(Row(Place("<interpreter>"), "str", bytes=9_000_000), *SHOP.rows, *trifles))
    )
    assert [line.split()[3] for line in shown[3:9]] == [
        "shop.cart.total", "shop.cart.Line", "list", "shop.api.load", "<interpreter>", "(5",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("change", "is_shown"),
    [({}, True), ({"is_window": True}, False), ({"is_cumulative": True}, False), ({"stack_depth": 8}, False),
     ({"host": "other"}, False), ({"python": "3.14.0"}, False), ({"processes": 2}, False)],
)  # fmt: skip
def test_diff_compares_times_only_of_like_runs(change, is_shown):
    old, page = replace(SHOP, elapsed=1.0), TextWriter(io.StringIO())
    diff.write(page, Difference(old, Profile.from_bytes(replace(old, **change).to_bytes()), View()))
    assert ("seconds elapsed" in page.text()) == is_shown


def test_the_other_levels():
    assert "23.1 6,000,000 90,000 84.6 shop.api.load api.py:12" in lines(by="function")
    assert "23.1 6,000,000 90,000 str" in lines(by="type")
    assert "8 shop.cart.Line shop.cart.total cart.py:42:11-17 Line()" in " ".join(lines(by="site"))
    assert "38.5 10,000,000 121,000 shop.api.load api.py:13" in lines(imports=True)
    assert "23.1 6,000,000 90,000 (1 more: --top 0 shows them)" in lines(top=1)
    assert "88 1 total" in lines(measure="live")


@pytest.mark.parametrize(
    ("view", "total"),
    [({"module": ("shop",)}, 26_000_000), ({"module": ("*.api",)}, 10_000_000), ({"function": ("total",)}, 16_000_000),
     ({"type": ("Line", "str")}, 14_800_000), ({"module": ("sho",)}, 0)],
)  # fmt: skip
def test_filters(view, total):
    assert json.loads(render(SHOP, View(format="json", **view)))["total_bytes"] == total


def test_json_has_the_documented_keys():
    document = json.loads(render(SHOP, View(format="json")))
    assert (document["total_bytes"], document["total_count"], document["not_measured"]) == (
        26_000_000,
        321_000,
        [],
    )
    keys = "function module file line column end_line end_column pc opcode type kind count bytes live_count live_bytes via importing"
    assert all(document["rows"][0][key] == getattr(SHOP.rows[0], key) for key in keys.split())


def test_json_has_the_timeline_of_a_long_run():
    row = SHOP.rows[0]._replace(timeline=PackedSeries(array("q", [1, 2, 3, 4, 5, 6])))
    document = json.loads(render(Profile((row,)), View(format="json")))
    assert document["rows"][0]["timeline"] == [[1, 2, 3], [4, 5, 6]]


def test_untyped_rows_are_explained_with_their_source(project):
    project.profile("items = []\nfor n in range(10_000):\n    items.append(None)")
    report = project.report()
    assert re.search(r"app.py:3 +items.append\(None\) +<growth>", report)
    assert "<growth> is what resizing added" in " ".join(report.split())


def test_forced_colour_leaves_a_pipe_exact_and_a_file_plain(project):
    SHOP.save(project.path / "out.aprof")
    assert "8,800,000" in project.aprof("report", "out.aprof", env={"FORCE_COLOR": "1"}).stdout
    project.aprof("report", "out.aprof", "-o", "out.txt", env={"FORCE_COLOR": "1"})
    assert "\x1b" not in (project.path / "out.txt").read_text()


def test_a_terminal_gets_colour_and_its_own_width(project):
    SHOP.save(project.path / "out.aprof")
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "instrument", "report", project.path / "out.aprof", "--by", "site"]
    subprocess.run(
        command,
        stdout=terminal,
        env={**os.environ, "COLUMNS": "60", "TERM": "xterm", "NO_COLOR": ""},
        check=True,
    )
    shown = os.read(reader, 65536).decode()
    assert "\x1b[" in shown and "8.8 MB" in shown
    assert max(map(len, re.sub(r"\x1b\[[\d;]*m", "", shown).splitlines())) <= 60


@slow
def test_the_stack_profile_finds_the_caller_that_the_flat_one_hides(project):
    project.aprof("--enable", "--stack", "all", "-o", "out.aprof", ROOT / "benchmarks/nqueens.py", "6")
    assert "appended" in project.report("--by", "function").splitlines()[3]
    table = re.findall(
        r"^ +[\d,]+ +([\d.]+) +[\d,]+ +([\d.]+)  __main__.(\S+)  nqueens.py:(\d+)",
        project.report("--sort", "stack"),
        re.M,
    )
    assert max(float(stack) for _, stack, *_ in table) <= 100  # though `solutions` recurses
    blamed = [row for row in project.load().rows if row.function == "appended"]
    through_is_safe = sum(row.bytes for row in blamed if row.stack[0].function == "is_safe")
    assert through_is_safe > 0.8 * sum(row.bytes for row in blamed)
    assert ("0.0", f"{100 * through_is_safe / project.load().total_bytes:.1f}", "is_safe", "15") in table
    assert re.findall(r"__main__\.(\w+)", project.report("--tree"))[:2] == ["solutions", "solutions"]


@slow
def test_no_source_keeps_source_out(project):
    profile = project.profile("made = ['secret', len]", "--no-source")
    assert profile.sources == {}
    project.profile("made = ['secret', len]")

    def shown(name, *options):
        text = project.report("--format", name, "--by", "site", "--top", "0", *options)
        packed = re.search(r'id="data">(.*?)<', text)
        return zlib.decompress(base64.b64decode(packed[1])).decode() if packed else text

    for name in ("html", "json", "csv", "markdown", "text"):
        assert "secret" in shown(name)
        assert "secret" not in shown(name, "--no-source")


def test_annotate_shows_the_margin_and_notices_a_change(project):
    project.profile("for n in (1, 2, 3):\n    n = {n}\n")
    size = sys.getsizeof({1})
    assert re.search(rf"{3 * size} +3 +2 +n = {{n}}", project.aprof("annotate", "out.aprof", "app.py").stdout)
    project.write("app.py", "# edited\n")
    shown = project.aprof("annotate", "out.aprof").stdout
    assert "has changed" in shown
    assert "n = {n}" in shown


@slow
@pytest.mark.parametrize("options", [[], ["--no-source"]])
def test_diff_matches_sites_across_moved_lines_and_paths(project, options):
    body = "def steady():\n    return [{{n}} for n in range(100)]\ndef varies():\n    return [bytearray(n) for n in [900] * {}]\nsteady(); varies()"
    project.write("old/app.py", body.format(10))
    project.write("new/app.py", "# moved\n\n" + body.format(20))
    for name in ("old", "new"):
        project.aprof("--enable", *options, "-o", f"{name}.aprof", f"{name}/app.py")
    changes = json.loads(project.aprof("diff", "old.aprof", "new.aprof", "--format", "json").stdout)[
        "changes"
    ]
    assert (changes[0]["type"], changes[0]["count"]) == ("bytearray", 10)
    assert not any("steady" in change["function"] for change in changes)
    assert (
        "seconds elapsed"
        in project.aprof("diff", "old.aprof", "new.aprof", "--fail-over", "5%", status=1).stdout
    )
    project.aprof("diff", "old.aprof", "new.aprof", "--fail-over", "50")
    project.aprof("diff", "new.aprof", "old.aprof", "--fail-over", "0%")
    project.refuses("diff", "old.aprof", "new.aprof", "--fail-over", "lots", saying="such as 5%")


def test_callers_that_tie_are_listed_outermost_first():
    callers = tuple(Place(f"caller_{depth}") for depth in range(12))
    below = inclusive([Row(Place("leaf"), stack=callers, bytes=8)], lambda row: row.bytes)
    assert list(below) == [Place("leaf"), *reversed(callers)]
