"""Why a footprint is larger than its heap. Each test measures the truth, or makes the fix that is advised."""

import json
import sys
import textwrap

import pytest
from support import report_text, slow

MB = 10**6
HELPERS = """
import ctypes, gc, os, sys, threading, time
def kernel(field):
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/smaps_rollup") if line.startswith(field))
"""


def kept(project, *words):
    return json.loads(project.aprof(*words, "--format", "json").stdout)["kept"]


def serve(project, source, **env):
    """Starts a program that never counts, and waits for its first line."""
    project.write("app.py", HELPERS + textwrap.dedent(source))
    process = project.start("-u", "app.py", env={"APROF_CONTROL": "1", **env})
    assert process.stdout.readline() == "ready\n"
    return process


@slow
def test_what_a_trim_would_return_is_what_it_then_does(project):
    source = """
        LOG, everyone = [], threading.Barrier(6)
        def handle(number):
            chunks = [b"x" * (60_000 + number) for _ in range(200)]
            everyone.wait()
            LOG.append(chunks[-1])
        threads = [threading.Thread(target=handle, args=[n]) for n in range(6)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print("ready"), input()
        before = kernel("Pss_Anon")
        ctypes.CDLL(None).malloc_trim(0)
        print(before - kernel("Pss_Anon"))
        """
    process = serve(project, source)
    malloc = kept(project, "heap", process.pid)["malloc"]
    first_screen = " ".join(project.aprof("heap", process.pid).stdout.splitlines()[:24])
    returned = int(process.communicate("\n")[0])
    assert returned > 60 * MB
    assert [malloc["bytes"], malloc["trimmable"]] == pytest.approx([returned, returned], abs=5 * MB)
    assert malloc["arenas"] >= 7
    assert "malloc_trim(0)" in first_screen and "MALLOC_ARENA_MAX" in first_screen


@slow
def test_what_no_trim_reaches_in_threads_arenas_is_named_and_the_remedy_works(project):
    source = """
        everyone = threading.Barrier(4)
        def handle():
            for _ in range(3):  # the first round raises the size from which malloc maps a block
                block = b"x" * 20_000_000
                everyone.wait()
                del block
                everyone.wait()
        threads = [threading.Thread(target=handle) for _ in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print("ready"), input()
        ctypes.CDLL(None).malloc_trim(0)
        print(kernel("Pss_Anon"))
        """
    process = serve(project, source)
    malloc = kept(project, "heap", process.pid)["malloc"]
    assert "MALLOC_ARENA_MAX=1" in project.aprof("heap", process.pid).stdout
    trimmed = int(process.communicate("\n")[0])
    mended = int(serve(project, source, MALLOC_ARENA_MAX="1").communicate("\n")[0])
    assert malloc["bytes"] == pytest.approx(80 * MB, rel=0.1)
    assert trimmed - mended > 50 * MB


@slow
def test_a_trim_is_not_advised_for_gaps_smaller_than_a_page(project):
    profile = project.profile("KEPT = [bytes(900) for _ in range(100_000)][::3]", "--holders")
    assert "would return only" in report_text(profile, section="holders")


#: The modules that answer a client fill some 5 MB of the freed memory, so there is far more than that.
SURVIVORS = """
def load():
    rows = [{"user": f"user{n}", "kind": f"k{n}"} for n in range(450_000)]
    return %s([row["user"] for row in rows[::150]])
USERS = load()
SIZE = kernel("Pss_Anon")  # now, since answering a client takes memory too
print("ready"), input(), print(SIZE)
"""


@slow
def test_the_survivors_that_pin_arenas_are_named_with_what_packing_them_saves(project):
    scattered, packed = (serve(project, SURVIVORS % pack) for pack in ("list", "' '.join"))
    first, *_ = kept(project, "heap", scattered.pid)["pinned"]
    assert "survivors" not in project.aprof("heap", packed.pid).stdout
    saved = int(scattered.communicate("\n")[0]) - int(packed.communicate("\n")[0])
    assert first["holder"].startswith("__main__.USERS")
    assert first["bytes"] == pytest.approx(saved, rel=0.1)


@slow
def test_live_finds_the_survivors_by_itself_and_says_where_they_were_made(project):
    project.write("app.py", "def kernel(field): pass" + SURVIVORS % "list")
    report = " ".join(project.aprof("--enable", "--live", "app.py", input="\n").stderr.split())
    assert "3,000 str in __main__.USERS" in report and "made at app.py:3" in report


WORKERS = """
gc.disable()
TABLE = [[n] for n in range(400_000)]
BLOB = bytearray(b"x") * 50_000_000
%s
reading, writing = os.pipe()
for _ in range(2):
    if os.fork() == 0:
        time.sleep(0.2)
        before = kernel("Private_Dirty")
        %s
        os.write(writing, b"%%20d" %% (kernel("Private_Dirty") - before))
        time.sleep(100)
copied = sum(int(os.read(reading, 20)) for _ in range(2))
print("ready"), print(copied), time.sleep(100)
"""


#: By the remedy: what the workers do, the holder that it copies, and the least that each then has of it.
WAYS_TO_COPY = {
    "few large objects": ("sum(row[0] for row in TABLE)", "TABLE", 400_000 * sys.getsizeof([])),
    "gc.freeze()": ("gc.collect()", "TABLE", 400_000 * sys.getsizeof([])),
    "its own part to change": ("BLOB.reverse()", "BLOB", 50 * MB),
}


@slow
@pytest.mark.parametrize("remedy", WAYS_TO_COPY)
def test_what_workers_copy_is_named_with_its_cause_and_what_they_share_counts_once(project, remedy):
    work, name, least = WAYS_TO_COPY[remedy]
    process = serve(project, WORKERS % ("", work))
    copied = int(process.stdout.readline())
    project.aprof("heap", process.pid, "-o", "out.aprof")
    first, *_ = kept(project, "report", "out.aprof", "--holders")["copied"]
    assert first["holder"].startswith(f"__main__.{name}")
    assert 0.99 * 2 * least <= first["bytes"] <= 1.01 * copied
    report = report_text(project.load(), section="holders")
    assert [advice for advice in WAYS_TO_COPY if advice in report] == [remedy]
    copies = 3 if name == "BLOB" else 1
    assert project.load().retained_by("__main__.BLOB") == pytest.approx(copies * 50 * MB, rel=0.01)


@slow
def test_after_the_advised_freeze_no_copies_are_reported(project):
    process = serve(project, WORKERS % ("gc.freeze()", "gc.collect()"))
    assert "have copied" not in project.aprof("heap", process.pid).stdout
