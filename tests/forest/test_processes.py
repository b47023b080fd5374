"""Forks, threads, Ctrl-C and a machine where nothing can be written."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from scipy import sparse as sp

from steelyard import ForestClassifier

X = np.random.default_rng(0).normal(size=(400, 5))
Y = X[:, 0] + X[:, 1] > 1


def probabilities(_=None):
    return ForestClassifier(12, n_jobs=2, random_state=0).fit(X, Y).predict_proba(X)


def test_concurrent_fits_and_predictions():
    forest = ForestClassifier(12, random_state=0).fit(X, Y)
    with ThreadPoolExecutor(4) as pool:
        found = [*pool.map(probabilities, range(4)), *pool.map(forest.predict_proba, [X] * 8)]
    assert all((result == probabilities()).all() for result in found)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_after_a_fit():
    expected = probabilities()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int((probabilities() != expected).any()))
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_model_that_joblib_maps_read_only(tmp_path):
    forest = ForestClassifier(12, random_state=0).fit(X, Y)
    joblib.dump(forest, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert (mapped.predict_proba(X) == forest.predict_proba(X)).all()


@pytest.fixture
def _interruptible():
    """A run that a shell started in the background ignores Ctrl-C."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("_interruptible")
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_ctrl_c_stops_a_fit_in_the_middle_of_a_tree(container):
    rng = np.random.default_rng(0)
    rows, labels = container(rng.normal(size=(20_000, 30))), rng.integers(40, size=20_000)
    forest = ForestClassifier(200, max_features=None, criterion="entropy", n_jobs=1)
    ForestClassifier(1).fit(rows[:200], labels[:200] % 2)
    threads = set(threading.enumerate())
    timer = threading.Timer(0.4, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        forest.fit(rows, labels)
    for thread in set(threading.enumerate()) - threads:
        thread.join(60)
    assert set(threading.enumerate()) <= threads
    assert not hasattr(forest, "classes_")


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "below")
    script = (
        "import numpy as np; from steelyard.forest.growing.bags import held_out;"
        "print(held_out(np.arange(3, dtype=np.uint32), 0, np.arange(3)).sum())"
    )
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere)
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | places)
    assert printed.strip() == b"3"
