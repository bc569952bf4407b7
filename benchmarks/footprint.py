"""Compares what `--peak` says with the kernel, on the programs in peaks/.

    python benchmarks/footprint.py [NAME...]

The truth is the highest `Pss_Anon + Pss_Shmem + SwapPss`, summed over the program's processes on plain Python and
read from outside: the median of three runs. Then each of the report's two top lines is replaced in turn by what
follows its `# lean:`, and the program is measured again. The report implies a saving of that line's bytes, or of
less if it names an earlier peak. The exit status is 1 if a figure is off by more than 5% of the peak and 10 MB.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from pss import APROF, ENVIRONMENT, MB, family, pss

PROGRAMS = Path(__file__).with_name("peaks")
FOOTPRINT = "Pss_Anon:", "Pss_Shmem:", "SwapPss:"
LEAN = "  # lean: "
QUIET = {"env": ENVIRONMENT, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def footprint_of(leader):
    """Several processes are held still and read twice, since their shares of a page change as they run."""
    if len(family(leader)) == 1:
        size, processes = pss(leader, FOOTPRINT)
        return size if processes == 1 else 0
    os.killpg(leader, signal.SIGSTOP)
    try:
        return min(pss(leader, FOOTPRINT)[0] for _ in range(2))
    finally:
        os.killpg(leader, signal.SIGCONT)
        time.sleep(0.02)


def highest_footprint(program):
    highest = 0
    with subprocess.Popen([sys.executable, program], cwd=program.parent, process_group=0, **QUIET) as process:
        while process.poll() is None:
            highest = max(highest, footprint_of(process.pid))
            time.sleep(0.001)
    assert process.returncode == 0, f"{program.name} failed"
    return highest


def true_peak(program, lines):
    program.write_text("\n".join(lines))
    return statistics.median(highest_footprint(program) for _ in range(3))


def reported(program):
    """Returns the peak, the earlier peak or 0, and the bytes of the program's lines by their numbers."""
    words = "--enable", "--peak", "--format", "json", "--top", "0", "-o", "peak.json", program.name
    subprocess.run([*APROF, *words], cwd=program.parent, check=True, **QUIET)
    report, lines = json.loads(program.with_name("peak.json").read_text()), Counter()
    for row in report["rows"]:
        lines[row["line"]] += row["peak_resident"] * (row["file"] == str(program) and not row["importing"])
    earlier = report["memory"][0]["earlier_peak"] if report["processes"] == 1 else 0
    return report["footprint"]["peak"], earlier, lines


def without(lines, number):
    """Returns the program with the lean form of that line, or None if the line was not meant to be heavy."""
    heavy, _, lean = lines[number - 1].partition(LEAN)
    indent = heavy.removesuffix(heavy.lstrip())
    return [*lines[: number - 1], indent + lean, *lines[number:]] if lean else None


def compare(name, folder):
    """Prints the program's line of the table, and returns whether all of it is within the limit."""
    program, lines = folder / f"{name}.py", (PROGRAMS / f"{name}.py").read_text().splitlines()
    truth = true_peak(program, lines)
    reported(program)  # fills the cache of instrumented code
    peak, earlier, heavy = reported(program)
    slack = max(0.05 * truth, 10 * MB)
    figures, is_right = [truth, peak], abs(peak - truth) <= slack
    for number, size in heavy.most_common(2):
        lean = without(lines, number)
        saved = truth - true_peak(program, lean) if lean else float("nan")
        figures += size, saved
        is_right &= min(size, peak - earlier) - slack <= saved <= size + slack
    columns = "".join(f"{figure / MB:9.0f}" for figure in figures)
    print(f"{name:20}{columns}{'' if is_right else '  off'}", flush=True)
    return is_right


def main(names):
    print(f"{'In MB':20}   Kernel    aprof Top line    Saved     Next    Saved")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be shared memory
        verdicts = [compare(name, Path(folder)) for name in names]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or sorted(path.stem for path in PROGRAMS.glob("*.py"))))
