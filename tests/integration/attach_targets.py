"""Programs to attach to at random moments. Each checks itself, and prints "right" once its stdin closes.

Run one as `python attach_targets.py NAME`. None knows of aprof.
"""

import ctypes
import hashlib
import importlib
import os
import select
import signal
import sys
import threading
import time

KEPT = [str(number) for number in range(20_000)]


def is_over():
    return bool(select.select([0], [], [], 0)[0])


def importing():
    names = ["json.decoder", "email.parser", "argparse", "fractions", "xml.dom.minidom", "pprint", "inspect"]
    while True:
        for name in names:
            assert importlib.import_module(name).__name__ == name
        if is_over():
            return
        for name in [name for name in list(sys.modules) if name.startswith(("email", "xml", "argparse"))]:
            del sys.modules[name]


def forking():
    while not is_over():
        if not (child := os.fork()):
            os._exit(len([str(number) for number in range(1000)]) // 100)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 10


def allocating():
    def work():
        while not ended:
            blocks = [bytes([size % 256]) * size for size in range(500, 3000, 7)]
            failures.extend(block for block in blocks if block[-1] != len(block) % 256)

    ended, failures = False, []
    threads = [threading.Thread(target=work) for _ in range(7)]
    for thread in threads:
        thread.start()
    while not is_over():
        assert sum(map(len, [bytearray(600) for _ in range(20_000)])) == 12_000_000
    ended = True
    for thread in threads:
        thread.join()
    assert not failures


def computing():
    """The hash runs without the GIL, with all its state in vector registers."""
    data = bytes(range(256)) * 100_000
    first = hashlib.sha256(data).digest(), hashlib.pbkdf2_hmac("sha512", b"a", b"b", 50_000)
    while not is_over():
        assert (hashlib.sha256(data).digest(), hashlib.pbkdf2_hmac("sha512", b"a", b"b", 50_000)) == first


def looping():
    """It is in the interpreter or in malloc nearly all the time, with one thread and so no locks."""
    while not is_over():
        total = 0.0
        for number in range(300_000):
            total += len(bytearray(600 + number % 7)) * 0.5
        assert total == sum(600 + number % 7 for number in range(7)) * (300_000 // 7) / 2 + 300


def copying():
    """It is in the C library nearly all the time."""
    source, copy = bytearray(b"x" * 30_000_000), bytearray(30_000_000)
    while not is_over():
        for _ in range(20):
            memoryview(copy)[:] = source
    assert copy == source


def asleep():
    """Python would hide an EINTR, so this waits in C. A wait that began again would be twice as long."""
    libc = ctypes.CDLL(None, use_errno=True)
    waits = (
        lambda: libc.usleep(400_000),
        lambda: libc.poll(None, 0, 400),
        lambda: libc.select(0, None, None, None, (ctypes.c_long * 2)(0, 400_000)),
        lambda: len(select.epoll().poll(0.4)),
    )
    for turn in range(os.getpid(), sys.maxsize):
        if is_over():
            return
        began = time.monotonic()
        assert waits[turn % len(waits)]() == 0, os.strerror(ctypes.get_errno())
        assert time.monotonic() - began > 0.399


def signalled():
    """Each signal must end a wait that nothing else would end."""

    class Woken(Exception):
        pass

    def wake(*_):
        signal.setitimer(signal.ITIMER_REAL, 0)
        if waits:
            raise waits.pop()

    signal.signal(signal.SIGALRM, wake)
    (never, _), waits = os.pipe(), []
    while not is_over():
        try:
            waits.append(Woken)
            signal.setitimer(signal.ITIMER_REAL, 0.002, 0.5)  # again, if the first came just before the wait
            os.read(never, 1)
        except Woken:
            pass


def writing():
    """A write to a pipe that is drained slowly is whole, though stopping the thread cuts it short."""
    reading, writing = os.pipe()
    data = os.urandom(300_000)
    if not (child := os.fork()):
        os.close(writing)
        os.dup2(reading, 0)
        os.execvp("sh", ["sh", "-c", "while [ $(head -c 20000 | wc -c) != 0 ]; do :; done"])
    while not is_over():
        assert os.write(writing, data) == len(data)
    os.close(writing)
    os.waitpid(child, 0)


if __name__ == "__main__":
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    print("ready", flush=True)
    globals()[sys.argv[1]]()
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == mask
    assert threading.main_thread() is threading.current_thread() and threading.active_count() == 1
    print("right")
