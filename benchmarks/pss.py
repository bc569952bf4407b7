"""How much memory aprof adds to a program, as the kernel sees it from outside.

    python benchmarks/pss.py [NAME...]

Each figure is the sum of `Pss` in /proc/PID/smaps_rollup over all of the program's processes, read about every
10 ms. The first table is the highest reading of a whole run, with its report, plain and under `aprof --enable`.
The second is the same program with APROF_CONTROL=1, before and after `aprof record`. The exit status is 1 if a
figure is over its limit.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

from pss_programs import PROGRAMS

MB = 1e6
#: A factor, and so many bytes for each process.
RUN_LIMIT, WINDOW_LIMIT = (1.15, 20 * MB), (1.10, 5 * MB)
SERVICE = "gunicorn_preloaded"
URLS = "/orders/", "/products/", "/invoice/7/"
APROF = sys.executable, "-m", "aprof"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
HERE = Path(__file__).parent
#: Cached bytecode is what users have.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def family(pid):
    found = [pid]
    for parent in found:
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            with contextlib.suppress(OSError):
                found += map(int, children.read_text().split())
    return found


def pss(pid, fields=("Pss:",)):
    """The bytes and the number of processes, of a process and its descendants."""
    sizes = []
    with contextlib.suppress(OSError):
        for member in family(pid):
            with contextlib.suppress(OSError), open(f"/proc/{member}/smaps_rollup") as lines:
                sizes.append(sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(fields)))
    return sum(sizes), sum(map(bool, sizes))


class Running:
    """One of the programs, from its start until it has exited."""

    def __init__(self, name, python, **variables):
        self.port, self.highest = None, (0, 0)
        words = ["pss_programs.py", name]
        if name == SERVICE:
            with socket.create_server(("127.0.0.1", 0)) as unused:
                self.port = unused.getsockname()[1]
            words = [
                "-m",
                "gunicorn",
                "--preload",
                "-w4",
                f"-b127.0.0.1:{self.port}",
                "pss_programs:preloaded_shop()",
            ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([*python, *words], cwd=HERE, env=ENVIRONMENT | variables, **pipes)
        self._reader = threading.Thread(target=self._read_until_exit)
        self._reader.start()

    def _read_until_exit(self):
        while self.process.poll() is None:
            self.highest = tuple(map(max, self.highest, pss(self.process.pid)))
            time.sleep(0.01)

    def _request(self, url):
        with DIRECT.open(f"http://127.0.0.1:{self.port}{url}") as response:
            response.read()

    def work(self, rounds):
        """A service gets the same requests each time. The other programs keep themselves busy."""
        for url in URLS * rounds if self.port else ():
            self._request(url)
        time.sleep(0.3)

    def __enter__(self):
        while self.port and self.process.poll() is None:
            with contextlib.suppress(OSError):
                self._request(URLS[0])
                break
            time.sleep(0.1)
        assert self.port or self.process.stdout.readline() == b"ready\n"
        self.work(40)
        return self

    def __exit__(self, *exception):
        if self.port:
            self.process.terminate()
        self.process.communicate()
        self._reader.join()
        assert self.process.returncode == 0


def highest(name, *python):
    with Running(name, python) as running:
        pass
    return running.highest


def around_window(name):
    with Running(name, [sys.executable], APROF_CONTROL="1") as running:
        pid = running.process.pid
        before = pss(pid)
        record = [*APROF, "record", str(pid), "--seconds", "2", "-o", os.devnull]
        with subprocess.Popen(record, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as client:
            while client.poll() is None:
                running.work(5)
        assert client.returncode == 0
        running.work(5)
        return before, pss(pid)


def show_row(name, first, second, limit):
    """Prints a line of a table, and returns whether it is within its limit."""
    (base, processes), (size, _) = first, second
    allowed = limit[0] * base + limit[1] * processes
    figures = "".join(f"{value / MB:9.1f}" for value in (base, size, allowed))
    print(f"{name:20}{processes:10}{figures}  {'over' if size > allowed else ''}".rstrip(), flush=True)
    return size <= allowed


def main(names):
    highest("nearly_nothing", *APROF, "--enable")  # fills the caches
    print(f"{'Peak, in MB':20} Processes    Plain    aprof    Limit")
    verdicts = [
        show_row(name, highest(name, sys.executable), highest(name, *APROF, "--enable"), RUN_LIMIT)
        for name in names
    ]
    print(f"\n{'A window, in MB':20} Processes   Before    After    Limit")
    verdicts += [show_row(name, *around_window(name), WINDOW_LIMIT) for name in names]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or [*PROGRAMS, SERVICE]))
