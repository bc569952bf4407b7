import json

import pytest
from support import need_module, slow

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
    failed = {line.split("::")[1].split()[0] for line in out.splitlines() if line.startswith("FAILED")}
    assert failed == {"test_over", "test_bytes", "test_fixture_over", "test_blind", "test_typo"}
    for expected in (
        "allocated 5 shop.Line, and the budget is 4",
        "shop.py:3  Line()",
        "is not instrumented",
        "zero or more",
    ):
        assert expected in out


TESTS = """
import shop
def test_a(): shop.spin(); assert len(shop.lines(30)) == 30
def test_b():
    import json
    shop.lines(40); shop.spin()
def test_c():
    import json
    shop.spin()
"""


@slow
def test_the_baseline_is_the_same_in_any_order_under_xdist_and_coverage(shop):
    shop.write("test_it.py", TESTS)
    ways = [
        [],
        ["test_it.py::test_c", "test_it.py::test_b", "test_it.py::test_a"],
        ["-n", "2"],
        ["--cov=shop", "--cov-branch"],
    ]
    for number, options in enumerate(ways):
        run(shop, f"--aprof-baseline={number}.json", "--aprof-update", *options)
    baselines = [json.loads((shop.path / f"{number}.json").read_text()) for number in range(len(ways))]
    assert baselines == [baselines[0]] * len(ways)
    assert "40 x shop.Line" in run(shop, "--aprof", "--aprof-baseline=0.json", "-n", "2")
    shop.write("shop.py", "# moved\n" + SHOP.replace("range(number)", "range(number + (number == 40))"))
    assert "Line() -> shop.Line: 40 before, 41 now" in run(shop, "--aprof-baseline=0.json", status=1)


@slow
def test_bad_baselines_are_refused(shop):
    shop.write("bad.json", "<<<<<<< HEAD")
    for name, saying in [("bad.json", "not a valid baseline"), ("none.json", "--aprof-update")]:
        assert saying in shop.python("-m", "pytest", f"--aprof-baseline={name}", status=4).stderr


@slow
def test_the_cell_magic_in_a_real_kernel(project):
    need_module("ipykernel")
    project.write(
        "drive.py",
        """
        import json, jupyter_client.manager
        manager, client = jupyter_client.manager.start_new_kernel(kernel_name="python3")
        shown = []
        for cell in ["%load_ext instrument", "def earlier(n): return {n}", "%%aprof --stack 2\\nfor n in range(77): earlier(n)",
                     "sorted({(r.function, r.type, r.kind) for r in _.rows if r.count == 77}), {r.module for r in _.rows}"]:
            reply = client.execute_interactive(cell, timeout=60, output_hook=lambda m: shown.append(m["content"].get("data")))
            assert reply["content"]["status"] == "ok", reply
        manager.shutdown_kernel(now=True)
        print(json.dumps(list(filter(None, shown))))
        """,
    )
    table, rows = json.loads(project.python("drive.py", env={"HOME": str(project.path)}).stdout)
    assert "__main__.earlier" in table["text/html"]
    assert rows["text/plain"] == "([('earlier', 'set', 'result')], {'__main__'})"
