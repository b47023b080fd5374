"""The parts that tasks run, without Spark."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse as sp

from steelyard import InputError
from steelyard.forest.growing.bags import held_out
from steelyard.spark.blocks import _CopyCounter, uniform
from steelyard.spark.groups import SmallClassGroups
from steelyard.spark.resampling import _jobs
from steelyard.spark.vectors import VectorForm, to_vectors
from steelyard.spark.votes import PrioritySample
from steelyard.validation.held_out import HeldOut


@pytest.mark.parametrize("sparse", [False, True])
def test_sparse_and_dense_rows_make_one_matrix(sparse):
    matrix = sp.random_array((9, 5), density=0.4, rng=0).toarray()
    mixed = pa.concat_arrays([to_vectors(matrix[:4]), to_vectors(sp.csr_array(matrix[4:]))])
    for vectors in (mixed, to_vectors(sp.csr_array(matrix)), pa.array(list(matrix))):
        read = VectorForm(5, sparse).matrix(vectors[2:7])
        assert sp.issparse(read) == sparse
        assert np.array_equal(read.toarray() if sparse else read, matrix[2:7])
    with pytest.raises(InputError, match="has 5 features"):
        VectorForm(6, sparse).matrix(mixed)


@given(st.lists(st.lists(st.integers(0, 5), max_size=9), min_size=1))
def test_copies_are_numbered_across_batches(batches):
    counter, keys = _CopyCounter(), [key for batch in batches for key in batch]
    found = np.concatenate([counter.earlier(np.array(batch, np.uint64)) for batch in batches])
    assert found.tolist() == [keys[:at].count(key) for at, key in enumerate(keys)]


@given(st.lists(st.integers(1, 50), min_size=1), st.integers(0, 500), st.integers(1, 60))
def test_jobs_add_up_exactly(sizes, total, most):
    jobs = list(_jobs([(0, *pair) for pair in enumerate(sizes)], np.array([total]), most, True))
    assert sum(count for *_, count in jobs) == total
    assert all(0 < count <= most for *_, count in jobs)


def test_small_classes_are_split_exactly_and_large_ones_evenly():
    codes = np.repeat([0, 1, 2, 3], [20_000, 30, 2, 1]).astype(np.int32)
    units = np.arange(len(codes), dtype=np.uint64)
    few = SmallClassGroups.of(units[::2], codes[::2]).joined(
        SmallClassGroups.of(units[1::2], codes[1::2])
    )
    assert np.bincount(codes, few.tested(units, 0.3, 0)) == pytest.approx([6000, 9, 1, 0], rel=0.03)
    held = held_out(few.oob_folds(units, 0), 0, np.arange(30))
    assert (held.sum(axis=0) == np.where(codes == 3, 0, 10)).all()
    assert all(set(codes[~turn]) == {0, 1, 2, 3} for turn in held)


def test_a_sample_of_votes_keeps_the_tail_of_a_large_class():
    ids = np.arange(200_000, dtype=np.uint64)
    risk = np.random.default_rng(0).beta(0.1, 8, len(ids))
    interest = risk**2 + 1e-3
    scores, codes = np.column_stack([1 - risk, risk]), np.zeros(len(ids), np.int32)
    votes = PrioritySample(HeldOut.of(scores, codes), interest / uniform(ids, 1))
    evidence = votes.best(5001).weighted(5000).summary()
    for cut in (0.01, 0.4):
        assert evidence.weights[evidence.scores[:, 1] > cut].sum() == pytest.approx(
            (risk > cut).mean(), rel=0.08
        )
