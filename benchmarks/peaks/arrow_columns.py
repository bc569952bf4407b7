"""Arrow has an allocator of its own."""

import pyarrow
from pyarrow import compute

ids = compute.cumulative_sum(pyarrow.repeat(1, 4_000_000))
squares = [compute.power(ids, 2) for _ in range(4)]  # lean: pass
texts = [compute.cast(ids, pyarrow.string()) for _ in range(4)]  # lean: pass
print(compute.sum(ids))
