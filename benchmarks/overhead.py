"""What aprof and its peers cost, as ratios to plain Python from one interleaved run.

python benchmarks/overhead.py                   off, on, tracemalloc and memray
python benchmarks/overhead.py --all-modes       also the default scope, stacks, the sampler and the tracer
python benchmarks/overhead.py --pyperformance   on pyperformance's benchmarks instead of workloads.py
python benchmarks/overhead.py --instructions    off and on, in instructions executed (needs valgrind)
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean

import performance_suite
import worker
import workloads

LIBRARIES = ["highlight", "markdown", "sql", "template", "toml"]


def command(mode):
    options = worker.MODES[mode][0]
    launcher = [] if options is None else ["-m", "instrument", "-o", os.devnull, *options]
    return [sys.executable, *launcher, worker.__file__, mode]


def best_times(modes, names, rounds):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = {mode: subprocess.Popen(command(mode), **pipes) for mode in modes}
    best = {}
    for _ in range(rounds):
        for name in names:
            for mode, process in workers.items():
                print(name, file=process.stdin, flush=True)
                best[mode, name] = min(float(process.stdout.readline()), best.get((mode, name), 1e9))
    for process in workers.values():
        process.communicate()
    return best


def instructions(mode, name):
    """Of one warm run: what a process executes for two, less what it does for one."""

    def total(runs):
        valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={os.devnull}"]
        done = subprocess.run(
            [*valgrind, *command(mode)], input=f"{name}\n" * runs, capture_output=True, text=True, check=True
        )
        return int(re.search(r"I\s+refs:\s+([\d,]+)", done.stderr)[1].replace(",", ""))

    return total(2) - total(1)


def instruction_counts(modes, names):
    best_times(modes, names, 1)  # fills the caches
    cases = [(mode, name) for name in names for mode in modes]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(cases, pool.map(lambda case: instructions(*case), cases), strict=True))


def print_ratios(costs, modes, names):
    means = {"geometric mean": names} | (
        {"five libraries": LIBRARIES} if set(LIBRARIES) <= set(names) else {}
    )
    print(
        f"{'Python ' + sys.version.split()[0]:16}", *(f"{mode:>{max(len(mode), 6)}} " for mode in modes[1:])
    )
    for title, group in ({name: [name] for name in names} | means).items():
        ratios = {
            mode: geometric_mean(costs[mode, name] / costs["plain", name] for name in group) for mode in modes
        }
        print(f"{title:16}", *(f"{ratios[mode]:>{max(len(mode), 6)}.3f} " for mode in modes[1:]))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag in ("--all-modes", "--pyperformance", "--instructions"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--rounds", type=int, default=7, help="runs of each; the fastest counts")
    parser.add_argument("--mode", action="append", choices=list(worker.MODES), help="only this mode")
    parser.add_argument("workload", nargs="*", help="only these workloads")
    given = parser.parse_args()
    suite = performance_suite.CALLS if given.pyperformance else [w.__name__ for w in workloads.WORKLOADS]
    names = given.workload or list(suite)
    usual = ["off", "on"] if given.instructions else list(worker.MODES)[1 : None if given.all_modes else 7]
    modes = ["plain", *(given.mode or usual)]
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(PYTHONPYCACHEPREFIX=cache, PYTHONDONTWRITEBYTECODE="", PYTHONHASHSEED="0")
        costs = (
            instruction_counts(modes, names) if given.instructions else best_times(modes, names, given.rounds)
        )
    print_ratios(costs, modes, names)


if __name__ == "__main__":
    main()
