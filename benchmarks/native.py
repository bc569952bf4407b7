"""How much of a data job's growth in `ru_maxrss` aprof and memray put on the right lines, and at what cost.

    python benchmarks/native.py [JOB]...          the share of each job's growth
    python benchmarks/native.py --time [JOB]...   CPU time against plain, from interleaved runs

A job that is not installed is skipped. PyTorch is in the extra `benchmark-torch`.
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import data_jobs

from aprof import Profile

JOBS_FILE = data_jobs.__file__
HEAVY_LINES = {
    number
    for number, line in enumerate(Path(JOBS_FILE).read_text().splitlines(), 1)
    if line.endswith("# heavy")
}
ROUNDS = 11


def run(name, tool, output):
    launcher = {
        "plain": [],
        "aprof": ["-m", "aprof", "--enable", "-o", f"{output}.aprof"],
        "memray": ["-m", "memray", "run", "--quiet", "--force", "-o", output],
    }[tool]
    return json.loads(subprocess.check_output([sys.executable, *launcher, JOBS_FILE, name]))


def is_right(file, line):
    return os.path.abspath(file) == os.path.abspath(JOBS_FILE) and line in HEAVY_LINES


def aprof_share(name, output):
    """Exact and estimated bytes on the right lines."""
    run(name, "aprof", output)
    profile = Profile.load(f"{output}.aprof")
    rows = [row for row in profile.rows if is_right(row.file, row.line)]
    exact, estimated = (
        sum(row.peak_resident for row in rows if row.estimated == flag) for flag in (False, True)
    )
    return exact, estimated


def memray_share(name, output):
    from memray import FileReader

    run(name, "memray", output)
    size = 0
    for record in FileReader(output).get_high_watermark_allocation_records(merge_threads=False):
        own = [(file, line) for _, file, line in record.stack_trace() if file.endswith("data_jobs.py")]
        size += record.size if own and is_right(*own[0]) else 0
    return size


def shares(names, output):
    print("| Job | Growth, MB | aprof | Of which estimated | memray |\n|---|---|---|---|---|")
    for name in names:
        growth = run(name, "plain", output)["growth"]
        exact, estimated = aprof_share(name, output)
        found = (exact + estimated, estimated, memray_share(name, output))
        print(f"| {name} | {growth / 1e6:,.0f} |", *(f"{size / growth:.0%} |" for size in found), flush=True)


def times(names, output):
    print("| Job | Plain again | aprof | memray |\n|---|---|---|---|")
    for name in names:
        rounds = [
            [run(name, tool, output)["seconds"] for tool in ("plain", "plain", "aprof", "memray")]
            for _ in range(ROUNDS)
        ]
        ratios = (statistics.median(one[tool] / one[0] for one in rounds) for tool in (1, 2, 3))
        print(f"| {name} |", *(f"{ratio:.2f} |" for ratio in ratios), flush=True)


def is_installed(name):
    return all(
        importlib.util.find_spec(module.partition(".")[0]) for module in data_jobs.JOBS[name][1].split()
    )


if __name__ == "__main__":
    is_timing = "--time" in sys.argv
    chosen = [word for word in sys.argv[1:] if word != "--time"] or (
        ["lxml", "SQLite"] if is_timing else data_jobs.JOBS
    )
    with tempfile.TemporaryDirectory() as directory:
        (times if is_timing else shares)(list(filter(is_installed, chosen)), os.path.join(directory, "out"))
