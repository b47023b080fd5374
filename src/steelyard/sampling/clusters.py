"""k-means, for the samplers that work within clusters or stand for them."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse as sp

from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.native_threads import single_threaded_openmp
from steelyard.sampling.foreign import seeded_clone
from steelyard.sampling.pool import Pool
from steelyard.sampling.space import Space

_ROWS_PER_CLUSTER = 64
_LEAST_ROWS = 4096
_ROUNDS = 10


def cluster_labels(pool: Pool, space: Space, rows: Integers, clusterer: Any) -> Integers:
    """Each row's cluster, from 0 with no gaps. `clusterer` is a count, or an estimator."""
    from sklearn.exceptions import ConvergenceWarning

    points = space.matrix(rows)
    # The order of k-means' sums, and so its result, depends on the number of threads.
    with single_threaded_openmp(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        if isinstance(clusterer, Integral) and int(clusterer) > 0:
            labels = _quick_kmeans(points, min(int(clusterer), len(rows)), pool.rng)
        elif hasattr(clusterer, "fit_predict"):
            labels = seeded_clone(clusterer, pool.rng).fit_predict(points)
        else:
            labels = _nearest_centres(points, clusterer, pool.rng)
    return np.unique(labels, return_inverse=True)[1]


def _nearest_centres(points: Any, clusterer: Any, rng: np.random.Generator) -> Any:
    from sklearn.metrics import pairwise_distances_argmin

    fitted = seeded_clone(clusterer, rng).fit(points) if hasattr(clusterer, "fit") else None
    if fitted is None or not hasattr(fitted, "cluster_centers_"):
        raise InputError(f"{clusterer!r} is neither a number of clusters nor a clusterer.")
    return pairwise_distances_argmin(points, fitted.cluster_centers_)


def _quick_kmeans(points: Any, n_clusters: int, rng: np.random.Generator) -> Any:
    """A few rounds on a sample. Random seeds follow the rows' density, as a sample should."""
    from sklearn.cluster import KMeans

    if sp.issparse(points):
        points = points[:, np.unique(points.indices)] if points.nnz else points[:, :1]
    n_rows = points.shape[0]
    sample = rng.permutation(n_rows)[: max(_LEAST_ROWS, _ROWS_PER_CLUSTER * n_clusters)]
    seed = int(rng.integers(2**31))
    means = KMeans(n_clusters, init="random", n_init=1, max_iter=_ROUNDS, random_state=seed)
    return means.fit(points[sample]).predict(points)
