"""Runs CPython's own language tests plain, instrumented and off, and on, and compares each result.

    python tests/conformance/language_tests.py [MODULE]...

It needs an interpreter that ships the `test` package, as pyenv's builds do.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor

MODULES = """
    asyncgen augassign binop bool builtin call class contextlib contextlib_async context coroutines dataclasses
    decorators descr dict dictcomps dictviews enum except_star exception_group exception_variations exceptions
    fstring funcattrs functools gc generators genexps grammar importlib iter itertools keywordonlyarg list listcomps
    named_expressions os patma positional_only_arg property raise scope set setcomps signal slice super sys_setprofile
    sys_settrace threading traceback tuple unpack unpack_ex weakref with yield_from
""".split()  # noqa: SIM905

#: These mostly sleep, so they start first, and the others run beside them.
SLEEPY = {"signal", "threading"}

#: Tests that assert on the implementation, by the end of their id, with the one failure allowed.
EXPECTED = {
    "test_genexps.__test__.doctests": "max(tupleids) - min(tupleids)",  # that a tuple's address is reused
}


def is_expected(test, failure):
    return any(
        test.endswith(end) and text in failure and failure.count("Failed example") <= 1
        for end, text in EXPECTED.items()
    )


def run_module(name, results_path):
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromName(f"test.test_{name}").run(result)
    failed = {test.id().partition(" ")[0]: text for test, text in result.failures + result.errors}
    with open(results_path, "w") as stream:
        json.dump({"ran": result.testsRun, "skipped": len(result.skipped), "failed": failed}, stream)


def outcome(name, launcher):
    with tempfile.TemporaryDirectory() as directory:
        path = os.path.join(directory, "results.json")
        command = [sys.executable, *launcher, os.path.abspath(__file__), "--run", name, path]
        done = subprocess.run(
            command, cwd=directory, capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        if done.returncode:
            return {
                "ran": 0,
                "skipped": 0,
                "failed": {f"{name} crashed with {done.returncode}": done.stderr[-2000:]},
            }
        with open(path) as stream:
            return json.load(stream)


def compare(name):
    launcher = ["-m", "instrument", "--include", "test", "--include", "contextlib", "-o", os.devnull]
    plain, problems = outcome(name, []), []
    for mode, options in (("off", launcher), ("on", [*launcher, "--enable"])):
        found = outcome(name, options)
        if (found["ran"], found["skipped"]) != (plain["ran"], plain["skipped"]) or not found["ran"]:
            problems.append(f"{mode}: {name} ran {found['ran']} tests, against {plain['ran']}")
        for test in found["failed"].keys() ^ plain["failed"].keys():
            if not is_expected(test, found["failed"].get(test, "")):
                problems.append(
                    f"{mode}: {test}\n{found['failed'].get(test, 'passes, but fails in plain Python')[-600:]}"
                )
    return plain["ran"], problems


def main(names):
    if importlib.util.find_spec("test") is None or importlib.util.find_spec("test.test_grammar") is None:
        sys.exit("This Python has no `test` package. Use a pyenv build, or install libpython3.11-testsuite.")
    names = sorted(names, key=lambda name: name not in SLEEPY)
    with ThreadPoolExecutor(os.cpu_count() + 1) as pool:
        results = list(pool.map(compare, names))
    problems = [problem for _, found in results for problem in found]
    print(
        *problems,
        f"{len(names)} modules, {sum(ran for ran, _ in results)} tests, {len(problems)} differences",
        sep="\n",
    )
    sys.exit(bool(problems))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        run_module(*sys.argv[2:])
    else:
        main(sys.argv[1:] or MODULES)
