"""The program behind the stored samples, one for each version of each format."""

import gc

from instrument import label


def make(n):
    return {n}


kept = []
with label(job="a"):
    for n in range(100):
        kept.append(make(n))
        if n % 20 == 19:
            gc.collect()
