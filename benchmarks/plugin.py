"""What the pytest plugin costs on Jinja's suite, as ratios of CPU time to the plain suite. It downloads Jinja.

python benchmarks/plugin.py
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/conformance"))
import real_suites

ROUNDS = 3
BASELINE = "--aprof-baseline=aprof.json"
MODES = {"plain": [], "plain again": [], "--aprof": ["--aprof"], "a baseline's check": [BASELINE]}


def cpu_seconds(python, folder, options):
    env = {**os.environ, "PYTHONPATH": "src", "PYTHONDONTWRITEBYTECODE": ""}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(
        [python, "-m", "pytest", "-q", "tests", *options],
        cwd=folder,
        env=env,
        capture_output=True,
        check=True,
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        real_suites.install(["jinja2"], work)
        where = work / "venv/bin/python", work / f"jinja2-{real_suites.PROJECTS['jinja2'][0]}"
        cpu_seconds(*where, [])  # fills the caches
        update = cpu_seconds(*where, [BASELINE, "--aprof-update"])
        rounds = [
            {mode: cpu_seconds(*where, options) for mode, options in MODES.items()} for _ in range(ROUNDS)
        ]
    for mode in list(MODES)[1:]:
        print(f"{mode}: {statistics.median(one[mode] / one['plain'] for one in rounds):.2f}")
    print(f"an update: {update / rounds[0]['plain']:.0f}")


if __name__ == "__main__":
    main()
