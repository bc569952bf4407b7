"""Every view, with every option and in every format: the option changes the output, or is refused by name."""

import base64
import csv
import io
import json
import re
import zlib
from dataclasses import replace

import pytest
from click.testing import CliRunner
from shop_profile import EDITED, MB, SHOP, WORKERS

from _aprof.analysis.view import FORMATS, SECTIONS, View
from _aprof.cli import files, options
from _aprof.reports.output import render
from _aprof.runtime.system.errors import OptionError

FILTERS = [
    "--module=shop.cache",
    "--function=search",
    "--type=str",
    "--label=route=/orders",
    "--thread=worker",
]
GROUPS = ["type", "site", "function", "package", "process", "thread", "label", "label:route"]
SELECTION = [
    *FILTERS, *(f"--by={by}" for by in GROUPS),
    "--top=1", "--sort=count", "--sort=stack", "--imports", "--live", "--peak", "--exact",
]  # fmt: skip
OPTIONS = [*SELECTION, "--process=102", "--all-frames", "--notes", "--no-source"]


def test_the_matrix_has_every_option():
    tried = {word.partition("=")[0] for word in OPTIONS} | {f"--{name}" for name in SECTIONS}
    assert {one.opts[-1] for one in files.report.params if one.name != "files"} - tried == {
        "--output",
        "--format",
    }


def is_so_already(option, section, format):
    """Whether the output is what the option asks for even without it. Each has its reason."""
    is_data = format not in ("text", "html", "markdown")
    return {
        "--exact": format != "html",  # as whenever the output is no terminal
        "--imports": is_data or section == "holders",  # these never fold imports
        "--all-frames": is_data,  # and these never fold frames
        "--notes": is_data,  # they have every note, or it goes to stderr
        # These have no source or command in them.
        "--no-source": format in ("collapsed", "pprof", "markdown")
        or (section == "holders" and format in ("csv", "text")),
        "--by=site": format in ("pprof", "callgrind"),  # each sample has its line
        "--sort=count": section == "holders" and format == "callgrind",  # it has both figures, in no order
    }.get(option, False)


def outcome(*words):
    context = files.report.make_context("report", ["file", *words])
    with context:
        return render(WORKERS, options.view_of(context.params))


def without_heading(output, format):
    """A heading that only repeats the option does not count as obeying it."""
    if format == "text":
        return re.sub(rb"\A.*\n(Only:.*\n)?", b"", output)
    if format == "json":
        return json.loads(output) | {"filters": None}
    return output


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("section", [None, *SECTIONS])
def test_an_option_is_obeyed_or_refused(section, format):
    base = [f"--format={format}", *[f"--{section}"] * bool(section)]
    try:
        plain = without_heading(outcome(*base), format)
    except OptionError as error:
        assert f"--{section} has no {format} form" in str(error)
        assert format not in ("text", "html")
        return
    ignored = []
    for option in OPTIONS:
        try:
            if without_heading(outcome(*base, option), format) == plain:
                ignored.append(option)
        except OptionError as error:
            assert option.partition("=")[0] in str(error)
    defaults = {"tree": ["--by=function", "--sort=stack", "--no-source"], "gc": ["--by=site"]}.get(
        section, []
    )
    assert [one for one in ignored if one not in defaults and not is_so_already(one, section, format)] == []


@pytest.mark.parametrize(
    "command",
    ["annotate old", *(f"diff old new --format={name}" for name in ("text", "json", "html"))],
)
def test_the_other_commands_obey_or_refuse(monkeypatch, tmp_path, command):
    monkeypatch.chdir(tmp_path)
    # A third change, of many small objects, so that the two orders differ.
    replace(SHOP, rows=(*SHOP.rows, SHOP.rows[-1]._replace(type="float", count=10**6))).save("old")
    EDITED.save("new")
    name, *base = command.split()

    def run(*words):
        return CliRunner().invoke(getattr(files, name), [*base, *words], catch_exceptions=False).stdout

    ignored = []
    for option in SELECTION:
        try:
            ignored += [option] * (run(option) == run())
        except OptionError as error:
            assert option.partition("=")[0] in str(error)
    # Output that is piped is exact, `diff` is by site, and this profile has only one file to annotate.
    assert set(ignored) <= {"--exact", "--by=site", *["--top=1"] * (name == "annotate")}


def test_each_view_has_its_own_heading():
    views = [[], ["--live"], ["--peak"], ["--sort=count"], ["--sort=stack"], ["--tree", "--peak"]]
    views += [*([f"--{name}"] for name in SECTIONS), *([f"--by={by}"] for by in GROUPS)]
    assert len({outcome(*words).splitlines()[0] for words in views}) == len(views)


@pytest.mark.parametrize("format", ["text", "markdown", "json", "speedscope", "callgrind"])
def test_filters_are_named(format):
    assert b"--type str" in outcome(f"--format={format}", "--type=str", "--process=101")


def test_data_formats_sum_by_group():
    expected = {"route=/orders": 81_010_000, "route=/search": 33 * MB, "(no label)": 40_990_000}
    view = View(by="label:route")
    groups = json.loads(render(SHOP, view._replace(format="json")))["groups"]
    assert {group["group"]: group["bytes"] for group in groups if not group["estimated"]} == expected
    assert [(group["group"], group["bytes"]) for group in groups if group["estimated"]] == [
        ("route=/search", 5 * MB)
    ]
    assert groups[0]["count"] == 200_000 + 400_000 + 50_000 + 900_000 + 10  # and not the 5,000 blocks
    rows = csv.DictReader(io.StringIO(render(SHOP, view._replace(format="csv")).decode()))
    assert {row["group"]: int(row["bytes"]) for row in rows if row["estimated"] == "False"} == expected
    stacks = [
        line.rsplit(" ", 1) for line in render(SHOP, view._replace(format="collapsed")).decode().splitlines()
    ]
    assert sum(int(size) for frames, size in stacks if frames.startswith("route=/search;")) == 38 * MB


def test_top_keeps_a_graph_s_total():
    lines = render(SHOP, View(format="collapsed", top=2)).decode().splitlines()
    assert sorted(int(line.rpartition(" ")[2]) for line in lines) == [5 * MB, 30 * MB, 40 * MB, 85 * MB]


def test_the_page_opens_with_the_options():
    page = outcome("--format=html", "--by=thread", "--peak", "--sort=count").decode()
    initial = json.loads(zlib.decompress(base64.b64decode(re.search(r'id="data">(.*?)<', page)[1])))[
        "initial"
    ]
    assert (initial["by"], initial["measure"], initial["unit"]) == ("thread", "peak", "count")


def test_a_view_beside_a_saved_profile_is_printed(project):
    assert project.profile("made = {1}", "--by", "type").rows
    assert "Allocated, by type" in project.last.stderr
    project.profile("made = {1}", "--tree")  # which only says what to record
    assert project.last.stderr == ""


def test_a_project_s_default_gives_way_where_a_flag_is_refused(project):
    project.write("pyproject.toml", '[tool.aprof]\nsort = "stack"')
    project.write("app.py", "made = {1}")
    assert "Garbage collector" in project.aprof("--enable", "--gc", "app.py").stderr
    project.refuses("--enable", "--gc", "--sort", "stack", "app.py", saying="Drop --sort stack")
