"""Runs the tests of an update again in other processes, to find those whose figures depend on the process."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ..runtime.system import debug
from ..runtime.system.errors import AprofError


def _command(config: pytest.Config, options: list[str]) -> list[str]:
    given = list(config.invocation_params.args)
    end = given.index("--") if "--" in given else len(given)
    # `python -m pytest` puts the working directory on the path, and `pytest` does not.
    is_module = getattr(sys.modules["__main__"].__spec__, "name", "") == "pytest.__main__"
    python = [sys.executable] if is_module else [sys.executable, "-P"]
    return [*python, "-m", "pytest", *given[:end], *options, *given[end:]]


def lines_from_another_process(config: pytest.Config, number: int) -> dict[str, str]:
    """Runs pytest again, and returns each test's line for the baseline.

    Each `number` has another hash seed and longer temporary paths, and an odd one has the reverse order.
    """
    with tempfile.TemporaryDirectory(prefix="aprof-") as folder:
        results = Path(folder, "results.json")
        base = Path(folder, *["deeper"] * number)
        base.mkdir(parents=True)
        options = [f"--aprof-recheck={results}", f"--basetemp={base / 'tests'}", "--maxfail=1000000"]
        if number % 2:
            options.append("--aprof-reversed")
        if hasattr(config.option, "no_cov"):
            options.append("--no-cov")
        debug.log(f"running the tests again with {' '.join(options)}")
        done = subprocess.run(
            _command(config, options),
            cwd=config.invocation_params.dir,
            env={**os.environ, "PYTHONHASHSEED": str(1000 + number)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        found: dict[str, str] = json.loads(results.read_bytes()) if results.exists() else {}
    if not found:
        last = "".join(done.stdout.strip().splitlines()[-1:])
        raise AprofError(f"the tests could not be run again, so some that vary may not be marked: {last}")
    return found
