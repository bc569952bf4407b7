"""Three spawned workers each build an index, while their parent holds the input."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor


def build(everyone):
    index = [f"{n:0100}" for n in range(400_000)]  # lean: index = []
    everyone.wait()
    time.sleep(0.2)
    return len(index)


if __name__ == "__main__":
    documents = [b"d" * (100_000 + n) for n in range(1000)]  # lean: pass
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(3, context) as pool:
        print(sum(pool.map(build, [manager.Barrier(3)] * 3)))
