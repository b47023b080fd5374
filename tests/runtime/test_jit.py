import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import steelyard

CALLER = """
from steelyard.callee import answer
from steelyard.runtime.jit import kernel

@kernel
def ask():
    return answer()
"""
CALLEE = """
from steelyard.runtime.jit import step

@step
def answer():
    return {}
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the runtime, with a kernel that calls a step in another file."""
    root = tmp_path / "steelyard"
    shutil.copytree(Path(steelyard.__file__).parent / "runtime", root / "runtime")
    (root / "__init__.py").touch()
    (root / "caller.py").write_text(CALLER)
    (root / "callee.py").write_text(CALLEE.format(1))
    return root


def ask(package, cache):
    script = "from steelyard.caller import ask; print(ask(), len(ask.stats.cache_hits))"
    env = os.environ | {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": str(cache)}
    answer, hits = subprocess.check_output([sys.executable, "-Bc", script], env=env).split()
    return int(answer), int(hits)


def test_the_cache_is_used_until_a_callee_changes(package, tmp_path):
    assert ask(package, tmp_path / "cache") == (1, 0)
    assert ask(package, tmp_path / "cache") == (1, 1)
    (package / "callee.py").write_text(CALLEE.format(2))
    assert ask(package, tmp_path / "cache") == (2, 0)


def test_kernels_run_with_nowhere_to_cache_them(package):
    assert ask(package, package / "caller.py" / "cache") == (1, 0)


@pytest.mark.parametrize(("ending", "kept"), [("nbi", 0), ("nbi", 0.5), ("nbc", 0.5)])
def test_a_damaged_cache_is_replaced(package, tmp_path, ending, kept):
    ask(package, tmp_path / "cache")
    (file,) = (tmp_path / "cache").rglob(f"*.{ending}")
    os.truncate(file, int(kept * file.stat().st_size))
    assert ask(package, tmp_path / "cache") == (1, 0)
    assert ask(package, tmp_path / "cache") == (1, 1)


def test_kernels_run_when_the_cache_cannot_be_written(package, tmp_path):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    (package / "__init__.py").write_text(limit)
    assert ask(package, tmp_path / "cache") == (1, 0)


def test_no_home_folder_means_no_cache(monkeypatch, tmp_path):
    from steelyard.runtime import jit

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert jit._cache_folder.__wrapped__("steelyard.runtime.jit") == ""
    assert not list(tmp_path.iterdir())
