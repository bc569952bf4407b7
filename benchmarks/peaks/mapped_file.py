"""Reads all of a mapped file of 300 MB, and copies two parts of it."""

import os

import numpy

if not os.path.exists("embeddings.npy"):
    numpy.save("embeddings.npy", numpy.ones((100_000, 768), "float32"))

embeddings = numpy.load("embeddings.npy", mmap_mode="r")
nearest = numpy.array(embeddings[:25_000])  # lean: pass
doubled = embeddings[:15_000] * 2  # lean: pass
print(max((embeddings[at : at + 5000] @ numpy.ones(768, "float32")).max() for at in range(0, 100_000, 5000)))
