import re

import pytest
from support import slow

SHOP = """
class Line: pass
def lines(number):
    return [Line() for _ in range(number)]
def spin():
    x, text = 1.0, ""
    for _ in range(100): x, text = x * 0.5 + x, text + "ab"
"""


def run(project, *options, status=0):
    return project.python("-m", "pytest", "-q", "-p", "no:cacheprovider", *options, status=status).stdout


def failed_in(out):
    return {line.split()[1].rpartition("::")[2] for line in out.splitlines() if line.startswith("FAILED")}


@pytest.fixture
def shop(project):
    project.write("shop.py", SHOP)
    project.write(
        "pytest.ini",
        "[pytest]\npythonpath = .\nasyncio_mode = auto\nasyncio_default_fixture_loop_scope = function",
    )
    return project


def test_it_does_nothing_until_asked(shop):
    shop.write(
        "test_it.py",
        "import shop\ndef test_it(): assert type(shop.lines.__code__.co_consts[-1]) is not bytes",
    )
    assert "allocations" not in run(shop)


def test_budgets(shop):
    shop.write(
        "test_it.py",
        """
        import asyncio, functools, pytest, shop, instrument
        budget = pytest.mark.allocations
        @budget(count=0, bytes=0)
        def test_nothing(): assert len("a") == 1
        @budget(types={"Line": 5, list: 1, "dict": 0})
        def test_within(): shop.lines(5)
        @budget(types={shop.Line: 4})
        def test_over(): shop.lines(5)
        @budget(bytes=100)
        def test_bytes(): [0] * len("x" * 500)
        table = functools.cache(lambda: shop.lines(50))
        @budget(types={"Line": 0}, warmup=1)
        def test_warm(): table()
        @budget(types={"Line": 2}, count=12)
        async def test_async():
            await asyncio.sleep(0); shop.lines(2)
        def test_fixture(allocations):
            with allocations(count=0): pass
            assert len(allocations.run(shop.lines, 3, types={"Line": 3}, warmup=2)) == 3
        def test_fixture_over(allocations):
            with allocations(count=0): shop.lines(1)
        @budget(count=0)
        @instrument.uninstrumented
        def test_blind(): pass
        @budget(count=-1)
        def test_typo(): pass
        """,
    )
    out = run(shop, "-rf", status=1)
    assert failed_in(out) == {"test_over", "test_bytes", "test_fixture_over", "test_blind", "test_typo"}
    for expected in (
        "allocated 5 shop.Line, and the budget is 4",
        "shop.py:3  Line()",
        "is not instrumented",
        "zero or more",
    ):
        assert expected in out


@slow
def test_the_peak_is_exact_and_native_memory_counts_unless_switched_off(shop):
    shop.write(
        "test_it.py",
        """
        import sqlite3, sys, pytest
        budget, SIZE, old = pytest.mark.allocations, sys.getsizeof(bytes(1000)), [bytes(10**6)]
        def two_at_a_time():
            one = b"x"; first = one * 1000; second = one * 1000; del first, second; third = one * 1000
        def test_exactly(allocations):
            allocations.run(two_at_a_time, peak=2 * SIZE, bytes=3 * SIZE)
        def test_one_byte_over(allocations):
            allocations.run(two_at_a_time, peak=2 * SIZE - 1)
        @budget(peak="1 MiB")
        def test_much_in_all():
            for _ in range(50): bytes(10**6)
        @pytest.fixture
        def made_before(): return [bytes(10**6)]
        @budget(peak="500 kB")
        def test_freeing_what_was_there_makes_no_room(made_before):
            made_before.clear(); bytes(600_000)
        def in_sqlite(): sqlite3.connect(":memory:").execute("select length(randomblob(5000000))").fetchall()
        @budget(peak="1 MB", native=False)
        def test_malloc_left_out(): in_sqlite()
        @budget(peak="1 MB")
        def test_malloc_counted(): in_sqlite()
        """,
    )
    for options in ([], ["--aprof"]):
        out = run(shop, "-rf", *options, status=1)
        assert failed_in(out) == {
            "test_one_byte_over",
            "test_freeing_what_was_there_makes_no_room",
            "test_malloc_counted",
        }
        assert "<malloc> in" in out


@slow
def test_a_warm_up_breaks_no_test(shop):
    shop.write(
        "test_it.py",
        '''
        """
        >>> len(shop.lines(1))
        1
        """
        import asyncio, unittest, pytest, shop
        RUNS = []
        def test_tmp_path(tmp_path, capsys, caplog, monkeypatch, request):
            (tmp_path / "new").mkdir(); print("once"); RUNS.append(1)
            assert capsys.readouterr().out == "once\\n"
        def test_was_repeated(): assert len(RUNS) == 3
        def test_cannot_be_repeated(): RUNS.append(1); assert len(RUNS) == 4
        class TestPlain:
            def test_self(self): assert not vars(self); self.seen = RUNS.append("self")
            def test_was_repeated(self): assert RUNS.count("self") == 3
        class Async(unittest.IsolatedAsyncioTestCase):
            async def test_it(self): await asyncio.sleep(0); RUNS.append("async")
        def test_async_was_repeated(): assert RUNS.count("async") == 3
        class Case(unittest.TestCase):
            def setUp(self): self.lines = shop.lines(1000)
            @pytest.mark.allocations(types={"Line": 1}, count=30)
            def test_only_the_method_counts(self):
                for n in range(20):
                    with self.subTest(n=n): pass
                shop.lines(1)
            def test_fails(self): self.fail("once only")
        @pytest.mark.allocations(count=3)
        def test_subtests(subtests):
            for n in range(20):
                with subtests.test(n=n): pass
        @pytest.fixture
        def breaks():
            yield
            raise ValueError("in teardown")
        def test_teardown(breaks): pass
        ''',
    )
    out = run(shop, "--aprof-warmup=2", "--aprof", "--doctest-modules", "-rfE", "test_it.py", status=1)
    assert failed_in(out) == {"test_fails"}
    assert "1 failed, 11 passed, 1 error, 40 subtests passed" in out


@slow
def test_settings_and_default_budgets_in_pyproject(project):
    project.write(
        "pyproject.toml",
        "[tool.aprof.pytest]\nsummary = true\nbudget = { peak = '1 MB', types = { set = 0 } }",
    )
    project.write(
        "test_it.py",
        """
        import pytest
        def test_small(): bytes(1000)
        def test_large(): bytes(2_000_000)
        def test_set(): {len}
        @pytest.mark.allocations(peak=None)
        def test_lifted(): bytes(2_000_000)
        """,
    )
    out = run(project, "-rf", status=1)
    assert failed_in(out) == {"test_large", "test_set"} and "Heaviest tests" in out
    project.aprof("--enable", "-c", "pass")  # which reads the same file
    project.write("pyproject.toml", "[tool.aprof.pytest]\ntolerence = 5")
    assert "tolerence. Did you mean tolerance?" in project.python("-m", "pytest", status=4).stderr


@slow
@pytest.mark.parametrize("options", [[], ["-n2"]])
def test_the_summary_is_one_screen_and_the_profile_is_labelled(shop, options):
    # A collection that frees a class makes an integer of its address, at whichever line set it off.
    shop.write("conftest.py", "import gc\ngc.disable()")
    shop.write(
        "test_it.py",
        "import pytest, shop\n@pytest.mark.parametrize('n', range(1, 61))\ndef test_it(n): shop.lines(n)",
    )
    out = run(shop, "--aprof", *options).partition("= allocations =")[2]
    assert len(out.splitlines()) < 25
    assert re.search(r"test_it\[60\]\n(.*\n){5}.*\(54 more", out)
    assert re.search(rf" {sum(range(61)):,}  shop.py:3  Line\(\)  shop.Line", out)
    assert "60 x shop.Line" in run(shop, "--aprof", "-vv", "--aprof-output=out.aprof", *options)
    made = {row.labels: row.count for row in shop.load().rows if row.type == "shop.Line"}
    assert made == {(("test", f"test_it.py::test_it[{n}]"),): n for n in range(1, 61)}


def test_a_type_name_that_no_class_has_is_remarked_on(project, shop):
    project.write(
        "test_names.py",
        """
        import pytest, shop
        @pytest.mark.allocations(types={"lsit": 0, "Line": 0, "shop.Line": 0, "set": 0, "<buffer>": 0})
        def test_nothing(): pass
        """,
    )
    assert re.findall("a budget limits '(.*)', but no class", run(project)) == ["lsit"]


@pytest.mark.parametrize(
    "table",
    [
        "[ tool.aprof ]\n  pytest.budget.count = 1",
        pytest.param('["tool" . \'aprof\' . "pytest"]\r\nbudget = {count = 1}', marks=slow),
        pytest.param("tool = {aprof = {pytest = {budget = {count = 1}}}}", marks=slow),
        pytest.param('[tool]\n"\\u0061prof".pytest.budget.count = 1', marks=slow),
    ],
)
def test_settings_count_however_toml_spells_them(project, table):
    project.write("pyproject.toml", table)
    project.write("test_it.py", "def test_it(): made = {len}, {len}")
    assert "the budget is 1" in run(project, status=1)


def test_a_budget_in_the_wrong_table_is_refused(project):
    project.write("pyproject.toml", "[tool.aprof]\nbudget = { count = 1 }")
    assert "go in [tool.aprof.pytest]" in project.python("-m", "pytest", status=4).stderr
