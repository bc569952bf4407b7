"""Findings in JSON, Markdown, a notebook and `diff`. The figures are those of explained_profile.py."""

import json
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner
from explained_profile import CLASS, EXPLAINED, PAUSES, SHARE, SLOTS, TRIM, explained
from markdown_it import MarkdownIt
from report_readers import page_data
from shop_profile import EDITED, FILE, MB, SHOP

from _aprof.analysis.combinations import conflicts
from _aprof.analysis.view import STACK_FORMATS, View
from _aprof.cli import files
from _aprof.reports.exports.scrubbing import scrubbed
from _aprof.reports.output import render
from _aprof.runtime.profile import Code, Note, Source
from _aprof.runtime.profile.explanation import Remainder

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Shown(HTMLParser):
    """The tags of a document, all its text, and the text of its code."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.code, self._is_code = [], "", [], False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._is_code = tag == "code"

    def handle_endtag(self, tag):
        self._is_code = False

    def handle_data(self, data):
        self.text += data
        self.code += [data] * self._is_code


def as_markdown(profile, **view):
    return Shown(MARKDOWN.render(render(profile, View("markdown", **{"section": "explain"} | view)).decode()))


def in_notebook(profile):
    return Shown(profile._repr_html_())


def as_json(profile, **view):
    return json.loads(render(profile, View("json", **view)))


def test_json_has_the_findings_whatever_is_asked_for():
    document = as_json(EXPLAINED, top=1, type=("dict",))
    assert document["findings"][1] == {
        "kind": "no-slots",
        "saving": 20 * MB,
        "estimated": False,
        "holder": "shop.views.SEEN[*].order",
        "file": FILE,
        "line": 5,
        "text": f"{SLOTS.evidence} {SLOTS.change}",
        "subject": "Order",
        "evidence": SLOTS.evidence,
        "change": SLOTS.change,
    }
    assert [document["findings"][2][key] for key in ("holder", "file", "line")] == [None] * 3
    assert [one["saving"] for one in document["findings"]] == [30 * MB, 20 * MB, 5 * MB, None]
    rest = {"bytes": 7 * MB, "estimated": True, "name": "dict", "file": FILE, "line": 21}
    assert (document["explanation"]["footprint"], document["explanation"]["rest"][1]) == (158 * MB, rest)
    assert as_json(explained())["findings"] == [] and "findings" not in as_json(SHOP)


@pytest.mark.parametrize(("section", "walk"), [("explain", 8), (None, 12)])
def test_explain_s_json_has_the_holders_at_the_peak(section, walk):
    holders = {one["holder"]: one["bytes"] for one in as_json(EXPLAINED, section=section)["holders"]}
    assert holders["shop.views.SEEN[*]"] == walk * MB


@pytest.mark.parametrize("show", [as_markdown, in_notebook])
def test_the_whole_explanation_is_shown(show):
    shown = show(explained(*(SHARE._replace(evidence=f"Case {n}.") for n in range(11)), TRIM, PAUSES))
    for text in (
        "peaked at 158 MB",
        "Case 10.",
        "~5.0 MB",
        "paused",
        "~7.0 MB",
        "kept growing",
        "not walked",
    ):
        assert text in shown.text
    assert {"sys.intern()", "order.tags.split()", "--all"} <= set(shown.code)
    assert "There is nothing to change" in show(explained(left_out=())).text
    assert "There is nothing to change" not in show(explained()).text


@pytest.mark.parametrize("show", [as_markdown, in_notebook])
@pytest.mark.parametrize(
    "name",
    [
        "<img src=x>",
        "a|b\\|c",
        "[x](y) **z** _w_ ~~v~~ &lt;",
        "- x",
        "12. x",
        "# x #",
        "===",
        "> x\\",
        "a\n\nb",
    ],
)
def test_a_user_s_text_stays_text(show, name):
    def with_name(name):
        place = CLASS._replace(file=f"/{name.replace('/', '')}", end_column=None)
        finding = SHARE._replace(path=(name, "`"), place=place, evidence=name, change=f"{name} `{name}` `")
        fields = {"opening": name, "checked": (name,), "left_out": (name,)}
        profile = explained(finding, rest=(Remainder(MB, False, name, place),), **fields)
        return show(replace(profile, sources={place.file: Source(0, {5: f"``{name}`"})}))

    shown, visible = with_name(name), name.replace("\n", "\\n")
    assert shown.tags == with_name("plain").tags
    assert shown.text == with_name("plain").text.replace("plain", visible)
    assert visible in shown.code


def test_code_spans_that_touch_stay_code():
    assert "<b><i>" in as_markdown(explained(SHARE._replace(change="`<b>``<i>`"))).code


def test_a_plain_report_has_the_findings_and_another_report_does_not():
    plain, by_type = as_markdown(EXPLAINED, section=None), as_markdown(EXPLAINED, section=None, by="type")
    assert SHARE.evidence in plain.text and "shop.models.Order" in plain.text
    assert SHARE.evidence not in by_type.text
    views = View("html"), View("html", section="explain", top=3), View("html", measure="live")
    opened = [page_data(render(EXPLAINED, view))["initial"]["measure"] for view in views]
    assert opened == ["findings", "findings", "live"]


def test_what_findings_cannot_obey_is_refused():
    def refusals(format, **view):
        return [one.message for one in conflicts(View(format, section="explain", **view))]

    for format in ("csv", *STACK_FORMATS):
        assert refusals(format) == [f"findings have no {format} form. Use --format json, markdown or html."]
    assert not any(map(refusals, (None, "text", "markdown", "json", "html")))
    assert "--module" in refusals("markdown", module=("shop",))[0] and not refusals("json", module=("shop",))


def test_scrubbing_keeps_a_finding_s_line_and_drops_arguments():
    clean = scrubbed(replace(explained(SLOTS, opening="a.py --key=k peaked."), command="a.py --key=k"))
    assert (clean.explanation.opening, clean.expression(CLASS)) == ("a.py peaked.", "class Order:")


def test_files_of_one_name_are_told_apart():
    other = SLOTS._replace(place=CLASS._replace(file="/srv/copy/views.py"))
    shown = as_markdown(replace(explained(SLOTS, other), processes=2))
    assert {"shop/views.py:5", "copy/views.py:5"} <= set(shown.code)


@pytest.fixture
def diff(monkeypatch, tmp_path):
    def run(old, new, *words):
        old.save("old")
        new.save("new")
        result = CliRunner().invoke(files.diff, ["old", "new", *words], catch_exceptions=False)
        run.status = result.exit_code
        return json.loads(result.stdout) if "--format=json" in words else " ".join(result.stdout.split())

    monkeypatch.chdir(tmp_path)
    return run


def test_diff_says_what_went_and_what_was_saved(diff):
    added = SHARE._replace(kind="boxed-numbers", saving=3 * MB)
    new = explained(SLOTS._replace(saving=18 * MB), added, PAUSES, footprint=125 * MB)
    text = diff(EXPLAINED, new)
    assert text.startswith(
        "The peak footprint went from 158 MB to 125 MB: 33.0 MB saved (20.9%). "
        "The 2 findings that went had predicted a saving of ~35.0 MB."
    )
    for line in (
        "30,000,000 Went: duplicates",
        "20,000,000 18,000,000 Remains: no-slots",
        "3,000,000 New: boxed",
    ):
        assert line in text
    assert "In memory at the peak, new against old" in text
    found = diff(EXPLAINED, new, "--format=json")["findings"]
    assert (found["saved"], found["predicted"]) == (33 * MB, 35 * MB)
    assert {
        key: [one["kind"] for one in found[key]] for key in ("went", "remaining", "unchecked", "new")
    } == {
        "went": ["duplicates", "freed-but-kept"],
        "remaining": ["no-slots", "collector"],
        "unchecked": [],
        "new": ["boxed-numbers"],
    }
    assert "to 158 MB: 33.0 MB more (26.4%)" in diff(new, EXPLAINED)


def test_findings_that_share_a_subject_are_one_and_count_once(diff):
    def sharing(*subjects):
        return explained(*(SHARE._replace(subject=subject, saving=size) for subject, size in subjects))

    old = sharing(("a", 1), ("b", 2), ("c, d", 4), ("e.x", 8))
    found = diff(old, sharing(("a, c", 10), ("b, d", 20), ("e.xy", 40)), "--format=json")["findings"]
    assert [(one["old_saving"], one["new_saving"]) for one in found["remaining"]] == [(7, 30)]
    assert [one["subject"] for one in found["went"] + found["new"]] == ["e.x", "e.xy"]


def with_walks(profile, count):
    (heap,) = profile.heaps
    return replace(profile, heaps=(heap._replace(walks=heap.walks[8 : 8 + count]),))


@pytest.mark.parametrize(
    ("kind", "blind", "reason"),
    [
        ("duplicates", explained(has_clues=False), "no walk of its heap looked for waste"),
        ("duplicates", explained().with_notes([Note("other", "incomplete", "Lost.")]), "it is incomplete"),
        ("duplicates", explained().with_notes([Code.PROGRAM_FAILED.note("Failed.")]), "its program failed"),
        ("leak", with_walks(explained(), 2), "it has no verdict on leaks"),
        ("collector", replace(explained(), pauses=()), "it did not time the collector"),
    ],
)
def test_a_finding_that_could_not_be_seen_did_not_go(diff, kind, blind, reason):
    seeing = explained(SHARE._replace(kind=kind))
    assert "Went:" in diff(seeing, explained())
    text = diff(seeing, blind)
    assert "Went:" not in text and "? Not checked:" in text and f"since {reason}." in text
    found = diff(seeing, blind, "--format=json")["findings"]
    assert (found["went"], found["unchecked"][0]["unseen_because"]) == ([], reason)
    assert (found["saved"] is None) == (reason in ("it is incomplete", "its program failed"))
    assert "New:" not in (text := diff(blind, seeing)) and "The old profile could not have seen" in text


def test_diff_s_gate_and_other_reports_are_as_without_findings(diff):
    """The edit allocates 2 MB more than 114 MB, and leaves the peak as it was."""
    new = replace(explained(), rows=EDITED.rows)
    text = diff(EXPLAINED, new, "--fail-over=1")
    assert diff.status == 1 and "Went:" in text and text.endswith(diff(SHOP, replace(SHOP, rows=new.rows)))
    assert diff(EXPLAINED, new, "--format=json")["changes"] == diff(SHOP, EDITED, "--format=json")["changes"]
    for option in ("--live", "--by=type", "--module=shop.views", "--holders"):
        assert "Went:" not in diff(EXPLAINED, new, option)
    assert "Went:" not in diff(EXPLAINED, SHOP) and "Went:" in diff(EXPLAINED, new, "--top=1")
    assert diff(replace(EXPLAINED, rows=()), replace(new, rows=())).count("footprint went") == 1
