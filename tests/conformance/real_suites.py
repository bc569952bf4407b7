"""Runs real projects' test suites, from their sdists, and compares each test's result with plain pytest's.

    python tests/conformance/real_suites.py [PROJECT]...

The other ways are `pytest --aprof`, and the launcher with `--all`, off and on. Everything is downloaded
into a temporary virtualenv, with this checkout installed in it.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parents[2]
#: By name: the version, and pytest's arguments.
PROJECTS = {
    "jinja2": ("3.1.6", ["tests"]),
    "toolz": ("1.0.0", ["toolz", "--doctest-modules"]),
    "attrs": ("25.3.0", ["tests", "--hypothesis-seed=0"]),
    # Those that are left out race a pager with SIGTERM.
    "click": ("8.2.1", ["tests", "-k", "not (test_echo_via_pager and (test5 or test6))"]),
    "freezegun": ("1.5.5", ["tests"]),
    "pyfakefs": ("5.9.1", ["pyfakefs/pytest_tests", "pyfakefs/tests/fake_filesystem_unittest_test.py"]),
}
TEST_LIBRARIES = ["cloudpickle", "hypothesis", "pympler", "pytest==8.4.*", "python-dateutil", "trio"]
LAUNCHER = ["-m", "aprof", "--all", "-o", os.devnull]
WAYS = {
    "plain": ["-m", "pytest"],
    "pytest --aprof": ["-m", "pytest", "--aprof"],
    "launcher, off": [*LAUNCHER, "-m", "pytest"],
    "launcher, on": [*LAUNCHER, "--enable", "-m", "pytest"],
}


def install(names, work, *plugins):
    subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
    pip = [work / "venv/bin/pip", "-q", "--disable-pip-version-check"]
    pins = [f"{name}=={PROJECTS[name][0]}" for name in names]
    subprocess.run(
        [*pip, "download", "--no-deps", "--no-binary", ",".join(names), "-d", work, *pins], check=True
    )
    for sdist in work.glob("*.tar.gz"):
        with tarfile.open(sdist) as archive:
            archive.extractall(work, filter="data")
    subprocess.run([*pip, "install", ROOT, *work.glob("*.tar.gz"), *TEST_LIBRARIES, *plugins], check=True)


def outcomes(name, way, work):
    """The outcome of each test, and pytest's exit status, with what it printed."""
    version, arguments = PROJECTS[name]
    report = work / f"{name} {way}.xml"
    command = [work / "venv/bin/python", *WAYS[way], "-q", "-p", "no:cacheprovider", f"--junitxml={report}"]
    done = subprocess.run(
        [*command, *arguments],
        cwd=work / f"{name}-{version}",
        env=os.environ | {"PYTHONHASHSEED": "0", "CI": "1"},  # hypothesis has no deadlines in CI
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    found = {"exit status": (done.returncode, (done.stdout + done.stderr)[-1500:])}
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        ends = [child for child in case if child.tag in ("failure", "error", "skipped")]
        outcome = "+".join(end.tag for end in ends) or "passed"
        found[f"{case.get('classname')}::{case.get('name')}"] = (
            outcome,
            "".join(end.text or "" for end in ends),
        )
    return found


def compare(name, work):
    plain, *others = (outcomes(name, way, work) for way in WAYS)
    passed = sum(outcome == "passed" for outcome, _ in plain.values())
    problems = [] if 2 * passed > len(plain) else [f"{name} does not work plain:\n{plain['exit status'][1]}"]
    for way, found in zip(list(WAYS)[1:], others, strict=True):
        for test in sorted(plain.keys() | found.keys()):
            (before, _), (after, text) = (results.get(test, ("missing", "")) for results in (plain, found))
            if before != after:
                problems.append(f"{name}, {way}: {test}: {before} became {after}\n{text[-1500:]}")
    print(f"{name}: {len(plain) - 1} tests, {passed} pass plain, {len(problems)} differences", flush=True)
    return problems


def main(names):
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(os.cpu_count()) as pool:
        install(names, Path(directory))
        problems = [
            found for some in pool.map(lambda name: compare(name, Path(directory)), names) for found in some
        ]
    print(*problems[:40], sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main(sys.argv[1:] or list(PROJECTS))
