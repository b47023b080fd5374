"""Run the benchmarks, or those named, each in a process of its own; print one Markdown table."""

import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

LIBRARIES = ["numba", "numpy", "polars", "scikit-learn", "imbalanced-learn", "lightgbm"]

if "STEELYARD_DATA" not in os.environ:
    sys.exit("Set STEELYARD_DATA to the folder of data sets. See docs/benchmarks.md.")
print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
print(", ".join(f"{name} {version(name)}" for name in LIBRARIES), end="\n\n")
print("| Work | steelyard | Peer | Result | Target | |\n|---|---|---|---|---|---|", flush=True)
paths = sorted(Path(__file__).parent.glob("[a-z]*.py"))
names = sys.argv[1:] or [path.stem for path in paths if "\nPARTS = " in path.read_text()]
failed = [name for name in names if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
