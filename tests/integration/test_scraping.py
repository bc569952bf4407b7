"""`aprof serve` under the default scrapes of Grafana Alloy and Parca."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from scrapers import Alloy, Scraped, total
from services import CONTROL, get, is_on
from support import need_tool, slow, wait_for

#: It answers each line of its input, which is a call. A worker makes objects, and waits to be ended.
ON_DEMAND = """
import os, sys
def make(number):
    for _ in range(number): bytearray(1000)
def left(number): make(number)
def right(number): make(number)
def worker(number):
    (made, tell), (told, worker.end) = os.pipe(), os.pipe()
    if pid := os.fork():
        os.read(made, 1)
        return pid
    make(number); os.write(tell, b"."); os.read(told, 1); os._exit(0)
def end(): os.write(worker.end, b"."); os.wait()
print("ready", flush=True)
for line in sys.stdin: print(eval(line), flush=True)
"""
#: Each of two processes allocates 1 MB in every 10 ms, however slow it is, and has three threads that wait.
STEADY = """
import os, threading, time
def small(): return bytearray(1_000)
def big(): return bytearray(1_000_000)
def idle(): threading.Event().wait()
is_parent = os.fork()
for name in ("twin", "twin", "single"): threading.Thread(target=idle, name=name, daemon=True).start()
if is_parent: print("ready", flush=True)
def main(due):
    while True:
        small(), big()
        time.sleep(max((due := due + 0.01) - time.monotonic(), 0))
main(time.monotonic())
"""


def served(project, source):
    project.write("app.py", source)
    service = project.start("app.py", env=CONTROL)
    assert service.stdout.readline() == "ready\n"
    server = project.start("-m", "aprof", "serve", service.pid, "--port", "0")
    return service, server.stderr.readline().split()[-1]


def body_of(url):
    status, body = get(url)
    assert status == 200, body
    return body


@slow
def test_exact_counts_reach_alloy_through_exits_kills_and_resets(project):
    service, url = served(project, ON_DEMAND)
    alloy = Alloy()

    def call(text):
        print(text, file=service.stdin, flush=True)
        return service.stdout.readline()

    def made():
        delta = alloy.delta(body_of(f"{url}allocs"))
        assert not total(delta, "alloc_objects", estimated="true")
        return total(delta, "alloc_objects", "__main__.make", type="bytearray")

    project.aprof("start", service.pid, "--stack", "sampled", "--no-native")
    call("left(5000)")
    assert made() == 5000
    for number in (1, 3000, 2, 7000):  # each divides the line's total among its callers afresh
        call(f"right({number}), left(1)")
        assert made() == number + 1
    assert ("inuse_space", "bytes") in alloy.latest.types and "estimated" not in alloy.latest.comments
    project.aprof("dump", service.pid, "-o", "out.aprof")
    assert total(alloy.latest.samples.values(), "alloc_space") == project.load().total_bytes

    call("worker(70)")
    assert made() == 70
    call("end(), make(5)")
    assert made() == 5
    pid = int(call("worker(900)"))
    assert made() == 900
    os.kill(pid, signal.SIGKILL)
    call("os.wait(), make(11)")
    assert made() == 11
    assert "died without handing over" in alloy.latest.comments

    for number in (20, 30):  # fewer than before the reset, and then more
        project.aprof("reset", service.pid)
        call(f"make({number})")
        assert made() == number
    call("make(8)")
    project.aprof("stop", service.pid)
    assert (made(), made()) == (8, 0)
    assert [name for name, _ in alloy.latest.types] == ["alloc_objects", "alloc_space"]


@slow
def test_with_counting_off_alloy_gets_an_estimate_for_the_whole_interval(project):
    service, url = served(project, STEADY)
    alloy, ratios = Alloy(), []
    alloy.delta(body_of(f"{url}allocs"))

    def is_near():
        """A busy machine can starve one short window, so this may take a few."""
        before = alloy.latest.time
        time.sleep(1)
        delta = alloy.delta(body_of(f"{url}allocs"))
        assert not is_on(service.pid)
        assert not total(delta, "alloc_space", estimated=None)
        big, small = (total(delta, "alloc_space", f"__main__.{name}") for name in ("big", "small"))
        ratios.append(big / (2 * 100e6 * (alloy.latest.time - before) / 1e9))
        return len(ratios) > 2 and 0.75 < ratios[-1] < 1.33 and 0 < small < big / 100

    wait_for(is_near, 90)
    assert [name for name, _ in alloy.latest.types] == ["alloc_objects", "alloc_space"]
    assert "counting was off" in alloy.latest.comments and "is exact" not in alloy.latest.comments
    project.refuses("dump", service.pid, saying="never counted")


@slow
def test_two_scrapers_get_all_their_default_urls_at_once_and_back_to_back(project):
    go = need_tool("go")
    _, url = served(project, STEADY)
    paths = ["allocs", "block", "goroutine", "mutex"] * 2 + ["profile?seconds=1", "profile?seconds=0.7"]
    with ThreadPoolExecutor(len(paths)) as pool:
        rounds = pool.map(lambda path: [body_of(url + path) for _ in range(2)], paths)
        bodies = dict(zip(paths, rounds, strict=True))
    waits = "PeriodType: contentions count", "contentions/count delay/nanoseconds", "does not measure waits"
    expected = {
        "allocs": ("PeriodType: space bytes", "alloc_objects/count alloc_space/bytes", "estimated:[true]"),
        "block": waits,
        "mutex": waits,
        "goroutine": ("PeriodType: goroutine count", "goroutine/count", "__main__.idle"),
        "profile?seconds=1": ("PeriodType: cpu nanoseconds", "samples/count cpu/nanoseconds"),
    }
    for path, texts in expected.items():
        project.write("out.pb.gz", bodies[path][1])
        raw = project.command(go, "tool", "pprof", "-raw", "out.pb.gz").stdout
        assert [text for text in texts if text not in raw] == [], raw
        assert Scraped(bodies[path][1]).time
    for body in bodies["profile?seconds=1"] + bodies["profile?seconds=0.7"]:
        assert Scraped(body).duration and "Incomplete" not in Scraped(body).comments

    threads = Scraped(bodies["goroutine"][1]).samples.values()
    counts = [total(threads, "goroutine", "__main__.idle", thread=name) for name in ("twin", "single")]
    assert (counts, total(threads, "goroutine", "__main__.main"), total(threads, "goroutine")) == (
        [4, 2],
        2,
        8,
    )


@slow
def test_requests_that_share_the_sampler_each_get_their_own_seconds(project):
    source = """
        import sys, threading
        def first():
            while not switch.is_set(): pass
        def second():
            while True: pass
        switch = threading.Event()
        threading.Thread(target=lambda: (first(), print("switched", flush=True), second())).start()
        print("ready", flush=True)
        sys.stdin.readline(), switch.set(), sys.stdin.readline()
    """
    service, url = served(project, source)
    with ThreadPoolExecutor() as pool:
        longer = pool.submit(body_of, f"{url}profile?seconds=3")
        wait_for(lambda: total(Scraped(body_of(f"{url}profile?seconds=0.3")).samples.values(), "cpu"))
        print(file=service.stdin, flush=True)
        assert service.stdout.readline() == "switched\n"
        shorter, longer = Scraped(body_of(f"{url}profile?seconds=0.5")), Scraped(longer.result())
    assert total(shorter.samples.values(), "cpu", "__main__.second")
    assert not total(shorter.samples.values(), "cpu", "__main__.first")
    assert total(longer.samples.values(), "cpu", "__main__.first")
    for profile in (shorter, longer):  # one thread runs, and Parca multiplies the samples by the period
        spent, samples = (total(profile.samples.values(), name) for name in ("cpu", "samples"))
        assert spent - samples <= samples * profile.period <= spent <= 1.1 * profile.duration


@slow
def test_a_place_keeps_its_address_through_a_restart(project):
    source = "import zlib\nKEPT = [bytes(90_000), zlib.compressobj()]\n"
    for options in ([], ["--holders"]):
        runs = []
        for seed in "12":
            project.profile(source, "--native", "--stack", "8", *options, env={"PYTHONHASHSEED": seed})
            project.report(*options, "--format", "pprof", "-o", "out.pb.gz")
            samples = Scraped((project.path / "out.pb.gz").read_bytes()).samples
            wanted = r"KEPT" if options else r"__main__"
            runs.append({key for key, one in samples.items() if re.search(wanted, " ".join(one.functions))})
            runs[-1] = {key for key in runs[-1] if ("estimated", "true") not in key[1]}
        assert runs[0] == runs[1] and any(("kind", "native") in labels for _, labels in runs[0])
