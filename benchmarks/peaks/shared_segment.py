"""Four forked workers read one segment of shared memory, and each makes a result."""

import multiprocessing
import time
from multiprocessing.shared_memory import SharedMemory

import numpy

ITEMS = 20_000_000


def work(name, everyone):
    segment = SharedMemory(name)
    numbers = numpy.frombuffer(segment.buf, "int64", used)
    result = numpy.full(3_000_000, numbers.sum())  # lean: result = numbers.sum()
    everyone.wait()
    time.sleep(0.2)
    del numbers, result
    segment.close()


segment = SharedMemory(create=True, size=8 * ITEMS)
used = ITEMS
numpy.frombuffer(segment.buf, "int64").fill(1)  # lean: used = 1
context = multiprocessing.get_context("fork")
everyone = context.Barrier(4)
workers = [context.Process(target=work, args=(segment.name, everyone)) for _ in range(4)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
segment.close()
segment.unlink()
