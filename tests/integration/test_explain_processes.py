"""`freed-but-kept` and `copy-on-write`: the advised change is made, and measured from outside."""

import json
import re
import socket
import urllib.request
from pathlib import Path

import pytest
from explaining import TOLERANCE, changed, check_saving, explain, of_kind
from support import need_module, slow, wait_for

pytestmark = slow

TRIM = "ctypes.CDLL(None).malloc_trim(0)"
STAYS = "the size that the process stays at, and not of its peak"
#: The first leaves 60 MB with malloc, and the second about as much in pymalloc's arenas.
CHUNKS = """
    import ctypes, pickle, sys, time

    def load():
        chunks = [b"x" * (60_000 + n) for n in range(1000)]
        return chunks[::100] + chunks[-1:]
"""
ROWS = """
    import ctypes, pickle, sys, time

    def load():
        rows = [f"user {n:0300}" for n in range(170_000)]
        return rows[::200]
"""


def footprint(pid):
    """Returns the summed Pss_Anon of a process and its descendants."""
    own = re.search(r"Pss_Anon: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(own[1]) * 1024 + sum(map(footprint, children))


def waiting(project, source, **env):
    """Starts a program on plain Python, which prints a line and then reads one."""
    project.write("plain.py", source)
    process = project.start("-u", "plain.py", env=env)
    assert process.stdout.readline() == "ready\n"
    return process


def size_when_ready(project, source, **env):
    process = waiting(project, source, **env)
    size = footprint(process.pid)
    process.communicate("\n")
    assert process.returncode == 0
    return size


def explain_pid(project, pid):
    return json.loads(project.aprof("explain", "--seconds", "1", "--format", "json", pid).stdout)


def advised(finding):
    return re.findall(r"`(.*?)`", finding["text"])[-1]


@pytest.mark.parametrize("size", ["35_000_000", "90_000_000"])
def test_a_trim_lowers_a_later_peak_as_far_as_the_bursts_own(project, size):
    source = f"""{CHUNKS}
    def main():
        kept = load()
        block = b"y" * {size}
        time.sleep(0.3)
        print(len(kept), len(block))

    main()
    """
    finding = check_saving(project, "freed-but-kept", source, "    block =", f"    {TRIM}\n    block =")
    assert (advised(finding), finding["line"]) == (TRIM, 4)
    assert STAYS not in finding["text"]


def test_survivors_under_a_later_peak_are_made_anew(project):
    source = f"""{ROWS}
    def main():
        users = load()
        block = b"y" * 80_000_000
        time.sleep(0.3)
        print(len(users), len(block))

    main()
    """
    anew = "packed = pickle.dumps(users); del users; users = pickle.loads(packed)"
    finding = check_saving(project, "freed-but-kept", source, "    block =", f"    {anew}\n    block =")
    assert (advised(finding), finding["holder"], finding["line"]) == (anew, "__main__.main(): users", 4)


@pytest.mark.long
@pytest.mark.parametrize("burst", [CHUNKS, ROWS], ids=["malloc", "pymalloc"])
def test_a_process_that_stays_large_saves_what_the_remedy_returns(project, burst):
    source = changed(f"{burst}\n    KEPT = load()\n")
    wait = "print('ready'); input()\n"
    process = waiting(project, source + wait)
    before = footprint(process.pid)
    (running,) = of_kind(explain_pid(project, process.pid), "freed-but-kept")
    (ended,) = of_kind(explain(project, f"{source}time.sleep(4.5)"), "freed-but-kept")
    saved = before - size_when_ready(project, f"{source}{advised(ended)}\n{wait}")
    assert [running["saving"], ended["saving"]] == pytest.approx([saved, saved], rel=TOLERANCE)
    assert STAYS in ended["text"]
    assert ended["line"] == 4


def test_survivors_beside_an_object_that_cannot_be_copied_are_not_to_be_pickled(project):
    source = changed(f"{ROWS}\n    KEPT = [open(__file__)]\n    KEPT += load()\n    print('ready'); input()")
    (finding,) = of_kind(explain_pid(project, waiting(project, source).pid), "freed-but-kept")
    assert finding["holder"] == "__main__.KEPT"
    assert "pickle" not in finding["text"]


def test_the_ends_of_threads_arenas_need_one_arena(project):
    source = changed("""
        import ctypes, threading
        everyone = threading.Barrier(4)

        def handle():
            for _ in range(3):  # the first round raises the size from which malloc maps a block
                block = b"x" * 20_000_000
                everyone.wait()
                del block
                everyone.wait()

        threads = [threading.Thread(target=handle) for _ in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print("ready"); input()
    """)
    process = waiting(project, source)
    before = footprint(process.pid)
    (finding,) = of_kind(explain_pid(project, process.pid), "freed-but-kept")
    assert "`MALLOC_ARENA_MAX=1`" in finding["text"]
    after = size_when_ready(project, changed(source, "print(", f"{TRIM}; print("), MALLOC_ARENA_MAX="1")
    assert finding["saving"] == pytest.approx(before - after, rel=TOLERANCE)


@pytest.mark.parametrize(
    "source",
    [
        f"{CHUNKS}\n    KEPT = load()",
        f"{ROWS}\n    KEPT = load()",
        f"{CHUNKS}\n    first = load()\n    time.sleep(1.2)\n    again = [b'y' * n for n in range(50_000, 51_400)]",
    ],
    ids=["malloc", "pymalloc", "used again"],
)
def test_a_job_that_frees_as_it_ends_or_uses_the_memory_again_keeps_nothing(project, source):
    assert not of_kind(explain(project, source), "freed-but-kept")


WORKERS = """
    import gc, multiprocessing, sys, time

    DATA = MAKE

    def work(everyone):
        WORK
        everyone.wait()
        everyone.wait()

    fork = multiprocessing.get_context("fork")
    everyone = fork.Barrier(3)
    workers = [fork.Process(target=work, args=[everyone]) for _ in range(2)]
    for worker in workers:
        worker.start()
    everyone.wait()
    print("ready"); sys.stdin.readline()
    everyone.wait()
    for worker in workers:
        worker.join()
"""
STRINGS, LISTS = '[b"%0400d" % n for n in range(60_000)]', "[[n] for n in range(300_000)]"
FREEZE = "for worker in workers:\n    worker.start", "gc.freeze()\nfor worker in workers:\n    worker.start"


def check_copies(project, source, *edits):
    # Copying changes no process's resident size, so a joint peak of copies must last until it is read.
    lasting = changed(source, "sys.stdin.readline()", "time.sleep(2)")
    (finding,) = of_kind(explain(project, lasting), "copy-on-write")
    saved = size_when_ready(project, source) - size_when_ready(project, changed(source, *edits))
    assert finding["saving"] == pytest.approx(saved, rel=TOLERANCE)
    return finding


def test_workers_that_read_copy_what_they_read(project):
    source = changed(WORKERS, "MAKE", STRINGS, "WORK", "sum(map(len, DATA))")
    packed = 'bytearray()\nfor n in range(60_000):\n    DATA += b"%0400d" % n'
    finding = check_copies(project, source, STRINGS, packed, "sum(map(len, ", "sum(memoryview(")
    assert (finding["holder"], finding["line"]) == ("__main__.DATA", 3)
    assert "2 forked workers" in finding["text"]
    assert "gc.freeze" not in finding["text"]


def test_workers_that_collect_are_told_to_freeze_at_the_fork(project):
    finding = check_copies(project, changed(WORKERS, "MAKE", LISTS, "WORK", "gc.collect()"), *FREEZE)
    assert (advised(finding), finding["holder"], finding["line"]) == ("gc.freeze()", "__main__.DATA", 14)


@pytest.mark.parametrize(
    ("make", "work", "edits"),
    [
        (LISTS, "gc.collect()", FREEZE),
        ('b"x" * 40_000_000', f"DATA.count(b'y'); own = {STRINGS}", ()),
        ('bytearray(b"x") * 30_000_000', "DATA[::4096] = DATA[::4096]", ()),
    ],
    ids=["frozen", "one bytes and their own", "written to"],
)
def test_workers_that_copy_nothing_needlessly(project, make, work, edits):
    source = changed(WORKERS, "MAKE", make, "WORK", work, *edits)
    lasting = changed(source, "sys.stdin.readline()", "time.sleep(0.5)")
    assert not of_kind(explain(project, lasting), "copy-on-write")


@pytest.mark.long
@pytest.mark.parametrize(
    ("make", "work"),
    [
        (LISTS, "sum(map(len, DATA))"),
        ("[[n * 0.5, *[None] * 20] for n in range(150_000)]", "sum(one[0] for one in DATA); gc.collect()"),
    ],
    ids=["reading", "reading and collecting"],
)
def test_workers_that_read_lists_are_not_told_to_freeze(project, make, work):
    process = waiting(project, changed(WORKERS, "MAKE", make, "WORK", work))
    (finding,) = of_kind(explain_pid(project, process.pid), "copy-on-write")
    assert "by reading it" in finding["text"]


@pytest.mark.long
def test_gunicorn_with_preload_by_pid(project):
    need_module("gunicorn")
    source = f"""
        import gc, os
        DATA = {LISTS}

        def app(environ, start_response):
            gc.collect()
            start_response("200 OK", [])
            return [b"%d" % os.getpid()]
    """

    def serve(text):
        project.write("shop.py", text)
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        server, seen = project.start("-m", "gunicorn", "--preload", "-w2", "-b", address, "shop:app"), set()
        while "Listening" not in (line := server.stderr.readline()):
            assert line
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        wait_for(lambda: seen.add(opener.open(f"http://{address}").read()) or len(seen) == 2)
        return server.pid

    before = footprint(pid := serve(source))
    (finding,) = of_kind(explain_pid(project, pid), "copy-on-write")
    after = footprint(serve(changed(source) + advised(finding)))
    assert finding["saving"] == pytest.approx(before - after, rel=TOLERANCE)
    assert finding["holder"] == "shop.DATA"
