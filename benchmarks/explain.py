"""What `aprof explain` costs, as ratios to plain Python from one run.

    python benchmarks/explain.py [--rounds N] [PROGRAM...]

Time is by the clock, from the start to the end of the screen. Memory is the highest Pss of all the processes,
walkers included, read from outside in runs of their own. Each figure is the median of the rounds. The last line
is what the search for waste adds to a walk of 10 million objects. Figures over their limits are bold.
"""

import argparse
import ctypes
import io
import subprocess
import sys
import time
from statistics import geometric_mean, median

import heap
from pss import MB
from whole_programs import HERE, MODES, PR_SET_CHILD_SUBREAPER, PROGRAMS, highest_pss, started

TIME_LIMIT, MEMORY_LIMIT, INSPECTION_SECONDS = 2.0, 1.6, 3.0
OBJECTS = 10_000_000
#: A virtual machine gives free pages back to its host after two seconds, and they are then slow to use again.
#: Without a pause before each run, the short ones alone would get the pages of the run before.
PAUSE_SECONDS = 3
#: Programs that one would ask about for their size. The nine whole programs are smaller, and run more code.
LARGE = {"orders": [HERE.parent / "examples/orders.py"]} | {
    name.replace("_", " "): [HERE / f"peaks/{name}.py"]
    for name in ("python_records", "pandas_filters", "sklearn_forest", "lxml_and_sqlite", "spawned_pool")
}
GROUPS = {"Large programs": list(LARGE), "Whole programs": list(PROGRAMS)}
PROGRAMS |= LARGE
MODES["explain"] = ["-m", "aprof", "explain", "-o", "saved.aprof"]


def wall_seconds(name, mode):
    time.sleep(PAUSE_SECONDS)
    began = time.perf_counter()
    with started(name, mode):
        pass
    return time.perf_counter() - began


def against(figure, limit):
    return f"**{figure:.2f}**" if figure > limit else f"{figure:.2f}"


def compare(name, rounds):
    """Prints a program's line, and returns its ratios of time and of memory."""
    wall_seconds(name, "explain")  # fills the caches
    times = [(wall_seconds(name, "plain"), wall_seconds(name, "explain")) for _ in range(rounds)]
    size = highest_pss(name, "plain")[0]
    slower = median(explained / plain for plain, explained in times)
    larger = median(highest_pss(name, "explain")[0] for _ in range(rounds)) / size
    plain = f"{median(plain for plain, _ in times):.1f} s, {size / MB:.0f} MB"
    print(
        f"| {name} | {plain} | {against(slower, TIME_LIMIT)} | {against(larger, MEMORY_LIMIT)} |", flush=True
    )
    return slower, larger


def inspection_seconds(rounds):
    """Runs in a process of its own, which has the heap."""
    import aprof

    def seconds(walk):
        before = heap.cpu_seconds()
        walk()
        return heap.cpu_seconds() - before

    records = heap.records(OBJECTS)
    added = [
        seconds(lambda: aprof.aprof_explain(io.StringIO())) - seconds(aprof.aprof_heap) for _ in range(rounds)
    ]
    del records
    return median(added)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("program", nargs="*", help=f"only these, of: {', '.join(PROGRAMS)}, inspection")
    given = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    print(f"| Python {sys.version.split()[0]} | Plain | Time | Memory |\n|---|---|---|---|")
    for title, names in GROUPS.items():
        if ratios := [compare(name, given.rounds) for name in names if name in (given.program or names)]:
            slower, larger = map(geometric_mean, zip(*ratios, strict=True))
            print(f"| *{title}* | | {against(slower, TIME_LIMIT)} | {against(larger, MEMORY_LIMIT)} |")
    if not given.program or "inspection" in given.program:
        code = f"import explain; print(explain.inspection_seconds({given.rounds}))"
        added = float(subprocess.check_output([sys.executable, "-c", code], cwd=HERE))
        print(f"\nInspecting {OBJECTS:,} objects adds {against(added, INSPECTION_SECONDS)} s.")


if __name__ == "__main__":
    main()
