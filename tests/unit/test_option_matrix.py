"""Every view, with every option and in every format: the option has its effect, or is refused by name.

The expected figures are worked out here from the rows and holders in shop_profile.py.
"""

import csv
import io
import json
import re
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import pytest
from click.testing import CliRunner
from report_readers import items_of, page_data, text_of, total_of
from shop_profile import EDITED, MB, RECORD, ROWS, SHOP, WORKERS

from _aprof.analysis.view import FORMATS, STACK_FORMATS, View
from _aprof.analysis.view import SECTIONS as ALL_SECTIONS
from _aprof.cli import files, options
from _aprof.reports.output import render
from _aprof.reports.sections.report import write_report
from _aprof.reports.terminal import TextWriter
from _aprof.runtime.system.errors import OptionError
from aprof import Place, Row

#: Those that are options. `explain` is a command.
SECTIONS = [name for name in ALL_SECTIONS if name != "explain"]

#: The rows of WORKERS, each with its process.
OF_WORKERS = [(101, row) for row in ROWS] + [(102, row) for row in ROWS if row.thread == "worker"]
#: Its holders: the process, where the objects were made or else who holds them, their bytes and growth.
HOLDERS = [
    (pid, origin, size, growth)
    for pid, scale in ((101, 1), (102, 2))
    for origin, size, growth in [
        (ROWS[4], 12 * MB * scale, 12 * MB * scale),
        (ROWS[5], 2_400_000 * scale, 2_400_000 * scale),
        (Row(Place("", "shop.cache"), "bytes"), 8 * MB, 0),
        (ROWS[9], 36 * MB, 0),
    ]
]
#: Each with a test of a process and a row.
FILTERS = {
    "--module=shop.views": lambda pid, row: row.module == "shop.views",
    "--module=shop.cache": lambda pid, row: row.module == "shop.cache",
    "--function=search": lambda pid, row: row.function == "search",
    "--function=describe": lambda pid, row: row.function == "describe",
    "--type=dict": lambda pid, row: row.type == "dict",
    "--label=route=/orders": lambda pid, row: row.labels == (("route", "/orders"),),
    "--thread=worker": lambda pid, row: row.thread == "worker",
    "--process=102": lambda pid, row: pid == 102,
}
#: Each with one group: a pattern for its name, and a test for its rows.
GROUPS = {
    "type": (r"\bdict\b", FILTERS["--type=dict"]),
    "site": (r"dict.*describe|describe.*dict", lambda pid, row: row.place == RECORD),
    "function": (r"describe", FILTERS["--function=describe"]),
    "package": (
        r"\bshop\b(?!\.)",
        lambda pid, row: row.module == "shop.views" and not (row.package or row.library),
    ),
    "process": (r"process 102", FILTERS["--process=102"]),
    "thread": (r"\bworker\b", FILTERS["--thread=worker"]),
    "label": (r"/orders", FILTERS["--label=route=/orders"]),
    "label:route": (r"/orders", FILTERS["--label=route=/orders"]),
}


def outcome(*words):
    context = files.report.make_context("report", ["file", *words])
    with context:
        return render(WORKERS, options.view_of(context.params))


class Case(NamedTuple):
    """One view in one format, with some options."""

    section: str | None
    format: str
    options: tuple[str, ...] = ()

    @property
    @cache  # noqa: B019 - the cases last as long as the module
    def output(self):
        return outcome(
            f"--format={self.format}", *([f"--{self.section}"] if self.section else []), *self.options
        )

    @property
    def plain(self):
        return self._replace(options=())

    @property
    def items(self):
        return items_of(self.output, self.section, self.format)

    @property
    def total(self):
        return total_of(self.output, self.section, self.format)

    @property
    def text(self):
        return text_of(self.output, self.format)

    @property
    def initial(self):
        """How the page opens. test_page.py checks that a browser draws that."""
        return page_data(self.output)["initial"]

    @property
    def is_table(self):
        return self.format in ("text", "markdown")

    def expected(self, is_kept=lambda pid, row: True, field="bytes", with_imports=True):
        if self.section in ("holders", "leaks"):
            return sum(
                growth if self.section == "leaks" else size
                for pid, origin, size, growth in HOLDERS
                if is_kept(pid, origin)
            )
        field = "survived" if self.section == "gc" else field
        with_imports &= (self.section, self.format) != ("timeline", "text")
        rows = (row for pid, row in OF_WORKERS if is_kept(pid, row) and (with_imports or not row.importing))
        return sum(getattr(row, field) for row in rows)


def keeps_only(is_kept, case):
    assert case.total == case.expected(is_kept)


def measures(field, case):
    assert case.total == case.expected(field=field)


def sums_by(by, case):
    if case.format == "html":
        assert case.initial["by"] == by
        return
    pattern, is_kept = GROUPS[by]
    items = case.items
    if case.format in STACK_FORMATS and by in ("site", "function"):
        frames = {frame for name, _ in items for frame in name.split(";") if "describe" in frame}
        if case.format in ("collapsed", "speedscope"):  # the others have a line beside each frame's name
            assert all(("views.py:20" if by == "function" else "views.py:21") in frame for frame in frames)
        pattern, is_kept = r"describe[^;]*(;(dict|str|list))?$", GROUPS["function"][1]
    elif case.format in STACK_FORMATS:
        items = [(name.partition(";")[0], size) for name, size in items]
    elif case.section == "tree" and by in ("site", "function"):  # a function has a node under each caller
        assert ("views.py:21" in case.text) == (by == "site")
        return
    found = sum(size for name, size in items if re.search(pattern, name))
    assert found == case.expected(is_kept, with_imports=not case.is_table)
    assert case.total == case.plain.total


def lists_the_first(case):
    if case.format == "html":
        assert case.initial["top"] == 1
        return

    def listed(items):
        return [
            one
            for one in items
            if not re.search(r"^[\d,() ]*(total|all sites|imports|more|beyond)|;$", one.name)
        ]

    found, every = listed(case.items), listed(case.plain.items)
    # Callgrind adds up the rows of a line, and the heaviest row is not in the heaviest line.
    heaviest = (
        50 * MB if (case.section, case.format) == (None, "callgrind") else max(size for _, size in every)
    )
    assert len(found) < len(every) and found[0].size == heaviest
    if case.format not in ("json", "csv") and case.section not in ("leaks", "gc"):  # these have no total
        assert case.total == case.plain.total


def orders_by_count(case):
    if case.format == "html":
        assert case.initial["unit"] == "count"
        return
    # The first has the most objects, and the second has more bytes.
    many, large = {
        "holders": ("TAGS", "pandas"),
        "gc": ("700 ", " 90 "),
        "tree": ("describe", "QuerySet"),
    }.get(case.section, ("describe", "Order|orders"))
    if case.format in STACK_FORMATS:  # their readers sort, so the order shows only in what --top keeps
        kept = case._replace(options=("--sort=count", "--top=1")).items
        size, count = (7_200_000, 216_000) if case.section else (12 * MB, 900_000)
        found = max(figure for name, figure in kept if re.search(many, name))
        assert found == (count if case.format == "pprof" else size)  # pprof then opens with the counts
        return

    def is_first(one):
        text = one.text if one.section == "gc" else "\n".join(name for name, _ in one.items)
        return re.search(many, text).start() < re.search(large, text).start()

    assert is_first(case) and not is_first(case.plain)


def orders_by_stack(case):
    if case.format == "html":
        assert case.initial["sort"] == "inclusive"
    elif case.section == "tree":
        assert case.items == case.plain.items  # a tree is in that order already
    elif case.format == "text":
        # `describe(row)` allocates nothing itself, and what it calls made 21 MB, of which 7.2 MB is held.
        size = "7,200,000" if case.section else "21,000,000"
        assert re.search(rf"^ +0 +0.0 +{size} .*views.py:12", case.text, re.M)
    else:
        # The query's line made 60 MB in three rows, and so comes before the largest row, of 50 MB.
        kept = case._replace(options=("--sort=stack", "--top=1")).items
        assert 30 * MB in (sizes := [size for _, size in kept]) and 50 * MB not in sizes


def lists_imports(case):
    if case.format == "html":
        assert case.initial["imports"]
    else:
        assert "<module>" in case.text.replace("\\", "") or "pandas" in case.text
        assert not re.search(r"\(imports|but imports", case.text)


def lists_all_frames(case):
    if case.format == "html":
        assert not case.initial["fold"]
    elif case.section == "holders":  # its frames are the steps of a path, and none is a library's
        assert case.items == case.plain.items
    else:
        assert "_fetch_all" in case.text or (case.format == "csv" and "_get_response" in case.text)


def lists_notes(case):
    if case.format == "html":
        assert case.initial["notes"]
    elif case.format in ("text", "markdown", "json"):
        assert "This profile is made up." in case.text
    else:
        assert case.items == case.plain.items  # test_incomplete.py checks where these formats' notes go


def has_no_source(case):
    assert not re.search(r"order\.size|fromstring|select_related|shop\.wsgi", case.text.replace("\\", ""))
    assert case.total == case.plain.total


def is_exact(case):
    """Output that is not for a terminal is exact anyway, so the terminal has a test of its own."""
    assert case.initial["exact"] if case.format == "html" else case.output == case.plain.output


def is_of_peak(case):
    if case.section != "holders":
        return measures("peak_resident", case)
    assert case.total == case.expected()  # the holders are the same, and the words say when they were walked
    assert case.format != "text" or "These are the holders at the end" in case.output.decode()


EFFECTS = {
    **{option: partial(keeps_only, is_kept) for option, is_kept in FILTERS.items()},
    **{f"--by={by}": partial(sums_by, by) for by in GROUPS},
    "--live": partial(measures, "live_bytes"),
    "--peak": is_of_peak,
    "--top=1": lists_the_first,
    "--sort=count": orders_by_count,
    "--sort=stack": orders_by_stack,
    "--imports": lists_imports,
    "--all-frames": lists_all_frames,
    "--notes": lists_notes,
    "--no-source": has_no_source,
    "--exact": is_exact,
}
#: The views and formats that go together.
FORMS = {None: FORMATS, "holders": FORMATS, "leaks": ("text", "json", "html")}


def is_refused(option, section, format):
    """The rules of the manual, stated apart from the code that applies them."""
    is_data = format not in ("text", "html")
    if option in ("--live", "--peak"):
        return section not in (None, "tree") and (option, section) != ("--peak", "holders")
    if option.startswith("--by"):
        return is_data and section is not None
    if option == "--sort=stack":
        return section in ("gc", "timeline") or format == "markdown" or (is_data and section is not None)
    if option == "--all-frames":
        return format == "markdown" or (format == "text" and section != "tree")
    return section == "leaks" and option in ("--sort=count", "--imports")


def test_the_matrix_has_every_option():
    tried = {word.partition("=")[0] for word in EFFECTS} | {f"--{name}" for name in SECTIONS}
    assert {one.opts[-1] for one in files.report.params if one.name != "files"} - tried == {
        "--output",
        "--format",
    }


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("section", [None, *SECTIONS])
def test_an_option_has_its_effect_or_is_refused(section, format):
    plain = Case(section, format)
    if format not in FORMS.get(section, ("text", "html")):
        with pytest.raises(OptionError, match=f"--{section} has no {format} form"):
            plain.output  # noqa: B018
        return
    assert plain.total == plain.expected()
    for option, check_effect in EFFECTS.items():
        case = Case(section, format, (option,))
        if is_refused(option, section, format):
            with pytest.raises(OptionError, match=option.partition("=")[0]):
                case.output  # noqa: B018
        else:
            print(option)  # so that a failure names it
            check_effect(case)


def test_exact_spells_sizes_out_on_a_terminal():
    stream = io.StringIO()
    stream.isatty = lambda: True
    for is_exact, size in ((False, "198 MB"), (True, "198,000,000")):
        write_report(out := TextWriter(stream, is_exact), WORKERS, View(exact=is_exact))
        assert size in out.text()


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    # In `new` the query's tuples are 10 MB and 200,000 fewer, and `split` makes 12 MB and 900,000 more strings.
    # A million small floats are gone too, so that the two orders differ.
    replace(SHOP, rows=(*SHOP.rows, SHOP.rows[-1]._replace(type="float", count=10**6))).save("old")
    EDITED.save("new")
    return lambda command, *words: CliRunner().invoke(command, words, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("option", "changes"),
    [
        ("--exact", [12 * MB, -10 * MB, -10_000]),
        ("--top=1", [12 * MB]),
        ("--sort=count", [-10_000, 12 * MB, -10 * MB]),
        ("--module=shop.cache", []),
        ("--function=describe", [12 * MB]),
        ("--type=tuple", [-10 * MB]),
        ("--label=route=/search", []),
        ("--thread=MainThread", [12 * MB, -10 * MB, -10_000]),
        ("--thread=worker", []),
        ("--by=type", [12 * MB, -10 * MB, -10_000]),
        ("--by=site", [12 * MB, -10 * MB, -10_000]),
        ("--by=function", [12 * MB, -10_010_000]),
        ("--by=package", [11_990_000, -10 * MB]),
        ("--by=thread", [1_990_000]),
        ("--live", []),
        ("--peak", [-909]),  # the floats' share of the peak, which the other edits left alone
    ],
)
def test_diff_obeys(run, option, changes):
    document = json.loads(run(files.diff, "old", "new", option, "--format=json"))
    assert [change["bytes"] for change in document["changes"]] == changes
    assert document["changes_left_out"] == (2 if option == "--top=1" else 0)
    text = run(files.diff, "old", "new", option, "--top=1" if option == "--top=1" else "--top=0")
    assert [int(size.replace(",", "")) for size in re.findall(r"^ +([+-][\d,]+) ", text, re.M)] == changes


def test_diff_by_label_is_per_request(run):
    text = run(files.diff, "old", "new", "--by=label:route")
    assert "+120,000" in text and "-100,000" in text  # over the 100 requests to /orders


def test_diff_counts_imports_if_asked(run):
    totals = [
        json.loads(run(files.diff, "old", "new", "--format=json", *more)) for more in ([], ["--imports"])
    ]
    assert totals[1]["new"]["bytes"] - totals[0]["new"]["bytes"] == 40 * MB


@pytest.mark.parametrize(
    ("option", "lines"),
    [
        ("--exact", {11: 60 * MB, 12: 20_000, 21: 29 * MB, 31: 25 * MB, 32: 5 * MB}),
        ("--imports", {1: 40 * MB, 11: 60 * MB, 12: 20_000, 21: 29 * MB, 31: 25 * MB, 32: 5 * MB}),
        ("--module=shop.cache", {}),
        ("--function=search", {31: 25 * MB, 32: 5 * MB}),
        ("--type=dict", {21: 15 * MB}),
        ("--label=route=/orders", {11: 60 * MB, 12: 20_000, 21: 21 * MB}),
        ("--thread=worker", {21: 8 * MB, 31: 25 * MB, 32: 5 * MB}),
        ("--live", {21: 3 * MB, 31: 25 * MB, 32: 5 * MB}),
    ],
)
def test_annotate_obeys(run, option, lines):
    found = re.findall(r"^ *~?([\d,]+) +[\d,]* +(\d+)  ", run(files.annotate, "old", option), re.M)
    assert {int(line): int(size.replace(",", "")) for size, line in found} == lines


def test_each_view_has_its_own_heading():
    views = [[], ["--live"], ["--peak"], ["--sort=count"], ["--sort=stack"], ["--tree", "--peak"]]
    views += [*([f"--{name}"] for name in SECTIONS), *([f"--by={by}"] for by in GROUPS)]
    assert len({outcome(*words).splitlines()[0] for words in views}) == len(views)


@pytest.mark.parametrize("format", ["text", "markdown", "json", "speedscope", "callgrind"])
def test_filters_are_named(format):
    assert b"--type str" in outcome(f"--format={format}", "--type=str", "--process=101")


@pytest.mark.parametrize(
    ("profile", "view", "measure"),
    [
        (SHOP, View(function=("absent",)), "allocated"),
        (SHOP, View(function=("absent",), measure="peak"), "peak"),
        (SHOP, View(function=("absent",), section="holders"), "holders"),
        (replace(SHOP, rows=()), View(measure="live"), "holders"),
    ],
)
def test_a_page_without_rows_opens_on_a_measure_that_it_has(profile, view, measure):
    page = page_data(render(profile, view._replace(format="html")))
    assert page["initial"]["measure"] == measure
    assert measure in [offered["id"] for offered in page["measures"]]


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


def test_a_view_beside_a_saved_profile_is_printed(project):
    assert project.profile("made = {1}", "--by", "type").rows
    assert "Allocated, by type" in project.last.stderr
    project.profile("made = {1}", "--tree")  # which only says what to record
    assert project.last.stderr == ""
