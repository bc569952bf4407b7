"""Fits one curve after another, each to its own data, and keeps only the results."""

import numpy as np
from scipy.optimize import minimize


def error(mean, data):
    return ((data - mean[0]) ** 2).mean()


random = np.random.default_rng(0)
results = [minimize(error, [0.0], args=(random.random(500_000),), method="L-BFGS-B").x[0] for _ in range(100)]
print(round(sum(results), 3))
