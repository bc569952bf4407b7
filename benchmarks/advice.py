"""Follows the advice of `aprof explain` on real programs, and compares it with public fixes to libraries.

    python benchmarks/advice.py [--keep DIRECTORY] [NAME]...

advice/programs.toml has the programs, each with the edit that its top finding asks for. advice/fixes.toml has the
fixes, each with the releases before and after it. A saving is measured from outside, on plain Python, as the fall
in peak RSS, and counts only if the program prints the same. The edits and the notes are model-labelled.

The libraries are downloaded to a temporary directory. `--keep` names one that lasts, with the inputs and each
case's screen, and a later run uses what is there.
"""

import argparse
import json
import os
import py_compile
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

from real_leaks import installed

CASES = Path(__file__).resolve().parent / "advice"
TOLERANCE = 0.25
# A child's figure begins at its parent's size, so a small process stands between this one and the program.
BETWEEN = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


def python(directory, *arguments):
    """Runs Python in a directory, whose site-packages is found first."""
    env = os.environ | {"PYTHONPATH": f"{directory}/site-packages", "PYTHONHASHSEED": "0"}
    command = sys.executable, *arguments
    done = subprocess.run(
        command, cwd=directory, env=env, capture_output=True, errors="surrogateescape", check=False
    )
    if done.returncode:
        raise RuntimeError(f"{arguments} failed in {directory}:\n{done.stderr[-2000:]}")
    return done


def prepared(root, name, case, release):
    """Returns a directory with the release, the driver and the input."""
    directory = root / re.sub(r"[^\w.]+", "-", f"{name} {release}").strip("-")
    directory.mkdir(parents=True, exist_ok=True)
    if release and not (directory / "site-packages").exists():
        with installed(release) as env:
            shutil.copytree(env["PYTHONPATH"], directory / "site-packages")
    for word in case["run"].split():
        if (CASES / word).is_file():
            shutil.copy(CASES / word, directory)
        elif re.fullmatch(r"\d+\.[a-z]+", word) and not (directory / word).exists():
            python(directory, CASES / "inputs.py", word)
    return directory


def findings_of(directory, case):
    """Returns the findings that save memory, largest first."""
    for earlier in directory.glob("*.aprof"):
        earlier.unlink()
    screen = python(directory, "-m", "aprof", "explain", *case["run"].split()).stderr
    (directory / "explained.txt").write_text(screen)
    if not (profile := next(directory.glob("*.aprof"), None)):
        raise RuntimeError(f"aprof saved no profile in {directory}:\n{screen[-2000:]}")
    document = python(directory, "-m", "aprof", "explain", "--format", "json", profile).stdout
    return [one for one in json.loads(document)["findings"] if one["saving"]]


def matches(finding, kind, word):
    return finding["kind"] == kind and word in f"{finding['holder']} {finding['subject']} {finding['text']}"


def plain_peak(directory, case):
    """Returns the most that was resident on plain Python, and the output."""
    done = python(directory, "-S", "-c", BETWEEN, sys.executable, *case["run"].split())
    return int(done.stderr.split()[-1]) * 1024, done.stdout


def edited_peak(directory, case, edits):
    """The same for a copy, in which each edit has replaced its old text with the new."""
    with tempfile.TemporaryDirectory() as temporary:
        packages = shutil.copytree(directory, Path(temporary, "copy")) / "site-packages"
        packages.mkdir(exist_ok=True)
        shutil.copy(CASES / "records.py", packages)
        for name in case.get("standard", ()):
            source = Path(sysconfig.get_path("stdlib"), name)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, packages / name)
        for file, old, new in edits:
            text = (packages / file).read_text()
            if old not in text:
                raise RuntimeError(f"{file} lacks {old!r}")
            (packages / file).write_text(text.replace(old, new))
        # Compiling takes memory, which the run before the edit did not pay for.
        for file in {"records.py", *(file for file, _, _ in edits)}:
            py_compile.compile(packages / file, doraise=True)
        return plain_peak(packages.parent, case)


def megabytes(size):
    return f"{size / 1e6:z.1f} MB"


def described(finding):
    first, *others = finding["subject"].split(", ")
    return f"`{finding['kind']}`: `{first.split(': ')[-1]}`" + (f" and {len(others)} more" if others else "")


def program_row(root, name, case):
    directory = prepared(root, name, case, case.get("needs", ""))
    findings, (before, output) = findings_of(directory, case), plain_peak(directory, case)
    row, known = (case["title"], megabytes(before)), case.get("advice", ())
    stale = f"STALE: the case is for {' or '.join(str(one['finding']) for one in known) or 'no finding'}"
    if not findings:
        return *row, "none", "", "", stale if any("edits" in one for one in known) else ""
    row += described(top := findings[0]), megabytes(top["saving"])
    if not (advice := next((one for one in known if matches(top, *one["finding"])), None)):
        return *row, "", stale
    miss = f"no: {advice.get('miss', 'NOT EXPLAINED')}"
    if "edits" not in advice:
        return *row, "", miss
    after, new_output = edited_peak(directory, case, advice["edits"])
    verdict = "yes" if abs(top["saving"] - (before - after)) <= TOLERANCE * (before - after) else miss
    return *row, megabytes(before - after), verdict if new_output == output else "no: THE OUTPUT CHANGED"


def fix_row(root, name, case):
    old, new = (
        prepared(root, name, case, f"{case[key]} {case.get('needs', '')}") for key in ("before", "after")
    )
    (before, output), (after, new_output) = plain_peak(old, case), plain_peak(new, case)
    findings = findings_of(old, case)
    if found := [one for one in findings if matches(one, *case["finding"])]:
        ranks = " and ".join(str(findings.index(one) + 1) for one in found)
        answer = f"yes: `{found[0]['kind']}`, finding {ranks}", megabytes(sum(one["saving"] for one in found))
    else:
        answer = "no" + (f"; the top finding is {described(findings[0])}" if findings else ""), ""
    releases = f"{case['before'].split('==')[1]} to {case['after'].split('==')[1]}"
    measured = megabytes(before - after) + ("" if new_output == output else ", but THE OUTPUT CHANGED")
    title = f"[{case['title']}]({case['report']})"
    return title, releases, megabytes(before), *answer, measured, case.get("note", "")


TABLES = {
    "programs.toml": (program_row, "Program", "Peak", "Top finding", "Predicted", "Measured", "Within 25%"),
    "fixes.toml": (fix_row, "Fix", "Releases", "Peak", "Proposed", "Predicted", "Measured", "Note"),
}


def print_table(root, cases, row_of, *headings):
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)
    for name, case in cases.items():
        try:
            row = row_of(root, name, case)
        except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
            print(error, file=sys.stderr)
            row = case["title"], "FAILED"
        print(f"| {' | '.join(row)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY")
    parser.add_argument("names", nargs="*", metavar="NAME")
    options = parser.parse_args()
    cases = {file: tomllib.loads((CASES / file).read_text()) for file in TABLES}
    if unknown := set(options.names).difference(*cases.values()):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as temporary:
        root = (options.keep or Path(temporary)).resolve() / sys.implementation.cache_tag
        for file, table in TABLES.items():
            if chosen := {
                name: case for name, case in cases[file].items() if name in (options.names or [name])
            }:
                print_table(root, chosen, *table)


if __name__ == "__main__":
    main()
