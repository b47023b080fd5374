"""Run the benchmarks, or those named, each in a process of its own; print their results.

The extra `peers` installs the peers, except those that need an environment of their own. A variable
names that environment's Python:

    STEELYARD_PEER_PYTHON  CatBoost and AutoGluon, for auto and unseen; skipped without it
    PEER_PYTHON            LibMultiLabel with SciPy 1.11, for multilabel
    CLEANLAB_PYTHON        cleanlab, for review
"""

import os
import platform
import subprocess
import sys
from importlib.metadata import version

LIBRARIES = ["numba", "numpy", "polars", "scikit-learn", "imbalanced-learn", "lightgbm"]
MODULES = [
    *("auto", "text_model", "unseen", "embeddings", "multilabel", "learners", "serving"),
    *("forest", "forest_quality", "forest_shapes", "samplers", "sampler_quality", "shap_values"),
    *("commands", "train", "leak_cost", "reproduce", "files", "text", "workflows"),
    *("metrics", "decisions", "review", "spark"),
    # These have no peer, and print in forms of their own.
    *("drift", "coverage", "scale"),
]
NEEDS = {"multilabel": "PEER_PYTHON", "review": "CLEANLAB_PYTHON"}


def main(names):
    if unknown := set(names) - set(MODULES):
        sys.exit(f"No benchmark {', '.join(sorted(unknown))}. There are: {', '.join(MODULES)}")
    if "STEELYARD_DATA" not in os.environ:
        sys.exit("Set STEELYARD_DATA to the folder of data sets. See docs/benchmarks.md.")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in LIBRARIES), end="\n\n")
    print("| Work | steelyard | Peer | Peer's figure | Ratio or lead |\n|---|---|---|---|---|")
    failed = []
    for name in names or MODULES:
        sys.stdout.flush()
        if not names and name in NEEDS and NEEDS[name] not in os.environ:
            print(f"| {name} | | | | not run: set {NEEDS[name]} |")
        elif subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
