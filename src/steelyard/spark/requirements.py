"""What Spark needs to be installed. Nothing here imports it."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

from steelyard.runtime.errors import InputError

CONNECT_SCHEME = "sc://"
MISSING_PYSPARK = "Spark needs PySpark, pandas and pyarrow: pip install 'steelyard[spark]'."
MISSING_JAVA = (
    "Spark needs Java 17 or newer. Install it (apt install openjdk-17-jre-headless, or brew "
    "install openjdk@17), and put java on the PATH or set JAVA_HOME."
)


def has_pyspark() -> bool:
    return all(map(find_spec, ("pyspark", "pandas", "pyarrow")))


def require_spark(master: str = "") -> None:
    if not has_pyspark():
        raise InputError(MISSING_PYSPARK)
    if master.startswith(CONNECT_SCHEME):
        if not all(map(find_spec, ("grpc", "grpc_status", "zstandard"))):
            raise InputError("Spark Connect needs its client: pip install 'pyspark[connect]'.")
        return
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(home, "bin") if home else None):
        raise InputError(MISSING_JAVA)
