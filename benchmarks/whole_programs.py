"""What whole programs cost, from their start to the saved profile, as ratios to plain Python from one run.

    python benchmarks/whole_programs.py [--rounds N] [--mode MODE]... [--memory] [PROGRAM...]

Time is the CPU time of all of a program's processes. Each round runs every mode once, and the median of the
rounds' ratios counts. With --memory, the figures are the highest Pss, which is read from outside in runs of
their own. The exit status is then 1 if aprof is over a limit.
"""

import argparse
import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median

from pss import DIRECT, ENVIRONMENT, MB, RUN_LIMIT, pss
from worker import ddtrace_settings

HERE = Path(__file__).parent.absolute()
CLICK = Path(find_spec("click").origin).parent
PROGRAMS = {
    "pylint": ["-m", "pylint", "--exit-zero", "--persistent=n", CLICK / "core.py", CLICK / "types.py"],
    "Sphinx": ["-m", "sphinx", "-q", HERE / "programs/manual", "html"],
    "pytest": ["-m", "pytest", "-q", "-pno:cacheprovider", "--pyargs", "networkx.algorithms.shortest_paths"],
    "pandas": [HERE / "programs/pandas_report.py"],
    "joblib": [HERE / "programs/joblib_pipeline.py"],
    "fork pool": [HERE / "programs/forked_pool.py"],
    "gunicorn": ["-m", "gunicorn", "-w2", f"--pythonpath={HERE}", "django_shop:create_application()"],
    "sqlglot": [HERE / "programs/sql_optimizer.py"],
    "SymPy": [HERE / "programs/symbolic_algebra.py"],
}
SERVICE, REQUESTS = "gunicorn", ["/orders/", "/products/", "/search/?q=kettle", "/invoice/7/"] * 100
APROF = ["-m", "aprof", "--enable", "-o", "saved.aprof"]
#: What stands between `python` and the program.
MODES = {
    "plain": [],
    "plain again": [],
    "default": APROF,
    "sampled": [*APROF, "--stack", "sampled"],
    "stack 16": [*APROF, "--stack", "16"],
    "stack all, timeline": [*APROF, "--stack", "all", "--timeline", "50"],
    "memray": ["-m", "memray", "run", "--quiet", "--aggregate", "--follow-fork", "-o", "saved.memray"],
    "ddtrace": [Path(sys.executable).with_name("ddtrace-run"), sys.executable],
}
#: A factor, and so many bytes for each process.
MEMORY_LIMITS = {"default": RUN_LIMIT, "sampled": RUN_LIMIT, "stack all, timeline": (1.3, 40 * MB)}
PR_SET_CHILD_SUBREAPER = 36
LONGEST_SECONDS = 120


def send_requests(listener):
    for url in REQUESTS:
        with DIRECT.open(f"http://127.0.0.1:{listener.getsockname()[1]}{url}", timeout=60) as response:
            response.read()


def wait_for_descendants():
    """Some outlive their parent, such as joblib's resource tracker."""
    with contextlib.suppress(ChildProcessError):
        while os.wait():
            pass


@contextlib.contextmanager
def started(name, mode):
    """Starts a program in an empty directory, and on leaving waits for all its processes."""
    with tempfile.TemporaryDirectory() as directory, socket.create_server(("127.0.0.1", 0)) as listener:
        variables = ENVIRONMENT | {"PYTHONHASHSEED": "0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        variables |= ddtrace_settings(directory) if mode == "ddtrace" else {}
        address = [f"-bfd://{listener.fileno()}"] if name == SERVICE else []
        with open(Path(directory, "log"), "w+") as log:
            process = subprocess.Popen(
                [sys.executable, *MODES[mode], *PROGRAMS[name], *address],
                cwd=directory, env=variables, stdout=log, stderr=log, pass_fds=[listener.fileno()],
                start_new_session=True,
            )  # fmt: skip
            try:
                yield process.pid
                if name == SERVICE:
                    send_requests(listener)
                    process.terminate()
                process.wait(LONGEST_SECONDS)
            except BaseException:
                os.killpg(process.pid, signal.SIGKILL)
                raise
            finally:
                wait_for_descendants()
            assert process.returncode == 0, Path(log.name).read_text()
        assert not MODES[mode] or any(Path(directory).glob("saved.*")), f"{mode} saved nothing"


def cpu_seconds(name, mode):
    before = os.times()
    try:
        with started(name, mode):
            pass
    except subprocess.TimeoutExpired:
        if mode != "ddtrace":  # which sometimes hangs in a fork pool
            raise
        return cpu_seconds(name, mode)
    return sum(os.times()[2:4]) - sum(before[2:4])


def highest_pss(name, mode):
    """Returns the most bytes and the most processes that the program had."""
    readings, has_ended = [], threading.Event()

    def read(pid):
        while not has_ended.is_set():
            readings.append(pss(pid))
            time.sleep(0.005)

    try:
        with started(name, mode) as pid:
            threading.Thread(target=read, args=[pid]).start()
    finally:
        has_ended.set()
    return tuple(map(max, zip(*readings, strict=True)))


def show(title, cells):
    print(f"{title:16}", *(f"{cell:>12}" for cell in cells), flush=True)


def compare_times(names, modes, rounds):
    show(f"Python {sys.version.split()[0]}", ["plain, s", *modes])
    ratios = []
    for name in names:
        runs = [[cpu_seconds(name, mode) for mode in ("plain", *modes)] for _ in range(rounds)]
        ratios.append([median(run[at] / run[0] for run in runs) for at in range(1, len(modes) + 1)])
        show(name, (f"{figure:.2f}" for figure in (median(run[0] for run in runs), *ratios[-1])))
    show("geometric mean", ["", *(f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))])


def compare_memory(names, modes):
    """Returns whether every figure is within its limit."""
    show(f"Python {sys.version.split()[0]}", ["processes", "plain, MB", *modes])
    cells = []
    for name in names:
        plain, processes = highest_pss(name, "plain")
        for mode in modes:
            size, (factor, each) = highest_pss(name, mode)[0], MEMORY_LIMITS.get(mode, (float("inf"), 0))
            cells.append(f"{'over ' * (size > factor * plain + each * processes)}{size / MB:.0f}")
        show(name, [processes, f"{plain / MB:.0f}", *cells[-len(modes) :]])
    return not any("over" in cell for cell in cells)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--mode", action="append", choices=list(MODES), help="only this mode")
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("program", nargs="*", help=f"only these, of: {', '.join(PROGRAMS)}")
    given = parser.parse_args()
    names, modes = given.program or list(PROGRAMS), given.mode or list(MODES)[1 + given.memory :]
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for name in names:  # fills the caches
        cpu_seconds(name, "default")
    if given.memory:
        return 0 if compare_memory(names, modes) else 1
    return compare_times(names, modes, given.rounds)


if __name__ == "__main__":
    sys.exit(main())
