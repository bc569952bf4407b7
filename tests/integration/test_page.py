"""The HTML page in a browser. Its figures are checked against the text report's, or worked out from the rows."""

import os
import re
from dataclasses import replace

import pytest
from browser import Tab, chromium, report_lines
from explained_profile import EXPLAINED, SHARE, SLOTS, explained
from shop_profile import EDITED, MB, SHOP, WORKERS
from support import slow
from test_exports import HOSTILE, NASTY, VISIBLE

from _aprof.analysis.view import View
from _aprof.reports.formatting import size_text
from _aprof.reports.output import render
from _aprof.runtime.profile.holders import Heap, Holder, Walk
from aprof import Note, Place, Profile, Row


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser, tmp_path):
    opened = Tab(browser, tmp_path)
    yield opened
    opened.page.close()
    assert opened.problems == []


def named_lines(profile, **view):
    """Without the lines that the page has above its table."""
    lines = report_lines(profile, **view)
    return [line for line in lines if not line.endswith((" total", "expands them)", "freed but kept"))]


@pytest.mark.parametrize("measure", ["allocated", "live", "peak"])
def test_each_group_has_the_text_report_s_figures(tab, measure):
    tab.open(SHOP, measure=measure, exact=True)
    for title, by in (
        ("Type", "type"),
        ("Package", "package"),
        ("Thread", "thread"),
        ("route", "label:route"),
    ):
        tab.choose("by", title)
        expected = named_lines(SHOP, by=by, measure=measure)
        assert tab.lines() == [
            line.replace(" 0 ", " ") for line in expected if not re.search(r" /\w+$", line)
        ]
    tab.choose("by", "Function")
    own = [line.split()[:3] for line in named_lines(SHOP, by="function", measure=measure)]
    assert [line.split()[:3] for line in tab.lines()[: len(own)]] == own


@slow
def test_figures_say_whether_they_are_own_or_inclusive(tab):
    tab.open(SHOP, exact=True)
    assert tab.texts("#table .kinds th") == ["Own", "Inclusive"]
    assert tab.lines()[0] == "37.5 60,010,000 600,010 50.6 81,010,000 shop.views.orders views.py:10"
    assert "60,010,000 37.5 81,010,000 50.6 shop.views.orders views.py:10" in report_lines(
        SHOP, by="function", sort="stack"
    )
    tab.frame("shop.views.orders").hover()
    assert tab.text("#frame-details").endswith(
        "81,010,000 bytes (50.6% of all) inclusive · 60,010,000 bytes own"
    )
    tab.select("shop.views.search")  # the recursion counts once
    assert tab.text("#total").startswith(
        "~30,000,000 bytes · 0 objects own (18.8% of all) · ~38,000,000 bytes inclusive (23.8% of all)"
    )


@slow
def test_sizes_are_rounded_as_on_a_terminal(tab):
    sizes = [0, 999, 1000, 1150, 1250, 1750, 99_949, 99_950, 100_500, 101_500, 999_499, 999_500, 1234 * 10**9]
    tab.open(Profile(tuple(Row(Place("f"), f"T{size}", count=1, bytes=size) for size in sizes)), by="type")
    assert [" ".join(line.split()[1:3]) for line in tab.lines()] == list(map(size_text, reversed(sizes)))


@slow
def test_every_panel_follows_one_selection(tab):
    tab.open(SHOP, exact=True)
    tab.select("shop.views.describe")
    assert tab.text("mark").startswith(
        '{"größe": order.size'
    )  # its heaviest sum, though not its heaviest row
    assert "django.db.models.query.QuerySet.__iter__" not in dict(map(reversed, tab.frames()))
    assert tab.text("#allocated .reading.selected") == "selection, inclusive 29,000,000 bytes"
    assert tab.texts("[data-list=callers] li") == [
        "21,000,000 shop.views.orders views.py:10",
        "8,000,000 shop.views.search views.py:30",
    ]
    tab.choose("direction", "Inverted")
    assert tab.frames()[1:4] == [
        (1, "shop.views.describe"),
        (2, "shop.views.orders"),
        (2, "shop.views.search"),
    ]
    tab.choose("by", "Type")
    assert [line.split()[:3] for line in tab.lines()] == [
        line.split()[:3] for line in named_lines(SHOP, by="type", function=("describe",))
    ]
    tab.select("str")
    assert tab.text("mark") == "order.tags.split()"
    assert tab.text("#source .marked").startswith("12,000,000 12,000,000 21")


@slow
def test_a_type_leads_to_the_functions_that_make_it(tab):
    tab.open(SHOP, by="type", exact=True).select("str")
    assert tab.texts("[data-list=function] li") == [
        "12,000,000 shop.views.describe views.py:20",
        "990,000 <interpreter>",
    ]
    tab.choose("direction", "Inverted")
    assert tab.frames()[1:] == [(1, "<interpreter>"), (1, "shop.views.describe"), (2, "shop.views.orders")]


@pytest.mark.parametrize(
    ("search", "total"),
    [
        ("DESCRIBE", "29,000,000 bytes · 990,000 objects own"),
        ("lxml", "25,000,000 bytes · 0 objects own"),
        ("shop/views.py", "~119,010,000 bytes · 1,590,010 objects own"),
        ("query.py", "0 bytes · 0 objects own (0.0% of all) · 60,000,000 bytes inclusive"),
    ],
)
@slow
def test_search_covers_functions_types_and_files(tab, search, total):
    tab.open(SHOP, exact=True).page.fill("#search", search)
    assert tab.text("#total").startswith(total)


@slow
def test_the_graph_opens_at_the_user_s_code_and_marks_stacks_that_were_cut(tab):
    roots = [name for depth, name in tab.open(SHOP).frames() if depth == 1]
    assert roots == ["(callers not recorded)", "<interpreter>", "shop.views.orders", "shop.views.search"]
    tab.page.uncheck("#fold")
    assert (21, "shop.views.orders") in tab.frames()


@slow
def test_what_is_not_obvious_is_explained(tab):
    tab.open(SHOP, by="type")
    assert "<buffer> is memory that is not an object" in tab.text("#legend")
    tab.page.fill("#search", "nonesuch")
    assert "No function, type or file has “nonesuch”" in tab.text("#listing .empty")
    tab.page.fill("#search", "code")
    assert tab.text("#flame .empty") == "All of it, 40.0 MB, is in imports. Show imports"
    tab.page.click("#flame .empty button")
    assert tab.lines() == ["25.0 40.0 MB 60,000 25.0 40.0 MB code"]
    assert tab.open(Profile()).text("#flame") == "Nothing was counted."


@slow
def test_the_balance_the_collector_holders_and_leaks(tab):
    tab.open(SHOP, measure="peak", exact=True)
    assert tab.text("#balance").startswith(
        "Peak footprint 158 MB: 20 before the start 90 Python 25 malloc ~5 other native"
    )
    tab.choose("measure", "Collector")
    assert "it took 7.7% of the time, and 60.0 ms at worst" in tab.text("#details")
    assert tab.lines()[0].startswith("57.7 15,000 90 90,000")
    tab.choose("measure", "Holders")
    assert tab.lines() == ["61.6 36,000,000 54,000 pandas", "20.5 12,000,000 12,000 shop.views.SEEN",
                           "13.7 8,000,000 40 shop.cache.PAGES", "4.1 2,400,000 108,000 shop.views.TAGS"]  # fmt: skip
    tab.choose("by", "Type")
    assert tab.lines() == named_lines(SHOP, section="holders", by="type")
    tab.frame("shop.views.SEEN").click()
    assert tab.text("#total").startswith("12,000,000 bytes · 12,000 objects")
    assert tab.text("mark").startswith('{"größe"')
    tab.page.click("#reset")
    tab.choose("measure", "Leaks")
    assert "These explain 14.4 MB: +12,000,000 12,000 dict growing by 1.0 MB/s" in tab.text("#details")
    tab.choose("by", "route")
    assert tab.lines() == ["83.3 +12,000,000 +12,000 route=/search", "16.7 +2,400,000 +108,000 route=/orders"]


@slow
def test_processes_and_labels_are_groups_and_filters(tab):
    tab.open(WORKERS, by="process", exact=True)
    assert [line.split()[:3] for line in tab.lines()] == [
        one.split()[:3] for one in named_lines(WORKERS, by="process")
    ]
    tab.choose("by", "route")
    assert "200 405,050 7,750 0 0.000 /orders" in tab.text("#details")
    tab.choose("by", "Process")
    tab.select("process 101")
    tab.choose("by", "route")
    tab.select("route=/search")
    tab.choose("by", "Type")
    assert tab.lines() == named_lines(WORKERS, by="type", process=101, label=("route=/search",))


@slow
def test_the_timeline(tab):
    tab.open(SHOP, exact=True)
    readings = ["footprint 160,000,000 bytes", "alive ~33,000,000 bytes", "all ~120,000,000 bytes"]
    assert tab.texts("#timeline .reading") == readings
    assert {"0.0 s", "1.0 s", "100 MB"} <= set(tab.page.locator("#in-memory svg text").all_text_contents())
    tab.page.check("#imports")
    assert tab.texts("#timeline .reading")[1:] == ["alive ~69,000,000 bytes", "all ~160,000,000 bytes"]

    box, mouse = tab.page.locator("#in-memory path.footprint").bounding_box(), tab.page.mouse

    def point_at(step):
        mouse.move(box["x"] + box["width"] * (step + 0.5) / 10, box["y"] + box["height"] / 2)

    point_at(6)
    assert tab.text("#in-memory .readings").startswith(
        "In memory at 0.7 s footprint 130,000,000 bytes alive ~47,200,000"
    )
    mouse.down()
    point_at(7)
    mouse.up()
    # Two of the five steps of the searches, and all of `compute.add`.
    assert tab.text("#total") == f"~{(6 + 2 + 25) * MB * 2 // 5 + 5 * MB:,} bytes"
    assert "0.6 s to 0.8 s" in tab.text("#selection") and "shop.views.orders" not in "".join(tab.lines())
    tab.choose("measure", "Live")
    assert tab.text("#total") == f"~{(3 + 25) * MB * 3 // 5 + (5 + 36) * MB:,} bytes"


@slow
def test_the_url_holds_the_view(tab):
    page = tab.open(SHOP).page
    start = tab.lines()
    tab.frame("shop.views.orders").click()
    tab.choose("by", "Type")

    def view():
        return tab.text("#selection"), tab.page.get_attribute(".zoomed", "aria-label")

    selected, lines = view(), tab.lines()
    assert selected == ("Function shop.views.orders \N{MULTIPLICATION SIGN} Clear (Esc)", "shop.views.orders")
    page.reload()
    assert (view(), tab.lines()) == (selected, lines)
    page.set_viewport_size({"width": 900, "height": 700})
    page.click("#table th >> text=Type")
    assert [line.split()[-1] for line in tab.lines()] == sorted(line.split()[-1] for line in lines)
    tab.choose("unit", "Count")
    assert view() == selected
    for _ in range(4):
        page.go_back()
    assert (tab.lines(), view()) == (start, ("", "all but imports"))
    assert tab.open(hash="function=99999&span=7-2&zoom=x.y&by=nothing&measure=%").lines() == start


@slow
def test_all_of_it_works_by_keyboard(tab):
    page = tab.open(SHOP).page

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def tab_to(selector):
        for _ in range(60):
            press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to(".frame")
    press("ArrowDown", "ArrowRight", "Enter")
    assert "Function shop.views.search" in tab.text("#selection")
    press("Escape")
    tab_to("#in-memory [role=slider]")
    press("ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight")
    assert "0.1 s to 0.4 s" in tab.text("#selection")
    tab_to("#table tbody button")
    press("ArrowDown", "Enter")
    assert "Function shop.views.describe" in tab.text("#selection")
    tab_to("#source button")
    press("ArrowUp", "Enter")
    assert "Line views.py:12" in tab.text("#selection")
    press("Escape", "/", "d", "i", "c")
    assert tab.text("#selection").startswith("Search dic")
    tab_to("#details button")
    press("Enter")
    assert "Function shop.views.describe" in tab.text("#selection")


#: The least contrast of any text with what is behind it, as WCAG 2 defines it.
LEAST_CONTRAST = """() => {
    const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
    const luminance = (colour) => channels(colour).slice(0, 3).map((c) => c / 255)
        .map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
        .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0.05);
    const behind = (one) => {
        const colour = getComputedStyle(one).backgroundColor;
        return channels(colour)[3] === 0 ? behind(one.parentElement) : colour;
    };
    const texts = [...document.querySelectorAll("#app *")].filter(
        (one) => [...one.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim()));
    return Math.min(...texts.map((one) => {
        const [front, back] = [getComputedStyle(one).color, behind(one)].map(luminance);
        return Math.max(front / back, back / front);
    }));
}"""


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (1280, "dark"), (800, "dark")])
@slow
def test_layout(tab, width, scheme):
    page = tab.page
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    tab.open(SHOP, measure="peak").select("shop.views.orders")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate(LEAST_CONTRAST) >= 4.5
    for selector in (".named", "#source .line", "#table .number"):
        heights = "all => all.map((one) => { const range = new Range(); range.selectNodeContents(one); return one.matches('.named') ? one.offsetHeight : range.getBoundingClientRect().height; })"
        assert max(page.eval_on_selector_all(selector, heights)) < 22
    for selector in ("#flame", "#timeline", "#listing", "#source") * (width == 1280):
        box = page.locator(selector).bounding_box()
        assert box["height"] > 100 and box["y"] + box["height"] <= 800


@slow
def test_a_difference_has_what_grew_and_shrank_in_one_graph(tab, project):
    SHOP.save(project.path / "old")
    EDITED.save(project.path / "new")
    project.aprof("diff", "old", "new", "--format", "html", "--exact", "-o", tab.file)
    assert tab.open().text("#total") == "+2,000,000 bytes · +700,000 objects"
    assert [line.split()[:3] for line in tab.lines()[:2]] == [
        ["+12,000,000", "+900,000", "41,000,000"],
        ["-10,000,000", "-200,000", "50,010,000"],
    ]
    assert re.search(
        r"\+12,000,000 +\+900,000 +41,000,000", project.aprof("diff", "old", "new", "--by=function").stdout
    )
    grew, shrank = tab.frame("str"), tab.frame("tuple")
    assert "grew" in grew.get_attribute("class") and "shrank" in shrank.get_attribute("class")
    assert grew.bounding_box()["width"] / shrank.bounding_box()["width"] == pytest.approx(1.2, abs=0.01)
    project.aprof("diff", "old", "new", "--holders", "--format", "html", "-o", tab.file)
    assert tab.open().lines() == ["+12.0 MB shop.views.SEEN[*]", "+2.4 MB shop.views.TAGS[*]"]


def test_a_difference_of_heaps_counts_the_changes_too_small_to_list(tab, project):
    """One holder gains 3 MB, and 2,000 that are each under a thousandth of the heap lose 7 MB between them."""
    small = [Holder((f"module{n}", ".table"), "dict", 3, count=1, bytes=3500) for n in range(2000)]
    for name, size, others in ("old", 10 * MB, small), ("new", 13 * MB, []):
        holders = Holder(("app", ".CACHE"), "bytes", 3, count=1, bytes=size), *others
        Profile(heaps=(Heap(1, False, (Walk(holders=holders),)),)).save(project.path / name)
    project.aprof("diff", "old", "new", "--format", "html", "--exact", "-o", tab.file)
    assert tab.open().text("#total").startswith("-4,000,000 bytes")
    assert re.search(r"-7,000,000 +-2,000 +\(2,000 more", project.aprof("diff", "old", "new").stdout)


@slow
def test_text_stays_text_and_gaps_are_on_the_first_screen(tab):
    notes = tuple(Note("other", "incomplete", f"Incomplete: {NASTY} {n}") for n in range(300))
    page = tab.open(replace(HOSTILE, notes=notes)).page
    assert f"Incomplete: {VISIBLE} 0" in tab.text("#alerts")
    assert page.locator("#alerts").bounding_box()["y"] < page.locator("#flame").bounding_box()["y"] < 360
    for at in range(page.locator("#by button").count()):
        page.locator("#by button").nth(at).click()
        page.locator("#table tbody tr").first.click()
    page.reload()
    assert VISIBLE in tab.text("#table") and tab.text("#total").startswith("700 B")
    assert (page.locator("#notes li").count(), page.locator("img").count()) == (300, 0)


@slow
def test_a_trace_counts_each_function_s_own_calls(tab, project):
    project.write("app.py", "def leaf(): pass\ndef once():\n    for _ in range(5000): leaf()\nonce()")
    project.aprof("trace", "--format", "html", "-o", tab.file, "app.py")
    tab.open().frame("__main__.once").click()
    assert " 1 call own" in tab.text("#frame-details") and " 1 call " in tab.text("#total")
    assert "5,001" not in tab.text("#app")


@pytest.mark.long
def test_the_marked_expression_is_the_text_report_s_in_a_real_library(tab, project):
    source = "import sqlglot\nfor _ in range(20): sqlglot.transpile('SELECT a, sum(b) FROM t JOIN u USING (c) WHERE d > 1 GROUP BY a')"
    profile = project.profile(source, "--include", "sqlglot", "--stack", "8")
    tab.open(profile, exact=True)
    for rank in range(20):
        tab.page.locator("#table tbody tr").nth(rank).click()
        name, where = tab.page.locator("#table .named").nth(rank).get_attribute("title").split()
        sizes = {}
        for row in profile.rows:
            is_its = row.place.name == name and where.split(":")[1] == str(row.place.first_line)
            if is_its and not row.importing:
                sizes[row.place[:9]] = sizes.get(row.place[:9], 0) + row.bytes
        heaviest = [Place(*place) for place, size in sizes.items() if size == max(sizes.values())]
        marked = " ".join(tab.texts("mark"))
        assert any(marked.startswith(" ".join(profile.expression(place).split())[:40]) for place in heaviest)


@slow
def test_the_page_for_pygments_is_small(project):
    words = "--enable", "--stack=16", "--format=html", "-o", "out.html", "-m", "pygments", "-f", "html"
    project.aprof(*words, os.__file__)
    assert (project.path / "out.html").stat().st_size < 1_000_000


def open_findings(tab, profile):
    tab.file.write_bytes(render(profile, View(format="html")))
    tab.page.goto(tab.file.as_uri())
    return tab.page


@slow
def test_findings_are_the_first_tab_and_lead_to_their_holders_at_the_peak(tab):
    page = open_findings(tab, EXPLAINED)
    assert tab.texts("#measure button")[0] == tab.text("#measure [aria-pressed=true]") == "Findings"
    assert tab.texts(".saving strong") == ["30.0 MB", "20.0 MB", "~5.0 MB", "Time"]
    assert tab.text("#savings").startswith("3 changes would save ~55.0 MB of 158 MB.")
    assert tab.texts("#finding-0 .change code") == ["sys.intern()", "Enum"]
    assert tab.texts(".card mark")[:2] == ["order.tags.split()", "class Order:"]
    page.click("#finding-0 .to-holder")
    assert tab.text("#heading").startswith("Holders, at the peak")
    assert tab.lines() == ["100.0 1.6 MB 72,000 shop.views.TAGS"]  # 200 kB a walk, and 2.4 MB at the exit
    assert SHARE.evidence in tab.text("#followed")
    page.go_back()
    page.click("#finding-1 .to-holder")  # its last step is not listed
    assert tab.lines() == ["100.0 8.0 MB 8,000 shop.views.SEEN"]
    tab.choose("measure", "Leaks")
    assert tab.lines()[0].startswith("83.3 +12.0 MB")


@slow
def test_the_keyboard_follows_a_finding_to_its_source_and_back(tab):
    page = open_findings(tab, EXPLAINED)
    page.set_viewport_size({"width": 400, "height": 700})
    page.focus("#finding-1 .to-holder")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_selector("#code:focus")
    assert tab.text("#source mark") == "class Order:"
    assert 0 < page.locator("#source mark").bounding_box()["y"] < 700
    page.go_back()
    page.wait_for_selector("#finding-1:focus")
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_selector("#followed .link:focus")
    page.keyboard.press("Enter")
    page.wait_for_selector("#finding-1:focus")


@slow
def test_findings_stay_text_and_need_no_source_or_holder(tab):
    odd = SHARE._replace(kind=NASTY, path=(NASTY,), evidence=NASTY, change=f"`{NASTY}`")
    page = open_findings(tab, explained(odd, SLOTS, opening=NASTY).without_sources())
    assert tab.text("#findings h2") == tab.text("#finding-0 .change code") == VISIBLE
    assert [page.locator(one).count() for one in ("img", ".excerpt", ".to-holder")] == [0, 0, 1]
    page.goto("about:blank")
    open_findings(tab, explained(left_out=()))
    assert tab.text("#verdict").startswith("There is nothing to change")


@slow
def test_a_difference_says_which_findings_went(tab, project):
    explained(SHARE, SLOTS).save(project.path / "old")
    explained(SLOTS, footprint=125 * MB).save(project.path / "new")
    project.aprof("diff", "old", "new", "--format", "html", "-o", tab.file)
    text = tab.open().text("#details")
    assert text.startswith("The peak footprint went from 158 MB to 125 MB: 33.0 MB saved")
    assert "30.0 MB Went: duplicates" in text and "20.0 MB 20.0 MB Remains: no-slots" in text
