"""Forks, quotas, signals and missing system libraries."""

import builtins
import signal
import subprocess
import sys

import numpy as np
import pytest

from steelyard import BoostedClassifier, InputError
from steelyard.runtime.threads import worker_count

FORK = """
import os, signal, numpy as np, steelyard
X = np.random.default_rng(0).normal(size=(5000, 30))
def fit():
    return steelyard.BoostedClassifier(2, n_jobs=2, random_state=0).fit(X, X[:, 0] > 1)
first = fit().predict_proba(X)
if not os.fork():
    signal.alarm(60)
    os._exit(int((fit().predict_proba(X) != first).any()))
assert os.wait()[1] == 0
"""
ZONE = """
import sys
from steelyard.cells.zones import is_zone
assert is_zone("Asia/Tokyo") and not is_zone("Mars/Olympus") and "polars" not in sys.modules
"""
HANG_UP = """
import signal, sys
from steelyard.runtime.output import atomic_output, exit_on_signals
signal.signal(signal.SIGHUP, signal.Handlers(int(sys.argv[1])))
exit_on_signals()
with atomic_output("out.csv"):
    signal.raise_signal(signal.SIGHUP)
"""


@pytest.mark.parametrize("script", [FORK, ZONE], ids=["boosting", "zones"])
def test_nothing_is_left_that_hangs_a_forked_child(script):
    assert subprocess.run([sys.executable, "-c", script], timeout=280).returncode == 0


@pytest.mark.parametrize(("before", "left"), [(signal.SIG_DFL, []), (signal.SIG_IGN, ["out.csv"])])
def test_a_hang_up_leaves_no_partial_file_and_nohup_holds(tmp_path, before, left):
    done = subprocess.run([sys.executable, "-c", HANG_UP, str(before.value)], cwd=tmp_path)
    assert done.returncode == (0 if left else 129)
    assert [file.name for file in tmp_path.iterdir()] == left


def test_cores_are_counted_as_joblib_counts_them(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert (worker_count(-1), worker_count(3)) == (1, 3)


def test_a_missing_openmp_runtime_is_named(monkeypatch):
    usual = builtins.__import__

    def without_openmp(name, *arguments, **options):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return usual(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", without_openmp)
    with pytest.raises(InputError, match=r"libgomp1.*brew install libomp"):
        BoostedClassifier(1).fit(np.eye(4), [0, 1, 0, 1])
