"""`aprof explain` as a command and as a call: its targets, its files and its refusals."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
import zlib

import pytest
from explaining import explain, of_kind
from support import ROOT, need_module, slow, wait_for

NAMES = """
    import sys, time
    names = [f"{n % 7:0100}" for n in range(150_000)]
    time.sleep(0.1)
    print(len(set(names)), *sys.argv[1:])
"""
SERVICE = """
    import sys, time
    NAMES = [f"{n % 7:0100}" for n in range(150_000)]
    SEEN = []
    print("ready", flush=True)
    while True:
        SEEN.extend(f"{n:0200} {len(SEEN)} {len(NAMES)}" for n in range(10))
        time.sleep(0.01)
"""


def one_line(text):
    return " ".join(text.split())


def test_one_run_gives_the_screen_and_a_profile_for_every_report(project):
    project.write("names.py", NAMES)
    done = project.aprof("explain", "names.py", "--format", "-o")
    assert done.stdout == "7 --format -o\n"
    (saved,) = project.path.glob("names-*.aprof")
    screen = one_line(done.stderr)
    assert screen.startswith("names.py peaked at ")
    assert "names[*] holds 150,000 strings, with 7 values among them." in screen
    assert f"Saved {saved.name}." in screen
    assert len(done.stderr.splitlines()) <= 24
    assert screen.startswith(one_line(project.aprof("explain", saved.name).stdout))
    for options, text in {"--peak --holders": "__main__.names", "--tree": "__main__.<module>"}.items():
        assert text in project.aprof("report", saved.name, *options.split()).stdout


def test_only_a_terminal_is_told_what_the_wait_at_the_end_is_for(project):
    project.write("app.py", "pass")
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "aprof", "explain", "app.py"]
    subprocess.run(command, cwd=project.path, stderr=terminal, check=True, timeout=60)
    os.close(terminal)
    with open(reader, "rb") as screen:
        assert screen.readline().startswith(b"aprof: if the program is killed")
        assert screen.readline().startswith(b"aprof: the program has ended.")
    assert "has ended" not in project.aprof("explain", "app.py").stderr


@slow
def test_the_other_reports_and_formats(project):
    project.write("names.py", NAMES)
    project.aprof("explain", "-o", "out.aprof", "names.py")
    for option in ("--leaks", "--gc", "--timeline", "--imports", "--live"):
        assert project.report(option)
    document = json.loads(project.aprof("explain", "--format", "json", "out.aprof").stdout)
    assert {"kind", "saving", "estimated", "holder", "file", "line", "text"} <= document["findings"][0].keys()
    assert "sys.intern" in project.aprof("explain", "--format", "markdown", "out.aprof").stdout
    project.aprof("explain", "--format", "html", "-o", "page.html", "out.aprof")
    assert (project.path / "page.html").read_text().lower().startswith("<!doctype html")


@slow
def test_diff_says_which_finding_went(project):
    project.write("names.py", NAMES)
    project.aprof("explain", "-o", "old.aprof", "names.py")
    project.write("names.py", NAMES.replace('f"{n % 7:0100}"', 'sys.intern(f"{n % 7:0100}")'))
    project.aprof("explain", "-o", "new.aprof", "names.py")
    assert project.load("new.aprof").findings == ()
    assert "Went" in project.aprof("diff", "old.aprof", "new.aprof").stdout


def test_a_lean_program_has_nothing_to_change(project):
    done = project.aprof("explain", "-o", "out.aprof", "-c", "pass")
    assert "nothing to change" in done.stderr
    assert "__main__.py" not in done.stderr  # that would be the launcher's
    assert project.load().findings == ()


@slow
def test_no_value_leaves_the_walker(project):
    source = """
        import json, os, time
        word = os.environ["WORD"]
        rows = [json.loads(json.dumps({word: word + "s", "key": [word]})) for _ in range(40_000)]
        time.sleep(0.1)
        print(len(rows[0]))
    """
    project.write("app.py", source)
    done = project.aprof("explain", "-o", "out.aprof", "app.py", env={"WORD": "swordfish"})
    assert {"duplicates", "dict-records"} <= {finding.kind for finding in project.load().findings}
    data = (project.path / "out.aprof").read_bytes()
    assert b"swordfish" not in zlib.decompress(data[data.index(b"\x78\x01") :])
    assert "swordfish" not in done.stderr


@slow
def test_waste_in_a_library_names_the_users_call(project):
    library = """
        class Cell:
            def __init__(self):
                self.notes = []

        def sheet(size):
            return [Cell() for _ in range(size)]
    """
    project.write("env/site-packages/sheets.py", library)
    source = "import sheets, time\ncells = sheets.sheet(200_000)\ntime.sleep(0.1)\nprint(len(cells[:1]))"
    document = explain(project, source, env={"PYTHONPATH": str(project.path / "env/site-packages")})
    for kind in ("empty-containers", "no-slots"):
        (finding,) = of_kind(document, kind)
        assert "inside sheets" in finding["text"]
        assert (finding["file"], finding["line"]) == (str(project.path / "app.py"), 2)


@slow
def test_a_python_that_the_program_starts_is_explained_too(project):
    project.write("names.py", NAMES)
    document = explain(project, "import subprocess, sys\nsubprocess.run([sys.executable, 'names.py'])")
    assert of_kind(document, "duplicates")[0]["file"].endswith("names.py")


@slow
def test_a_running_process(project):
    project.write("service.py", SERVICE)
    service = project.start("service.py")
    service.stdout.readline()
    done = project.aprof("explain", "--seconds", "3", service.pid)
    assert service.poll() is None
    (saved,) = project.path.glob(f"process-{service.pid}-*.aprof")
    found = {finding.kind: finding for finding in project.load(saved.name).findings}
    assert (found["duplicates"].holder, found["leak"].holder) == ("__main__.NAMES[*]", "__main__.SEEN")
    # 150,000 strings of 100 characters, which take 144 or 160 bytes each.
    assert found["duplicates"].saving == pytest.approx(150_000 * 152, rel=0.1)
    assert done.stdout.startswith("service.py peaked at ")
    assert "NAMES[*] holds 150,000 strings" in done.stdout


@slow
def test_a_run_that_was_killed_is_explained_from_its_file(project):
    project.write("service.py", SERVICE)
    service = project.start("-m", "instrument", "explain", "-o", "out.aprof", "service.py")
    service.stdout.readline()

    def has_walk_of_names():
        return project.load().retained_by("__main__.NAMES")

    wait_for(has_walk_of_names)
    service.send_signal(signal.SIGKILL)
    service.wait()
    assert "7 values among them" in one_line(project.aprof("explain", "out.aprof").stdout)


def test_an_older_profile_says_how_to_get_the_rest(project):
    screen = one_line(project.aprof("explain", ROOT / "tests/samples/leaks-2.aprof").stdout)
    assert "keeps growing" in screen
    assert "`aprof explain` on the program or on its PID records all of it" in screen
    assert "`aprof explain` on" in one_line(
        project.aprof("explain", ROOT / "tests/samples/version-1.aprof").stdout
    )


@slow
def test_without_room_for_a_walk_it_finishes_and_says_so(project):
    limit = f"""
    import resource
    size = int(open("/proc/self/statm").read().split()[0]) * {resource.getpagesize()}
    resource.setrlimit(resource.RLIMIT_AS, (size + 60_000_000, -1))
    names = [f"{{n % 7:0100}}" for n in range(250_000)]
    __import__("time").sleep(0.2)
    """
    document = explain(project, limit)
    assert document["footprint"]["peak"] > 35_000_000
    assert any("memory" in text and "waste" in text for text in document["explanation"]["left_out"])


@slow
def test_the_call_explains_this_process_as_it_is(project):
    call = "    import aprof\n    print(aprof.aprof_explain().findings[0][::4])\n    names.sort()"
    project.write("app.py", NAMES + call)
    screen = project.python("app.py").stdout
    assert "150,000 strings, with 7 values" in one_line(screen)
    assert screen.endswith("('duplicates', ('__main__', '.names', '[*]'))\n")


@slow
def test_a_cell(project):
    need_module("IPython")
    cell = "%%aprof --explain\nnames = [f'{n % 7:0100}' for n in range(150_000)]\nblock = b'x' * 30_000_000"
    source = f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext aprof").raise_error()
        shell.run_cell({cell!r}).raise_error()
    """
    project.write("app.py", source)
    screen = one_line(project.python("app.py").stdout)
    assert screen.startswith("The cell peaked at")
    assert "150,000 strings, with 7 values" in screen
    assert "`del" not in screen


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        ([], "give a script"),
        (["--seconds", "3", "app.py"], "--seconds is for a PID"),
        (["--format", "html", "app.py"], "give the page a file"),
        (["missing.aprof"], "cannot read missing.aprof"),
        (["99999999999"], "no PID and no script"),
        (["1234", "--format", "json"], "options go before a PID"),
        (["-o", "no/such/folder.aprof", "app.py"], "no/such"),
    ],
)
def test_a_refusal_comes_before_the_program_runs(project, words, saying):
    project.write("app.py", "print('ran')")
    assert not project.refuses("explain", *words, saying=saying).stdout
    assert [file.name for file in project.path.iterdir()] == ["app.py"]


@slow
def test_the_savings_and_the_rest_add_up_to_the_footprint(project):
    document = explain(project, (ROOT / "examples/orders.py").read_text())
    saved = sum(finding["saving"] or 0 for finding in document["findings"])
    rest = sum(part["bytes"] for part in document["explanation"]["rest"])
    whole = document["footprint"]["start"] + saved + rest
    assert whole == pytest.approx(document["footprint"]["peak"], rel=0.04)


@slow
def test_finished_walks_leave_the_program_its_address_space(project):
    source = """
        import mmap, resource, time
        size = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_AS, (size + 400_000_000, -1))
        while time.process_time() < 1.5:
            len([str(n) for n in range(1000)])
        mmap.mmap(-1, 220_000_000)
    """
    explain(project, source)
    (saved,) = project.path.glob("app-*.aprof")
    assert len(project.load(saved.name).heaps[0].walks) > 5


@slow
def test_what_forked_workers_inherit_is_counted_once(project):
    source = """
        import os, time
        names = [f"{n % 7:0100}" for n in range(150_000)]
        time.sleep(0.3)
        is_parent = os.fork() and os.fork()
        len(set(names))
        time.sleep(1.5)
        is_parent and (os.wait(), os.wait())
    """
    (finding,) = of_kind(explain(project, source), "duplicates")
    assert "150,000 strings, with 7 values" in finding["text"]


@slow
def test_the_programs_collections_go_on_while_the_heap_is_watched(project):
    source = """
        import gc, email.parser, asyncio, unittest
        freed = []
        gc.collect()
        gc.callbacks.append(lambda phase, info: freed.append(info["collected"]))
        for _ in range(3_000_000):
            ring = []
            ring.append(ring)
        print(max(freed), gc.get_threshold()[0])
    """
    project.write("app.py", source)
    most, threshold = map(int, project.aprof("explain", "app.py").stdout.split())
    # Each collection comes after that many new containers, so it can free no more than those.
    assert most < 2 * threshold


@pytest.mark.parametrize(
    ("target", "words"),
    [(("-c", "1 / 0"), "ended early, with ZeroDivisionError"), (("-m", "absent"), "exited with an error")],
)
def test_a_program_that_failed_gets_no_clean_verdict(project, target, words):
    screen = one_line(project.aprof("explain", *target, status=1).stderr)
    assert words in screen
    assert "There is nothing to change" not in screen


@slow
def test_a_long_text_that_many_objects_share_is_not_compared_for_each(project):
    # That would be 4 TB to read, and the test would run out of time.
    source = """
        import time, types
        text = "x" * 20_000_000
        marks = [(text, types.SimpleNamespace(text=text)) for _ in range(50_000)]
        pairs = [(text, n % 2) for n in range(100_000)]
        time.sleep(0.2)
        print(len(marks), len(pairs))
    """
    assert any("pairs[*]" in finding["text"] for finding in of_kind(explain(project, source), "duplicates"))


@slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_busy_service_leaks_although_it_frees_all_as_it_is_stopped(project, number):
    source = """
        import os, signal, sys

        class Server:
            def __init__(self):
                self.seen = []

        def serve(number):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if number == signal.SIGTERM:
                signal.signal(number, lambda *_: sys.exit())
            server = Server()
            for n in range(200):
                server.seen += [f"{n:0200} {m}" for m in range(200)]
                sum(range(500_000))
            try:
                os.kill(os.getpid(), number)
                signal.pause()
            except KeyboardInterrupt:
                pass

        serve(int(sys.argv[1]))
    """
    (finding,) = of_kind(explain(project, source, str(int(number))), "leak")
    assert finding["holder"] == "__main__.serve(): server.seen"


@slow
def test_a_pandas_column_with_few_values(project):
    need_module("pandas")
    source = """
        import pandas, time
        frame = pandas.DataFrame({"name": pandas.Series([f"name {n % 100_000}" for n in range(300_000)], dtype=object)})
        frame["label"] = pandas.Series([f"label {n % 5}" for n in range(300_000)], dtype=object)
        time.sleep(0.3)
        print(len(frame))
    """
    (finding,) = of_kind(explain(project, source), "duplicates")
    assert finding["text"].startswith(
        "frame holds 300,000 strings, with 5 values among them. Make such columns"
    )
    assert finding["line"] == 3
