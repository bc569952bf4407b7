"""The fast paths are shortcuts: they must count exactly what the general path counts."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest
from support import core

from instrument import profiling

pytestmark = pytest.mark.core

PROGRAM = Path(__file__).with_name("random_program.py")
#: APROF_TESTS_SEEDS=200 makes a longer search.
SEEDS = range(int(os.environ.get("APROF_TESTS_SEEDS", "4")))


def rows_of(readout):
    """Returns the rows that two runs must share.

    Statistics of pauses and of the heap differ from run to run. So does the int that `open_window` returns,
    which is the number of rows made so far, those statistics included. The footprint peaks when the kernel
    says, so the rows of that moment differ too.
    """
    return Counter(
        json.dumps({name: value for name, value in row.items() if "_resident" not in name})
        for row in readout.pop("rows")
        if not row["type"].startswith(("pause", "heap "))
        and not (row["type"] == "int" and row["place"].startswith("Program.open_window"))
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_gets_equal_rows_on_both_paths(project, seed):
    project.write("app.py", PROGRAM.read_text())
    project.python("app.py", core.__name__, seed, 3000, env={"PYTHONHASHSEED": str(seed)})
    fast, general = (json.loads((project.path / f"{path}.json").read_text()) for path in ("fast", "general"))

    # Equal readouts would prove nothing if they were empty, or if the program had run without probes.
    rows = [row for readout in fast for row in readout["rows"] if row["count"]]
    assert {row["kind"] for row in rows} == {"result", "implicit", "buffer", "growth", "statistic"}
    claimed = {row["type"] for row in rows if row["kind"] == "result" and row["cause"] == "call"}
    assert {"__main__.Plain", "__main__.One", "bytearray", "array.array", "dict"} <= claimed
    assert any(row["collected"] for row in rows)
    assert all(readout["complete"] for readout in fast)

    for number, (left, right) in enumerate(zip(fast, general, strict=True)):
        fast_rows, general_rows = rows_of(left), rows_of(right)
        differences = [f"only fast:    {row}" for row in fast_rows - general_rows]
        differences += [f"only general: {row}" for row in general_rows - fast_rows]
        assert not differences, "\n".join([f"readout {number}:", *sorted(differences, key=lambda d: d[14:])])
        assert left == right


def test_the_paths_cannot_be_changed_while_the_profiler_is_on():
    with profiling(), pytest.raises(RuntimeError, match="only while the profiler is off"):
        core._use_fast_paths(False)
