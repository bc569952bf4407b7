"""Runs `aprof --enable --leaks` on real leaks in released libraries, and on the releases that fixed them.

    python benchmarks/real_leaks.py [NAME]...               the reports
    python benchmarks/real_leaks.py --functions [NAME]...   who names the native function, aprof or memray

Each program in leaks/ opens with the release that it needs, the public report, and the right answer. Compare
that answer with the report that this prints. The libraries are downloaded to a temporary directory.

A native leak also lists the function that upstream fixed, and its direct callees. aprof scores if its report, with
no further option, names one. memray has no such report, so it scores if one is anywhere in the five stacks, outside
imports, that leaked the most.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

PROGRAMS = Path(__file__).parent / "leaks"


@contextlib.contextmanager
def installed(release):
    """Gives the environment in which the release is found first."""
    with tempfile.TemporaryDirectory() as directory:
        target = f"{directory}/site-packages"  # so that it counts as a library
        options = "-q", "--no-warn-conflicts", "--only-binary", ":all:", "--target", target
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *release.split()], check=True)
        yield os.environ | {"PYTHONPATH": target}


def aprof_report(program, env):
    command = [sys.executable, "-m", "aprof", "--enable", "--leaks", program]
    return subprocess.run(command, check=True, env=env, stderr=subprocess.PIPE, text=True).stderr


def memray_stacks(program, env):
    from memray import FileReader

    output = f"{env['PYTHONPATH']}/leaks.bin"
    options = "--quiet", "--native", "--aggregate", "-o", output
    command = [sys.executable, "-m", "memray", "run", *options, program]
    # Its manual asks for this allocator when looking for leaks.
    subprocess.run(command, check=True, env=env | {"PYTHONMALLOC": "malloc"})
    sizes = Counter()
    for record in FileReader(output).get_leaked_allocation_records():
        stack = record.hybrid_stack_trace()
        if not any(name == "_find_and_load" for name, _, _ in stack):
            sizes[" ".join(name for name, _, _ in stack)] += record.size
    return " ".join(stack for stack, _ in sizes.most_common(5))


def named_in(text, functions):
    """The first of the functions that is there. Cython puts a prefix before a name, and Rust a path."""
    text = re.sub(r"<[^<>]*>", "", text)
    return next((name for name in functions if re.search(rf"(?<![A-Za-z]){re.escape(name)}\b", text)), "miss")


def facts_of(program):
    return dict(re.findall(r"^# (\w+): (.*)", program.read_text(), re.M))


def print_reports(programs):
    for program, facts in zip(programs, map(facts_of, programs), strict=True):
        for release, right in ((facts["Needs"], facts["Right"]), (facts.get("Fixed"), "no leak")):
            if release:
                with installed(release) as env:
                    print(
                        f"\n== {program.stem}, {release}: {right}\n\n{aprof_report(program, env)}", flush=True
                    )


def print_scores(programs):
    print("| Leak | aprof | memray |\n|---|---|---|")
    for program, facts in zip(programs, map(facts_of, programs), strict=True):
        if "Function" in facts:
            with installed(facts["Needs"]) as env:
                texts = aprof_report(program, env), memray_stacks(program, env)
            found = (named_in(text, facts["Function"].split()) for text in texts)
            print(f"| {program.stem} |", *(f"{name} |" for name in found), flush=True)


if __name__ == "__main__":
    names = [word for word in sys.argv[1:] if word != "--functions"]
    chosen = [PROGRAMS / f"{name}.py" for name in names] or sorted(PROGRAMS.glob("*.py"))
    (print_scores if "--functions" in sys.argv else print_reports)(chosen)
