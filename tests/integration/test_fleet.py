"""Repeated recordings, pipes, and the pprof URLs."""

import gzip
import json
import os
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from services import CONTROL, get, is_on, with_descendants
from support import count, need_tool, slow, wait_for

from aprof import Profile

SERVICE = """
import os, sys
KEPT = []
def make(number):
    for _ in range(number): KEPT.append(bytearray(1000) or "the source text")
print("ready", flush=True)
for line in sys.stdin:
    if pid := os.fork():
        os.waitpid(pid, 0); make(int(line)); print("made", flush=True)
    else:
        make(int(line)); os._exit(0)
"""


@pytest.fixture
def service(project):
    project.write("app.py", SERVICE)
    process = project.start("app.py", env=CONTROL)
    assert process.stdout.readline() == "ready\n"
    return process


def make(service, number):
    """So many in a worker that then exits, and as many in the master."""
    print(number, file=service.stdin, flush=True)
    assert service.stdout.readline() == "made\n"


@slow
def test_files_rotate_and_others_are_left_alone(project, service):
    others = {project.write(f"p/{name}", "") for name in ("notes.txt", "elsewhere-1-20200101T000000Z.aprof")}
    options = "--every", "0.3", "--seconds", "0.2", "--keep", "2", "-o", "p/{host}-{pid}-{time}.aprof"
    client = project.start("-m", "aprof", "record", service.pid, *options)
    client.stderr.readline()
    written = [client.stderr.readline().split()[-1] for _ in range(4)]
    client.terminate()
    written += re.findall(r"Wrote (\S+)", client.communicate(timeout=60)[1])
    assert client.returncode == 0
    assert set((project.path / "p").iterdir()) == others | {project.path / name for name in written[-2:]}
    assert written[0].startswith(f"p/{os.uname().nodename}-{service.pid}-20")
    assert Profile.load(project.path / written[-1]).elapsed < 5
    project.refuses("dump", service.pid, saying="never counted")  # so no window stays in the process


@slow
def test_repeated_windows_do_not_overlap_and_end_with_the_process(project, service):
    client = project.start("-m", "aprof", "record", service.pid, "--every", "1.5", "-o", "w.aprof")
    for number in (3, 50):
        client.stderr.readline()
        wait_for(lambda: is_on(service.pid))
        make(service, number)
    service.communicate("")
    assert "has ended" in client.communicate(timeout=60)[1]
    assert [count(Profile.load(file), "bytearray") for file in sorted(project.path.glob("w-*Z.aprof"))] == [
        6,
        100,
    ]


@slow
@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ("--keep 2 -o a.aprof", "Add --every"),
        ("--every 1 --seconds 2 -o a.aprof", "Lower --seconds"),
        ("--every 1 -o {tiem}.aprof", "not {tiem}"),
        ("--every 1 -o -", "one file for each window"),
        ("--every 1 -o missing/a.aprof", "cannot write"),
    ],
)
def test_bad_rotation_is_refused_at_once(project, options, saying):
    project.refuses("record", os.getpid(), *options.split(), saying=saying)


@slow
def test_profiles_go_through_pipes(project, service):
    project.aprof("start", service.pid)
    make(service, 4)
    aprof = f"{shlex.quote(sys.executable)} -m aprof"
    for source, made in ((f"dump {service.pid} -o -", 8), ("--enable -o - -c 'bytearray(1)'", 1)):
        first = f"{aprof} {source}"
        done = project.command(
            "sh", "-c", f"{first} | {aprof} merge - -o - | {aprof} report - --format json -o -"
        )
        assert (
            sum(row["count"] for row in json.loads(done.stdout)["rows"] if row["type"] == "bytearray") == made
        )
    assert not (project.path / "-").exists()


def serving(project, service, *options):
    server = project.start("-m", "aprof", "serve", service.pid, "--port", "0", *options)
    url = server.stderr.readline().split()[-1]
    assert url.startswith("http://127.0.0.1:")
    return server, url


def go_total(project, url, index, *options):
    words = (
        "tool",
        "pprof",
        "-top",
        "-unit=B",
        "-nodefraction=0",
        "-symbolize=none",
        f"-sample_index={index}",
        *options,
    )
    text = project.command(need_tool("go"), *words, url, env={"PPROF_TMPDIR": str(project.path)}).stdout
    shown, total = re.search(r"accounting for (\d+)B?, .* of (\d+)B? total", text).groups()
    return int(shown if options else total)


@slow
def test_go_reads_both_urls_with_our_totals(project, service):
    need_tool("go")
    _, url = serving(project, service)
    with ThreadPoolExecutor() as pool:
        objects = pool.submit(
            go_total, project, f"{url}allocs?seconds=2", "alloc_objects", "-tagfocus=type=^bytearray$"
        )
        wait_for(lambda: objects.done() or is_on(service.pid), 120)
        make(service, 21)
        assert objects.result() == 42
    project.aprof("start", service.pid, "--no-native")
    make(service, 100)
    project.aprof("stop", service.pid)
    project.aprof("dump", service.pid, "-o", "out.aprof")
    assert go_total(project, f"{url}allocs", "alloc_space") == project.load().total_bytes

    project.aprof("heap", service.pid, "-o", "out.aprof")
    storage = "bytes" if sys.version_info >= (3, 15) else "bytearray"  # there, a bytearray holds a bytes
    held = sum(h.bytes for h in project.load().holders if h.type == storage)
    assert held > 121_000
    assert go_total(project, f"{url}heap", "inuse_space", f"-tagfocus=type=^{storage}$") == held


@slow
def test_the_server_bounds_what_it_is_asked_and_sends_no_source(project, service):
    server, url = serving(project, service, "--max-seconds", "2", "--max-requests", "1")
    assert with_descendants(service.pid) == [service.pid]
    assert [get(f"{url}allocs?seconds={bad}")[0] for bad in ("3", "-1", "nan", "soon", "")] == [400] * 5
    assert get(f"{url}threadcreate")[0] == 404
    assert get(f"{url}goroutine?seconds=1")[0] == 400
    assert get(f"{url}heap", Host="example.org")[0] == 403
    with ThreadPoolExecutor() as pool:
        first = pool.submit(get, f"{url}allocs?seconds=2")
        wait_for(lambda: is_on(service.pid))
        make(service, 1)
        assert get(f"{url}allocs?seconds=1")[0] == 429
        body = gzip.decompress(first.result()[1])
    assert b"__main__.make" in body and b"the source text" not in body
    service.communicate("")
    assert "has ended" in server.communicate(timeout=60)[1]
