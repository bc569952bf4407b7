"""Whether what a holder retains is what deleting it frees, by the kernel's figure.

    python benchmarks/owners.py [KIND]...

Each measurement has a process of its own. It exits with 1 if one is off by more than a tenth.
PyTorch is in the extra `benchmark-torch`.
"""

import ctypes
import gc
import importlib.util
import json
import os
import subprocess
import sys

XML = b"<r>" + b"".join(b'<i a="%d"><n>name %d, and more</n></i>' % (n, n) for n in range(50_000)) + b"</r>"


def tensors(torch):
    return [torch.ones(250_000) for _ in range(50)]


def losses(torch):
    """Each keeps its autograd graph."""
    layers = [part for _ in range(3) for part in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers)
    return [model(torch.ones(1000, 256)).sum() for _ in range(10)]


def images(image):
    return [image.new("RGB", (1500, 1500), "red") for _ in range(5)]


def trees(etree):
    return [etree.fromstring(XML) for _ in range(2)]


def contexts(ssl):
    return [ssl.create_default_context() for _ in range(40)]


def database(sqlite3):
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (a, b)")
    connection.executemany("insert into t values (?, ?)", ((n, "x" * 100) for n in range(300_000)))
    return connection


def pandas_frame(pandas):
    return pandas.DataFrame({"a": [1.5] * 2_000_000, "s": [f"name {n}" for n in range(2_000_000)]})


def arrow_table(pyarrow):
    return pyarrow.table({"a": pyarrow.repeat(1.5, 5_000_000), "s": pyarrow.repeat("text", 5_000_000)})


def polars_frame(polars):
    return polars.select(
        a=polars.int_range(3_000_000), s=polars.int_range(3_000_000).cast(str) + "a longer text"
    )


def duckdb_database(duckdb):
    return duckdb.connect().execute("create table t as select random() from range(5000000)")


KINDS = {
    "Tensors": (tensors, "torch"),
    "Losses": (losses, "torch"),
    "Images": (images, "PIL.Image"),
    "Trees": (trees, "lxml.etree"),
    "SSL contexts": (contexts, "ssl"),
    "SQLite": (database, "sqlite3"),
    "pandas": (pandas_frame, "pandas"),
    "Arrow": (arrow_table, "pyarrow"),
    "Polars": (polars_frame, "polars"),
    "DuckDB": (duckdb_database, "duckdb"),
}
#: So that the private allocators return what is freed at once.
PROMPT = {"_RJEM_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0", "MIMALLOC_PURGE_DELAY": "0"}


def anonymous_bytes():
    gc.collect()
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("RssAnon"))


def measure(kind, is_counting):
    global DATA
    import aprof

    make, module = KINDS[kind]
    module = importlib.import_module(module)
    if is_counting:
        aprof.aprof_start()
    DATA = make(module)
    retained = aprof.aprof_heap().retained_by("__main__.DATA")
    aprof.aprof_stop()
    before, DATA = anonymous_bytes(), None
    print(json.dumps([retained, before - anonymous_bytes()]))


def main(kinds):
    print("| Holder | Freed, MB | Retained, counting | Retained, not counting |\n|---|---|---|---|")
    errors = []
    for kind in (kind for kind in kinds if importlib.util.find_spec(KINDS[kind][1].partition(".")[0])):
        commands = ([sys.executable, __file__, "--measure", kind, mode] for mode in ("on", ""))
        runs = [json.loads(subprocess.check_output(command, env=os.environ | PROMPT)) for command in commands]
        print(
            f"| {kind} |",
            *(f"{size / 1e6:.1f} |" for size in (runs[1][1], runs[0][0], runs[1][0])),
            flush=True,
        )
        errors += (abs(retained / runs[1][1] - 1) for retained, _ in runs)
    return max(errors) > 0.1


if __name__ == "__main__":
    sys.exit(measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main(sys.argv[1:] or KINDS))
