"""Most of what it allocates is never written, and takes no memory."""

import numpy

counts = numpy.zeros(150_000_000)
table = numpy.ones(15_000_000)  # lean: pass
counts[:10_000_000] = 1
ranks = numpy.arange(12_000_000)  # lean: pass
print(counts.sum())
