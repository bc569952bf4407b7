"""scikit-learn fits trees in joblib's threads."""

import numpy
from sklearn.ensemble import RandomForestClassifier

random = numpy.random.default_rng(0)
features, labels = random.random((25_000, 8), dtype="float32"), random.integers(0, 40, 25_000)
distances = random.random((4000, 4000))  # lean: pass
forest = RandomForestClassifier(24, n_jobs=2, max_features=1, random_state=0)
forest.fit(features, labels)  # lean: pass
