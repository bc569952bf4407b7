"""Fits a scikit-learn pipeline in one of joblib's workers. Most of its time goes to imports."""

import numpy as np
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

if __name__ == "__main__":
    pipeline = make_pipeline(PolynomialFeatures(2), StandardScaler(), RandomForestClassifier(1, max_depth=2))
    Parallel(n_jobs=2)([delayed(pipeline.fit)(np.ones((15_000, 30)), np.arange(15_000) % 2)])
