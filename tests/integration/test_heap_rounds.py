"""`aprof heap --every` on real processes."""

import json
import re
import signal
import time

import pytest
from report_readers import page_data
from services import CONTROL, free_port, get, script, start_program, wait_for_port
from support import need_module, slow

#: It keeps 1,000 bytes for each millisecond of the clock, however slowly it runs.
SERVICE = """
    import time
    KEPT, began = [], time.monotonic()
    print("ready", flush=True)
    while True:
        while len(KEPT) < 1000 * (time.monotonic() - began):
            KEPT.append(bytes(1000 - 33 - 8))
        time.sleep(0.001)
"""
BYTES_A_DAY = 1000 * 1000 * 24 * 3600


def service_and_client(project, *options):
    service = project.start(project.write("app.py", SERVICE), env=CONTROL)
    assert service.stdout.readline() == "ready\n"
    return service, project.start("-m", "aprof", "heap", service.pid, "--every", "0.2s", *options)


def wait_for_line(client, words):
    assert any(words in line for line, _ in zip(iter(client.stderr.readline, ""), range(100), strict=False))


@slow
@pytest.mark.parametrize(
    ("victim", "signum"),
    [
        ("service", signal.SIGKILL),
        ("client", signal.SIGKILL),
    ],
)
def test_the_verdict_outlasts_a_kill(project, victim, signum):
    service, client = service_and_client(project, "-o", "out.aprof")
    wait_for_line(client, "__main__.KEPT grows by")
    {"service": service, "client": client}[victim].send_signal(signum)
    printed = " ".join(client.communicate(timeout=90)[0].split())
    if (victim, signum) != ("client", signal.SIGKILL):
        assert client.returncode == 0
        assert f"MB a day held by __main__.KEPT[*] in process {service.pid}" in printed
        assert printed == " ".join(project.report().split())
    (finding,) = json.loads(project.report("--format", "json"))["leaks"]["findings"]
    assert finding["bytes_per_day"] == pytest.approx(BYTES_A_DAY, rel=0.3)
    assert [one["pid"] for one in finding["by_process"]] == [service.pid]


@slow
def test_a_round_that_fails_is_reported_and_the_next_is_tried(project):
    source = """
        import _aprof.runtime.platform.memory_limits as limits, sys, time
        limits.available = lambda: 0
        print("ready", flush=True)
        input()
        limits.available = lambda: 10**10
        time.sleep(600)
    """
    service = project.start(project.write("app.py", source), env=CONTROL)
    assert service.stdout.readline() == "ready\n"
    client = project.start("-m", "aprof", "heap", service.pid, "--every", "0.1")
    line = client.stderr.readline()
    assert "0 MB is available" in line and "The next round is tried" in line
    print(file=service.stdin, flush=True)
    wait_for_line(client, "footprint")


@slow
def test_seconds_end_it_and_the_file_has_every_view(project):
    service, client = service_and_client(project, "--seconds", "0.5", "-o", "out.aprof")
    assert "Too short to tell" in client.communicate(timeout=90)[0]
    assert "__main__.KEPT" in project.report("--holders", "--top", "0")
    assert "Too short to tell" in str(page_data(project.report("--leaks", "--format", "html").encode()))
    assert "Too short to tell" in project.report("--by", "process", "--process", service.pid)


@slow
@pytest.mark.parametrize(
    ("words", "saying"),
    [
        ("--seconds 5", "Add --every"),
        ("--leaks", "Add --every"),
        ("--every 10m --seconds 1m", "no time for a second round"),
        ("--every 1 --function f", "counting is off"),
        ("--every 1 --format csv", "has no csv form"),
        ("--every 1 -o missing/out.aprof", "cannot write"),
        ("--every 1", "2147483647"),
    ],
)
def test_refusals(project, words, saying):
    project.refuses("heap", 2**31 - 1, *words.split(), saying=saying)


@pytest.mark.long
def test_gunicorn_with_recycled_workers(project):
    need_module("gunicorn")
    project.write(
        "web.py",
        """
        KEPT, TEMPLATES = [], []
        def app(environ, start_response):
            TEMPLATES[:] = TEMPLATES or [bytes(1000) for _ in range(3000)]
            KEPT.append(bytes(10_000))
            start_response("200 OK", [])
            return [b"ok"]
        """,
    )
    port = free_port()
    words = "--max-requests", "50", "--bind", f"127.0.0.1:{port}", "web:app"
    master = start_program(project, script("gunicorn"), *words, env=CONTROL)
    wait_for_port(port)
    client = project.start("-m", "aprof", "heap", master.pid, "--every", "0.7", "--format", "json")
    # Requests follow the rounds, so that a worker lives for about three on a machine of any speed.
    began, sent = time.monotonic(), 0
    while not re.search("web.KEPT grows.*ended", line := client.stderr.readline()):
        assert line and sent < 1000
        assert all(get(f"http://127.0.0.1:{port}/")[0] == 200 for _ in range(15))
        sent += 15
    expected = sent * 10_000 / (time.monotonic() - began) * 24 * 3600
    client.terminate()
    (finding,) = json.loads(client.communicate(timeout=90)[0])["leaks"]["findings"]
    workers = set(map(int, re.findall(r"worker with pid: (\d+)", (project.path / "log.txt").read_text())))
    assert finding["container"] == "web.KEPT" and expected / 3 < finding["bytes_per_day"] < 3 * expected
    assert finding["processes"] > 1 and {one["pid"] for one in finding["by_process"]} <= workers
