"""What attaching costs a process that did not opt in.

    python benchmarks/attaching.py [ROUNDS]

Each program notes the longest gap between two of its small steps: while aprof attaches, and in another
process that is left alone for as long.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import aprof  # noqa: F401 - it loads aprof's modules as the command does

# isort: split
from _aprof.attach.attachment import attach

PROGRAM = """
import hashlib, os, select, sys, threading, time
DATA = bytes(200_000)
def asleep(): time.sleep(0.001)
def looping(): sum(range(20_000))
def computing(): hashlib.sha256(DATA)
def forking(): os.waitpid(os.fork() or os._exit(0), 0)
def allocating(): [bytes(600) for _ in range(1000)]
step, longest = globals()[sys.argv[1]], [0.0]
def work(until):
    last = time.perf_counter()
    while not until():
        step()
        now = time.perf_counter()
        longest[0], last = max(longest[0], now - last), now
for _ in range(int(sys.argv[2]) - 1):
    threading.Thread(target=work, args=[bool], daemon=True).start()
while True:
    print(longest[0], flush=True)
    longest[0] = 0.0
    work(lambda: select.select([0], [], [], 0)[0])
    os.read(0, 1)
"""
CASES = ("asleep", 1), ("looping", 1), ("computing", 1), ("forking", 1), ("asleep", 8), ("allocating", 8)


def anonymous_bytes(pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0])


def watch(step, threads, action):
    """Returns the longest gap while `action` had the PID, the time that it took, and the memory that it added."""
    words = [sys._base_executable, "-c", PROGRAM, step, str(threads)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:

        def longest_gap():
            process.stdin.write(b".")
            return float(process.stdout.readline())

        try:
            process.stdout.readline()
            time.sleep(0.4)
            longest_gap()
            size, began = anonymous_bytes(process.pid), time.perf_counter()
            action(process.pid)
            took = time.perf_counter() - began
            return longest_gap(), took, anonymous_bytes(process.pid) - size
        finally:
            process.kill()


def attach_to(pid):
    if problem := attach([pid])[pid]:
        raise problem


def one_round(step, threads):
    gap, took, added = watch(step, threads, attach_to)
    return watch(step, threads, lambda pid: time.sleep(took))[0], gap, took, added


def main(rounds=20):
    one_round(*CASES[0])  # the first also packs aprof
    print(f"{'Program':24}{'Longest gap, alone':>20}{'attached':>12}{'Attaching':>12}{'Memory':>10}")
    for step, threads in CASES:
        before, during, took, added = zip(*(one_round(step, threads) for _ in range(rounds)), strict=True)
        gaps = f"{max(before) * 1000:17.0f} ms{max(during) * 1000:9.0f} ms"
        print(
            f"{f'{step}, {threads} threads':24}{gaps}{statistics.median(took):10.2f} s"
            f"{statistics.median(added) / 1e6:7.1f} MB"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
