"""Runs `aprof --enable --leaks` on real leaks in released libraries, and on the releases that fixed them.

    python benchmarks/real_leaks.py [NAME]...

Each program in leaks/ opens with the release that it needs, the public report, and the right answer. Compare
that answer with the report that this prints. The libraries are downloaded to a temporary directory.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).parent / "leaks"


def report(program, release):
    with tempfile.TemporaryDirectory() as directory:
        target = f"{directory}/site-packages"  # so that it counts as a library
        install = [
            "-m",
            "pip",
            "install",
            "-q",
            "--no-warn-conflicts",
            "--only-binary",
            ":all:",
            "--target",
            target,
            *release.split(),
        ]
        subprocess.run([sys.executable, *install], check=True)
        command = [sys.executable, "-m", "aprof", "--enable", "--leaks", program]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": target}, stderr=sys.stdout)


def main(names):
    for program in [PROGRAMS / f"{name}.py" for name in names] or sorted(PROGRAMS.glob("*.py")):
        facts = dict(re.findall(r"^# (\w+): (.*)", program.read_text(), re.M))
        print(f"\n== {program.stem}, {facts['Needs']}: {facts['Right']}\n", flush=True)
        report(program, facts["Needs"])
        if "Fixed" in facts:
            print(f"\n== {program.stem}, {facts['Fixed']}: no leak\n", flush=True)
            report(program, facts["Fixed"])


if __name__ == "__main__":
    main(sys.argv[1:])
