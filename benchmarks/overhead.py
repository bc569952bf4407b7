"""What aprof and its peers cost, as ratios to plain Python from one interleaved run.

python benchmarks/overhead.py                   off, the default scope, --all, stacks, --timeline and --leaks
python benchmarks/overhead.py --peers           the default scope, ddtrace, memray and tracemalloc
python benchmarks/overhead.py --django          requests to django_shop.py, with and without route labels
python benchmarks/overhead.py --mode tracer     any mode of worker.py
python benchmarks/overhead.py --pyperformance   on pyperformance's benchmarks instead of workloads.py
python benchmarks/overhead.py --instructions    off, in instructions executed (needs valgrind)
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import ChainMap, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from operator import truediv
from pathlib import Path
from statistics import geometric_mean, median

import performance_suite
import worker
import workloads

LIBRARIES = ["highlight", "markdown", "sql", "template", "toml"]
USUAL = ["plain again", "off", "default", "all", "sampled", "stack 16", "timeline", "leaks"]
PEERS = ["ddtrace", "memray", "memray all", "tracemalloc"]
ROUNDS_PER_WORKER = 5
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def command(mode):
    options = worker.MODES[mode][0]
    launcher = [] if options is None else ["-m", "instrument", "-o", os.devnull, *options]
    return [sys.executable, *launcher, worker.__file__, mode]


def ask(process, name):
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def times(modes, names, rounds):
    """A process's memory layout is worth a few percent, so the workers are replaced now and then."""
    seconds = defaultdict(list)
    for done in range(0, rounds, ROUNDS_PER_WORKER):
        workers = {mode: subprocess.Popen(command(mode), **PIPES) for mode in modes}
        for _, name, mode in product(range(min(ROUNDS_PER_WORKER, rounds - done)), names, modes):
            seconds[mode, name].append(ask(workers[mode], name))
        for process in workers.values():
            process.communicate()
    return seconds


def instructions(mode, names):
    """Of one warm run of each workload. Callgrind counts only then, and is much faster in between."""
    counts = {}
    with tempfile.TemporaryDirectory() as directory:
        options = ["--instr-atstart=no", "--zero-before=getppid", "--dump-before=getpgrp"]
        valgrind = ["valgrind", "-q", "--tool=callgrind", *options, f"--callgrind-out-file={directory}/out"]
        with subprocess.Popen([*valgrind, *command(mode)], **PIPES) as process:
            for name in names:
                for state in ("off", "on"):
                    subprocess.run(["callgrind_control", "-i", state, str(process.pid)], capture_output=True)
                    ask(process, name)
                newest = max(Path(directory).glob("out.*"), key=lambda path: int(path.suffix[1:]))
                counts[mode, name] = [int(re.search(r"^totals: (\d+)", newest.read_text(), re.M)[1])]
            process.communicate()
    return counts


def instruction_counts(modes, names):
    times(modes, names, 1)  # fills the caches
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(ChainMap(*pool.map(lambda mode: instructions(mode, names), modes)))


def ratio(costs, mode, names):
    """A shared machine's speed drifts, so each run is set against the plain run of its own round."""
    return geometric_mean(median(map(truediv, costs[mode, name], costs["plain", name])) for name in names)


def print_ratios(costs, modes, names):
    means = {"geometric mean": names} | (
        {"five libraries": LIBRARIES} if set(LIBRARIES) <= set(names) else {}
    )
    print(
        f"{'Python ' + sys.version.split()[0]:16}", *(f"{mode:>{max(len(mode), 6)}} " for mode in modes[1:])
    )
    for title, group in ({name: [name] for name in names} | means).items():
        print(f"{title:16}", *(f"{ratio(costs, mode, group):>{max(len(mode), 6)}.3f} " for mode in modes[1:]))
    for peer in PEERS if "default" in modes else ():
        if peer in modes:
            times_more = (ratio(costs, peer, names) - 1) / (ratio(costs, "default", names) - 1)
            print(f"{peer} adds {times_more:.1f} times what aprof adds")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag in ("--peers", "--django", "--pyperformance", "--instructions"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--rounds", type=int, default=15, help="runs of each; the median counts")
    parser.add_argument("--mode", action="append", choices=list(worker.MODES), help="only this mode")
    parser.add_argument("workload", nargs="*", help="only these workloads")
    given = parser.parse_args()
    suite = performance_suite.CALLS if given.pyperformance else [w.__name__ for w in workloads.WORKLOADS]
    names = given.workload or list(suite)
    usual = ["off"] if given.instructions else ["plain again", "default", *PEERS] if given.peers else USUAL
    if given.django:
        usual, names = (
            ["plain again", "default", "sampled", "stack all", "memray"],
            ["django", "django_routes"],
        )
    modes = ["plain", *(given.mode or usual)]
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(PYTHONPYCACHEPREFIX=cache, PYTHONDONTWRITEBYTECODE="", PYTHONHASHSEED="0")
        costs = instruction_counts(modes, names) if given.instructions else times(modes, names, given.rounds)
    print_ratios(costs, modes, names)


if __name__ == "__main__":
    main()
