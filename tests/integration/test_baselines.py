"""A suite's baseline: it passes on unchanged code, and names the line that allocates more."""

import json

import pytest
from support import ROOT, slow
from test_pytest_plugin import failed_in, run

SHOP = """
import functools
class Line: pass
@functools.cache
def table(): return [[n] for n in range(50)]
def lines(numbers):
    first, second = [], []
    for number in numbers:
        first.append(Line())
    return first
def pad(): return bytes(1000)
"""
TESTS = """
import os, random, re, pytest, shop
from collections.abc import Mapping
def test_lines(): shop.table(); assert len(shop.lines((1, 2, 3))) == 3
def test_pad(): shop.table(); shop.pad()
def test_noise(tmp_path):
    (tmp_path / "file").touch()
    isinstance(shop.Line(), Mapping), re.compile("a+b"), hash("text"), id(shop), os.environ.get("PATH")
def test_chance(): [[] for _ in range(random.randrange(10**4))]
def test_hash_seed(): [[] for _ in range(hash("text") % 10**4)]
@pytest.mark.allocations(baseline=False)
def test_left_out(): shop.lines((1, 2))
"""


@pytest.fixture
def shop(project):
    project.write("shop.py", SHOP)
    project.write("test_it.py", TESTS)
    return project


def check(project, *options, status=0):
    return run(project, "-rf", "--aprof-baseline=base.json", *options, status=status)


def lines_of(project):
    (files,) = json.loads((project.path / "base.json").read_text())["python"].values()
    return files["test_it.py"]


@pytest.mark.long
def test_unchanged_code_passes_in_any_order_and_what_varies_is_marked(shop):
    assert "base.json, 5 written; 2 of them varying" in check(shop, "--aprof-update")
    written = (shop.path / "base.json").read_text()
    assert {test for test, line in lines_of(shop).items() if "var" in line} == {
        "test_chance",
        "test_hash_seed",
    }
    assert lines_of(shop)["test_pad"].startswith("1 objects, 1033 bytes: bytes 1 #")
    assert len(written.splitlines()) == 5 + 6
    for options in (
        ["test_it.py::test_noise", "test_it.py::test_pad"],
        ["-n2"],
        ["--cov=shop", "--cov-branch"],
    ):
        check(shop, *options)
    assert "3 checked; 2 varying and not checked" in check(shop)
    check(shop, "--aprof-update", "--aprof-runs=1", "-n2")
    assert (shop.path / "base.json").read_text() == written


@slow
def test_one_more_list_fails_and_is_named(shop):
    check(shop, "--aprof-update", "--aprof-runs=1", "-k", "lines or pad or left")
    shop.write("shop.py", "# moved\n" + SHOP.lstrip().replace("in numbers", "in list(numbers)"))
    out = check(shop, "-k", "lines or pad or left", status=1)
    assert failed_in(out) == {"test_lines"}
    assert "list: 2 before, 3 now\n        most likely at shop.py:8 in lines: list(numbers) -> list\n" in out
    assert "or at" not in out  # though two other lines there each make one list too


@slow
def test_tolerance_counts_only_and_new_tests(shop):
    only = "-k", "pad"
    check(shop, "--aprof-update", "--aprof-runs=1", *only)
    shop.write(
        "shop.py", SHOP.replace("1000", "1500") + "# of another length, so that no cached bytecode is used\n"
    )
    out = check(shop, *only, status=1)
    assert (
        "bytes: 1,033 before, 1,533 now\n        most likely at shop.py:10 in pad: bytes(1500) -> bytes"
        in out
    )
    check(shop, *only, "--aprof-tolerance=10%", status=1)
    check(shop, *only, "--aprof-tolerance=50%")
    check(shop, *only, "--aprof-counts-only")
    assert "has no entry for this test" in check(shop, "-k", "lines", status=1)
    assert "1 new and not checked" in check(shop, "-k", "lines", "--aprof-allow-new")


@slow
@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("<<<<<<< HEAD", "not a valid baseline"),
        (None, "--aprof-update"),
        ('{"version": 3}', "newer aprof"),
        (
            '{"version": 2, "python": {"3.11": {"a.py": {"test_a": "2 objects, 9 bytes: list 1 #000000000000"}}}}',
            "in test_a",
        ),
    ],
)
def test_bad_baselines_are_refused(shop, text, saying):
    if text:
        shop.write("base.json", text)
    assert saying in shop.python("-m", "pytest", "--aprof-baseline=base.json", status=4).stderr


@slow
def test_a_list_of_items_fails_though_the_total_stays(shop):
    loop = "PAIRS = {1: 2}\ndef test_loop():\n    for key, value in PAIRS.items(): pass\n"
    shop.write("test_it.py", loop)
    check(shop, "--aprof-update", "--aprof-runs=1")
    shop.write("test_it.py", loop.replace("PAIRS.items()", "list(PAIRS.items())"))
    assert "list: 0 before, 1 now" in check(shop, "--aprof-counts-only", status=1)


@slow
def test_budgets_count_a_containers_tuples_and_markers_add_up(project):
    project.write(
        "test_it.py",
        """
        import pytest
        PAIRS = dict.fromkeys("abcdefghij")
        @pytest.mark.allocations(types={"tuple": 5})
        class TestPairs:
            @pytest.mark.allocations(peak="1 MB")
            def test_items(self): list(PAIRS.items())
            def test_arguments(self): [str(n) for n in range(10)]
        """,
    )
    out = run(project, "-rf", status=1)
    # Ten items, and the one that the iterator keeps for reuse, which serves as the first.
    assert "allocated 10 tuple, and the budget is 5" in out and "1 failed, 1 passed" in out


@pytest.mark.long
def test_exceptions_attributes_and_random_examples_hold_and_failed_tests_get_no_line(shop):
    shop.write(
        "test_it.py",
        """
        import unittest
        from hypothesis import given, strategies
        class Wide:
            def __init__(self, count):
                for n in range(count): setattr(self, f"a{n}", n)
        def test_narrow(): Wide(2).__dict__
        def test_wide(): [Wide(25) for _ in range(40)]
        def test_raises():
            try: {}[1]
            except KeyError: pass
        def test_compiles():
            exec("x = [1]", {}), __import__("collections").namedtuple("Point", "x y")(1, 2)
        @given(strategies.lists(strategies.integers()))
        def test_examples(items): sorted(items)
        class Parts(unittest.TestCase):
            def test_parts(self):
                with self.subTest(1): self.fail()
        """,
    )
    check(shop, "--aprof-update", status=1)
    lines = lines_of(shop)
    assert lines.pop("test_examples") == "varies"
    assert set(lines) == {"test_narrow", "test_wide", "test_raises", "test_compiles"} and "var" not in str(
        lines
    )
    for options in (["--cov=."], ["--aprof-reversed"]):
        check(shop, "-k", "not parts", *options)


@slow
def test_a_version_1_baseline_passes_on_the_code_that_it_recorded(project):
    project.write("base.json", (ROOT / "tests/samples/baseline-1.json").read_bytes())
    project.write("test_it.py", "def test_it(): made = {len}")
    assert "1 checked" in check(project)
