"""Holders and leaks of real programs, from the launcher, the control channel and pytest."""

import csv
import io
import json
import re

import pytest
from support import need_tool, slow

SERVICE = """
import functools, logging, sys, time, aprof
STEADY = {n: [str(n)] for n in range(30_000)}
ERRORS, LISTENERS, DENIED = [], [], PermissionError()
def load(): return [{"id": n} for n in range(10)]
class Pricer:
    @functools.cache
    def total(self): self.rows = load()
@functools.lru_cache(50)
def bounded(n): return load()
def deny():
    rows = load()
    raise DENIED
def handle(n):
    Pricer().total()
    with aprof.label(route="/watch"):
        rows = load()
    LISTENERS.append(lambda: rows)
    try: deny()
    except PermissionError: pass
    flaky(), bounded(n), logging.getLogger(f"request-{n}"), getattr(DENIED, "do_" + str(n % 9), None)
    cycle = [bytes(3000)]; cycle.append(cycle)
def flaky():
    rows = load()
    try: int("x")
    except ValueError as error: ERRORS.append(error)
for n in range(4000): handle(n); time.sleep(1e-5)
"""


#: A verdict takes several walks. On a busy machine, a short program that did not wait for them would end first.
PACE = """
import os, time
from _aprof.runtime._core import has_walker
def keep_pace(n):
    time.sleep(1e-5)
    while n % 250 == 0 and has_walker(os.getpid()): time.sleep(0.005)
"""


def profile_at_pace(project, source, *options, **settings):
    project.write("pace.py", PACE)
    return project.profile(source, "--leaks", *options, **settings)


def leaks_of(project):
    return json.loads(project.report("--leaks", "--format", "json"))["leaks"]


@slow
def test_five_causes_are_five_findings_on_one_screen(project):
    project.profile(SERVICE, "--leaks")
    findings = {finding["container"]: finding for finding in leaks_of(project)["findings"]}
    assert findings.keys() == {
        "__main__.ERRORS", "__main__.LISTENERS", "__main__.DENIED.__traceback__", "__main__.Pricer.total.<cache>",
        "logging.Logger.manager.loggerDict",
    }  # fmt: skip
    errors = findings["__main__.ERRORS"]
    assert (errors["holder"], errors["type"], errors["count"]) == (
        "__main__.ERRORS[*].__traceback__ -> flaky(): rows",
        "dict",
        40_000,
    )
    assert errors["origins"][0]["source"] == '{"id": n}'
    report = project.report("--leaks")
    assert "for route=/watch" in report and "loggerDict" in "".join(report.splitlines()[:24])
    assert project.report("--leaks", "--label", "route=/watch").count("growing by") == 1


@pytest.mark.long
def test_lost_references_and_malloc(project, extensions):
    source = """
        import holders, pace
        def describe(n): return f"{n:01000}"
        for n in range(4000):
            holders.lose(describe(n))
            holders.take(5000)
            pace.keep_pace(n)
        """
    profile_at_pace(project, source, env=extensions)
    native, lost = leaks_of(project)["findings"]
    assert (native["type"], native["growth"], native["origins"][0]["line"]) == (
        "<malloc> in holders",
        20_000_000,
        5,
    )
    assert (lost["holder"], lost["count"], lost["origins"][0]["function"]) == (
        "<unreferenced> str",
        4000,
        "describe",
    )
    profile_at_pace(project, source, "--no-native", env=extensions)
    assert "C libraries' memory was not counted" in " ".join(project.report("--leaks").split())


@slow
def test_a_healthy_program_has_no_leak(project):
    source = """
        import collections, json, pace
        STEADY, RECENT = [str(n) for n in range(50_000)], collections.deque(maxlen=100)
        for n in range(6000): RECENT.append(json.loads(json.dumps({"n": [n] * 20}))); pace.keep_pace(n)
        """
    profile_at_pace(project, source)
    assert leaks_of(project)["verdict"] == "no leak"
    assert "Too short to tell" in project.aprof("--enable", "--leaks", "-c", "pass").stderr


@pytest.mark.long
def test_a_task_that_is_sometimes_running_and_sometimes_waiting(project):
    source = """
        import asyncio
        async def consume():
            seen = []
            for n in range(15_000):
                seen.append([str(i) for i in range(20)])
                await asyncio.sleep(0 if n % 50 else 0.01)
        async def main(): await asyncio.gather(consume(), asyncio.sleep(0))
        asyncio.run(main())
        """
    project.profile(source, "--leaks")
    (finding,) = leaks_of(project)["findings"]
    assert finding["container"] == "<task> -> consume(): seen" and finding["freed_at_exit"]


@slow
def test_what_a_running_call_holds_is_no_lost_reference(project):
    source = """
        import pace
        def rows():
            for n in range(5000): yield [str(i) for i in range(20)]; pace.keep_pace(n)
        out = list(rows())
        """
    profile_at_pace(project, source)
    report = " ".join(project.report("--leaks").split())
    assert "a running call is building" in report and "list(rows())" in report and "lost" not in report


@slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_that_a_pool_ends_give_their_holders(project, method):
    source = f"""
        import multiprocessing
        KEPT = []
        def work(n): KEPT.append(bytes(10_000))
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(2) as pool: pool.map(work, range(500))
        """
    profile = project.profile(source, "--holders")
    assert sum(h.count for h in profile.holders if h.name == "__main__.KEPT[*]") == 500


WORKERS = """
import os, sys, time
OLD, KEPT = [bytes(1_000_000)], []
is_parent = os.fork() and os.fork()
print("ready", flush=True)
while True:
    if not is_parent: KEPT.append(bytes(5000))
    time.sleep(0.002)
"""


@slow
def test_a_live_service_and_its_workers(project):
    project.write("app.py", WORKERS)
    process = project.start("-W", "ignore", "app.py", env={"APROF_CONTROL": "1"})
    [process.stdout.readline() for _ in range(3)]
    project.aprof("heap", process.pid, "-o", "old.aprof")
    old = project.load("old.aprof")
    assert (len(old.heaps), old.rows) == (3, ())
    assert old.retained_by("__main__.OLD[*]") == pytest.approx(1_000_033, rel=0.03)
    assert "__main__.OLD" in project.aprof("report", "old.aprof").stdout
    project.aprof("record", process.pid, "--leaks", "--seconds", "5", "-o", "out.aprof")
    (finding,) = leaks_of(project)["findings"]
    assert (finding["holder"], finding["processes"], finding["origins"][0]["line"]) == (
        "__main__.KEPT[*]",
        2,
        6,
    )
    assert not any(note.is_urgent for note in project.load().notes)
    project.aprof("heap", process.pid, "-o", "new.aprof")
    assert "__main__.KEPT[*]" in project.aprof("diff", "old.aprof", "new.aprof").stdout.splitlines()[4]
    assert project.aprof("status", process.pid).stdout.count(": off") == 3


def test_a_walk_that_crashes_is_an_error_or_a_note(project, extensions):
    project.write("app.py", "import holders; faulty = holders.Faulty(1); print('ready', flush=True); input()")
    process = project.start("app.py", env={"APROF_CONTROL": "1", **extensions})
    process.stdout.readline()
    project.refuses("heap", process.pid, saying="crashed in the C code of holders.Faulty")
    assert process.communicate("\n") == ("", "") and process.returncode == 0
    for flag in ("--holders", "--leaks"):
        said = project.aprof("--enable", flag, "app.py", env=extensions, input="\n").stderr
        assert "holders.Faulty" in said and "No leak" not in said


@slow
def test_every_format_has_the_holders(project):
    profile = project.profile("class Shop: pass\nSHOP = Shop(); SHOP.rows = [bytes(5_000_000)]", "--holders")
    total = sum(holder.bytes for holder in profile.holders)

    def report(name, *more):
        return project.report("--holders", "--format", name, *more)

    stacks = dict(line.rsplit(" ", 1) for line in report("collapsed").splitlines())
    assert (stacks["__main__;.SHOP;.rows;[*];bytes"], sum(map(int, stacks.values()))) == ("5000033", total)
    assert sum(json.loads(report("speedscope"))["profiles"][0]["weights"]) == total
    assert sum(int(row["bytes"]) for row in csv.DictReader(io.StringIO(report("csv")))) == total
    first = json.loads(report("json"))["holders"][0]
    assert (first["holder"], first["origin"]["source"], all(first["retained_by_step"])) == (
        "__main__.SHOP.rows[*]",
        "bytes(5_000_000)",
        True,
    )
    assert "SHOP.rows" in report("markdown") and "<html" in report("html")
    assert (
        report("collapsed", "--type", "bytes", "--function", "<module>", "--module", "__main__").count("\n")
        == 1
    )
    report("pprof", "-o", "out.pb.gz"), report("callgrind", "-o", "callgrind.out")
    top = project.command(need_tool("go"), "tool", "pprof", "-top", "-cum", "-unit=B", "out.pb.gz").stdout
    assert f"of {total}B total" in top and re.search(r" 5000033B .* __main__.SHOP.rows\[\*\]$", top, re.M)
    assert (
        f"{total:,} (100.0%)"
        in project.command(need_tool("callgrind_annotate"), "--auto=no", "callgrind.out").stdout
    )
    assert re.search(
        r"5,000,033 +1 .* bytes +__main__.<module> +app.py:2",
        " ".join(project.report("--holders", "--by", "site").split()),
    )


def test_what_cannot_be_obeyed_is_refused(project):
    project.profile("pass")
    project.refuses("report", "out.aprof", "--holders", saying="Record it with --holders")
    project.refuses("report", "out.aprof", "--holders", "--live", saying="different reports")
    project.refuses("report", "out.aprof", "--leaks", "--format", "csv", saying="Drop --format")
    project.refuses("sample", "--leaks", "app.py", saying="measures time")


def test_a_program_named_like_a_command_runs_by_its_path(project):
    project.write("heap/__main__.py", "print('mine')")
    assert project.aprof("./heap").stdout == "mine\n"


@slow
def test_the_marker(project):
    project.write(
        "test_it.py",
        """
        import abc, functools, logging, sqlite3, unittest, unittest.mock, warnings, pytest
        DATABASE, MOCK = sqlite3.connect(":memory:"), unittest.mock.Mock()
        SEEN, ALLOWED = [], []
        @functools.lru_cache(1000)
        def bounded(key): return [key]
        @pytest.mark.no_leaks(calls=40)
        def test_leaks(): SEEN.append(object())
        @pytest.mark.no_leaks(calls=40, ignore=["test_it.ALLOWED"])
        def test_clean(monkeypatch, capsys, request, record_property):
            DATABASE.execute("select 1"), MOCK.send(1), print("x" * 99), request.addfinalizer(list), record_property("a", [])
            class Local(abc.ABC): pass
            ALLOWED.append(object()), bounded(object()), logging.warning("x"), warnings.warn("y"), monkeypatch.setenv("A", "b")
        class Case(unittest.TestCase):
            @pytest.mark.no_leaks(calls=40)
            def test_case(self): type(self).last = getattr(self, "last", None), [1]
        @pytest.fixture
        def pool(): return []
        @pytest.mark.no_leaks(calls=40)
        def test_fixture(pool): pool.append({1})
        @pytest.mark.no_leaks(calls=40)
        def test_once(tmp_path): (tmp_path / "made").mkdir()
        @pytest.mark.no_leaks(rounds=1)
        def test_misused(): pass
        """,
    )
    done = project.python("-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:xdist", status=1).stdout
    assert re.findall(r"FAILED test_it.py::(\S+)", done) == [
        "test_leaks",
        "Case::test_case",
        "test_fixture",
        "test_once",
        "test_misused",
    ]
    assert "held by <fixtures>.pool[*]" in done and "called it again" in done
    assert "40 object" in done and "held by test_it.SEEN[*]" in done and "held by test_it.Case.last" in done
