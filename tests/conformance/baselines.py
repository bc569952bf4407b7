"""Gives toolz's and Jinja's test suites a baseline each, and holds them to it, unchanged and with a new list.

python tests/conformance/baselines.py [PROJECT]...
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import real_suites

MOST_VARYING = 0.05
#: By name: where its tests and its code are, the most that its baseline may take, and an edit to plant.
PROJECTS = {
    "toolz": (
        "toolz",
        ".",
        50_000,
        "toolz/itertoolz.py",
        "    d = collections.defaultdict(int)\n    for item in seq:",
    ),
    "jinja2": ("tests", "src", 300_000, "src/jinja2/filters.py", "        return next(iter(reversed(seq)))"),
}
IN_ORDER = ["-p", "no:randomly"]
WAYS = {
    **{f"rerun {n}": (IN_ORDER, {}) for n in range(5)},
    **{f"random order {n}": ([f"--randomly-seed={n}"], {}) for n in range(3)},
    **{f"hash seed {n}": (IN_ORDER, {"PYTHONHASHSEED": str(n)}) for n in range(3)},
    "xdist": ([*IN_ORDER, "-n2"], {}),
}


def check(name, python, folder):
    tests, code, most_bytes, file, text = PROJECTS[name]

    def run(options, env):
        command = [
            python,
            "-m",
            "pytest",
            "-q",
            "-rf",
            "-pno:cacheprovider",
            "--aprof-baseline=aprof.json",
            tests,
        ]
        env = {**os.environ, "PYTHONPATH": code, **env}
        return subprocess.run([*command, *options], cwd=folder, env=env, capture_output=True, text=True)

    done = run([*IN_ORDER, "--aprof-update"], {})
    if done.returncode:
        return [f"{name}: the update failed\n{done.stdout[-3000:]}"]
    baseline = (folder / "aprof.json").read_bytes()
    (files,) = json.loads(baseline)["python"].values()
    lines = [line for entries in files.values() for line in entries.values()]
    varying = sum(line == "varies" or "bytes vary" in line for line in lines)
    print(f"{name}: {len(lines)} tests, {varying} vary, {len(baseline):,} bytes", flush=True)
    problems = [f"{name}: too many tests vary"] * (varying > MOST_VARYING * len(lines))
    problems += [f"{name}: the baseline is too large"] * (len(baseline) > most_bytes)
    for way, settings in WAYS.items():
        done = run(*settings)
        failed = re.findall(r"^FAILED (\S+)", done.stdout, re.M)
        # A suite may itself depend on its order.
        if "allocates more" in done.stdout or (done.returncode and "random" not in way):
            problems.append(f"{name}, {way}: {failed}\n{done.stdout[-3000:]}")
    source = (folder / file).read_text()
    (folder / file).write_text(source.replace(text, text.replace("seq", "list(seq)")))
    line = source[: source.index(text) + len(text)].count("\n") + 1
    done = run(IN_ORDER, {})
    (folder / file).write_text(source)
    if not re.search(
        rf"list: [\d,]+ before.*\n +most likely at {Path(file).name}:{line} in \w+: list\(seq\)", done.stdout
    ):
        problems.append(f"{name}: the planted list was not named\n{done.stdout[-3000:]}")
    return problems


def main(names):
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as pool:
        work = Path(directory)
        real_suites.install(names, work, "pytest-randomly", "pytest-xdist")
        folders = [work / f"{name}-{real_suites.PROJECTS[name][0]}" for name in names]
        found = pool.map(check, names, [work / "venv/bin/python"] * len(names), folders)
        problems = [problem for some in found for problem in some]
    print(*problems, sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main(sys.argv[1:] or list(PROJECTS))
