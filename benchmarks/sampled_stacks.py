"""How far sampled stacks are from exact ones.

    python benchmarks/sampled_stacks.py                     on programs whose exact stacks fit their room
    python benchmarks/sampled_stacks.py EXACT SAMPLED       on two saved profiles of one program

For each measure it takes the lines that have 5% or more of the bytes outside imports, with all that they call,
and prints the largest difference in percentage points. A second exact run shows how much the program varies.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from pss import ENVIRONMENT

from aprof import Profile

HERE = Path(__file__).parent.absolute()
PROGRAMS = {
    "Django shop": [HERE / "django_shop.py", "100"],
    "pandas": [HERE / "programs/pandas_report.py"],
    "fork pool": [HERE / "programs/forked_pool.py"],
}
MEASURES = ("bytes", "live_bytes", "peak_bytes")


def shares(profile, measure):
    sums, total = Counter(), 0
    for row in profile.rows:
        if (size := getattr(row, measure)) and not row.importing and not row.estimated:
            total += size
            sums.update(
                dict.fromkeys(((p.name, p.line) for p in (*row.callees, row.place, *row.stack)), size)
            )
    return Counter({line: 100 * size / total for line, size in sums.items()})


def largest_error(exact, other, measure):
    true, found = shares(exact, measure), shares(other, measure)
    return max(abs(true[line] - found[line]) for line, share in (true | found).items() if share >= 5)


def compare(name, exact, *others):
    assert not any(row.sampled for row in exact.rows), "the exact stacks ran out of room"
    for measure in MEASURES:
        size = sum(getattr(row, measure) for row in exact.rows if not row.importing and not row.estimated)
        errors = (f"{largest_error(exact, other, measure):12.1f}" for other in others)
        print(f"{name:14}{measure:12}{size / 1e6:8.1f}", *errors, flush=True)


def record(program, stack):
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "aprof", "--enable", "--stack", stack, "-o", "saved.aprof", *program]
        variables = ENVIRONMENT | {"PYTHONHASHSEED": "0"}
        subprocess.run(command, cwd=directory, env=variables, check=True, capture_output=True)
        return Profile.load(Path(directory, "saved.aprof"))


if __name__ == "__main__":
    print(f"{'MB':>34} {'sampled':>12} {'exact again':>12}")
    if sys.argv[1:]:
        compare("", *map(Profile.load, sys.argv[1:]))
    else:
        for name, program in PROGRAMS.items():
            compare(name, *(record(program, stack) for stack in ("all", "sampled", "all")))
