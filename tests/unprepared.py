"""Processes that know nothing of aprof, to attach to."""

import os
import platform
import sys
from pathlib import Path

import pytest
from support import missing

from _aprof.runtime.platform.processes import contents_of

#: With -S, it cannot import aprof even where that is installed outside a virtualenv.
PLAIN_PYTHON = Path(sys._base_executable)
SERVICE = """
import os, signal, sys
KEPT = [bytes(1000 + number) for number in range(2000)]
workers = []
def kept_bytes():
    return sum(map(sys.getsizeof, [KEPT, *KEPT]))
def make():
    for _ in range(7): made = {1}
def churn():
    while True: made = [bytes(100) for _ in range(100)]
def begin_workers():
    import subprocess
    (orders, to_fork), (from_fork, replies) = os.pipe(), os.pipe()
    if not os.fork():
        os.close(to_fork)
        while os.read(orders, 1): make(), os.write(replies, b".")
        os._exit(0)
    spawned = subprocess.Popen([sys.executable, "-S", __file__], stdin=-1, stdout=-1, bufsize=0)
    spawned.stdout.readline()
    workers[:] = (to_fork, from_fork), spawned
    return workers
def make_everywhere():
    (to_fork, from_fork), spawned = workers
    make(), os.write(to_fork, b"."), os.read(from_fork, 1)
    spawned.stdin.write(b"make()\\n"), spawned.stdout.readline()
    os.waitpid(os.fork() or make() or os._exit(0), 0)
print("ready", flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
"""


@pytest.fixture
def need_tracing():
    if platform.machine() != "x86_64":
        pytest.skip("aprof attaches only on x86-64")
    if os.geteuid() and int(contents_of("/proc/sys/kernel/yama/ptrace_scope") or 0):
        missing("the right to trace a sibling process")


def start(project, *words, before=(), python=PLAIN_PYTHON):
    """Runs SERVICE or another script until it is ready. `before` is a command that runs the rest."""
    command = list(map(str, (*before, python, "-S", *(words or [project.write("app.py", SERVICE)]))))
    process = project.start("-S", "-c", f"import os; os.execvp({command[0]!r}, {command})")
    assert process.stdout.readline() == "ready\n"
    return process


def evaluate(process, expression):
    print(expression, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def holder_bytes(project, name):
    holders = [holder for heap in project.load().heaps for holder in heap.walks[-1].holders]
    return sum(holder.bytes for holder in holders if holder.name.startswith(name))
