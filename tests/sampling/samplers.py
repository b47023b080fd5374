"""Every sampler, by what it promises, and small data to try them on."""

import numpy as np
import pytest

import steelyard as sy

OVER = [
    sy.ARSABM(),
    sy.ARSABM(target="centre"),
    sy.ARSABM(target="local", sparse_step="support"),
    sy.RandomOverSampler(),
    sy.RandomOverSampler(shrinkage=1.0),
    sy.SMOTE(),
    sy.SMOTENC(),
    sy.SMOTEN(),
    sy.BorderlineSMOTE(),
    sy.BorderlineSMOTE(kind="borderline-2"),
    sy.ADASYN(),
    sy.SVMSMOTE(),
    sy.KMeansSMOTE(),
]
UNDER = [
    sy.RandomUnderSampler(),
    sy.NearMiss(),
    sy.NearMiss(version=2),
    sy.NearMiss(version=3),
    sy.ClusterCentroids(),
    sy.ClusterCentroids(voting="hard"),
    sy.InstanceHardnessThreshold(estimator=sy.ForestClassifier(8), cv=2),
]
CLEANING = [
    sy.TomekLinks(),
    sy.EditedNearestNeighbours(),
    sy.RepeatedEditedNearestNeighbours(),
    sy.AllKNN(),
    sy.NeighbourhoodCleaningRule(),
    sy.CondensedNearestNeighbour(),
    sy.OneSidedSelection(),
]
COMBINED = [sy.SMOTEENN(), sy.SMOTETomek()]
ALL = OVER + UNDER + CLEANING + COMBINED


def each(samplers):
    return pytest.mark.parametrize("sampler", samplers, ids=repr)


def seeded(sampler, **params):
    known = sampler.get_params()
    params = {
        name: value for name, value in ({"random_state": 0} | params).items() if name in known
    }
    return type(sampler)(**sampler.get_params(deep=False)).set_params(**params)


def blobs(sizes, n_columns=4, apart=1.0, seed=0):
    """Overlapping Gaussian classes, in a random order."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(y), n_columns)) + apart * y[:, None], y


def documents(sizes, n_words=2000, length=12, seed=0):
    """Word counts, with Zipf's frequencies."""
    from scipy import sparse

    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    frequency = 1 / np.arange(3, n_words + 3)
    return sparse.csr_matrix(rng.multinomial(length, frequency / frequency.sum(), len(y))), y
