"""Keeps a PCA model of two components for each of many wide tables."""

import numpy as np
from sklearn.decomposition import PCA

random = np.random.default_rng(0)
models = [PCA(2, svd_solver="full").fit(random.random((50, 5000))) for _ in range(100)]
print(round(sum(model.explained_variance_[0] for model in models), 3))
