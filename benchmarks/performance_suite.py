"""Benchmarks loaded from the installed pyperformance, as a check that nothing is tuned to workloads.py."""

import importlib
import importlib.util
import os
import sys
import types

#: How to run each for about a tenth of a second.
CALLS = {
    "chaos": lambda m: m.main(_Runner(), types.SimpleNamespace(**_CHAOS)),
    "comprehensions": lambda m: m.bench_comprehensions(3000),
    "coroutines": lambda m: m.bench_coroutines(3),
    "deepcopy": lambda m: m.benchmark(200),
    "deltablue": lambda m: m.delta_blue(1500),
    "fannkuch": lambda m: m.fannkuch(8),
    "float": lambda m: m.benchmark(70_000),
    "generators": lambda m: m.bench_generators(1),
    "go": lambda m: m.versus_cpu(),
    "hexiom": lambda m: m.main(10, 25),
    "nbody": lambda m: m.bench_nbody(1, "sun", 15_000),
    "nqueens": lambda m: m.bench_n_queens(8),
    "raytrace": lambda m: m.bench_raytrace(1, 50, 50, None),
    "richards": lambda m: m.Richards().run(2),
}
_CHAOS = {"thickness": 0.25, "width": 256, "height": 256, "iterations": 5000, "filename": None, "rng_seed": 1}


class _Runner:
    """Stands in for pyperf's runner, and calls the benchmark once."""

    def __init__(self):
        self.metadata = {}

    def bench_func(self, name, function, *arguments):
        function(*arguments)


def load(name):
    package = importlib.util.find_spec("pyperformance").submodule_search_locations[0]
    sys.path.append(os.path.join(package, "data-files", "benchmarks"))
    module = importlib.import_module(f"bm_{name}.run_benchmark")
    return lambda: CALLS[name](module)
